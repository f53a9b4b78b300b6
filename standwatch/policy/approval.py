"""Whether an action waits for a person."""

from collections.abc import Mapping

from standwatch.model import Json, Plan, Proposal
from standwatch.policy.record import Record
from standwatch.spec.document import ActionBlock, ApprovalWhen, Safety
from standwatch.spec.expressions import ExpressionError, compiled


def reason_to_wait(
    block: ActionBlock,
    safety: Safety,
    proposal: Proposal,
    *,
    record: Record,
    edition: str,
    plan: Plan | None,
    target: str,
    scope: Mapping[str, Json],
) -> str | None:
    """None if the action may go ahead alone. Without a plan, a condition on the plan cannot be evaluated."""
    approval, manual = block.approval, safety.mode == "manual"
    if safety.approval_required:
        return "every action of this agent needs approval"
    if manual and proposal.by_model:
        return "in manual mode, a model's proposal needs approval"
    if approval == "required":
        return "this action always needs approval"
    if approval == "none":
        return None
    if approval == "earned":
        if record.has_earned(edition, safety.earn_after):
            return None
        done = record.in_edition(edition).good_in_a_row
        return f"the rule has {done} of the {safety.earn_after} approved and verified actions it needs to act alone"
    if manual:
        return "the agent is in manual mode"
    if isinstance(approval, ApprovalWhen):
        known = {} if plan is None else {"before": plan.before, "after": plan.after, "amount": plan.amount}
        facts = {key: value for key, value in known.items() if value is not None} | {"target": target}
        try:
            return (
                f"{approval.when} holds" if compiled(approval.when).holds({**scope, "plan": facts}) else None
            )
        except ExpressionError as error:
            return f"cannot evaluate {error}"
    return None
