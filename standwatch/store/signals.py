"""What intake remembers: marks that recognise a duplicate, and each alert's latest state."""

import itertools
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import sqlalchemy as sa

from standwatch.model import Observation, digest
from standwatch.store.tables import ALERTS, MARKS
from standwatch.store.transaction import Tx

_MARKS = sa.select(MARKS.c.mark).where(
    MARKS.c.mark.in_(sa.bindparam("ids", expanding=True)), MARKS.c.until > sa.bindparam("now")
)
_ALERTS = ALERTS.select().where(ALERTS.c.id.in_(sa.bindparam("ids", expanding=True)))


def mark_of(agent: str, observation: Observation) -> str:
    return digest([agent, observation.identity, observation.status, observation.episode])


def alert_id(agent: str, observation: Observation) -> str:
    return f"{agent}/{observation.identity}"


def marked(tx: Tx, marks: Collection[str]) -> set[str]:
    return {row.mark for ids in _chunks(marks) for row in tx.execute(_MARKS, {"ids": ids, "now": tx.now})}


def mark(tx: Tx, until: Mapping[str, float]) -> None:
    tx.upsert(MARKS, [{"mark": key, "until": end} for key, end in until.items()])


def clear_mark(tx: Tx, agent: str, observation: Observation) -> None:
    tx.execute(MARKS.delete().where(MARKS.c.mark == mark_of(agent, observation)))


def note_alerts(tx: Tx, alerts: Collection[tuple[str, Observation]]) -> None:
    """Record each agent's alerts in turn. A late word about an earlier episode changes nothing."""
    wanted = {alert_id(agent, each) for agent, each in alerts}
    started = {row.id: row.started for ids in _chunks(wanted) for row in tx.execute(_ALERTS, {"ids": ids})}
    changed: dict[str, dict[str, Any]] = {}
    for agent, each in alerts:
        key = alert_id(agent, each)
        if each.started is None or started.get(key) is None or each.started >= started[key]:
            started[key] = each.started
            changed[key] = {"id": key, "status": each.status, "started": each.started, "updated": tx.now}
    tx.upsert(ALERTS, list(changed.values()))


def alert_status(tx: Tx, agent: str, observation: Observation) -> str:
    row = tx.execute(_ALERTS, {"ids": [alert_id(agent, observation)]}).first()
    return observation.status if row is None else str(row.status)


def _chunks(ids: Collection[str]) -> Iterator[list[str]]:
    remaining = iter(ids)
    while chunk := list(itertools.islice(remaining, 500)):
        yield chunk
