"""A backtest of stored history: its speed, and its time and memory at ten times the history.

The history is a fleet read every 30 s, in which a few series run hot at any time, with the actions and the
audit trail that the engine would have left. Each backtest has a process of its own, so that its peak memory
is its own.
"""

import asyncio
import json
import math
import resource
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.report import Report
from standwatch.model import ActionState, Observation, Reading, RunStatus
from standwatch.policy import rules
from standwatch.rehearsal import backtest
from standwatch.rehearsal.scripted import Scripted
from standwatch.spec import loader
from standwatch.store import baselines, proposals, readings
from standwatch.store.commits import Commit
from standwatch.store.database import Store
from standwatch.store.tables import RUNS, Run

SERIES, CYCLES, START = 20, 2500, 1_798_200_000.0
SPEC = """
agent: {name: shop}
observe:
  sources:
    cpu: {type: prometheus, url: "http://127.0.0.1:9", query: cpu}
decide:
  rules:
    - {name: hot, source: cpu, condition: value > 80, for: 1m, key: labels.deployment, cooldown: 10m, action: grow}
act:
  actions:
    grow: {type: kubernetes.scale, namespace: shop, deployment: "${{ labels.deployment }}", by: 1, max: 10}
safety:
  mode: auto
  budgets: [{max: 3, per: 1h, scope: target}]
"""


def reading(cycle):
    def seen(index):
        value = round(50 + 30.6 * math.sin(cycle / 30 + index), 2)  # above 80 for 6% of the time
        labels = {"namespace": "shop", "deployment": f"service-{index}"}
        return rules.identified("cpu", Observation("cpu_percent", labels, value=value))

    return Reading("cpu", START + 30 * cycle, tuple(map(seen, range(SERIES))))


def write(tx, decided):
    for number, polled, proposed in decided:
        run_id, tx.now = f"run-{number:032}", polled.reading.at
        stages = {name: {"status": "completed", "at": tx.now} for name in ("observe", "decide")}
        run = Run(
            id=run_id,
            agent="shop",
            version="old",
            trigger="schedule",
            status=RunStatus.COMPLETED,
            stages=stages,
        )
        tx.insert(RUNS, run)
        readings.add_polled(tx, "shop", run_id, "rules", [polled])
        proposals.add(tx, [replace(each, run_id=run_id) for each in proposed])
        steps = [each.steps[0] for each in proposed]
        for step in steps:
            tx.audit("rule:hot", "proposed", agent="shop", run_id=run_id, action_id=step.id)
        for step in steps:
            for state in (
                (step.state,) if step.state is ActionState.BLOCKED else (ActionState.APPLYING, step.state)
            ):
                tx.audit(
                    "standwatch", state, agent="shop", run_id=run_id, action_id=step.id, reason=step.reason
                )


async def fill(url, cycles):
    spec, store = loader.loads(SPEC), Store(url)
    world, present = Scripted(spec, START), None
    for first in range(0, cycles, 500):
        decided = []
        for number in range(first, first + 500):
            world.pass_time((seen := reading(number)).at)
            packed = baselines.pack_after("shop", seen, present)
            polled, present = baselines.Polled(seen, packed), (packed.use, packed.baseline_content)
            decided.append((number, polled, [world.proposals.pop(each) for each in world.cycle([seen])]))
        world.seen_by.clear()
        await store.write(Commit.UPKEEP, lambda tx, decided=decided: write(tx, decided))
    store.close()


def replay(url):
    spec = loader.loads(SPEC)
    wall, cpu = time.perf_counter(), time.process_time()
    totals = backtest.from_store(spec, url, 0).totals
    times = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
    assert totals["unchanged"] and not totals["added"] and not totals["removed"], totals
    print(json.dumps(totals | times | {"mb": peak_megabytes()}))


def peak_megabytes():
    status = Path("/proc/self/status")
    if status.exists():  # on Linux, ru_maxrss starts at the parent's
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def measure(report, name, urls):
    for url, cycles in zip(urls, (CYCLES, 10 * CYCLES), strict=True):
        asyncio.run(fill(url, cycles))

    def median(url, times):
        argv = [sys.executable, "-m", "benchmarks.replay", url]
        found = [
            json.loads(subprocess.run(argv, check=True, stdout=subprocess.PIPE).stdout) for _ in range(times)
        ]
        return sorted(found, key=lambda each: each["wall"])[times // 2]

    small, large = median(urls[0], 5), median(urls[1], 1)
    for each in (small, large):
        what = (
            f"{name}, {each['observations']:,} observations, {each['actions'] + each['blocked']:,} proposals"
        )
        report.figure(what, f"{each['wall']:.1f} s ({each['cpu']:.1f} s of CPU), {each['mb']:.0f} MB")
    speed = min(each["observations"] / each["wall"] for each in (small, large))
    slower, larger = large["wall"] / small["wall"], large["mb"] / small["mb"]
    report.target(f"{name}, observations a second", f"{speed:,.0f}", "20,000", speed >= 20_000)
    report.target(f"{name}, time at 10× the history", f"{slower:.1f}×", "at most 12×", slower <= 12)
    report.target(f"{name}, peak memory at 10× the history", f"{larger:.2f}×", "at most 1.1×", larger <= 1.1)


def main():
    from tests.servers.postgres import run_postgres
    from tests.servers.process import scratch_folder

    report = Report()
    with scratch_folder("replay") as folder:
        measure(report, "SQLite", [f"sqlite:///{folder}/{size}.db" for size in ("small", "large")])
    with run_postgres() as postgres:
        measure(report, "PostgreSQL", [postgres.create_database() for _ in range(2)])
    return 1 if report.missed else 0


if __name__ == "__main__":
    sys.exit(replay(sys.argv[1]) if sys.argv[1:] else main())
