"""The disk space that a day takes, when a Prometheus source with 10,000 series is read every 15 s.

Real cycles run on the engine and the store, without Prefect, and the database's growth is scaled to a day. The
first cycle stores a baseline and is counted, so a short measurement overstates the day.
"""

import asyncio
import random
import struct
import sys

import sqlalchemy as sa
import structlog

from benchmarks.report import Report
from tests.harness.rig import Rig
from tests.harness.specs import agent
from tests.harness.target import Target
from tests.servers.postgres import run_postgres
from tests.servers.process import scratch_folder

SERIES, EVERY, CYCLES = 10_000, 15, 40
GIGABYTES_A_DAY = 1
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


def report_day(report, what, shares):
    """`shares` gives the bytes that a cycle adds to each database."""
    for name, size in shares.items():
        report.figure(f"{what}: a cycle in {name}", f"{size / 1000:.0f} kB")
    day = sum(shares.values()) * 86400 / EVERY / 10**9
    report.target(f"{what}: a day", f"{day:.2f} GB", f"at most {GIGABYTES_A_DAY} GB", day <= GIGABYTES_A_DAY)


def main():
    report = Report()
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    with scratch_folder("disk") as folder, run_postgres() as postgres:
        for what, url, data in (
            ("SQLite, a fleet", f"sqlite:///{folder / 'fleet.db'}", fleet),
            ("SQLite, random doubles", f"sqlite:///{folder / 'random.db'}", random_doubles),
            ("PostgreSQL, a fleet", postgres.create_database(), fleet),
        ):
            report_day(report, what, {"Standwatch": asyncio.run(our_bytes_a_cycle(url, folder, data))})
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
