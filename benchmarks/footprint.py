"""Resident memory of both processes: idle, and over a soak of runs."""

import sys
import time

import psutil

from benchmarks.peers import contenders
from benchmarks.report import Report
from tests.harness.specs import alert
from tests.harness.target import Target

STRETCHES, RUNS = 4, 500


def megabytes(served):
    time.sleep(8)
    return [each.memory_info().rss / 1e6 for each in (psutil.Process(served.process.pid), *served.children())]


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
    report.target("idle after the soak", f"{sizes[-1]:.0f} MB", "under 450 MB", sizes[-1] < 450)
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
