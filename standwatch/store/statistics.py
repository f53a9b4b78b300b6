"""Counts and selections over actions, for the console."""

import sqlalchemy as sa

from standwatch.model import ActionState
from standwatch.store.tables import ACTIONS
from standwatch.store.transaction import Tx


def outcomes(tx: Tx, agent: str, start: float, step: float, count: int) -> list[dict[str, int]]:
    """For each of `count` spans of `step` seconds: how many of the actions proposed in it are in which state."""
    span = sa.func.floor((ACTIONS.c.created - start) / step).label("span")
    within = (ACTIONS.c.created >= start, ACTIONS.c.created < start + step * count)
    rows = sa.select(span, ACTIONS.c.state).where(ACTIONS.c.agent == agent, *within).subquery()
    found: list[dict[str, int]] = [{} for _ in range(count)]
    for index, state, number in tx.execute(sa.select(*rows.c, sa.func.count()).group_by(*rows.c)):
        counts = found[min(int(index), count - 1)]
        counts[state] = counts.get(state, 0) + number
    return found


def waiting_units(tx: Tx, run_id: str | None, limit: int) -> tuple[list[str], int]:
    """The lists of steps that wait for approval, soonest to expire first, and how many there are in all."""
    # `+ ""` keeps the planner on the index of the few waiting actions.
    units = sa.select(ACTIONS.c.unit).where(ACTIONS.c.state == ActionState.AWAITING_APPROVAL.value)
    units = (units if run_id is None else units.where(ACTIONS.c.run_id + "" == run_id)).group_by(
        ACTIONS.c.unit
    )
    first = units.order_by(sa.func.min(ACTIONS.c.expires_at), sa.func.min(ACTIONS.c.seq)).limit(limit)
    total = tx.execute(sa.select(sa.func.count()).select_from(units.subquery())).scalar_one()
    return list(tx.execute(first).scalars()), total
