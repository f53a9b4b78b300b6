"""Actions: one row for each step of each proposal, from `pending` to its outcome."""

from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from standwatch.model import ActionState
from standwatch.store.tables import ACTIONS, StoredAction
from standwatch.store.transaction import Tx

_ORDERED = ACTIONS.select().order_by(ACTIONS.c.seq)
_IN_RUN = ACTIONS.c.run_id == sa.bindparam("run")
_BY_ID = ACTIONS.select().where(ACTIONS.c.id == sa.bindparam("action_id"))
_OF_RUN = _ORDERED.where(_IN_RUN)
_OF_UNIT = _ORDERED.where(ACTIONS.c.unit == sa.bindparam("unit"))
_OF_OPEN_UNITS = _OF_RUN.where(ACTIONS.c.unit.in_(sa.select(ACTIONS.c.unit).where(_IN_RUN, ACTIONS.c.open)))
_OPEN_STEPS = sa.select(ACTIONS.c.unit, ACTIONS.c.state).where(_IN_RUN, ACTIONS.c.open)
_COUNTS = sa.select(ACTIONS.c.state, sa.func.count()).where(_IN_RUN).group_by(ACTIONS.c.state)
_SWAP = ACTIONS.update().where(
    ACTIONS.c.id == sa.bindparam("action_id"), ACTIONS.c.state == sa.bindparam("was")
)
_TO_CHECK = (
    ACTIONS.select()
    .where(ACTIONS.c.check_at <= sa.bindparam("now"))
    .where((ACTIONS.c.agent + "").in_(sa.bindparam("agents", expanding=True)))
    .order_by(ACTIONS.c.check_at)
    .limit(500)
)
_BUSY = sa.select(ACTIONS.c.id).where(
    ACTIONS.c.target == sa.bindparam("target"), ACTIONS.c.busy_until > sa.bindparam("now")
)


def add(tx: Tx, found: Sequence[StoredAction]) -> None:
    tx.insert(ACTIONS, *found)


def get(tx: Tx, action_id: str) -> StoredAction | None:
    return tx.first(StoredAction, _BY_ID, {"action_id": action_id})


def swap(tx: Tx, action: StoredAction, values: dict[str, Any]) -> StoredAction | None:
    """Compare and set: None, with nothing written, if the action is no longer in the state that it was read in."""
    if tx.execute(_SWAP, {"action_id": action.id, "was": action.state, **values}).rowcount != 1:
        return None
    return action.model_copy(update=values)


def of_run(tx: Tx, run_id: str) -> list[StoredAction]:
    return tx.all(StoredAction, _OF_RUN, {"run": run_id})


def of_unit(tx: Tx, unit: str) -> list[StoredAction]:
    return tx.all(StoredAction, _OF_UNIT, {"unit": unit})


def open_steps(tx: Tx, run_id: str) -> list[tuple[str, str]]:
    """The unit and the state of each open action."""
    return [(row.unit, row.state) for row in tx.execute(_OPEN_STEPS, {"run": run_id}).all()]


def open_units(tx: Tx, run_id: str) -> list[list[StoredAction]]:
    """The run's lists that still have an open step, each with all its steps."""
    units: dict[str, list[StoredAction]] = {}
    for action in tx.all(StoredAction, _OF_OPEN_UNITS, {"run": run_id}):
        units.setdefault(action.unit, []).append(action)
    return list(units.values())


def counts(tx: Tx, run_id: str) -> dict[ActionState, int]:
    return {ActionState(state): count for state, count in tx.execute(_COUNTS, {"run": run_id})}


def waiting(tx: Tx, run_id: str) -> list[StoredAction]:
    query = _OF_RUN.where(ACTIONS.c.state + "" == ActionState.AWAITING_APPROVAL.value)
    return tx.all(StoredAction, query, {"run": run_id})


def in_state(tx: Tx, state: ActionState, *, agent: str | None = None, limit: int = 500) -> list[StoredAction]:
    query = _ORDERED.where(ACTIONS.c.state == state).limit(limit)
    return tx.all(StoredAction, query if agent is None else query.where(ACTIONS.c.agent + "" == agent))


def count_by_agent(tx: Tx, state: str) -> dict[str, int]:
    query = sa.select(ACTIONS.c.agent, sa.func.count()).where(ACTIONS.c.state == state)
    return dict(tx.execute(query.group_by(ACTIONS.c.agent)).all())


def to_check(tx: Tx, agents: Collection[str]) -> list[StoredAction]:
    return tx.all(StoredAction, _TO_CHECK, {"now": tx.now, "agents": list(agents)})


def target_is_busy(tx: Tx, action: StoredAction) -> bool:
    return any(
        row.id != action.id for row in tx.execute(_BUSY, {"target": action.target, "now": tx.now}).all()
    )


def earlier_unsettled(tx: Tx, action: StoredAction) -> list[StoredAction]:
    states = [ActionState.PENDING, ActionState.AWAITING_APPROVAL, ActionState.APPLYING, ActionState.UNKNOWN]
    same = (ACTIONS.c.agent + "" == action.agent, ACTIONS.c.type == action.type, ACTIONS.c.seq < action.seq)
    return tx.all(StoredAction, _ORDERED.where(ACTIONS.c.state.in_(states), *same))
