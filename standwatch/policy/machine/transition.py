"""What the stages of one event work on: the proposal so far, and the effects so far."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Literal, NamedTuple

from standwatch.model import ActionState as S
from standwatch.model import Code, Proposal, Status, Step, Terms
from standwatch.policy import states
from standwatch.policy.guards import Ledger
from standwatch.policy.machine.events import Event, StepEvent
from standwatch.policy.record import Record
from standwatch.spec import secrets

ENGINE = "standwatch"
"""The actor in the audit trail where no person acted."""
_PASSING = (Code.HALT, Code.FREEZE, Code.BREAKER, Code.SIMULATION_MODE, Code.NO_DATA)
"""Reasons that may be gone by the time that the signal is sent again."""


class Hold(Enum):
    HOLD = "hold"


HOLD = Hold.HOLD


class Entry(NamedTuple):
    """For the audit trail. Without a step, it is about the proposal's rule."""

    event: str
    actor: str
    step: Step | None
    reason: str | None


Once = Literal["", "an hour", "a problem"]


class Message(NamedTuple):
    event: str
    title: str
    body: str
    step: Step | None = None
    """None if it is about the rule, and will not end with the problem."""
    once: Once = ""
    """For what may happen at every cycle: how often the same problem gives this message."""
    reminds: bool = False
    """The times of `safety.escalate` count from it."""


@dataclass
class Effects:
    moved: list[Step] = field(default_factory=list)
    """Each step as it was just after its public state changed."""
    drafted: list[Step] = field(default_factory=list)
    """Steps that were added, or whose target has become known."""
    audit: list[Entry] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    lacking: list[Terms] = field(default_factory=list)
    """After an approval that was not enough, those that are still needed."""
    record: Record | None = None
    """The rule's new record."""
    take_signal_again: bool = False
    """The sender's next try must not count as a duplicate."""
    needs_plans: bool = False
    """Send `Planned` again with the plans of the later steps, since a person has to see them all."""
    in_cooldown: bool = False
    """Send `Recurred` to the proposal that started the cooldown."""


class Transition:
    def __init__(self, proposal: Proposal, event: Event, ledger: Ledger, now: float) -> None:
        self.proposal, self.event, self.ledger, self.now = proposal, event, ledger, now
        self.before, self.effects = proposal, Effects()

    @property
    def step(self) -> Step:
        """The step that the event is about, as it is now."""
        assert isinstance(self.event, StepEvent)
        return self.proposal.step(self.event.step_id)

    @property
    def record(self) -> Record:
        record = self.effects.record or self.ledger.record(self.proposal.rule)
        return record if record.edition else record.in_edition(self.proposal.edition)

    def steps(self, *wanted: S) -> list[Step]:
        return [step for step in self.proposal.steps if step.state in wanted]

    def set(self, **values: Any) -> None:
        self.proposal = self.proposal.replace(**values)

    def update(self, step: Step, **values: Any) -> Step:
        changed = step.replace(**values)
        self.set(steps=tuple(changed if each.id == step.id else each for each in self.proposal.steps))
        return changed

    def move(self, step: Step, to: Status, actor: str = ENGINE, **values: Any) -> None:
        """The only way in which a step changes state."""
        spends = step.changes and to.state in states.SPENDS_BUDGET and not (step.is_rollback or step.carried)
        usual = {
            "state": to.state,
            "code": to.code,
            "reason": secrets.mask(to.reason),
            "updated": self.now,
            "cooled_at": self.now if to.state in states.STARTS_COOLDOWN else None,
            "spent_at": (step.spent_at or self.now) if spends else None,
            "check_at": None,
            "busy_until": None,
            "left_in_place": False,
            "kept_by": None,
            "undecided": step.undecided if to.state in states.NOT_STARTED else "",
        }
        moved = self.update(step, **usual | values)
        if to.state in (S.ROLLING_BACK, S.WAITING):  # only the audit trail has a word for these
            self.audit(to.state, actor, moved, moved.reason)
            return
        self.audit(to.state.public, actor, moved, moved.reason)
        self.effects.moved.append(moved)
        passing = to.code in _PASSING and to.state is not S.AWAITING_APPROVAL
        untried = passing and not any(each.state in states.LANDED for each in self.proposal.steps)
        self.effects.take_signal_again |= (untried or to.state is S.FAILED) and not self.proposal.by_model

    def withdraw_approval(self) -> None:
        """The decisions stay on record, but no longer cover the steps that have not started."""
        ids = {self.update(step, approved=False).id for step in self.steps(*states.NOT_STARTED)}
        decisions = self.proposal.decisions
        covered = [
            {key: shown for key, shown in each["plans"].items() if key not in ids} for each in decisions
        ]
        self.set(
            decisions=tuple({**each, "plans": plans} for each, plans in zip(decisions, covered, strict=True))
        )

    def audit(self, event: str, actor: str, step: Step | None, reason: str | None) -> None:
        self.effects.audit.append(Entry(event, actor, step, reason))


def label(step: Step) -> str:
    if step.type == "wait":
        return step.name
    return f"{step.name} on {step.target}" + (f": {step.plan.summary}" if step.plan else "")


def words(state: S) -> str:
    return state.public.replace("_", " ")
