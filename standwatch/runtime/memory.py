"""Gives an agent its memory, in a server or in a script. Import it only when needed: it loads NumPy."""

import contextlib
import functools
from collections.abc import AsyncIterator
from pathlib import Path

from standwatch.agents.memory.embeddings import embedder
from standwatch.agents.memory.memory import Memory
from standwatch.plugin import Clients, Permanent
from standwatch.runtime import wiring
from standwatch.runtime.settings import Settings
from standwatch.spec.spec import Spec
from standwatch.store.database import Store
from standwatch.store.memories import StoredMemories

_shelf = functools.lru_cache(maxsize=256)(StoredMemories)  # one for all event loops: it keeps vectors in RAM


def memory_of(spec: Spec, store: Store, clients: Clients, shelf: str | None = None) -> Memory:
    """`shelf` names other memories than the agent's own, kept with its settings: one user's chats."""
    llm = spec.document.decide.llm
    if llm is None:
        raise Permanent(f'the agent "{spec.name}" has no memory, since its spec has no decide.llm')
    settings = llm.model_dump_json(include={"memory", "provider", "base_url", "api_key"})
    return clients.get(
        ("memory", shelf or spec.name, settings),
        lambda: Memory(_shelf(store, shelf or spec.name), embedder(llm, clients), llm.memory),
    )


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
