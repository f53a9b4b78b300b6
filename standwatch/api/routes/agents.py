"""What the console shows besides runs: the caller, the agents, and an action's evidence."""

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request

from standwatch.api import evidence, grants, overview, worth
from standwatch.api.grants import spec_of
from standwatch.api.permissions import lacking, needs
from standwatch.api.requests import AgentName, Moment, caller_of, seconds, service_of
from standwatch.engine.engine import Engine
from standwatch.model import Json
from standwatch.people.approvals import NotFound
from standwatch.spec import secrets
from standwatch.spec.faults import SpecError
from standwatch.spec.spec import Spec
from standwatch.store import actions, proposals, reloads, runs

router = APIRouter(tags=["Agents"])


@router.get("/agent/me")
@needs("identity")
async def caller(request: Request) -> dict[str, Any]:
    """The caller's `name`, `groups` and `grants`. `role` is the highest for any agent, or null without a grant.

    `authenticated` is false where no token is configured.
    """
    found = caller_of(request)
    if found.role in ("sender", "proposer"):
        raise HTTPException(403, lacking(found))
    return asdict(found) | {"role": found.role, "groups": sorted(found.groups)}


@router.get("/agent/agents")
@needs("read")
async def list_agents(request: Request) -> dict[str, Any]:
    """Each agent's sources, next scheduled run, budgets, halt, model and rules with their records.

    `refused_reload` is null unless the last reload was refused.
    """
    engine = service_of(request).engine
    specs = list(grants.served(request).values())
    found = await engine.store.read(lambda tx: [overview.agent_view(tx, spec) for spec in specs])
    for view, spec in zip(found, specs, strict=True):
        view["model"] = await _model_view(engine, spec)
    refusal = await engine.store.read(lambda tx: reloads.refusal(tx, engine.agents)) if specs else None
    if refusal and not caller_of(request).may_for_all("read"):  # a fault may quote any team's spec
        refusal = {"by": None, "at": refusal["at"], "faults": []}
    return {
        "refused_reload": refusal,
        "now": engine.store.clock(),
        "prefect_ui_url": engine.prefect_ui_url,
        "agents": secrets.mask(found),
    }


@router.get("/agent/worth")
@needs("read")
async def agent_worth(request: Request, agent: AgentName = None, since: Moment = None) -> dict[str, Any]:
    """Problems fixed, time to recover and questions saved, in all and for each rule. Default: the last 7 days."""
    store, spec = service_of(request).engine.store, spec_of(request, agent)
    start = seconds(since)
    return await store.read(
        lambda tx: worth.worth_view(tx, spec, tx.now - 7 * 86400 if start is None else start)
    )


@router.get("/agent/outcomes")
@needs("read")
async def outcomes(
    request: Request,
    agent: AgentName = None,
    start: Annotated[
        float | None, Query(ge=0, le=1e11, description="Epoch seconds. Default: the spans end now.")
    ] = None,
    step: Annotated[float, Query(ge=1, le=366 * 86400, description="Seconds in a span.")] = 3600,
    count: Annotated[int, Query(ge=1, le=400)] = 24,
) -> dict[str, Any]:
    """The actions proposed in each span of time, counted by the state and the outcome that they have now."""
    store, name = service_of(request).engine.store, spec_of(request, agent).name
    first = store.clock() - step * count if start is None else start
    found = await store.read(lambda tx: actions.outcomes(tx, name, first, step, count))
    return {"spans": [{"start": first + step * index, **each._asdict()} for index, each in enumerate(found)]}


@router.get("/agent/evidence/{action_id}")
@needs("read")
async def action_evidence(request: Request, action_id: str) -> dict[str, Any]:
    """The observation behind an action, and its stored values before and since as `[time, value]`."""
    await grants.check_action(request, action_id)
    engine = service_of(request).engine
    proposal = await engine.store.read(lambda tx: proposals.with_step(tx, action_id))
    run = await engine.store.read(lambda tx: runs.get(tx, proposal.run_id) if proposal else None)
    if proposal is None or run is None:
        raise NotFound(f"there is no action {action_id}")
    try:
        spec = await engine.spec_of(run.agent, run.version)
    except (SpecError, KeyError):  # the values can be shown without the rule's threshold
        spec = None
    return await engine.store.read(
        lambda tx: evidence.evidence_view(tx, proposal, proposal.step(action_id), spec)
    )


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
