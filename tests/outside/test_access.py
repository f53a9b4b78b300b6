"""Who may use /mcp, what they see there, and that they can do nothing else."""

import asyncio

import pytest

from standwatch.people import approvals
from standwatch.people.directory import Directory
from standwatch.spec import limits
from standwatch.spec.faults import SpecError, StartupError
from tests.access.teams import SQLITE, bearer, status, written
from tests.console.api import serve_api
from tests.harness.specs import alert
from tests.outside.proposer import TOKENS, connect, offering, proposer

sqlite = pytest.mark.parametrize(*SQLITE, indirect=True)
ACCESS = """\
people:
  ana: {token: ana-token-1, groups: [sre]}
  holmes: {token: holmes-token-1, groups: [sre], slack: U1}
grants:
  - {to: sre, role: approver}
  - {to: everyone, role: viewer}
  - {to: holmes, role: proposer, agents: ["pay-*"]}
"""
LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


@sqlite
async def test_a_proposer_is_no_second_approver_whatever_its_group_may_do(rig, target, tmp_path):
    await rig.serve(offering(target, "pay-api", approvers=2))
    async with serve_api(rig, access=written(tmp_path, ACCESS)) as api, connect(rig, api) as holmes:
        made = await holmes("restart", pod="a")
        approve = f"/agent/approve/{made['id']}"
        assert [await status(api, name, "POST", approve) for name in ("ana", "holmes")] == [200, 403]
        assert await status(api, "holmes", "GET", "/agent/logs") == 403
        directory = api.app.state.service.directory
        for way in (
            directory.by_account("slack", "U1"),
            directory.person("holmes", ["sre"], "h@example.com"),
        ):
            assert not way.may_for_some("control")
        reloaded = await api.http.post("/agent/reload", headers=bearer("ana"))
        assert "holmes is a proposer, so no grant as approver counts" in reloaded.text

        written(tmp_path, ACCESS.rpartition("  - ")[0])  # it is now an approver
        reloaded = await api.http.post("/agent/reload", headers=bearer("ana"))
        assert "no token has the role proposer" in reloaded.text
        assert await status(api, "holmes", "POST", "/mcp") == 403
        refusal = await api.http.post(approve, headers=bearer("holmes"))
        assert refusal.json()["detail"] == "holmes proposed this, so someone else must approve it"
    with pytest.raises(approvals.NotAllowed):
        await rig.decide(made, by="Holmes")
    await rig.settle()
    assert not target.calls


def test_a_proposers_name_is_its_own_and_not_everyone_is_one(tmp_path):
    for tokens, cause in {
        "bot:proposer:first-secret,Bot:approver:second-secret": "also has the role approver",
        "standwatch:proposer:first-secret": "reserved",
    }.items():
        with pytest.raises(StartupError, match=cause):
            Directory(tokens)
    for tokens in ("ana:proposer:first-secret", "holmes:approver:first-secret"):
        with pytest.raises(SpecError, match="also has the role approver"):
            Directory(tokens, written(tmp_path, ACCESS))
    with pytest.raises(SpecError, match="would leave no approver"):
        Directory("", written(tmp_path, ACCESS.replace("to: holmes", "to: everyone")))
    assert len(Directory("bot:proposer:old-secret-1,bot:proposer:new-secret-1").tokens) == 2


@sqlite
async def test_it_sees_its_own_agents_that_offer_something_and_chooses_among_them(rig, target, tmp_path):
    specs = {
        name: offering(target, name, mode="auto") for name in ("pay-api", "pay-db", "pay-quiet", "search")
    }
    specs["pay-db"]["act"]["actions"]["restart"]["params"] |= {"replica": {"type": "integer"}}
    del specs["pay-quiet"]["mcp"]
    for name, spec in specs.items():
        await rig.serve(spec)
        await rig.run(alert(name))
    async with serve_api(rig, access=written(tmp_path, ACCESS)) as api, connect(rig, api) as holmes:
        listed = (await api.http.get("/agent/incidents", headers=bearer("ana"))).json()["incidents"]
        incidents = {each["agent"]: each["id"] for each in listed}
        schema = (await holmes.tools())["restart"].input_schema
        assert (schema["properties"]["agent"]["enum"], schema["required"]) == (["pay-api", "pay-db"], [])
        assert [each["agent"] for each in (await holmes("incidents"))["incidents"]] == ["pay-db", "pay-api"]
        for hidden in ("pay-quiet", "search"):
            assert (await holmes("incident", id=incidents[hidden]))["code"] == "not_found"
            assert (await holmes("restart", incident=incidents[hidden]))["code"] == "not_found"
            assert (await holmes("restart", agent=hidden, pod="a"))["message"].endswith("pay-api, pay-db")
        assert "several agents" in (await holmes("restart", pod="a"))["message"]
        assert "'replica' is a required" in (await holmes("restart", agent="pay-db", pod="a"))["message"]
        assert (await holmes("restart", agent="pay-db", incident=incidents["pay-api"]))["error"]
        made = await holmes("restart", agent="pay-db", pod="a", replica=1)
        await holmes("restart", incident=incidents["pay-api"])
        assert [(call.path, call.body["pod"]) for call in target.calls] == [
            ("/pay-db", "a"),
            ("/pay-api", "pay-api"),
        ]

        written(tmp_path, ACCESS.replace("pay-*", "search"))
        await api.http.post("/agent/reload", headers=bearer("ana"))
        assert (await holmes("status", id=made["id"]))["code"] == "not_found"
        assert (await holmes.tools())["restart"].input_schema["properties"]["agent"]["enum"] == ["search"]
        await rig.serve({key: each for key, each in specs["search"].items() if key != "mcp"})
        assert await holmes.tools() == {}
        assert [(await holmes(tool))["code"] for tool in ("restart", "incidents")] == ["not_found"] * 2


@sqlite
async def test_without_tokens_nobody_may_propose(rig, target):
    await rig.serve(offering(target))
    async with serve_api(rig) as api:
        refusal = await api.http.post("/mcp", json=LIST)
    assert refusal.status_code == 403 and "could also approve" in refusal.json()["detail"]


@sqlite
async def test_it_is_served_under_a_path_and_refuses_what_other_routes_do(rig, target):
    await rig.serve(offering(target))
    async with serve_api(rig, TOKENS, public_url="https://ops.example.com/standwatch") as api:
        for path in ("/standwatch/mcp", "/standwatch/mcp/", "/mcp"):
            async with connect(rig, api, path=path) as holmes:
                assert "restart" in await holmes.tools()

        async def post(headers=None, **body):
            own = bearer("holmes") | {"Accept": "application/json"} | (headers or {})
            return (await api.http.post("/mcp", headers=own, **body)).status_code

        assert await post({"Host": "ops.example.com", "Origin": "https://ops.example.com"}, json=LIST) == 200
        assert await post({"Origin": "https://other.example.com"}, json=LIST) == 403
        assert (
            await post(content=b"{")
            == await post(content=b"[" * 99 + b"]" * 99)
            == await post(json={})
            == 400
        )
        assert (await post(json=[LIST]), await status(api, "holmes", "GET", "/mcp")) == (422, 405)
        assert (await api.http.post("/mcp?token=holmes-token-1", json=LIST)).status_code == 401

        reader, writer = await asyncio.open_connection("127.0.0.1", api.http.base_url.port)
        head = f"Authorization: Bearer holmes-token-1\r\nContent-Length: {limits.BODY_BYTES + 1}"
        writer.write(f"POST /mcp HTTP/1.1\r\nHost: localhost\r\n{head}\r\n\r\n".encode())
        assert b" 413 " in await reader.readline()
        writer.close()


@sqlite
async def test_an_internal_error_tells_nothing(rig, target, monkeypatch):
    await rig.serve(offering(target))
    monkeypatch.setattr("standwatch.engine.outside.recent", lambda *_: {}["an inner detail"])
    async with proposer(rig) as holmes:
        failed = await holmes("status")
    assert failed["code"] == "internal_error" and "inner" not in failed["message"]
