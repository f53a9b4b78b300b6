"""What people are told. Every outcome that needs a person gives a message."""

import textwrap
from collections.abc import Iterator

from standwatch.fields import format_duration
from standwatch.model import ActionState as S
from standwatch.model import Code, Step
from standwatch.policy.machine.consequences import BEFORE_ANY_CALL
from standwatch.policy.machine.transition import Message, Transition, label
from standwatch.policy.runbook import display, progress

_ASKED_AGAIN = (Code.APPROVAL_LAPSED, Code.PLAN_CHANGED, Code.NOT_SHOWN, Code.RETRY)
_FINDING = 300  # characters, so that the steps after it fit into a chat message
_TITLES = {
    S.FAILED: "an action failed",
    S.INEFFECTIVE: "a change did not help",
    S.UNVERIFIED: "a change could not be verified",
    S.ROLLED_BACK: "a change was rolled back",
}


def tell_people(t: Transition) -> None:
    if not t.proposal.simulated:
        found = (_approval(t), *map(_ending, _newly_ended(t)), _left_in_place(t), _recurrence(t))
        t.effects.messages[:0] = filter(None, found)


def _newly_ended(t: Transition) -> list[Step]:
    """A fallback that failed is told of only if its whole `try` fails."""
    ids = {step.id for step in t.effects.moved} | {step.id for step in t.before.steps if step.excused}
    return [step for step in t.proposal.steps if step.id in ids and not step.excused]


def _approval(t: Transition) -> Message | None:
    proposal, moved = t.proposal, t.effects.moved
    if expired := [step for step in moved if step.state is S.EXPIRED]:
        lines = [*map(label, expired), f"It was not done: {expired[0].reason}.", f"Why: {proposal.why}"]
        return Message("expired", "a proposal expired", "\n".join(lines))
    if asked := [step for step in moved if step.state is S.AWAITING_APPROVAL]:
        lines = [
            *(_runbook_lines(t) if any(step.place for step in asked) else map(label, asked)),
            f"Why: {proposal.why}",
            *(
                [f"Asked because {asked[0].reason}."]
                if asked[0].place or asked[0].code in _ASKED_AGAIN
                else []
            ),
            f"Record of {proposal.rule}: {t.record.describe()}",
            f"Expires in {format_duration((proposal.expires_at or t.now) - t.now)}.",
        ]
        return Message("approval", "approval needed", "\n".join(lines))
    return None


def _runbook_lines(t: Transition) -> Iterator[str]:
    for step in t.proposal.steps:
        marks = display.marks(step)
        yield f"{display.number(step)}{label(step)}" + (f" ({'; '.join(marks)})" if marks else "")
        if found := display.finding(step, _FINDING):
            yield textwrap.indent(found, "    ")


def _ending(step: Step) -> Message | None:
    body = f"{label(step)}\n{step.reason}"
    if step.state is S.ROLLBACK_UNKNOWN:
        advice = f"Look at the target. If the change was taken back, run: standwatch settle {step.id} applied"
        return Message(
            "unknown", "outcome unknown", f"The rollback of {body}\n{advice}\nIf it still stands: failed"
        )
    if step.state is S.UNKNOWN:
        advice = f"Look at the target, then run: standwatch settle {step.id} applied (or failed)"
        return Message("unknown", "outcome unknown", f"{body}\n{advice}")
    if step.state is S.INEFFECTIVE and step.code in (Code.ROLLBACK_FAILED, Code.TARGET_MOVED):
        advice = f"\nThe change is still in place. To try again, run: standwatch rollback {step.id}"
        return Message(
            "ineffective",
            "a change could not be taken back",
            body + advice * (step.code is Code.ROLLBACK_FAILED),
        )
    if step.state is S.STALE and (
        step.code is Code.NO_DATA or (step.approved and step.code is not Code.PROBLEM_GONE)
    ):
        return Message("failed", "a change was not made", body, once=not step.approved)
    if step.state is S.BLOCKED and (step.approved or (step.place and step.code is Code.LIMIT)):
        return Message("failed", "a change was not made", body, once=not step.approved)
    if step.state in _TITLES and (step.code is not Code.BY_PERSON or step.state is S.ROLLED_BACK):
        return Message(step.state, _TITLES[step.state], body, once=step.code in BEFORE_ANY_CALL)
    return None


def _left_in_place(t: Transition) -> Message | None:
    known = {step.id for step in t.before.steps if step.left_in_place}
    left = [step for step in reversed(t.proposal.steps) if step.left_in_place]
    stopper = progress.standing(t.proposal).stopper if left else None
    if all(step.id in known or step is stopper or step.code is Code.ROLLBACK_FAILED for step in left):
        return None
    ended = "A fallback failed half way, and another took over."
    if stopper is not None:
        ended = f"It ended early, because {progress.how_it_ended(stopper)}: {stopper.reason}"
    heading = "Still in place" + ", in the order in which to take them back" * (len(left) > 1)
    return Message(
        "failed", "a change is left in place", "\n".join([ended, f"{heading}:", *map(_with_undo, left)])
    )


def _with_undo(step: Step) -> str:
    undoable = step.plan is not None and step.plan.undo is not None
    return label(step) + f" (to take it back: standwatch rollback {step.id})" * undoable


def _recurrence(t: Transition) -> Message | None:
    for event, _, step, reason in t.effects.audit:
        if event == "recurred" and step is not None:
            advice = "The cooldown holds back another try, so it needs a person."
            return Message("ineffective", "a problem came back", f"{label(step)}\n{reason}\n{advice}")
    return None
