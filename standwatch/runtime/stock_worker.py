"""The deployments' entry point, for a stock Prefect worker, which starts a process for each flow run.

That process finds the store through `DATABASE_URL` or `STANDWATCH_HOME`. It reads the specs named in
`STANDWATCH_SPECS`, or else the agent's latest stored spec, which lacks any secret that was written
into the file itself.
"""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator
from pathlib import Path

from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext

from standwatch.engine import leases
from standwatch.engine.engine import Engine
from standwatch.flows import adoption
from standwatch.flows.cycle import Pass, make_flow
from standwatch.runtime import logs, wiring
from standwatch.runtime.settings import Settings
from standwatch.spec import loader
from standwatch.spec.faults import StartupError
from standwatch.spec.spec import Spec
from standwatch.store import specs
from standwatch.store.commits import Commit

_START_UP = 30  # seconds that a worker may take to start us, which must not count as lateness


@contextlib.asynccontextmanager
async def _hold(_run_id: str | None) -> AsyncIterator[Pass | str]:
    context = FlowRunContext.get()
    assert context is not None and context.flow_run is not None
    paths = [Path(each) for each in os.environ.get("STANDWATCH_SPECS", "").split(os.pathsep) if each]
    settings = Settings.read(paths[0].absolute().parent if paths else Path())
    logs.configure(settings)  # which masks secrets
    engine = wiring.open_engine(
        settings, prefect_ui_url=(settings.prefect_api_url or "").removesuffix("/api")
    )
    try:
        spec = await _spec(engine, context.flow_run, paths)
        engine.use(spec)
        held = await _claim(engine, spec, context.flow_run)
        if isinstance(held, str):
            yield held
            return
        try:
            async with leases.keeping(held.work):
                yield held
        finally:
            if held.reached is not None:
                await leases.release(held.work, held.reached)
    finally:
        await engine.clients.close()
        engine.store.close()


async def _spec(engine: Engine, flow_run: FlowRun, paths: list[Path]) -> Spec:
    if flow_run.deployment_id is None:
        raise StartupError("the Standwatch flow runs only from a deployment")
    async with get_client() as client:
        name = (await client.read_deployment(flow_run.deployment_id)).name
    for spec in wiring.load_specs(paths):
        if spec.name == name:
            await engine.store.write(Commit.CONTROL, lambda tx, spec=spec: specs.save(tx, spec))  # type: ignore[misc]
            return spec
    stored = await engine.store.read(lambda tx: specs.get(tx, specs.latest_version(tx, name) or ""))
    if stored is None:
        raise StartupError(
            f'no spec for the agent "{name}". Give the worker DATABASE_URL and STANDWATCH_SPECS'
        )
    return loader.restore(*stored, None)


async def _claim(engine: Engine, spec: Spec, flow_run: FlowRun) -> Pass | str:
    store = engine.store
    known = await store.read(lambda tx: adoption.run_of(tx, spec, flow_run))
    if known is None and (reason := adoption.reason_to_skip(spec, flow_run, store.clock() - _START_UP)):
        return reason
    run = await store.write(Commit.INTAKE, lambda tx: adoption.adopt(tx, spec, flow_run, due=False))
    if run is None:
        return "an earlier scheduled cycle is still under way"
    while (work := await leases.claim(engine, run.id)) is None:
        await asyncio.sleep(0.25)
    return Pass(work)


cycle = make_flow(_hold)
