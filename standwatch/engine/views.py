"""Runs and actions as JSON: for the API, the CLI, the run files and a model's memory."""

from collections import Counter
from collections.abc import Mapping, Sequence

from standwatch.engine.terms import Terms
from standwatch.model import ActionState as S
from standwatch.model import Json, RunStatus, digest
from standwatch.policy import states
from standwatch.store import actions, readings
from standwatch.store.tables import Run, StoredAction
from standwatch.store.transaction import Tx

_DEFAULTS: dict[str, dict[str, Json]] = {
    "observe": {"data_sources": []},
    "decide": {"decision": None, "confidence": None, "reasoning": None},
}


def run_view(tx: Tx, run: Run, prefect_ui_url: str) -> dict[str, Json]:
    found = actions.of_run(tx, run.id)
    counts = Counter(action.state for action in found)
    waiting = [action for action in found if action.state is S.AWAITING_APPROVAL]
    return {
        "id": run.id,
        "agent": run.agent,
        "status": run.status,
        "result": result(run, counts),
        "trigger": run.trigger,
        "by": run.by,
        "payload": readings.payload(tx, run.id) or {},
        "ts": run.created,
        "finished": run.finished,
        "flow_run_id": run.flow_run_id,
        "flow_run_url": run.flow_run_id and f"{prefect_ui_url}/v2/runs/flow-run/{run.flow_run_id}",
        "stages": {
            "observe": _stage(run, "observe"),
            "decide": _stage(run, "decide"),
            "act": act_stage(run, counts),
        },
        "actions": [action_view(action) for action in found],
        "plan_hash": plan_hash(waiting),
        "report": run.report,
    }


def action_view(action: StoredAction) -> dict[str, Json]:
    plan, terms = action.plan or {}, Terms.of(action)
    return {
        "id": action.id,
        "run_id": action.run_id,
        "agent": action.agent,
        "name": action.name,
        "type": action.type,
        "rule": action.rule,
        "key": action.key,
        "unit": action.unit,
        "target": action.target,
        "summary": plan.get("summary") or ("runs only if a step fails" if terms.on_failure else ""),
        "state": action.state,
        "reason": action.reason,
        "why": action.proposal["why"],
        "source": action.proposal["source"],
        "params": action.proposal["params"],
        "before": plan.get("before"),
        "after": plan.get("after"),
        "amount": plan.get("amount"),
        "can_undo": plan.get("undo") is not None,
        "plan_hash": action.plan_hash,
        "approvals": action.approvals,
        "approvers": terms.approvers,
        "expires_at": action.expires_at if action.state is S.AWAITING_APPROVAL else None,
        "receipt": action.receipt,
        "verification": action.verification,
        "ts": action.created,
        "updated": action.updated,
    }


def plan_hash(waiting: Sequence[StoredAction]) -> str | None:
    """One hash for all that a decision would cover."""
    hashes = [action.plan_hash for action in waiting if action.plan_hash]
    return digest(hashes) if len(hashes) > 1 else next(iter(hashes), None)


def result(run: Run, counts: Mapping[S, int]) -> str:
    if waiting := counts.get(S.AWAITING_APPROVAL):
        return "1 action waits for approval" if waiting == 1 else f"{waiting} actions wait for approval"
    if run.status not in states.FINISHED_RUN:
        return "verifying" if counts.get(S.VERIFYING) else run.status.value
    told = [stage["reason"] for stage in run.stages.values() if stage["status"] == "failed"]
    told += [f"cancelled by {run.cancelled_by}"] if run.cancelled_by else []
    if _simulated(run) and not told and run.status is RunStatus.COMPLETED:
        return "simulated"
    told += [f"{n} action{'s' * (n > 1)} {state.replace('_', ' ')}" for state, n in sorted(counts.items())]
    return "; ".join(told) or "no action needed"


def act_stage(run: Run, counts: Mapping[S, int]) -> dict[str, Json]:
    if "act" in run.stages:
        return dict(run.stages["act"])
    if "decide" not in run.stages:
        return _stage(run, "act")
    if _simulated(run):
        return {"status": "skipped", "reason": "simulation mode: nothing is applied"}
    if not counts:
        return {"status": "skipped", "reason": "nothing to do"}
    return {"status": states.run_status(counts.keys(), cancelled=False, stage_failed=False).value}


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
