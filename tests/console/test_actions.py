"""Finding actions, and deciding proposals of several runs at once."""

import pytest

from standwatch.model import Code
from standwatch.people import controls
from tests.console.api import serve_api
from tests.docs.pages import ROOT
from tests.harness.rig import START
from tests.harness.specs import agent, alert


async def found(api, **params):
    page = (await api.http.get("/agent/actions", params=params)).raise_for_status().json()
    return [each["target"] for each in page["actions"]]


async def waiting(api):
    listed = (await api.http.get("/agent/approvals")).json()["waiting"]
    return [{"id": each["id"], "plan_hash": each["plan_hash"]} for each in listed]


async def decide(api, proposals, decision="approve"):
    reply = await api.http.post("/agent/decisions", json={"decision": decision, "proposals": proposals})
    return [each["status"] for each in reply.raise_for_status().json()["results"]]


async def test_actions_are_found_by_each_parameter_newest_first(rig, target):
    await rig.serve(agent(target, mode="manual"))
    labelled = alert("db-7")
    labelled["alerts"][0]["labels"] |= {"site": "Zürich", "load": "100%"}
    await rig.decide(await rig.run(labelled), by="first")
    await rig.wait(100)
    await rig.run(alert("web-1", "db-7"))
    async with serve_api(rig) as api:
        assert (
            await found(api)
            == await found(api, rule="hot")
            == await found(api, q="highcpu")
            == ["db-7", "web-1", "db-7"]
        )
        assert await found(api, target="db-7") == await found(api, q="DB-") == ["db-7", "db-7"]
        for narrow in (
            {"q": "ZÜRICH"},
            {"q": "site=z"},
            {"q": "%"},
            {"by": "first"},
            {"state": "applied"},
            {"until": START + 1},
        ):
            assert await found(api, **narrow) == ["db-7"], narrow
        assert (
            await found(api, since=START + 100)
            == await found(api, since="2026-12-25T13:01:00+01:00")
            == ["db-7", "web-1"]
        )
        for nothing in (
            {"q": "d_-7"},
            {"q": "\0"},
            {"q": '"'},
            {"target": "db"},
            {"by": "second"},
            {"rule": "cold"},
        ):
            assert await found(api, **nothing) == [], nothing
        first = (await api.http.get("/agent/actions", params={"limit": 2})).json()
        last = (await api.http.get("/agent/actions", params={"limit": 2, "cursor": first["next"]})).json()
        assert [each["code"] for each in first["actions"] + last["actions"]] == [
            "cooldown",
            "manual_mode",
            None,
        ]
        assert last["next"] is None
        for bad in ({"state": "rolling_back"}, {"since": "yesterday"}, {"limit": 0}):
            assert (await api.http.get("/agent/actions", params=bad)).status_code == 422


async def test_a_rollback_is_shown_and_found_by_the_released_words(rig, target):
    undone = {"undo": {"url": f"{target.url}/undo"}, "verify": {"within": "1m", "rollback": True}}
    await rig.serve(agent(target, action=undone))
    target.answer = lambda call: 504 if call.path == "/undo" else 200
    run = await rig.wait(61, await rig.run(alert("web")))
    assert [each["state"] for each in run["actions"]] == ["unknown"]
    async with serve_api(rig) as api:
        assert await found(api, state="unknown") == ["web"]
        assert [each["undoing"] for each in (await api.http.get("/agent/approvals")).json()["unknown"]] == [
            True
        ]


async def test_proposals_of_several_runs_are_decided_each_by_its_own_hash(rig, target):
    await rig.serve(agent(target, mode="manual"))
    runs = [await rig.run(alert("a", "b")), await rig.run(alert("c"))]
    async with serve_api(rig) as api:
        a, b, c = await waiting(api)
        assert a == {key: runs[0]["actions"][0][key] for key in ("id", "plan_hash")}
        sent = [a, b | {"plan_hash": c["plan_hash"]}, c, a, {"id": "none", "plan_hash": "x"}]
        assert await decide(api, sent) == ["approved", "refused", "approved", "refused", "not_found"]
        await rig.settle()
        assert sorted(call.body["pod"] for call in target.calls) == ["a", "c"]
        await controls.set_halt(rig.engine, None, on=True, by="first")
        assert await decide(api, [b]) == ["refused"]
        assert await decide(api, [{"id": b["id"]}], "reject") == ["rejected"]
    await rig.settle()
    assert ([(await rig.view(run))["status"] for run in runs], len(target.calls)) == (["completed"] * 2, 2)


async def test_an_approval_needs_the_hash_of_every_step_and_comes_in_time(rig, target):
    spec = agent(target, mode="manual", rule={"action": ["fix", "tell"]}, expires="1m")
    spec["act"]["actions"]["tell"] = {"type": "http", "url": f"{target.url}/tell"}
    await rig.serve(spec)
    run = await rig.run(alert("a"))
    async with serve_api(rig) as api:
        [whole] = await waiting(api)
        unbound = {"decision": "approve", "proposals": [{"id": whole["id"]}]}
        assert (await api.http.post("/agent/decisions", json=unbound)).status_code == 422
        assert await decide(api, [whole | {"plan_hash": run["actions"][0]["plan_hash"]}]) == ["refused"]
        rig.now += 61
        assert await decide(api, [whole]) == ["refused"]
    assert ([each["code"] for each in await rig.actions()], target.calls) == (["not_approved"] * 2, [])


@pytest.mark.parametrize("code", Code)
def test_every_code_is_explained(code):
    assert f"`{code}`" in (ROOT / "docs" / "api.md").read_text()
