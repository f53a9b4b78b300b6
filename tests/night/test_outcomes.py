"""Approvals hold for what was shown, records add up, and no change goes wrong in silence."""

import asyncio
import threading

import pytest

from standwatch.adapters.http.action import HttpAction
from standwatch.cli import specs as commands
from standwatch.engine import leases
from standwatch.intake import formats
from standwatch.people import approvals, controls
from standwatch.spec import loader
from tests.console.api import serve_api
from tests.harness.rig import execute, states
from tests.harness.specs import agent, alert, telling, told, undoable, with_steps

UNPLANNABLE = {"type": "kubernetes.undo", "deployment": "web", "kubeconfig": "missing"}


async def rule_of(rig):
    async with serve_api(rig) as api:
        return (await api.http.get("/agent/agents")).json()["agents"][0]["rules"][0]


async def test_a_rollback_needs_no_executor(rig, target):
    """The executor takes no run while Prefect is down."""
    await rig.serve(agent(target, action=undoable(target)))
    run = await rig.run(alert("a"))
    rig.now += 61
    await rig.sweeps[0].start_due()
    await rig.sweeps[0].finish()
    assert (states(await rig.view(run)), len(target.to("/undo"))) == (["rolled_back"], 1)
    assert (await rig.wait(0, run))["status"] == "failed"


@pytest.mark.parametrize("cause", ["refused", "halted"])
async def test_a_rollback_that_did_not_happen_is_told_and_can_be_tried_again(rig, target, cause):
    await rig.serve(agent(target, action=undoable(target), **telling(target)))
    run = await rig.run(alert("a"))
    target.answer = lambda call: 400 if call.path == "/undo" else 200
    await controls.set_halt(rig.engine, None, on=cause == "halted", by="first")
    run = await rig.wait(61, run)
    [action] = run["actions"]
    assert "1 change is still in place" in run["result"]
    assert (action["state"], action["code"], action["left_in_place"]) == (
        "ineffective",
        "rollback_failed",
        True,
    )
    assert [f"standwatch rollback {action['id']}" in text for text in told(target, "taken back")] == [True]
    target.answer, before = lambda call: 200, len(target.to("/undo"))
    async with serve_api(rig) as api:
        if cause == "halted":
            assert (await api.http.post(f"/agent/rollback/{action['id']}")).status_code == 409
            await api.http.delete("/agent/halt")
        assert [(await api.http.post(f"/agent/rollback/{action['id']}")).status_code for _ in range(2)] == [
            200,
            409,
        ]
    run = await rig.wait(0, run)
    assert (run["result"], len(target.to("/undo"))) == ("1 action rolled back", before + 1)
    record = (await rule_of(rig))["record"]
    assert (record["ineffective"], record["rolled_back"], record["bad_in_a_row"]) == (0, 1, 1)


async def test_a_run_that_was_shown_as_waiting_gains_no_other_proposal(rig, target, monkeypatch):
    plan, go_on = HttpAction.plan, threading.Event()

    async def slow_plan(self):
        while self.config.json_["pod"] == "slow" and not go_on.is_set():
            await asyncio.sleep(0.01)
        return await plan(self)

    monkeypatch.setattr(HttpAction, "plan", slow_plan)
    await rig.serve(agent(target, mode="manual"))
    run_id = await rig.start(alert("quick", "slow"))
    working = asyncio.create_task(rig.settle())
    while (await rig.view(run_id))["status"] != "awaiting_approval":
        await asyncio.sleep(0.02)
    go_on.set()
    await working
    run = await rig.decide({"id": run_id})
    assert ([call.body["pod"] for call in target.calls], run["status"]) == (["quick"], "completed")
    later = await rig.view(run["continued_in"])
    assert (later["status"], states(await rig.decide(later))) == ("awaiting_approval", ["applied"])
    assert [call.body["pod"] for call in target.calls] == ["quick", "slow"]


@pytest.mark.parametrize("mode", ["manual", "auto"])
async def test_a_later_step_asks_again_after_an_outage_of_days(rig, target, mode):
    spec = agent(target, mode=mode, expires="10m", action={"verify": {"within": "5m"}}, **telling(target))
    await rig.serve(with_steps(spec, target, second={}))
    run = await rig.run(alert("a"))
    if mode == "manual":
        await rig.decide(run)
    await rig.submit(alert("a", status="resolved"))
    rig.now += 3 * 86400
    await rig.restart()
    run = await rig.wait(0, run)
    assert (states(run), target.to("/second")) == (["verified", "awaiting_approval"], [])
    assert (run["actions"][1]["approvals"], "too much time" in told(target, "approval needed")[-1]) == (
        [],
        True,
    )
    assert states(await rig.decide(run)) == ["verified", "applied"]
    assert (await rule_of(rig))["record"]["approved"] == 1


async def test_an_approval_covers_the_time_that_the_spec_allows_the_earlier_steps(rig, target):
    spec = agent(target, mode="manual", expires="10m", action={"verify": {"within": "2h"}})
    await rig.serve(with_steps(spec, target, second={}))
    run = await rig.decide(await rig.run(alert("a")))
    await rig.wait(7000)
    await rig.submit(alert("a", status="resolved"))
    assert states(await rig.wait(1, run)) == ["verified", "applied"]


async def test_a_record_counts_proposals_and_not_their_steps(rig, target):
    earned = {"approval": "earned", "verify": {}}
    await rig.serve(
        with_steps(agent(target, action=earned, earn_after=3), target, second=earned, third=earned)
    )
    run = await rig.decide(await rig.run(alert("a")))
    await rig.submit(alert("a", status="resolved"))
    for _ in range(3):
        await rig.wait(1)
    assert states(await rig.view(run)) == ["verified"] * 3
    assert (await rule_of(rig))["autonomy"] == {"earned": False, "streak": 1, "needed": 3}


async def test_a_records_counts_add_up_and_what_was_applied_counts_towards_confidence(rig, target):
    await rig.serve(agent(target, break_after=9))
    target.answer = lambda call: 400 if call.body["pod"].startswith("bad") else 200
    await rig.run(alert(*(f"good-{n}" for n in range(20)), "bad-1", "bad-2", "bad-3"))
    await rig.start(alert("gone"))
    await rig.run(alert("gone", status="resolved"))
    record = (await rule_of(rig))["record"]
    assert record["confidence"] == 0.84
    assert [record[name] for name in ("proposed", "applied", "failed", "stale", "other")] == [24, 20, 3, 1, 0]


async def test_what_could_not_be_planned_stops_no_rule_and_is_told_once(rig, target):
    spec = agent(target, **telling(target))
    spec["act"]["actions"]["fix"] = UNPLANNABLE
    await rig.serve(spec)
    assert [states(await rig.run(alert(pod))) for pod in "aaabc"] == [["failed"]] * 5
    rule = await rule_of(rig)
    assert (rule["breaker_open"], rule["record"]["confidence"], len(told(target, "failed"))) == (
        False,
        None,
        3,
    )


@pytest.mark.parametrize("only", [True, False])
async def test_lifting_the_halt_of_every_agent_names_each_halt_that_it_lifts_or_leaves(rig, target, only):
    await rig.serve(agent(target))
    await controls.set_halt(rig.engine, "shop", on=True, by="first", reason="a migration")
    await controls.set_halt(rig.engine, None, on=True, by="second")
    async with serve_api(rig) as api:
        now = (await api.http.delete("/agent/halt", params={"only": only})).json()
    assert states(await rig.run(alert("a"))) == ["blocked" if only else "applied"]
    audited = [(each.agent, each.subject) for each in await rig.audit() if each.event == "halt_lifted"]
    assert audited == [(None, "the halt by second"), ("shop", "the halt by first")][: 1 if only else 2]
    assert [each["by"] for each in now["lifted"] + now["halts"]] == ["second", "first"]
    assert len(now["halts"]) == only


async def test_each_action_of_a_shared_run_has_its_own_sender_and_payload(rig, target):
    await rig.serve(agent(target))
    for sender in ("first", "second"):
        delivery = formats.from_json(alert(sender))
        await rig.engine.intake.deliver(rig.spec, delivery.payload, delivery.observations, by=sender)
    await rig.settle()
    found = await rig.actions()
    assert (len({each["run_id"] for each in found}), [each["sender"] for each in found]) == (
        1,
        ["first", "second"],
    )
    async with serve_api(rig) as api:
        for each in found:
            assert (await api.http.get(f"/agent/evidence/{each['id']}")).json()["payload"] == alert(
                each["sender"]
            )


@pytest.mark.parametrize("obstacle", ["halt", "no rule", "freeze", "simulation"])
async def test_a_signal_that_could_not_be_acted_on_is_taken_when_it_is_sent_again(rig, target, obstacle):
    first = agent(
        target, rule={"condition": str(obstacle != "no rule").lower()}, freeze=[{}] * (obstacle == "freeze")
    )
    first["agent"]["mode"] = "simulation" if obstacle == "simulation" else "production"
    await rig.serve(first)
    await controls.set_halt(rig.engine, None, on=obstacle == "halt", by="first")
    await rig.submit(alert("a"))
    await rig.wait(10)
    await controls.set_halt(rig.engine, None, on=False, by="first")
    await rig.serve(agent(target))
    assert [(await rig.submit(alert("a"))).accepted for _ in range(2)] == [1, 0]
    await rig.settle()
    assert len(target.calls) == 1


async def test_a_signal_that_names_no_agent_goes_to_every_agent_that_its_signature_allows(rig, target):
    await rig.serve(agent(target))
    for name, signals in (("billing", {}), ("signed", {"grafana_secret": "a-long-signing-secret"})):
        await rig.serve(agent(target) | {"agent": {"name": name}, "signals": signals})
    async with serve_api(rig) as api:
        replies = [
            await api.http.post("/agent/signals", json=body)
            for body in (alert("a"), alert("b") | {"orgId": 1})
        ]
        assert [(each.status_code, each.json().get("accepted")) for each in replies] == [(200, 3), (200, 2)]
        assert (await api.http.post("/agent/run", json={})).status_code == 400
    await rig.settle()
    assert sorted(call.body["pod"] for call in target.calls) == list("aaabb")


@pytest.mark.parametrize("ending", ["blocked", "stale"])
async def test_a_list_that_ends_early_after_a_change_fails_its_run_and_is_told(rig, target, ending):
    spec = agent(target, mode="manual", action={"verify": {}}, **telling(target))
    await rig.serve(with_steps(spec, target, second={"json": {"size": "${SIZE}"}, "target": "db"}), SIZE="1")
    run = await rig.decide(await rig.run(alert("a")))
    if ending == "blocked":
        await controls.set_halt(rig.engine, None, on=True, by="first")
    else:  # the second step's plan is no longer the one that was shown
        rig.engine._versions[rig.spec.version] = loader.load(rig.spec.path, {"SIZE": "2"})
    await rig.submit(alert("a", status="resolved"))
    run = await rig.wait(1, run)
    assert (states(run), run["status"]) == (["verified", ending], "failed")
    [message] = told(target, "left in place")
    assert f"second is {ending}" in message and "fix on a" in message


@pytest.mark.parametrize(
    ("state", "title", "keys"),
    [
        ("failed", "failed", {"url": "http://127.0.0.1:9/fix", "retries": 0}),
        ("ineffective", "did not help", {"verify": {"within": "1m"}}),
        ("unverified", "not be verified", {"verify": {"within": "1m"}}),
        ("expired", "expired", {"approval": "required"}),
    ],
)
async def test_a_person_is_told_of_each_bad_outcome(rig, target, state, title, keys):
    await rig.serve(agent(target, action=keys, **telling(target)))
    run = await rig.run(
        {"signal": "HighCPU", "labels": {"pod": "a"}} if state == "unverified" else alert("a")
    )
    assert states(await rig.wait(3601, run)) == [state]
    await rig.wait(1)
    assert ["fix on a" in text for text in told(target, title)] == [True]


async def test_alerts_that_the_sender_left_out_are_told_once(rig, target):
    await rig.serve(agent(target, **telling(target)))
    async with serve_api(rig) as api:
        for pod in "ab":
            (
                await api.http.post("/agent/signals", json=alert(pod) | {"truncatedAlerts": 12})
            ).raise_for_status()
    await rig.settle()
    assert (["left out 12 alerts" in text for text in told(target)], len(target.to("/fix"))) == ([True], 2)


async def test_a_run_that_keeps_raising_backs_off_and_ends(rig, target):
    await rig.serve(agent(target, **telling(target)))
    run_id, tries = await rig.start(alert("a")), 0
    for _ in range(600):
        rig.now += 1
        for work in await leases.claim_due(rig.engine):
            tries += 1
            await leases.retry_later(work, RuntimeError("Prefect refuses it"))
    run = await rig.wait(0, run_id)
    assert (tries, run["status"], target.to("/fix")) == (10, "failed", [])
    assert "Prefect refuses it" in run["result"] and len(told(target, "could not go on")) == 1


async def test_a_pass_that_succeeds_ends_the_backing_off(rig, target):
    await rig.serve(agent(target, mode="manual"))
    run_id = await rig.start(alert("a"))
    for _ in range(9):
        [work] = await leases.claim_due(rig.engine)
        await leases.retry_later(work, RuntimeError("Prefect is down"))
        rig.now += 60
    await execute(*await leases.claim_due(rig.engine))
    await controls.cancel(rig.engine, run_id, by="first")
    await leases.retry_later(*await leases.claim_due(rig.engine), RuntimeError("Prefect is down"))
    assert (await rig.wait(60, run_id))["result"] == "cancelled by first; 1 action cancelled"


async def test_a_change_that_a_list_left_in_place_can_be_taken_back_unless_it_was_made_again_since(
    rig, target
):
    target.answer = lambda call: 400 if call.path == "/second" else 200
    spec = agent(target, action={"undo": {"url": f"{target.url}/undo"}}, **telling(target))
    await rig.serve(with_steps(spec, target, second={}))
    older = await rig.run(alert("a"))
    await rig.wait(301)
    newer = await rig.run(alert("a"))
    assert f"standwatch rollback {newer['actions'][0]['id']}" in told(target, "left in place")[1]
    with pytest.raises(approvals.Conflict, match=f"changed again since, in the run {newer['id']}"):
        await controls.roll_back(rig.engine, older["actions"][0]["id"], by="first")
    await controls.roll_back(rig.engine, newer["actions"][0]["id"], by="first")
    assert (states(await rig.wait(3, newer)), len(target.to("/undo"))) == (["rolled_back", "failed"], 1)


async def test_an_approved_change_that_a_guard_then_blocks_is_told(rig, target):
    await rig.serve(agent(target, mode="manual", budgets=[{"max": 1, "per": "1h"}], **telling(target)))
    assert states(await rig.decide(await rig.run(alert("a", "b")))) == ["applied", "blocked"]
    assert "budget" in told(target, "not made")[0]


@pytest.mark.parametrize("url", ["hooks.slack.com/services/x", "slak://a/b/c"])
async def test_a_notify_url_that_cannot_work_is_found_by_validate_and_shown_as_down(rig, target, capsys, url):
    await rig.serve(agent(target, mode="manual", notify=url))
    commands.validate(rig.spec.path)
    assert "safety.notify: entry 1 will get no message" in capsys.readouterr().err
    await rig.run(alert("a"))
    assert "message_undelivered" in [each.event for each in await rig.audit()]
    async with serve_api(rig) as api:
        [down] = (await api.http.get("/agent/agents")).json()["agents"][0]["targets_down"]
    assert (down["name"], "Apprise" in down["error"]) == ("safety.notify", True)
