"""What intake remembers: marks that recognise a duplicate, and each alert's latest state."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from standwatch.model import Observation, Proposal, digest
from standwatch.policy.problems import Alert, after
from standwatch.store import problems
from standwatch.store.problems import Membership
from standwatch.store.tables import ALERTS, MARKS
from standwatch.store.transaction import Tx, chunks

_MARKS = sa.select(MARKS.c.mark).where(
    MARKS.c.mark.in_(sa.bindparam("ids", expanding=True)), MARKS.c.until > sa.bindparam("now")
)
_ALERTS = sa.select(ALERTS.c.id, *ALERTS.c[Alert._fields]).where(
    ALERTS.c.id.in_(sa.bindparam("ids", expanding=True))
)


class AlertMessage(NamedTuple):
    agent: str
    observation: Observation
    problems: Sequence[tuple[str, str]]
    """The rule and key of each problem that it joins."""


def mark_of(agent: str, observation: Observation) -> str:
    return digest([agent, observation.identity, observation.status, observation.episode])


def alert_id(agent: str, observation: Observation) -> str:
    return f"{agent}/{observation.identity}"


def marked(tx: Tx, marks: Collection[str]) -> set[str]:
    return {row.mark for ids in chunks(marks) for row in tx.execute(_MARKS, {"ids": ids, "now": tx.now})}


def mark(tx: Tx, until: Mapping[str, float]) -> None:
    tx.upsert(MARKS, [{"mark": key, "until": end} for key, end in until.items()])


def clear_mark(tx: Tx, agent: str, observation: Observation) -> None:
    tx.execute(MARKS.delete().where(MARKS.c.mark == mark_of(agent, observation)))


def alerts(tx: Tx, ids: Collection[str]) -> dict[str, Alert]:
    return {row[0]: Alert(*row[1:]) for part in chunks(ids) for row in tx.execute(_ALERTS, {"ids": part})}


def note_alerts(tx: Tx, messages: Collection[AlertMessage]) -> None:
    """Apply the messages in order, to the alerts and to their problems."""
    known = alerts(tx, {alert_id(each.agent, each.observation) for each in messages})
    joining: dict[str, list[Membership]] = {}
    leaving = set()
    for agent, observation, joined in messages:
        key = alert_id(agent, observation)
        if (now := after(known.get(key), observation)) is None:
            continue
        known[key] = now
        if now.status == "firing":
            joining.setdefault(key, []).extend(Membership(agent, *each, key) for each in joined)
        else:
            joining[key] = []
            leaving.add(key)
    tx.upsert(ALERTS, [{"id": key, "updated": tx.now, **known[key]._asdict()} for key in joining])
    problems.leave(tx, leaving)
    problems.join(tx, [each for found in joining.values() for each in found])


def is_firing(tx: Tx, proposal: Proposal) -> bool:
    """Whether any alert of its problem fires. A rule with `status: resolved` goes by its own alert alone."""
    if proposal.observation.status == "resolved":
        own = alerts(tx, [alert_id(proposal.agent, proposal.observation)])
        return any(each.status == "firing" for each in own.values())
    problem = problems.problem_of(proposal.agent, proposal.rule, proposal.key)
    return problems.statuses(tx, [problem]).get(problem) == "open"
