"""A proposal, with its steps and the shape of its runbook."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, NamedTuple, Self

from standwatch.model.observations import Observation
from standwatch.model.plans import Plan
from standwatch.model.states import ActionState, Code
from standwatch.model.values import Json


@dataclass(frozen=True, slots=True)
class Node:
    """A part of a proposal's runbook: one step, or a group of parts. `policy.runbook` says how each kind runs."""

    kind: Literal["step", "list", "runbook", "package", "try", "each"]
    step: str = ""
    """The step's id."""
    parts: tuple["Node", ...] = ()
    on_failure: tuple["Node", ...] = ()
    undo: bool = False
    at_once: int = 1
    name: str = ""
    """Of the action or runbook that it does."""
    origin: str = ""
    """Its key in `Spec.runbook_steps`, if a runbook in the spec has it as a step."""
    item: Json = None
    """In a part of an `each`."""

    def step_ids(self) -> Iterator[str]:
        if self.step:
            yield self.step
        for part in (*self.parts, *self.on_failure):
            yield from part.step_ids()

    def paths(self) -> Iterator[tuple["Node", ...]]:
        """For each step, the nodes from this one down to it."""
        if self.step:
            yield (self,)
        for part in (*self.parts, *self.on_failure):
            yield from ((self, *path) for path in part.paths())

    def rebuilt(self, change: Callable[["Node"], "Node"]) -> "Node":
        """With `change` applied to every node, from the leaves up."""
        parts, on_failure = ([p.rebuilt(change) for p in group] for group in (self.parts, self.on_failure))
        return change(replace(self, parts=tuple(parts), on_failure=tuple(on_failure)))

    def to_json(self) -> dict[str, Json]:
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        kept = {each.name: values[each.name] for each in fields(self) if values[each.name] != each.default}
        return kept | {
            key: [p.to_json() for p in kept[key]] for key in ("parts", "on_failure") if key in kept
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Json]) -> Self:
        groups = {key: tuple(map(cls.from_json, stored.get(key, ()))) for key in ("parts", "on_failure")}
        return cls(**{**stored, **groups})


@dataclass(frozen=True, slots=True)
class Place:
    """Where a step stands in one of the spec's runbooks, as people are shown it."""

    runbook: str
    number: str
    """As in `2`, `2b` for a fallback, `3.1` for an item or a called runbook's step, and `F1` in `on_failure`."""
    role: Literal["step", "fallback", "on_failure"] = "step"
    when: str | None = None
    undo: bool = False
    """It is taken back, where it can be, if the runbook fails."""
    item: Json = None
    params: Json = None
    """Kept only where `verify.condition` needs them."""


class Terms(NamedTuple):
    """Who must approve a step."""

    people: int = 1
    by: tuple[str, ...] = ()
    """Groups and names. Empty for any approver."""

    def admit(self, name: str, groups: Iterable[str]) -> bool:
        return not self.by or not {name, *groups}.isdisjoint(self.by)


class _Copyable:
    def replace(self, **values: Any) -> Self:
        """`dataclasses.replace` in a tenth of the time. Each event copies a step and its proposal several times."""
        if not values.keys() <= vars(self).keys():
            raise TypeError(f"{type(self).__name__} has no field {values.keys() - vars(self).keys()}")
        copy = object.__new__(type(self))
        object.__setattr__(copy, "__dict__", vars(self) | values)
        return copy


@dataclass(frozen=True)
class Step(_Copyable):
    """One step of a proposal. The API calls it an action."""

    id: str
    action: str
    """Its name in the spec. `name` adds the name of a workflow package's step."""
    name: str
    type: str = ""
    target: str = ""
    changes: bool = True
    state: ActionState = ActionState.PENDING
    code: Code | None = None
    reason: str | None = None
    plan: Plan | None = None
    """With any secret masked."""
    plan_hash: str | None = None
    approved: bool = False
    sent: bool = True
    """False while it is applying and its call has certainly not left."""
    receipt: Json = None
    verification: Json = None
    workflow_step: int | None = None
    """Its index in its workflow package."""
    must_wait: bool = False
    """Its workflow package asks for approval."""
    on_failure: bool = False
    """It runs only after another step failed or did not help."""
    place: Place | None = None
    """None outside the spec's runbooks: for an action that a rule or a model names itself."""
    undecided: Literal["", "when", "arguments"] = ""
    """What about it depends on steps that have not ended. With `arguments`, it has no target or plan yet."""
    excused: bool = False
    """It is in a fallback that failed, but its `try` has not."""
    carried: ActionState | None = None
    """In a retry: how it ended in the earlier proposal. It is not run again, and this proposal may take it back."""
    taken_back: bool = False
    """Its rollback began because a later step went badly, and not because of its own verification."""
    left_in_place: bool = False
    """Its change stands, although its rollback failed or its proposal ended early."""
    kept_by: str | None = None
    """The person who has accepted that, so that it needs nobody any more."""
    updated: float = 0
    check_at: float | None = None
    """When its verification next looks at the evidence, or its wait ends."""
    busy_until: float | None = None
    """While its call is under way, other changes to its target wait, until this time at most."""
    cooled_at: float | None = None
    """When it started its problem's cooldown."""
    spent_at: float | None = None
    """When it was counted against the budgets."""

    @property
    def result(self) -> ActionState:
        """Its state or, while a carried step is left alone, the one in which it ended."""
        untouched = self.code is Code.DONE_BEFORE
        return self.carried if self.carried and untouched else self.state

    @property
    def is_certain(self) -> bool:
        """It will run if the steps before it succeed."""
        return not (self.on_failure or self.undecided or (self.place and self.place.role != "step"))

    @property
    def is_rollback(self) -> bool:
        """A workflow package's rollback handler, which like any rollback is stopped by a halt alone."""
        return self.on_failure and self.workflow_step is not None


@dataclass(frozen=True)
class Proposal(_Copyable):
    """One answer to one problem: its steps, what was shown, who decided and how it ended.

    A rule or a model gives the fields up to `seen_at`, and `policy.runbook.drafting` the steps and their terms.
    From then on only `policy.machine` changes it.
    """

    rule: str
    key: str
    actions: tuple[str, ...]
    why: str
    source: str | None = None
    """None for a model's proposal."""
    observation: Observation = field(default_factory=Observation)
    params: Mapping[str, Json] = field(default_factory=dict)
    sender: str | None = None
    reading: int | None = None
    """The `seq` of the reading that it came from."""
    seen_at: float = 0
    """When that reading was taken. It is not stored."""
    id: str = ""
    agent: str = ""
    run_id: str = ""
    incident: str | None = None
    alert: str | None = None
    """The id that its observation has in that incident. A model's proposal has one only if it goes by that alert."""
    proposer: str | None = None
    """The outside agent that made it, which is a model like our own."""
    steps: tuple[Step, ...] = ()
    runbook: Node | None = None
    """How the steps hang together. None for a lone action."""
    retry_of: str | None = None
    """The run of the proposal that a person asked to try again."""
    retried_in: str | None = None
    simulated: bool = False
    edition: str = ""
    """Of its rule. This and the next four are copied from the spec, which may be edited afterwards."""
    approvers: int = 1
    terms: Mapping[str, Terms] = field(default_factory=dict)
    """Of each of its actions that has `approval.by` or `count`."""
    break_after: int = 3
    earn_after: int | None = None
    """Set if one of its actions has `approval: earned`."""
    created: float = 0
    expires_at: float | None = None
    """The end of the wait for approval and, once it is approved, of the approval."""
    waits_on_problem: bool = True
    """The step that asked for approval will look at the problem again."""
    freezes: Sequence[str] | None = None
    """Those with `during: ask` that its latest request named. None if it has not asked."""
    decisions: tuple[Mapping[str, Json], ...] = ()
    """Each has `by`, `groups`, `at`, `approve`, `reason` and `plans`: the plan hash of each step that it covers."""
    outcome: ActionState | None = None
    """How it ended, as its rule's record counts it."""
    problem_status: str = "unknown"
    """That of its problem, when it was loaded. `policy.problems` lists them."""

    @property
    def by_model(self) -> bool:
        return self.source is None

    @property
    def waiting(self) -> list[Step]:
        return [step for step in self.steps if step.state is ActionState.AWAITING_APPROVAL]

    @property
    def waits_in_vain(self) -> bool:
        """Its problem has gone while it waits, so it needs nobody, unless the problem comes back."""
        return self.problem_status == "closed" and self.waits_on_problem and bool(self.waiting)

    def step(self, step_id: str) -> Step:
        return next(step for step in self.steps if step.id == step_id)

    def terms_of(self, step: Step) -> Terms:
        own = self.terms.get(step.action, Terms())
        return Terms(max(own.people, self.approvers), own.by)

    def approvals(self, step: Step) -> list[dict[str, Json]]:
        return [
            {
                "by": each["by"],
                "at": each["at"],
                "reason": each["reason"],
                "plan_hash": each["plans"][step.id],
            }
            for each in self.decisions
            if each["approve"] and step.id in each["plans"]
        ]

    def to_json(self) -> dict[str, Json]:
        """What was proposed, without the steps."""
        return {
            "rule": self.rule,
            "key": self.key,
            "actions": list(self.actions),
            "why": self.why,
            "source": self.source,
            "observation": self.observation.to_json(),
            "params": dict(self.params),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Json]) -> Self:
        observation = Observation.from_json(stored["observation"])
        return cls(**{**stored, "actions": tuple(stored["actions"]), "observation": observation})
