"""Queries for all that needs a person. They read few columns, so that thousands can be ordered and searched."""

from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

import sqlalchemy as sa

from standwatch.model import ActionState as S
from standwatch.model import Json, RunStatus
from standwatch.policy import states
from standwatch.store import actions, proposals
from standwatch.store.incident_tables import INCIDENT_ALERTS, INCIDENTS
from standwatch.store.tables import ACTIONS, PROBLEMS, PROPOSALS, RUNS
from standwatch.store.transaction import Tx, chunks

Kind = Literal["unknown", "left_in_place", "question", "failed"]
_A = INCIDENT_ALERTS.c
_LATER = PROPOSALS.alias()
_STILL_FIRES = sa.and_(
    PROPOSALS.c.incident.in_(sa.select(INCIDENTS.c.id).where(INCIDENTS.c.status == "open")),
    sa.exists().where(PROBLEMS.c.id == PROPOSALS.c.problem, PROBLEMS.c.status == "open"),
)
_ANSWERED_AGAIN = PROPOSALS.c.retried_in.is_not(None) | sa.exists().where(
    _LATER.c.incident == PROPOSALS.c.incident,
    _LATER.c.problem == PROPOSALS.c.problem,
    _LATER.c.created > PROPOSALS.c.created,
    sa.func.coalesce(_LATER.c.outcome, "") != S.BLOCKED.value,
)
_WENT_BADLY = PROPOSALS.c.outcome.in_(sorted(states.WENT_BADLY))
_OTHER = ACTIONS.alias()
_LEFT_SOMETHING = sa.exists().where(
    _OTHER.c.proposal_id == PROPOSALS.c.id, _OTHER.c.left_in_place, _OTHER.c.kept_by.is_(None)
)
_CONDITIONS: dict[Kind, sa.ColumnElement[bool]] = {
    "unknown": ACTIONS.c.state.in_(actions.shown_as(S.UNKNOWN)),
    # Spelled as in the index, or SQLite would not use that.
    "left_in_place": sa.and_(sa.text("left_in_place"), ACTIONS.c.kept_by.is_(None)),
    "question": proposals.NEEDS_A_PERSON & (ACTIONS.c.state == S.AWAITING_APPROVAL.value),
    "failed": _WENT_BADLY & _STILL_FIRES & ~_ANSWERED_AGAIN & ~_LEFT_SOMETHING,
}
_URGENCY = sa.func.min(_A.rank % 10)  # see `Alert.rank`


class Need(NamedTuple):
    """One proposal, for one kind of need."""

    kind: Kind
    id: str
    agent: str
    rule: str
    run_id: str
    incident: str | None
    alert: str | None
    until: float | None
    observation: Json
    """Only where it has no alert in an incident."""
    words: str
    """The names and targets of the steps that need a person."""


def needs(tx: Tx, among: Collection[str] | None) -> Iterator[Need]:
    """By kind, and then oldest first."""
    seen = sa.case((PROPOSALS.c.alert.is_(None), PROPOSALS.c.observation))
    shared = (
        PROPOSALS.c.id,
        *ACTIONS.c["agent", "rule", "run_id"],
        *PROPOSALS.c["incident", "alert", "waits_until"],
    )
    query = sa.select(*shared, seen, *ACTIONS.c["name", "target", "seq"])
    for kind, condition in _CONDITIONS.items():
        found: dict[str, Need] = {}
        for row in sorted(tx.execute(_of(query, condition, among)).all(), key=lambda row: row[-1]):
            words = f"{found[row[0]].words if row[0] in found else ''} {row.name} {row.target}"
            found[row[0]] = Need._make((kind, *row[:-3], words))
        yield from found.values()


def count(tx: Tx, among: Collection[str] | None) -> int:
    """Of `needs`."""
    query = sa.select(sa.func.count(ACTIONS.c.proposal_id.distinct()))
    return sum(tx.execute(_of(query, each, among)).scalar_one() for each in _CONDITIONS.values())


def signals_queued(tx: Tx, among: Collection[str] | None, before: float) -> int:
    query = sa.select(sa.func.sum(RUNS.c.signals)).where(
        RUNS.c.status == RunStatus.QUEUED, RUNS.c.created < before
    )
    return tx.execute(query if among is None else query.where((RUNS.c.agent + "").in_(among))).scalar() or 0


def open_incidents(tx: Tx, among: Collection[str] | None) -> dict[str, int]:
    """Newest first, each with the `naming.urgency` of its most urgent alert."""
    urgency = sa.select(_URGENCY).where(_A.incident == INCIDENTS.c.id).scalar_subquery()
    query = sa.select(INCIDENTS.c.id, sa.func.coalesce(urgency, 2)).where(INCIDENTS.c.status == "open")
    query = query if among is None else query.where((INCIDENTS.c.agent + "").in_(among))
    return dict(tx.execute(query.order_by(INCIDENTS.c.seq.desc())).all())


def urgencies(tx: Tx, incidents: Collection[str]) -> dict[str, int]:
    query = sa.select(_A.incident, _URGENCY).group_by(_A.incident)
    return {
        row[0]: row[1] for part in chunks(incidents) for row in tx.execute(query.where(_A.incident.in_(part)))
    }


class Mention(NamedTuple):
    alert: str
    incident: str
    is_linked: bool
    """It is a cause or a symptom."""


def mentions(tx: Tx, incidents: Collection[str], word: str) -> list[Mention]:
    """Their alerts that have this word, which is in lower case."""
    query = sa.select(_A.id, _A.incident, _A.explains | _A.cause.is_not(None))
    query = query.where(_A.words.contains(word, autoescape=True))
    return [
        Mention(*row) for part in chunks(incidents) for row in tx.execute(query.where(_A.incident.in_(part)))
    ]


def _of(
    query: "sa.Select[*tuple[Json, ...]]", condition: sa.ColumnElement[bool], among: Collection[str] | None
) -> sa.Executable:
    query = query.join_from(ACTIONS, PROPOSALS, PROPOSALS.c.id == ACTIONS.c.proposal_id).where(condition)
    return query if among is None else query.where((ACTIONS.c.agent + "").in_(among))
