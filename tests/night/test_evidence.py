"""Doubt never starts a change, never passes a verification and never causes a rollback."""

import asyncio

import pytest

from tests.console.api import serve_api
from tests.harness.rig import states
from tests.harness.specs import agent, alert, telling, told, undoable

ONE_KEY = {"key": '"web"'}
LATER = "2026-12-25T11:30:00Z"


def plain(status="firing", value=97):
    return {"signal": "HighCPU", "labels": {"pod": "a"}, "value": value, "status": status}


def grafana(status, reason=None, **more):
    body = alert("a", status=status, silenceURL="http://grafana.test/silence", **more)
    body["alerts"][0]["annotations"] = {"grafana_state_reason": reason} if reason else {}
    return body | {"orgId": 1}


async def fire(rig, body):
    [run_id] = (await rig.submit(body)).run_ids
    return await rig.wait(0, run_id)


async def record(rig):
    async with serve_api(rig) as api:
        return (await api.http.get("/agent/agents")).json()["agents"][0]["rules"][0]


async def test_a_fix_is_verified_only_when_nothing_with_its_key_fires(rig, target):
    await rig.serve(agent(target, rule=ONE_KEY, action=undoable(target)))
    run = await fire(rig, alert("web-a", "web-b"))
    await rig.submit(alert("web-a", status="resolved"))
    assert states(await rig.wait(10, run)) == ["verifying", "blocked"]
    await rig.submit(alert("web-b", status="resolved"))
    assert states(await rig.wait(2, run)) == ["verified", "blocked"]


@pytest.mark.parametrize(("body", "state"), [("web", "applied"), ("${{ labels.pod }}", "stale")])
async def test_a_waiting_fix_whose_own_alert_has_resolved_is_applied_only_if_it_fits_another(
    rig, target, body, state
):
    await rig.serve(agent(target, rule=ONE_KEY, action={"json": body}, mode="manual", **telling(target)))
    run = await fire(rig, alert("web-a", "web-b"))
    await rig.submit(alert("web-a", status="resolved"))
    assert states(await rig.decide(run)) == [state, "blocked"]
    assert ["web-b} still fires" in each for each in told(target, "not made")] == [True] * (state == "stale")


@pytest.mark.parametrize("polled", [False, True])
async def test_a_problem_that_comes_back_in_the_cooldown_costs_the_credit_and_is_told(rig, target, polled):
    action = {"verify": {"within": "1m"}, "approval": "earned"}
    await rig.serve(
        agent(target, polled=polled, rule=ONE_KEY, action=action, earn_after=1, **telling(target))
    )

    async def see(pod, firing):
        target.readings["/cpu"] = [{"pod": pod, "cpu": 95 if firing else 20}]
        return await rig.run(None if polled else alert(pod, status="firing" if firing else "resolved"))

    run = await rig.decide(await see("web-a", True))
    await see("web-a", False)
    assert states(await rig.wait(10, run)) == ["verified"]
    assert (await record(rig))["autonomy"]["earned"]
    for _ in range(2):
        await rig.wait(30)
        assert states(await see("web-b", True)) == ["blocked"]
    rule = await record(rig)
    assert (rule["record"]["verified"], rule["record"]["ineffective"], rule["autonomy"]["earned"]) == (
        0,
        1,
        False,
    )
    assert (rule["record"]["confidence"], rule["record"]["recovery_seconds"]) == (0.333, 0)
    assert ["web-b" in text for text in told(target, "came back")] == [True]


async def test_an_alert_that_only_repeats_after_a_metric_verified_the_fix_has_not_come_back(rig, target):
    spec = agent(target, polled=True, action={"verify": {"source": "cpu", "condition": "value < 50"}})
    spec["decide"]["rules"][0] |= {"source": "signal", "condition": "true"}
    target.readings["/cpu"] = [{"pod": "a", "cpu": 10}]
    await rig.serve(spec)
    assert states(await rig.wait(10, await rig.run(alert("a")))) == ["verified"]
    assert states(await rig.run(alert("a"))) == ["blocked"]
    assert (await record(rig))["record"]["verified"] == 1


@pytest.mark.parametrize(
    ("series", "verdict"),
    [
        ([({"pod": "cart"}, 0), ({"pod": "ledger"}, 0.04)], "verified"),
        ([({"pod": "cart"}, 0.04), ({"pod": "ledger"}, 0)], "rolled_back"),
        ([({"pod": "ledger"}, 0.04)], "unverified"),
        ([({"service": "cart"}, 0), ({"service": "ledger"}, 0.04)], "unverified"),
        ([({"pod": "cart", "path": "/a"}, 0), ({"pod": "cart", "path": "/b"}, 0.04)], "unverified"),
        ([({}, 0.04)], "rolled_back"),
    ],
)
async def test_without_a_key_a_fix_is_judged_by_the_series_that_has_its_labels(rig, target, series, verdict):
    spec = agent(target, action=undoable(target, source="errors", condition="value < 0.01"))
    del spec["decide"]["rules"][0]["key"]
    spec["observe"] = {
        "sources": {"errors": {"type": "http", "url": f"{target.url}/errors", "items": "data"}}
    }
    target.readings["/errors"] = [{"labels": labels, "value": value} for labels, value in series]
    await rig.serve(spec)
    assert states(await rig.wait(61, await fire(rig, alert("cart")))) == [verdict]
    assert len(target.to("/undo")) == (verdict == "rolled_back")


async def test_a_firing_that_its_resolution_overtook_is_ignored_until_it_is_repeated_much_later(rig, target):
    await rig.serve(agent(target))
    for body in (alert("a", status="resolved"), alert("a"), alert("a")):
        await rig.submit(body)
        await rig.wait(1)
    assert target.calls == []
    await rig.wait(4 * 3600)
    assert states(await fire(rig, alert("a"))) == ["applied"]


@pytest.mark.parametrize("body", [lambda status: alert("a", status=status), plain], ids=["alert", "plain"])
async def test_a_waiting_fix_is_applied_for_an_alert_that_flapped(rig, target, body):
    await rig.serve(agent(target, mode="manual"))
    run = await fire(rig, body("firing"))
    taken = [
        (await rig.submit(body(status))).accepted for status in ("resolved", "resolved", "firing", "firing")
    ]
    assert (taken, states(await rig.decide(run))) == ([1, 0, 1, 0], ["applied"])


async def test_a_fix_is_not_verified_by_a_resolution_that_did_not_last(rig, target):
    await rig.serve(agent(target, action={"verify": {"within": "1m"}}))
    run = await fire(rig, alert("a"))
    resolved = alert("a", status="resolved", endsAt=LATER)
    for body in (resolved, alert("a")):
        await rig.submit(body)
    await rig.wait(2)
    await rig.submit(resolved)  # a second Alertmanager's copy
    assert states(await rig.wait(61, run)) == ["ineffective"]


@pytest.mark.parametrize(
    ("ends", "state"), [("2026-12-25T11:40:00Z", "stale"), ("2026-12-25T11:20:00Z", "applied")]
)
async def test_a_resolution_with_an_earlier_start_goes_by_its_end(rig, target, ends, state):
    await rig.serve(agent(target, mode="manual"))
    run = await fire(rig, alert("a", starts=LATER))
    await rig.submit(alert("a", status="resolved", endsAt=ends))
    assert states(await rig.decide(run)) == [state]


@pytest.mark.parametrize(
    "reason", ["MissingSeries", "NoData", "Paused", "RuleDeleted", "Updated", "Error, KeepLast"]
)
async def test_grafana_resolving_without_data_neither_verifies_nor_rolls_back(rig, target, reason):
    await rig.serve(agent(target, action=undoable(target)))
    run = await fire(rig, grafana("firing"))
    await rig.submit(grafana("resolved", reason))
    assert (states(await rig.wait(61, run)), target.to("/undo")) == (["unverified"], [])
    await rig.wait(600)
    run = await fire(rig, grafana("firing", starts=LATER))
    await rig.submit(grafana("resolved", starts=LATER))
    assert states(await rig.wait(2, run)) == ["verified"]


async def test_grafana_firing_without_data_starts_only_what_asks_for_that(rig, target):
    spec = agent(target, mode="manual")
    asking = 'annotations.?grafana_state_reason.orValue("") == "NoData"'
    spec["decide"]["rules"].append({"name": "blind", "condition": asking, "action": "page"})
    spec["act"]["actions"]["page"] = {"type": "http", "url": f"{target.url}/page", "approval": "none"}
    await rig.serve(spec)
    waiting = await fire(rig, grafana("firing"))
    run = await fire(rig, grafana("firing", "NoData", starts=LATER))
    assert [(each["name"], each["state"]) for each in run["actions"]] == [("page", "applied")]
    assert (states(await rig.decide(waiting)), target.to("/fix")) == (["stale"], [])


async def test_a_plain_resolution_with_another_value_makes_the_waiting_fix_stale(rig, target):
    await rig.serve(agent(target, mode="manual"))
    run, other = await fire(rig, plain()), await fire(rig, plain() | {"labels": {"pod": "b"}})
    await rig.submit(plain("resolved", 40))
    assert (states(await rig.decide(run)), states(await rig.decide(other))) == (["stale"], ["applied"])


async def test_a_proposal_leaves_the_queue_while_its_problem_is_gone(rig, target):
    await rig.serve(agent(target, mode="manual", **telling(target)))
    run, forgotten = await fire(rig, alert("a")), await fire(rig, alert("b"))
    await rig.submit(alert("b", status="resolved"))
    async with serve_api(rig) as api:
        for status, queued, code in (
            ("resolved", 0, "problem_gone"),
            ("firing", 1, "manual_mode"),
            ("resolved", 0, "problem_gone"),
        ):
            await rig.submit(alert("a", status=status))
            assert (await api.http.get("/agent/approvals")).json()["waiting_total"] == queued
            assert (await rig.wait(1, run))["actions"][0]["code"] == code
    assert states(await rig.decide(run)) == states(await rig.wait(3600, forgotten)) == ["stale"]
    assert (target.to("/fix"), len(told(target))) == ([], len(told(target, "approval needed")))


async def test_a_source_whose_verification_reads_fail_is_down(rig, target):
    spec = agent(target, polled=True, action={"verify": {"within": "1m"}})
    spec["observe"]["sources"]["cpu"]["retries"] = 0
    target.readings["/cpu"] = [{"pod": "a", "cpu": 95}]
    await rig.serve(spec)
    await rig.run()
    target.readings["/cpu"] = None
    await rig.wait(10)
    async with serve_api(rig) as api:
        [source] = (await api.http.get("/agent/agents")).json()["agents"][0]["sources"]
    assert source["ok"] is False


@pytest.mark.parametrize(("heard_again", "verdict"), [(False, "unverified"), (True, "rolled_back")])
async def test_a_resolution_that_an_outage_may_have_lost_causes_no_rollback(
    rig, target, heard_again, verdict
):
    await rig.serve(agent(target, action=undoable(target)))
    run = await fire(rig, alert("a"))
    rig.now += 3 * 86400
    await rig.restart()
    if heard_again:
        await rig.submit(alert("a"))
    assert states(await rig.wait(1, run)) == [verdict]


@pytest.mark.parametrize(("resolves", "verdict"), [(True, "verified"), (False, "rolled_back")])
async def test_after_a_short_outage_the_verdict_waits_for_the_senders_next_try(
    rig, target, resolves, verdict
):
    await rig.serve(agent(target, action=undoable(target)))
    run = await fire(rig, alert("a"))
    rig.now += 70
    await rig.restart()
    assert states(await rig.wait(30, run)) == ["verifying"]
    if resolves:
        await rig.submit(alert("a", status="resolved"))
    assert states(await rig.wait(41, run)) == [verdict]


async def test_a_second_replicas_firing_that_began_before_the_known_end_came_late(rig, target):
    await rig.serve(agent(target))
    await rig.submit(alert("a", status="resolved", endsAt="2026-12-25T11:00:50Z"))
    await rig.submit(alert("a", starts="2026-12-25T11:00:05Z"))
    await rig.wait(1)
    assert target.calls == []
    assert states(await fire(rig, alert("a", starts="2026-12-25T11:01:00Z"))) == ["applied"]


@pytest.mark.parametrize(("meanwhile", "code"), [("resolved", "problem_gone"), ("freeze", "freeze")])
async def test_another_try_of_a_call_that_was_not_taken_meets_the_problem_and_the_freeze_again(
    rig, target, meanwhile, code
):
    loop = asyncio.get_running_loop()

    def answer(call):
        change = (
            rig.submit(alert("a", status="resolved"))
            if meanwhile == "resolved"
            else rig.serve(agent(target, freeze={}))
        )
        asyncio.run_coroutine_threadsafe(change, loop).result()
        return 429

    target.answer = answer
    await rig.serve(agent(target))
    [action] = (await fire(rig, alert("a")))["actions"]
    assert (action["code"], len(target.calls)) == (code, 1)
