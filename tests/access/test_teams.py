"""A team sees and changes its own agents, and nothing of another's."""

import itertools
import json
import uuid
from types import SimpleNamespace

import pytest

from standwatch.chat import transcripts
from standwatch.engine import metrics
from standwatch.people import controls
from standwatch.spec.faults import Fault, SpecError
from standwatch.store import reloads
from standwatch.store.commits import Commit
from standwatch.store.tables import ACTIONS
from tests.access.teams import ACCESS, EVERYONE_READS, SQLITE, bearer, filled, named, routes, status, written
from tests.console.api import serve_api
from tests.harness.specs import alert

MARK = "qzx"
"""In every name and text of the other team."""


async def plant(rig, target, llm):
    """Two agents of the other team, one of them served elsewhere, and between them one of ours."""
    rig.store.listeners.append(metrics.observe_commit)
    theirs, ids = [f"{MARK}-elsewhere", f"{MARK}-here"], []
    for name in (theirs[0], "pay-api", theirs[1]):
        word = "own" if name == "pay-api" else MARK
        spec = named(name, target, rule={"name": f"{word}-rule"}, action={"target": "${{ labels.pod }}"})
        spec["observe"] = {"sources": {word: {"type": "http", "url": f"{target.url}/{word}", "retries": 0}}}
        await rig.serve(spec)
        run = await rig.run(alert(f"{word}-pod-1", f"{word}-pod-2"))
        await rig.serve(spec | {"decide": spec["decide"] | {"llm": llm}})
        await controls.set_halt(rig.engine, name, on=True, by=f"{word}-person", reason=f"{word}-reason")
        chat = str(uuid.uuid4())

        def write(tx, name=name, word=word, chat=chat):
            transcripts.create(tx, chat, name, "payer")  # from when they had a grant for it
            edit = transcripts.Edit(tx, transcripts.get(tx, chat))
            edit.post(f"{word}-question", None)
            edit.save()

        await rig.store.write(Commit.STATE, write)
        if word == MARK:
            ids += [run["id"], chat, run["actions"][0]["id"], run["actions"][0]["proposal_id"]]
            ids.append(run["actions"][0]["incident_id"])
            await rig.store.write(Commit.CONTROL, lambda tx, run=run: make_unknown(tx, run["actions"][1]))
        else:
            own = run
    del rig.engine.agents[theirs[0]]
    refusal = SpecError([Fault(f"{MARK}.yaml", 1, 1, MARK)])
    await rig.store.write(Commit.CONTROL, lambda tx: reloads.note(tx, rig.engine.agents, MARK, refusal))
    await rig.store.write(
        Commit.CONTROL, lambda tx: tx.audit("admin", "reload_refused", agent=None, reason=MARK)
    )
    return SimpleNamespace(agents=theirs, ids=list(dict.fromkeys(ids)), own=own)


def make_unknown(tx, action):
    tx.execute(ACTIONS.update().where(ACTIONS.c.id == action["id"]).values(state="unknown"))


async def ask(api, name, method, path, value):
    """With the value wherever a route could take it. Gives the reply with that value taken out again."""
    bodies = {
        "/agent/decisions": {"decision": "reject", "proposals": [{"id": value}]},
        "/agent/settle/{action_id}": {"outcome": "failed"},
    }
    query = {} if value is None or "{" in path else {"run_id" if len(value) > 20 else "agent": value}
    url, body = filled(path, value or "1"), bodies.get(path, {})
    reply = await api.http.request(method, url, params=query, json=body, headers=bearer(name))
    return reply.status_code, reply.text.replace(value, "VALUE") if value else reply.text


async def test_no_reply_or_event_tells_of_another_teams_agent(rig, target, model_server, tmp_path):
    planted = await plant(rig, target, model_server.llm())
    hidden = [MARK, *planted.ids]
    async with serve_api(rig, access=written(tmp_path)) as api:
        note = {"text": f"{MARK}-note"}
        await api.http.post(f"/agent/memory?agent={MARK}-here", json=note, headers=bearer("admin"))
        before = [each for each in await rig.audit() if each.agent != "pay-api"]
        asked = [(method, path) for method, path, _ in routes(api.app) if method not in ("SOCKET", "HEAD")]
        asked = [each for each in asked if not each[1].startswith(("/console", "/docs"))]

        telling = {
            path for m, path in asked if m == "GET" and MARK in (await ask(api, "admin", m, path, None))[1]
        }
        lists = {
            f"/agent/{each}"
            for each in (
                "logs",
                "actions",
                "trail",
                "people",
                "approvals",
                "agents",
                "audit",
                "halt",
                "incidents",
                "attention",
            )
        }
        assert telling >= {*lists, "/health", "/metrics"}
        for name, (method, path) in itertools.product((None, "nobody", "hook", "watcher", "payer"), asked):
            _, text = await ask(api, name, method, path, None)
            assert [each for each in hidden if each in text] == [], (name, method, path)
        for method, path in asked:
            takes_id = "{" in path or path in ("/agent/decisions", "/agent/approvals", "/agent/audit")
            for values, absent in ((planted.agents, "absent"), (planted.ids * takes_id, str(uuid.uuid4()))):
                expected = await ask(api, "payer", method, path, absent)
                for value in values:
                    code, text = await ask(api, "payer", method, path, value)
                    assert [each for each in hidden if each in text] == [], (method, path, value)
                    assert code == expected[0] and (code == 200 or text == expected[1]), (method, path, value)
                    assert path != "/agent/decisions" or text == expected[1]
        assert [each for each in await rig.audit() if each.agent != "pay-api"] == before
        kept = await api.http.get(f"/agent/memory?agent={MARK}-here", headers=bearer("admin"))
        assert note["text"] in kept.text

        async def first_frame(path, key, value):
            async with api.socket(f"?{key}={value}", path, additional_headers=bearer("payer")) as socket:
                return (await socket.recv()).replace(value, "VALUE")

        for path, key, values in (
            ("/ws/agent", "agent", planted.agents),
            ("/ws/chat", "agent", planted.agents),
            ("/ws/chat", "session", planted.ids),
        ):
            assert {await first_frame(path, key, each) for each in values} == {
                await first_frame(path, key, "absent")
            }

        await controls.set_halt(rig.engine, None, on=True, by="admin", reason="the last event")
        async with api.socket("?after=0", additional_headers=bearer("watcher")) as socket:
            frames = [await socket.recv()]
            while "the last event" not in frames[-1]:
                frames.append(await socket.recv())
    assert {json.loads(each)["agent"] for each in frames} == {"pay-api", None}
    assert [each for each in hidden if each in "".join(frames)] == []


async def test_pages_and_totals_count_only_the_teams_own(rig, target, model_server, tmp_path):
    planted = await plant(rig, target, model_server.llm())
    await rig.serve(named("pay-elsewhere", target))
    await rig.run(alert("far"))
    del rig.engine.agents["pay-elsewhere"]
    async with serve_api(rig, access=written(tmp_path)) as api:

        async def read(path, **params):
            return (await api.http.get(path, params=params, headers=bearer("payer"))).raise_for_status()

        async def paged(path, key):
            found, cursor = [], {}
            while cursor.get("cursor", "") is not None:
                page = (await read(path, limit=1, **cursor)).json()
                found, cursor = found + page[key], {"cursor": page["next"]}
                assert page[key] or not page["next"]
            return [each["agent"] for each in found]

        assert await paged("/agent/logs", "runs") == ["pay-elsewhere", "pay-api"]
        assert await paged("/agent/actions", "actions") == ["pay-elsewhere", "pay-api", "pay-api"]
        own = [each.agent for each in await rig.audit() if (each.agent or "").startswith("pay-")]
        assert await paged("/agent/audit", "entries") == own
        assert (await read("/agent/attention/count")).json()["needed"] == 3
        assert (await read("/agent/proposals", id=planted.ids)).json()["proposals"] == []
        waiting = (await read("/agent/approvals", limit=1)).json()
        assert (len(waiting["waiting"]), waiting["waiting_total"], waiting["unknown_total"]) == (1, 3, 0)
        assert [each["agent"] for each in (await read("/agent/chats", limit=1)).json()["chats"]] == [
            "pay-api"
        ]
        assert (await read(f"/agent/status/{planted.own['id']}")).json()["agent"] == "pay-api"
        assert (await read("/agent/outcomes")).json()[
            "spans"
        ]  # with one agent in sight, it need not be named
        series = (await read("/metrics")).text
        assert 'standwatch_approvals_waiting{agent="pay-api"} 2' in series and "queue_depth" not in series
        assert "/own" in (await read("/health")).json()["checks"]["pay-api/source:own"]
        assert (await api.http.get("/health")).json()["checks"]["agents"] == "down"


@pytest.mark.parametrize(*SQLITE, indirect=True)
async def test_seeing_another_teams_agent_is_not_controlling_it(rig, target, tmp_path):
    theirs = await (await rig.serve(named("search", target))).run(alert("a"))
    ours = await (await rig.serve(named("pay-api", target))).run(alert("b"))
    action = theirs["actions"][0]
    async with serve_api(rig, access=written(tmp_path, ACCESS + EVERYONE_READS)) as api:
        before = await rig.audit()
        for method, path, need in routes(api.app):
            if need.level in ("control", "submit") and method != "SOCKET" and path != "/agent/decisions":
                ids = {
                    "action_id": action["id"],
                    "run_id": theirs["id"],
                    "incident_id": action["incident_id"],
                }
                url = filled(path, next((each for name, each in ids.items() if name in path), "1"))
                body = (
                    {"outcome": "failed"} if "settle" in path else {"text": "x"} if "memory" in path else {}
                )
                reply = await api.http.request(
                    method, f"{url}?agent=search&all=1", json=body, headers=bearer("payer")
                )
                assert reply.status_code == (404 if "chats" in path else 403), (method, path)
        async with api.socket("?agent=search", "/ws/chat", additional_headers=bearer("payer")) as socket:
            assert "payer is a viewer of search" in await socket.recv()
        assert await rig.audit() == before

        shown = [
            {"id": run["actions"][0]["proposal_id"], "plan_hash": run["plan_hash"]} for run in (theirs, ours)
        ]
        body = {"decision": "approve", "proposals": shown}
        reply = await api.http.post("/agent/decisions", json=body, headers=bearer("payer"))
    assert [each["status"] for each in reply.json()["results"]] == ["refused", "approved"]
    await rig.settle()
    assert [call.body for call in target.to("/fix")] == [{"pod": "b"}]


@pytest.mark.parametrize(*SQLITE, indirect=True)
async def test_a_team_halts_and_lifts_only_its_own(rig, target, tmp_path):
    for name in ("pay-api", "pay-db", "pay-elsewhere", "search"):
        await rig.serve(named(name, target))
    del rig.engine.agents["pay-elsewhere"]
    own = ["pay-api", "pay-db", "pay-elsewhere"]
    async with serve_api(rig, access=written(tmp_path)) as api:

        async def halts():
            reply = await api.http.get("/agent/halt", headers=bearer("admin"))
            return [each["agent"] for each in reply.json()["halts"]]

        reply = (await api.http.put("/agent/halt", headers=bearer("payer"))).json()
        assert (reply["halted"], reply["agents"], await halts()) == (True, own[:2], own)
        await api.http.put("/agent/halt?agent=search", headers=bearer("admin"))
        await api.http.put("/agent/halt", headers=bearer("admin"))
        assert await status(api, "payer", "DELETE", "/agent/halt?only=true") == 403
        reply = (await api.http.delete("/agent/halt", headers=bearer("payer"))).json()
        assert (reply["halted"], [each["agent"] for each in reply["lifted"]]) == (True, own)
        assert await status(api, "payer", "DELETE", "/agent/halt") == 403
        assert await halts() == [None, "search"]
        trail = (await api.http.get("/agent/audit", headers=bearer("payer"))).json()["entries"]
        assert [each["event"] for each in trail if each["agent"] is None] == ["halted"]
