"""Problems and their members. A problem is open while it has a member."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import sqlalchemy as sa

from standwatch.model import digest
from standwatch.policy.problems import FORGOTTEN_AFTER
from standwatch.store.tables import MEMBERS, PROBLEMS
from standwatch.store.transaction import Tx, chunks

_IDS: sa.BindParameter[list[str]] = sa.bindparam("ids", expanding=True)
_IS_OPEN = PROBLEMS.c.status == sa.literal_column("'open'")  # a parameter would not match the partial index
_STATUSES = sa.select(PROBLEMS.c.id, PROBLEMS.c.status).where(PROBLEMS.c.id.in_(_IDS))
_LEAVE = MEMBERS.delete().where(MEMBERS.c.member.in_(_IDS)).returning(MEMBERS.c.problem)
_LEAVE_ONE = MEMBERS.delete().where(
    MEMBERS.c.problem == sa.bindparam("p"), MEMBERS.c.member == sa.bindparam("m")
)
_FORGET = MEMBERS.delete().where(MEMBERS.c.problem.in_(_IDS), MEMBERS.c.heard < sa.bindparam("before"))
_CLOSE = (
    PROBLEMS.update()
    .where(PROBLEMS.c.id.in_(_IDS), ~sa.exists().where(MEMBERS.c.problem == PROBLEMS.c.id))
    .values(status="closed", since=sa.bindparam("now"))
)
_OF_RULES = (
    sa.select(PROBLEMS.c.agent, PROBLEMS.c.rule, PROBLEMS.c.key, MEMBERS.c.member)
    .join(MEMBERS, MEMBERS.c.problem == PROBLEMS.c.id)
    .where(_IS_OPEN, PROBLEMS.c.agent == sa.bindparam("agent"), PROBLEMS.c.rule.in_(_IDS))
)


class Membership(NamedTuple):
    agent: str
    rule: str
    key: str
    member: str

    @property
    def problem(self) -> str:
        return problem_of(self.agent, self.rule, self.key)


def problem_of(agent: str, rule: str, key: str) -> str:
    return digest([agent, rule, key])


def statuses(tx: Tx, ids: Collection[str]) -> dict[str, str]:
    return {row.id: row.status for part in chunks(ids) for row in tx.execute(_STATUSES, {"ids": part})}


def join(tx: Tx, joining: Collection[Membership]) -> None:
    """Add members, and open their problems."""
    by_problem = {each.problem: each for each in joining}
    known = statuses(tx, by_problem)
    for part in chunks([problem for problem, status in known.items() if status == "open"]):
        tx.execute(_FORGET, {"ids": part, "before": tx.now - FORGOTTEN_AFTER})
    _put(tx, (each for problem, each in by_problem.items() if known.get(problem) != "open"), "open")
    tx.upsert(
        MEMBERS, [{"problem": each.problem, "member": each.member, "heard": tx.now} for each in set(joining)]
    )


def leave(tx: Tx, members: Collection[str]) -> None:
    """Take members out of all their problems, and close those that have no other."""
    _close(
        tx, {problem for part in chunks(members) for problem in tx.execute(_LEAVE, {"ids": part}).scalars()}
    )


def set_members(tx: Tx, agent: str, rules: Collection[str], now: Collection[Membership]) -> None:
    """For polled rules, whose every reading tells all their members."""
    rows = tx.execute(_OF_RULES, {"agent": agent, "ids": list(rules)}).all() if rules else ()
    before = {Membership(*row) for row in rows}
    if left := before.difference(now):
        tx.execute(_LEAVE_ONE, [{"p": each.problem, "m": each.member} for each in left])
    join(tx, set(now) - before)
    _close(tx, {each.problem for each in left})


def ensure(tx: Tx, problems: Collection[Membership], status: str) -> None:
    """Give problems without a member a row, unless they have one."""
    by_problem = {each.problem: each for each in problems}
    known = statuses(tx, by_problem)
    _put(tx, (each for problem, each in by_problem.items() if problem not in known), status)


def _put(tx: Tx, problems: Iterable[Membership], status: str) -> None:
    rows = [
        {"id": each.problem, "agent": each.agent, "rule": each.rule, "key": each.key} for each in problems
    ]
    tx.upsert(PROBLEMS, [row | {"status": status, "since": tx.now} for row in rows])


def _close(tx: Tx, ids: Collection[str]) -> None:
    for part in chunks(ids):
        tx.execute(_CLOSE, {"ids": part, "now": tx.now})
