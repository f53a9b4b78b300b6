"""The stages from the end of a step's call to its verdict, and to its rollback."""

from standwatch.fields import format_duration
from standwatch.model import ActionState as S
from standwatch.model import Code, Node, Status
from standwatch.policy import evidence, guards, rules
from standwatch.policy.guards import Candidate
from standwatch.policy.machine import asking
from standwatch.policy.machine.events import Called, Checked, Recurred, RollbackCalled, RollbackDue, Waited
from standwatch.policy.machine.transition import ENGINE, HOLD, Hold, Transition
from standwatch.spec import secrets
from standwatch.spec.document import Verify
from standwatch.spec.runbooks import WAIT
from standwatch.spec.spec import Spec

_ALERT_EVERY = 1.0  # seconds between looks at an alert, which cost no outside call


def allow_later_steps_its_time(t: Transition, event: Called) -> None:
    """Not before its call has ended, so that a step which starts over after a crash gains no time."""
    if t.proposal.runbook is not None and t.step.action != WAIT and event.result.state is not S.PENDING:
        block = event.spec.actions[t.step.action].block
        call = block.timeout * (block.retries + 1) if t.step.workflow_step is None else event.longest
        verification = block.verify.within + block.verify.hold if block.verify else 0
        asking.extend_approval(t, event.spec, call + verification)


def keep_receipt(t: Transition, event: Called) -> Status | None:
    if event.result.state is not S.APPLIED:
        return event.result
    t.update(t.step, receipt=event.receipt)
    return None


def start_waiting(t: Transition, event: Called) -> Hold | None:
    if t.step.action != WAIT:
        return None
    seconds = event.spec.runbook_steps[_around(t)[-1].origin].block.wait or 0
    asking.extend_approval(t, event.spec, seconds)
    t.move(t.step, Status(S.WAITING), check_at=t.now + seconds, receipt=None)
    return HOLD


def end_waiting(t: Transition, event: Waited) -> Status:
    return Status(S.APPLIED)


def start_verification(t: Transition, event: Called) -> None:
    verify_or_end(t, event.spec, event.result)


def verify_or_end(t: Transition, spec: Spec, applied: Status, actor: str = ENGINE) -> None:
    """For a change that has landed. A workflow package is verified once, after its last step."""
    step, proposal = t.step, t.proposal
    verify = spec.actions[step.action].block.verify if step.action in spec.actions else None
    if verify is None or (step.workflow_step is not None and step.id != _around(t)[-2].parts[-1].step):
        return t.move(step, applied, actor)
    source = evidence.source_to_verify(spec, verify, proposal)
    if source is None and not (proposal.observation.alert and evidence.goes_by_signals(spec, proposal)):
        reason = "applied, but `verify` needs a source and a condition here"
        return t.move(step, Status(S.UNVERIFIED, Code.NO_DATA, reason), actor)
    progress = {
        "source": source,
        "deadline": t.now + verify.within,
        "good_since": None,
        "last": None,
        "looked": t.now,
    }
    check_at = _next_look(spec, verify, source, t.now + verify.within, t.now)
    return t.move(step, applied._replace(state=S.VERIFYING), actor, verification=progress, check_at=check_at)


def keep_finding(t: Transition, event: Checked) -> Hold | None:
    """Holds until a verdict is due. A good spell that began in time may finish after the deadline."""
    verify, progress, good = _verify_of(t, event.spec), t.step.verification, event.finding.verdict == "good"
    since = (t.now if progress["good_since"] is None else progress["good_since"]) if good else None
    seen = {"good_since": since, "last": secrets.mask(event.finding.detail), "looked": t.now}
    t.update(
        t.step,
        verification=progress | seen | dict(event.outage),
        check_at=_next_look(event.spec, verify, progress["source"], progress["deadline"], t.now),
    )
    deadline = max(progress["deadline"], event.outage.get("not_before", 0))
    due = t.now >= deadline if since is None else t.now - since >= verify.hold
    return None if due or event.finding.verdict == "reverted" else HOLD


def give_verdict(t: Transition, event: Checked) -> Status:
    verify, finding = _verify_of(t, event.spec), event.finding
    if finding.verdict == "good":
        return Status(S.VERIFIED, None, finding.detail)
    if finding.verdict == "reverted":  # there is nothing left to roll back
        return Status(S.INEFFECTIVE, Code.REVERTED, f"the change no longer stands: {finding.detail}")
    reason = f"after {format_duration(verify.within)}, {finding.detail}"
    if finding.verdict == "no data":
        return Status(S.UNVERIFIED, Code.NO_DATA, reason)
    rolls_back = verify.rollback or (t.step.workflow_step is not None and _around(t)[-2].undo)
    if rolls_back and event.has_undo:
        return Status(S.ROLLBACK_PENDING, Code.PROBLEM_REMAINS, reason)
    note = ". It has no undo" if rolls_back and t.step.workflow_step is None else ""
    return Status(S.INEFFECTIVE, Code.PROBLEM_REMAINS, reason + note)


def withdraw_verdict(t: Transition, event: Recurred) -> None:
    """The step stays verified, as it was then, but its rule loses the credit."""
    step = next(reversed(t.steps(S.VERIFIED)), None)
    if (
        step
        and t.proposal.outcome is S.VERIFIED
        and evidence.has_recurred(event.spec, t.proposal, step, event.later, event.contradicted)
    ):
        seen = rules.title(event.later.observation)[:200]
        reason = f"the problem came back {format_duration(max(t.now - step.updated, 1))} after it was verified: {seen}"
        t.audit("recurred", ENGINE, t.update(step, code=Code.RECURRED, reason=secrets.mask(reason)), reason)


def halt_allows_rollback(t: Transition, event: RollbackDue) -> Status | None:
    stop = guards.check(Candidate.of(t.proposal, t.step), event.current, t.ledger, t.now)
    return stop and _not_rolled_back(t, stop)


def store_rollback_intent(t: Transition, event: RollbackDue) -> None:
    if not event.busy:
        t.move(t.step, Status(S.ROLLING_BACK, t.step.code, t.step.reason), busy_until=t.now + event.longest)


def end_rollback(t: Transition, event: RollbackCalled) -> Status:
    step, result = t.step, event.result
    if result.state is S.APPLIED:
        if event.receipt:
            t.update(step, receipt={**(step.receipt or {}), "undo": event.receipt})
        return Status(S.ROLLED_BACK, step.code, step.reason)
    if result.state is S.UNKNOWN:
        reason = f"{step.reason}. The rollback may not have landed: {result.reason}"
        return Status(S.ROLLBACK_UNKNOWN, result.code, reason)
    return _not_rolled_back(t, result)


def _not_rolled_back(t: Transition, cause: Status) -> Status:
    """If someone has changed the target since, our change is no longer what is in place."""
    code = Code.TARGET_MOVED if cause.state is S.STALE else Code.ROLLBACK_FAILED
    return Status(S.INEFFECTIVE, code, f"{t.step.reason}. Not rolled back: {cause.reason}")


def _around(t: Transition) -> tuple[Node, ...]:
    """The nodes from the runbook's top down to the step."""
    assert t.proposal.runbook is not None
    return next(path for path in t.proposal.runbook.paths() if path[-1].step == t.step.id)


def _verify_of(t: Transition, spec: Spec) -> Verify:
    return spec.actions[t.step.action].block.verify or Verify()


def _next_look(spec: Spec, verify: Verify, source: str | None, deadline: float, now: float) -> float:
    later = now + (verify.every if source or spec.alertmanager else min(verify.every, _ALERT_EVERY))
    return min(later, deadline) if now < deadline else later
