"""Deletes what has outlived the retention period.

What to delete is found by reading, which holds up nobody. It is deleted in small commits, each of
which checks its rows again. The audit trail, memories, unsent messages and plug-ins' state are not touched.
"""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import sqlalchemy as sa

from standwatch.model import RunStatus
from standwatch.spec.spec import Spec
from standwatch.store.commits import Commit
from standwatch.store.database import Store
from standwatch.store.incident_tables import INCIDENT_ALERTS, INCIDENTS
from standwatch.store.message_tables import POSTS
from standwatch.store.session_tables import SESSIONS
from standwatch.store.tables import (
    ACTIONS,
    ALERTS,
    BASELINES,
    EVENTS,
    MARKS,
    MEMBERS,
    PROBLEMS,
    PROPOSALS,
    READINGS,
    RUNS,
    SPECS,
    VALUES,
)
from standwatch.store.transaction import Tx

Condition = sa.ColumnElement[bool]
_AT_ONCE = 500  # rows in a commit; intake waits for it
_LONGEST_DAY = 26 * 3600
_UNFINISHED = RUNS.c.status.in_([RunStatus.QUEUED, RunStatus.RUNNING, RunStatus.AWAITING_APPROVAL])


def note_guards(tx: Tx, spec: Spec) -> None:
    """Record how far back the agent's guards look: the process that prunes may not serve this agent."""
    proposed = [f"llm:{name}" for name in (*spec.proposable, *spec.offered)]
    spans = [spec.cooldown_of(rule) for rule in (*spec.rules, *proposed)]
    spans += [_LONGEST_DAY if budget.per == "day" else budget.per for budget in spec.safety.budgets]
    tx.put("look_back", spec.name, max(spans, default=0))


async def prune(store: Store, keep: float) -> Counter[str]:
    """Gives the number of rows deleted from each table."""
    now = store.clock()
    cutoff, deleted = now - keep, await _prune_runs(store, now - keep)

    def bounds(tx: Tx) -> tuple[float | None, int | None]:
        oldest = tx.execute(sa.select(sa.func.min(RUNS.c.created)).where(_UNFINISHED)).scalar()
        return oldest, tx.execute(sa.select(sa.func.max(EVENTS.c.seq))).scalar()

    oldest_unfinished, last_event = await store.read(bounds)
    for table, also in (
        (READINGS, READINGS.c.run_id.is_(None)),
        (EVENTS, EVENTS.c.seq < (last_event or 0)),  # sockets resume from the last one's number
    ):
        deleted[table.name] += await _prune_log(store, table, table.c.at, cutoff, also)
    newer = SPECS.alias()
    superseded = sa.exists().where(newer.c.agent == SPECS.c.agent, newer.c.loaded > SPECS.c.loaded)
    # A problem outlives its proposals, and an open one also outlives its last sign of life.
    heard_of = sa.exists().where(MEMBERS.c.problem == PROBLEMS.c.id, MEMBERS.c.heard >= cutoff)
    answered = sa.exists().where(ACTIONS.c.problem == PROBLEMS.c.id)
    for key, condition in (
        (
            PROBLEMS.c.id,
            (PROBLEMS.c.since < min(cutoff, oldest_unfinished or cutoff)) & ~heard_of & ~answered,
        ),
        (MEMBERS.c.problem, ~sa.exists().where(PROBLEMS.c.id == MEMBERS.c.problem)),
        (BASELINES.c.id, ~sa.exists().where(READINGS.c.baseline == BASELINES.c.id)),
        (
            INCIDENTS.c.id,
            (INCIDENTS.c.closed < cutoff) & ~sa.exists().where(PROPOSALS.c.incident == INCIDENTS.c.id),
        ),
        (INCIDENT_ALERTS.c.id, ~sa.exists().where(INCIDENTS.c.id == INCIDENT_ALERTS.c.incident)),
        (POSTS.c.id, POSTS.c.due.is_(None) & (POSTS.c.updated < cutoff)),
        (MARKS.c.mark, MARKS.c.until <= now),
        (SESSIONS.c.id, SESSIONS.c.expires <= now),
        # An action that still waits must learn, when it is approved, that its alert has resolved.
        (ALERTS.c.id, ALERTS.c.updated < min(cutoff, oldest_unfinished or cutoff)),
        (VALUES.c.key, VALUES.c.value.is_(None)),
    ):
        deleted[key.table.name] += await _prune_by_key(store, key, condition)
    old_spec = (SPECS.c.loaded < cutoff) & superseded
    unused = SPECS.c.version.not_in(sa.select(RUNS.c.version).distinct())
    deleted[SPECS.name] += await _prune_by_key(store, SPECS.c.version, old_spec, unused)
    return +deleted


async def _prune_runs(store: Store, cutoff: float) -> Counter[str]:
    deleted: Counter[str] = Counter()
    actions, readings = (
        sa.select(sa.func.count()).where(table.c.run_id == RUNS.c.id).scalar_subquery()
        for table in (ACTIONS, READINGS)
    )
    oldest = sa.select(RUNS.c.seq, RUNS.c.id, RUNS.c.created, (1 + actions + readings).label("size"))
    after = 0
    while True:
        page = await _read(store, oldest.where(RUNS.c.seq > after).order_by(RUNS.c.seq).limit(100))
        if not (old := [run for run in page if run.created < cutoff]):
            return deleted
        after, batch, size = page[-1].seq, [], 0
        for run in old:
            batch.append(run.id)
            size += run.size
            if size >= _AT_ONCE or run is old[-1]:
                deleted.update(await store.write(Commit.UPKEEP, partial(_delete_runs, batch, cutoff)))
                batch, size = [], 0


def _delete_runs(ids: Sequence[str], cutoff: float, tx: Tx) -> dict[str, int]:
    guarded = [
        (ACTIONS.c.agent + "" == agent) & (moment + 0 >= tx.now - span)  # `+` keeps to the index by run
        for agent, span in tx.values("look_back").items()
        for moment in (ACTIONS.c.cooled_at, ACTIONS.c.spent_at)
    ]
    needed = sa.exists().where(ACTIONS.c.run_id == RUNS.c.id, sa.or_(ACTIONS.c.open, *guarded))
    done = (RUNS.c.finished < cutoff, RUNS.c.ready_at.is_(None), RUNS.c.holder.is_(None), ~needed)
    chosen = tx.execute(sa.select(RUNS.c.id).where(RUNS.c.id.in_(ids), *done)).scalars().all()
    return {
        column.table.name: tx.execute(column.table.delete().where(column.in_(chosen))).rowcount
        for column in (ACTIONS.c.run_id, PROPOSALS.c.run_id, READINGS.c.run_id, RUNS.c.id)
    }


async def _prune_log(
    store: Store, table: sa.Table, at: sa.Column[Any], cutoff: float, also: Condition
) -> int:
    """Rows are numbered in order of time, so it reads from the start until they are recent."""
    deleted = after = 0
    oldest = sa.select(table.c.seq, at.label("at")).order_by(table.c.seq).limit(_AT_ONCE)
    while True:
        page = await _read(store, oldest.where(table.c.seq > after))
        if not (old := [row.seq for row in page if row.at < cutoff]):
            return deleted
        after = page[-1].seq
        deleted += await _delete(store, table.c.seq, old, sa.case((also, 1), else_=0) == 1)  # by key only


async def _prune_by_key(store: Store, key: sa.Column[Any], condition: Condition, *costly: Condition) -> int:
    """`costly` conditions are checked by the read alone."""
    deleted, query = 0, sa.select(key).where(condition, *costly).order_by(key).limit(_AT_ONCE)
    rest = query
    while keys := [row[0] for row in await _read(store, rest)]:
        deleted += await _delete(store, key, keys, condition)
        rest = query.where(key > keys[-1])
    return deleted


async def _read(store: Store, query: sa.Executable) -> Sequence[sa.Row[Any]]:
    return await store.read(lambda tx: tx.execute(query).all())


async def _delete(store: Store, key: sa.Column[Any], keys: Sequence[Any], condition: Condition) -> int:
    statement = key.table.delete().where(key.in_(keys), condition)
    return await store.write(Commit.UPKEEP, lambda tx: tx.execute(statement).rowcount)
