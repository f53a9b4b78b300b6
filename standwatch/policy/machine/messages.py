"""What people are told. Every outcome that needs a person gives a message."""

import textwrap
from collections.abc import Iterator, Mapping

from standwatch.model import ActionState as S
from standwatch.model import Code, Proposal, Step, Terms
from standwatch.policy import approval, naming
from standwatch.policy.machine.consequences import BEFORE_ANY_CALL
from standwatch.policy.machine.transition import Message, Once, Transition
from standwatch.policy.record import Record
from standwatch.policy.runbook import display, progress

_ASKED_AGAIN = (Code.APPROVAL_LAPSED, Code.PLAN_CHANGED, Code.NOT_SHOWN, Code.RETRY)
_LIMITS = (Code.BUDGET, Code.FREEZE, Code.LIMIT)
# In characters, so that a message fits a phone's screen. Its link leads to the rest.
_STEPS, _LINE, _FINDING = 700, 300, 300
_TITLES = {
    S.FAILED: "an action failed",
    S.INEFFECTIVE: "a change did not help",
    S.UNVERIFIED: "a change could not be verified",
    S.ROLLED_BACK: "a change was rolled back",
}


def tell_people(t: Transition) -> None:
    if not t.proposal.simulated:
        endings = (_ending(t.proposal, step) for step in _newly_ended(t))
        news = filter(None, (*_successes(t), *endings, _left_in_place(t), _recurrence(t)))
        t.effects.messages[:0] = filter(None, (_approval(t), *(_signed(t.proposal, each) for each in news)))


def _signed(proposal: Proposal, message: Message) -> Message:
    """Names an outside agent. A message about approval has `why`, which begins with that name."""
    if proposal.proposer is None:
        return message
    return message._replace(body=f"{message.body}\nProposed over MCP by {proposal.proposer}.")


def _label(proposal: Proposal, step: Step) -> str:
    summary = f": {step.plan.summary}" if step.plan and step.type != "wait" else ""
    return naming.clip(naming.heading(proposal, step) + summary, _LINE)


def _newly_ended(t: Transition) -> list[Step]:
    """A fallback that failed is told of only if its whole `try` fails."""
    ids = {step.id for step in t.effects.moved} | {step.id for step in t.before.steps if step.excused}
    return [step for step in t.proposal.steps if step.id in ids and not step.excused]


def _approval(t: Transition) -> Message | None:
    """A request has no body here. It gets one when it is sent, from `request`."""
    proposal, moved = t.proposal, t.effects.moved
    if expired := [step for step in moved if step.state is S.EXPIRED]:
        steps = naming.some([_label(proposal, step) for step in expired], _STEPS, "more steps")
        body = "\n".join([*steps, f"It was not done: {expired[0].reason}.", _why(proposal)])
        return Message("expired", "a proposal expired", body, expired[0])
    if t.effects.lacking:
        return Message("approval", "another approval is needed", "", naming.main_step(proposal))
    if any(step.state is S.AWAITING_APPROVAL for step in moved):
        return Message("approval", "approval needed", "", naming.main_step(proposal), reminds=True)
    return None


def request(proposal: Proposal, terms: Mapping[str, Terms], record: Record) -> str:
    """For a proposal that waits."""
    first, needed = proposal.waiting[0], approval.lacking(proposal, terms)
    if given := dict.fromkeys(each["by"] for step in proposal.waiting for each in proposal.approvals(step)):
        notes = [
            f"Approved by {' and '.join(given)}. It still needs {approval.in_words(needed or [Terms()])}."
        ]
    else:
        notes = [f"Asked because {_reason(first)}."] * bool(
            first.place or proposal.freezes or first.code in _ASKED_AGAIN
        )
        notes += [f"It needs {approval.in_words(needed)}."] * (needed != [Terms()])
    lines = [
        *_waiting_steps(proposal),
        _why(proposal),
        *notes,
        f"Record of {proposal.rule}: {record.describe()}",
    ]
    return naming.without_fingerprint(proposal, "\n".join(lines))


def _why(proposal: Proposal) -> str:
    return f"Why: {naming.clip(proposal.why, _LINE)}"


def _waiting_steps(proposal: Proposal) -> list[str]:
    """If all that does not fit, the steps that are left come first, and then some of what the reads have found."""
    in_runbook = any(step.place for step in proposal.waiting)
    steps = (
        [step for step in proposal.steps if step.result is not S.SKIPPED] if in_runbook else proposal.waiting
    )
    lines = {}
    for step in steps:
        marks = display.marks(step)
        lines[step.id] = (
            display.number(step) + _label(proposal, step) + f" ({'; '.join(marks)})" * bool(marks)
        )
    found = [textwrap.indent(display.finding(step, _FINDING), "    ") for step in steps]
    both = [line for pair in zip(lines.values(), found, strict=True) for line in pair if line]
    if sum(map(len, both)) <= _STEPS + _FINDING:
        return both
    left = [lines[step.id] for step in steps if step.changes or step.state is not S.APPLIED]
    return [*naming.some(left, _STEPS, "more steps"), *_evidence(proposal)]


def _evidence(proposal: Proposal) -> list[str]:
    """What its last two reads have found."""
    reads = [step for step in proposal.steps if step.type != "notify" and display.finding(step, 1)][-2:]
    return [f"Found: {display.finding(step, _FINDING // len(reads))}" for step in reads]


def _reason(step: Step) -> str:
    return naming.clip(step.reason or "", 2 * _LINE)


def _successes(t: Transition) -> Iterator[Message]:
    for step in t.effects.moved:
        if step.state is S.VERIFIED:
            yield Message("verified", "a change helped", f"{_label(t.proposal, step)}\n{_reason(step)}", step)
        elif step.state in (S.APPLIED, S.VERIFYING) and step.changes:
            yield Message("applied", "a change was made", _label(t.proposal, step), step)


def _ending(proposal: Proposal, step: Step) -> Message | None:
    def told(event: str, title: str, advice: str = "", *, repeats: bool = False) -> Message:
        body = "The rollback of " * (step.state is S.ROLLBACK_UNKNOWN) + _label(proposal, step)
        once: Once = "" if not repeats else "a problem" if event == "blocked" else "an hour"
        lines = (body, _reason(step), advice, *_evidence(proposal))
        return Message(event, title, "\n".join(filter(None, lines)), step, once)

    if step.state is S.ROLLBACK_UNKNOWN:
        advice = f"Look at the target. If the change was taken back, run: standwatch settle {step.id} applied"
        return told("unknown", "outcome unknown", f"{advice}\nIf it still stands: failed")
    if step.state is S.UNKNOWN:
        advice = f"Look at the target, then run: standwatch settle {step.id} applied (or failed)"
        return told("unknown", "outcome unknown", advice)
    if step.state is S.INEFFECTIVE and step.code is Code.REVERTED:
        return told("ineffective", "a change was reverted")
    if step.state is S.INEFFECTIVE and step.code in (Code.ROLLBACK_FAILED, Code.TARGET_MOVED):
        advice = f"The change is still in place. To try again, run: standwatch rollback {step.id}"
        return told(
            "ineffective", "a change could not be taken back", advice * (step.code is Code.ROLLBACK_FAILED)
        )
    if step.state is S.STALE and (
        step.code is Code.NO_DATA or (step.approved and step.code is not Code.PROBLEM_GONE)
    ):
        return told("failed", "a change was not made", repeats=not step.approved)
    if step.state is S.BLOCKED and step.code in _LIMITS:
        return told("blocked", "a change was not made", repeats=not step.approved)
    if step.state is S.BLOCKED and step.approved:
        return told("failed", "a change was not made")
    if step.state in _TITLES and (step.code is not Code.BY_PERSON or step.state is S.ROLLED_BACK):
        return told(step.state, _TITLES[step.state], repeats=step.code in BEFORE_ANY_CALL)
    return None


def _left_in_place(t: Transition) -> Message | None:
    known = {step.id for step in t.before.steps if step.left_in_place}
    left = [step for step in reversed(t.proposal.steps) if step.left_in_place]
    stopper = progress.standing(t.proposal).stopper if left else None
    if all(step.id in known or step is stopper or step.code is Code.ROLLBACK_FAILED for step in left):
        return None
    ended = "A fallback failed half way, and another took over."
    if stopper is not None:
        ended = f"It ended early, because {progress.how_it_ended(stopper)}: {_reason(stopper)}"
    heading = "Still in place" + ", in the order in which to take them back" * (len(left) > 1)
    listed = naming.some([_with_undo(t.proposal, step) for step in left], _STEPS)
    return Message("failed", "a change is left in place", "\n".join([ended, f"{heading}:", *listed]), left[0])


def _with_undo(proposal: Proposal, step: Step) -> str:
    undoable = step.plan is not None and step.plan.undo is not None
    return _label(proposal, step) + f" (to take it back: standwatch rollback {step.id})" * undoable


def _recurrence(t: Transition) -> Message | None:
    for event, _, step, reason in t.effects.audit:
        if event == "recurred" and step is not None:
            advice = "The cooldown holds back another try, so it needs a person."
            body = f"{_label(t.proposal, step)}\n{reason}\n{advice}"
            return Message("ineffective", "a problem came back", body, step)
    return None
