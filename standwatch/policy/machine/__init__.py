"""The step machine: a pure function that decides what follows each event of a proposal.

`STAGES` lists the whole way of an action, from the guards to the verdict. The engine and rehearsal both call
`advance`. They differ only in where the events come from and in what they do with the effects.
"""

from collections.abc import Callable
from typing import Any

from standwatch.model import Proposal, Status, Step
from standwatch.policy import states
from standwatch.policy.guards import Ledger
from standwatch.policy.machine import (
    after_change,
    asking,
    before_change,
    consequences,
    events,
    interventions,
    messages,
)
from standwatch.policy.machine.transition import Effects, Hold, Transition
from standwatch.policy.runbook import progress

Stage = Callable[[Transition, Any], Status | Hold | None]
"""Gives None to go on to the next stage. A status moves the event's step to it, and `HOLD` leaves the step
where it is. Either ends the event's stages."""

STAGES: dict[type[events.Event], tuple[Stage, ...]] = {
    events.Proposed: (before_change.admit, before_change.guard_each_step),
    events.Explained: (before_change.hold_as_symptom,),
    events.Resolved: (before_change.take_resolved_steps,),
    events.Planned: (
        asking.keep_plan,
        before_change.problem_is_still_open,
        before_change.plan_was_made,
        asking.plan_is_the_approved_one,
        before_change.agent_is_not_simulating,
        asking.approval_is_still_good,
        before_change.guards_allow_it,
        asking.ask_if_needed,
        before_change.simulate,
        before_change.begin_applying,
    ),
    events.Decided: (interventions.decide,),
    events.Expired: (interventions.expire,),
    events.AlertEnded: (interventions.drop_if_waiting,),
    events.Sending: (before_change.halt_allows_sending, before_change.note_sending),
    events.Called: (
        after_change.allow_later_steps_its_time,
        after_change.keep_receipt,
        after_change.start_waiting,
        after_change.start_verification,
    ),
    events.Waited: (after_change.end_waiting,),
    events.Checked: (after_change.keep_finding, after_change.give_verdict),
    events.RollbackDue: (after_change.halt_allows_rollback, after_change.store_rollback_intent),
    events.RollbackCalled: (after_change.end_rollback,),
    events.Recurred: (after_change.withdraw_verdict,),
    events.RollbackAsked: (interventions.roll_back_on_request,),
    events.Kept: (interventions.keep,),
    events.Retried: (interventions.note_retry,),
    events.Settled: (interventions.settle,),
    events.Cancelled: (interventions.cancel,),
    events.Abandoned: (interventions.abandon,),
    events.Restored: (interventions.distrust,),
    events.Concluded: (interventions.conclude,),
    events.Recorded: (interventions.follow_recording,),
}

AFTER_EVERY_EVENT = (
    consequences.follow_runbook,
    consequences.mark_excused,
    consequences.mark_left_in_place,
    consequences.watch_for_return,
    consequences.count_outcome,
    messages.tell_people,
)


def advance(proposal: Proposal, event: events.Event, ledger: Ledger, now: float) -> tuple[Proposal, Effects]:
    """The proposal after the event, and what the caller must do about it.

    An event for a step that has moved on in the meantime, as by a cancel, changes nothing.
    """
    transition = Transition(proposal, event, ledger, now)
    if isinstance(event, events.StepEvent) and transition.step.state not in event.expects:
        return proposal, transition.effects
    for stage in STAGES[type(event)]:
        if (result := stage(transition, event)) is not None:
            if isinstance(result, Status):
                transition.move(transition.step, result)
            break
    for consequence in AFTER_EVERY_EVENT:
        consequence(transition)
    return transition.proposal, transition.effects


def next_steps(proposal: Proposal) -> tuple[Step, ...]:
    """The steps that an executor can work on now. Rollbacks are made one at a time, from the last step backwards."""
    back = [step for step in proposal.steps if step.state in states.TAKING_BACK]
    return (*back[-1:], *progress.standing(proposal).due)


def takes_back(step: Step) -> bool:
    """Whether working on this step is a rollback, or one of the steps that stand for one."""
    return step.is_rollback or step.state in states.TAKING_BACK
