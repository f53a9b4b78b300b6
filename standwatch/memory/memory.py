"""One agent's memory. The text is stored first, so an embedding model that is down loses nothing."""

import asyncio
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import structlog

from standwatch.llm.text import clean, cut
from standwatch.memory.embeddings import Embedder, Vectors
from standwatch.model import Json
from standwatch.plugin import Permanent, describe
from standwatch.spec.llm import MemorySettings

log = structlog.get_logger(__name__)

Kind = Literal["report", "outcome", "tools", "message", "conversation", "note"]
LONGEST = 4000  # characters of one memory or one query
_BATCH = 32
_RANKED = 200  # memories, of which a recall takes the most similar. `recent` and `similar` add up to no more


class Storage(Protocol):
    """One agent's stored memories. Each is `{id, kind, text, run_id, ts}`, with a `score` if ranked."""

    async def put(self, key: str, kind: str, text: str, run_id: str | None, ts: float, keep: int) -> int: ...
    async def recent(self, limit: int, *, messages: bool = True) -> list[Json]: ...
    async def matching(self, query: str, limit: int) -> list[Json]: ...
    async def nearest(self, space: str, vector: Vectors, limit: int) -> list[Json]: ...
    async def unembedded(self, space: str, limit: int) -> list[Json]: ...
    async def set_vectors(self, space: str, ids: Sequence[int], vectors: Vectors) -> None: ...
    async def forget(self, ids: Sequence[int] | None, run_id: str | None, before: float | None) -> int: ...


@dataclass(frozen=True, slots=True)
class Found:
    memories: list[Json]
    search: Literal["vector", "text", "recent"]
    model: str | None = None
    note: str | None = None
    """Why it searched by text, or what it could not search."""


class Memory:
    def __init__(self, storage: Storage, embedder: Embedder | None, settings: MemorySettings) -> None:
        self._storage, self._embedder, self._settings = storage, embedder, settings
        self._backlog: asyncio.Task[None] | None = None

    async def add(
        self, text: str, kind: Kind = "note", *, run_id: str | None = None, key: str | None = None
    ) -> int:
        """Its id. A second memory with the same `key` replaces the first."""
        if not text.strip():
            raise Permanent("a memory needs some text")
        text = cut(clean(text), LONGEST)
        stored = await self._storage.put(
            key or uuid.uuid4().hex, kind, text, run_id, time.time(), self._settings.keep
        )
        if self._embedder:
            try:
                space, vectors = await _embed(self._embedder, [text])
                await self._storage.set_vectors(space, [stored], vectors)
            except Exception as error:
                log.warning("memory stored without a vector for now", error=clean(describe(error)))
        return stored

    async def embed_stored(self, count: int) -> None:
        """Give vectors to about this many memories that were stored without."""
        if not (self._embedder and count):
            return
        try:
            space, _ = await _embed(self._embedder, ["space"])
            for _ in range(0, count, _BATCH):
                await self._embed_batch(self._embedder, space)
        except Exception as error:
            log.warning("memories stored without a vector for now", error=clean(describe(error)))

    async def search(self, query: str, limit: int = 5) -> Found:
        """The most similar first. With no query, the newest first."""
        query = clean(query)[:LONGEST]
        if not query.strip():
            return Found(await self._storage.recent(limit), "recent")
        why = 'no embedding model is set (install the extra "memory", or set memory.embeddings)'
        if embedder := self._embedder:
            try:
                space, vectors = await _embed(embedder, [query])
                behind = await self._catch_up(embedder, space)
            except Exception as error:
                why = clean(f"the embedding model {embedder.name} is not available: {describe(error)}")
            else:
                note = "older memories are still being embedded with this model" if behind else None
                return Found(
                    await self._storage.nearest(space, vectors[0], limit), "vector", embedder.name, note
                )
        return Found(await self._storage.matching(query, limit), "text", note=f"Searched by text: {why}")

    async def recall(self, situation: str) -> Found:
        """What a decision gets: the newest memories and the most similar ones, oldest first."""
        settings = self._settings
        newest = await self._storage.recent(
            settings.recent, messages=False
        )  # or they would be all that it gets
        chosen = {memory["id"]: memory for memory in newest}
        found = await self.search(situation if settings.similar else "", _RANKED)
        ranked = [memory for memory in found.memories if memory["id"] not in chosen]
        similar = [  # a message is most like other messages, so those have places of their own
            *[memory for memory in ranked if memory["kind"] != "message"][: settings.similar],
            *[memory for memory in ranked if memory["kind"] == "message"][: settings.similar],
        ]
        memories = sorted([*chosen.values(), *similar], key=lambda memory: memory["ts"])
        return Found(memories, found.search, found.model, found.note)

    async def forget(
        self,
        ids: Sequence[int] | None = None,
        *,
        run_id: str | None = None,
        before: float | None = None,
        everything: bool = False,
    ) -> int:
        """Deletes the memories that meet every condition given, and says how many there were."""
        if ids is None and run_id is None and before is None and not everything:
            raise Permanent("say what to forget: ids, a run, a time, or everything")
        return await self._storage.forget(ids, run_id, before)

    async def close(self) -> None:
        if self._backlog:
            self._backlog.cancel()
            await asyncio.wait([self._backlog])

    async def _catch_up(self, embedder: Embedder, space: str) -> bool:
        """Embed the memories that lack a vector of this model: one batch now, the rest later. True if any remain."""
        if self._backlog and not self._backlog.done():
            return True
        if behind := await self._embed_batch(embedder, space):
            self._backlog = asyncio.create_task(self._embed_backlog(embedder, space))
        return behind

    async def _embed_backlog(self, embedder: Embedder, space: str) -> None:
        try:
            while await self._embed_batch(embedder, space):
                pass
        except Exception as error:  # the next search retries it
            log.warning("older memories not embedded", error=clean(describe(error)))

    async def _embed_batch(self, embedder: Embedder, space: str) -> bool:
        waiting = await self._storage.unembedded(space, _BATCH + 1)
        if batch := waiting[:_BATCH]:
            given, vectors = await _embed(embedder, [memory["text"] for memory in batch])
            if given != space:
                raise Permanent("its vectors have changed in length")
            await self._storage.set_vectors(space, [memory["id"] for memory in batch], vectors)
        return len(waiting) > _BATCH


async def _embed(embedder: Embedder, texts: Sequence[str]) -> tuple[str, Vectors]:
    """The vectors, and their space's name. That includes their length, since a server may swap a named model."""
    vectors = await embedder.embed(texts)
    return f"{embedder.name}:{vectors.shape[1]}", vectors
