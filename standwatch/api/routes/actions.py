"""Deciding proposals, whichever runs they are in."""

import json
from typing import Literal, Self

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field, model_validator

from standwatch.api import grants, shapes
from standwatch.api.permissions import needs
from standwatch.api.requests import (
    body_as,
    caller_of,
    documented,
    service_of,
)
from standwatch.api.routes.runs import Reason
from standwatch.engine import views
from standwatch.model import Json, Proposal
from standwatch.people import approvals
from standwatch.store import proposals

router = APIRouter(tags=["Actions"])


class Shown(BaseModel):
    model_config = ConfigDict(extra="forbid")

    id: str = Field(max_length=100)
    plan_hash: str | None = Field(
        None, description="As `GET /agent/approvals` gave it. A rejection needs none."
    )


class Decisions(Reason):
    decision: Literal["approve", "reject"]
    proposals: list[Shown] = Field(min_length=1, max_length=500)

    @model_validator(mode="after")
    def _approvals_name_their_plans(self) -> Self:
        if self.decision == "approve" and not all(each.plan_hash for each in self.proposals):
            raise ValueError("an approval needs the plan_hash of each proposal")
        return self


@router.post(
    "/agent/decisions", response_model=shapes.Results, openapi_extra=documented(Decisions, required=True)
)
@needs("control")
async def decide(request: Request) -> Response:
    """Each proposal is decided by itself, so one that is refused does not stop the others."""
    body, caller = await body_as(request, Decisions), caller_of(request)
    decision = approvals.Decision.of(caller, body.decision == "approve", body.reason)
    withheld = await _withheld(request, [each.id for each in body.proposals])
    shown = [(each.id, each.plan_hash) for each in body.proposals if each.id not in withheld]
    decided = iter(await approvals.decide_proposals(service_of(request).engine, shown, decision))
    results = [
        _result(each.id, *(withheld.get(each.id) or next(decided)), decision) for each in body.proposals
    ]
    return Response(json.dumps({"results": results}), media_type="application/json")


async def _withheld(request: Request, ids: list[str]) -> dict[str, tuple[Proposal | None, Exception]]:
    """Those that the caller may not decide, each with the proposal if they may see it, and with the refusal."""
    if caller_of(request).may_for_all("control"):
        return {}
    stored = await service_of(request).engine.store.read(lambda tx: proposals.among(tx, ids))
    found = {each.id: each for each in stored}
    withheld: dict[str, tuple[Proposal | None, Exception]] = {}
    for each in ids:
        try:
            grants.check(
                request, found[each].agent if each in found else None, f"there is no proposal {each}"
            )
        except approvals.NotFound as error:
            withheld[each] = None, error
        except approvals.NotAllowed as error:
            withheld[each] = found[each], error
    return withheld


def _result(
    proposal_id: str, proposal: Proposal | None, refusal: Exception | None, decision: approvals.Decision
) -> dict[str, Json]:
    if proposal is None:
        return {"id": proposal_id, "status": "not_found", "detail": str(refusal), "actions": []}
    verdict = "awaiting_approval" if proposal.waiting else "approved" if decision.approve else "rejected"
    return {
        "id": proposal_id,
        "status": "refused" if refusal else verdict,
        "detail": refusal and str(refusal),
        "actions": views.action_views(proposal),
    }
