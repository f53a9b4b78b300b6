"""The guards' view of the store: open actions, cooldowns, budgets, halts and rule records."""

from dataclasses import asdict, dataclass

import sqlalchemy as sa

from standwatch.model import ActionState, digest
from standwatch.policy.guards import Candidate, Halt
from standwatch.policy.record import Record
from standwatch.spec.document import Budget
from standwatch.store.tables import ACTIONS
from standwatch.store.transaction import Tx

EVERY_AGENT = "*"
_COUNTS_HERE = ~ACTIONS.c.simulated | sa.bindparam("simulated", type_=sa.Boolean)
_SAME_PROBLEM = (
    ACTIONS.c.problem == sa.bindparam("problem"),
    ACTIONS.c.unit != sa.bindparam("unit"),
    _COUNTS_HERE,
)
_OPEN = sa.select(ACTIONS.c.state).where(*_SAME_PROBLEM, ACTIONS.c.open == sa.true()).limit(1)
_COOLED = (
    sa.select(ACTIONS.c.cooled_at)
    .where(*_SAME_PROBLEM, ACTIONS.c.cooled_at.is_not(None))
    .order_by(ACTIONS.c.cooled_at.desc())
    .limit(1)
)


def problem_of(agent: str, rule: str, key: str) -> str:
    return digest([agent, rule, key])


@dataclass(frozen=True)
class StoredLedger:
    tx: Tx
    agent: str
    simulated: bool = False

    def open_action(self, candidate: Candidate) -> ActionState | None:
        state = self.tx.execute(_OPEN, self._problem(candidate)).scalar()
        return None if state is None else ActionState(state)

    def cooldown_start(self, candidate: Candidate) -> float | None:
        return self.tx.execute(_COOLED, self._problem(candidate)).scalar()

    def spent(self, budget: Budget, candidate: Candidate, since: float) -> int:
        counts = self.spending(budget, since, candidate)
        return sum(counts.values())

    def spending(self, budget: Budget, since: float, candidate: Candidate | None = None) -> dict[str, int]:
        """What a budget has spent, for each target or rule, or for the agent."""
        column = {"target": ACTIONS.c.target, "rule": ACTIONS.c.rule, "agent": ACTIONS.c.agent}[budget.scope]
        query = sa.select(column, sa.func.count()).group_by(column)
        query = query.where(ACTIONS.c.agent == self.agent, ACTIONS.c.spent_at >= since, _COUNTS_HERE)
        if candidate is not None and budget.scope != "agent":
            query = query.where(column == getattr(candidate, budget.scope))
        if budget.actions:
            query = query.where(ACTIONS.c.action.in_(budget.actions))
        return dict(self.tx.execute(query, {"simulated": self.simulated}).all())

    def halt(self) -> Halt | None:
        stored = self.tx.get("halt", EVERY_AGENT) or self.tx.get("halt", self.agent)
        return Halt(**stored) if stored else None

    def set_halt(self, halt: Halt | None) -> None:
        self.tx.put("halt", self.agent, halt and asdict(halt))

    def record(self, rule: str) -> Record:
        return Record(**(self.tx.get(f"record:{self.agent}", rule) or {}))

    def records(self) -> dict[str, Record]:
        return {rule: Record(**stored) for rule, stored in self.tx.values(f"record:{self.agent}").items()}

    def set_record(self, rule: str, record: Record) -> None:
        self.tx.put(f"record:{self.agent}", rule, {name: getattr(record, name) for name in Record.__slots__})

    def _problem(self, candidate: Candidate) -> dict[str, object]:
        problem = problem_of(self.agent, candidate.rule, candidate.key)
        return {"problem": problem, "unit": candidate.unit, "simulated": self.simulated}
