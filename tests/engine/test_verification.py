import pytest

from standwatch.people import controls
from standwatch.store import runs
from tests.harness.rig import states
from tests.harness.specs import agent, alert


def cpu(target, value, pod="a"):
    target.readings["/cpu"] = [{"pod": pod, "cpu": value}]


async def applied(rig, target, verify, *, lists=False, rule=None, **safety):
    undo = {"url": f"{target.url}/undo"}
    spec = agent(
        target, polled=True, rule=rule, action={"verify": {"within": "1m"} | verify, "undo": undo}, **safety
    )
    spec["observe"]["sources"]["cpu"] |= {"retries": 0, "lists": lists}
    await rig.serve(spec)
    cpu(target, 95)
    run = await rig.run()
    assert (run["status"], states(run)[0]) == ("running", "verifying")
    return run


async def test_verification_holds_no_slot_and_goes_on_after_a_restart(rig, target):
    run = await applied(rig, target, {"condition": "value < 70"})
    assert await rig.store.read(runs.held) == []
    cpu(target, 75)
    assert states(await rig.wait(10, run)) == ["verifying"]
    await rig.restart()
    cpu(target, 60)
    run = await rig.wait(10, run)
    assert (run["status"], states(run), len(target.calls)) == ("completed", ["verified"], 1)


@pytest.mark.parametrize(
    ("reading", "lists", "state", "status"),
    [
        ([{"pod": "a", "cpu": 10}], False, "verified", "completed"),
        ([{"pod": "a", "cpu": 95}, {"pod": "b", "cpu": 10}], False, "ineffective", "failed"),
        ([{"pod": "b", "cpu": 10}], False, "unverified", "completed"),
        ([{"pod": "a", "cpu": "NaN"}], False, "unverified", "completed"),
        ([], False, "unverified", "completed"),
        (None, False, "unverified", "completed"),
        ([], True, "verified", "completed"),
        (None, True, "unverified", "completed"),
    ],
)
async def test_only_good_data_for_the_same_key_verifies(rig, target, reading, lists, state, status):
    run = await applied(rig, target, {}, lists=lists)
    target.readings["/cpu"] = reading
    run = await rig.wait(60, run)
    assert (run["status"], states(run)) == (status, [state])


async def test_it_must_stay_good_for_as_long_as_for_says(rig, target):
    run = await applied(rig, target, {"for": "20s", "within": "5m"})
    for value, state in (
        (10, "verifying"),
        (95, "verifying"),
        (10, "verifying"),
        (10, "verifying"),
        (10, "verified"),
    ):
        cpu(target, value)
        assert states(await rig.wait(10, run)) == [state]


async def test_a_change_that_did_not_help_is_rolled_back_in_a_freeze_and_reported(rig, target):
    hook = f"{target.url.replace('http', 'json')}/tell"
    limits = {"freeze": [{"from": "12:01", "to": "13:00"}], "budgets": [{"max": 1, "per": "1h"}]}
    run = await applied(rig, target, {"rollback": True}, notify=hook, **limits)
    run = await rig.wait(60, run)

    assert (run["status"], states(run)) == ("failed", ["rolled_back"])
    assert [call.path for call in target.calls] == ["/fix", "/undo", "/tell"]
    assert "rolled back" in target.calls[2].body["title"]


async def test_missing_data_rolls_nothing_back(rig, target):
    run = await applied(rig, target, {"rollback": True})
    del target.readings["/cpu"]
    assert (states(await rig.wait(60, run)), len(target.calls)) == (["unverified"], 1)


async def test_a_halt_stops_a_rollback(rig, target):
    run = await applied(rig, target, {"rollback": True})
    await controls.set_halt(rig.engine, "shop", on=True, by="ana")
    run = await rig.wait(60, run)
    assert (states(run), len(target.calls)) == (["ineffective"], 1)
    assert "Not rolled back: halted by ana" in run["actions"][0]["reason"]


@pytest.mark.parametrize(
    ("value", "ended"), [(10, ["verified", "verifying"]), (95, ["ineffective", "skipped"])]
)
async def test_the_next_step_waits_for_verification(rig, target, value, ended):
    run = await applied(rig, target, {}, rule={"action": ["fix", "fix"]})
    assert states(run) == ["verifying", "pending"]
    cpu(target, value)
    assert states(await rig.wait(60, run)) == ended


async def test_an_alert_is_verified_by_resolving_and_a_plain_signal_by_nothing(rig, target):
    await rig.serve(agent(target, action={"verify": {"within": "1m"}}))
    run = await rig.run(alert("a", "b"))
    await rig.submit(alert("a", status="resolved"))
    assert states(await rig.wait(1, run)) == ["verified", "verifying"]
    assert states(await rig.wait(59, run)) == ["verified", "ineffective"]
    assert states(await rig.run({"signal": "HighCPU", "labels": {"pod": "c"}})) == ["unverified"]
