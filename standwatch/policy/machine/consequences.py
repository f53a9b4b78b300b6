"""What follows from any event: for the other steps, for the rule's record and for the people on call."""

from standwatch.fields import format_duration
from standwatch.model import ActionState as S
from standwatch.model import Code, Proposal, Status, Step
from standwatch.policy import states
from standwatch.policy.machine.events import Recorded
from standwatch.policy.machine.transition import ENGINE, Message, Transition, label, words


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


def count_outcome(t: Transition) -> None:
    """A proposal counts once in its rule's record, however many steps it has."""
    proposal, outcome = t.proposal, _outcome(t.proposal)
    if outcome is None or outcome is proposal.outcome:
        return
    t.set(outcome=outcome)
    if proposal.simulated or outcome is S.BLOCKED:
        return
    before = t.record
    alone = proposal.earn_after is not None and before.has_earned(proposal.edition, proposal.earn_after)
    trusted = before.edition == proposal.edition and (alone or any(step.approved for step in proposal.steps))
    after = before.after(outcome, instead_of=proposal.outcome, trusted=trusted, took=t.now - proposal.created)
    if after != before:
        t.effects.record = after
    if before.bad_in_a_row < proposal.break_after <= after.bad_in_a_row:
        reason = f"{after.bad_in_a_row} actions in a row failed or did not help"
        t.audit("breaker_opened", ENGINE, None, reason)
        body = (
            f"The rule {proposal.rule} is stopped: {reason}. To go on, run: standwatch reset {proposal.rule}"
        )
        t.effects.messages.append(Message("breaker", "a rule is stopped", body))


def tell_people(t: Transition) -> None:
    proposal, messages = t.proposal, t.effects.messages
    if asked := [step for step in t.effects.moved if step.state is S.AWAITING_APPROVAL]:
        lines = [
            *map(label, asked),
            f"Why: {proposal.why}",
            f"Record of {proposal.rule}: {t.record.describe()}",
            f"Expires in {format_duration((proposal.expires_at or t.now) - t.now)}.",
        ]
        messages.append(Message("approval", "approval needed", "\n".join(lines)))
    for step in t.effects.moved:
        if step.state in states.UNSETTLED:
            advice = f"Look at the target, then run: standwatch settle {step.id} applied (or failed)"
            messages.append(Message("unknown", "outcome unknown", f"{label(step)}\n{step.reason}\n{advice}"))
        elif step.state is S.ROLLED_BACK:
            messages.append(
                Message("rolled_back", "a change was rolled back", f"{label(step)}\n{step.reason}")
            )
        elif step.code is Code.ROLLBACK_FAILED:
            title = "a change could not be taken back"
            messages.append(Message("ineffective", title, f"{label(step)}\n{step.reason}"))


def _outcome(proposal: Proposal) -> S | None:
    """None while a step is in progress."""
    found = {step.state for step in proposal.steps}
    if not states.IN_PROGRESS.isdisjoint(found):
        return None
    if not states.UNSETTLED.isdisjoint(found):
        return S.UNKNOWN
    if stopper := stopped_by(proposal):
        return stopper.state
    return next((state for state in (S.VERIFIED, S.SIMULATED) if state in found), S.APPLIED)


def _because_of(stopper: Step, state: S) -> Status:
    return Status(state, Code.OTHER_STEP, f"{stopper.name} is {words(stopper.state)}")
