"""What the console shows besides runs: the caller, the agents, what needs a person, and an action's evidence."""

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request

from standwatch.api import evidence, overview
from standwatch.api.requests import AgentName, caller_of, service_of, spec_of
from standwatch.engine import views
from standwatch.engine.engine import Engine
from standwatch.model import ActionState, Json
from standwatch.people.approvals import NotFound
from standwatch.spec import secrets
from standwatch.spec.faults import SpecError
from standwatch.spec.spec import Spec
from standwatch.store import actions, runs, statistics
from standwatch.store.ledger import StoredLedger
from standwatch.store.transaction import Tx

router = APIRouter(tags=["Agents"])


@router.get("/agent/me")
async def caller(request: Request) -> dict[str, Any]:
    """The caller's `name` and `role`. `authenticated` is false where no token is configured."""
    return asdict(caller_of(request))


@router.get("/agent/agents")
async def list_agents(request: Request) -> dict[str, Any]:
    """Each agent's sources, next scheduled run, budgets, halt, model and rules with their records."""
    engine = service_of(request).engine
    specs = list(engine.agents.values())
    found = await engine.store.read(lambda tx: [overview.agent_view(tx, spec) for spec in specs])
    for view, spec in zip(found, specs, strict=True):
        view["model"] = await _model_view(engine, spec)
    return {
        "now": engine.store.clock(),
        "prefect_ui_url": engine.prefect_ui_url,
        "agents": secrets.mask(found),
    }


@router.get("/agent/outcomes")
async def outcomes(
    request: Request,
    agent: AgentName = None,
    start: Annotated[
        float | None, Query(ge=0, le=1e11, description="Epoch seconds. Default: the spans end now.")
    ] = None,
    step: Annotated[float, Query(ge=1, le=366 * 86400, description="Seconds in a span.")] = 3600,
    count: Annotated[int, Query(ge=1, le=400)] = 24,
) -> dict[str, Any]:
    """The actions proposed in each span of time, counted by the state that they are in now."""
    store, name = service_of(request).engine.store, spec_of(request, agent).name
    first = store.clock() - step * count if start is None else start
    found = await store.read(lambda tx: statistics.outcomes(tx, name, first, step, count))
    return {"spans": [{"start": first + step * index, "states": each} for index, each in enumerate(found)]}


@router.get("/agent/approvals")
async def approvals(
    request: Request, run_id: str | None = None, limit: Annotated[int, Query(ge=1, le=1000)] = 50
) -> dict[str, Any]:
    """What needs a person. Each of `waiting` is one list of steps, with the `plan_hash` that approves it."""
    engine = service_of(request).engine

    def read(tx: Tx) -> dict[str, Json]:
        units, total = statistics.waiting_units(tx, run_id, limit)
        if run_id is None:
            unknown = actions.in_state(tx, ActionState.UNKNOWN, limit=limit)
            unknown_total = sum(actions.count_by_agent(tx, ActionState.UNKNOWN).values())
        else:
            unknown = [each for each in actions.of_run(tx, run_id) if each.state is ActionState.UNKNOWN]
            unknown_total = len(unknown)
        return {
            "now": tx.now,
            "waiting": [_approval_view(tx, engine, unit) for unit in units],
            "waiting_total": total,
            "unknown": [views.action_view(each) | {"undoing": each.undo is not None} for each in unknown],
            "unknown_total": unknown_total,
        }

    return await engine.store.read(read)


@router.get("/agent/evidence/{action_id}")
async def action_evidence(request: Request, action_id: str) -> dict[str, Any]:
    """The observation behind an action, and its stored values before and since as `[time, value]`."""
    engine = service_of(request).engine
    action = await engine.store.read(lambda tx: actions.get(tx, action_id))
    run = await engine.store.read(lambda tx: runs.get(tx, action.run_id) if action else None)
    if action is None or run is None:
        raise NotFound(f"there is no action {action_id}")
    try:
        spec = await engine.spec_of(run.agent, run.version)
    except (SpecError, KeyError):  # the values can be shown without the rule's threshold
        spec = None
    return await engine.store.read(lambda tx: evidence.evidence_view(tx, action, spec))


def _approval_view(tx: Tx, engine: Engine, unit: str) -> dict[str, Json]:
    steps = [each for each in actions.of_unit(tx, unit) if each.state is ActionState.AWAITING_APPROVAL]
    first, spec = steps[0], engine.agents.get(steps[0].agent)
    halt = StoredLedger(tx, first.agent).halt() if any(each.changes for each in steps) else None
    return {
        "id": unit,
        "run_id": first.run_id,
        "agent": first.agent,
        "plan_hash": views.plan_hash(steps),
        "steps": [views.action_view(each) for each in steps],
        "rule": secrets.mask(overview.rule_view(tx, first.agent, spec, first.rule)),
        "halt": halt and asdict(halt),
    }


async def _model_view(engine: Engine, spec: Spec) -> dict[str, Json] | None:
    if (llm := spec.document.decide.llm) is None:
        return None
    from standwatch.llm.budget import Budget  # an agent without a model loads none of this

    today = await Budget(llm.budget, engine.context(spec, "llm").state, engine.store.clock).today()
    return {
        "provider": llm.provider,
        "name": llm.model,
        "today": today,
        "max_api_calls_per_day": llm.budget.max_api_calls_per_day,
        "max_tokens_per_day": llm.budget.max_tokens_per_day,
    }
