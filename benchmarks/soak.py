"""Breaks a scaled-out stack again and again while signals arrive, then counts effects at the target.

    python -m benchmarks.soak [--seconds N] [--kills N] [--seed N]

One `serve` and three workers share real PostgreSQL, Redis and Prefect servers. Each signal asks for one
HTTP change that is not idempotent, under no cooldown, so nothing but the engine keeps it from repeating.
The seed fixes the order of the faults; where they land in a run is left to the machine.
"""

import argparse
import contextlib
import itertools
import random
import signal
import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass, field

import httpx
import redis

from tests.harness.forking import Forked
from tests.harness.served import is_alive
from tests.harness.target import Target
from tests.servers.postgres import run_postgres
from tests.servers.prefect import run_prefect_server
from tests.servers.process import scratch_folder, wait_until
from tests.servers.redis import run_redis

LEASE = 4
STREAM = "soak"
_PATIENCE = 240
_GROUP = 16


@dataclass
class Report:
    faults: Counter = field(default_factory=Counter)
    acknowledged: int = 0
    applied: int = 0
    unknown: int = 0
    never_sent: int = 0
    """Of the unknown ones: those that had no effect at the target, so that a person was called for nothing."""
    lost: list[str] = field(default_factory=list)
    """Acknowledged, with neither an effect nor an action reported as unknown."""
    repeated: list[str] = field(default_factory=list)
    misreported: list[str] = field(default_factory=list)
    """Had its effect, but is shown as neither applied nor unknown."""

    @property
    def kills(self):
        return self.faults["kill_worker"] + self.faults["kill_serve"]

    @property
    def passed(self):
        return bool(self.applied) and not (self.lost or self.repeated or self.misreported)


def spec_for(target):
    rule = {"condition": 'name == "fix"', "key": "labels.id", "cooldown": "0s", "action": "fix"}
    stream = {"type": "redis.stream", "stream": STREAM, "reclaim_after": LEASE}
    fix = {"type": "http", "url": f"{target.url}/fix", "json": {"id": "${{ labels.id }}"}, "timeout": "1m"}
    return {
        "agent": {"name": "soak", "concurrency": 4},
        "signals": {"dedup_window": "1d"},
        "observe": {"sources": {"queue": stream}},
        "decide": {"rules": [{"name": "posted", **rule}, {"name": "queued", "source": "queue", **rule}]},
        "act": {"actions": {"fix": fix}},
        "safety": {"mode": "auto"},
    }


class Stack:
    def __init__(self, running, prefect):
        self.prefect = prefect
        self.postgres = running.enter_context(run_postgres())
        self.redis = running.enter_context(run_redis())
        self.target = running.enter_context(Target())
        self.target.answer = lambda call: time.sleep(0.3) or 200  # so that kills land in mid-write
        folder = running.enter_context(scratch_folder("soak"))
        env = {
            "DATABASE_URL": self.postgres.url(),
            "REDIS_URL": self.redis.url,
            "PREFECT_API_URL": prefect.api_url,
            "STANDWATCH_LEASE": LEASE,
        }
        self.api, *self.workers = everyone = [
            Forked([spec_for(self.target)], folder / str(number), env, role=role)
            for number, role in enumerate(["serve", "worker", "worker", "worker"])
        ]
        for each in everyone:
            running.enter_context(each.start(wait=False))
        wait_until(lambda: all("is ready." in each.log for each in everyone), "the stack", _PATIENCE)

    def holders(self):
        """The run and epoch that each worker holds now."""
        held = self.postgres.execute("SELECT holder, id, epoch FROM standwatch_runs WHERE holder IS NOT NULL")
        by_process = {int(holder.split(":")[-2]): (run, epoch) for holder, run, epoch in held}
        return {each: by_process[each.process.pid] for each in self.workers if each.process.pid in by_process}

    def kill_worker(self, chance):
        victim = chance.choice(list(wait_until(self.holders, "a busy worker", _PATIENCE)))
        time.sleep(chance.uniform(0, 0.4))
        victim.kill()
        victim.start()

    def kill_serve(self, _chance):
        self.api.kill()
        self.api.start()

    def freeze_worker(self, chance):
        """Until a run that it holds has been taken over."""
        held = None
        while held is None:
            victim = chance.choice(list(wait_until(self.holders, "a busy worker", _PATIENCE)))
            victim.process.send_signal(signal.SIGSTOP)
            try:
                time.sleep(0.1)  # for a commit that it had already sent
                if held := self.holders().get(victim):
                    later = "SELECT 1 FROM standwatch_runs WHERE id = '{}' AND epoch > {}".format(*held)
                    wait_until(lambda q=later: self.postgres.execute(q), "a takeover", _PATIENCE, every=0.3)
            finally:
                victim.process.send_signal(signal.SIGCONT)

    def restart_postgres(self, chance):
        _outage(self.postgres, chance)

    def restart_redis(self, chance):
        _outage(self.redis, chance)

    def restart_prefect(self, chance):
        _outage(self.prefect, chance)

    def is_idle(self):
        with self.redis.client() as client:
            (group,) = client.xinfo_groups(STREAM)
            read = group["last-delivered-id"] == client.xinfo_stream(STREAM)["last-generated-id"]
        unfinished = "SELECT 1 FROM standwatch_runs WHERE finished IS NULL"
        return read and not group["pending"] and not self.postgres.execute(unfinished)


FAULTS = (
    "kill_worker",
    "kill_serve",
    "freeze_worker",
    "restart_postgres",
    "restart_redis",
    "restart_prefect",
)


def _outage(server, chance):
    with server.stopped():
        time.sleep(chance.uniform(0.5, 2))


def _send(stack, way, acknowledged, stop):
    """A webhook is sent again until it is acknowledged, as Alertmanager does. A stream's entry is sent once.

    Every tenth webhook is a group of alerts, so that a kill can find many calls under way.
    """
    with stack.redis.client() as client:
        for number in itertools.count():
            group = _GROUP if way == "posted" and number % 10 == 9 else 1
            names = [f"{way}-{number}-{each}" for each in range(group)]
            while not stop.wait(0.25):
                with contextlib.suppress(httpx.HTTPError, redis.RedisError):
                    if way == "posted":
                        stack.api.signal([{"signal": "fix", "labels": {"id": name}} for name in names])
                    else:
                        _add_once(client, *names)
                    acknowledged.extend(names)
                    break
                if way == "queued":
                    break
            if stop.is_set():
                return


def _add_once(client, name):
    """Not through `xadd`: the client would send it again, as a new entry, if the answer were lost."""
    connection = client.connection_pool.get_connection()
    try:
        connection.send_command("XADD", STREAM, "*", "signal", "fix", "labels", f'{{"id": "{name}"}}')
        connection.read_response()
    finally:
        client.connection_pool.release(connection)


def soak(seconds, seed, prefect, say=print, kills=0):
    """Every kind of fault happens at least once, however short the time."""
    chance, report, acknowledged, stop = random.Random(seed), Report(), [], threading.Event()
    with contextlib.ExitStack() as running:
        stack = Stack(running, prefect)
        senders = [
            threading.Thread(target=_send, args=(stack, way, acknowledged, stop))
            for way in ("posted", "queued")
        ]
        running.callback(stop.set)
        for sender in senders:
            sender.start()
        started, plan = time.monotonic(), chance.sample(FAULTS, len(FAULTS))
        while plan or time.monotonic() - started < seconds or report.kills < kills:
            fault = plan.pop() if plan else chance.choice([*FAULTS, *["kill_worker"] * (60 if kills else 2)])
            stack.target.wait_for(len(stack.target.calls) + 3, timeout=_PATIENCE)  # it has recovered
            say(f"{time.monotonic() - started:6.1f} s  {fault.replace('_', ' ')}")
            getattr(stack, fault)(chance)
            report.faults[fault] += 1
        stop.set()
        for sender in senders:
            sender.join()
        wait_until(stack.is_idle, "every run to finish", _PATIENCE, every=0.5)
        for each in (stack.api, *stack.workers):
            assert is_alive(each.process), f"a process ended by itself:\n{each.log[-3000:]}"
        states = stack.postgres.execute("SELECT key, state FROM standwatch_actions")
        # A kill between a request's headers and its body leaves an empty one, which changes nothing.
        effects = Counter(call.body["id"] for call in stack.target.calls if call.body != "")
    applied, unknown = (
        {key for key, state in states if state == wanted} for wanted in ("applied", "unknown")
    )
    report.acknowledged, report.applied, report.unknown = len(acknowledged), len(applied), len(unknown)
    report.never_sent = sum(not effects[name] for name in unknown)
    report.lost = [name for name in acknowledged if not effects[name] and name not in unknown]
    report.repeated = [name for name, count in effects.items() if count > 1]
    report.misreported = [name for name in effects if name not in applied | unknown]
    return report


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, help="default: 600, unless --kills is given")
    parser.add_argument("--kills", type=int, default=0, help="go on until this many, with few other faults")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with run_prefect_server() as prefect:
        seconds = (0 if arguments.kills else 600) if arguments.seconds is None else arguments.seconds
        report = soak(seconds, arguments.seed, prefect, lambda line: print(line, flush=True), arguments.kills)
    print(", ".join(f"{fault.replace('_', ' ')} × {count}" for fault, count in report.faults.items()))
    print(f"{report.acknowledged} signals acknowledged; {report.applied} applied, {report.unknown} unknown")
    print(f"{report.never_sent} of the unknown calls never reached the target, in {report.kills} kills")
    print(f"lost: {report.lost}; repeated: {report.repeated}; misreported: {report.misreported}")
    return 0 if report.passed else 1


if __name__ == "__main__":
    sys.exit(main())
