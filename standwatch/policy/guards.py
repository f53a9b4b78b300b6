"""The guards: the reasons to block an action, in the order in which they are asked.

The step machine asks them when an action is proposed, and again in the commit that stores its intent.
To add one, give it a `Code`, write a function like those below, and list it in `GUARDS`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol
from zoneinfo import ZoneInfo

from standwatch.fields import format_duration
from standwatch.model import ActionState, Code, Proposal, Status, Step
from standwatch.policy import freezes, states
from standwatch.policy.record import Record
from standwatch.spec.safety import Budget
from standwatch.spec.spec import Spec


@dataclass(frozen=True, slots=True)
class Candidate:
    rule: str
    key: str
    action: str
    target: str
    changes: bool = True
    proposal_id: str = ""
    """The steps of one proposal do not block each other."""
    rollback: bool = False
    retry: bool = False
    """A person asked for it, so there is no cooldown."""

    @classmethod
    def of(cls, proposal: Proposal, step: Step) -> "Candidate":
        rollback = step.is_rollback or step.state in states.TAKING_BACK
        problem, retry = (proposal.rule, proposal.key), proposal.retry_of is not None
        return cls(*problem, step.action, step.target, step.changes, proposal.id, rollback, retry)


@dataclass(frozen=True, slots=True)
class Halt:
    by: str
    at: float
    reason: str | None = None


class Ledger(Protocol):
    """One agent's past, as the guards see it. Simulated actions count only for an agent in simulation."""

    def open_action(self, candidate: Candidate) -> ActionState | None:
        """The state of an open action of another proposal, for the same rule and key."""

    def cooldown_start(self, candidate: Candidate) -> float | None:
        """When an action of another proposal last started the cooldown for the same rule and key."""

    def spent(self, budget: Budget, candidate: Candidate, since: float) -> int:
        """Changes in the budget's scope that began at `since` or later."""

    def halt(self) -> Halt | None: ...

    def record(self, rule: str) -> Record: ...


def _open_action(candidate: Candidate, spec: Spec, ledger: Ledger, now: float) -> str | None:
    found = ledger.open_action(candidate)
    state = found and found.public
    if state is ActionState.UNKNOWN:
        return "an earlier action for this problem has an unknown outcome. Settle it with `standwatch settle`"
    return state and f"an action for this problem is already open: it is {state.replace('_', ' ')}"


def _cooldown(candidate: Candidate, spec: Spec, ledger: Ledger, now: float) -> str | None:
    cooldown = spec.cooldown_of(candidate.rule)
    if not cooldown or candidate.retry:
        return None
    if (start := ledger.cooldown_start(candidate)) is None:
        return None
    left = start + cooldown - now
    if left <= 0:
        return None
    return f"cooldown: the last action for this problem was {_span(now - start)} ago; {_span(left)} to go"


def _budgets(candidate: Candidate, spec: Spec, ledger: Ledger, now: float) -> str | None:
    for budget in spec.safety.budgets if candidate.changes else ():
        if budget.actions and candidate.action not in budget.actions:
            continue
        if (spent := ledger.spent(budget, candidate, budget_start(budget, now))) >= budget.max:
            whose = {"target": candidate.target, "rule": f"the rule {candidate.rule}", "agent": "this agent"}
            period = "today" if budget.per == "day" else f"in the last {_span(budget.per)}"
            return f"budget: {spent} of {budget.max} changes for {whose[budget.scope]} were made {period}"
    return None


def shortfall(planned: Sequence[Candidate], spec: Spec, ledger: Ledger, now: float) -> str | None:
    """Says so if a budget, as it is now, has room for only some of these changes."""
    for budget in spec.safety.budgets:
        scopes: dict[str, list[Candidate]] = {}
        for each in planned:
            if not budget.actions or each.action in budget.actions:
                scopes.setdefault(each.target if budget.scope == "target" else "", []).append(each)
        for own in scopes.values():
            room = max(budget.max - ledger.spent(budget, own[0], budget_start(budget, now)), 0)
            if room < len(own):
                return f"a budget now has room for only {room} of {len(own)} changes, so it may stop part of the way"
    return None


def _freeze(candidate: Candidate, spec: Spec, ledger: Ledger, now: float) -> str | None:
    for window in freezes.find(spec, candidate.action, "block", now) if candidate.changes else ():
        return f"freeze: no {candidate.action if window.actions else 'changes'} {freezes.describe(window)}"
    return None


def _halt(candidate: Candidate, spec: Spec, ledger: Ledger, now: float) -> str | None:
    halt = ledger.halt() if candidate.changes else None
    if halt is None:
        return None
    return f"halted by {halt.by} {_span(now - halt.at)} ago" + (f": {halt.reason}" if halt.reason else "")


def _breaker(candidate: Candidate, spec: Spec, ledger: Ledger, now: float) -> str | None:
    bad = ledger.record(candidate.rule).bad_in_a_row
    if bad < spec.safety.break_after:
        return None
    return (
        f"breaker: the last {bad} actions of this rule failed or did not help. "
        f"Find the cause, then run `standwatch reset {candidate.rule}`, "
        "or reset it under Agents in the console"
    )


GUARDS: dict[Code, Callable[[Candidate, Spec, Ledger, float], str | None]] = {
    Code.OPEN_ACTION: _open_action,
    Code.COOLDOWN: _cooldown,
    Code.BUDGET: _budgets,
    Code.FREEZE: _freeze,
    Code.HALT: _halt,
    Code.BREAKER: _breaker,
}


def check(candidate: Candidate, spec: Spec, ledger: Ledger, now: float) -> Status | None:
    """What the first guard that blocks the action says. Only a halt stops a rollback."""
    for code in (Code.HALT,) if candidate.rollback else GUARDS:
        if reason := GUARDS[code](candidate, spec, ledger, now):
            return Status(ActionState.BLOCKED, code, reason)
    return None


def name_of(code: Code | None) -> str | None:
    """The guard's name in explanations and spec tests. None if the code is not a guard's."""
    return code.replace("_", " ") if code and (code in GUARDS or code is Code.SYMPTOM) else None


def budget_start(budget: Budget, now: float) -> float:
    if budget.per != "day":
        return now - budget.per + 1e-6  # a change made exactly `per` ago no longer counts
    local = datetime.fromtimestamp(now, ZoneInfo(budget.timezone))
    return local.replace(hour=0, minute=0, second=0, microsecond=0, fold=0).timestamp()


def _span(seconds: float) -> str:
    return format_duration(max(seconds, 1))
