"""Takes a change back. It has an intent and a receipt like any change, and only a halt stops it."""

import asyncio

from standwatch.engine import binding, calls
from standwatch.engine.calls import Outcome
from standwatch.engine.transitions import ENGINE, candidate, label, move
from standwatch.engine.work import Work
from standwatch.model import ActionState as S
from standwatch.plugin import describe
from standwatch.policy import guards
from standwatch.store import actions
from standwatch.store.commits import Commit
from standwatch.store.database import StoreUnavailable
from standwatch.store.ledger import StoredLedger
from standwatch.store.tables import StoredAction
from standwatch.store.transaction import Tx


async def roll_back(work: Work, step: StoredAction) -> None:
    undo, key = (step.plan or {})["undo"], f"{step.id}-undo"
    try:
        bound = await binding.bind(work, step)
    except StoreUnavailable:
        raise
    except Exception as error:
        await _finish(work, step, Outcome(S.UNKNOWN if step.undo == "started" else S.FAILED, describe(error)))
        return
    if step.undo == "started" and (outcome := await calls.after_crash(work, step, bound, undo, key)):
        await _finish(work, step, outcome)
        return

    def store_intent(tx: Tx) -> StoredAction | None:
        if reason := guards.check(candidate(step), work.current_spec, StoredLedger(tx, step.agent), tx.now):
            move(tx, step, S.INEFFECTIVE, f"{step.reason}. Not rolled back: {reason}")
            return None
        if actions.target_is_busy(tx, step):
            return None
        where = {"agent": step.agent, "run_id": step.run_id, "action_id": step.id}
        tx.audit(ENGINE, "rolling_back", **where, subject=label(step), reason=step.reason)
        return actions.swap(tx, step, {"undo": "started", "busy_until": tx.now + bound.longest})

    if started := await work.write(Commit.UNDO_INTENT, store_intent):
        await _finish(work, started, await calls.write(work, started, bound, undo, key))
    else:
        await asyncio.sleep(0.05)


async def _finish(work: Work, step: StoredAction, outcome: Outcome) -> None:
    if outcome.state is S.APPLIED:
        state, reason = S.ROLLED_BACK, step.reason
    elif outcome.state is S.UNKNOWN:
        state, reason = S.UNKNOWN, f"{step.reason}. The rollback may not have landed: {outcome.reason}"
    else:
        state, reason = S.INEFFECTIVE, f"{step.reason}. Not rolled back: {outcome.reason}"
    await calls.store_outcome(work, Commit.UNDO_RECEIPT, lambda tx: move(tx, step, state, reason))
