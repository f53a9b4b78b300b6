"""Resident memory of both processes, idle and over a soak of runs; and ours at its peak, with large signals queued."""

import sys
import threading
import time

import psutil

from benchmarks.peers import contenders
from benchmarks.report import Report
from tests.harness.specs import alert
from tests.harness.target import Target
from tests.limits import capped

STRETCHES, RUNS = 4, 500


def megabytes(served):
    time.sleep(8)
    return [each.memory_info().rss / 1e6 for each in (psutil.Process(served.process.pid), *served.children())]


def peak_with_large_signals():
    """In MB. 150 signals of 3 MB come while every slot is busy, and are worked off after a kill."""
    with Target() as target, contenders.standwatch(target) as contender:
        served, release = contender.served, threading.Event()
        target.answer = lambda call: release.wait(300) and 200
        for number in range(150):
            served.signal(alert(f"large-{number}", annotations={"log": "x" * 3_000_000}))
        queueing = capped.peak(served.process.pid)
        served.kill()
        release.set()
        served.start()
        target.wait_for(150, timeout=300)
        return max(queueing, capped.peak(served.process.pid)) / 1e6


def main():
    report = Report()
    with Target() as target, contenders.standwatch(target) as contender:
        served = contender.served
        served.wait(served.run(alert("first")))
        ours, prefect = megabytes(served)
        what = f"idle: {ours:.0f} MB and Prefect's {prefect:.0f} MB"
        report.target(what, f"{ours + prefect:.0f} MB", "at most 420 MB", ours + prefect <= 420)
        sizes = []
        for stretch in range(STRETCHES):
            for run_id in [served.run(alert(f"{stretch}-{number}")) for number in range(RUNS)]:
                served.wait(run_id, timeout=300)
            sizes.append(sum(parts := megabytes(served)))
            report.figure(
                f"idle again after {(stretch + 1) * RUNS} runs",
                " + ".join(f"{each:.0f}" for each in parts) + " MB",
            )
    growth = sizes[-1] / sizes[STRETCHES // 2 - 1] - 1
    report.target("growth over the soak's second half", f"{growth:.1%}", "under 2%", growth < 0.02)
    report.target("idle after the soak", f"{sizes[-1]:.0f} MB", "at most 420 MB", sizes[-1] <= 420)
    peak = peak_with_large_signals()
    report.target("peak with 150 signals of 3 MB", f"{peak:.0f} MB", "under 1 GiB", peak * 1e6 < capped.GIB)
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
