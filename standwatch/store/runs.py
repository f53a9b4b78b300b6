"""Runs, and the leases by which executors hold them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from standwatch.model import Json, RunStatus
from standwatch.spec import limits
from standwatch.store.tables import RUNS, Run
from standwatch.store.transaction import Tx

_BY_ID = RUNS.select().where(RUNS.c.id == sa.bindparam("run"))
_UPDATE = RUNS.update().where(RUNS.c.id == sa.bindparam("run"))
_HOLDER = sa.select(RUNS.c.epoch, RUNS.c.holder).where(RUNS.c.id == sa.bindparam("run"))
_QUEUED = RUNS.c.status == RunStatus.QUEUED.value
_DEPTH = sa.select(sa.func.sum(sa.case((RUNS.c.signals > 1, RUNS.c.signals), else_=1))).where(_QUEUED)
_SHARED = (
    RUNS.select()
    .where(_QUEUED, RUNS.c.trigger == "signal", RUNS.c.epoch == 0, RUNS.c.version == sa.bindparam("version"))
    .where(RUNS.c.signals < limits.SIGNALS_PER_RUN, RUNS.c.flow_run_id.is_(None))
    .order_by(RUNS.c.seq.desc())
    .limit(1)
)
_HELD = RUNS.select().where(RUNS.c.due > 0, RUNS.c.holder.is_not(None))
_DUE = sa.select(RUNS.c.agent, RUNS.c.holder.is_not(None).label("held"), RUNS.c.due).where(RUNS.c.due > 0)
_DUE_ROWS = _DUE.limit(2**30).subquery()  # the limit keeps the planner from grouping over the whole table
_BY_HOLDER = sa.select(
    _DUE_ROWS.c.agent, _DUE_ROWS.c.held, sa.func.count(), sa.func.min(_DUE_ROWS.c.due)
).group_by(_DUE_ROWS.c.agent, _DUE_ROWS.c.held)
_UNFINISHED = RUNS.c.status.in_([RunStatus.QUEUED, RunStatus.RUNNING, RunStatus.AWAITING_APPROVAL])


class LeaseLost(Exception):
    """Another executor has taken the run over. Nothing was written."""


@dataclass(frozen=True, slots=True)
class Lease:
    run_id: str
    epoch: int


def get(tx: Tx, run_id: str) -> Run | None:
    return tx.first(Run, _BY_ID, {"run": run_id})


def need(tx: Tx, run_id: str) -> Run:
    if (run := get(tx, run_id)) is None:
        raise LeaseLost(f"run {run_id} no longer exists")
    return run


def add(tx: Tx, run: Run) -> None:
    tx.insert(RUNS, run)
    tx.wakes = True
    tx.emit(run.agent, run.id, "run", {"status": run.status, "trigger": run.trigger})


def update(tx: Tx, run_id: str, **values: Any) -> None:
    tx.execute(_UPDATE, {"run": run_id, **values})


def set_status(tx: Tx, run: Run, status: RunStatus, detail: dict[str, Json] | None = None) -> None:
    if status != run.status:
        update(tx, run.id, status=status)
        tx.emit(run.agent, run.id, "run", {"status": status, **(detail or {})})


def set_stage(tx: Tx, run: Run, stage: str, content: dict[str, Json], seconds: float | None = None) -> None:
    run.stages = {**run.stages, stage: content}
    update(tx, run.id, stages=run.stages)
    timing = {} if seconds is None else {"duration": round(seconds, 4)}
    tx.emit(run.agent, run.id, "stage", {"stage": stage, "status": content["status"], **timing})


def by_idempotency_key(tx: Tx, agent: str, key: str) -> Run | None:
    return tx.first(Run, RUNS.select().where(RUNS.c.agent == agent, RUNS.c.idempotency_key == key))


def shared(tx: Tx, version: str) -> Run | None:
    """A run of signals that no executor has begun, and that has room for more."""
    return tx.first(Run, _SHARED, {"version": version})


def queue_depth(tx: Tx) -> int:
    return int(tx.execute(_DEPTH).scalar() or 0)


def cycle_under_way(tx: Tx, agent: str) -> bool:
    query = sa.select(RUNS.c.id).where(RUNS.c.due > 0, RUNS.c.trigger == "schedule", ~RUNS.c.parked)
    return tx.execute(query.where(RUNS.c.agent + "" == agent).limit(1)).first() is not None


def held(tx: Tx) -> list[Run]:
    return tx.all(Run, _HELD)


def due(tx: Tx, agent: str, limit: int) -> list[Run]:
    """Runs without a holder that are ready. One that has waited goes before a new one."""
    # `+ ""` keeps the planner on the small index of due runs, and off the agent's whole history.
    ready = RUNS.select().where(RUNS.c.due <= tx.now, RUNS.c.holder.is_(None), RUNS.c.agent + "" == agent)
    return tx.all(Run, ready.order_by(RUNS.c.parked.desc(), RUNS.c.due, RUNS.c.seq).limit(limit))


def any_to_claim(tx: Tx, concurrency: Mapping[str, int], *, ignoring_slots: bool = False) -> bool:
    """A cheap look before the write that claims."""
    taken, ready = dict.fromkeys(concurrency, 0), set()
    for agent, is_held, count, first in tx.execute(_BY_HOLDER):
        if agent in taken and first <= tx.now and is_held:
            return True
        if agent in taken and is_held:
            taken[agent] = count
        elif agent in taken and first <= tx.now:
            ready.add(agent)
    return any(ignoring_slots or taken[agent] < concurrency[agent] for agent in ready)


def check(tx: Tx, lease: Lease) -> None:
    if lease not in tx.checked:
        row = tx.execute(_HOLDER, {"run": lease.run_id}).first()
        if row is None or row.epoch != lease.epoch or row.holder is None:
            raise LeaseLost(f"run {lease.run_id} was taken over")
        tx.checked.add(lease)


def hand_to(tx: Tx, run: Run, holder: str | None, due: float | None) -> Lease:
    """Start a new epoch, which ends every earlier lease on the run."""
    update(tx, run.id, holder=holder, due=due, epoch=run.epoch + 1)
    tx.checked.clear()
    return Lease(run.id, run.epoch + 1)


def renew(tx: Tx, lease: Lease, until: float) -> bool:
    mine = RUNS.update().where(
        RUNS.c.id == lease.run_id, RUNS.c.epoch == lease.epoch, RUNS.c.holder.is_not(None)
    )
    return tx.execute(mine.values(due=until)).rowcount == 1


def wake(tx: Tx, run_id: str) -> None:
    """Have the flow's body run again. A holder sees for itself, when it releases the run, what has changed."""
    tx.execute(_UPDATE.where(RUNS.c.holder.is_(None), RUNS.c.due.is_(None)), {"run": run_id, "due": tx.now})
    tx.wakes = True


def unfinished(tx: Tx, agents: Collection[str]) -> list[Run]:
    """Those that have a flow run."""
    query = RUNS.select().where(_UNFINISHED, (RUNS.c.agent + "").in_(agents), RUNS.c.flow_run_id.is_not(None))
    return tx.all(Run, query)


def page(tx: Tx, *, agent: str | None, status: str | None, before: int | None, limit: int) -> list[Run]:
    query = RUNS.select().order_by(RUNS.c.seq.desc()).limit(limit)
    if agent is not None:
        query = query.where(RUNS.c.agent == agent)
    if status is not None:
        query = query.where(RUNS.c.status == status)
    return tx.all(Run, query if before is None else query.where(RUNS.c.seq < before))
