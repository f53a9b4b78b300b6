"""The agentspec as typed models. The JSON Schema and docs/agentspec.md follow these."""

from datetime import UTC, datetime
from importlib.util import find_spec
from typing import Annotated, Any, Literal, Self

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, Field, model_validator

from standwatch.fields import Config, Duration, Headers, HttpUrl, Secret, SpecPath
from standwatch.model import SIGNAL
from standwatch.plugin import missing_extra
from standwatch.spec.background import BackgroundBlock
from standwatch.spec.blocks import Cel, CelText, Name, OneOrMany, Period, PluginBlock, Zone, cel
from standwatch.spec.chat import Chat
from standwatch.spec.expressions import APPROVAL_VARIABLES, KEY_VARIABLES, VERIFY_VARIABLES
from standwatch.spec.formats import FormatBlock
from standwatch.spec.incidents import EnrichBlock, Incidents
from standwatch.spec.llm import Llm
from standwatch.spec.mcp import Mcp
from standwatch.spec.runbooks import RunbookBlock
from standwatch.spec.safety import Safety
from standwatch.spec.use import Use


def _cron(text: str) -> str:
    try:
        if len(text.split()) != 5:
            raise CronSimError("It needs five fields")
        CronSim(text, datetime.now(UTC))
    except CronSimError as error:
        raise ValueError(f'"{text}" is not a cron expression like "30 9 * * 1-5". {error}') from None
    return text


def _calendar(name: str) -> str:
    if find_spec("exchange_calendars") is None:
        raise ValueError(str(missing_extra("markets")))
    import exchange_calendars

    if name not in exchange_calendars.get_calendar_names():
        raise ValueError(f'unknown calendar "{name}". Use an exchange\'s code, like XNYS')
    return name


class Identity(Config):
    name: Name
    description: str = ""
    mode: Literal["production", "simulation"] = "production"
    """`simulation` observes, decides and plans for real, and applies nothing."""
    concurrency: int = Field(4, ge=1, le=1000)
    """Runs at once."""


class Schedule(Config):
    every: Period | None = None
    cron: Annotated[str, AfterValidator(_cron)] | None = None
    timezone: Zone = "UTC"
    max_lateness: Duration = 900
    """A cron run that would start later than this is skipped."""
    calendar: Annotated[str, AfterValidator(_calendar)] | None = None
    """An exchange, like XNYS, on whose closed days nothing runs."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.every is None) == (self.cron is None):
            raise ValueError('give either "every" or "cron"')
        return self


class Alertmanager(Config):
    url: HttpUrl
    """Its address, without `/api/v2`."""
    headers: Headers = Field(default_factory=dict)
    bearer_token: Secret | None = None
    username: str | None = None
    password: Secret | None = None
    ca_file: SpecPath | None = None
    cert_file: SpecPath | None = None
    key_file: SpecPath | None = None
    timeout: Period = 5
    """For one read."""


class Signals(Config):
    alertmanager: Alertmanager | None = None
    """The one that sends the alerts. It is asked before a change and a verdict, and knows silenced alerts."""
    dedup_window: Duration = 300
    """A repeat of a signal within this time is a duplicate."""
    formats: list[FormatBlock] = Field(default_factory=list)
    """Further senders to recognise, tried in order: a name, `type` with its keys, or a mapping in CEL."""
    pagerduty_secret: Annotated[list[Secret], OneOrMany] | None = None
    """If set, PagerDuty webhooks must be signed with it. Each subscription has its own, so it may be a list."""
    grafana_secret: Secret | None = None
    """If set, Grafana webhooks must be signed with it."""


class SourceBlock(PluginBlock):
    retries: int = Field(2, ge=0, le=20)
    """Further tries after a failed read."""
    timeout: Period = 10
    """For one read."""


class Observe(Config):
    sources: dict[Name, SourceBlock] = Field(default_factory=dict)
    enrich: list[EnrichBlock] = Field(default_factory=list)
    """Each adds labels to alerts, in order, before the rules see them."""


class Rule(Config):
    name: Name
    description: str = ""
    source: str = SIGNAL
    """A name under `observe.sources`, or `signal` for whatever was submitted."""
    condition: Cel = "true"
    only: Annotated[CelText, cel(KEY_VARIABLES)] | None = None
    """A second condition, which a shared part can set so that it holds whatever a spec makes of `condition`."""
    status: Literal["firing", "resolved"] = "firing"
    """The observations that the rule sees."""
    hold: Duration = Field(0, alias="for")
    """The condition must hold this long. For polled sources."""
    key: Annotated[CelText, cel(KEY_VARIABLES, condition=False)] | None = None
    """What counts as the same problem. Default: the observation's identity."""
    cooldown: Duration = 300
    """The pause after an action, for each key."""
    action: Annotated[list[str], Field(min_length=1), OneOrMany]
    """An action or a runbook, or a list that runs in order and stops at a failure."""


class Decide(Config):
    rules: list[Rule] = Field(default_factory=list)
    llm: Llm | None = None


class Verify(Config):
    source: str | None = None
    """Default: the rule's."""
    condition: Annotated[CelText, cel(VERIFY_VARIABLES)] | None = None
    """What good looks like. Default: the rule's condition no longer holds."""
    within: Period = 300
    every: Period = 10
    hold: Duration = Field(0, alias="for")
    """It must stay good this long."""
    rollback: bool = False
    """Take the change back if it did not help."""


class ApprovalWhen(Config):
    when: Annotated[CelText, cel(APPROVAL_VARIABLES)] = "true"
    """In `auto` mode, wait if this holds or cannot be evaluated."""
    by: Annotated[list[Annotated[str, Field(min_length=1)]], Field(min_length=1), OneOrMany] = Field(
        default_factory=list
    )
    """Only these groups and people may approve it."""
    count: int = Field(1, ge=1)
    """How many different people must approve it. It cannot lower `safety.approvers`."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.model_fields_set:
            raise ValueError('give "when", "by" or "count"')
        return self


class ActionBlock(PluginBlock):
    description: str = ""
    """Shown to a model that may propose it."""
    approval: Literal["required", "none", "earned"] | ApprovalWhen | None = None
    """When it waits for a person. Left out: in `manual` mode only."""
    verify: Verify | None = None
    target: str | None = None
    """Overrides the outside object that budgets and queues go by."""
    params: dict[str, dict[str, Any]] | None = None
    """JSON Schema properties that a model, or a runbook's `with`, fills in."""
    timeout: Period = 30
    """For one call to the target."""
    retries: int = Field(2, ge=0, le=20)
    """Further tries when the change was certainly not applied."""


class Act(Config):
    actions: dict[Name, ActionBlock] = Field(default_factory=dict)
    runbooks: dict[Name, RunbookBlock] = Field(default_factory=dict)


class Document(Config):
    """A Standwatch agent: what to watch, how to decide and what may be done."""

    agent: Identity
    use: Annotated[list[Use], OneOrMany] = Field(default_factory=list)
    """Packs and files to merge in. The spec's own keys win."""
    schedule: Annotated[list[Schedule], OneOrMany] = Field(default_factory=list)
    signals: Signals = Signals()
    observe: Observe = Observe()
    incidents: Incidents | None = None
    """Without it, each problem is its own incident."""
    decide: Decide = Decide()
    act: Act = Act()
    safety: Safety = Safety()
    chat: Chat = Chat()
    mcp: Mcp | None = None
    """What outside agents are offered at /mcp. Without it, they see nothing of this agent."""
    agents: dict[Name, BackgroundBlock] = Field(default_factory=dict)
    """Background agents."""
