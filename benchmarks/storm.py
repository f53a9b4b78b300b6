"""1,000 distinct alerts, each in a request of its own and each needing an HTTP action."""

import contextlib
import statistics
import sys
import threading
import time

from benchmarks.load import post_all
from benchmarks.peers import contenders
from benchmarks.report import Report, p95
from tests.harness.specs import alert
from tests.harness.target import Target
from tests.servers.process import wait_until

ALERTS, ROUNDS, PEER_SECONDS = 1000, 3, 60


def pods(name):
    return [f"{name}-{number}" for number in range(ALERTS)]


def storm(contender, target, name):
    """Signals a second, actions a second, and the times of /agent/status meanwhile."""
    served, over, took = contender.served, threading.Event(), []
    watched = served.wait(served.run(alert(f"watched-{name}")))["id"]

    def watch():
        while not over.wait(0.05):
            asked = time.perf_counter()
            served.status(watched)
            took.append(time.perf_counter() - asked)

    target.calls.clear()
    threading.Thread(target=watch).start()
    started = time.time()
    try:
        intake = post_all(contender.port, contender.path, map(alert, pods(name)))
        last = target.wait_for(ALERTS, timeout=300)[-1].at
    finally:
        over.set()
    wait_until(
        lambda: not served.runs(status="running") and not served.runs(status="queued"), "the runs to end"
    )
    assert sorted(call.body["pod"] for call in target.calls) == sorted(pods(name)), (
        "an action was lost or repeated"
    )
    return ALERTS / intake, ALERTS / (last - started), took


def rulebook_rate():
    """The whole storm would take it a quarter of an hour, so its rate is taken over the first minute."""
    with Target() as target, contenders.ansible_rulebook(target) as contender:
        contender.send(alert("warm-up"))
        target.wait_for(1)
        started = time.time()

        def send():
            with contextlib.suppress(
                OSError, EOFError
            ):  # it holds senders back, and is stopped before they finish
                post_all(contender.port, contender.path, map(alert, pods("web")))

        threading.Thread(target=send, daemon=True).start()
        time.sleep(PEER_SECONDS)
        return (len(target.calls) - 1) / (target.calls[-1].at - started)


def main():
    report = Report()
    with contenders.bare_route() as bare:
        rates = [ALERTS / post_all(bare.port, bare.path, map(alert, pods("web"))) for _ in range(ROUNDS)]
    with Target() as target, contenders.standwatch(target) as contender:
        time.sleep(5)
        intake, actions, statuses = zip(
            *(storm(contender, target, f"r{n}") for n in range(ROUNDS)), strict=True
        )
    bare_rate, intake, actions = map(statistics.median, (rates, intake, actions))
    status = p95([each for took in statuses for each in took])
    report.figure("signals a second: bare route, Standwatch", f"{bare_rate:.0f}, {intake:.0f}")
    report.target(
        "durable intake, of the bare route's rate",
        f"{intake / bare_rate:.2f}",
        "0.5",
        intake >= bare_rate / 2,
    )
    report.target(
        "/agent/status during the storm, p95", f"{status * 1000:.0f} ms", "under 250 ms", status < 0.25
    )
    report.figure("Standwatch: actions a second, none lost or repeated", f"{actions:.0f}")
    peer = rulebook_rate()
    report.figure("ansible-rulebook: actions a second", f"{peer:.2f}")
    report.ratio("actions a second, more than ansible-rulebook", actions / peer, 100)
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
