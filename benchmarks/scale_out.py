"""Two agents on two workers against one on one, on a PostgreSQL that is 2 ms away.

Each agent gets a backlog of alerts, and its worker's actions are counted at the target. The two set-ups take turns.
"""

import asyncio
import contextlib
import statistics
import sys
import time

import psutil
import psycopg
import structlog

from benchmarks.peers.contenders import listens
from benchmarks.report import Report
from tests.harness.rig import Rig
from tests.harness.served import Served
from tests.harness.specs import agent, alert
from tests.harness.target import Target
from tests.servers.postgres import run_postgres
from tests.servers.prefect import run_prefect_server
from tests.servers.process import Process, free_port, scratch_folder, wait_until

DELAY, ALERTS, ROUNDS = 0.002, 1000, 3


def round_trip(url):
    with psycopg.connect(url, autocommit=True) as connection:
        started = time.perf_counter()
        for _ in range(200):
            connection.execute("SELECT 1")
        return (time.perf_counter() - started) / 200


async def fill_queues(url, folder, specs, turn):
    rig = Rig(url, folder)
    rig.now = time.time()
    try:
        for start in range(0, ALERTS, 250):
            for spec in specs:
                await rig.serve(spec)
                await rig.submit(alert(*(f"{rig.spec.name}-{turn}-{start + n}" for n in range(250))))
    finally:
        await rig.close()


def work_off(postgres, url, folder, target, specs, turn):
    """Actions a second, and the cores that the whole machine used meanwhile."""
    target.calls.clear()
    asyncio.run(fill_queues(url, folder, specs, turn))
    target.wait_for(1)
    psutil.cpu_percent()
    calls = target.wait_for(ALERTS * len(specs), timeout=300)
    cores = psutil.cpu_percent() * psutil.cpu_count() / 100
    unfinished = "SELECT 1 FROM standwatch_runs WHERE finished IS NULL"
    wait_until(lambda: not postgres.execute(unfinished), "the runs to end", every=0.5)
    assert len({call.body["pod"] for call in target.calls}) == len(target.calls) == len(calls)
    time.sleep(3)  # for what Prefect still records
    return len(calls) / (calls[-1].at - calls[0].at), cores


def main():
    report = Report()
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    with contextlib.ExitStack() as running:
        folder, target = running.enter_context(scratch_folder("bench")), running.enter_context(Target())
        postgres, prefect = running.enter_context(run_postgres()), running.enter_context(run_prefect_server())
        port, near = free_port(), postgres.url()
        relay = [sys.executable, "-m", "benchmarks.delay", port, postgres.port, DELAY]
        running.enter_context(Process(relay, folder / "relay.log", listens(port)))
        far = near.replace(f":{postgres.port}/", f":{port}/")
        report.figure("added to a round trip", f"{(round_trip(far) - round_trip(near)) * 1000:.1f} ms")
        specs = [agent(target) | {"agent": {"name": name}} for name in ("one", "two")]
        for spec in specs:
            env = {"DATABASE_URL": far, "PREFECT_API_URL": prefect.api_url}
            running.enter_context(Served([spec], folder / spec["agent"]["name"], env, role="worker"))
        work_off(postgres, near, folder, target, specs, "warm-up")
        turns = [
            [work_off(postgres, near, folder, target, specs[:count], f"{turn}-{count}") for count in (1, 2)]
            for turn in range(ROUNDS)
        ]
    rates = []
    for what, results in zip(("one on one", "two on two"), zip(*turns, strict=True), strict=True):
        rate, cores = map(statistics.median, zip(*results, strict=True))
        report.figure(f"{what}: actions a second; cores in use", f"{rate:.0f}; {cores:.1f}")
        rates.append(rate)
    report.ratio("two agents on two workers, against one on one", rates[1] / rates[0], 1.7)
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
