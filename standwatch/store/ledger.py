"""The guards' view of the store: open actions, cooldowns, budgets, halts and rule records."""

from dataclasses import asdict, dataclass, field
from typing import Any

import sqlalchemy as sa

from standwatch.model import ActionState, Proposal
from standwatch.policy.guards import Candidate, Halt
from standwatch.policy.record import Record
from standwatch.spec.document import Budget
from standwatch.store.problems import problem_of
from standwatch.store.tables import ACTIONS
from standwatch.store.transaction import Tx

EVERY_AGENT = "*"
_COUNTS_HERE = ~ACTIONS.c.simulated | sa.bindparam("simulated", type_=sa.Boolean)
_SAME_PROBLEM = (
    ACTIONS.c.problem == sa.bindparam("problem"),
    ACTIONS.c.proposal_id != sa.bindparam("proposal"),
    _COUNTS_HERE,
)
_OPEN = sa.select(ACTIONS.c.state).where(*_SAME_PROBLEM, ACTIONS.c.open == sa.true())
_COOLED = sa.select(ACTIONS.c.cooled_at).where(*_SAME_PROBLEM, ACTIONS.c.cooled_at.is_not(None))
_STANDING = sa.select(
    _OPEN.limit(1).scalar_subquery(), _COOLED.order_by(ACTIONS.c.cooled_at.desc()).limit(1).scalar_subquery()
)


def halts(tx: Tx) -> list[dict[str, Any]]:
    """Each halt that is on. `agent` is None for the one that covers every agent, which comes first."""
    found = sorted(tx.values("halt").items(), key=lambda each: (each[0] != EVERY_AGENT, each[0]))
    return [{"agent": None if name == EVERY_AGENT else name, **halt} for name, halt in found]


@dataclass(frozen=True)
class StoredLedger:
    tx: Tx
    agent: str
    simulated: bool = False
    _proposed: dict[tuple[str, str], str] = field(default_factory=dict)
    _read: dict[Candidate, tuple[str | None, float | None]] = field(default_factory=dict)

    def open_action(self, candidate: Candidate) -> ActionState | None:
        state = self._standing(candidate)[0]
        return None if state is None else ActionState(state)

    def cooldown_start(self, candidate: Candidate) -> float | None:
        return self._standing(candidate)[1]

    def note_open(self, proposal: Proposal) -> None:
        """For a proposal that is made in this commit and not yet inserted."""
        self._proposed.setdefault((proposal.rule, proposal.key), proposal.id)

    def spent(self, budget: Budget, candidate: Candidate, since: float) -> int:
        query = self._spenders(budget, since)
        if budget.scope != "agent":
            query = query.where(ACTIONS.c[budget.scope] == getattr(candidate, budget.scope))
        return int(self.tx.execute(query, {"simulated": self.simulated}).scalar_one())

    def spending(self, budget: Budget, since: float) -> dict[str, int]:
        """What a budget has spent, for each target or rule, or for the agent."""
        column = ACTIONS.c[budget.scope]
        query = self._spenders(budget, since).add_columns(column).group_by(column)
        return {name: count for count, name in self.tx.execute(query, {"simulated": self.simulated})}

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

    def _spenders(self, budget: Budget, since: float) -> sa.Select[Any]:
        query = sa.select(sa.func.count())
        query = query.where(ACTIONS.c.agent == self.agent, ACTIONS.c.spent_at >= since, _COUNTS_HERE)
        return query.where(ACTIONS.c.action.in_(budget.actions)) if budget.actions else query

    def _standing(self, candidate: Candidate) -> tuple[str | None, float | None]:
        if (
            self._proposed.get((candidate.rule, candidate.key), candidate.proposal_id)
            != candidate.proposal_id
        ):
            return ActionState.PENDING, None
        if candidate not in self._read:  # two guards ask in turn
            problem = problem_of(self.agent, candidate.rule, candidate.key)
            wanted = {"problem": problem, "proposal": candidate.proposal_id, "simulated": self.simulated}
            state, cooled = self.tx.execute(_STANDING, wanted).one()
            self._read[candidate] = state, cooled
        return self._read[candidate]
