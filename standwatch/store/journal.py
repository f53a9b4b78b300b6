"""Reads what transactions leave behind: live events and the audit trail."""

from collections.abc import Collection, Sequence

import sqlalchemy as sa

from standwatch.store.tables import AUDIT, EVENTS, AuditEntry, Event
from standwatch.store.transaction import Tx, chunks

_NO_END = 2**63 - 1
NOT_THE_ENGINE = sa.text("actor <> 'standwatch'")  # spelled as in the index, or SQLite would not use that


def events_after(tx: Tx, seq: int, limit: int = 500, until: int = _NO_END) -> list[Event]:
    """A reader that goes on from the last of them takes `until` from `Store.read_log`."""
    query = EVENTS.select().where(EVENTS.c.seq > seq, EVENTS.c.seq <= until)
    return tx.all(Event, query.order_by(EVENTS.c.seq).limit(limit))


def last_event(tx: Tx, until: int = _NO_END) -> int:
    return tx.execute(sa.select(sa.func.max(EVENTS.c.seq)).where(EVENTS.c.seq <= until)).scalar() or 0


def audit_of_runs(tx: Tx, run_ids: Collection[str]) -> list[AuditEntry]:
    parts = (tx.all(AuditEntry, AUDIT.select().where(AUDIT.c.run_id.in_(part))) for part in chunks(run_ids))
    return sorted((entry for part in parts for entry in part), key=lambda entry: entry.seq)


def audit_of_action(tx: Tx, action_id: str, run_ids: Collection[str]) -> list[AuditEntry]:
    query = AUDIT.select().where(AUDIT.c.run_id.in_(run_ids), AUDIT.c.action_id == action_id)
    return tx.all(AuditEntry, query.order_by(AUDIT.c.seq))


def audit_after(
    tx: Tx,
    seq: int,
    *,
    limit: int,
    since: float = 0,
    agent: str | None = None,
    run_id: str | None = None,
    until: int = _NO_END,
    before: float | None = None,
    target: str | None = None,
    by: str | None = None,
    among: Collection[str] | None = None,
    where: Sequence[sa.ColumnElement[bool] | sa.TextClause] = (),
    newest_first: bool = False,
) -> list[AuditEntry]:
    """With `agent`, the entries that are about every agent come too. `since` and `before` are times.

    `among` keeps it to those agents and to halts of every agent: any other entry without an agent may quote any spec.
    """
    if since and run_id is None:  # `+ 0` keeps the planner on the index by time
        first = tx.execute(sa.select(sa.func.min(AUDIT.c.seq + 0)).where(AUDIT.c.at >= since)).scalar()
        if first is None:
            return []
        seq = max(seq, first - 1)
    query = AUDIT.select().where(AUDIT.c.seq > seq, AUDIT.c.seq <= until, AUDIT.c.at + 0 >= since)
    query = query.where(*where).order_by(AUDIT.c.seq.desc() if newest_first else AUDIT.c.seq).limit(limit)
    if run_id is not None:
        query = query.where(AUDIT.c.run_id == run_id)
    if before is not None:
        query = query.where(AUDIT.c.at + 0 < before)
    if target is not None:
        query = query.where(AUDIT.c.target == target)
    if by is not None:
        query = query.where(AUDIT.c.actor == by, *[NOT_THE_ENGINE] * (by != "standwatch"))
    if agent is None and among is None:
        return tx.all(AuditEntry, query)
    by_agent = run_id is target is by is None and not where  # or else another index is the better one
    owner = AUDIT.c.agent if by_agent else AUDIT.c.agent + ""
    own, shared = [owner == agent] * (agent is not None), [owner.is_(None)]
    if among is not None:
        own.append(owner.in_(among))
        shared.append(AUDIT.c.event.in_(["halted", "halt_lifted"]))
    if not by_agent:
        return tx.all(AuditEntry, query.where(sa.and_(*own) | sa.and_(*shared)))
    found = [entry for whose in (own, shared) for entry in tx.all(AuditEntry, query.where(*whose))]
    return sorted(found, key=lambda entry: entry.seq, reverse=newest_first)[:limit]
