"""Runs the flow on a stock Prefect worker, which starts a process for each flow run."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

from prefect import Flow
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import FlowRun, State
from prefect.context import FlowRunContext
from prefect.states import Cancelled

from standwatch.engine import leases
from standwatch.engine.engine import Engine
from standwatch.flows import adoption
from standwatch.flows.cycle import Pass, as_flow, body
from standwatch.spec.faults import StartupError
from standwatch.store.commits import Commit

_START_UP = 30  # seconds that a worker may take to start us, which must not count as lateness


def make_flow(serving: Callable[[str], AbstractAsyncContextManager[Engine]]) -> Flow[[str | None], Any]:
    """`serving` opens an engine that serves the agent of the given name."""

    async def cycle(run_id: str | None = None) -> State[Any]:
        """Observe, decide and act. Leave `run_id` empty to start a whole cycle of this agent."""
        context = FlowRunContext.get()
        if context is None or context.flow_run is None or context.flow_run.deployment_id is None:
            raise StartupError("the Standwatch flow runs only from a deployment")
        async with get_client() as client:
            agent = (await client.read_deployment(context.flow_run.deployment_id)).name
        async with serving(agent) as engine:
            return await _run(engine, agent, context.flow_run)

    return as_flow(cycle)


async def _run(engine: Engine, agent: str, flow_run: FlowRun) -> State[Any]:
    store, spec = engine.store, engine.agents[agent]
    known = await store.read(lambda tx: adoption.run_of(tx, spec, flow_run))
    if known is None and (reason := adoption.reason_to_skip(spec, flow_run, store.clock() - _START_UP)):
        return Cancelled(name="Skipped", message=reason)
    run = await store.write(Commit.INTAKE, lambda tx: adoption.adopt(tx, spec, flow_run, ready=False), agent)
    if run is None:
        return Cancelled(name="Skipped", message="an earlier scheduled cycle is still under way")
    while (work := await leases.claim(engine, run.agent, run.id)) is None:
        await asyncio.sleep(0.25)
    held = Pass(work)
    try:
        async with leases.keeping(work):
            return await body(held)
    finally:
        if held.reached is not None:
            await leases.release(work, held.reached)
