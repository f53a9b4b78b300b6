"""A signal that kills the process is set aside, and a run that kills it is given up."""

import asyncio
import sys

import pytest

from standwatch.engine import leases
from standwatch.intake.markers import Markers
from tests.harness.specs import agent, alert, telling, told
from tests.servers.process import wait_until

DIES_IN = """
import os, sys
from standwatch.adapters.http.action import HttpAction
from standwatch.cli import main
from standwatch.policy import rules

plan, match = HttpAction.plan, rules.match

async def planning(self):
    if self.config.url.endswith("/plan"):
        os.kill(os.getpid(), 9)
    return await plan(self)

def matching(rule, observation, *more):
    if observation.labels["pod"] == "rule":
        os.kill(os.getpid(), 9)
    return match(rule, observation, *more)

HttpAction.plan, rules.match = planning, matching
main()
"""


@pytest.mark.parametrize("fatal", ["plan", "rule"])
def test_a_signal_that_has_killed_the_process_twice_is_set_aside_and_the_rest_go_on(fatal, serve, target):
    spec = agent(target, action={"url": target.url + "/${{ labels.pod }}"}, **telling(target))
    served = serve(spec, command=[sys.executable, "-c", DIES_IN])
    served.http.post("/agent/signals", json=alert(fatal, "innocent"))
    assert served.process.wait(60) == -9
    assert served.start(wait=False).process.wait(60) == -9
    served.start()
    (message,) = wait_until(lambda: told(target, "a signal was set aside"), "the message")
    assert "died twice while it worked on the signal HighCPU" in message
    (run,) = served.runs()
    assert "set aside" in str(served.wait(run["id"]))

    assert served.signal(alert(fatal, starts="2026-12-25T11:30:00Z"))["run_ids"] == []
    served.signal(alert("later"))
    target.wait_for(1, "/later")
    assert [call.path for call in target.calls if call.path != "/tell"] == ["/innocent", "/later"]


async def test_a_marker_is_set_only_while_its_job_runs_and_only_a_dead_process_leaves_one(tmp_path):
    markers, reader = Markers(tmp_path), Markers(tmp_path)

    def named():
        return markers.path.read_bytes().partition(b"\0")[0]

    async def job():
        assert named() == b"first"
        with pytest.raises(asyncio.CancelledError):
            await asyncio.sleep(60)
        return named()

    async def watched():
        return await markers.during("first", job())

    task = asyncio.create_task(watched())
    await asyncio.sleep(0)
    assert named() == b""
    task.cancel()
    assert await task == b"first"

    markers.set("second")
    assert reader.left_by_the_dead() == []
    (tmp_path / "running.dead").write_bytes(markers.path.read_bytes())
    assert (reader.left_by_the_dead(), reader.left_by_the_dead()) == (["second"], [])


@pytest.mark.parametrize(("deaths", "status", "calls"), [(4, "completed", 1), (5, "failed", 0)])
async def test_a_run_whose_executor_keeps_dying_is_given_up(rig, target, deaths, status, calls):
    await rig.serve(agent(target, **telling(target)))
    run_id = await rig.start(alert("a"))
    for _ in range(deaths):
        assert len(await leases.claim_due(rig.engine)) == 1
        await rig.restart()
    run = await rig.wait(0, run_id)
    assert (run["status"], len(target.to("/fix"))) == (status, calls)
    assert any("died 5 times in a row" in each for each in told(target)) == (status == "failed")


@pytest.mark.parametrize("survives", [True, False])
async def test_a_death_is_forgotten_once_a_run_gets_through_the_same_series(
    rig, target, survives, monkeypatch
):
    target.readings["/cpu"] = [{"pod": "a", "cpu": 1}]
    await rig.serve(agent(target, polled=True))
    marker = f"shop {rig.spec.version} cpu:cpu{{pod=a}}"
    monkeypatch.setattr(Markers, "left_by_the_dead", lambda _: [marker])
    await rig.engine.set_aside.count_deaths()
    if survives:
        await rig.run()
    await rig.engine.set_aside.count_deaths()
    assert rig.engine.set_aside.identities(rig.spec) == ([] if survives else ["cpu:cpu{pod=a}"])
