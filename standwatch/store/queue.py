"""The runs that wait for an executor and those that have one, as `policy.queueing` sees them."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from standwatch.model import RunStatus
from standwatch.policy.queueing import Queued
from standwatch.store.tables import RUNS
from standwatch.store.transaction import Tx

_COLUMNS = RUNS.c["id", "agent", "rules", "signals", "bytes", "released", "trigger"]
# `+ ""` and `> 0` keep the planner on the small indexes, and off the agent's whole history.
_OF_AGENT = RUNS.c.agent + "" == sa.bindparam("agent")
_QUEUED = RUNS.c.status == RunStatus.QUEUED.value
_TOTAL = sa.select(
    sa.func.sum(sa.case((RUNS.c.signals > 1, RUNS.c.signals), else_=1)), sa.func.sum(RUNS.c.bytes)
).where(_QUEUED)
_TOTAL_OF_AGENT = _TOTAL.where(_OF_AGENT)
_NOT_BEGUN = (
    sa.select(*_COLUMNS, RUNS.c.version)
    .where(_QUEUED, _OF_AGENT, RUNS.c.trigger == "signal", RUNS.c.epoch == 0, RUNS.c.flow_run_id.is_(None))
    .order_by(RUNS.c.seq)
)
_HELD = sa.select(*_COLUMNS, RUNS.c.lease_until).where(RUNS.c.lease_until > 0)
_HELD_BY_AGENT = _HELD.where(_OF_AGENT)
_PLACE = sa.func.row_number().over(
    partition_by=[RUNS.c.agent + "", RUNS.c.released, sa.cast(RUNS.c.rules, sa.Text)],
    order_by=[RUNS.c.ready_at, RUNS.c.seq],
)
_READY = (
    sa.select(*_COLUMNS, RUNS.c.ready_at, RUNS.c.seq, _PLACE.label("place"))
    .where(RUNS.c.ready_at > 0, RUNS.c.ready_at <= sa.bindparam("now"))
    .subquery()
)
_FIRST_READY = (
    sa.select(_READY).where(_READY.c.place <= sa.bindparam("most")).order_by(_READY.c.ready_at, _READY.c.seq)
)


def total(tx: Tx, agent: str | None = None) -> Queued:
    """All that waits, of one agent or of every one. A run without signals counts as one."""
    signals, size = tx.execute(_TOTAL if agent is None else _TOTAL_OF_AGENT, {"agent": agent}).one()
    return Queued("", signals=int(signals or 0), bytes=int(size or 0))


def not_begun(tx: Tx, agent: str) -> list[tuple[str, Queued]]:
    """The runs that more signals could join, oldest first, each with its spec's version."""
    return [(row.version, _queued(row)) for row in tx.execute(_NOT_BEGUN, {"agent": agent})]


def held(tx: Tx, agent: str) -> list[Queued]:
    return list(map(_queued, tx.execute(_HELD_BY_AGENT, {"agent": agent})))


def held_by_agent(tx: Tx) -> tuple[dict[str, list[Queued]], dict[str, list[str]]]:
    """Every run that has a holder, and the ids of those whose lease has ended."""
    found, ended = defaultdict(list), defaultdict(list)
    for row in tx.execute(_HELD):
        found[row.agent].append(_queued(row))
        if row.lease_until <= tx.now:
            ended[row.agent].append(row.id)
    return found, ended


def ready_by_agent(tx: Tx, most: int, but: Collection[str]) -> dict[str, list[Queued]]:
    """The first `most` runs of each lane, oldest first."""
    found = defaultdict(list)
    for row in tx.execute(_FIRST_READY, {"now": tx.now, "most": most}):
        if row.id not in but:
            found[row.agent].append(_queued(row))
    return found


def _queued(row: "sa.Row[*tuple[Any, ...]]") -> Queued:
    scheduled = row.trigger == "schedule" and not row.released
    return Queued(row.id, frozenset(row.rules or ()), row.signals, row.bytes, row.released, scheduled)
