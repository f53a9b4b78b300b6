"""The deployments' entry point, for a stock Prefect worker. Deployments store its name, so it must not move.

The worker's process finds the store through `DATABASE_URL` or `STANDWATCH_HOME`. It reads the specs named in
`STANDWATCH_SPECS`, or else the agent's latest stored spec, which lacks any secret that was written
into the file itself.
"""

import contextlib
import os
from collections.abc import AsyncIterator
from pathlib import Path

from standwatch.engine.engine import Engine
from standwatch.flows.on_worker import make_flow
from standwatch.runtime import logs, wiring
from standwatch.runtime.settings import Settings
from standwatch.spec import loader
from standwatch.spec.faults import StartupError
from standwatch.spec.spec import Spec
from standwatch.store import specs
from standwatch.store.commits import Commit


@contextlib.asynccontextmanager
async def _serving(agent: str) -> AsyncIterator[Engine]:
    paths = [Path(each) for each in os.environ.get("STANDWATCH_SPECS", "").split(os.pathsep) if each]
    settings = Settings.read(paths[0].absolute().parent if paths else Path())
    logs.configure(settings)  # which masks secrets
    engine = wiring.open_engine(
        settings, prefect_ui_url=(settings.prefect_api_url or "").removesuffix("/api")
    )
    try:
        engine.use(await _spec(engine, agent, paths))
        yield engine
    finally:
        await engine.clients.close()
        engine.store.close()


async def _spec(engine: Engine, name: str, paths: list[Path]) -> Spec:
    if spec := next((each for each in wiring.load_specs(paths) if each.name == name), None):
        await engine.store.write(Commit.CONTROL, lambda tx: specs.save(tx, spec))
        return spec
    stored = await engine.store.read(lambda tx: specs.get(tx, specs.latest_version(tx, name) or ""))
    if stored is None:
        raise StartupError(
            f'no spec for the agent "{name}". Give the worker DATABASE_URL and STANDWATCH_SPECS'
        )
    return loader.restore(*stored, None)


cycle = make_flow(_serving)
