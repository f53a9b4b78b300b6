"""Queries over incidents: what is due, how each stands, and finding them. `store.register` changes them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from standwatch.incidents.grouping import Tally
from standwatch.incidents.records import Alert, Incident
from standwatch.model import ActionState as S
from standwatch.model import Proposal
from standwatch.policy import states
from standwatch.store import proposals
from standwatch.store.incident_tables import INCIDENT_ALERTS, INCIDENTS, LINKS
from standwatch.store.register import alert_of, incident_of
from standwatch.store.tables import ACTIONS, ALERTS, PROPOSALS
from standwatch.store.transaction import Tx, chunks

AT_ONCE, _WHOLE_ID = 500, 36
_A, _count = INCIDENT_ALERTS.c, sa.func.count()
_IDS: sa.BindParameter[list[str]] = sa.bindparam("ids", expanding=True)
_FIRING = _A.status == "firing"
_IS_HELD = _A.hold.in_(["symptom", "recovering"])
_OF_ALERTS = (
    sa.select(
        _A.incident,
        _count,
        _count.filter(_FIRING),
        _count.filter(_FIRING, _A.kind == "signal"),
        _count.filter(_A.owed, ~_IS_HELD),
        _count.filter(_A.hold == "symptom", _A.owed | (_A.kind == "series")),
        _count.filter(_IS_HELD),
        _count.filter(_A.status == "moved"),
    )
    .where(_A.incident.in_(_IDS))
    .group_by(_A.incident)
)
_IS_OPEN = PROPOSALS.c.outcome.is_(None) | (PROPOSALS.c.outcome == S.UNKNOWN.value)
_GOT_THROUGH = PROPOSALS.c.outcome.is_(None) | (PROPOSALS.c.outcome != S.BLOCKED.value)
_OF_PROPOSALS = (
    sa.select(
        PROPOSALS.c.incident,
        _count.filter(_IS_OPEN, PROPOSALS.c.waits_until.is_(None) | proposals.NEEDS_A_PERSON),
        sa.func.max(PROPOSALS.c.created),
        sa.func.max(PROPOSALS.c.waits_until),
    )
    .where(PROPOSALS.c.incident.in_(_IDS), _GOT_THROUGH)
    .group_by(PROPOSALS.c.incident)
)


class Stored(NamedTuple):
    seq: int
    agent: str
    incident: Incident


class Counts(NamedTuple):
    alerts: int = 0
    firing: int = 0
    held: int = 0
    moved: int = 0


def agents_due(tx: Tx, agents: Collection[str]) -> set[str]:
    return {agent for agent in agents if due(tx, INCIDENTS, agent, 1) or due(tx, INCIDENT_ALERTS, agent, 1)}


def due(tx: Tx, table: sa.Table, agent: str, limit: int = AT_ONCE) -> Sequence[str]:
    query = sa.select(table.c.id).where(table.c.due <= tx.now, table.c.agent + "" == agent)
    return tx.execute(query.order_by(table.c.due).limit(limit)).scalars().all()


def ended(tx: Tx, alerts: Collection[Alert]) -> set[str]:
    """The members among these whose resolution has come."""
    resolved = sa.select(ALERTS.c.id).where(ALERTS.c.id.in_(_IDS), ALERTS.c.status == "resolved")
    return _scalars(tx, resolved, {each.member for each in alerts if each.kind != "series"})


def revisit_all(tx: Tx, agent: str) -> None:
    """After an edit of the spec. `due` is set for each alert that fires, but for a held signal, which has links."""
    firing = _A.due.is_not(None) | _A.id.in_(sa.select(LINKS.c.alert))
    tx.execute(INCIDENT_ALERTS.update().where(firing, _A.agent == agent).values(due=tx.now))


def causes(tx: Tx, agent: str) -> list[Alert]:
    """Those that fire, and have explained another."""
    offering = _A.id.in_(sa.select(LINKS.c.alert).where(LINKS.c.role == "offers"))
    query = INCIDENT_ALERTS.select().where(offering, _A.explains, _A.agent == agent)
    return [alert_of(row) for row in tx.execute(query).mappings()]


def tallies(tx: Tx, ids: Collection[str]) -> dict[str, Tally]:
    found: dict[str, Tally] = defaultdict(Tally)
    for part in chunks(ids):
        for name, alerts, firing, signals, owing, withheld, *_ in tx.execute(_OF_ALERTS, {"ids": part}).all():
            found[name] = Tally(alerts, firing, signals, bool(owing), withheld)
        for name, busy, acted, until in tx.execute(_OF_PROPOSALS, {"ids": part}).all():
            found[name] = found[name]._replace(busy=bool(busy), acted=acted, waits_until=until or 0)
    return found


def counts(tx: Tx, incident_id: str) -> Counts:
    row = tx.execute(_OF_ALERTS, {"ids": [incident_id]}).first()
    return Counts(row[1], row[2], row[6], row[7]) if row else Counts()


def move_proposals(tx: Tx, moved: Iterable[tuple[Alert, str]]) -> None:
    if rows := [
        {"own": alert.id, "left": left, "incident": alert.incident}
        for alert, left in moved
        if left != alert.incident
    ]:
        same = PROPOSALS.c.incident == sa.bindparam("left"), PROPOSALS.c.alert == sa.bindparam("own")
        tx.execute(PROPOSALS.update().where(*same), rows)


def not_started(tx: Tx, problems: Collection[str]) -> list[Proposal]:
    """The proposals of these problems that have a step to start."""
    query = sa.select(ACTIONS.c.proposal_id).where(ACTIONS.c.problem.in_(_IDS), ACTIONS.c.open == sa.true())
    ids = _scalars(tx, query.where((ACTIONS.c.state + "").in_(sorted(states.NOT_STARTED))), problems)
    return [each for part in chunks(ids) for each in proposals.among(tx, part)]


def assign(tx: Tx, proposal: Proposal, alert: Alert) -> None:
    if (proposal.incident, proposal.alert) != (alert.incident, alert.id):
        tx.execute(
            PROPOSALS.update()
            .where(PROPOSALS.c.id == proposal.id)
            .values(incident=alert.incident, alert=alert.id)
        )
        tx.incidents.update(filter(None, [proposal.incident]))


def get(tx: Tx, incident_id: str) -> Stored | None:
    """For one that was merged, that which it went into."""
    for _ in range(20):
        row = tx.execute(INCIDENTS.select().where(INCIDENTS.c.id == incident_id)).mappings().first()
        if row is None or row["status"] != "merged":
            return Stored(row["seq"], row["agent"], incident_of(row)) if row else None
        incident_id = row["merged_into"]
    return None


def starting_with(tx: Tx, start: str, among: Collection[str] | None) -> Sequence[str]:
    """At most two ids."""
    is_whole = len(start) >= _WHOLE_ID
    query = sa.select(INCIDENTS.c.id).where(
        INCIDENTS.c.id == start if is_whole else INCIDENTS.c.id.startswith(start, autoescape=True)
    )
    query = query if among is None else query.where(INCIDENTS.c.agent.in_(among))
    return tx.execute(query.limit(2)).scalars().all()


def page(
    tx: Tx,
    *,
    among: Collection[str] | None,
    status: str | None,
    q: str | None,
    before: int | None,
    limit: int,
) -> list[Stored]:
    """Newest first."""
    query = INCIDENTS.select().where(
        INCIDENTS.c.status == status if status else INCIDENTS.c.status + "" != "merged"
    )
    if among is not None:
        query = query.where(INCIDENTS.c.agent.in_(among))
    for word in (q or "").casefold().split():
        having = sa.select(_A.incident).where(_A.words.contains(word, autoescape=True))
        query = query.where((INCIDENTS.c.id + "").in_(having))  # one scan, not a lookup for each incident
    if before is not None:
        query = query.where(INCIDENTS.c.seq < before)
    rows = tx.execute(query.order_by(INCIDENTS.c.seq.desc()).limit(limit)).mappings()
    return [Stored(row["seq"], row["agent"], incident_of(row)) for row in rows]


def alerts_of(tx: Tx, incident_id: str, limit: int) -> list[Alert]:
    """The one that names it comes first, whatever the order of arrival."""
    query = (
        INCIDENT_ALERTS.select().where(_A.incident == incident_id).order_by(_A.rank, _A.words).limit(limit)
    )
    return [alert_of(row) for row in tx.execute(query).mappings()]


def proposals_of(tx: Tx, incident_id: str, limit: int, *, blocked: bool = False) -> list[Proposal]:
    """The latest that got past the guards, or else that did not. Those that are open are never left out for others."""
    query = sa.select(PROPOSALS.c.id).where(PROPOSALS.c.incident == incident_id)
    query = query.where(PROPOSALS.c.outcome == S.BLOCKED.value if blocked else _GOT_THROUGH)
    latest = query.order_by(sa.case((_IS_OPEN, 0), else_=1), PROPOSALS.c.created.desc()).limit(limit)
    return proposals.among(tx, tx.execute(latest).scalars().all())


def withhold_for_good(tx: Tx) -> None:
    """After a restore: what was held may have been dealt with since, so only a new signal proposes it."""
    tx.execute(INCIDENT_ALERTS.update().where(_A.owed).values(owed=False))


def _scalars(tx: Tx, query: sa.Executable, ids: Iterable[str]) -> set[str]:
    return {each for part in chunks(ids) for each in tx.execute(query, {"ids": part}).scalars()}
