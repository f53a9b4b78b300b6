"""A minute of distinct alerts, each in a request of its own and each needing an HTTP action.

They come faster than they can be acted on. In a second such minute, another rule's signals, approvals and rollbacks
are timed.
"""

import contextlib
import itertools
import statistics
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.load import post_all
from benchmarks.peers import contenders
from benchmarks.report import Report, p95
from tests.harness.specs import agent, alert
from tests.harness.target import Target
from tests.servers.process import wait_until

SECONDS, BURST, ROUNDS = 60, 1000, 3
OFFERED = 0.13
"""Alerts a second, as a share of the bare route's requests: just above the target for actions."""
PROBE_EVERY, VERIFY_WITHIN = 3, 2


def pods(name, count):
    return [f"{name}-{number}" for number in range(count)]


def spec_with_probes(target, probed):
    """Besides the storm's rule: one that acts alone, one that asks, and one whose change never helps."""
    spec = agent(target)
    more = {
        "urgent": {},
        "asks": {"approval": "required"},
        "fails": {
            "undo": {"url": f"{probed.url}/undo"},
            "verify": {"within": f"{VERIFY_WITHIN}s", "every": "1s", "rollback": True},
        },
    }
    for name, keys in more.items():
        rule = {"name": name, "condition": f'name == "{name}"', "key": "labels.pod", "action": name}
        spec["decide"]["rules"].append(rule)
        spec["act"]["actions"][name] = {"type": "http", "url": f"{probed.url}/{name}", **keys}
    spec["safety"]["break_after"] = 1000
    return spec


class Probes:
    """Each method gives the seconds until one effect reached its target."""

    def __init__(self, served, target):
        self.served, self.target, self.numbers = served, target, itertools.count()
        self.waiting = [
            served.wait(served.run(self._alert("asks")), "awaiting_approval")["id"]
            for _ in range(SECONDS // PROBE_EVERY + 1)
        ]

    def signal(self):
        return self._until("/urgent", lambda: self.served.signal(self._alert("urgent")))

    def approval(self):
        return self._until("/asks", lambda: self.served.post(f"/agent/approve/{self.waiting.pop()}"))

    def rollback(self):
        """From the end of `verify.within`."""
        self._until("/undo", lambda: self.served.signal(self._alert("fails")))
        return self.target.to("/undo")[-1].at - self.target.to("/fails")[-1].at - VERIFY_WITHIN

    def status(self):
        asked = time.time()
        self.served.status(self.waiting[0])
        return time.time() - asked

    def _alert(self, name):
        return alert("", labels={"alertname": name, "pod": str(next(self.numbers))})

    def _until(self, path, cause):
        count, sent = len(self.target.to(path)), time.time()
        cause()
        return self.target.wait_for(count + 1, path, timeout=300)[count].at - sent


def repeat(probe, pause, over):
    took = []
    while not over.wait(pause):
        took.append(probe())
    return took


def work_off(served, target, wanted):
    target.wait_for(len(wanted), timeout=600)
    wait_until(lambda: not served.runs(status="running") + served.runs(status="queued"), "the runs to end")
    assert sorted(call.body["pod"] for call in target.calls) == sorted(wanted), (
        "an action was lost or repeated"
    )
    target.calls.clear()


def storm(contender, name, rate):
    """Gives the seconds that it lasted, and the pods whose alerts were taken."""
    sent = pods(name, int(rate * SECONDS))
    seconds, refused = post_all(contender.port, contender.path, map(alert, sent), rate=rate)
    return seconds, set(sent) - {body["alerts"][0]["labels"]["pod"] for body in refused}


def sustained(contender, target, rate):
    """Actions a second while a storm lasted, and how many alerts still waited at its end."""
    seconds, taken = storm(contender, "web", rate)
    made = len(target.calls)
    work_off(contender.served, target, taken)
    return made / seconds, len(taken) - made


def probed_storm(contender, target, probed, rate):
    """Each probe's times."""
    probes, over = Probes(contender.served, probed), threading.Event()
    pauses = dict.fromkeys(("signal", "approval", "rollback"), PROBE_EVERY) | {"status": 0.25}
    with ThreadPoolExecutor(len(pauses)) as pool:
        took = {name: pool.submit(repeat, getattr(probes, name), each, over) for name, each in pauses.items()}
        try:
            _, taken = storm(contender, "probed", rate)
        finally:
            over.set()
    work_off(contender.served, target, taken)
    return {name: each.result() for name, each in took.items()}


def burst(contender, name):
    """Requests a second, sent as fast as they are answered."""
    return BURST / post_all(contender.port, contender.path, map(alert, pods(name, BURST)))[0]


def rulebook_rate(rate):
    with Target() as target, contenders.ansible_rulebook(target) as contender:
        contender.send(alert("warm-up"))
        target.wait_for(1)
        started, alerts = time.time(), map(alert, pods("web", int(rate * SECONDS)))

        def send():
            with contextlib.suppress(OSError, EOFError):  # it holds senders back until it is stopped
                post_all(contender.port, contender.path, alerts, rate=rate)

        threading.Thread(target=send, daemon=True).start()
        time.sleep(SECONDS)
        return (len(target.calls) - 1) / (target.calls[-1].at - started)


def main():
    report = Report()
    with contenders.bare_route() as route:
        bare = statistics.median(burst(route, "web") for _ in range(ROUNDS))
    with (
        Target() as target,
        Target() as probed,
        contenders.standwatch(target, spec_with_probes(target, probed)) as contender,
    ):
        actions, behind = sustained(contender, target, bare * OFFERED)
        intakes = []
        for name in map(str, range(ROUNDS)):
            intakes.append(burst(contender, name))
            work_off(contender.served, target, pods(name, BURST))
        took = probed_storm(contender, target, probed, bare * OFFERED)
    intake = statistics.median(intakes)
    report.figure("bare route: requests a second", f"{bare:.0f}")
    report.figure(
        f"alerts a second for {SECONDS} s; not yet acted on then", f"{bare * OFFERED:.0f}; {behind}"
    )
    report.figure("actions a second, none lost or repeated", f"{actions:.0f}")
    report.share("sustained actions, of the bare route's requests", actions / bare, 0.12)
    for what, name, most in (
        ("another rule's signal → action", "signal", 2),
        ("approval → action", "approval", 1),
        ("rollback due → action", "rollback", 1),
        ("/agent/status", "status", 0.25),
    ):
        report.seconds(f"meanwhile, {what}, p95", p95(took[name]), most)
    report.share(f"intake of a burst, {intake:.0f} a second, of the bare route's", intake / bare, 0.5)
    peer = rulebook_rate(bare * OFFERED)
    report.figure("ansible-rulebook: actions a second", f"{peer:.2f}")
    report.ratio("actions a second, more than ansible-rulebook", actions / peer, 100)
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
