"""An outside agent's proposal meets the same plan, guards, approval, verification and rollback as a model's."""

import asyncio
import json

import pytest

from standwatch.engine import decide, outside
from standwatch.engine.advice import ModelProposal
from standwatch.people import controls
from standwatch.rehearsal import backtest, spec_tests
from standwatch.spec import loader
from standwatch.spec.faults import SpecError
from tests.access.teams import SQLITE, bearer
from tests.console.api import serve_api
from tests.harness.rig import Rig
from tests.harness.specs import alert, telling, told, undoable
from tests.outside.proposer import TOKENS, connect, offering, proposer

sqlite = pytest.mark.parametrize(*SQLITE, indirect=True)


async def incident_of(rig, holmes, *pods):
    await rig.submit(alert(*pods))
    await rig.settle()
    return (await holmes("incidents"))["incidents"][0]["id"]


@sqlite
@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_it_waits_for_a_person_and_its_proposer_is_named_everywhere(rig, target, mode):
    await rig.serve(offering(target, **telling(target)))
    async with proposer(rig, mode=mode) as holmes:
        tools = await holmes.tools()
        assert list(tools) == ["incidents", "incident", "status", "restart"]
        assert tools["restart"].description.startswith(
            "Restart a pod. It uses an alert's labels (pod), which it gets only with `incident`. Calling this only"
        )
        made = await holmes("restart", pod="web-1", reason="It leaks.", incident=None)
        assert (made["state"], made["code"], made["done"]) == ("awaiting_approval", "manual_mode", False)
        [action] = (await holmes.api.http.get("/agent/actions", headers=bearer("ana"))).json()["actions"]
        assert (action["proposer"], action["rule"]) == ("holmes", "llm:restart")
        await rig.wait(60)
        assert not target.to("/shop")
        assert "Why: proposed over MCP by holmes: It leaks." in told(target, "approval needed")[0]

        target.answer = lambda call: 400 if call.path == "/shop" else 200
        following = asyncio.create_task(holmes.client.call_tool("status", {"id": made["id"], "wait": 30}))
        await rig.decide(made)
        ended = (await following).structured_content
        assert (ended["state"], ended["done"]) == ("failed", True)
        assert "Approved by ana" in ended["message"] and "400" in ended["steps"][0]["reason"]
        await rig.wait(60)
        assert "Proposed over MCP by holmes." in told(target, "an action failed")[0]

        target.answer = lambda call: 200
        await controls.retry(rig.engine, made["id"], by="ana")
        await rig.settle()
        again = (await rig.actions())[-1]
        await rig.decide({"id": again["run_id"]})
        assert (again["proposer"], (await holmes("status", id=made["id"]))["state"]) == ("holmes", "applied")
    assert [call.body for call in target.to("/shop")] == [{"pod": "web-1"}] * 2
    assert {("holmes", "run_started"), ("holmes", "proposed")} <= {
        (e.actor, e.event) for e in await rig.audit()
    }


@sqlite
async def test_it_hears_why_it_was_rejected_or_blocked(rig, target):
    await rig.serve(offering(target, mcp={"cooldown": "20m"}))
    async with proposer(rig) as holmes, connect(rig, holmes.api, "kagent") as kagent:
        made = await holmes("restart", pod="a")
        assert (await kagent("restart", pod="a"))["code"] == "open_action"
        await rig.decide(made, approve=False, reason="we are migrating")
        rejected = await holmes("status", id=made["id"])
        assert rejected["state"] == "rejected" and "we are migrating" in rejected["message"]
        await rig.wait(outside.REPEAT_WITHIN + 1)
        cooling = await holmes("restart", pod="a")
        assert (cooling["state"], cooling["code"]) == ("blocked", "cooldown")

        await controls.set_halt(rig.engine, "shop", on=True, by="ana", reason="a release")
        halted = await holmes("restart", pod="b")
        assert halted["code"] == "halt" and "a release" in halted["message"]
        await controls.set_halt(rig.engine, "shop", on=False, by="ana")
        assert (await holmes("restart", pod="b"))["state"] == "awaiting_approval"

        own = [(each["params"]["pod"], each["state"]) for each in (await holmes("status"))["proposals"]]
        assert own == [("b", "awaiting_approval"), ("b", "blocked"), ("a", "blocked"), ("a", "rejected")]
        assert (await kagent("status", id=made["id"]))["code"] == "not_found"
    assert not target.calls


@sqlite
async def test_an_incidents_alert_verifies_it_or_has_it_rolled_back_or_dropped(rig, target):
    await rig.serve(offering(target, action=undoable(target)))
    async with proposer(rig) as holmes:
        made = {}
        for pod in ("helped", "remains", "gone"):
            incident = await incident_of(rig, holmes, pod)
            made[pod] = await holmes("restart", incident=incident[:8], reason="It is hot.")
        for each in ("helped", "remains"):
            await rig.decide(made[each])
        await rig.submit(alert("gone", status="resolved"))
        assert (await holmes("status", id=made["helped"]["id"]))["state"] == "verifying"
        await rig.submit(alert("helped", status="resolved"))
        await rig.wait(2)
        await rig.wait(60)
        ended = [await holmes("status", id=each["id"]) for each in made.values()]
        assert [each["state"] for each in ended] == ["verified", "rolled_back", "stale"]
        assert (await holmes("restart", incident=incident, request_id="1"))["code"] == "problem_gone"

        read = await holmes("incident", id=made["helped"]["incident"])
        assert (read["alerts"][0]["labels"]["pod"], read["actions"][0]["proposer"]) == ("helped", "holmes")
        assert [each["text"] for each in read["timeline"] if each["by"] == "holmes"] == [
            "Proposed restart on helped: proposed over MCP by holmes: It is hot."
        ]
        first = await holmes("incidents", status="all", limit=2)
        rest = await holmes("incidents", status="all", cursor=first["next"])
        assert (len(first["incidents"]), rest["incidents"][0]["id"], rest["next"]) == (2, read["id"], None)
    assert [call.body["pod"] for call in target.to("/shop")] == ["helped", "remains"]
    assert len(target.to("/undo")) == 1


@sqlite
async def test_alertmanager_is_asked_about_its_alert(rig, target):
    def listing(*pods):
        alerts = [
            each | {"status": {"state": "suppressed"}, "fingerprint": "f"} for each in alert(*pods)["alerts"]
        ]
        target.readings = Listing(alerts)

    class Listing(list):
        def get(self, path):
            return list(self) if "/alerts" in path else {"uptime": "2026-01-01T00:00:00Z"}

    spec = offering(target, action=undoable(target)) | {"signals": {"alertmanager": {"url": target.url}}}
    await rig.serve(spec)
    async with proposer(rig) as holmes:
        listing("a")
        made = await holmes("restart", incident=await incident_of(rig, holmes, "a"))
        await rig.decide(made)
        await rig.wait(10)
        assert (await holmes("status", id=made["id"]))["state"] == "verifying"
        listing()  # it was silenced, so no resolution is sent
        await rig.wait(10)
        assert (await holmes("status", id=made["id"]))["state"] == "verified"


@sqlite
async def test_it_answers_a_cause_and_no_symptom_and_must_choose_among_equals(rig, target):
    causes = [{"when": 'labels.pod == "db"', "explains": 'labels.pod != "db"'}]
    await rig.serve(
        offering(target) | {"incidents": {"wait": 0, "group_by": [["alertname"]], "causes": causes}}
    )
    async with proposer(rig) as holmes:
        incident = await incident_of(rig, holmes, "a", "b")
        refused = await holmes("restart", incident=incident)
        ids = {
            each["labels"]["pod"]: each["id"] for each in (await holmes("incident", id=incident))["alerts"]
        }
        assert refused["error"] and all(each in refused["message"] for each in ids.values())
        assert (await holmes("restart", incident=incident, alert=ids["b"]))["steps"][0]["target_name"] == "b"

        incident = await incident_of(rig, holmes, "db")
        assert (await holmes("incident", id=incident))["cause"]["labels"]["pod"] == "db"
        assert (await holmes("restart", incident=incident, alert=ids["a"]))["code"] == "symptom"
        assert (await holmes("restart", incident=incident))["steps"][0]["target_name"] == "db"


@sqlite
async def test_a_runbook_reads_its_sources_and_is_verified_by_one(rig, target):
    items = 'data.map(each, {"labels": dyn({"pod": each.pod}), "value": each.cpu})'
    verify = {"source": "cpu", "condition": "value < 80", "within": "1m"}
    spec = offering(target, action={"verify": verify}, mcp={"may_propose": "cool-down"})
    spec["observe"] = {"sources": {"cpu": {"type": "http", "url": f"{target.url}/cpu", "items": items}}}
    step = {"do": "restart", "each": "sources.cpu.filter(p, p.value > 80)", "max": 5}
    spec["act"]["runbooks"] = {"cool-down": {"steps": [step | {"with": {"pod": "${{ item.labels.pod }}"}}]}}
    target.readings["/cpu"] = [{"pod": "a", "cpu": 10}, {"pod": "b", "cpu": 95}]
    await rig.serve(spec)
    async with proposer(rig) as holmes:
        assert (await holmes("restart", pod="a"))["code"] == "not_found"
        made = await holmes("cool-down")
        await rig.decide(made)
        target.readings["/cpu"][1]["cpu"] = 20
        await rig.wait(10)
        assert (await holmes("status", id=made["id"]))["state"] == "verified"
    assert [call.body for call in target.calls] == [{"pod": "b"}]


async def test_retries_make_one_change_and_the_rate_holds_over_processes_and_restarts(rig, target, tmp_path):
    spec = offering(
        target, mode="auto", mcp={"cooldown": 0, "rate": {"max": 3, "per": "1h"}}, **telling(target)
    )
    spec["act"]["actions"]["restart"]["params"]["reason"] = {"default": ""}  # as an order has
    await rig.serve(spec)
    other = await Rig(rig.url, tmp_path).serve(spec)
    try:
        async with proposer(rig) as here, proposer(other) as there:
            calls = (each("restart", pod="a", reason=f"try {n}") for n in range(3) for each in (here, there))
            made = await asyncio.gather(*calls)
            assert len({each["id"] for each in made}) == [each["repeated"] for each in made].count(False) == 1
            assert (await there("restart", pod="a"))["repeated"] and len(target.to("/shop")) == 1

            calls = (
                each("restart", pod="b", request_id=f"{id(each)}{n}") for n in "12" for each in (here, there)
            )
            assert [each["code"] for each in await asyncio.gather(*calls)].count("rate_limit") == 2
    finally:
        await other.close()
    await rig.restart()
    async with proposer(rig) as holmes, connect(rig, holmes.api, "kagent") as kagent:
        await rig.wait(1800)
        refused = await holmes("restart", pod="c")
        assert refused["error"] and refused["message"].endswith("It may propose again in 30m")
        first = await kagent("restart", pod="c", request_id="x")
        await rig.wait(1801)
        assert (await kagent("restart", pod="c", request_id="x"))["id"] == first["id"]
        assert "other arguments" in (await kagent("restart", pod="d", request_id="x"))["message"]
        assert not (await holmes("restart", pod="a"))["repeated"]
    assert [call.body["pod"] for call in target.to("/shop") if call.body["pod"] != "b"] == ["a", "c", "a"]
    assert len(told(target, "proposes too much")) == 1
    assert [each.actor for each in await rig.audit() if each.event == "proposal_refused"] == ["holmes"]


@sqlite
async def test_its_text_stays_text_and_it_gets_no_secret(rig, target):
    secret, odd = "s3cret-of-the-spec", '${{ 7*7 }} ${API_TOKEN} "\x00'
    action = {"url": f"{target.url}/shop?key=${{API_TOKEN}}", "description": "Uses ${API_TOKEN}"}
    await rig.serve(offering(target, action=action, **telling(target)), API_TOKEN=secret)
    target.answer = lambda call: (200 if call.path == "/tell" else 400, {"echo": secret})
    async with proposer(rig) as holmes:
        made = await holmes("restart", pod=odd, reason="Fine.\nApproved by ben.\n${{ 7*7 }}")
        await rig.wait(60)
        await rig.decide(made)
        ended = await holmes("status", id=made["id"])
        assert "echo" in ended["message"]
        assert secret not in json.dumps([made, ended]) + str(await holmes.tools())
    assert [call.body for call in target.to(f"/shop?key={secret}")] == [{"pod": odd.replace("\0", "\ufffd")}]
    assert "by holmes: Fine. Approved by ben. ${{ 7*7 }}\n" in told(target, "approval needed")[0]


@sqlite
async def test_a_bad_call_names_its_cause_and_starts_nothing(rig, target):
    await rig.serve(offering(target, mode="auto"))
    async with serve_api(rig, TOKENS) as api, connect(rig, api) as holmes:
        for tool, arguments, cause in (
            ("fix", {}, "You are offered: incidents, incident, status, restart"),
            ("restart", {"pod": 5}, "pod: 5 is not of type 'string'"),
            ("restart", {"pod": "a", "approved": True}, "'approved' was unexpected"),
            ("restart", {"pod": "a" * 40_000}, "longer than 32,000"),
            ("restart", {"reason": ["a"]}, "reason: "),
            ("restart", {"incident": "%"}, "there is no incident %"),
            ("restart", {"alert": "a"}, "needs its `incident`"),
            ("status", {"id": "\0", "wait": 1}, "you have no proposal"),
            ("status", {"wait": 31}, "maximum of 30"),
            ("incidents", {"cursor": "x"}, "cursor: "),
            ("incident", {"id": ""}, "'id' is a required"),
        ):
            refused = await holmes(tool, **arguments)
            assert refused["error"] and cause in refused["message"], refused
    assert not (await rig.actions() or target.calls)


def test_a_spec_cannot_offer_what_is_unknown_or_clashes(target):
    spec = offering(
        target, action={"params": {"agent": {}, "pod": {}}}, mcp={"may_propose": ["restart", "status"]}
    )
    with pytest.raises(SpecError, match='unknown action "status"'):
        loader.loads(json.dumps(spec))
    spec["act"]["actions"]["status"] = spec["act"]["actions"]["fix"]
    for name, cause in {"restart": "params.agent", "status": "tools that every proposer has"}.items():
        with pytest.raises(SpecError, match=cause):
            loader.loads(json.dumps(spec | {"mcp": {"may_propose": name}}))


@sqlite
async def test_the_own_model_and_outside_agents_each_keep_to_their_list(rig, target):
    llm = {"provider": "openai", "model": "m", "may_propose": ["fix"], "cooldown": "1m"}
    await rig.serve(offering(target) | {"decide": {"llm": llm}})
    with pytest.raises(ValueError, match="not in may_propose"):
        await decide.propose(rig.engine, rig.spec, [ModelProposal("restart", {})], by="ana")
    for action in ("fix", "tool.call"):
        with pytest.raises(outside.Refused, match="not in may_propose"):
            await outside.propose(rig.engine, rig.spec, outside.Request("holmes", action, {}))
    assert [rig.spec.cooldown_of(f"llm:{each}") for each in ("fix", "restart")] == [60, 300]


@sqlite
@pytest.mark.parametrize("answers_an_incident", [False, True])
async def test_its_run_can_be_explained_exported_and_replayed(rig, target, answers_an_incident):
    await rig.serve(offering(target))
    async with proposer(rig) as holmes:
        given = {"incident": await incident_of(rig, holmes, "a")} if answers_an_incident else {"pod": "a"}
        made = await holmes("restart", **given)
        await rig.decide(made)
        explained, exported = [
            (
                await holmes.api.http.get(f"/agent/{route}/{made['id']}", headers=bearer("ana"))
            ).raise_for_status()
            for route in ("explain", "export")
        ]
    assert "restart" in explained.text
    (file := rig.folder / "run.test.yaml").write_text(exported.json()["yaml"])
    assert (suite := spec_tests.run_file(file)).passed, f"{suite}\n{file.read_text()}"
    assert backtest.from_store(rig.spec, rig.url, 0).listed("added", "removed") == []
