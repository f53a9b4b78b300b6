"""Disk space: a day of a Prometheus source with 10,000 series every 15 s, and Prefect's database once it is steady.

Real cycles run on the engine and the store, and the database's growth is scaled to a day. The first cycle stores a
baseline and is counted, so a short measurement overstates the day. Prefect's part is measured on a served process:
what a cycle adds, and what is left of that after its flow run is deleted, are each scaled by how long they are kept.
"""

import asyncio
import contextlib
import math
import random
import sqlite3
import struct
import sys
import time

import sqlalchemy as sa
import structlog
from prefect.client.orchestration import PrefectClient

from benchmarks import schedules
from benchmarks.report import Report
from standwatch.flows import embedded, idle_cycles
from standwatch.store.database import Store
from tests.harness.rig import Rig
from tests.harness.specs import agent
from tests.harness.target import Target
from tests.servers.postgres import run_postgres
from tests.servers.process import scratch_folder, wait_until

SERIES, EVERY, CYCLES = 10_000, 15, 40
AGENTS, DAY = 20, 86400
METRICS = ("cpu_ratio", "latency_seconds", "requests_total", "memory_bytes", "up")


def new_pod(chance):
    service = f"service-{chance.randrange(200)}"
    return {
        "instance": f"10.{chance.randrange(4)}.{chance.randrange(256)}.{chance.randrange(256)}:8080",
        "job": service,
        "namespace": f"team-{chance.randrange(20)}",
        "node": f"node-{chance.randrange(100)}",
        "pod": f"{service}-{chance.randbytes(5).hex()}-{chance.randbytes(3).hex()}",
    }


def fleet(chance):
    """Each pod has two noisy gauges of full precision, a counter, a size in pages and a constant.

    Two pods are replaced at each reading, so a pod lives for about four hours.
    """
    pods = [
        (new_pod(chance), chance.randrange(10**8), chance.random()) for _ in range(SERIES // len(METRICS))
    ]
    while True:
        for _ in range(2):
            pods[chance.randrange(len(pods))] = new_pod(chance), 0, chance.random()
        pods = [(pod, count + int(load * chance.uniform(0, 3000)), load) for pod, count, load in pods]
        pods.sort(key=lambda each: each[0]["instance"])
        values = [
            (
                load * chance.uniform(0.7, 1),
                chance.lognormvariate(-3, 0.5),
                count,
                4096 * int(load * 200_000 + chance.uniform(0, 2000)),
                1,
            )
            for _, count, load in pods
        ]
        yield [
            ({"__name__": name, **pod}, own[index])
            for index, name in enumerate(METRICS)
            for (pod, _, _), own in zip(pods, values, strict=True)
        ]


def random_doubles(chance):
    """The same series in a new order each time, and 64 random bits for each value. Nothing can compress those."""
    for reading in fleet(chance):
        chance.shuffle(reading)
        yield [(labels, struct.unpack("d", chance.randbytes(8))[0]) for labels, _ in reading]


def as_reply(reading):
    result = [{"metric": labels, "value": [0, repr(value)]} for labels, value in reading]
    return {"status": "success", "data": {"resultType": "vector", "result": result}}


def spec_for(target):
    """Its rule is evaluated for every series, and matches none."""
    spec = agent(target, rule={"source": "fleet", "condition": 'labels.job == "" && value > 1'})
    source = {"type": "prometheus", "url": target.url, "query": "fleet", "timeout": "1m"}
    return spec | {"observe": {"sources": {"fleet": source}}}


def size_of(tx):
    """In bytes, with indexes and free pages. SQLite's count includes what is still in its write-ahead log."""
    if tx.connection.dialect.name == "postgresql":
        return tx.execute(sa.text("SELECT pg_database_size(current_database())")).scalar()
    return tx.execute(
        sa.text("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    ).scalar()


async def our_bytes_a_cycle(url, folder, data, cycles=CYCLES):
    rig, readings = Rig(url, folder), data(random.Random(0))
    try:
        with Target() as target:
            await rig.serve(spec_for(target))
            before = await rig.store.read(size_of)
            for _ in range(cycles):
                target.readings["/api/v1/query?query=fleet"] = as_reply(next(readings))
                run = await rig.run()
                assert run["status"] == "completed" and not run["actions"], run
                rig.now += EVERY
            return (await rig.store.read(size_of) - before) / cycles
    finally:
        await rig.close()


def tables_in(path):
    """Bytes in the pages of the event tables, in the pages of the others, and in the others' rows alone."""
    query = """SELECT tbl_name IN ('events', 'event_resources') AS is_event, sum(pgsize), sum(payload)
        FROM dbstat JOIN sqlite_schema USING (name) GROUP BY is_event ORDER BY is_event"""
    with contextlib.closing(sqlite3.connect(path, timeout=30)) as database:
        (_, others, rows), (_, events, _) = database.execute(query)
    return events, others, rows


async def forget_idle_cycles(served):
    store = Store(f"sqlite:///{served.home / 'standwatch.db'}")
    async with PrefectClient(served.prefect_api) as client:
        await idle_cycles.forget(store, client, time.time())
    store.close()


def prefects_bytes_a_cycle(rounds=6):
    """Each part's size, with the seconds for which it is kept."""
    with Target() as target, schedules.scheduled_agents(target, AGENTS) as served:

        def between_rounds(count):
            wait_until(lambda: len(target.reads) >= count, "the cycles", timeout=300, every=0.2)
            time.sleep(8)  # for Prefect to record them

        def emptied():
            asyncio.run(forget_idle_cycles(served))
            time.sleep(4)  # Prefect deletes their logs afterwards
            return tables_in(path)

        path = served.home / "prefect" / "prefect.db"
        between_rounds(2 * AGENTS)
        before = emptied()
        between_rounds((2 + rounds) * AGENTS)
        full, after = tables_in(path), emptied()
    cycles = rounds * AGENTS
    return {
        "events": ((after[0] - before[0]) / cycles, embedded.EVENTS_KEPT + embedded.VACUUM_EVERY),
        "the flow run": ((full[1] - before[1]) / cycles, idle_cycles.KEPT + idle_cycles.EVERY),
        "what stays": (max(after[2] - before[2], 0) / cycles, 30 * DAY),
    }


def gigabytes(parts, every, after):
    return sum(size * min(kept, after) / every for size, kept in parts) / 10**9


def main():
    report = Report()
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    prefects = prefects_bytes_a_cycle()
    for name, (size, kept) in prefects.items():
        report.figure(f"a cycle in Prefect: {name}, for {kept / 3600:.1f} h", f"{size / 1000:.1f} kB")
    steady = gigabytes(prefects.values(), schedules.EVERY / AGENTS, math.inf)
    report.target(f"Prefect's database for {AGENTS} agents", f"{steady:.2f} GB", "at most 2 GB", steady <= 2)
    with scratch_folder("disk") as folder, run_postgres() as postgres:
        for what, url, data in (
            ("SQLite, a fleet", f"sqlite:///{folder / 'fleet.db'}", fleet),
            ("SQLite, random doubles", f"sqlite:///{folder / 'random.db'}", random_doubles),
            ("PostgreSQL, a fleet", postgres.create_database(), fleet),
        ):
            ours = asyncio.run(our_bytes_a_cycle(url, folder, data))
            day = gigabytes([(ours, DAY), *prefects.values()], EVERY, DAY)
            what += f": {ours / 1000:.0f} kB a cycle; a day, with Prefect "
            report.target(what, f"{day:.2f} GB", "at most 1 GB", day <= 1)
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
