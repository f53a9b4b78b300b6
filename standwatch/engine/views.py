"""Runs and actions as JSON: for the API, the CLI, the run files and a model's memory."""

from collections import Counter
from collections.abc import Mapping, Sequence

from standwatch.model import ActionState as S
from standwatch.model import Code, Json, Plan, Proposal, RunStatus, Step, digest
from standwatch.policy import naming, outcomes, states
from standwatch.policy.runbook import display, retrying
from standwatch.store import proposals, readings
from standwatch.store.tables import Run
from standwatch.store.transaction import Tx

_DEFAULTS: dict[str, dict[str, Json]] = {
    "observe": {"data_sources": []},
    "decide": {"decision": None, "confidence": None, "reasoning": None},
}


def run_view(tx: Tx, run: Run, prefect_ui_url: str) -> dict[str, Json]:
    return run_views(tx, [run], prefect_ui_url)[0]


def run_views(tx: Tx, shown: Sequence[Run], prefect_ui_url: str) -> list[dict[str, Json]]:
    ids = [run.id for run in shown]
    found, payloads = proposals.by_run(tx, ids), readings.payloads(tx, ids)
    return [_run_view(run, found[run.id], payloads.get(run.id), prefect_ui_url) for run in shown]


def _run_view(run: Run, found: Sequence[Proposal], payload: Json, prefect_ui_url: str) -> dict[str, Json]:
    counts = Counter(step.state.public for each in found for step in each.steps)
    left = sum(step.left_in_place for each in found for step in each.steps)
    failed = any(states.fails_its_run(step) for each in found for step in each.steps)
    return {
        "id": run.id,
        "agent": run.agent,
        "status": run.status,
        "result": result(run, counts, left),
        "trigger": run.trigger,
        "by": run.by,
        "payload": payload or {},
        "ts": run.created,
        "finished": run.finished,
        "flow_run_id": run.flow_run_id,
        "flow_run_url": run.flow_run_id and f"{prefect_ui_url}/v2/runs/flow-run/{run.flow_run_id}",
        "stages": {
            "observe": _stage(run, "observe"),
            "decide": _stage(run, "decide"),
            "act": act_stage(run, counts, failed),
        },
        "actions": [view for each in found for view in action_views(each)],
        "plan_hash": plan_hash(*found),
        "report": run.report,
        "continued_in": run.continued_in,
    }


def action_views(proposal: Proposal) -> list[dict[str, Json]]:
    can_retry = {step.id for step in retrying.starting_points(proposal)}
    return [_action_view(proposal, step) | {"can_retry": step.id in can_retry} for step in proposal.steps]


def action_view(proposal: Proposal, step: Step) -> dict[str, Json]:
    return _action_view(proposal, step) | {"can_retry": step in retrying.starting_points(proposal)}


def _action_view(proposal: Proposal, step: Step) -> dict[str, Json]:
    plan, gone = step.plan or Plan(""), proposal.waits_in_vain and step.state is S.AWAITING_APPROVAL
    return {
        "id": step.id,
        "proposal_id": proposal.id,
        "unit": proposal.id,  # the released name of `proposal_id`
        "incident_id": proposal.incident,
        "run_id": proposal.run_id,
        "agent": proposal.agent,
        "name": step.name,
        "type": step.type,
        "rule": proposal.rule,
        "key": proposal.key,
        "target": step.target,
        "target_name": naming.target(proposal, step),
        "summary": plan.summary or ("runs only if a step fails" if step.is_rollback else ""),
        "state": step.state.public,
        "outcome": outcomes.of(step),
        "code": Code.PROBLEM_GONE if gone else step.code,
        "reason": "the problem has gone, so this needs nobody unless it comes back" if gone else step.reason,
        "why": proposal.why,
        "source": proposal.source,
        "sender": proposal.sender,
        "proposer": proposal.proposer,
        "params": proposal.params,
        "before": plan.before,
        "after": plan.after,
        "amount": plan.amount,
        "can_undo": plan.undo is not None,
        "left_in_place": step.left_in_place,
        "kept_by": step.kept_by,
        "plan_hash": step.plan_hash,
        "approvals": proposal.approvals(step),
        "approvers": proposal.terms_of(step).people,
        "approve_by": list(proposal.terms_of(step).by),
        "expires_at": proposal.expires_at if step.state is S.AWAITING_APPROVAL else None,
        "receipt": step.receipt,
        "output": (step.receipt or {}).get("output"),
        "verification": step.verification,
        "runbook": _place_view(proposal, step),
        "retry_of": proposal.retry_of,
        "retried_in": proposal.retried_in,
        "ts": proposal.created,
        "sent_at": step.spent_at,
        "updated": step.updated,
    }


def _place_view(proposal: Proposal, step: Step) -> dict[str, Json] | None:
    if (place := step.place) is None:
        return None
    return {
        "name": place.runbook,
        "title": naming.title(proposal),
        "number": place.number,
        "role": place.role,
        "item": place.item,
        "changes": step.changes,
        "conditions": display.conditions(step),
        "excused": step.excused,
        "wait_until": step.check_at if step.state is S.WAITING else None,
    }


def plan_hash(*found: Proposal) -> str | None:
    """One hash for all that a decision on these proposals would cover."""
    hashes = [step.plan_hash for each in found for step in each.waiting if step.plan_hash]
    return digest(hashes) if len(hashes) > 1 else next(iter(hashes), None)


def result(run: Run, counts: Mapping[S, int], left_in_place: int) -> str:
    if waiting := counts.get(S.AWAITING_APPROVAL):
        return "1 action waits for approval" if waiting == 1 else f"{waiting} actions wait for approval"
    if run.status not in states.FINISHED_RUN:
        return "verifying" if counts.get(S.VERIFYING) else run.status.value
    told = [stage["reason"] for stage in run.stages.values() if stage["status"] == "failed"]
    told += [f"cancelled by {run.cancelled_by}"] if run.cancelled_by else []
    if _simulated(run) and not told and run.status is RunStatus.COMPLETED:
        return "simulated"
    told += [f"{n} action{'s' * (n > 1)} {state.replace('_', ' ')}" for state, n in sorted(counts.items())]
    if left_in_place:
        told.append(
            "1 change is still in place"
            if left_in_place == 1
            else f"{left_in_place} changes are still in place"
        )
    if (limit := (run.report or {}).get("budget_limit") or "").endswith("_per_day"):
        told.append(f"the model is out of budget ({limit})")
    return "; ".join(told) or "no action needed"


def act_stage(run: Run, counts: Mapping[S, int], failed: bool) -> dict[str, Json]:
    if "act" in run.stages:
        return dict(run.stages["act"])
    if "decide" not in run.stages:
        return _stage(run, "act")
    if _simulated(run):
        return {"status": "skipped", "reason": "simulation mode: nothing is applied"}
    if not counts:
        return {"status": "skipped", "reason": "nothing to do"}
    return {"status": states.run_status(counts.keys(), cancelled=False, failed=failed).value}


def _simulated(run: Run) -> bool:
    return bool(run.stages.get("decide", {}).get("simulated"))


def _stage(run: Run, name: str) -> dict[str, Json]:
    if name in run.stages:
        stage = run.stages[name]
    elif run.status in states.FINISHED_RUN:
        stage = {
            "status": "skipped",
            "reason": f"the run was {'cancelled' if run.cancelled_by else 'ended'} first",
        }
    else:
        under_way = name == next(each for each in ("observe", "decide", "act") if each not in run.stages)
        stage = {"status": "running" if under_way and run.status is RunStatus.RUNNING else "pending"}
    return {**_DEFAULTS.get(name, {}), **stage}
