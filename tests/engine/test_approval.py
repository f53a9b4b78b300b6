import pytest
import sqlalchemy as sa

from standwatch.people import approvals
from standwatch.people.approvals import Conflict, Decision
from standwatch.store.commits import Commit
from tests.harness.rig import states
from tests.harness.specs import agent, alert


@pytest.mark.parametrize(
    ("safety", "approval", "waits"),
    [
        ({"mode": "manual"}, None, True),
        ({"mode": "auto"}, None, False),
        ({"mode": "auto"}, "required", True),
        ({"mode": "manual"}, "none", False),
        ({"mode": "auto", "approval_required": True}, "none", True),
        ({"mode": "auto"}, "earned", True),
        ({"mode": "manual"}, {"when": "false"}, True),
        ({"mode": "auto"}, {"when": 'plan.target == "b"'}, False),
        ({"mode": "auto"}, {"when": 'plan.target == "a"'}, True),
        ({"mode": "auto"}, {"when": "plan.amount > 1000"}, True),
    ],
)
async def test_when_an_action_waits(rig, target, safety, approval, waits):
    await rig.serve(agent(target, action={"approval": approval}, **safety))
    assert states(await rig.run(alert("a"))) == ["awaiting_approval" if waits else "applied"]
    assert len(target.calls) == (not waits)


async def test_an_approval_after_its_expiry_is_refused_across_a_restart(rig, target):
    await rig.serve(agent(target, mode="manual", expires="10m"))
    run = await rig.run(alert("a"))
    rig.now += 600
    await rig.restart()

    with pytest.raises(Conflict, match="expired"):
        await approvals.decide(rig.engine, run["id"], Decision(True, "ana"))
    run = await rig.wait(0, run)
    assert (run["status"], states(run), target.calls) == ("completed", ["expired"], [])


async def test_an_approval_that_was_not_acted_on_in_time_lapses(rig, target):
    await rig.serve(agent(target, mode="manual", expires="10m", rule={"action": ["fix", "fix"]}))
    ignored, run = await rig.run(alert("a")), await rig.run(alert("b"))
    await approvals.decide(rig.engine, run["id"], Decision(True, "ana"))

    assert states(await rig.wait(86400, run)) == ["expired", "skipped"]
    assert states(await rig.view(ignored)) == ["expired", "expired"]
    assert not target.calls


async def test_a_plan_hash_must_match_what_waits(rig, target):
    await rig.serve(agent(target, mode="manual"))
    run = await rig.run(alert("a", "b"))
    for wrong in ("0" * 32, run["actions"][0]["plan_hash"]):
        with pytest.raises(Conflict, match="plan_hash"):
            await rig.decide(run, plan_hash=wrong)
    assert not target.calls
    assert states(await rig.decide(run, plan_hash=run["plan_hash"])) == ["applied", "applied"]


async def test_two_approvers_must_be_two_known_people(rig, target):
    await rig.serve(agent(target, mode="manual", approvers=2))
    run = await rig.run(alert("a"))
    assert states(await rig.decide(run, by="ana")) == ["awaiting_approval"]
    with pytest.raises(Conflict, match="already approved"):
        await rig.decide(run, by="ana")
    with pytest.raises(Conflict, match="known by a token"):
        await approvals.decide(rig.engine, run["id"], Decision(True, "prefect-ui"))
    assert not target.calls

    run = await rig.decide(run, by="ben")
    assert [each["by"] for each in run["actions"][0]["approvals"]] == ["ana", "ben"]
    assert len(target.calls) == 1


async def test_a_list_has_one_approval_runs_in_order_and_stops_at_a_failure(rig, target):
    spec = agent(target, rule={"action": ["first", "fix", "last"]}, action={"approval": "required"})
    spec["act"]["actions"] |= {
        name: {"type": "http", "url": f"{target.url}/{name}"} for name in ("first", "last")
    }
    target.answer = lambda call: 400 if call.path == "/fix" else 200
    await rig.serve(spec)
    run = await rig.run(alert("a"))
    assert (states(run), target.calls) == (["awaiting_approval"] * 3, [])

    run = await rig.decide(run, only=[run["actions"][1]["id"]])
    assert (run["status"], states(run)) == ("failed", ["applied", "failed", "skipped"])
    assert [call.path for call in target.calls] == ["/first", "/fix"]


async def test_a_list_still_waits_when_the_step_that_needs_approval_cannot_run(rig, target):
    broken = {"approval": "required", "json": "${{ labels.missing }}"}
    spec = agent(target, rule={"action": ["first", "fix"]}, action=broken)
    spec["act"]["actions"]["first"] = {"type": "http", "url": f"{target.url}/first"}
    await rig.serve(spec)
    assert (states(await rig.run(alert("a"))), target.calls) == (["awaiting_approval", "failed"], [])


async def test_an_action_that_needs_no_approval_does_not_wait_behind_one_that_does(rig, target):
    await rig.serve(agent(target, action={"approval": {"when": 'labels.pod == "a"'}}))
    run = await rig.run(alert("a", "b"))
    assert (run["status"], states(run)) == ("awaiting_approval", ["awaiting_approval", "applied"])


async def test_an_alert_that_resolved_during_the_wait_is_stale(rig, target):
    await rig.serve(agent(target, mode="manual"))
    run = await rig.run(alert("a"))
    assert (await rig.submit(alert("a", status="resolved"))).run_ids == []
    assert states(await rig.decide(run)) == ["stale"]
    assert not target.calls


async def test_a_late_resolution_of_an_earlier_episode_changes_nothing(rig, target):
    await rig.serve(agent(target, mode="manual"))
    run = await rig.run(alert("a", starts="2026-12-25T11:30:00Z"))
    await rig.submit(alert("a", status="resolved", starts="2026-12-25T10:00:00Z"))
    assert states(await rig.decide(run)) == ["applied"]


@pytest.mark.parametrize(
    ("later", "state"),
    [
        ([{"pod": "a", "cpu": 90}], "applied"),
        ([{"pod": "a", "cpu": 10}], "stale"),
        ([], "stale"),
        (None, "stale"),
    ],
)
async def test_a_polled_problem_is_read_again_after_the_wait(rig, target, later, state):
    spec = agent(target, polled=True, mode="manual")
    spec["observe"]["sources"]["cpu"]["retries"] = 0
    await rig.serve(spec)
    target.readings["/cpu"] = [{"pod": "a", "cpu": 95}]
    run = await rig.run()
    target.readings["/cpu"] = later
    assert states(await rig.decide(run)) == [state]
    assert len(target.calls) == (state == "applied")


async def test_a_run_keeps_its_spec_and_meets_the_current_guards(rig, target):
    headers = {"headers": {"Authorization": "Bearer literal-in-the-file"}}
    await rig.serve(agent(target, mode="manual", action=headers))
    first, second = await rig.run(alert("a")), await rig.run(alert("b"))
    edited = headers | {"url": f"{target.url}/other"}
    await rig.serve(agent(target, mode="manual", action=edited, budgets=[{"max": 1, "per": "1h"}]))
    await rig.restart()

    assert (states(await rig.decide(first)), states(await rig.decide(second))) == (["applied"], ["blocked"])
    assert [(call.path, call.headers["authorization"]) for call in target.calls] == [
        ("/fix", "Bearer literal-in-the-file")
    ]


async def test_a_person_is_told_with_a_link_until_the_message_gets_through(rig, target):
    hooks = [f"{target.url.replace('http', 'json')}/{name}" for name in ("steady", "flaky")]
    target.answer = lambda call: 500 if call.path == "/flaky" and len(target.to("/flaky")) < 2 else 200
    await rig.serve(agent(target, mode="manual", notify=hooks))
    run = await rig.run(alert("a", "b"))
    await rig.restart()
    await rig.wait(60)
    await rig.wait(60)

    assert (len(target.to("/steady")), len(target.to("/flaky"))) == (1, 2)
    message = target.to("/steady")[0].body["message"]
    assert all(
        part in message
        for part in ("fix on a", "fix on b", f"http://standwatch.test/console/runs/{run['id']}")
    )


async def test_the_audit_trail_tells_who_did_what_and_cannot_be_changed(rig, target):
    await rig.serve(agent(target, mode="manual"))
    await rig.decide(await rig.run(alert("a")), reason="looks right")

    trail = [(each.actor, each.event) for each in await rig.audit() if each.action_id]
    ours = [("standwatch", event) for event in ("pending", "applying", "applied")]
    assert trail == [
        ("rule:hot", "proposed"),
        ("standwatch", "awaiting_approval"),
        ("ana", "approved"),
        *ours,
    ]
    assert next(each.reason for each in await rig.audit() if each.event == "approved") == "looks right"
    for statement in ("DELETE FROM standwatch_audit", "UPDATE standwatch_audit SET actor = 'x'"):
        with pytest.raises(sa.exc.DBAPIError, match="append-only"):
            await rig.store.write(
                Commit.UPKEEP, lambda tx, statement=statement: tx.execute(sa.text(statement))
            )
