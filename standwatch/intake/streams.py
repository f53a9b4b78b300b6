"""Reads a stream source into intake. An entry is acknowledged only after our commit."""

import asyncio
import contextlib

import structlog

from standwatch.intake.intake import Intake
from standwatch.plugin import Context, Stream, describe
from standwatch.spec import secrets
from standwatch.spec.spec import Spec
from standwatch.store.commits import Commit
from standwatch.store.database import Store, StoreUnavailable
from standwatch.store.health import note_health

log = structlog.get_logger()


async def consume(intake: Intake, spec: Spec, context: Context) -> None:
    """Runs until it is cancelled, through outages of the stream and of the store."""
    name = context.name
    source = spec.sources[name]
    stream = source.plugin(source.config, context)
    assert isinstance(stream, Stream)
    reported: str | None = ""
    while True:
        error = None
        try:
            async with asyncio.timeout(source.block.timeout + 5):
                entries = await stream.read()
            if entries:
                await intake.take_entries(spec, name, entries)
                async with asyncio.timeout(source.block.timeout):
                    await stream.acknowledge(entries)
        except Exception as failure:
            error = secrets.mask(describe(failure))
        if error != reported:
            if error:
                log.warning("a stream cannot be read", agent=spec.name, source=name, error=error)
            with contextlib.suppress(StoreUnavailable):
                await _report(intake.store, spec.name, name, error)
                reported = error
        await asyncio.sleep(1 if error else 0)


async def _report(store: Store, agent: str, name: str, error: str | None) -> None:
    await store.write(Commit.UPKEEP, lambda tx: note_health(tx, agent, f"source:{name}", error), agent)
