"""One step's way to its target: re-check, plan, gate, store the intent, write, store the receipt."""

import asyncio
import time
from collections.abc import Sequence

from standwatch.engine import binding, calls, planning, recheck, verify
from standwatch.engine.calls import Outcome
from standwatch.engine.planning import Planned
from standwatch.engine.terms import Terms
from standwatch.engine.transitions import move
from standwatch.engine.work import Work
from standwatch.model import ActionState as S
from standwatch.plugin import describe
from standwatch.store import actions, runs
from standwatch.store.commits import Commit
from standwatch.store.database import StoreUnavailable
from standwatch.store.health import note_health
from standwatch.store.tables import StoredAction
from standwatch.store.transaction import Tx


async def start(work: Work, step: StoredAction, unit: Sequence[StoredAction]) -> None:
    """Leaves the step pending if another process is changing its target; the act stage then comes back."""
    if gone := await recheck.polled_problem_has_gone(work, step):
        await work.write(Commit.RECHECK, lambda tx: move(tx, step, S.STALE, gone))
        return
    planned = await planning.plan(work, step)
    if planned is None:
        return
    # A step that takes a workflow back can only be planned when its time has come, as any rollback.
    gated = not (step.simulated or Terms.of(step).on_failure)
    if gated and step.approved and planned.stored["plan_hash"] != step.plan_hash:
        reason = f"the target has moved since this was proposed. It would now be: {planned.plan.summary}"
        await work.write(Commit.RECHECK, lambda tx: move(tx, step, S.STALE, reason))
        return
    if gated and not step.approved and await planning.ask_if_needed(work, unit, step, planned):
        return
    asked = time.monotonic()
    started = await work.write(Commit.INTENT, lambda tx: _store_intent(tx, work, step, planned))
    if started is None:
        await asyncio.sleep(0.05)
    elif started.state is S.APPLYING:
        if time.monotonic() - asked > work.engine.lease_seconds / 4:  # frozen, and perhaps taken over
            await work.engine.store.read(lambda tx: runs.check(tx, work.lease))
        await _finish(
            work, started, await calls.write(work, started, planned.bound, planned.plan.change, step.id)
        )


async def recover(work: Work, step: StoredAction) -> None:
    """Settle a step that a dead process left between its intent and its receipt."""
    try:
        bound = await binding.bind(work, step)
    except StoreUnavailable:
        raise
    except Exception as error:
        await _finish(work, step, Outcome(S.UNKNOWN, f"the target could not be asked: {describe(error)}"))
        return
    outcome = await calls.after_crash(work, step, bound, (step.plan or {})["change"], step.id)
    if outcome is not None:
        await _finish(work, step, outcome)
        return

    def start_over(tx: Tx) -> None:
        by = runs.need(tx, step.run_id).cancelled_by
        move(tx, step, S.CANCELLED if by else S.PENDING, "the process stopped before the change landed")

    await work.write(Commit.RECOVER, start_over)


def _store_intent(tx: Tx, work: Work, step: StoredAction, planned: Planned) -> StoredAction | None:
    if stop := recheck.in_store(tx, work, step):
        return move(tx, step, *stop, **planned.stored)
    if step.simulated:
        return move(tx, step, S.SIMULATED, **planned.stored)
    if step.changes and actions.target_is_busy(tx, step):
        return None
    busy_until = tx.now + planned.bound.longest if step.changes else None
    return move(tx, step, S.APPLYING, busy_until=busy_until, **planned.stored)


async def _finish(work: Work, step: StoredAction, outcome: Outcome) -> None:
    def record(tx: Tx) -> None:
        note_health(tx, step.agent, f"target:{step.action}", outcome.reason if outcome.target_down else None)
        if outcome.state is S.APPLIED:
            verify.begin(tx, work.spec, step, outcome.reason, outcome.stored_receipt)
        else:
            move(tx, step, outcome.state, outcome.reason)

    await calls.store_outcome(work, Commit.RECEIPT, record)
