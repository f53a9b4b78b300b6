"""Runs, and the leases by which executors hold them."""

import itertools
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from standwatch.model import ActionState, Json, RunStatus
from standwatch.store.tables import ACTIONS, RUNS, Run
from standwatch.store.transaction import Tx

_BY_ID = RUNS.select().where(RUNS.c.id == sa.bindparam("run"))
_UPDATE = RUNS.update().where(RUNS.c.id == sa.bindparam("run"))
_HOLDER = sa.select(RUNS.c.epoch, RUNS.c.holder).where(RUNS.c.id == sa.bindparam("run"))
# `> 0` keeps the planner on the small partial indexes.
_IS_HELD, _IS_READY = RUNS.c.lease_until > 0, RUNS.c.ready_at > 0
_HELD = RUNS.select().where(_IS_HELD)
_UNFINISHED = RUNS.c.status.in_([RunStatus.QUEUED, RunStatus.RUNNING, RunStatus.AWAITING_APPROVAL])
_WITH_FLOW_RUN = sa.select(*RUNS.c["id", "agent", "flow_run_id", "gate"]).where(
    _UNFINISHED, RUNS.c.flow_run_id.is_not(None)
)
_DID_SOMETHING = sa.exists().where(
    ACTIONS.c.run_id == RUNS.c.id, ACTIONS.c.state.not_in([ActionState.BLOCKED, ActionState.SKIPPED])
)
_IS_IDLE = (RUNS.c.trigger == "schedule") & (RUNS.c.status == RunStatus.COMPLETED) & ~_DID_SOMETHING


class LeaseLost(Exception):
    """Another executor has taken the run over. Nothing was written."""


@dataclass(frozen=True, slots=True)
class Lease:
    run_id: str
    epoch: int


def get(tx: Tx, run_id: str) -> Run | None:
    return tx.first(Run, _BY_ID, {"run": run_id})


def starting_with(tx: Tx, start: str, among: Collection[str] | None) -> list[str]:
    """The ids of at most two such runs."""
    query = sa.select(RUNS.c.id).where(RUNS.c.id.startswith(start, autoescape=True)).limit(2)
    return list(tx.execute(query if among is None else query.where((RUNS.c.agent + "").in_(among))).scalars())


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
        update(tx, run.id, status=status, shown=run.shown or status is RunStatus.AWAITING_APPROVAL)
        tx.emit(run.agent, run.id, "run", {"status": status, **(detail or {})})


def set_stage(tx: Tx, run: Run, stage: str, content: dict[str, Json], seconds: float | None = None) -> None:
    run.stages = {**run.stages, stage: content}
    update(tx, run.id, stages=run.stages)
    timing = {} if seconds is None else {"duration": round(seconds, 4)}
    tx.emit(run.agent, run.id, "stage", {"stage": stage, "status": content["status"], **timing})


def by_idempotency_key(tx: Tx, agent: str, key: str) -> Run | None:
    return tx.first(Run, RUNS.select().where(RUNS.c.agent == agent, RUNS.c.idempotency_key == key))


def release_idempotency_key(tx: Tx, agent: str, key: str) -> None:
    """So that a new run can have it."""
    own = RUNS.update().where(RUNS.c.agent == agent, RUNS.c.idempotency_key == key)
    tx.execute(own.values(idempotency_key=None))


def cycle_under_way(tx: Tx, agent: str, acting_for: float) -> bool:
    """One that decided more than `acting_for` seconds ago does not count."""
    cycles = sa.select(RUNS.c.stages).where(
        RUNS.c.trigger == "schedule", ~RUNS.c.released, RUNS.c.agent + "" == agent
    )
    found = (
        stages for each in (_IS_HELD, _IS_READY) for stages in tx.execute(cycles.where(each)).scalars().all()
    )
    return any(tx.now - stages.get("decide", {}).get("at", tx.now) <= acting_for for stages in found)


def held(tx: Tx) -> list[Run]:
    return tx.all(Run, _HELD)


def check(tx: Tx, lease: Lease) -> None:
    if lease not in tx.checked:
        row = tx.execute(_HOLDER, {"run": lease.run_id}).first()
        if row is None or row.epoch != lease.epoch or row.holder is None:
            raise LeaseLost(f"run {lease.run_id} was taken over")
        tx.checked.add(lease)


def acquire(tx: Tx, run: Run, holder: str, until: float) -> Lease:
    return _next_epoch(tx, run, holder=holder, lease_until=until, ready_at=None)


def release(tx: Tx, run: Run, *, ready: bool, after: float = 0) -> None:
    _next_epoch(tx, run, holder=None, lease_until=None, ready_at=tx.now + after if ready else None)
    tx.wakes = True


def _next_epoch(tx: Tx, run: Run, **values: Any) -> Lease:
    """A new epoch ends every earlier lease on the run."""
    update(tx, run.id, epoch=run.epoch + 1, **values)
    tx.checked.clear()
    return Lease(run.id, run.epoch + 1)


def renew(tx: Tx, lease: Lease, until: float) -> bool:
    mine = RUNS.update().where(
        RUNS.c.id == lease.run_id, RUNS.c.epoch == lease.epoch, RUNS.c.holder.is_not(None)
    )
    return tx.execute(mine.values(lease_until=until)).rowcount == 1


def wake(tx: Tx, run_id: str, after: float = 0) -> None:
    """Make the run ready. If it has a holder, that one finds what has changed when it releases the run."""
    tx.execute(
        _UPDATE.where(RUNS.c.holder.is_(None), RUNS.c.ready_at.is_(None)),
        {"run": run_id, "ready_at": tx.now + after},
    )
    tx.wakes = True


def wake_waiting(tx: Tx, agent: str) -> None:
    for run_id in unfinished(tx, [agent])[0].values():
        wake(tx, run_id)


def unfinished(tx: Tx, agents: Collection[str]) -> tuple[dict[str, str], bool]:
    """Their ids by their flow runs', and whether any has a form open in Prefect."""
    rows = [row for row in tx.execute(_WITH_FLOW_RUN) if row.agent in agents]
    return {row.flow_run_id: row.id for row in rows}, any(row.gate for row in rows)


def idle_cycles(tx: Tx, after: int, before: float, most: int) -> tuple[dict[str, str], int | None]:
    """Of the next runs that began before that time: the idle cycles' flow runs by run, and the last run's number."""
    query = sa.select(*RUNS.c["seq", "id", "flow_run_id", "created"], _IS_IDLE.label("idle"))
    rows = tx.execute(query.where(RUNS.c.seq > after).order_by(RUNS.c.seq).limit(most)).all()
    old = list(itertools.takewhile(lambda row: row.created < before, rows))
    return {row.id: row.flow_run_id for row in old if row.idle and row.flow_run_id}, old[
        -1
    ].seq if old else None


def forget_flow_runs(tx: Tx, run_ids: Collection[str]) -> None:
    tx.execute(RUNS.update().where(RUNS.c.id.in_(run_ids)).values(flow_run_id=None))


def last_report(tx: Tx, agent: str, since: float) -> Run | None:
    """The newest run in which the model wrote something, other than in a chat."""
    written = RUNS.c.report["text"].as_string() != ""
    query = RUNS.select().where(
        RUNS.c.agent == agent, RUNS.c.created >= since, RUNS.c.trigger != "chat", written
    )
    return tx.first(Run, query.order_by(RUNS.c.seq.desc()).limit(1))


def page(
    tx: Tx,
    *,
    agent: str | None,
    status: str | None,
    before: int | None,
    limit: int,
    among: Collection[str] | None = None,
    idle: bool = True,
) -> list[Run]:
    query = RUNS.select().order_by(RUNS.c.seq.desc()).limit(limit)
    if not idle:
        query = query.where(~_IS_IDLE)
    if among is not None:
        query = query.where(RUNS.c.agent.in_(among))
    if agent is not None:
        query = query.where(RUNS.c.agent == agent)
    if status is not None:
        query = query.where(RUNS.c.status == status)
    return tx.all(Run, query if before is None else query.where(RUNS.c.seq < before))
