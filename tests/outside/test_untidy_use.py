"""Calls as a model really makes them, and alerts that come and go while a proposal waits."""

import pytest

from standwatch.rehearsal import spec_tests
from tests.access.teams import SQLITE, bearer
from tests.harness.specs import alert
from tests.outside.proposer import offering, proposer
from tests.outside.test_proposing import incident_of

sqlite = pytest.mark.parametrize(*SQLITE, indirect=True)


async def get(holmes, route):
    return (await holmes.api.http.get(f"/agent/{route}", headers=bearer("ana"))).raise_for_status().json()


@pytest.mark.parametrize(
    ("database_url", "has_rule"), [("sqlite", False), ("postgresql", True)], indirect=["database_url"]
)
async def test_it_leaves_the_queue_when_its_alert_resolves_and_can_be_made_anew(rig, target, has_rule):
    spec = offering(target, mcp={"may_propose": "twice"})
    spec["act"]["runbooks"] = {"twice": {"steps": ["restart", "restart"]}}
    if has_rule:  # then a run, and not the sweep, may be the first to see the resolution
        spec["decide"] = {"rules": [{"name": "ended", "status": "resolved", "action": "fix"}]}
    await rig.serve(spec)

    async def queue():
        return [
            each["run_id"] for each in (await get(holmes, "approvals"))["waiting"] if each["run_id"] in ids
        ]

    async with proposer(rig) as holmes:
        incident = await incident_of(rig, holmes, "a")
        gone = await holmes("twice", incident=incident)
        stays = await holmes("twice", incident=await incident_of(rig, holmes, "b"))
        ids = [gone["id"], stays["id"]]
        await rig.submit(alert("a", status="resolved"))
        await rig.settle()
        assert await queue() == [stays["id"]]
        ended = await holmes("status", id=gone["id"])
        assert (ended["state"], ended["code"], ended["done"]) == ("stale", "problem_gone", True)
        assert (await get(holmes, f"status/{gone['id']}"))["status"] == "completed"
        assert has_rule or (await holmes("incident", id=incident))["status"] == "closed"

        await rig.submit(alert("a"))
        await rig.settle()
        again = await holmes("twice", incident=incident)
        assert (again["state"], again["repeated"]) == ("awaiting_approval", False)
        await rig.decide(again)
    assert [call.body for call in target.to("/shop")] == [{"pod": "a"}] * 2


@sqlite
async def test_without_a_target_the_labels_that_it_uses_tell_targets_apart(rig, target):
    spec = offering(target, mcp={"may_propose": ["restart", "flush"]})
    spec["act"]["actions"] |= {
        "restart": {"type": "http", "url": target.url, "json": {"pod": '${{ labels["pod"] }}'}},
        "flush": {"type": "http", "url": target.url},
    }
    await rig.serve(spec)
    async with proposer(rig) as holmes:
        incidents = [await incident_of(rig, holmes, pod) for pod in "ab"]
        made = [await holmes(tool, incident=each) for tool in ("restart", "flush") for each in incidents]
        assert [(each["steps"][0]["target_name"], each["code"]) for each in made] == [
            ("pod=a", "manual_mode"),
            ("pod=b", "manual_mode"),
            ("shop", "manual_mode"),
            ("shop", "open_action"),
        ]
        (file := rig.folder / "run.test.yaml").write_text(
            (await get(holmes, f"export/{made[0]['id']}"))["yaml"]
        )
    assert spec_tests.run_file(file).passed


@sqlite
async def test_calls_that_mean_the_same_are_one_proposal_and_ids_may_be_short(rig, target):
    params = {"pod": {"type": "string", "default": "a"}, "grace": {"type": "integer", "default": 2}}
    params["note"] = {"type": ["string", "null"], "default": "none"}
    await rig.serve(offering(target, action={"params": params}, mode="auto"))
    async with proposer(rig) as holmes:
        first = await holmes("restart")
        for same in ({"pod": "a"}, {"pod": None}, {"grace": 2.0}):
            again = await holmes("restart", **same)
            assert again["id"] == first["id"] and "this call proposed nothing" in again["message"]
        assert (await holmes("restart", note=None))["params"]["note"] is None
        assert (await holmes("status", id=first["id"][:8]))["id"] == first["id"]

        incident = await incident_of(rig, holmes, "b")
        [own] = (await holmes("incident", id=incident))["alerts"]
        assert own["id"] in (await holmes("restart", incident=incident, alert=own["name"]))["message"]
        assert not (await holmes("restart", incident=incident, alert=own["id"][:8]))["error"]
    assert len(target.to("/shop")) == 1


@sqlite
async def test_a_runbook_that_is_blocked_at_a_read_has_the_guards_code(rig, target):
    spec = offering(target, mcp={"may_propose": "look-first"})
    spec["act"]["actions"]["look"] = {"type": "command", "argv": ["true"], "read_only": True}
    spec["act"]["runbooks"] = {"look-first": {"steps": ["look", {"do": "restart", "with": {"pod": "a"}}]}}
    await rig.serve(spec)
    async with proposer(rig) as holmes:
        codes = [(await holmes("look-first", request_id=each))["code"] for each in "12"]
    assert codes == ["manual_mode", "open_action"]
