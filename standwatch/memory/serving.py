"""Opens an agent's memory, and connects it to the model's runs. Import it only when needed: it loads NumPy."""

import functools
from collections.abc import Mapping, Sequence

from standwatch.engine.engine import Engine
from standwatch.engine.inbox import without_messages
from standwatch.memory import notes
from standwatch.memory.embeddings import embedder
from standwatch.memory.memory import Memory
from standwatch.model import Json, Reading
from standwatch.plugin import Clients, Permanent
from standwatch.spec.spec import Spec
from standwatch.store import readings as stored_readings
from standwatch.store.database import Store
from standwatch.store.memories import StoredMemories

_storage = functools.lru_cache(maxsize=256)(
    StoredMemories
)  # one for all event loops: it keeps vectors in RAM


def memory_of(spec: Spec, store: Store, clients: Clients, namespace: str | None = None) -> Memory:
    """`namespace` selects other memories than the agent's own, such as those of one user's chats."""
    llm = spec.document.decide.llm
    if llm is None:
        raise Permanent(f'the agent "{spec.name}" has no memory, since its spec has no decide.llm')
    settings = llm.model_dump_json(include={"memory", "provider", "base_url", "api_key"})
    return clients.get(
        ("memory", namespace or spec.name, settings),
        lambda: Memory(_storage(store, namespace or spec.name), embedder(llm, clients), llm.memory),
    )


class RunMemory:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    async def recall(self, spec: Spec, readings: Sequence[Reading]) -> dict[str, Json]:
        found = await memory_of(spec, self._engine.store, self._engine.clients).recall(
            notes.situation(readings)
        )
        return {"memories": found.memories, "memory_search": found.search, "memory_note": found.note}

    async def remember(self, spec: Spec, run: Mapping[str, Json]) -> None:
        store, run_id = self._engine.store, run["id"]
        stored = await store.read(lambda tx: stored_readings.of_run(tx, run_id))
        observed = notes.situation(
            without_messages([reading for purpose, reading in stored if purpose in stored_readings.OBSERVED])
        )
        memory, llm = memory_of(spec, store, self._engine.clients), spec.document.decide.llm
        await memory.embed_stored((run["report"] or {}).get("messages", {}).get("read", 0))
        if llm and llm.memory.tool_results and (text := notes.tools_note(run)):
            await memory.add(text, "tools", run_id=run_id, key=f"tools:{run_id}")
        if text := notes.report_note(run, observed):
            await memory.add(text, "report", run_id=run_id, key=f"report:{run_id}")
        if text := notes.outcome_note(run, observed):
            await memory.add(text, "outcome", run_id=run_id, key=f"outcome:{run_id}")
