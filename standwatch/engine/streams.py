"""Reads a stream source into intake. An entry is acknowledged only after our commit."""

import asyncio
import contextlib

import structlog

from standwatch import secrets
from standwatch.engine.engine import Engine
from standwatch.engine.observe import note_health
from standwatch.plugin import Stream, describe
from standwatch.spec.spec import Spec
from standwatch.store.commits import Commit
from standwatch.store.database import StoreUnavailable

log = structlog.get_logger()


async def consume(engine: Engine, spec: Spec, name: str) -> None:
    """Runs until it is cancelled, through outages of the stream and of the store."""
    source = spec.sources[name]
    stream = source.plugin(source.config, engine.context(spec, name, timeout=source.block.timeout))
    assert isinstance(stream, Stream)
    reported: str | None = ""
    while True:
        error = None
        try:
            async with asyncio.timeout(source.block.timeout + 5):
                entries = await stream.read()
            if entries:
                await engine.intake.take_entries(spec, name, entries)
                async with asyncio.timeout(source.block.timeout):
                    await stream.acknowledge(entries)
        except Exception as failure:
            error = secrets.mask(describe(failure))
        if error != reported:
            if error:
                log.warning("a stream cannot be read", agent=spec.name, source=name, error=error)
            with contextlib.suppress(StoreUnavailable):
                await _report(engine, spec.name, name, error)
                reported = error
        await asyncio.sleep(1 if error else 0)


async def _report(engine: Engine, agent: str, name: str, error: str | None) -> None:
    await engine.store.write(Commit.UPKEEP, lambda tx: note_health(tx, agent, f"source:{name}", error))
