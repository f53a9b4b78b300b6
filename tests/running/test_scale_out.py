"""Two `serve` processes and a worker on one PostgreSQL, one Redis and one Prefect server."""

import contextlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.harness.fixtures import forget_deployments
from tests.harness.served import Served
from tests.harness.specs import agent, alert
from tests.harness.target import Target
from tests.servers.process import wait_until

PULSE = """
import asyncio, os
from standwatch.background import Agent

class Pulse(Agent):
    async def run(self):
        self.memory["starts"] = self.memory.get("starts", 0) + 1
        await self.emit("HighCPU", labels={"pod": f"pulse {self.memory['starts']} {os.getpid()}"})
        await asyncio.Event().wait()
"""


def named(name, spec, **more):
    return spec | {"agent": {"name": name, "concurrency": 6}} | more


@pytest.fixture(scope="module")
def stack(postgres, redis_server, shared_prefect, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stack")
    (folder / "pulse.py").write_text(PULSE)
    env = {
        "DATABASE_URL": postgres.create_database(),
        "REDIS_URL": redis_server.url,
        "PREFECT_API_URL": shared_prefect.api_url,
        "STANDWATCH_LEASE": "12s",
    }
    with contextlib.ExitStack() as running:
        running.callback(forget_deployments, shared_prefect.api_url)
        target = running.enter_context(Target())
        target.readings["/cpu"] = []
        specs = [
            named("plain", agent(target)),
            named("thrifty", agent(target, budgets=[{"max": 3, "per": "1h"}])),
            named("timed", agent(target, polled=True), schedule={"every": "3s"}),
            named("watched", agent(target), agents={"pulse": {"type": f"{folder}/pulse.py:Pulse"}}),
        ]
        everyone = [
            running.enter_context(Served(specs, folder / str(n), env, role=role).start(wait=False))
            for n, role in enumerate(["serve", "serve", "worker"])
        ]
        wait_until(lambda: all("is ready." in each.log for each in everyone), "the stack", 240)
        yield SimpleNamespace(apis=everyone[:2], everyone=everyone, target=target)


def at_once(stack, name, pods):
    """A run for each pod, half through each API. Gives how their actions ended."""
    with ThreadPoolExecutor(len(pods)) as pool:
        started = list(
            pool.map(lambda n: stack.apis[n % 2].run(alert(pods[n]), agent=name), range(len(pods)))
        )
    return Counter(action["state"] for run in started for action in stack.apis[0].wait(run)["actions"])


def effects(stack, prefix):
    return [call.body["pod"] for call in stack.target.calls if call.body["pod"].startswith(prefix)]


def test_a_budget_is_spent_once_between_them(stack):
    assert at_once(stack, "thrifty", [f"budget-{n}" for n in range(10)]) == {"applied": 3, "blocked": 7}
    assert len(effects(stack, "budget")) == 3


def test_a_cooldown_holds_in_every_process(stack):
    assert at_once(stack, "plain", ["same"] * 8) == {"applied": 1, "blocked": 7}
    assert effects(stack, "same") == ["same"]


def test_a_halt_given_to_one_stops_them_all(stack):
    stack.apis[0].put("/agent/halt", params={"agent": "plain"}).raise_for_status()
    assert at_once(stack, "plain", [f"halted-{n}" for n in range(6)]) == {"blocked": 6}
    stack.apis[1].delete("/agent/halt", params={"agent": "plain"}).raise_for_status()
    assert at_once(stack, "plain", ["halted-no-more"]) == {"applied": 1}
    assert effects(stack, "halted") == ["halted-no-more"]


def test_each_scheduled_time_starts_one_cycle(stack):
    api = stack.apis[0]
    wait_until(lambda: len(api.runs(agent="timed", status="completed")) >= 3, "three cycles", every=0.5)
    reads = len(stack.target.reads)
    cycles = api.runs(agent="timed")
    times = [
        api.prefect("GET", f"/flow_runs/{run['flow_run_id']}").json()["expected_start_time"] for run in cycles
    ]
    assert len(set(times)) == len(cycles) >= reads


def test_one_process_runs_the_background_agents_and_another_takes_over_their_memory(stack):
    (first,) = wait_until(lambda: effects(stack, "pulse"), "the agent's signal")
    leader = next(each for each in stack.everyone if first == f"pulse 1 {each.process.pid}")
    leader.kill()
    _, second = wait_until(lambda: len(effects(stack, "pulse")) > 1 and effects(stack, "pulse"), "a takeover")
    assert second in [f"pulse 2 {each.process.pid}" for each in stack.everyone if each is not leader]
    leader.start()
