"""The third stage: carry each list of actions as far as it can go without a person or the passing of time."""

import asyncio
import time

from standwatch.engine import apply, rollback, views
from standwatch.engine.transitions import next_step
from standwatch.engine.work import Work
from standwatch.model import ActionState as S
from standwatch.model import RunStatus
from standwatch.store import actions, runs
from standwatch.store.commits import Commit
from standwatch.store.tables import StoredAction
from standwatch.store.transaction import Tx

_LOOK_AGAIN = 0.5  # seconds, so that an approval need not wait for a slow action of the same run


async def act(work: Work) -> None:
    started, store = time.monotonic(), work.engine.store
    running: dict[str, asyncio.Task[None]] = {}
    try:
        while True:
            busy = frozenset(running)
            waits, units = await store.read(lambda tx, busy=busy: _look(tx, work.run.id, busy))  # type: ignore[misc]
            for unit in units:
                if next_step(unit) and not work.engine.draining:
                    running[unit[0].unit] = asyncio.create_task(_advance(work, unit))
            if not running:
                break
            if waits and time.monotonic() - started > 2 * _LOOK_AGAIN:
                await work.write(Commit.UPKEEP, lambda tx: _show_waiting(tx, work.run.id))
            await asyncio.wait(running.values(), timeout=_LOOK_AGAIN)
            for name in [name for name, task in running.items() if task.done()]:
                running.pop(name).result()
    except Exception:
        # A write that is under way is let finish, so that its receipt still has a chance.
        await asyncio.gather(*running.values(), return_exceptions=True)
        raise
    finally:
        for task in running.values():
            task.cancel()

    def note(tx: Tx) -> None:
        run = runs.need(tx, work.run.id)
        status = views.act_stage(run, actions.counts(tx, run.id))["status"]
        timing = {"duration": round(time.monotonic() - started, 4)}
        tx.emit(run.agent, run.id, "stage", {"stage": "act", "status": status, **timing})

    store.submit(Commit.UPKEEP, note)


async def _advance(work: Work, unit: list[StoredAction]) -> None:
    step = next_step(unit)
    if step is None:
        return
    lock = asyncio.Lock()
    if step.changes:  # changes to one target queue; the store makes other processes' queue too
        lock = work.engine.target_locks.setdefault(step.target, lock)
    async with lock, work.engine.call_slots[step.agent, step.action]:
        if work.engine.draining:
            return
        if step.undo:
            await rollback.roll_back(work, step)
        elif step.state is S.APPLYING:
            await apply.recover(work, step)
        else:
            await apply.start(work, step, unit)
    if len(unit) > 1:
        await _advance(work, await work.engine.store.read(lambda tx: actions.of_unit(tx, step.unit)))


def _look(tx: Tx, run_id: str, busy: frozenset[str]) -> tuple[bool, list[list[StoredAction]]]:
    """Whether an action waits, and the open lists that no task has. Mostly there are none to load."""
    open_steps = actions.open_steps(tx, run_id)
    waits = any(state == S.AWAITING_APPROVAL for _, state in open_steps)
    idle = {unit for unit, state in open_steps if state != S.AWAITING_APPROVAL} - busy
    return waits, [unit for unit in actions.open_units(tx, run_id) if unit[0].unit in idle] if idle else []


def _show_waiting(tx: Tx, run_id: str) -> None:
    if actions.waiting(tx, run_id):
        runs.set_status(tx, runs.need(tx, run_id), RunStatus.AWAITING_APPROVAL)
