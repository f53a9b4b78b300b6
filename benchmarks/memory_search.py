"""Searches 100,000 memories on SQLite and on PostgreSQL: `python -m benchmarks.memory_search`.

Each search is `Memory.search`, with the query embedded by the real local model. The stored vectors are
random but for a few, since embedding them all takes a quarter of an hour and an exact search costs the same.
"""

import asyncio
import statistics
import sys
import time

import numpy as np
import sqlalchemy as sa

from standwatch.memory.embeddings import LOCAL_MODEL, Local
from standwatch.memory.memory import Memory
from standwatch.spec.llm import MemorySettings
from standwatch.store import words
from standwatch.store.commits import Commit
from standwatch.store.database import Store
from standwatch.store.memories import StoredMemories
from standwatch.store.memory_tables import MEMORIES
from tests.servers.postgres import run_postgres
from tests.servers.process import scratch_folder

COUNT, BATCH, ROUNDS, TARGET_MS = 100_000, 1000, 10, 100
PLANTED = {
    "the storage volume ran out of space": "The disk on node three filled up with old logs.",
    "buying things took ages": "Checkout was slow because the payment gateway timed out.",
    "a TLS cert is no longer valid": "The certificate of the shop expired at midnight.",
}
WORD_QUERIES = ["disk logs", "HighLatency on service-17", "restart verified service-4 ErrorRate"]
ALERTS = ["HighCPU", "HighLatency", "CrashLoop", "ErrorRate", "QueueDepth"]


async def fill(store, storage, space):
    random = np.random.default_rng(1)
    for start in range(0, COUNT - len(PLANTED), BATCH):
        numbers = range(start, min(start + BATCH, COUNT - len(PLANTED)))
        texts = [
            f"{ALERTS[n % 5]} on service-{n % 997}: restart of replica {n} was verified." for n in numbers
        ]

        def insert(tx, texts=texts):
            common = {"agent": "bench", "kind": "outcome", "ts": 0, "space": ""}
            rows = [{**common, "key": text, "text": text} for text in texts]
            added = dict(tx.execute(MEMORIES.insert().returning(MEMORIES.c.id, MEMORIES.c.text), rows).all())
            words.add(tx, added)
            return list(added)

        ids = await store.write(Commit.STATE, insert)
        vectors = random.standard_normal((len(ids), 384), np.float32)
        await storage.set_vectors(space, ids, vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    if store.postgres:  # what autovacuum does within a minute
        with store.database.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.execute(sa.text("VACUUM ANALYZE"))


async def timed(memory, queries, kind):
    """Milliseconds for the first search, and for each later one."""
    times = []
    for query in list(queries) * ROUNDS:
        started = time.perf_counter()
        found = await memory.search(query)
        times.append((time.perf_counter() - started) * 1000)
        assert found.search == kind and found.memories, found
        assert query not in PLANTED or found.memories[0]["text"] == PLANTED[query], found
    return times[0], times[1:]


async def measure(name, url):
    store, model = Store(url), Local(LOCAL_MODEL, None)
    storage, met = StoredMemories(store, "bench"), True
    try:
        await fill(store, storage, f"{model.name}:384")
        by_vector, by_text = Memory(storage, model, MemorySettings()), Memory(storage, None, MemorySettings())
        for text in PLANTED.values():
            await by_vector.add(text)
        for kind, memory, queries in (("vector", by_vector, PLANTED), ("text", by_text, WORD_QUERIES)):
            first, times = await timed(memory, queries, kind)
            median, p95 = statistics.median(times), statistics.quantiles(times, n=20)[-1]
            met &= p95 < TARGET_MS
            verdict = "met" if p95 < TARGET_MS else "MISSED"
            print(
                f"| {name} | {kind} | {median:.0f} ms | {p95:.0f} ms | {first:.0f} ms | {verdict} |",
                flush=True,
            )
    finally:
        store.close()
    return met


def main():
    print(f"A search over {COUNT:,} memories. Target: under {TARGET_MS} ms at p95.\n")
    print("| Store | Search | Median | p95 | First | Target |\n|---|---|---|---|---|---|")
    with scratch_folder("memories") as folder:
        met = asyncio.run(measure("SQLite", f"sqlite:///{folder}/store.db"))
    with run_postgres() as postgres:
        met &= asyncio.run(measure("PostgreSQL", postgres.create_database()))
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
