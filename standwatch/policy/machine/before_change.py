"""The stages from a new proposal to a step's stored intent."""

from dataclasses import replace

from standwatch.model import ActionState as S
from standwatch.model import Code, Plan, Status, Step
from standwatch.policy import approval, guards
from standwatch.policy.guards import Candidate
from standwatch.policy.machine.consequences import skip_after
from standwatch.policy.machine.events import Planned, Proposed, Sending
from standwatch.policy.machine.transition import HOLD, Hold, Transition

_UNATTENDED = 3600.0  # seconds, at least, for which a proposal that needed no approval may go on without one


def admit(t: Transition, event: Proposed) -> None:
    t.set(created=t.now, steps=tuple(replace(step, updated=t.now) for step in t.proposal.steps))
    for step in t.proposal.steps:
        t.audit(
            "proposed", "model" if t.proposal.by_model else f"rule:{t.proposal.rule}", step, t.proposal.why
        )


def guard_each_step(t: Transition, event: Proposed) -> None:
    """Before any plan, so that a repeat which is blocked costs the target nothing."""
    for step in t.proposal.steps:
        if step.on_failure:
            break
        stop = guards.check(Candidate.of(t.proposal, step), event.current, t.ledger, t.now)
        if stop or step.code is Code.BAD_ARGUMENTS:
            t.move(step, stop or Status(S.FAILED, step.code, step.reason))
            break
    t.effects.in_cooldown = t.proposal.steps[0].code is Code.COOLDOWN
    if t.proposal.steps[0].state is not S.BLOCKED and not t.proposal.simulated:
        t.effects.record = replace(t.record, proposed=t.record.proposed + 1)


def keep_plan(t: Transition, event: Planned) -> None:
    """An approved step keeps the plan that was shown, unless the new one has the same hash."""
    if isinstance(plan := event.plans.get(event.step_id), Plan) and not _has_moved(t.step, plan):
        _set_plan(t, t.step, plan)


def problem_is_still_open(t: Transition, event: Planned) -> Status | None:
    return event.gone


def plan_was_made(t: Transition, event: Planned) -> Status | None:
    plan = event.plans[event.step_id]
    if not isinstance(plan, Status):
        return None
    # A limit that held when the step was approved is broken now, so something has changed.
    return plan._replace(state=S.STALE) if plan.state is S.BLOCKED and t.step.approved else plan


def plan_is_the_approved_one(t: Transition, event: Planned) -> Status | None:
    if isinstance(plan := event.plans[event.step_id], Plan) and _has_moved(t.step, plan):
        reason = f"the target has moved since this was proposed. It would now be: {plan.summary}"
        return Status(S.STALE, Code.TARGET_MOVED, reason)
    return None


def agent_is_not_simulating(t: Transition, event: Planned) -> Status | None:
    if event.current.simulated and not t.proposal.simulated:
        return Status(S.BLOCKED, Code.SIMULATION_MODE, "the agent is now in simulation mode")
    return None


def approval_is_still_good(t: Transition, event: Planned) -> Status | None:
    """For the first step. A later one asks again, since its proposal cannot simply be dropped."""
    if (
        t.proposal.steps[0].id == event.step_id
        and t.step.approved
        and t.now > (t.proposal.expires_at or t.now)
    ):
        return Status(S.EXPIRED, Code.APPROVAL_LAPSED, "the approval expired before the change could be made")
    return None


def guards_allow_it(t: Transition, event: Planned) -> Status | None:
    return guards.check(Candidate.of(t.proposal, t.step), event.current, t.ledger, t.now)


def ask_if_needed(t: Transition, event: Planned) -> Hold | None:
    """The remaining steps share one approval, if any of them needs it, even one that can no longer run."""
    if t.step.on_failure or t.proposal.simulated or (t.step.approved and not _is_overdue(t)):
        return None
    ordinary = [step for step in t.proposal.steps if not step.on_failure]
    rest = ordinary[ordinary.index(t.step) :]
    reason = next(filter(None, (_reason_to_wait(t, event, step) for step in rest)), None)
    if _is_overdue(t):
        reason = approval.wait(Code.APPROVAL_LAPSED, "too much time has passed since the earlier steps")
    if reason is None:
        return None
    for step in (each for each in rest[1:] if each.state is S.PENDING):
        if step.id not in event.plans:
            t.effects.needs_plans = True
            return HOLD
        if isinstance(plan := event.plans[step.id], Status):
            t.move(step, plan)
            skip_after(t, t.proposal.step(step.id))
            break
        if plan is not None:
            _set_plan(t, step, plan)
    t.set(expires_at=t.now + event.spec.safety.expires)
    t.withdraw_approval()
    for step in t.steps(S.PENDING):
        t.move(step, reason)
    return HOLD


def simulate(t: Transition, event: Planned) -> Status | None:
    return Status(S.SIMULATED) if t.proposal.simulated else None


def begin_applying(t: Transition, event: Planned) -> None:
    """Changes to one target go one at a time. A step that has to wait stays pending, and is planned again."""
    if event.busy and t.step.changes:
        return
    if len(t.proposal.steps) > 1:  # the later steps get the time that the spec allows this one
        block, safety = event.spec.actions[t.step.action].block, event.spec.safety
        call = block.timeout * (block.retries + 1) if t.step.workflow_step is None else event.longest
        until = t.proposal.expires_at or t.now + max(safety.expires, _UNATTENDED)
        t.set(expires_at=until + call + (block.verify.within + block.verify.hold if block.verify else 0))
    busy_until = t.now + event.longest if t.step.changes else None
    t.move(t.step, Status(S.APPLYING), busy_until=busy_until, sent=event.sent)


def halt_allows_sending(t: Transition, event: Sending) -> Status | None:
    """Connecting can take seconds, and a halt may have come meanwhile."""
    if t.step.sent or not event.sent:
        return None
    return guards.check(
        replace(Candidate.of(t.proposal, t.step), rollback=True), event.current, t.ledger, t.now
    )


def note_sending(t: Transition, event: Sending) -> None:
    t.update(t.step, sent=event.sent, updated=t.now)


def _is_overdue(t: Transition) -> bool:
    later = t.proposal.steps[0].id != t.step.id
    return later and t.step.changes and t.now > (t.proposal.expires_at or t.now)


def _has_moved(step: Step, plan: Plan) -> bool:
    """A step that runs on failure can be planned only at its turn, so no plan of it was approved."""
    shown = step.approved and not step.on_failure and step.plan_hash is not None
    return shown and plan.hash(step.target) != step.plan_hash


def _set_plan(t: Transition, step: Step, plan: Plan) -> None:
    t.update(step, plan=plan, plan_hash=plan.hash(step.target))


def _reason_to_wait(t: Transition, event: Planned, step: Step) -> Status | None:
    if step.changes and event.restored:
        return approval.wait(Code.RESTORED, event.restored)
    plan = event.plans.get(step.id)
    known = plan if isinstance(plan, Plan) else None
    return approval.reason_to_wait(event.spec, t.proposal, step, known, t.record, event.sources)
