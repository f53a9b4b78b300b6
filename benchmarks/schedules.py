"""20, then 100 agents that each read a source every 20 s, all at the same moment, and another agent's signals."""

import contextlib
import random
import sys
import time

from benchmarks.peers import contenders
from benchmarks.report import Report
from tests.harness.served import Served
from tests.harness.specs import agent, alert
from tests.harness.target import Target
from tests.servers.process import scratch_folder, wait_until

EVERY, SECONDS = 20, 60


@contextlib.contextmanager
def scheduled_agents(target, count):
    """With `shop`, which has no schedule. Each of the others has read its source once."""
    target.readings["/cpu"] = [{"pod": "web", "cpu": 5}]
    polling = agent(target, polled=True) | {"schedule": [{"every": f"{EVERY}s"}]}
    specs = [agent(target), *(polling | {"agent": {"name": f"agent-{n}"}} for n in range(count))]
    with scratch_folder("bench") as folder, Served(specs, folder) as served:
        wait_until(lambda: len(target.reads) >= count, "a cycle of each agent", timeout=180)
        yield served


def measure(count):
    """Cores in use, cycles as a share of those that were due, and each signal's seconds to its action."""
    pauses, took = random.Random(1), []
    with Target() as target, scheduled_agents(target, count) as served:
        time.sleep(EVERY - (time.time() + 1) % EVERY)  # to a second before the next round
        started, cpu, reads = time.time(), contenders.cpu_seconds(), len(target.reads)
        while time.time() < started + SECONDS - 3:
            sent = time.time()
            served.signal(alert(f"web-{len(took)}"), agent="shop")
            took.append(target.wait_for(len(took) + 1)[-1].at - sent)
            time.sleep(pauses.uniform(1, 2))
        time.sleep(max(started + SECONDS - time.time(), 0))
        cores = (contenders.cpu_seconds() - cpu) / (time.time() - started)
        return cores, (len(target.reads) - reads) / (count * SECONDS / EVERY), took


def main():
    report = Report()
    for count in (20, 100):
        cores, share, took = measure(count)
        report.figure(f"{count} agents: cores in use; cycles run, of those due", f"{cores:.2f}; {share:.0%}")
        report.seconds(f"{count} agents: signal → action, the slowest", max(took), 2)
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
