"""Finding actions, whichever runs they are in, and the audit trail that goes with them."""

import json
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response

from standwatch.api import grants, shapes
from standwatch.api.grants import spec_of
from standwatch.api.permissions import needs
from standwatch.api.requests import AgentName, Moment, seconds, service_of
from standwatch.engine import views
from standwatch.model import ActionState, Json
from standwatch.people.approvals import NotFound
from standwatch.policy import naming
from standwatch.policy.outcomes import Outcome
from standwatch.store import journal, proposals, search, trail
from standwatch.store.search import Search
from standwatch.store.tables import AUDIT
from standwatch.store.transaction import Tx

router = APIRouter(tags=["Actions"])
Limit = Annotated[int, Query(ge=1, le=1000)]
Cursor = Annotated[int | None, Query(ge=0, lt=2**63, description="`next` of the page before.")]


async def _search(
    request: Request,
    agent: AgentName = None,
    q: Annotated[
        str, Query(max_length=200, description="Words in the target, rule, name, summary or labels.")
    ] = "",
    whole: Annotated[bool, Query(description="Only whole words: `db-7` does not find `db-70`.")] = False,
    outcome: Annotated[list[Outcome] | None, Query(description="Repeat it for any of several.")] = None,
    rule: str | None = None,
    by: Annotated[
        str | None, Query(description="Who sent, approved, rejected, cancelled or settled it.")
    ] = None,
    since: Moment = None,
    until: Moment = None,
) -> Search:
    return Search(
        agent=spec_of(request, agent).name if agent else None,
        q=q,
        whole=whole,
        outcomes=outcome or (),
        rule=rule or None,
        by=by or None,
        since=seconds(since),
        until=seconds(until),
        among=await grants.among(request),
    )


Wanted = Annotated[Search, Depends(_search)]


@router.get("/agent/actions", response_model=shapes.Actions)
@needs("read")
async def list_actions(
    request: Request,
    wanted: Wanted,
    target: str | None = None,
    state: shapes.PublicState | None = None,
    repeats: Annotated[
        bool, Query(description="False gives only the last of the times that the same was blocked.")
    ] = True,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Response:
    """Newest first. `since` and `until` go by when an action was proposed."""
    wanted = replace(
        wanted, target=target or None, state=ActionState(state) if state else None, repeats=repeats
    )

    def read(tx: Tx) -> dict[str, Json]:
        found = search.actions(tx, wanted, before=cursor, limit=limit + 1)
        owners = {each.id: each for each in proposals.among(tx, {row.proposal_id for row in found})}
        shown = [
            views.action_view(owner := owners[row.proposal_id], owner.step(row.id)) for row in found[:limit]
        ]
        return {
            "actions": shown,
            "cursor": str(found[0].seq + 1) if found else None,
            "next": str(found[limit - 1].seq) if len(found) > limit else None,
        }

    return Response(
        json.dumps(await service_of(request).engine.store.read(read)), media_type="application/json"
    )


@router.get("/agent/actions/{action_id}", response_model=shapes.WholeAction)
@needs("read")
async def show_action(request: Request, action_id: str) -> Response:
    """The action, with its entries in the audit trail as `history`, and as `undo` the change that takes it back."""
    await grants.check_action(request, action_id)

    def read(tx: Tx) -> dict[str, Json]:
        if (proposal := proposals.with_step(tx, action_id)) is None:
            raise NotFound(f"there is no action {action_id}")
        step = proposal.step(action_id)
        history = journal.audit_of_action(tx, action_id, proposals.runs_of(tx, [proposal.id]))
        more = {"undo": step.plan and step.plan.undo, "history": [vars(each) for each in history]}
        return views.action_view(proposal, step) | more

    return Response(
        json.dumps(await service_of(request).engine.store.read(read)), media_type="application/json"
    )


@router.get("/agent/trail")
@needs("read")
async def search_trail(
    request: Request, wanted: Wanted, limit: Limit = 50, cursor: Cursor = None
) -> dict[str, Any]:
    """The audit trail for a search of actions, newest first. `title` names an entry's action."""

    def read(tx: Tx, last: int) -> dict[str, Json]:
        last = last if cursor is None else min(last, cursor - 1)
        found = trail.entries(tx, wanted, last=last, limit=limit + 1)
        owners = proposals.with_steps(tx, {each.action_id for each in found if each.action_id})
        titles = {step.id: naming.heading(each, step) for each in owners for step in each.steps}
        return {
            "entries": [vars(each) | {"title": titles.get(each.action_id or "")} for each in found[:limit]],
            "next": str(found[limit - 1].seq) if len(found) > limit else None,
        }

    page, _ = await service_of(request).engine.store.read_log(AUDIT, read)
    return page


@router.get("/agent/people")
@needs("read")
async def people(request: Request) -> dict[str, list[str]]:
    """The names that `by` can find."""
    among = await grants.among(request)
    return {"people": await service_of(request).engine.store.read(lambda tx: search.people(tx, among))}
