"""A file of spec tests, as typed models. docs/rehearsal.md describes it for users."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from standwatch.fields import Config, Duration
from standwatch.model import ActionState, Json, Observation, Plan, Proposal, Step
from standwatch.spec import jsonvalues
from standwatch.spec.annotations import spelled_out
from standwatch.spec.blocks import OneOrMany

START = datetime(2026, 1, 7, 12, tzinfo=UTC)  # a Wednesday at noon, when a freeze is least likely

Moment = Annotated[datetime, AfterValidator(lambda at: at if at.tzinfo else at.replace(tzinfo=UTC))]
Text = Annotated[str, BeforeValidator(lambda value: str(value).lower() if isinstance(value, bool) else value)]
_TEXT_KEYS = {"signal": str, "name": str, "labels": dict[str, str], "annotations": dict[str, str]}


def _short_for(key: str) -> BeforeValidator:
    return BeforeValidator(
        lambda value: {} if value is True else {key: value} if isinstance(value, str) else value
    )


def _text_as_written(body: Json) -> Json:
    """As under `observations`, a name, label or annotation that is written `1.10` is "1.10"."""
    if isinstance(body, list):
        return [_text_as_written(each) for each in body]
    if not isinstance(body, dict):
        return body
    found = {key: spelled_out(body[key], kind) for key, kind in _TEXT_KEYS.items() if key in body}
    return body | found | ({"alerts": _text_as_written(body["alerts"])} if "alerts" in body else {})


class Seen(Config):
    name: str = ""
    labels: dict[str, Text] = Field(default_factory=dict)
    annotations: dict[str, Text] = Field(default_factory=dict)
    value: float | None = Field(None, allow_inf_nan=True)
    data: Annotated[Json, AfterValidator(jsonvalues.clean)] = Field(default_factory=dict)
    status: Literal["firing", "resolved"] = "firing"
    identity: str = ""
    episode: str = ""
    alert: bool = False
    started: float | None = None
    ended: float | None = None
    no_data: bool = False
    format: str = ""
    added: list[str] = Field(default_factory=list)
    message: bool = False

    def observation(self) -> Observation:
        return replace(Observation(**dict(self)), added=self.added or ())


class Choice(Config):
    """Picks actions. What is left out does not narrow it."""

    name: str | None = None
    rule: str | None = None
    key: str | None = None
    target: str | None = None
    step: Text | None = None
    """Its number in its runbook, as in `2b`."""

    def picks(self, proposal: Proposal, step: Step) -> bool:
        pairs = (
            (self.name, step.action),
            (self.rule, proposal.rule),
            (self.key, proposal.key),
            (self.target, step.target),
            (self.step, step.place and step.place.number),
        )
        return all(wanted in (None, found) for wanted, found in pairs)


class GivenPlan(Choice):
    summary: str = ""
    before: Json = None
    after: Json = None
    change: Json = None
    undo: Json = None
    amount: float | None = None

    def plan(self) -> Plan:
        return Plan(self.summary, self.before, self.after, self.change, self.undo, self.amount)


class Outcome(Choice):
    state: Literal[
        "applied",
        "failed",
        "unknown",
        "verified",
        "ineffective",
        "rolled_back",
        "unverified",
        "blocked",
        "stale",
    ] = "applied"
    output: Json = None
    """What later steps of its runbook see."""


class Wish(Config):
    action: str
    params: dict[str, Json] = Field(default_factory=dict)
    about: Seen | None = None
    """The incident's alert that it answers. Default: the step's observation, if it has only one."""


Choices = Annotated[list[Annotated[Choice, _short_for("name")]], OneOrMany]
Expected = Annotated[list[Annotated[dict[str, Any], _short_for("name")]], OneOrMany]


class ScriptStep(Config):
    at: Duration | None = None
    """Since the test's start. Default: as the step before."""
    source: str | None = None
    observations: Annotated[list[Seen], OneOrMany] | None = None
    error: str | None = None
    """The read of `source` failed."""
    sources: dict[str, list[Seen] | None] = Field(default_factory=dict)
    """Several readings in one run. Null is a failed read."""
    context: dict[str, list[Seen] | None] = Field(default_factory=dict)
    """What other sources now give, for `sources` in an expression and for verification. No rule is run on it."""
    signal: Annotated[Json, AfterValidator(_text_as_written)] = None
    webhook: Json = None
    """Like `signal`, but exactly as POST /agent/signals takes it: a duplicate is dropped, and `1.10` is a number."""
    enriched: dict[str, Text] = Field(default_factory=dict)
    """The labels that enrichment finds for `signal` or `webhook`. No enricher is asked."""
    propose: Annotated[list[Annotated[Wish, _short_for("action")]], OneOrMany] = Field(default_factory=list)
    """What a model would have asked for."""
    plan: Annotated[list[GivenPlan], OneOrMany] = Field(default_factory=list)
    approve: Choices = Field(default_factory=list)
    reject: Choices = Field(default_factory=list)
    outcome: Annotated[list[Annotated[Outcome, _short_for("state")]], OneOrMany] = Field(default_factory=list)
    halt: bool | None = None
    reset: str | None = None
    revoke: str | None = None
    release: Annotated[list[Annotated[dict[str, Text], _short_for("alertname")]], OneOrMany] = Field(
        default_factory=list
    )
    """The held alerts with this name, or with these labels. `true` is all."""
    incidents: Annotated[list[Annotated[dict[str, Any], _short_for("cause")]], OneOrMany] | None = None
    """Exactly the incidents so far."""
    expect: Expected | None = None
    changed: Expected | None = None
    """Exactly the earlier actions whose state has changed since the step before."""

    @model_validator(mode="after")
    def _reading_is_whole(self) -> Self:
        if self.observations is not None and self.error is not None:
            raise ValueError('give either "observations" or "error"')
        if self.source is not None and self.observations is None and self.error is None:
            raise ValueError('"source" needs "observations" (which may be []) or "error"')
        return self


class EarlierAction(Config):
    name: str
    rule: str
    key: str
    target: str | None = None
    state: ActionState = ActionState.APPLIED
    ago: Duration = 0
    """Since it reached that state."""
    began: Duration | None = None
    """How long ago the change was made, if that was earlier."""


class Given(Config):
    """How things stand at the start."""

    holding: dict[str, dict[str, Duration]] = Field(default_factory=dict)
    """By rule and key: how long the condition has held."""
    actions: list[EarlierAction] = Field(default_factory=list)
    alerts: list[Seen] = Field(default_factory=list)
    """Those that already fire, as far as incidents go. Nothing is proposed for them."""
    earned: Annotated[list[str], OneOrMany] = Field(default_factory=list)
    stopped: Annotated[list[str], OneOrMany] = Field(default_factory=list)
    """Rules whose breaker is open."""
    halted: bool = False


class Script(Config):
    name: str
    env: dict[str, Text] = Field(default_factory=dict)
    start: Moment | None = None
    given: Given = Given()
    steps: Annotated[list[ScriptStep], Field(min_length=1)]


class ScriptFile(Config):
    spec: str = "agentspec.yaml"
    env: dict[str, Text] = Field(default_factory=dict)
    start: Moment = START
    tests: Annotated[list[Script], Field(min_length=1)]
