"""Where signals come in. The answer is sent once they are committed."""

import asyncio
import json
from collections.abc import Awaitable, Sequence
from typing import TypeVar

from fastapi import APIRouter, Request, Response

from standwatch.api import shapes
from standwatch.api.requests import bodies_of, caller_of, documented, service_of, spec_of
from standwatch.intake import formats
from standwatch.spec.spec import Spec
from standwatch.store.database import StoreUnavailable

T = TypeVar("T")
router = APIRouter(tags=["Signals"])
_PATIENCE = 20
# These routes read their own query and headers, which FastAPI would take a third of their time to do.
_AGENT = {"name": "agent", "in": "query", "schema": {"type": "string"}}
_KEY = {"name": "Idempotency-Key", "in": "header", "schema": {"type": "string"}}
_SIGNAL = {"type": "object", "examples": [{"signal": "test"}]}
_SIGNALS = {"anyOf": [_SIGNAL, {"type": "array", "items": _SIGNAL}]}


@router.post(
    "/agent/signals",
    response_model=shapes.Accepted,
    openapi_extra=documented(_SIGNALS, required=True) | {"parameters": [_AGENT]},
)
async def submit_signals(request: Request) -> Response:
    """Webhooks and batches, recognised by their shape and deduplicated. Without `agent`, every agent gets them."""
    engine, name, by = service_of(request).engine, request.query_params.get("agent"), caller_of(request).name
    wanted = list(engine.agents.values()) if name is None else [spec_of(request, name)]
    async with bodies_of(request).signals(request, formats.parse) as (body, delivery):
        specs = _allowing(wanted, delivery, body, request)
        storing = (
            engine.intake.deliver(
                spec, delivery.payload, delivery.observations, by=by, truncated=delivery.truncated
            )
            for spec in specs
        )
        several = len(specs) > 1
        results = await _in_time(asyncio.gather(*storing)) if several else [await _in_time(next(storing))]
    total = {
        "accepted": sum(each.accepted for each in results),
        "duplicates": sum(each.duplicates for each in results),
        "run_ids": [run_id for each in results for run_id in each.run_ids],
    }
    return Response(json.dumps(total), media_type="application/json")


@router.post("/agent/run", openapi_extra=documented(_SIGNAL) | {"parameters": [_AGENT, _KEY]})
async def start_run(request: Request) -> shapes.Started:
    """A whole cycle, as a run of its own. The body, if there is one, is its signal."""
    spec = spec_of(request, request.query_params.get("agent"))
    key, by = request.headers.get("idempotency-key") or None, caller_of(request).name
    intake = service_of(request).engine.intake
    async with bodies_of(request).signals(request, formats.parse_run) as (body, delivery):
        _allowing([spec], delivery, body, request)
        started = intake.start_run(spec, delivery.payload, delivery.observations, by=by, idempotency_key=key)
        return shapes.Started(run_id=await _in_time(started))


def _allowing(specs: Sequence[Spec], delivery: formats.Delivery, body: bytes, request: Request) -> list[Spec]:
    """The agents whose signing secrets allow the body. Raises BadSignal if none does."""
    allowed, refusals = [], []
    for spec in specs:
        block = spec.document.signals
        try:
            formats.check_signature(
                delivery,
                body,
                request.headers,
                pagerduty_secret=block.pagerduty_secret,
                grafana_secret=block.grafana_secret,
            )
            allowed.append(spec)
        except formats.BadSignal as refusal:
            refusals.append(refusal)
    if not allowed:
        raise refusals[0]
    return allowed


async def _in_time(storing: Awaitable[T]) -> T:
    try:
        async with asyncio.timeout(_PATIENCE):
            return await storing
    except TimeoutError:
        raise StoreUnavailable("the database did not answer in time. Send it again") from None
