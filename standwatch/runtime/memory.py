"""Gives an agent its memory. Import it only when one is needed: it loads NumPy."""

from standwatch.agents.memory.embeddings import embedder
from standwatch.agents.memory.memory import Memory
from standwatch.plugin import Clients, Permanent
from standwatch.spec.spec import Spec
from standwatch.store.database import Store
from standwatch.store.memories import StoredMemories


def memory_of(spec: Spec, store: Store, clients: Clients) -> Memory:
    """The same object for the same settings, since it keeps a model and vectors in RAM."""
    llm = spec.document.decide.llm
    if llm is None:
        raise Permanent(f'the agent "{spec.name}" has no memory, since its spec has no decide.llm')
    shelf = clients.get(("memories", spec.name), lambda: StoredMemories(store, spec.name))
    settings = llm.model_dump_json(include={"memory", "provider", "base_url", "api_key"})
    return clients.get(
        ("memory", spec.name, settings), lambda: Memory(shelf, embedder(llm, clients), llm.memory)
    )
