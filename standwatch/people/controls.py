"""What a person can do besides approving: halt, cancel, settle, roll back, keep, retry, reset and revoke."""

import contextlib
from collections.abc import Collection
from dataclasses import replace

from standwatch.engine import transitions
from standwatch.engine.engine import Engine
from standwatch.engine.incidents import Incidents
from standwatch.engine.transitions import note_autonomy, resume, send
from standwatch.engine.verify import SWEEP_FIRST
from standwatch.model import Json, Proposal, RunStatus, Step
from standwatch.people.approvals import Conflict, NotFound
from standwatch.policy import guards, states
from standwatch.policy.guards import Candidate, Halt
from standwatch.policy.machine import events
from standwatch.policy.runbook import retrying
from standwatch.spec import secrets
from standwatch.spec.faults import SpecError
from standwatch.spec.spec import Spec
from standwatch.store import actions, incidents, proposals, runs
from standwatch.store.commits import Commit
from standwatch.store.ledger import EVERY_AGENT, StoredLedger, halts
from standwatch.store.transaction import Tx


async def set_halt(
    engine: Engine, agent: str | None, *, on: bool, by: str, reason: str | None = None, only: bool = False
) -> list[dict[str, Json]]:
    """Gives the halts that it lifted.

    Without an agent it covers every one. Lifting that lifts each agent's own halt too, unless `only` is set.
    """
    covered = [agent] if agent else list(engine.agents)

    def write(tx: Tx) -> list[dict[str, Json]]:
        tx.emit(agent, None, "halt", {"halted": on, "by": by, "reason": reason})
        halted = {name for name in covered if StoredLedger(tx, name).halt()}
        lifted = change(tx)
        for name in covered:
            if (name in halted) != bool(StoredLedger(tx, name).halt()):
                title, news = (
                    ("halted", "No change starts") if on else ("no longer halted", "Changes start again")
                )
                body = (
                    f"{news}, because {by} {'halted it' if on else 'lifted the halt'}"
                    + f": {reason}" * bool(reason)
                )
                tx.tell(name, None, "halt", title, body, {"problem": "halt", "ended": not on})
        return lifted

    def change(tx: Tx) -> list[dict[str, Json]]:
        if on:
            StoredLedger(tx, agent or EVERY_AGENT).set_halt(Halt(by, tx.now, secrets.mask(reason)))
            tx.audit(by, "halted", agent=agent, reason=reason)
            return []
        lifted = [each for each in halts(tx) if each["agent"] == agent or not (agent or only)]
        for each in lifted:
            StoredLedger(tx, each["agent"] or EVERY_AGENT).set_halt(None)
            tx.audit(
                by, "halt_lifted", agent=each["agent"], subject=f"the halt by {each['by']}", reason=reason
            )
        return lifted

    return await engine.store.write(Commit.CONTROL, write)


async def cancel(engine: Engine, run_id: str, *, by: str, reason: str | None = None) -> None:
    """No further action of the run starts. A write that is under way finishes, and is verified."""

    def write(tx: Tx) -> None:
        run = runs.get(tx, run_id)
        if run is None:
            raise NotFound(f"there is no run {run_id}")
        if run.cancelled_by:
            return
        if run.status in states.FINISHED_RUN:
            raise Conflict(f"the run has already ended: it is {run.status}")
        runs.update(tx, run_id, cancelled_by=by)
        tx.audit(by, "run_cancelled", agent=run.agent, run_id=run_id, reason=reason)
        for proposal in proposals.open_in_run(tx, run_id):
            send(tx, proposal, events.Cancelled(by, reason))
        if run.status is RunStatus.QUEUED:  # it may be long before an executor has a slot for it
            runs.set_status(tx, run, RunStatus.CANCELLED, {"duration": round(tx.now - run.created, 3)})
        resume(tx, run_id)

    await engine.store.write(Commit.CONTROL, write)


async def settle(engine: Engine, action_id: str, *, landed: bool, by: str, reason: str | None = None) -> str:
    """Record whether an `unknown` change, or an unknown rollback, landed. Gives the id of its run."""

    run = await engine.store.read(lambda tx: runs.need(tx, _with_step(tx, action_id).run_id))
    spec = None
    with contextlib.suppress(SpecError, KeyError):
        spec = await engine.spec_of(run.agent, run.version)

    def write(tx: Tx) -> str:
        proposal = _with_step(tx, action_id)
        if (step := proposal.step(action_id)).state not in states.UNSETTLED:
            how = f" ({step.reason})" if step.reason else ""
            raise Conflict(f"only an unknown action can be settled; this one is {step.state.public}{how}")
        return _go_on(tx, send(tx, proposal, events.Settled(action_id, landed, by, reason, spec))[0])

    return await engine.store.write(Commit.CONTROL, write)


async def roll_back(engine: Engine, action_id: str, *, by: str, reason: str | None = None) -> str:
    """Take back a change that was left in place. Gives the id of its run."""

    def write(tx: Tx) -> str:
        proposal = _with_step(tx, action_id)
        step = _left_in_place(proposal, action_id, "rolled back")
        if step.plan is None or step.plan.undo is None:
            raise Conflict(f"{step.name} has no undo")
        if later := actions.later_change(tx, *proposals.origin(tx, proposal, step)):
            raise Conflict(
                f"{step.target} has been changed again since, in the run {later}, and this would undo that"
            )
        if halt := StoredLedger(tx, proposal.agent).halt():
            raise Conflict(f"halted by {halt.by}, so nothing can be rolled back. Lift the halt first")
        return _go_on(tx, send(tx, proposal, events.RollbackAsked(action_id, by, reason))[0])

    return await engine.store.write(Commit.CONTROL, write)


async def keep(engine: Engine, action_id: str, *, by: str, reason: str | None = None) -> str:
    """Accept a change that was left in place. It can still be taken back. Gives the id of its run."""

    def write(tx: Tx) -> str:
        proposal = _with_step(tx, action_id)
        if earlier := _left_in_place(proposal, action_id, "kept").kept_by:
            raise Conflict(f"{earlier} has already kept this change")
        send(tx, proposal, events.Kept(action_id, by, reason))
        tx.emit(proposal.agent, proposal.run_id, "kept", {"id": action_id, "by": by, "reason": reason})
        return proposal.run_id

    return await engine.store.write(Commit.CONTROL, write)


async def retry(engine: Engine, wanted: str, *, by: str, reason: str | None = None) -> str:
    """Propose a failed runbook again, from a step on, by the current spec. Gives the id of the new run.

    `wanted` is the id of that step. That of its proposal or run stands for the step at which it stopped.
    """
    store = engine.store
    failed, _ = await store.read(lambda tx: _to_retry(tx, wanted))
    version = await store.read(lambda tx: runs.need(tx, failed.run_id).version)
    if (spec := engine.agents.get(failed.agent)) is None:
        raise Conflict(f"this process does not serve {failed.agent}")
    try:
        fits = retrying.still_fits(failed, await engine.spec_of(failed.agent, version), spec)
    except SpecError:
        fits = False
    if not fits:
        raise Conflict(
            "its steps have been edited since it ran, so it cannot go on from one. Send the signal again"
        )

    def write(tx: Tx) -> str:
        failed, start = _to_retry(tx, wanted)
        ledger = StoredLedger(tx, spec.name, spec.simulated)
        candidate = replace(Candidate.of(failed, start), retry=True)
        if (stop := guards.check(candidate, spec, ledger, tx.now)) is not None:
            raise Conflict(stop.reason)
        earlier = runs.need(tx, failed.run_id)
        why = f"{by} asked to try the run {earlier.id} again, from {start.name}"
        run = transitions.follow_up(tx, earlier, why, version=spec.version, trigger="retry", by=by)
        retried = retrying.again(spec, failed, start, run.id, tx.now)
        carried = {old.id for old, new in zip(failed.steps, retried.steps, strict=True) if new.carried}
        send(tx, failed, events.Retried(start.id, run.id, by, reason, carried))
        transitions.add(tx, [retried], spec, ledger)
        return run.id

    return await store.write(Commit.CONTROL, write)


async def release(
    engine: Engine, incident_id: str, only: Collection[str] | None, *, by: str, reason: str | None = None
) -> None:
    """Have held symptoms proposed now. `only` has ids of alerts or of their actions."""

    def write(tx: Tx) -> None:
        if (found := incidents.get(tx, incident_id)) is None:
            raise NotFound(f"there is no incident {incident_id}")
        if (spec := engine.agents.get(found.agent)) is None:
            raise Conflict(f"this process does not serve {found.agent}")
        alerts = only and [
            step.alert or "" if (step := proposals.with_step(tx, each)) else each for each in only
        ]
        grouped = Incidents(tx, spec)
        if not grouped.release(found.incident.id, alerts, by, reason):
            raise Conflict(
                "nothing in this incident is held"
                if only is None
                else "none of these is held in this incident"
            )
        grouped.finish()

    await engine.store.write(Commit.CONTROL, write)


async def reset_breaker(engine: Engine, spec: Spec, rule: str, *, by: str, reason: str | None = None) -> None:
    def write(tx: Tx) -> None:
        ledger = _ledger_for(tx, spec, rule)
        ledger.set_record(rule, replace(ledger.record(rule), bad_in_a_row=0))
        tx.audit(by, "breaker_reset", agent=spec.name, subject=rule, reason=reason)
        tx.emit(spec.name, None, "breaker_reset", {"rule": rule, "by": by, "reason": reason})

    await engine.store.write(Commit.CONTROL, write)


async def revoke_autonomy(
    engine: Engine, spec: Spec, rule: str, *, by: str, reason: str | None = None
) -> None:
    def write(tx: Tx) -> None:
        ledger = _ledger_for(tx, spec, rule)
        ledger.set_record(rule, replace(ledger.record(rule), good_in_a_row=0))
        note_autonomy(tx, spec.name, rule, False, f"revoked by {by}" + (f": {reason}" if reason else ""), by)

    await engine.store.write(Commit.CONTROL, write)


def _with_step(tx: Tx, action_id: str) -> Proposal:
    if (proposal := proposals.with_step(tx, action_id)) is None:
        raise NotFound(f"there is no action {action_id}")
    return proposal


def _left_in_place(proposal: Proposal, action_id: str, to_be: str) -> Step:
    if not (step := proposal.step(action_id)).left_in_place:
        retried = f", and the run {proposal.retried_in} has taken it over" * bool(proposal.retried_in)
        raise Conflict(
            f"only a change that was left in place can be {to_be}; this one is {step.state.public}{retried}"
        )
    return step


def _go_on(tx: Tx, proposal: Proposal) -> str:
    """Wake the proposal's run, which may have ended."""
    run, going = runs.need(tx, proposal.run_id), {step.state for step in proposal.steps} & states.IN_PROGRESS
    if going and run.status in states.FINISHED_RUN:
        runs.set_status(tx, run, RunStatus.RUNNING)
    runs.wake(tx, run.id, SWEEP_FIRST if going & states.TAKING_BACK else 0)
    return run.id


def _to_retry(tx: Tx, wanted: str) -> tuple[Proposal, Step]:
    one = proposals.with_step(tx, wanted) or proposals.get(tx, wanted)
    found = [one] if one else proposals.of_run(tx, wanted)
    if not found and runs.get(tx, wanted) is None:
        raise NotFound(f"there is no action, proposal or run {wanted}")
    failed = [(each, points) for each in found if (points := retrying.starting_points(each))]
    if len(failed) > 1:
        raise Conflict(
            f"name one of the steps that failed: {', '.join(points[-1].id for _, points in failed)}"
        )
    if not failed:
        if done := next((each.retried_in for each in found if each.retried_in), None):
            raise Conflict(f"it has been tried again already, in the run {done}")
        if any(step.state in states.UNSETTLED for each in found for step in each.steps):
            raise Conflict("the outcome of a step is unknown. Settle it first")
        raise Conflict("only a runbook that has ended in a failure can be tried again")
    proposal, points = failed[0]
    if (start := next((step for step in points if step.id == wanted), None)) is None:
        if wanted != proposal.id and any(step.id == wanted for step in proposal.steps):
            raise Conflict(
                f"this step did not fail. The runbook stopped at {points[-1].name}, {points[-1].id}"
            )
        start = points[-1]
    return proposal, start


def _ledger_for(tx: Tx, spec: Spec, rule: str) -> StoredLedger:
    ledger = StoredLedger(tx, spec.name)
    if rule not in spec.rules and rule not in ledger.records():
        raise NotFound(f"{spec.name} has no rule {rule}")
    return ledger
