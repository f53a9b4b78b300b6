"""Exact search over one agent's unit vectors: in pgvector where the database has it, else in NumPy."""

import threading
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import sqlalchemy as sa
import structlog
from numpy.typing import NDArray

from standwatch.store.database import Store
from standwatch.store.memory_tables import VECTORS
from standwatch.store.transaction import Tx

log = structlog.get_logger(__name__)

Vectors = NDArray[np.float32]
_CHUNK = 5000


class Index(Protocol):
    name: str

    def add(self, tx: Tx, space: str, ids: Sequence[int], vectors: Vectors) -> None: ...

    def nearest(self, space: str, vector: Vectors, limit: int) -> dict[int, float]:
        """Memories' ids with their cosines. It blocks."""


def choose_index(tx: Tx, store: Store, agent: str) -> Index:
    """Not in a migration, since the extension may be missing now and installed later."""
    if store.postgres:
        try:
            with tx.connection.begin_nested():
                tx.execute(sa.text("CREATE EXTENSION IF NOT EXISTS vector"))
                tx.execute(
                    sa.text(
                        "CREATE TABLE IF NOT EXISTS standwatch_memory_pgvectors ("
                        "memory bigint PRIMARY KEY REFERENCES standwatch_memories ON DELETE CASCADE, "
                        "agent text NOT NULL, space text NOT NULL, embedding halfvec NOT NULL)"
                    )
                )
            return Pgvector(store, agent)
        except sa.exc.DBAPIError as error:
            if error.connection_invalidated:
                raise
            why = str(error.orig).splitlines()[0]
            log.warning("pgvector cannot be used, so memories are searched in this process", error=why)
    return InProcess(store, agent)


class Pgvector:
    """Half precision (pgvector 0.7): it halves the pages to read, and moves a cosine by under 0.001."""

    name = "pgvector"

    def __init__(self, store: Store, agent: str) -> None:
        from pgvector.sqlalchemy import HALFVEC

        self._store, self._agent = store, agent
        plain: list[sa.ColumnClause[Any]] = [sa.column(name) for name in ("memory", "agent", "space")]
        self._table = sa.table("standwatch_memory_pgvectors", *plain, sa.column("embedding", HALFVEC))

    def add(self, tx: Tx, space: str, ids: Sequence[int], vectors: Vectors) -> None:
        tx.execute(self._table.delete().where(self._table.c.memory.in_(ids)))
        rows = [
            {"memory": memory, "agent": self._agent, "space": space, "embedding": vector}
            for memory, vector in zip(ids, vectors, strict=True)
        ]
        tx.execute(self._table.insert(), rows)

    def nearest(self, space: str, vector: Vectors, limit: int) -> dict[int, float]:
        column = self._table.c
        distance = column.embedding.max_inner_product(vector).label("distance")
        query = sa.select(column.memory, distance).where(column.agent == self._agent, column.space == space)

        def search(tx: Tx) -> dict[int, float]:
            tx.execute(sa.text("SET LOCAL max_parallel_workers_per_gather = 0"))  # they cost more to start
            return {row.memory: -row.distance for row in tx.execute(query.order_by(distance).limit(limit))}

        return self._store.read_now(search)


class InProcess:
    """Keeps the vectors in RAM, and reads only what was added since: rows are numbered in commit order."""

    name = "numpy"

    def __init__(self, store: Store, agent: str) -> None:
        self._store, self._agent = store, agent
        self._lock = threading.Lock()
        self._start("", 0)

    def add(self, tx: Tx, space: str, ids: Sequence[int], vectors: Vectors) -> None:
        rows = [
            {"memory": memory, "agent": self._agent, "space": space, "vector": vector.astype("<f4").tobytes()}
            for memory, vector in zip(ids, vectors, strict=True)
        ]
        tx.execute(VECTORS.insert(), rows)

    def nearest(self, space: str, vector: Vectors, limit: int) -> dict[int, float]:
        with self._lock:  # around the snapshot too, so that the cache is never ahead of it
            if space != self._space:
                self._start(space, len(vector))
            return self._store.read_now(lambda tx: self._search(tx, vector, limit))

    def _start(self, space: str, length: int) -> None:
        self._space, self._used, self._newest = space, 0, 0
        self._mine = (VECTORS.c.agent == self._agent) & (VECTORS.c.space == space)
        self._seqs = np.empty(0, np.int64)
        self._matrix = np.empty((0, length), np.float32)

    def _search(self, tx: Tx, vector: Vectors, limit: int) -> dict[int, float]:
        self._read_new(tx)
        while True:
            # Not `@`: BLAS's threads spin while they wait, which costs more than it gains on a busy machine.
            scores = np.einsum("ij,j->i", self._matrix[: self._used], vector)
            best = np.argpartition(-scores, limit)[:limit] if limit < self._used else np.arange(self._used)
            score_of = dict(zip(self._seqs[best].tolist(), scores[best].tolist(), strict=True))
            query = sa.select(VECTORS.c.seq, VECTORS.c.memory).where(VECTORS.c.seq.in_(score_of))
            rows = tx.execute(query).all()
            if len(rows) == len(score_of):
                return {row.memory: score_of[row.seq] for row in rows}
            self._drop_deleted(tx)

    def _read_new(self, tx: Tx) -> None:
        query = (
            sa.select(VECTORS.c.seq, VECTORS.c.vector).where(self._mine).order_by(VECTORS.c.seq).limit(_CHUNK)
        )
        while rows := tx.execute(query.where(VECTORS.c.seq > self._newest)).all():
            if self._used + len(rows) > len(self._seqs):
                self._drop_deleted(tx)
            added = slice(self._used, self._used + len(rows))
            self._seqs[added] = [row.seq for row in rows]
            self._matrix[added] = np.frombuffer(b"".join(row.vector for row in rows), "<f4").reshape(
                len(rows), -1
            )
            self._used, self._newest = added.stop, rows[-1].seq

    def _drop_deleted(self, tx: Tx) -> None:
        """Also makes room for every stored row, and for some more."""
        stored = np.fromiter(tx.execute(sa.select(VECTORS.c.seq).where(self._mine)).scalars(), np.int64)
        kept = np.flatnonzero(np.isin(self._seqs[: self._used], stored))
        room = len(stored) + len(stored) // 8 + 64
        seqs, matrix = np.empty(room, np.int64), np.empty((room, self._matrix.shape[1]), np.float32)
        seqs[: len(kept)] = self._seqs[kept]
        np.take(self._matrix, kept, axis=0, out=matrix[: len(kept)], mode="clip")
        self._seqs, self._matrix, self._used = seqs, matrix, len(kept)
