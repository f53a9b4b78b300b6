"""What follows from any event: for the other steps, and for the rule's record."""

from standwatch.model import ActionState as S
from standwatch.model import Code, Proposal, Status, Step
from standwatch.policy import states
from standwatch.policy.machine.events import Proposed, Recorded
from standwatch.policy.machine.transition import ENGINE, Message, Transition, words
from standwatch.policy.record import UNPLANNED

BEFORE_ANY_CALL = (Code.BAD_ARGUMENTS, Code.PLAN_FAILED)
_STANDS = (S.APPLIED, S.VERIFIED, S.INEFFECTIVE, S.UNVERIFIED)


def end_early(t: Transition) -> None:
    """Skip the steps that can no longer run and, after a failure, start taking earlier changes back."""
    if len(t.proposal.steps) == 1 or isinstance(t.event, Recorded):  # a recording has these moves too
        return
    if stopper := stopped_by(t.proposal):
        skip_after(t, stopper)
    steps = t.proposal.steps
    if any(step.state in states.IN_PROGRESS and not step.on_failure for step in steps):
        return
    changed = any(step.changes and step.state in states.LANDED for step in steps)
    if not (stopper and stopper.state in states.WENT_BADLY and changed):
        for step in t.steps(*states.NOT_STARTED):
            t.move(step, Status(S.SKIPPED, Code.OTHER_STEP, "nothing needs taking back"))
        return
    for step in t.steps(S.APPLIED) if stopper.undo_on_failure else ():
        if step.changes and not step.on_failure and step.plan and step.plan.undo is not None:
            t.move(step, _because_of(stopper, S.ROLLBACK_PENDING), taken_back=True)


def stopped_by(proposal: Proposal) -> Step | None:
    """The first ordinary step that has ended without success."""
    going = states.SUCCEEDED | states.IN_PROGRESS
    return next((s for s in proposal.steps if not (s.on_failure or s.taken_back or s.state in going)), None)


def skip_after(t: Transition, stopper: Step) -> None:
    for step in t.proposal.steps[t.proposal.steps.index(stopper) + 1 :]:
        if step.state in states.NOT_STARTED and not step.on_failure:
            t.move(step, _because_of(stopper, S.SKIPPED))


def mark_left_in_place(t: Transition) -> None:
    steps, stopper = t.proposal.steps, stopped_by(t.proposal)
    if any(step.state in states.IN_PROGRESS for step in steps):
        return
    ordinary = [step for step in steps if not step.on_failure]
    ran_to_its_end = stopper is None or len(ordinary) == 1 or ordinary[-1].state is S.UNVERIFIED
    made_good = any(step.on_failure and step.changes and step.state in states.SUCCEEDED for step in steps)
    for step in ordinary:
        stands = step.changes and step.state in _STANDS and step.code is not Code.TARGET_MOVED
        left = stands and (step.code is Code.ROLLBACK_FAILED or not (ran_to_its_end or made_good))
        if left != step.left_in_place:
            t.update(step, left_in_place=left)


def count_outcome(t: Transition) -> None:
    """A proposal counts once in its rule's record, however many steps it has."""
    proposal, outcome = t.proposal, _outcome(t.proposal)
    if outcome is None or outcome is proposal.outcome:
        return
    t.set(outcome=outcome)
    if proposal.simulated or (outcome is S.BLOCKED and isinstance(t.event, Proposed)):
        return
    before, stopper = t.record, stopped_by(proposal)
    alone = proposal.earn_after is not None and before.has_earned(proposal.edition, proposal.earn_after)
    tried = any(step.changes and step.state in states.LANDED for step in proposal.steps)
    after = t.effects.record = before.after(
        UNPLANNED if stopper and stopper.code in BEFORE_ANY_CALL and not tried else outcome,
        instead_of=proposal.outcome,
        trusted=before.edition == proposal.edition
        and (alone or any(step.approved for step in proposal.steps)),
        took=max((step.updated for step in t.steps(S.VERIFIED)), default=t.now) - proposal.created,
    )
    if before.bad_in_a_row < proposal.break_after <= after.bad_in_a_row:
        reason = f"{after.bad_in_a_row} actions in a row failed or did not help"
        t.audit("breaker_opened", ENGINE, None, reason)
        body = (
            f"The rule {proposal.rule} is stopped: {reason}. To go on, run: standwatch reset {proposal.rule}"
        )
        t.effects.messages.append(Message("breaker", "a rule is stopped", body))


def _outcome(proposal: Proposal) -> S | None:
    """None while a step is in progress."""
    found = {step.state for step in proposal.steps}
    if not states.IN_PROGRESS.isdisjoint(found):
        return None
    if not states.UNSETTLED.isdisjoint(found):
        return S.UNKNOWN
    if stopper := stopped_by(proposal):
        return stopper.state
    if any(step.code is Code.RECURRED for step in proposal.steps):
        return S.INEFFECTIVE
    return next((state for state in (S.VERIFIED, S.SIMULATED) if state in found), S.APPLIED)


def _because_of(stopper: Step, state: S) -> Status:
    return Status(state, Code.OTHER_STEP, f"{stopper.name} is {words(stopper.state)}")
