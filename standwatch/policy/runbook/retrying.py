"""Makes the proposal with which a person tries a failed one again, from one of its steps."""

import uuid
from dataclasses import replace

from standwatch.model import ActionState as S
from standwatch.model import Code, Json, Node, Proposal, Step
from standwatch.policy import states
from standwatch.policy.runbook import drafting, progress
from standwatch.spec.runbooks import steps_in
from standwatch.spec.spec import Spec


def starting_points(proposal: Proposal) -> list[Step]:
    """The steps from which it can be tried again. The last is the one at which it stopped."""
    if proposal.outcome is None or proposal.simulated or proposal.retried_in:
        return []
    stopper = progress.standing(proposal).stopper
    if (
        stopper is None
        or stopper.code is Code.PROBLEM_GONE
        or any(s.state in states.OPEN for s in proposal.steps)
    ):
        return []
    ordinary = [step for step in proposal.steps if not step.on_failure]
    bad = [step for step in ordinary if step.state in states.WENT_BADLY and not step.excused]
    if not (bad or proposal.retry_of or any(step.left_in_place for step in ordinary)):
        return []
    return [*(step for step in bad if not step.taken_back and step is not stopper), stopper]


def still_fits(proposal: Proposal, then: Spec, now: Spec) -> bool:
    """Whether the spec has the same steps as it had. Their keys may have been edited, as to mend the failure."""
    if not (proposal.by_model or proposal.rule in now.rules):
        return False
    listed = set(now.offered) if proposal.proposer else now.proposable
    if not set(proposal.actions) <= (listed if proposal.by_model else {*now.actions, *now.runbooks}):
        return False
    packages = {step.action for step in proposal.steps if step.workflow_step is not None}

    def shape(spec: Spec, name: str) -> Json:
        if name in spec.actions:
            return spec.actions[name].block.keys if name in packages else spec.actions[name].block.type
        return [(place, step.do, step.each is None) for place, step in steps_in(name, spec.runbooks[name])]

    before, after = (
        {n: shape(spec, n) for n in spec.reached_from(*proposal.actions)} for spec in (then, now)
    )
    return before == after


def again(spec: Spec, failed: Proposal, start: Step, run_id: str, now: float) -> Proposal:
    """What stands from before `start` is carried over with its output. What was taken back is done again."""
    steps = failed.steps
    first = next(index for index, step in enumerate(steps) if _is_undone(step) or step.id == start.id)
    ids = {step.id: str(uuid.uuid4()) for step in steps}

    def renewed(index: int, old: Step) -> Step:
        kept = {name: getattr(old, name) for name in ("workflow_step", "must_wait", "on_failure", "place")}
        changes = old.changes if old.workflow_step is not None else spec.actions[old.action].changes
        new = Step(ids[old.id], old.action, old.name, old.type, old.target, changes, **kept)
        state = S.APPLIED if old.taken_back and not _is_undone(old) else old.result
        # An item that ran beside the one that failed may come after it, and a step that cannot be undone stands.
        stands = state in states.SUCCEEDED and (old.changes or index < first)
        passed = index < first and (old.carried or progress.had_its_turn(old))
        if (stands or passed) and not old.on_failure:
            reason = f"it is {state.replace('_', ' ')} in the run {failed.run_id}"
            reason = (old.reason or reason) if old.code is Code.DONE_BEFORE else reason
            return replace(
                new, code=Code.DONE_BEFORE, reason=reason, carried=state, plan=old.plan, receipt=old.receipt
            )
        if index < first and old.code is Code.NOT_NEEDED and not old.on_failure:
            return replace(new, code=Code.DONE_BEFORE, reason=old.reason)
        return replace(
            new, undecided="arguments" if old.workflow_step is None else "when" if old.place else ""
        )

    def renamed(node: Node) -> Node:
        undo = spec.runbooks[node.name].undo if node.kind == "runbook" else node.undo
        return replace(node, step=ids.get(node.step, ""), undo=undo)

    asked = Proposal(
        failed.rule,
        failed.key,
        failed.actions,
        failed.why,
        failed.source,
        failed.observation,
        failed.params,
        failed.sender,
        failed.reading,
    )
    asked = asked.replace(proposer=failed.proposer, incident=failed.incident, alert=failed.alert)
    return replace(
        drafting.outline(spec, asked, now, run_id),
        id=str(uuid.uuid4()) if failed.runbook else ids[start.id],
        steps=tuple(renewed(index, step) for index, step in enumerate(steps)),
        runbook=failed.runbook and failed.runbook.rebuilt(renamed),
        retry_of=failed.run_id,
    )


def _is_undone(step: Step) -> bool:
    return step.taken_back and step.code is not Code.ROLLBACK_FAILED
