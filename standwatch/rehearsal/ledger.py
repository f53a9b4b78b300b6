"""The guards' view of a rehearsal. It forgets what no guard can ask about again, so it stays small."""

from collections.abc import Hashable, Iterator

from standwatch.model import ActionState
from standwatch.policy import guards, states
from standwatch.policy.guards import Candidate, Halt
from standwatch.policy.record import Record
from standwatch.rehearsal.units import Step
from standwatch.spec.document import Budget
from standwatch.spec.spec import Spec

_Index = dict[Hashable, dict[Step, None]]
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
            for step in self._spending.get(_account(budget.scope, candidate), ())
        )

    def halt(self) -> Halt | None:
        return self.halts.get(None) or self.halts.get(self._spec.name)

    def record(self, rule: str) -> Record:
        return self.records.get(rule, _NO_RECORD)

    def note(self, step: Step, now: float) -> None:
        """Call it whenever a step has changed state."""
        if step.simulated and not self._spec.simulated:
            return
        problem = step.rule, step.key
        if step.state in states.OPEN:
            self._open.setdefault(problem, {})[step] = None
        elif step in self._open.get(problem, ()):
            del self._open[problem][step]
            if not self._open[problem]:
                del self._open[problem]
        if step.cooled_at is not None:
            self._cooling.setdefault(problem, {})[step] = None
        for scope in self._scopes if step.spent_at is not None else ():
            self._spending.setdefault(_account(scope, step), {})[step] = None
        self._notes_left -= 1
        if self._notes_left < 0:
            self._forget(now)
            self._notes_left = len(self) + 64

    def _forget(self, now: float) -> None:
        spec = self._spec
        oldest = min((guards.budget_start(budget, now) for budget in spec.safety.budgets), default=now)

        def cools(step: Step) -> bool:
            owner = spec.rules.get(step.rule) or spec.document.decide.llm
            return owner is not None and step.cooled_at is not None and step.cooled_at + owner.cooldown > now

        def spends(step: Step) -> bool:
            return step.spent_at is not None and step.spent_at >= oldest

        for index, counts in ((self._cooling, cools), (self._spending, spends)):
            kept = {key: dict.fromkeys(filter(counts, steps)) for key, steps in index.items()}
            index.clear()
            index.update({key: steps for key, steps in kept.items() if steps})


def _others(index: _Index, candidate: Candidate) -> Iterator[Step]:
    return (step for step in index.get((candidate.rule, candidate.key), ()) if step.unit != candidate.unit)


def _account(scope: str, action: Candidate | Step) -> tuple[str, str]:
    return scope, "" if scope == "agent" else getattr(action, scope)
