"""The kill switch, settling, a rule's breaker and autonomy, reloading, and the audit trail."""

import asyncio
from collections.abc import Collection
from dataclasses import asdict
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response

from standwatch.api import grants, shapes
from standwatch.api.errors import problem
from standwatch.api.grants import spec_of
from standwatch.api.permissions import needs
from standwatch.api.requests import (
    AgentName,
    Moment,
    body_as,
    caller_of,
    documented,
    seconds,
    service_of,
)
from standwatch.api.routes.runs import Reason, run_status
from standwatch.people import controls
from standwatch.people.approvals import NotAllowed
from standwatch.spec.faults import SpecError
from standwatch.store import journal
from standwatch.store.ledger import EVERY_AGENT, StoredLedger, halts
from standwatch.store.tables import AUDIT
from standwatch.store.transaction import Tx

router = APIRouter(tags=["Controls"])


class Settlement(Reason):
    outcome: Literal["applied", "failed"]


@router.get("/agent/halt")
@needs("read")
async def halt_status(request: Request, agent: AgentName = None) -> dict[str, Any]:
    """`halted`: the named agent is, or every agent is. `agents` lists those that are, and `halts` each halt."""
    engine, name = service_of(request).engine, agent and spec_of(request, agent).name
    caller, visible = caller_of(request), grants.served(request)

    def read(tx: Tx) -> dict[str, Any]:
        each_ones = {each: StoredLedger(tx, each).halt() for each in visible}
        all_are_own = len(visible) == 1 or not caller.may_for_all("read")
        whole = next(iter(visible), EVERY_AGENT) if all_are_own and all(each_ones.values()) else EVERY_AGENT
        halt = StoredLedger(tx, name or whole).halt()
        return {
            "halted": bool(halt),
            **(asdict(halt) if halt else {}),
            "agents": [name for name, halted in each_ones.items() if halted],
            "halts": [each for each in halts(tx) if not each["agent"] or caller.may("read", each["agent"])],
        }

    return await engine.store.read(read)


@router.put("/agent/halt", openapi_extra=documented(Reason))
@needs("control")
async def halt(request: Request, agent: AgentName = None) -> dict[str, Any]:
    """While it is on no change starts, on any worker. Without `agent` it covers all that the caller may control."""
    return await _set_halt(request, agent, on=True)


@router.delete("/agent/halt", openapi_extra=documented(Reason))
@needs("control")
async def lift_halt(
    request: Request,
    agent: AgentName = None,
    only: Annotated[bool, Query(description="Without `agent`: leave each agent's own halt on.")] = False,
) -> dict[str, Any]:
    """Without `agent` or `only`, it lifts every halt that the caller may lift. `lifted` lists them."""
    return await _set_halt(request, agent, on=False, only=only)


@router.post(
    "/agent/settle/{action_id}",
    response_model=shapes.Run,
    openapi_extra=documented(Settlement, required=True),
)
@needs("control")
async def settle(request: Request, action_id: str) -> Response:
    """Say what became of an action whose outcome is unknown."""
    body, engine, by = await body_as(request, Settlement), service_of(request).engine, caller_of(request).name
    await grants.check_action(request, action_id)
    run_id = await controls.settle(
        engine, action_id, landed=body.outcome == "applied", by=by, reason=body.reason
    )
    return await run_status(request, run_id)


@router.post("/agent/rollback/{action_id}", response_model=shapes.Run, openapi_extra=documented(Reason))
@needs("control")
async def roll_back(request: Request, action_id: str) -> Response:
    """Take back a change that was left in place: its rollback failed, or its proposal ended early."""
    body, engine, by = await body_as(request, Reason), service_of(request).engine, caller_of(request).name
    await grants.check_action(request, action_id)
    return await run_status(request, await controls.roll_back(engine, action_id, by=by, reason=body.reason))


@router.post("/agent/keep/{action_id}", response_model=shapes.Run, openapi_extra=documented(Reason))
@needs("control")
async def keep(request: Request, action_id: str) -> Response:
    """Accept a change that was left in place, so that it needs nobody any more. It can still be taken back."""
    body, engine, by = await body_as(request, Reason), service_of(request).engine, caller_of(request).name
    await grants.check_action(request, action_id)
    return await run_status(request, await controls.keep(engine, action_id, by=by, reason=body.reason))


@router.post("/agent/retry/{action_id}", response_model=shapes.Run, openapi_extra=documented(Reason))
@needs("control")
async def retry(request: Request, action_id: str) -> Response:
    """Propose a failed runbook again from this step, and give the new run. It is planned and approved anew.

    The id of a proposal or a run stands for the step at which it stopped.
    """
    body, engine, by = await body_as(request, Reason), service_of(request).engine, caller_of(request).name
    await grants.check_any_id(request, action_id)
    return await run_status(request, await controls.retry(engine, action_id, by=by, reason=body.reason))


@router.post("/agent/rules/{rule}/reset", openapi_extra=documented(Reason))
@needs("control")
async def reset_breaker(request: Request, rule: str, agent: AgentName = None) -> dict[str, str]:
    """Let a rule that its breaker stopped go on."""
    body, spec = await body_as(request, Reason), spec_of(request, agent)
    await controls.reset_breaker(
        service_of(request).engine, spec, rule, by=caller_of(request).name, reason=body.reason
    )
    return {"agent": spec.name, "rule": rule}


@router.post("/agent/rules/{rule}/revoke", openapi_extra=documented(Reason))
@needs("control")
async def revoke_autonomy(request: Request, rule: str, agent: AgentName = None) -> dict[str, str]:
    """Make a rule earn its autonomy again."""
    body, spec, engine = await body_as(request, Reason), spec_of(request, agent), service_of(request).engine
    await controls.revoke_autonomy(engine, spec, rule, by=caller_of(request).name, reason=body.reason)
    return {"agent": spec.name, "rule": rule}


@router.post("/agent/reload", response_model=dict[str, list[str]])
@needs("control", for_all=True)
async def reload(request: Request) -> Any:
    """Read the access file and this process's specs again. A bad edit gets 422, and what it was to replace stays.

    `changed` names agents. With an access file, `access` lists its changes, and `warnings` its likely mistakes.
    """
    try:
        return await service_of(request).reload(caller_of(request).name)
    except SpecError as error:
        detail = "\n".join([str(error), *getattr(error, "__notes__", ())])
        return problem(422, detail, faults=[asdict(fault) for fault in error.faults])


@router.get("/agent/audit")
@needs("read")
async def audit(
    request: Request,
    agent: AgentName = None,
    run_id: str | None = None,
    target: str | None = None,
    by: Annotated[str | None, Query(description="A person, `standwatch`, `model` or `rule:NAME`.")] = None,
    since: Moment = None,
    until: Moment = None,
    cursor: Annotated[int, Query(ge=0, lt=2**63)] = 0,
    limit: Annotated[int, Query(ge=1, le=5000)] = 1000,
) -> dict[str, Any]:
    """Who or what did which thing, when and why. Oldest first."""
    wanted: dict[str, Any] = {"agent": agent, "run_id": run_id, "target": target or None, "by": by or None}
    wanted |= {"since": seconds(since) or 0, "before": seconds(until), "among": await grants.among(request)}
    found, _ = await service_of(request).engine.store.read_log(
        AUDIT, lambda tx, last: journal.audit_after(tx, cursor, limit=limit, until=last, **wanted)
    )
    return {
        "entries": [vars(each) for each in found],
        "next": str(found[-1].seq) if len(found) == limit else None,
    }


async def _set_halt(request: Request, agent: str | None, *, on: bool, only: bool = False) -> dict[str, Any]:
    body, name = await body_as(request, Reason), spec_of(request, agent).name if agent else None
    engine, by = service_of(request).engine, caller_of(request).name
    own = None if name else await grants.among(request, "control")
    names = [name] if own is None else own if on else await _own_halts(request, own, only=only)
    if on and not names:
        raise grants.none_served(request)
    each_ones = await asyncio.gather(
        *(controls.set_halt(engine, each, on=on, only=only, by=by, reason=body.reason) for each in names)
    )
    lifted = [halt for each in each_ones for halt in each]
    return await halt_status(request, agent) | ({} if on else {"lifted": lifted})


async def _own_halts(request: Request, own: Collection[str], *, only: bool) -> list[str]:
    """What is to be lifted for someone who controls only some agents."""
    halted = [each["agent"] for each in await service_of(request).engine.store.read(halts)]
    names = [each for each in halted if each in own]
    if only or (None in halted and not names):
        raise NotAllowed("only an approver of every agent may lift the halt of every agent")
    return names
