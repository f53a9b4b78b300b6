"""Reading runs, and deciding or cancelling them."""

import itertools
import json
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from standwatch.api import grants, shapes
from standwatch.api.grants import spec_of
from standwatch.api.permissions import needs
from standwatch.api.requests import AgentName, body_as, caller_of, documented, service_of
from standwatch.engine import views
from standwatch.model import Json, RunStatus
from standwatch.people import approvals, controls
from standwatch.people.approvals import Conflict, NotFound
from standwatch.store import actions, runs
from standwatch.store.tables import Run
from standwatch.store.transaction import Tx

router = APIRouter(tags=["Runs"])
_SHORT_IDS = range(8, 36)


class Reason(BaseModel):
    model_config = ConfigDict(extra="forbid")

    reason: str | None = Field(None, max_length=10_000)


class Verdict(Reason):
    only: list[str] | None = Field(None, description="Action ids. The others keep waiting.")
    plan_hash: str | None = Field(None, description="Refuse, with 409, if what waits is not this.")


@router.get("/agent/status/{run_id}", response_model=shapes.Run)
@needs("read")
async def run_status(request: Request, run_id: str) -> Response:
    """It also takes the start of an id, of 8 characters or more."""
    if len(run_id) in _SHORT_IDS:
        run_id = await _whole_id(request, run_id)
    await grants.check_run(request, run_id)
    view = await service_of(request).engine.view(run_id)
    if view is None:
        raise NotFound(f"there is no run {run_id}")
    return Response(json.dumps(view), media_type="application/json")


@router.get("/agent/logs", response_model=shapes.Runs)
@needs("read")
async def list_runs(
    request: Request,
    agent: AgentName = None,
    status: RunStatus | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    cursor: Annotated[int | None, Query(ge=0, lt=2**63, description="`next` of the page before.")] = None,
    max_actions: Annotated[
        int | None, Query(ge=1, description="End the page with the run that brings it to this many actions.")
    ] = None,
    idle: Annotated[
        bool,
        Query(
            description="False leaves out scheduled cycles that proposed nothing, or only what was blocked."
        ),
    ] = True,
) -> Response:
    """Newest first."""
    engine, name = service_of(request).engine, agent and spec_of(request, agent).name
    among = await grants.among(request)

    def read(tx: Tx) -> dict[str, Json]:
        found = runs.page(
            tx, agent=name or None, status=status, before=cursor, limit=limit + 1, among=among, idle=idle
        )
        shown = found[:limit] if max_actions is None else _holding(tx, found[:limit], max_actions)
        return {
            "runs": views.run_views(tx, shown, engine.prefect_ui_url),
            "next": str(shown[-1].seq) if len(found) > len(shown) else None,
        }

    return Response(json.dumps(await engine.store.read(read)), media_type="application/json")


@router.post("/agent/approve/{run_id}", response_model=shapes.Run, openapi_extra=documented(Verdict))
@needs("control")
async def approve(request: Request, run_id: str) -> Response:
    return await _decide(request, run_id, approve=True)


@router.post("/agent/reject/{run_id}", response_model=shapes.Run, openapi_extra=documented(Verdict))
@needs("control")
async def reject(request: Request, run_id: str) -> Response:
    return await _decide(request, run_id, approve=False)


@router.post("/agent/cancel/{run_id}", response_model=shapes.Run, openapi_extra=documented(Reason))
@needs("control")
async def cancel(request: Request, run_id: str) -> Response:
    """No further action of the run starts."""
    body = await body_as(request, Reason)
    await grants.check_run(request, run_id)
    await controls.cancel(service_of(request).engine, run_id, by=caller_of(request).name, reason=body.reason)
    return await run_status(request, run_id)


async def _whole_id(request: Request, start: str) -> str:
    among = await grants.among(request)
    found = await service_of(request).engine.store.read(
        lambda tx: runs.starting_with(tx, start.lower(), among)
    )
    if len(found) > 1:
        raise Conflict(f"the ids of several runs start with {start}. Give more of it")
    return found[0] if found else start


def _holding(tx: Tx, found: list[Run], most: int) -> list[Run]:
    sizes = actions.count_by_run(tx, [run.id for run in found])
    before = itertools.accumulate((sizes[run.id] for run in found), initial=0)
    return [run for run, count in zip(found, before, strict=False) if count < most]


async def _decide(request: Request, run_id: str, *, approve: bool) -> Response:
    body, caller = await body_as(request, Verdict), caller_of(request)
    decision = approvals.Decision.of(caller, approve, body.reason, only=body.only, plan_hash=body.plan_hash)
    await grants.check_run(request, run_id)
    await approvals.decide(service_of(request).engine, run_id, decision)
    return await run_status(request, run_id)
