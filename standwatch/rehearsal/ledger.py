"""The guards' view of a rehearsal. It forgets what no guard can ask about again, so it stays small."""

from collections.abc import Iterator

from standwatch.model import ActionState, Proposal, Step
from standwatch.policy import guards, states
from standwatch.policy.guards import Candidate, Halt
from standwatch.policy.record import Record
from standwatch.spec.safety import Budget
from standwatch.spec.spec import Spec

_Index = dict[tuple[str, str], dict[str, tuple[Proposal, Step]]]
"""Each step with its proposal, by the step's id."""
_NO_RECORD = Record()


class MemoryLedger:
    def __init__(self, spec: Spec) -> None:
        self.halts: dict[str | None, Halt] = {}
        """By agent; None is the halt of every agent."""
        self.records: dict[str, Record] = {}
        self._spec = spec
        self._scopes = {budget.scope for budget in spec.safety.budgets}
        self._open: _Index = {}
        self._cooling: _Index = {}
        self._spending: _Index = {}
        self._notes_left = 0

    def __len__(self) -> int:
        return sum(
            len(steps) for index in (self._open, self._cooling, self._spending) for steps in index.values()
        )

    def open_action(self, candidate: Candidate) -> ActionState | None:
        return next((step.state for step in _others(self._open, candidate)), None)

    def cooldown_start(self, candidate: Candidate) -> float | None:
        starts = (step.cooled_at for step in _others(self._cooling, candidate) if step.cooled_at is not None)
        return max(starts, default=None)

    def spent(self, budget: Budget, candidate: Candidate, since: float) -> int:
        return sum(
            step.spent_at is not None
            and step.spent_at >= since
            and (not budget.actions or step.action in budget.actions)
            for _, step in self._spending.get(_account(budget.scope, candidate), {}).values()
        )

    def halt(self) -> Halt | None:
        return self.halts.get(None) or self.halts.get(self._spec.name)

    def record(self, rule: str) -> Record:
        return self.records.get(rule, _NO_RECORD)

    def last_verified(self, like: Proposal) -> Proposal | None:
        """The proposal that last started this one's problem's cooldown, if it was verified."""
        entries = reversed(self._cooling.get((like.rule, like.key), {}).values())
        latest = max(entries, key=lambda entry: entry[1].cooled_at or 0, default=None)
        return latest[0] if latest and latest[0].outcome is ActionState.VERIFIED else None

    def note(self, proposal: Proposal, now: float) -> None:
        """Call it whenever a proposal has changed."""
        if proposal.simulated and not self._spec.simulated:
            return
        problem = proposal.rule, proposal.key
        for step in proposal.steps:
            entry = proposal, step
            _file(self._open, problem, entry, step.state in states.OPEN)
            _file(self._cooling, problem, entry, step.cooled_at is not None)
            for scope in self._scopes if step.state not in states.NOT_STARTED else ():
                account = _account(scope, Candidate.of(proposal, step))
                _file(self._spending, account, entry, step.spent_at is not None)
        self._notes_left -= 1
        if self._notes_left < 0:
            self._forget(now)
            self._notes_left = len(self) + 64

    def _forget(self, now: float) -> None:
        spec = self._spec
        oldest = min((guards.budget_start(budget, now) for budget in spec.safety.budgets), default=now)
        for key, entries in list(self._cooling.items()):
            cooldown = spec.cooldown_of(key[0])
            for entry in list(entries.values()):
                _file(self._cooling, key, entry, (entry[1].cooled_at or 0) + cooldown > now)
        for key, entries in list(self._spending.items()):
            for entry in list(entries.values()):
                _file(self._spending, key, entry, (entry[1].spent_at or 0) >= oldest)


def _file(index: _Index, key: tuple[str, str], entry: tuple[Proposal, Step], belongs: bool) -> None:
    if belongs:
        index.setdefault(key, {})[entry[1].id] = entry
    elif key in index:
        index[key].pop(entry[1].id, None)
        if not index[key]:
            del index[key]


def _others(index: _Index, candidate: Candidate) -> Iterator[Step]:
    entries = index.get((candidate.rule, candidate.key), {}).values()
    return (step for proposal, step in entries if proposal.id != candidate.proposal_id)


def _account(scope: str, action: Candidate) -> tuple[str, str]:
    return scope, "" if scope == "agent" else getattr(action, scope)
