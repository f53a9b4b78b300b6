"""Does the outside work for one step (re-check, plan, call, roll back) and reports it to the step machine."""

import asyncio
import itertools
import time
from dataclasses import replace

from standwatch.engine import binding, calls, inbox, planning, recheck
from standwatch.engine.binding import Bound
from standwatch.engine.calls import Call, Outcome
from standwatch.engine.transitions import send
from standwatch.engine.work import Work
from standwatch.model import ActionState as S
from standwatch.model import Code, Proposal, Status, Step
from standwatch.plugin import describe
from standwatch.policy import retry
from standwatch.policy.machine import events
from standwatch.spec.spec import TOOL_CALL
from standwatch.store import actions, proposals, runs
from standwatch.store.commits import Commit
from standwatch.store.database import StoreUnavailable
from standwatch.store.health import note_health
from standwatch.store.transaction import Tx


async def start(work: Work, proposal: Proposal, step: Step) -> None:
    if any(each.undecided for each in proposal.steps):
        resolved = await binding.resolve(work, proposal, blind=proposal.simulated)
        if resolved != proposal:
            await work.write(
                Commit.PLAN, lambda tx: send(tx, proposal.id, events.Resolved(proposal, resolved))
            )
            return
    gone = await recheck.ask_outside(work, proposal, step)
    shown, bound, change = planning.Prepared(gone) if gone else await planning.plan(work, proposal, step)
    planned = events.Planned(
        step.id,
        work.spec,
        work.current_spec,
        {step.id: shown},
        await work.sources_for(proposal),
        restored=work.run.stages.get("restored", {}).get("reason"),
        longest=bound.longest if bound else 0,
        sent=not (bound and bound.plugin.announces_sending),
    )

    def report(tx: Tx) -> tuple[S, bool]:
        latest = proposals.get(tx, proposal.id) or proposal
        stale, busy = (
            recheck.ask_store(tx, work, latest, step, planned.sources) or gone,
            actions.target_is_busy(tx, step),
        )
        after, effects = send(tx, latest, replace(planned, current=work.current_spec, gone=stale, busy=busy))
        if (state := after.step(step.id).state) is S.APPLYING and planned.sent:
            tx.reached.add(Commit.INTENT)
        return state, effects.needs_plans

    asked = time.monotonic()
    state, needs_plans = await work.write(Commit.PLAN, report, proposal)
    if needs_plans:
        planned.plans = {**planned.plans, **await planning.plan_later_steps(work, proposal, step)}
        state, _ = await work.write(Commit.PLAN, report, proposal)
    if state is S.APPLYING and bound:
        if time.monotonic() - asked > work.engine.lease_seconds / 4:  # frozen, and perhaps taken over
            await work.engine.store.read(lambda tx: runs.check(tx, work.lease))
        outcome = await calls.write(Call(work, proposal, step, bound, change, step.id))
        await _finish(work, proposal, step, outcome, bound.longest)
    elif state is S.PENDING:
        await _until_target_is_free(work, step)


async def recover(work: Work, proposal: Proposal, step: Step) -> None:
    """Settle a step that a dead process left applying."""
    assert step.plan is not None
    outcome: Outcome | None
    longest = 0.0
    if not step.sent:
        outcome = None
    elif isinstance(bound := await _bind(work, proposal, step), str):
        outcome = Outcome(Status(S.UNKNOWN, Code.INTERRUPTED, f"the target could not be asked: {bound}"))
    else:
        outcome = await calls.after_crash(Call(work, proposal, step, bound, step.plan.change, step.id))
        longest = bound.longest
    if outcome is not None:
        await _finish(work, proposal, step, outcome, longest)
        return

    def start_over(tx: Tx) -> None:
        state = S.CANCELLED if runs.need(tx, work.run.id).cancelled_by else S.PENDING
        result = Status(state, Code.INTERRUPTED, "the process stopped before the change landed")
        send(tx, proposal.id, events.Called(step.id, work.spec, result))

    await work.write(Commit.RECOVER, start_over)


async def roll_back(work: Work, proposal: Proposal, step: Step) -> None:
    """A rollback has an intent and a receipt like any change."""
    assert step.plan is not None
    interrupted = step.state is S.ROLLING_BACK

    async def finish(outcome: Outcome) -> None:
        event = events.RollbackCalled(step.id, outcome.result, outcome.receipt)
        await calls.store_outcome(
            work, proposal, Commit.UNDO_RECEIPT, lambda tx: send(tx, proposal.id, event)
        )

    if isinstance(bound := await _bind(work, proposal, step), str):
        return await finish(Outcome(Status(S.UNKNOWN if interrupted else S.FAILED, Code.INTERRUPTED, bound)))
    call = Call(work, proposal, step, bound, step.plan.undo, f"{step.id}-undo")
    if interrupted and (outcome := await calls.after_crash(call)):
        return await finish(outcome)

    def store_intent(tx: Tx) -> bool:
        due = events.RollbackDue(
            step.id, work.current_spec, actions.target_is_busy(tx, step), call.bound.longest
        )
        return send(tx, proposal.id, due)[0].step(step.id).state is S.ROLLING_BACK and not due.busy

    if await work.write(Commit.UNDO_INTENT, store_intent):
        return await finish(await calls.write(call))
    return await _until_target_is_free(work, step)


async def _until_target_is_free(work: Work, step: Step) -> None:
    """Another process is changing it. It is planned again afterwards, or once it was cancelled meanwhile."""

    def must_wait(tx: Tx) -> bool:
        return actions.target_is_being_changed(tx, step) and not runs.need(tx, work.run.id).cancelled_by

    for looks in itertools.count(1):
        await asyncio.sleep(retry.delay(looks, first=0.05, longest=0.5))
        if work.engine.draining or not await work.engine.store.read(must_wait):
            return


async def _bind(work: Work, proposal: Proposal, step: Step) -> Bound | str:
    """The plug-in, or why it cannot be made."""
    try:
        return await binding.bind(work, proposal, step)
    except StoreUnavailable:
        raise
    except Exception as error:
        return describe(error)


async def _finish(work: Work, proposal: Proposal, step: Step, outcome: Outcome, longest: float) -> None:
    def record(tx: Tx) -> None:
        error = outcome.result.reason if outcome.target_down else None
        note_health(tx, proposal.agent, f"target:{step.action}", error)
        send(tx, proposal.id, events.Called(step.id, work.spec, outcome.result, outcome.receipt, longest))
        if step.action == TOOL_CALL and work.spec.has_inbox and outcome.result.state is not S.PENDING:
            inbox.add_tool_result(tx, work.spec, proposal, outcome.result, outcome.receipt)

    await calls.store_outcome(work, proposal, Commit.RECEIPT, record)
