"""What can happen to a proposal. An event carries all that the machine cannot find out by itself."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from standwatch.model import ActionState as S
from standwatch.model import Json, Plan, Proposal, Status, Terms
from standwatch.policy import rules, states
from standwatch.policy.evidence import Finding
from standwatch.spec.spec import Spec


class Event:
    pass


@dataclass
class StepEvent(Event):
    expects: ClassVar[Collection[S]] = frozenset(S)
    """The event is ignored unless its step is in one of these states."""
    step_id: str


@dataclass
class Proposed(Event):
    current: Spec
    """The agent's latest spec. Its guards apply, even to a run that began with an earlier one."""
    held: str | None = None
    """The reason, if its alert is a symptom."""


@dataclass
class Explained(Event):
    """A cause has arrived for its alert."""

    reason: str


@dataclass
class Resolved(Event):
    """Steps that named earlier ones have been drafted further, now that those have ended."""

    before: Proposal
    after: Proposal


@dataclass
class Planned(StepEvent):
    """It is a step's turn, and its problem and its target have been looked at."""

    expects = (S.PENDING,)
    spec: Spec
    """The version that the run began with."""
    current: Spec
    plans: Mapping[str, Plan | Status | None]
    """By step. A status says why it could not be planned. Rehearsal gives None where it knows no plan."""
    sources: rules.Sources = field(default_factory=dict)
    gone: Status | None = None
    """The result of the re-check, if the problem is no longer there."""
    restored: str | None = None
    """A warning, if the run was unfinished in a backup that has been restored."""
    busy: bool = False
    """Another change to the same target is under way."""
    longest: float = 0
    """The seconds that the call may take, with all its tries."""
    sent: bool = True
    """False if `Sending` will follow. Otherwise this event's commit is the intent."""


@dataclass
class Sending(StepEvent):
    """The call is about to leave or, without `sent`, its last try has certainly had no effect."""

    expects = (S.APPLYING,)
    current: Spec
    sent: bool = True


@dataclass
class Decided(Event):
    approve: bool
    by: str
    reason: str | None = None
    groups: Collection[str] = ()
    terms: Mapping[str, Terms] = field(default_factory=dict)
    """By step. Without any, this decision is enough."""
    accounts: Collection[str] = ()


class Expired(Event):
    pass


class AlertEnded(Event):
    """The alert that an outside agent answered has resolved."""


@dataclass
class Called(StepEvent):
    """The call that makes the change has ended."""

    expects = (S.APPLYING,)
    spec: Spec
    result: Status
    receipt: Json = None
    longest: float = 0


@dataclass
class Checked(StepEvent):
    """Verification has looked at the evidence once."""

    expects = (S.VERIFYING,)
    spec: Spec
    finding: Finding
    has_undo: bool
    outage: Mapping[str, float] = field(default_factory=dict)
    """After one of ours: `deaf_until`, if a resolution may have been lost, or `not_before`, if it may yet come."""


@dataclass
class Waited(StepEvent):
    expects = (S.WAITING,)


@dataclass
class RollbackDue(StepEvent):
    expects = (S.ROLLBACK_PENDING, S.ROLLING_BACK)
    current: Spec
    busy: bool = False
    longest: float = 0


@dataclass
class RollbackCalled(StepEvent):
    expects = (S.ROLLBACK_PENDING, S.ROLLING_BACK)
    result: Status
    receipt: Json = None


@dataclass
class Recurred(Event):
    """Its problem was seen again during the cooldown, and `later` was blocked by that."""

    spec: Spec
    later: Proposal
    contradicted: Collection[str]
    """What `evidence.contradicted` gives for the two."""


@dataclass
class RollbackAsked(StepEvent):
    """A person wants a change that was left in place to be taken back."""

    expects = states.LANDED | {S.SKIPPED}  # a retry skips a change that it has taken over
    by: str
    reason: str | None = None


@dataclass
class Kept(StepEvent):
    """A person accepts that a change which was left in place stays."""

    expects = RollbackAsked.expects
    by: str
    reason: str | None = None


@dataclass
class Retried(Event):
    """A person has had it proposed again, from a step on."""

    step: str
    run_id: str
    by: str
    reason: str | None = None
    carried: Collection[str] = ()
    """The ids of the steps that the new proposal takes over."""


@dataclass
class Settled(StepEvent):
    """A person has said whether a change, or its rollback, landed."""

    expects = states.UNSETTLED
    landed: bool
    by: str
    reason: str | None = None
    spec: Spec | None = None
    """The version that the run began with, for its `verify`. None if that no longer loads."""


@dataclass
class Cancelled(Event):
    by: str
    reason: str | None = None


@dataclass
class Abandoned(Event):
    """Its run cannot go on."""

    reason: str


@dataclass
class Restored(Event):
    """It was open in a backup, which cannot know what was done afterwards."""

    warning: str


@dataclass
class Concluded(StepEvent):
    """A step's end is given from outside: by a spec test, or because its spec no longer loads."""

    expects = states.OPEN
    result: Status


@dataclass
class Recorded(StepEvent):
    """A move that really happened, as a backtest reads it from the audit trail."""

    result: Status
