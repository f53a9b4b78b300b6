"""Opens an agent's memory from a script."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

from standwatch.memory.memory import Memory
from standwatch.memory.serving import memory_of
from standwatch.plugin import Clients
from standwatch.runtime import wiring
from standwatch.runtime.settings import Settings


@contextlib.asynccontextmanager
async def open_memory(spec_path: str | Path) -> AsyncIterator[Memory]:
    """The memory of the agent in that spec, in the database that `standwatch serve` would use."""
    [spec] = wiring.load_specs([Path(spec_path)])
    store, clients = wiring.open_store(Settings.read(spec.folder)), Clients()
    try:
        yield memory_of(spec, store, clients)
    finally:
        await clients.close()
        store.close()
