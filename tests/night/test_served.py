"""What only the real processes can show."""

import asyncio
import contextlib
import os
import pty
import random
import signal
import threading
import time

import pytest

from tests.harness.rig import Rig
from tests.harness.served import Served
from tests.harness.specs import agent, alert
from tests.servers.process import wait_until


def test_a_rollback_is_made_while_prefect_is_down(serve, target):
    action = {"undo": {"url": f"{target.url}/undo"}, "verify": {"within": "5s", "rollback": True}}
    served = serve(agent(target, action=action), embedded=True)
    run_id = served.run(alert("a"))
    flow_run = f"/flow_runs/{wait_until(lambda: served.status(run_id)['flow_run_id'], 'a flow run')}"
    wait_until(lambda: served.prefect("GET", flow_run).json()["state_type"] == "PAUSED", "the verification")
    (prefect,) = served.children()
    prefect.send_signal(signal.SIGSTOP)
    try:
        assert target.to("/undo") == []
        target.wait_for(1, "/undo", timeout=25)
    finally:
        prefect.send_signal(signal.SIGCONT)
    assert (served.wait(run_id)["actions"][0]["state"], len(target.to("/undo"))) == ("rolled_back", 1)


@pytest.mark.parametrize(("answer", "calls"), [("y", 1), ("", 0)])
def test_approve_prints_the_plan_and_asks_on_a_terminal(serve, target, answer, calls):
    served = serve(agent(target, mode="manual"))
    run_id = served.wait(served.run(alert("a")), "awaiting_approval")["id"]
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"{answer}\n".encode())
    try:
        result = served.cli("approve", run_id, input=None, stdin=terminal)
    finally:
        for each in (keyboard, terminal):
            os.close(each)
    assert f"POST {target.url}/fix" in result.stderr.partition("Approve? [y/N]")[0]
    status = served.wait(run_id, "completed" if calls else "awaiting_approval")["status"]
    assert (result.returncode == 0, len(target.calls)) == (status == "completed", calls)


async def test_a_halt_stops_every_worker_in_mid_list(postgres_url, clean_prefect, target, tmp_path):
    """Each of three processes has a first step at the target when the halt comes."""
    spec = agent(target) | {"agent": {"name": "shop", "concurrency": 50}}
    spec["decide"]["rules"][0]["action"] = ["fix", "second"]
    spec["act"]["actions"]["fix"] |= {"headers": {"X-Worker": "${WORKER}"}, "timeout": "5m"}
    spec["act"]["actions"]["second"] = {"type": "http", "url": f"{target.url}/second"}
    release, runs, chance = threading.Event(), [], random.Random(1)
    target.answer = lambda call: release.wait(240) and 200
    env = {"DATABASE_URL": postgres_url, "PREFECT_API_URL": clean_prefect}
    async with contextlib.AsyncExitStack() as running:
        running.callback(release.set)
        api, *_ = everyone = [
            running.enter_context(
                Served([spec], tmp_path / str(n), env | {"WORKER": f"worker-{n}"}, role=role).start(
                    wait=False
                )
            )
            for n, role in enumerate(["serve", "worker", "worker"])
        ]
        wait_until(lambda: all("is ready." in each.log for each in everyone), "the stack", 240)
        # Through the API, that process would take every run. From here, whichever looks first does.
        sender = await Rig(postgres_url, tmp_path).serve(spec, WORKER="none")
        running.push_async_callback(sender.close)
        while len({call.headers["x-worker"] for call in target.calls}) < 3:
            await asyncio.sleep(chance.uniform(0, 0.25))
            sender.now = time.time()
            runs.append(await sender.start(alert(f"web-{len(runs)}")))
            target.wait_for(len(runs))
        api.put("/agent/halt").raise_for_status()
        release.set()
        ended = [[each["state"] for each in api.wait(run)["actions"]] for run in runs]
    assert (ended, target.to("/second")) == ([["applied", "blocked"]] * len(runs), [])
