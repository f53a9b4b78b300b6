"""Reads what transactions leave behind: live events, the audit trail and messages to send."""

from collections.abc import Collection

import sqlalchemy as sa

from standwatch.store.tables import AUDIT, EVENTS, OUTBOX, AuditEntry, Event, Message
from standwatch.store.transaction import Tx

_DUE = (
    OUTBOX.select()
    .where(OUTBOX.c.due <= sa.bindparam("now"), OUTBOX.c.agent.in_(sa.bindparam("agents", expanding=True)))
    .order_by(OUTBOX.c.seq)
    .limit(500)
)


def events_after(tx: Tx, seq: int, limit: int = 500) -> list[Event]:
    return tx.all(Event, EVENTS.select().where(EVENTS.c.seq > seq).order_by(EVENTS.c.seq).limit(limit))


def last_event(tx: Tx) -> int:
    return tx.execute(sa.select(sa.func.max(EVENTS.c.seq))).scalar() or 0


def audit_after(
    tx: Tx, seq: int, *, limit: int, since: float = 0, agent: str | None = None, run_id: str | None = None
) -> list[AuditEntry]:
    query = AUDIT.select().where(AUDIT.c.seq > seq, AUDIT.c.at >= since).order_by(AUDIT.c.seq).limit(limit)
    if agent is not None:
        query = query.where((AUDIT.c.agent == agent) | AUDIT.c.agent.is_(None))
    return tx.all(AuditEntry, query if run_id is None else query.where(AUDIT.c.run_id == run_id))


def messages_due(tx: Tx, agents: Collection[str]) -> list[Message]:
    return tx.all(Message, _DUE, {"now": tx.now, "agents": list(agents)})


def postpone_message(tx: Tx, message: Message, until: float, delivered: list[str]) -> None:
    values = {"due": until, "tries": message.tries + 1, "delivered": delivered}
    tx.execute(OUTBOX.update().where(OUTBOX.c.seq == message.seq).values(values))


def message_sent(tx: Tx, message: Message) -> None:
    tx.execute(OUTBOX.delete().where(OUTBOX.c.seq == message.seq))
