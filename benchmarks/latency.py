"""Signal → action, approval → action and CPU for each run, beside stock Prefect and ansible-rulebook."""

import random
import statistics
import sys
import time

from benchmarks.peers import contenders
from benchmarks.report import Report
from tests.harness.specs import agent, alert
from tests.harness.target import Target

ROUNDS, WARM_UP = 15, 2
pauses = random.Random(1)


def measure(contender, target):
    """The median seconds from sending to the effect, and CPU seconds for each run, idle time between included."""
    took = []
    for number in range(-WARM_UP, ROUNDS):
        if number == 0:
            time.sleep(6)  # for what the warm-up still writes
            cpu = contenders.cpu_seconds()
        count, sent = len(target.calls), time.time()
        contender.send(alert(f"web-{number}"))
        took.append(target.wait_for(count + 1)[count].at - sent)
        time.sleep(pauses.uniform(0.5, 1.5))  # each run finishes alone, and no poll is met in step
    time.sleep(6)
    assert len(target.calls) == WARM_UP + ROUNDS
    return statistics.median(took[WARM_UP:]), (contenders.cpu_seconds() - cpu) / ROUNDS


def approvals(target):
    """Median seconds from approval to the effect: through our API, and through Prefect's form."""
    took = {"api": [], "form": []}
    with contenders.standwatch(target, agent(target, mode="manual")) as contender:
        served = contender.served
        for number, way in enumerate(list(took) * 8):
            run = served.wait(served.run(alert(f"web-{number}")), "awaiting_approval")
            time.sleep(pauses.uniform(1, 1.5))
            sent = time.time()
            if way == "api":
                served.post(f"/agent/approve/{run['id']}")
            else:
                served.prefect(
                    "POST", f"/flow_runs/{run['flow_run_id']}/resume", {"run_input": {"decision": "approve"}}
                )
            took[way].append(target.wait_for(number + 1)[number].at - sent)
    return statistics.median(took["api"]), statistics.median(took["form"])


def main():
    report, found = Report(), {}
    for start in (contenders.standwatch, contenders.stock_prefect, contenders.ansible_rulebook):
        with Target() as target, start(target) as contender:
            latency, cpu = found[start.__name__] = measure(contender, target)
        report.figure(
            f"{start.__name__}: signal → action p50, CPU a run", f"{latency * 1000:.0f} ms, {cpu:.2f} s"
        )
    ours, stock, rulebook = found.values()
    report.ratio("signal → action, faster than stock Prefect", stock[0] / ours[0], 35)
    report.ratio("signal → action, faster than ansible-rulebook", rulebook[0] / ours[0], 4)
    report.ratio("CPU a run, less than stock Prefect", stock[1] / ours[1], 20)
    with Target() as target:
        for way, took in zip(("our API", "Prefect's form"), approvals(target), strict=True):
            report.target(
                f"approval → action p50, through {way}", f"{took * 1000:.0f} ms", "under 1 s", took < 1
            )
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
