import pytest

from standwatch.people import controls
from standwatch.people.approvals import Conflict
from tests.harness.rig import states
from tests.harness.specs import agent, alert

NOTIFY = {"type": "notify", "body": "hello"}


def reason(run):
    return run["actions"][0]["reason"]


async def test_a_repeat_is_blocked_while_an_action_is_open(rig, target):
    await rig.serve(agent(target, mode="manual"))
    first, repeat, other = [await rig.run(alert(pod)) for pod in ("a", "a", "b")]

    assert states(first) == states(other) == ["awaiting_approval"]
    assert (repeat["status"], states(repeat)) == ("completed", ["blocked"])
    assert reason(repeat) == "an action for this problem is already open: it is awaiting approval"


async def test_two_alerts_for_one_problem_in_one_run_make_one_change(rig, target):
    await rig.serve(agent(target, rule={"key": "name", "action": ["fix", "fix"]}))
    assert states(await rig.run(alert("a", "b"))) == ["applied", "applied", "blocked", "skipped"]
    assert [call.body["pod"] for call in target.calls] == ["a", "a"]


async def test_the_cooldown_is_per_key_and_outlives_a_restart(rig, target):
    await rig.serve(agent(target, rule={"cooldown": "10m"}))
    await rig.run(alert("a"))
    await rig.restart()
    await rig.wait(240)

    assert (
        reason(await rig.run(alert("a"))) == "cooldown: the last action for this problem was 4m ago; 6m to go"
    )
    assert states(await rig.run(alert("b"))) == ["applied"]
    await rig.wait(360)
    assert states(await rig.run(alert("a"))) == ["applied"]
    assert [call.body["pod"] for call in target.calls] == ["a", "b", "a"]


async def test_a_rejection_starts_the_cooldown_and_spends_no_budget(rig, target):
    await rig.serve(agent(target, mode="manual", budgets=[{"max": 1, "per": "1h"}]))
    await rig.decide(await rig.run(alert("a")), approve=False)

    assert reason(await rig.run(alert("a"))).startswith("cooldown")
    assert states(await rig.decide(await rig.run(alert("b")))) == ["applied"]


@pytest.mark.parametrize(
    ("scope", "applied"), [("target", ["a", "a", "b"]), ("rule", ["a", "a"]), ("agent", ["a", "a"])]
)
async def test_a_budget_counts_its_scope_and_rolls(rig, target, scope, applied):
    await rig.serve(agent(target, rule={"cooldown": "0s"}, budgets=[{"max": 2, "per": "1h", "scope": scope}]))
    runs = [await rig.run(alert(pod)) for pod in "aaab"]

    assert [call.body["pod"] for call in target.calls] == applied
    assert reason(runs[2]).startswith("budget: 2 of 2 changes for")
    await rig.wait(3600)
    assert states(await rig.run(alert("a"))) == ["applied"]


async def test_a_daily_budget_starts_again_at_midnight_in_its_zone(rig, target):
    await rig.serve(
        agent(target, budgets=[{"max": 1, "per": "day", "timezone": "Asia/Tokyo"}])
    )  # it is 21:00 there
    await rig.run(alert("a"))
    await rig.wait(3 * 3600 - 1)
    assert states(await rig.run(alert("b"))) == ["blocked"]
    await rig.wait(1)
    assert states(await rig.run(alert("b"))) == ["applied"]


async def test_approved_actions_meet_the_budget_again_before_they_apply(rig, target):
    await rig.serve(agent(target, mode="manual", budgets=[{"max": 1, "per": "1h"}]))
    run = await rig.decide(await rig.run(alert("a", "b", "c")))
    assert sorted(states(run)) == ["applied", "blocked", "blocked"]
    assert len(target.calls) == 1


@pytest.mark.parametrize(
    ("window", "frozen"),
    [
        ({"days": ["fri"], "from": "13:00", "to": "24:00", "timezone": "Europe/Madrid"}, True),
        ({"days": ["fri"], "from": "13:00", "to": "24:00"}, False),
        ({"days": ["thu"], "from": "22:00", "to": "12:01"}, True),
        ({"days": ["thu"], "from": "22:00", "to": "12:00"}, False),
        ({"days": ["fri"], "from": "22:00", "to": "13:00"}, False),
        ({"days": ["Saturday"], "timezone": "Pacific/Auckland"}, True),
    ],
)
async def test_a_freeze_holds_in_its_own_time_zone(rig, target, window, frozen):
    await rig.serve(agent(target, freeze=[window]))  # it is Friday, 12:00 UTC
    assert states(await rig.run(alert("a"))) == ["blocked" if frozen else "applied"]
    assert len(target.calls) == (not frozen)


async def test_a_halt_stops_changes_and_approvals_but_not_notifications(rig, target):
    spec = agent(target, mode="manual", freeze=[], rule={"action": "fix"})
    spec["decide"]["rules"].append({"name": "tell", "condition": 'name == "news"', "action": "tell"})
    spec["act"]["actions"]["tell"] = NOTIFY | {"approval": "none"}
    await rig.serve(spec)
    waiting = await rig.run(alert("a"))
    await controls.set_halt(rig.engine, None, on=True, by="ana", reason="incident")
    await rig.restart()

    assert reason(await rig.run(alert("b"))) == "halted by ana 1s ago: incident"
    assert states(await rig.run({"signal": "news"})) == ["applied"]
    with pytest.raises(Conflict, match="halted by ana"):
        await rig.decide(waiting)
    assert not target.calls
    await controls.set_halt(rig.engine, None, on=False, by="ana")
    assert states(await rig.decide(waiting)) == ["applied"]


async def test_the_breaker_stops_a_rule_after_three_failures_in_a_row_until_it_is_reset(rig, target):
    spec = agent(target, rule={"action": ["tell", "fix"], "cooldown": "0s"})
    spec["act"]["actions"]["tell"] = NOTIFY  # a step that always works must not hide the failures
    await rig.serve(spec)
    for status in (500, 500, 200, 500, 500, 500):
        target.answer = lambda call, status=status: status
        assert states(await rig.run(alert("a"))) == ["applied", "applied" if status == 200 else "failed"]
    target.answer = lambda call: 200
    await rig.wait(86400)

    assert "standwatch reset hot" in reason(await rig.run(alert("b")))
    await controls.reset_breaker(rig.engine, rig.spec, "hot", by="ana")
    assert states(await rig.run(alert("b"))) == ["applied", "applied"]
    assert len(target.calls) == 7


async def test_simulation_plans_applies_nothing_and_counts_only_for_itself(rig, target):
    spec = agent(target, mode="manual")
    await rig.serve(spec | {"agent": {"name": "shop", "mode": "simulation"}})
    run = await rig.run(alert("a"))

    assert (run["status"], run["result"], states(run)) == ("completed", "simulated", ["simulated"])
    assert run["stages"]["act"]["status"] == "skipped"
    assert "/fix" in run["actions"][0]["summary"]
    assert states(await rig.run(alert("a"))) == ["blocked"]
    assert not target.calls
    await rig.serve(spec)
    assert states(await rig.run(alert("a"))) == ["awaiting_approval"]
