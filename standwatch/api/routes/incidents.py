"""Incidents: finding them, one with its timeline, its postmortem, and releasing its symptoms."""

import json
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from standwatch.api import grants, shapes
from standwatch.api.permissions import needs
from standwatch.api.requests import AgentName, body_as, caller_of, documented, service_of
from standwatch.api.routes.runs import Reason
from standwatch.engine import incident_views
from standwatch.incidents import postmortem
from standwatch.model import Json
from standwatch.people import controls
from standwatch.people.approvals import Conflict
from standwatch.store import incidents
from standwatch.store.incidents import Stored
from standwatch.store.transaction import Tx

router = APIRouter(tags=["Incidents"])
_MOST_ENTRIES = 5000  # alerts and actions, after which a page ends


class Release(Reason):
    only: list[str] | None = Field(
        None, min_length=1, max_length=500, description="Ids of alerts or of their actions."
    )


@router.get("/agent/incidents", response_model=shapes.Incidents)
@needs("read")
async def list_incidents(
    request: Request,
    agent: AgentName = None,
    status: Literal["open", "closed"] | None = None,
    q: Annotated[
        str | None, Query(max_length=200, description="Words in its alerts' names, labels or rules.")
    ] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    cursor: Annotated[int | None, Query(ge=0, lt=2**63, description="`next` of the page before.")] = None,
    each: Annotated[
        int, Query(ge=1, le=incident_views.LISTED, description="The most alerts, and proposals of each sort.")
    ] = incident_views.LISTED,
) -> Response:
    """Newest first."""
    among = [grants.spec_of(request, agent).name] if agent else await grants.among(request)

    def read(tx: Tx) -> dict[str, Json]:
        found = incidents.page(tx, among=among, status=status, q=q, before=cursor, limit=limit + 1)
        shown, entries = list[dict[str, Json]](), 0
        while len(shown) < min(limit, len(found)) and entries < _MOST_ENTRIES:
            shown.append(view := incident_views.listed(tx, found[len(shown)], each))
            entries += len(view["alerts"]) + len(view["actions"])
        return {
            "incidents": shown,
            "next": str(found[len(shown) - 1].seq) if len(found) > len(shown) else None,
        }

    return _reply(await service_of(request).engine.store.read(read))


@router.get("/agent/incidents/{incident_id}", response_model=shapes.WholeIncident)
@needs("read")
async def show_incident(
    request: Request,
    incident_id: str,
    limit: Annotated[
        int, Query(ge=1, le=incident_views.SHOWN, description="The most alerts, and proposals of each sort.")
    ] = incident_views.SHOWN,
) -> Response:
    """It takes the start of an id too. One that was merged gives the incident that it went into."""
    return _reply(await _whole(request, await _find(request, incident_id), limit))


@router.get("/agent/incidents/{incident_id}/postmortem")
@needs("read")
async def draft_postmortem(request: Request, incident_id: str) -> dict[str, str]:
    return {"markdown": postmortem.render(await _whole(request, await _find(request, incident_id)))}


@router.post(
    "/agent/incidents/{incident_id}/release",
    response_model=shapes.WholeIncident,
    openapi_extra=documented(Release),
)
@needs("control")
async def release(request: Request, incident_id: str) -> Response:
    """Have its held symptoms proposed now. They meet the guards and the approval like any other."""
    body, found = await body_as(request, Release), await _find(request, incident_id)
    engine, by = service_of(request).engine, caller_of(request).name
    await controls.release(engine, found.incident.id, body.only, by=by, reason=body.reason)
    return _reply(await _whole(request, found))


async def _find(request: Request, start: str) -> Stored:
    among = await grants.among(request)

    def read(tx: Tx) -> Stored | None:
        ids = incidents.starting_with(tx, start, among)
        if len(ids) > 1:
            raise Conflict(f"several incidents start with {start}")
        return incidents.get(tx, ids[0]) if ids else None

    found = await service_of(request).engine.store.read(read)
    grants.check(request, found.agent if found else None, f"there is no incident {start[:100]}")
    assert found is not None
    return found


async def _whole(request: Request, found: Stored, limit: int = incident_views.SHOWN) -> dict[str, Json]:
    return await service_of(request).engine.store.read(lambda tx: incident_views.whole(tx, found, limit))


def _reply(value: Json) -> Response:
    return Response(json.dumps(value), media_type="application/json")
