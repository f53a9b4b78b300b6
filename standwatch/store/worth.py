"""How the proposals of a period have ended, counted by the database. Simulated ones do not count."""

import statistics
from typing import NamedTuple

import sqlalchemy as sa

from standwatch.model import ActionState as S
from standwatch.model import Code
from standwatch.store.incident_tables import INCIDENTS
from standwatch.store.tables import ACTIONS, PROPOSALS
from standwatch.store.transaction import Tx

_AFTERMATH = 3600  # seconds after an incident has closed
_P = PROPOSALS.c
_FIXED = (_P.outcome == S.VERIFIED.value) & _P.verified_after.is_not(None)


class Tally(NamedTuple):
    """A number of proposals that tried a change, and are alike in the other fields."""

    rule: str
    outcome: str | None
    """None while they are under way."""
    tried: str
    """`alone` or `asked`."""
    verified: bool
    """One of their changes was."""
    could_earn: bool
    """One of their actions has `approval: earned`."""
    proposals: int


def tallies(tx: Tx, agent: str, since: float) -> list[Tally]:
    alike = (*_P["rule", "outcome", "tried"], _P.verified_after.is_not(None), _P.earn_after.is_not(None))
    query = sa.select(*alike, sa.func.count()).where(*_tried(agent, since)).group_by(*alike)
    return [Tally(*row) for row in tx.execute(query)]


def median_time(tx: Tx, agent: str, since: float, fixed: int) -> float | None:
    """Of the proposals that fixed their problems, of which there are `fixed`."""
    if not fixed:
        return None
    times = sa.select(_P.verified_after).where(*_tried(agent, since), _FIXED).order_by(_P.verified_after)
    return statistics.fmean(tx.execute(times.offset((fixed - 1) // 2).limit(2 - fixed % 2)).scalars())


def symptoms_held(tx: Tx, agent: str, since: float) -> dict[str, int]:
    """For each rule: its problems that were held in an incident, and were neither asked about nor acted on.

    One that outlasts its cause is proposed in an incident of its own, so this goes by time.
    """
    problem = _P["incident", "problem", "rule"]
    held = (
        sa.select(*problem)
        .join_from(ACTIONS, PROPOSALS, _P.id == ACTIONS.c.proposal_id)
        .where(ACTIONS.c.state == S.BLOCKED, ACTIONS.c.code == Code.SYMPTOM, ~ACTIONS.c.simulated)
        .where(ACTIONS.c.agent + "" == agent, ACTIONS.c.created >= since)
        .group_by(*problem)
        .having(sa.func.count(_P.freezes) == 0)  # which each request for approval sets
        .subquery()
    )
    went_on = sa.exists().where(
        ACTIONS.c.problem == held.c.problem,
        (ACTIONS.c.state + "").not_in([S.BLOCKED, S.SKIPPED]),
        (ACTIONS.c.created + 0).between(  # by time, PostgreSQL would read all of a storm for each symptom
            INCIDENTS.c.opened, sa.func.coalesce(INCIDENTS.c.closed, tx.now) + _AFTERMATH
        ),
    )
    query = sa.select(held.c.rule, sa.func.count()).join(INCIDENTS, INCIDENTS.c.id == held.c.incident)
    return dict(tx.execute(query.where(~went_on).group_by(held.c.rule)).all())


def _tried(agent: str, since: float) -> tuple[sa.ColumnElement[bool], ...]:
    return _P.agent == agent, _P.created >= since, _P.tried.is_not(None)
