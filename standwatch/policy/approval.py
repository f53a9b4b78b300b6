"""Whether a step waits for a person."""

from standwatch.model import ActionState, Code, Plan, Proposal, Status, Step
from standwatch.policy import rules
from standwatch.policy.record import Record
from standwatch.policy.runbook.scope import scope_of
from standwatch.spec.document import ApprovalWhen
from standwatch.spec.expressions import ExpressionError, compiled
from standwatch.spec.spec import Spec


def is_exempt(spec: Spec, step: Step) -> bool:
    """In a runbook a notification never waits by itself, and a read only if the spec says so of it or of all."""
    if step.place is None or step.changes:
        return False
    approval = spec.actions[step.action].block.approval
    insists = spec.safety.approval_required or approval == "required" or isinstance(approval, ApprovalWhen)
    return step.type in ("notify", "wait") or not insists


def reason_to_wait(
    spec: Spec,
    proposal: Proposal,
    step: Step,
    plan: Plan | None,
    record: Record,
    sources: rules.Sources,
    now: float,
) -> Status | None:
    """None if the step may go ahead alone. Without a plan, a condition on the plan cannot be evaluated."""
    safety = spec.safety
    approval, manual = spec.actions[step.action].block.approval, safety.mode == "manual"
    if proposal.retry_of and step.changes:
        return wait(Code.RETRY, "a retry is approved anew")
    if step.must_wait:
        return wait(Code.APPROVAL_REQUIRED, "the workflow package asks for approval")
    if safety.approval_required:
        return wait(Code.APPROVAL_REQUIRED, "every action of this agent needs approval")
    if manual and proposal.by_model:
        return wait(Code.MANUAL_MODE, "in manual mode, a model's proposal needs approval")
    if approval == "required":
        return wait(Code.APPROVAL_REQUIRED, "this action always needs approval")
    if approval == "none" or (
        approval == "earned" and record.has_earned(proposal.edition, safety.earn_after)
    ):
        return None
    if approval == "earned":
        progress = f"{record.in_edition(proposal.edition).good_in_a_row} of the {safety.earn_after}"
        return wait(
            Code.NOT_EARNED, f"the rule has {progress} approved and verified actions it needs to act alone"
        )
    if manual:
        return wait(Code.MANUAL_MODE, "the agent is in manual mode")
    if isinstance(approval, ApprovalWhen):
        known = {} if plan is None else {"before": plan.before, "after": plan.after, "amount": plan.amount}
        facts = {key: value for key, value in known.items() if value is not None} | {"target": step.target}
        try:
            if compiled(approval.when).holds(
                scope_of(spec, proposal, step, sources) | {"plan": facts, "now": now}
            ):
                return wait(Code.APPROVAL_CONDITION, f"{approval.when} holds")
        except ExpressionError as error:
            return wait(Code.APPROVAL_CONDITION, f"cannot evaluate {error}")
    return None


def wait(code: Code, reason: str) -> Status:
    return Status(ActionState.AWAITING_APPROVAL, code, reason)
