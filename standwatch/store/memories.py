"""One agent's memories. A memory has at most one vector, and is found by it only in that vector's space."""

import asyncio
from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from standwatch.model import Json
from standwatch.store import words
from standwatch.store.commits import Commit
from standwatch.store.database import Store
from standwatch.store.forgetting import forget_some
from standwatch.store.memory_tables import MEMORIES, MESSAGE, VECTORS
from standwatch.store.transaction import Tx
from standwatch.store.vectors import Index, Vectors, choose_index

_M = MEMORIES.c
_PRUNE_EVERY = 100


class StoredMemories:
    def __init__(self, store: Store, agent: str) -> None:
        self._store, self._agent = store, agent
        self._mine = _M.agent == agent
        self._shown = sa.select(_M.id, _M.kind, _M.text, _M.run_id, _M.ts).where(self._mine)
        self._index: Index | None = None
        self._puts = 0

    async def put(self, key: str, kind: str, text: str, run_id: str | None, ts: float, keep: int) -> int:
        row = {"agent": self._agent, "key": key, "kind": kind, "text": text, "run_id": run_id, "ts": ts}

        def work(tx: Tx) -> int:
            forget_some(tx, self._mine & (_M.key == key))
            added: int = tx.execute(MEMORIES.insert().returning(_M.id), {**row, "space": ""}).scalar_one()
            words.add(tx, {added: text})
            return added

        added = await self._store.write(Commit.STATE, work)
        if self._puts % min(keep // _PRUNE_EVERY + 1, _PRUNE_EVERY) == 0:  # counting reads the whole index
            await self._prune(keep, _M.kind != MESSAGE)  # apart, so that a busy chat pushes out no note
            await self._prune(keep, _M.kind == MESSAGE)
        self._puts += 1
        return added

    async def recent(self, limit: int, *, messages: bool = True) -> list[Json]:
        shown = self._shown if messages else self._shown.where(_M.kind != MESSAGE)
        return await self._store.read(lambda tx: _rows(tx, shown.order_by(_M.id.desc()).limit(limit)))

    async def matching(self, query: str, limit: int) -> list[Json]:
        return await self._store.read(
            lambda tx: self._ranked(tx, words.matching(tx, self._agent, query, limit))
        )

    async def nearest(self, space: str, vector: Vectors, limit: int) -> list[Json]:
        scores = await asyncio.to_thread((await self.index()).nearest, space, vector, limit)
        return await self._store.read(lambda tx: self._ranked(tx, scores))

    async def unembedded(self, space: str, limit: int) -> list[Json]:
        place = await self._place(space)

        def work(tx: Tx) -> list[Json]:
            found: list[Json] = []
            for other in (_M.space < place, _M.space > place):  # `!=` cannot use the index
                found += _rows(tx, self._shown.where(other).order_by(_M.space).limit(limit - len(found)))
            return found

        return await self._store.read(work)

    async def set_vectors(self, space: str, ids: Sequence[int], vectors: Vectors) -> None:
        index, place = await self.index(), await self._place(space)

        def work(tx: Tx) -> None:
            marked = MEMORIES.update().where(_M.id.in_(ids)).values(space=place).returning(_M.id)
            present = set(tx.execute(marked).scalars())  # some may have been forgotten since
            if rows := [row for row, memory in enumerate(ids) if memory in present]:
                tx.execute(VECTORS.delete().where(VECTORS.c.memory.in_(present)))
                index.add(tx, space, [ids[row] for row in rows], vectors[rows])

        await self._store.write(Commit.STATE, work)

    async def forget(self, ids: Sequence[int] | None, run_id: str | None, before: float | None) -> int:
        chosen = self._mine
        if ids is not None:
            chosen &= _M.id.in_([memory for memory in ids if 0 < memory < 2**63])
        if run_id is not None:
            chosen &= _M.run_id == run_id
        if before is not None:
            chosen &= _M.ts < before
        return await self._delete_all(chosen)

    async def index(self) -> Index:
        if self._index is None:
            chosen = await self._store.write(
                Commit.STATE, lambda tx: choose_index(tx, self._store, self._agent)
            )
            self._index = self._index or chosen
        return self._index

    async def _place(self, space: str) -> str:
        """It names the index too, so that memories move over when pgvector is installed."""
        return f"{(await self.index()).name}/{space}"

    async def _prune(self, keep: int, kinds: sa.ColumnElement[bool]) -> None:
        past = sa.select(_M.id).where(self._mine, kinds).order_by(_M.id.desc()).offset(keep).limit(1)
        if newest := await self._store.read(lambda tx: tx.execute(past).scalar()):
            await self._delete_all(self._mine & kinds & (_M.id <= newest))

    async def _delete_all(self, chosen: sa.ColumnElement[bool]) -> int:
        total = 0
        while deleted := await self._store.write(Commit.STATE, lambda tx: forget_some(tx, chosen)):
            total += deleted
        return total

    def _ranked(self, tx: Tx, scores: Mapping[int, float]) -> list[Json]:
        found = _rows(tx, self._shown.where(_M.id.in_(scores)))
        found.sort(key=lambda memory: (scores[memory["id"]], memory["id"]), reverse=True)
        return [{**memory, "score": round(scores[memory["id"]], 4)} for memory in found]


def _rows(tx: Tx, query: sa.Executable) -> list[Json]:
    return [dict(row) for row in tx.execute(query).mappings()]
