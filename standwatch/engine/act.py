"""The third stage: carry each proposal as far as it can go without a person or the passing of time."""

import asyncio
import contextlib
import functools
import time
from collections.abc import AsyncIterator, Callable

from standwatch.engine import apply, turns, views
from standwatch.engine.slots import TargetLock
from standwatch.engine.transitions import send
from standwatch.engine.work import Work
from standwatch.intake import set_aside
from standwatch.model import ActionState as S
from standwatch.model import Proposal, RunStatus, Step
from standwatch.policy.machine import next_steps, takes_back
from standwatch.policy.machine.events import Abandoned
from standwatch.policy.triage import MODEL
from standwatch.store import actions, proposals, runs
from standwatch.store.commits import Commit
from standwatch.store.transaction import Tx

_LOOK_AGAIN = 0.5  # seconds, so that an approval need not wait for a slow action of the same run


async def act(work: Work, only: Callable[[Step], bool] = bool) -> None:
    """`only` picks the steps to work on."""
    started = time.monotonic()
    await until(work, None, only)
    await work.survived()

    def note(tx: Tx) -> None:
        run = runs.need(tx, work.run.id)
        status = views.act_stage(run, actions.counts(tx, run.id), actions.failures(tx, run.id)[1])["status"]
        timing = {"duration": round(time.monotonic() - started, 4)}
        tx.emit(run.agent, run.id, "stage", {"stage": "act", "status": status, **timing})

    work.engine.store.submit(Commit.UPKEEP, note, work.run.agent)


async def until(work: Work, model: asyncio.Task[None] | None, only: Callable[[Step], bool] = bool) -> None:
    """Work until nothing can be done. With `model`, until that has answered and the calls under way have ended."""
    store, waiting, changed = work.engine.store, 0, time.monotonic()
    running: dict[str, asyncio.Task[None]] = {}
    turn = asyncio.Lock()  # it is fair, so they go in the order in which they were stored
    async with _finishing(running):
        while True:
            busy = frozenset(running)
            waits, rules, idle = await store.read(lambda tx, busy=busy: _look(tx, work.run.id, busy))  # type: ignore[misc]
            for proposal in idle:
                if any(map(only, next_steps(proposal))) and not work.engine.draining:
                    running[proposal.id] = asyncio.create_task(_advance(work, proposal, only, turn))
            thinking = [model] if model and not model.done() else []
            if not (running or thinking):
                break
            rules |= {MODEL} if model else set()
            if rules and rules < set(work.run.rules or ()):
                await work.write(Commit.UPKEEP, functools.partial(_narrow, work.run.id, rules))
                work.run.rules = sorted(rules)
            if waits != waiting:
                waiting, changed = waits, time.monotonic()
            elif waits and time.monotonic() - changed > _LOOK_AGAIN:  # the rest is slow: do not wait for it
                await work.write(Commit.UPKEEP, lambda tx: _show_waiting(tx, work.run.id))
            await asyncio.wait(running.values() or thinking, timeout=_LOOK_AGAIN)
            _collect(running)


async def _advance(work: Work, proposal: Proposal, only: Callable[[Step], bool], turn: asyncio.Lock) -> None:
    """Several steps are due at once only in an `each` with `at_once`."""
    if proposal.runbook is None:
        async with turn if turns.takes_turns(work.spec, proposal) else contextlib.nullcontext():
            return await _work_on(work, proposal, proposal.steps[0])
    running: dict[str, asyncio.Task[None]] = {}
    async with _finishing(running):
        while True:
            for step in next_steps(proposal) if proposal.run_id == work.run.id else ():
                if only(step) and step.id not in running and not work.engine.draining:
                    running[step.id] = asyncio.create_task(_work_on(work, proposal, step))
            if not running:
                return None
            await asyncio.wait(running.values(), timeout=_LOOK_AGAIN, return_when=asyncio.FIRST_COMPLETED)
            _collect(running)
            latest = await work.engine.store.read(functools.partial(proposals.get, proposal_id=proposal.id))
            assert latest is not None, "retention keeps the proposals of a run that is held"
            proposal = latest


async def _work_on(work: Work, proposal: Proposal, step: Step) -> None:
    engine, lock = work.engine, TargetLock()
    if step.changes:  # changes to one target queue; the store makes other processes' queue too
        lock = engine.target_locks.setdefault(step.target, lock)
    first = takes_back(step) or step.approved
    group = proposal.agent, proposal.rule, first, work.run.released
    slots = engine.call_slots[proposal.agent, step.action]
    async with lock.one_for(group, first=first), slots.one_for(group, first=first):
        if work.engine.set_aside.holds(work.spec, proposal.observation):
            await work.write(Commit.RECOVER, lambda tx: send(tx, proposal.id, Abandoned(set_aside.REASON)))
        elif not work.engine.draining:
            task = {S.PENDING: apply.start, S.APPLYING: apply.recover}.get(step.state, apply.roll_back)
            await work.watch(proposal, task(work, proposal, step))
            await lock.leave_a_gap()


@contextlib.asynccontextmanager
async def _finishing(running: dict[str, asyncio.Task[None]]) -> AsyncIterator[None]:
    """After an error, wait for the calls that are under way, so that their receipts can still be stored."""
    try:
        yield
    except Exception:
        await asyncio.gather(*running.values(), return_exceptions=True)
        raise
    finally:
        for task in running.values():
            task.cancel()


def _collect(running: dict[str, asyncio.Task[None]]) -> None:
    for name in [name for name, task in running.items() if task.done()]:
        running.pop(name).result()


def _look(tx: Tx, run_id: str, busy: frozenset[str]) -> tuple[int, set[str], list[Proposal]]:
    """How many actions wait, the rules that have others open, and the open proposals that no task has."""
    open_steps = actions.open_steps(tx, run_id)
    going = [each for each in open_steps if each.state != S.AWAITING_APPROVAL]
    idle = {each.proposal_id for each in going} - busy
    found = [each for each in proposals.open_in_run(tx, run_id) if each.id in idle] if idle else []
    due = {each.id for each in found if next_steps(each)}
    return (
        len(open_steps) - len(going),
        {each.rule for each in going if each.proposal_id in busy or each.proposal_id in due},
        found,
    )


def _narrow(run_id: str, rules: set[str], tx: Tx) -> None:
    """Its other rules are done, so their next signals need not queue behind it."""
    runs.update(tx, run_id, rules=sorted(rules))
    tx.wakes = True


def _show_waiting(tx: Tx, run_id: str) -> None:
    if actions.counts(tx, run_id)[S.AWAITING_APPROVAL]:
        runs.set_status(tx, runs.need(tx, run_id), RunStatus.AWAITING_APPROVAL)
