"""The stages from a new proposal to a step's stored intent, except those that concern approval."""

from collections.abc import Iterable
from dataclasses import replace

from standwatch.model import ActionState as S
from standwatch.model import Code, Plan, Status, Step
from standwatch.policy import guards
from standwatch.policy.guards import Candidate
from standwatch.policy.machine import asking
from standwatch.policy.machine.events import Explained, Planned, Proposed, Resolved, Sending
from standwatch.policy.machine.transition import Transition
from standwatch.policy.runbook.progress import UNRUNNABLE, had_its_turn


def admit(t: Transition, event: Proposed) -> None:
    t.set(created=t.now, steps=tuple(replace(step, updated=t.now) for step in t.proposal.steps))
    _audit_proposed(t, t.proposal.steps)


def guard_each_step(t: Transition, event: Proposed) -> None:
    """Before any plan, so that a repeat which is blocked costs the target nothing.

    A step that may never be needed meets the guards only at its turn.
    """
    _end_unrunnable(t, t.proposal.steps, only_skip=True)
    if event.held:
        return hold_as_symptom(t, Explained(event.held))
    for index, step in enumerate(t.steps(S.PENDING)):
        if index and not step.is_certain:
            continue
        if stop := guards.check(Candidate.of(t.proposal, step), event.current, t.ledger, t.now):
            t.effects.in_cooldown = stop.code is Code.COOLDOWN
            t.move(step, stop)
        else:
            _end_unrunnable(t, [step])
        if t.proposal.step(step.id).state is not S.PENDING and step.place is None:
            break
        if stop and stop.code is not Code.BUDGET:
            break
    return None


def hold_as_symptom(t: Transition, event: Explained) -> None:
    """What a person has approved, or what has begun to change something, goes on: stopping would leave it half done."""
    if not any(step.approved or (step.changes and had_its_turn(step)) for step in t.proposal.steps):
        for step in t.proposal.waiting or [each for each in t.steps(S.PENDING) if not each.on_failure]:
            t.move(step, Status(S.BLOCKED, Code.SYMPTOM, event.reason))
        for step in t.proposal.steps:  # or its reads would keep it from being proposed again
            t.update(step, cooled_at=None)


def take_resolved_steps(t: Transition, event: Resolved) -> None:
    """Unless one of those steps has moved in the meantime. Then they are resolved again."""
    before, now = ({step.id: step for step in each.steps} for each in (event.before, t.proposal))
    changed = [step for step in event.after.steps if step != before.get(step.id)]
    if t.proposal.runbook != event.before.runbook or any(now.get(s.id) != before.get(s.id) for s in changed):
        return
    latest = now | {step.id: replace(step, updated=t.now) for step in changed}
    t.set(runbook=event.after.runbook, steps=tuple(latest[step.id] for step in event.after.steps))
    t.effects.drafted = [latest[step.id] for step in changed]
    _audit_proposed(t, (step for step in changed if step.id not in now))
    _end_unrunnable(t, t.effects.drafted)


def problem_is_still_open(t: Transition, event: Planned) -> Status | None:
    return event.gone


def plan_was_made(t: Transition, event: Planned) -> Status | None:
    plan = event.plans[event.step_id]
    if not isinstance(plan, Status):
        return None
    # A limit that held when the step was approved is broken now, so something has changed.
    # In a runbook that may be an earlier step's doing.
    return (
        plan._replace(state=S.STALE)
        if plan.state is S.BLOCKED and t.step.approved and not t.step.place
        else plan
    )


def agent_is_not_simulating(t: Transition, event: Planned) -> Status | None:
    if event.current.simulated and not t.proposal.simulated:
        return Status(S.BLOCKED, Code.SIMULATION_MODE, "the agent is now in simulation mode")
    return None


def guards_allow_it(t: Transition, event: Planned) -> Status | None:
    return guards.check(Candidate.of(t.proposal, t.step), event.current, t.ledger, t.now)


def simulate(t: Transition, event: Planned) -> Status | None:
    return Status(S.SIMULATED) if t.proposal.simulated else None


def begin_applying(t: Transition, event: Planned) -> None:
    """Changes to one target go one at a time. A step that has to wait stays pending, and is planned again."""
    if event.busy and t.step.changes:
        return
    if isinstance(plan := event.plans[event.step_id], Plan):
        asking.set_plan(t, t.step, plan)
    if t.proposal.runbook is not None:
        asking.extend_approval(t, event.spec, 0)  # sets the limit of one that needed no approval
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


def _audit_proposed(t: Transition, steps: Iterable[Step]) -> None:
    actor = t.proposal.proposer or ("model" if t.proposal.by_model else f"rule:{t.proposal.rule}")
    for step in steps:
        t.audit("proposed", actor, step, t.proposal.why)


def _end_unrunnable(t: Transition, steps: Iterable[Step], *, only_skip: bool = False) -> None:
    """One that may never be needed fails only at its turn."""
    for step in steps:
        if step.state is S.PENDING and step.code in UNRUNNABLE:
            state = UNRUNNABLE[step.code]
            if state is S.SKIPPED or (step.is_certain and not only_skip):
                t.move(step, Status(state, step.code, step.reason))
