"""The stages for what a person, the clock or a recovery does to a proposal."""

from dataclasses import replace

from standwatch.model import ActionState as S
from standwatch.model import Code, Status, Terms
from standwatch.policy import approval, states
from standwatch.policy.machine import after_change, events
from standwatch.policy.machine.transition import Transition
from standwatch.spec import secrets

_TAKEN_BACK = ((S.APPLIED, S.VERIFYING), (S.VERIFIED, S.VERIFYING))
_TO_APPLY = 60.0  # an approval given at the last moment is still good for this many seconds


def decide(t: Transition, event: events.Decided) -> None:
    """An approval counts for each step whose terms admit the person. All go ahead once each has enough."""
    terms = {step.id: event.terms.get(step.id, Terms()) for step in t.proposal.waiting}
    covered = [
        step
        for step in t.proposal.waiting
        if not event.approve
        or approval.would_count(t.proposal, step, terms[step.id], event.by, event.groups, event.accounts)
    ]
    if not covered:
        return
    named = sorted({name for each in terms.values() for name in each.by}.intersection(event.groups))
    given = {"by": event.by, "at": t.now, "approve": event.approve, "reason": secrets.mask(event.reason)}
    given |= {
        "groups": named,
        "accounts": sorted(event.accounts),
        "plans": {each.id: each.plan_hash for each in covered},
    }
    earlier = t.proposal.decisions
    t.set(decisions=(*earlier, given))
    if not event.approve:
        for step in covered:
            t.move(
                step, Status(S.REJECTED, Code.BY_PERSON, event.reason or f"rejected by {event.by}"), event.by
            )
        return
    t.effects.lacking = approval.lacking(t.proposal, terms)
    for step in t.proposal.waiting:
        if step in covered:
            t.audit("approved", event.by, step, event.reason)
        if not t.effects.lacking:
            t.move(step, Status(S.PENDING), approved=True)
        elif step in covered:
            have, own = len(approval.approvers(t.proposal, step, terms[step.id])), terms[step.id]
            t.update(step, reason=f"{have} of {max(own.people, have)} approvals")
    if not t.effects.lacking:
        t.set(
            expires_at=max(t.proposal.expires_at or 0, t.now + _TO_APPLY),
            decisions=(*earlier, given | {"enough": True}),
        )
        if not any(each.get("enough") for each in earlier):  # once, if it asks again
            t.effects.record = replace(t.record, approved=t.record.approved + 1)


def expire(t: Transition, event: events.Expired) -> None:
    if (t.proposal.expires_at or 0) > t.now:
        return
    if t.proposal.waits_in_vain:
        t.move(
            t.proposal.waiting[0], Status(S.STALE, Code.PROBLEM_GONE, "the problem went while this waited")
        )
        return
    for step in t.proposal.waiting:
        t.move(step, Status(S.EXPIRED, Code.NOT_APPROVED, "nobody approved it in time"))


def drop_if_waiting(t: Transition, event: events.AlertEnded) -> None:
    """A rule's proposal would stay, for its problem's return. This one would block its target for every other alert."""
    if t.proposal.waiting and t.proposal.waits_on_problem:
        t.move(t.proposal.waiting[0], Status(S.STALE, Code.PROBLEM_GONE, "the alert has resolved"))


def cancel(t: Transition, event: events.Cancelled) -> None:
    """A call that is under way finishes, and is verified."""
    for step in t.steps(*states.NOT_STARTED, S.WAITING):
        t.move(
            step, Status(S.CANCELLED, Code.BY_PERSON, event.reason or f"cancelled by {event.by}"), event.by
        )


def settle(t: Transition, event: events.Settled) -> None:
    reason = f"settled by {event.by}" + (f": {event.reason}" if event.reason else "")
    if t.step.state is S.UNKNOWN and event.landed and event.spec and t.step.place:
        return after_change.verify_or_end(t, event.spec, Status(S.APPLIED, Code.BY_PERSON, reason), event.by)
    if t.step.state is S.UNKNOWN:
        result = Status(S.APPLIED if event.landed else S.FAILED, Code.BY_PERSON, reason)
    elif event.landed:
        result = Status(S.ROLLED_BACK, Code.BY_PERSON, reason)
    else:
        result = Status(S.INEFFECTIVE, Code.ROLLBACK_FAILED, reason)
    return t.move(t.step, result, event.by)


def roll_back_on_request(t: Transition, event: events.RollbackAsked) -> None:
    if (step := t.step).left_in_place and step.plan and step.plan.undo is not None:
        reason = f"{event.by} asked for the rollback" + (f": {event.reason}" if event.reason else "")
        taken_back = step.taken_back or step.result in states.SUCCEEDED
        t.move(step, Status(S.ROLLBACK_PENDING, Code.BY_PERSON, reason), event.by, taken_back=taken_back)


def keep(t: Transition, event: events.Kept) -> None:
    t.audit("kept", event.by, t.update(t.step, kept_by=event.by), event.reason)


def note_retry(t: Transition, event: events.Retried) -> None:
    t.set(retried_in=event.run_id)
    t.audit("retried", event.by, t.proposal.step(event.step), event.reason)
    _forbid_undo(t)  # the retry builds on the steps that stand
    for step in t.proposal.steps:
        if step.id in event.carried:
            t.update(step, left_in_place=False)


def abandon(t: Transition, event: events.Abandoned) -> None:
    ends = dict.fromkeys((*states.NOT_STARTED, S.WAITING), S.FAILED) | {
        S.APPLYING: S.UNKNOWN,
        S.ROLLING_BACK: S.ROLLBACK_UNKNOWN,
    }
    for step in t.steps(*ends):
        t.move(step, Status(ends[step.state] if step.sent else S.FAILED, Code.INTERNAL_ERROR, event.reason))
    for step in t.steps(S.ROLLBACK_PENDING):
        t.move(step, Status(S.INEFFECTIVE, Code.ROLLBACK_FAILED, event.reason))


def distrust(t: Transition, event: events.Restored) -> None:
    """Anything that was open may have been done since the backup, so nothing goes on without a person."""
    _forbid_undo(t)
    if t.steps(*states.NOT_STARTED):
        t.set(why=f"{t.proposal.why} ({event.warning})")  # every form of the approval shows `why`
        for step in (each for each in t.proposal.waiting if t.proposal.approvals(each)):
            t.update(step, code=Code.RESTORED, reason="a restore has withdrawn its earlier approvals")
        t.withdraw_approval()
    for step in t.steps(S.APPLYING, S.ROLLBACK_PENDING, S.ROLLING_BACK):
        if step.changes:
            unknown = S.UNKNOWN if step.state is S.APPLYING else S.ROLLBACK_UNKNOWN
            t.move(step, Status(unknown, Code.RESTORED, event.warning))
    for step in t.steps(S.VERIFYING):  # or it might be rolled back a second time
        reason = "restored from a backup, so what followed it is not known"
        t.move(step, Status(S.UNVERIFIED, Code.RESTORED, reason))


def conclude(t: Transition, event: events.Concluded) -> Status:
    return event.result


def follow_recording(t: Transition, event: events.Recorded) -> None:
    """The audit trail has only the public states, so the rest is inferred from the move."""
    step, move = t.step, (t.step.state, event.result.state)
    if event.result.state is S.FAILED and step.state is S.PENDING:
        event = replace(event, result=Status(S.FAILED, Code.PLAN_FAILED))
    approved = step.approved or move == (S.AWAITING_APPROVAL, S.PENDING)
    t.move(step, event.result, approved=approved, taken_back=step.taken_back or move in _TAKEN_BACK)


def _forbid_undo(t: Transition) -> None:
    if t.proposal.runbook is not None:
        t.set(runbook=t.proposal.runbook.rebuilt(lambda node: replace(node, undo=False)))
