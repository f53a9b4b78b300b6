"""What needs a person: in order of urgency, and each proposal with all that deciding it takes."""

from dataclasses import asdict
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request

from standwatch.api import grants, overview
from standwatch.api.attention import Attention, Filter, Severity, heading_of
from standwatch.api.grants import spec_of
from standwatch.api.permissions import needs
from standwatch.api.requests import AgentName, service_of
from standwatch.engine import views
from standwatch.engine.engine import Engine
from standwatch.model import ActionState, Json, Proposal
from standwatch.policy import approval, naming, states
from standwatch.spec import secrets
from standwatch.store import actions, attention, proposals
from standwatch.store.ledger import StoredLedger
from standwatch.store.transaction import Tx

router = APIRouter(tags=["Actions"])
_Text = Annotated[str | None, Query(max_length=200)]


async def _filter(
    request: Request,
    q: Annotated[str | None, Query(max_length=200, description="Words in its steps, rule or alerts.")] = None,
    severity: Severity | None = None,
    kind: Literal["unsettled", "question"] | None = None,
    agent: AgentName = None,
    rule: _Text = None,
    incident: _Text = None,
    run_id: _Text = None,
) -> Filter:
    name = spec_of(request, agent).name if agent else None
    return Filter(q or None, severity, kind, name, rule or None, incident or None, run_id or None)


_Filter = Annotated[Filter, Depends(_filter)]


@router.get("/agent/attention")
@needs("read")
async def needing_attention(
    request: Request, wanted: _Filter, limit: Annotated[int, Query(ge=1, le=1000)] = 30
) -> dict[str, Any]:
    """Unknown outcomes and changes left in place, then questions and failed fixes, by incident and severity."""
    engine, among = service_of(request).engine, await grants.among(request)
    return await engine.store.read(lambda tx: Attention(tx, among, wanted).view(engine.agents, limit))


@router.get("/agent/attention/ids")
@needs("read")
async def waiting_ids(request: Request, wanted: _Filter) -> dict[str, list[str]]:
    """The id of every proposal that waits and passes the filter, most urgent first."""
    store, among = service_of(request).engine.store, await grants.among(request)
    return {"ids": await store.read(lambda tx: Attention(tx, among, wanted).question_ids())}


@router.get("/agent/attention/count")
@needs("read")
async def attention_count(request: Request) -> dict[str, Any]:
    store, among = service_of(request).engine.store, await grants.among(request)
    return await store.read(lambda tx: {"now": tx.now, "needed": attention.count(tx, among)})


@router.get("/agent/proposals")
@needs("read")
async def show_proposals(
    request: Request,
    id: Annotated[list[str], Query(min_length=1, max_length=100)],
    heading: Annotated[bool, Query(description="Also give each one's incident in brief.")] = False,
) -> dict[str, Any]:
    """Each with its `actions`, its `decisions` and the `plan_hash` that approves it. An unknown id is left out."""
    engine, among = service_of(request).engine, await grants.among(request)

    def read(tx: Tx) -> dict[str, Json]:
        found = {each.id: each for each in proposals.among(tx, id) if among is None or each.agent in among}
        shown = [_proposal_view(tx, engine, found[each]) for each in dict.fromkeys(id) if each in found]
        for each in shown if heading else ():
            each["heading"] = heading_of(tx, found[each["id"]])
        return {"now": tx.now, "proposals": shown}

    return await engine.store.read(read)


@router.get("/agent/approvals")
@needs("read")
async def approvals(
    request: Request,
    agent: AgentName = None,
    run_id: str | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
) -> dict[str, Any]:
    """What needs a person. Each of `waiting` is one proposal, with the `plan_hash` that approves it.

    Its `steps` are those that wait. For a runbook, `runbook` has every step, with what the earlier ones found.
    """
    engine, name = service_of(request).engine, spec_of(request, agent).name if agent else None
    among = [name] if name else await grants.among(request)

    def read(tx: Tx) -> dict[str, Json]:
        waiting, total = proposals.queue(tx, None, run_id, limit, among)
        if run_id is None:
            found = proposals.among(tx, actions.proposals_with(tx, among, ActionState.UNKNOWN, limit))
        else:
            found = [
                each for each in proposals.open_in_run(tx, run_id) if among is None or each.agent in among
            ]
        unknown = [
            views.action_view(each, step) | {"undoing": step.state is ActionState.ROLLBACK_UNKNOWN}
            for each in found
            for step in each.steps
            if step.state.public is ActionState.UNKNOWN
        ]
        counts = actions.count_by_agent(tx, ActionState.UNKNOWN)
        in_all = sum(count for of, count in counts.items() if among is None or of in among)
        return {
            "now": tx.now,
            "waiting": [_approval_view(tx, engine, each) for each in waiting],
            "waiting_total": total,
            "unknown": unknown,
            "unknown_total": len(unknown) if run_id else in_all,
        }

    return await engine.store.read(read)


def _proposal_view(tx: Tx, engine: Engine, proposal: Proposal) -> dict[str, Json]:
    decisions = [{key: each[key] for key in ("by", "at", "approve", "reason")} for each in proposal.decisions]
    return _grounds(tx, engine, proposal) | {
        "incident_id": proposal.incident,
        "title": naming.title(proposal),
        "actions": _actions(engine, proposal),
        "decisions": decisions,
        "unknown": [
            {"id": step.id, "undoing": step.state is ActionState.ROLLBACK_UNKNOWN}
            for step in proposal.steps
            if step.state in states.UNSETTLED
        ],
    }


def _approval_view(tx: Tx, engine: Engine, proposal: Proposal) -> dict[str, Json]:
    shown = _actions(engine, proposal)
    return _grounds(tx, engine, proposal) | {
        "steps": [each for each in shown if each["state"] is ActionState.AWAITING_APPROVAL],
        "runbook": shown if any(each.place for each in proposal.steps) else None,
    }


def _grounds(tx: Tx, engine: Engine, proposal: Proposal) -> dict[str, Json]:
    agent = proposal.agent
    halt = StoredLedger(tx, agent).halt() if any(each.changes for each in proposal.waiting) else None
    return {
        "id": proposal.id,
        "run_id": proposal.run_id,
        "agent": agent,
        "plan_hash": views.plan_hash(proposal),
        "rule": secrets.mask(overview.rule_view(tx, agent, engine.agents.get(agent), proposal.rule)),
        "halt": halt and asdict(halt),
    }


def _actions(engine: Engine, proposal: Proposal) -> list[dict[str, Json]]:
    """Those that wait name the approvers whom the spec asks for now."""
    terms = approval.terms_now(proposal, engine.agents.get(proposal.agent))
    now = {step: {"approvers": each.people, "approve_by": list(each.by)} for step, each in terms.items()}
    return [each | now.get(each["id"], {}) for each in views.action_views(proposal)]
