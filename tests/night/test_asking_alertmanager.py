"""`signals.alertmanager`, against the real one. The test passes its first webhook on, and no later one."""

import time
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from standwatch.cli import specs as commands
from tests.harness.rig import Rig, states
from tests.harness.served import write_spec
from tests.harness.specs import agent, telling, told, undoable
from tests.servers.process import wait_until
from tests.servers.prometheus import run_prometheus


def at(seconds=0):
    return (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()


class Night:
    def __init__(self, stack, rig, target):
        self.stack, self.rig, self.target = stack, rig, target
        self.api = httpx.Client(base_url=f"{stack.alertmanager_url}/api/v2", trust_env=False)

    async def serve(self, **keys):
        spec = agent(
            self.target, rule={"key": '"web"'}, action=undoable(self.target), **telling(self.target), **keys
        )
        await self.rig.serve(spec | {"signals": {"alertmanager": {"url": self.stack.alertmanager_url}}})

    def post(self, pod, ends=3600, name="HighCPU"):
        body = [{"labels": {"alertname": name, "pod": pod}, "startsAt": at(-1), "endsAt": at(ends)}]
        self.api.post("/alerts", json=body).raise_for_status()

    async def fire(self, pod):
        self.post(pod)
        [webhook, *_] = self.target.wait_for(1, "/webhook")
        self.rig.now = time.time()
        return await self.rig.wait(0, *(await self.rig.submit(webhook.body)).run_ids)

    def mute(self, how, pod):
        if how == "silenced":
            matchers = [{"name": "pod", "value": pod, "isRegex": False}]
            silence = {
                "matchers": matchers,
                "startsAt": at(),
                "endsAt": at(3600),
                "createdBy": "x",
                "comment": "x",
            }
            self.api.post("/silences", json=silence).raise_for_status()
        else:
            self.post(pod, name="NodeDown")
        wait_until(
            lambda: any(each["status"]["state"] == "suppressed" for each in self.api.get("/alerts").json())
        )

    def clear(self, pod):
        self.post(pod, ends=-0.5)
        wait_until(lambda: not self.api.get("/alerts", params={"filter": 'alertname="HighCPU"'}).json())


@pytest.fixture
async def night(tmp_path, target):
    with run_prometheus() as stack:
        inhibit = {"source_matchers": ["alertname=NodeDown"], "target_matchers": ["alertname=HighCPU"]}
        stack.inhibit_rules = [inhibit | {"equal": ["pod"]}]
        stack.set_webhook(f"{target.url}/webhook")
        made = Night(stack, Rig(f"sqlite:///{tmp_path / 'db'}", tmp_path), target)
        yield made
        made.api.close()
        await made.rig.close()


@pytest.mark.parametrize("how", ["silenced", "inhibited"])
@pytest.mark.parametrize("clears", [True, False])
async def test_a_muted_alert_is_judged_by_whether_it_still_fires(night, target, how, clears):
    await night.serve()
    run = await night.fire("a")
    night.mute(how, "a")
    assert states(await night.rig.wait(10, run)) == ["verifying"]
    if clears:
        night.clear("a")
    assert states(await night.rig.wait(51, run)) == ["verified" if clears else "rolled_back"]
    assert len(target.to("/undo")) == (not clears)


async def test_a_waiting_fix_is_not_applied_for_a_silenced_alert_that_has_cleared(night, target):
    await night.serve(mode="manual")
    run = await night.fire("a")
    night.mute("silenced", "a")
    night.clear("a")
    assert (states(await night.rig.decide(run)), target.to("/fix")) == (["stale"], [])


async def test_a_resolution_that_waits_for_the_group_interval_is_not_waited_for(night):
    await night.serve()
    run = await night.fire("a")
    night.clear("a")
    assert states(await night.rig.wait(61, run)) == ["verified"]


async def test_another_alert_of_the_key_counts_before_its_webhook_has_come(night):
    await night.serve()
    run = await night.fire("a")
    night.clear("a")
    night.post("b")
    assert states(await night.rig.wait(10, run)) == ["verifying"]


@pytest.mark.parametrize("trouble", ["restarted", "down"])
@pytest.mark.parametrize(("mode", "state", "fixes"), [("auto", "unverified", 1), ("manual", "stale", 0)])
async def test_an_alertmanager_that_cannot_tell_starts_and_undoes_nothing(
    night, target, trouble, mode, state, fixes
):
    await night.serve(mode=mode)
    run = await night.fire("a")
    night.stack.alertmanager.stop()
    if trouble == "restarted":
        night.stack.alertmanager.start()
        assert night.api.get("/alerts").json() == []
    run = await (night.rig.wait(61, run) if mode == "auto" else night.rig.decide(run))
    assert ([(each["state"], each["code"]) for each in run["actions"]]) == [(state, "no_data")]
    await night.rig.wait(1)
    assert (len(target.to("/fix")), target.to("/undo")) == (fixes, [])
    assert "Alertmanager" in told(target)[-1]


async def test_an_empty_list_is_believed_once_alertmanager_has_been_up_for_long_enough(night):
    await night.serve()
    run = await night.fire("a")
    with night.stack.alertmanager.stopped():
        pass
    assert states(await night.rig.wait(300, run)) == ["verified"]


async def test_another_senders_alert_is_not_looked_for_in_alertmanager(night):
    await night.serve()
    alert = {
        "labels": {"alertname": "HighCPU", "pod": "a"},
        "startsAt": at(),
        "silenceURL": "http://grafana.test",
    }
    run = await night.rig.run({"orgId": 1, "alerts": [alert]})
    assert states(await night.rig.wait(10, run)) == ["verifying"]


@pytest.mark.parametrize("asks", [False, True])
def test_validate_warns_of_a_rollback_that_goes_by_an_alerts_resolution_alone(tmp_path, target, capsys, asks):
    signals = {"signals": {"alertmanager": {"url": "http://127.0.0.1:9"}}} if asks else {}
    path = write_spec(agent(target, action=undoable(target)) | signals, tmp_path / "agentspec.yaml")
    assert commands.validate(path) == 0
    assert ("signals.alertmanager" in capsys.readouterr().err) != asks


@pytest.mark.parametrize("mode", ["auto", "manual"])
async def test_an_alert_that_returns_before_its_resolution_was_sent_is_taken_anew(night, target, mode):
    await night.serve(mode=mode)
    run = await night.fire("a")
    night.clear("a")
    run = await (night.rig.decide(run) if mode == "manual" else night.rig.wait(11, run))
    assert states(run) == ["stale" if mode == "manual" else "verified"]
    await night.rig.wait(31)
    assert len(await night.rig.actions()) == 1
    night.post("a")
    await night.rig.wait(31)
    first, second = await night.rig.actions()
    if mode == "manual":
        assert second["state"] == "awaiting_approval"
    else:
        assert (first["code"], len(told(target, "came back"))) == ("recurred", 1)
    await night.rig.wait(31)
    assert len(await night.rig.actions()) == 2
