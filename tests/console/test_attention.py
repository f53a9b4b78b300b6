"""The routes of the first page: what needs a person, in which order, and how it is found."""

import re

import pytest

from tests.console.api import serve_api
from tests.harness.specs import agent, alert, told, undoable
from tests.incidents.night import cluster, node, on_sqlite, pod, send
from tests.runbooks.book import book, fire, refusing


def titles(found):
    return [[each["title"] for each in group["rows"]] for group in found["groups"]]


async def attention(api, **query):
    return (await api.http.get("/agent/attention", params=query)).raise_for_status().json()


async def test_incidents_come_by_severity_and_are_found_by_their_symptoms(rig, target):
    await rig.serve(cluster(target, mode="manual"))
    await send(rig, pod("logs", on="node-1") | {"severity": "info"}, pod("Café\0", on="node-1"))
    await rig.wait(30)
    await send(rig, pod("web", on="node-2") | {"severity": "Warning"}, {"alertname": "Other", "service": "x"})
    await rig.wait(30)
    await send(rig, node(), pod("db-7"), pod("cart"))
    async with serve_api(rig) as api:
        found = await attention(api)
        assert titles(found) == [
            ["drain on node-3"],
            ["restart on Café\ufffd"],
            ["restart on web"],
            ["restart on logs"],
        ]
        assert [each["severity"] for each in found["groups"]] == ["critical", None, "warning", "info"]
        first = found["groups"][0]
        assert (first["title"], first["is_cause"], first["alerts"], first["held"]) == (
            "NodeDown (node=node-3)",
            True,
            3,
            2,
        )
        assert (found["needed"], found["rules"]) == (4, {"crash": 3, "dead": 1})
        assert (await api.http.get("/agent/attention/count")).json()["needed"] == 4
        for query, wanted in (
            ({"q": "DB-7"}, ["drain on node-3"]),
            ({"q": "restart CAFÉ"}, ["restart on Café\ufffd"]),
            ({"q": "%"}, []),
            ({"severity": "info"}, ["restart on logs"]),
            ({"rule": "crash", "q": "node=node-2"}, ["restart on web"]),
            ({"incident": first["incident_id"]}, ["drain on node-3"]),
        ):
            narrowed = await attention(api, **query)
            assert (titles(narrowed), narrowed["needed"]) == ([[each] for each in wanted], 4), query
            ids = (await api.http.get("/agent/attention/ids", params=query)).json()["ids"]
            assert ids == [group["rows"][0]["id"] for group in narrowed["groups"]]


@on_sqlite
async def test_a_large_incident_leaves_room_for_the_next(rig, target):
    await rig.serve(cluster(target, mode="manual", incidents={"group_by": [["node"]], "causes": []}))
    await send(
        rig, *(pod(f"a{n}", on="one") | {"severity": "critical"} for n in range(8)), pod("b", on="two")
    )
    await send(rig, pod("c", on="three"))
    await rig.wait(30)
    async with serve_api(rig) as api:
        found = await attention(api, limit=4)
        assert [(len(each["rows"]), each["total"]) for each in found["groups"]] == [(3, 8), (1, 1)]
        assert found["questions_total"] == 10
        assert len(titles(await attention(api, incident=found["groups"][0]["incident_id"]))[0]) == 8

        body = {"decision": "reject", "proposals": [{"id": found["groups"][1]["rows"][0]["id"]}]}
        await api.http.post("/agent/decisions", json=body)
        after = await attention(api)
        assert [each["incident_id"] for each in after["others"]] == [found["groups"][1]["incident_id"]]
        assert [len((await attention(api, q=word))["others"]) for word in ("service=b", "a0")] == [1, 0]
        [again] = (await api.http.post("/agent/decisions", json=body)).json()["results"]
        assert again["detail"].endswith("it is rejected, by local")


async def test_a_fix_that_failed_needs_a_person_while_its_alert_fires_and_nothing_else_is_tried(rig, target):
    await rig.serve(agent(target, mode="manual", action=undoable(target)))
    waits, failed, ends = [await fire(rig, name) for name in ("waits", "failed", "ends")]
    target.answer = lambda call: 400
    for run in (failed, ends):
        await rig.decide(run)
    await rig.submit(alert("ends", status="resolved"))
    await rig.wait(1)
    async with serve_api(rig) as api:
        found = await attention(api)
        assert titles(found) == [["fix on failed"], ["fix on waits"]]
        assert (found["needed"], found["failed_total"], found["questions_total"]) == (2, 1, 1)
        assert "400" in found["groups"][0]["rows"][0]["summary"]
        assert (await api.http.get("/agent/attention/ids")).json()["ids"] == [
            waits["actions"][0]["proposal_id"]
        ]

        await rig.submit(alert("failed"))
        rig.now += 10
        assert (await attention(api))["signals_queued"] == 1
        await rig.settle()
        found = await attention(api)
        assert (found["failed_total"], found["questions_total"], found["signals_queued"]) == (0, 2, 0)


@pytest.mark.parametrize("grouping", [{}, {"incidents": {"wait": "1s"}}])
async def test_a_retry_takes_the_place_of_its_failure_and_is_in_the_same_incident(rig, target, grouping):
    await rig.serve(book(target, ["fix-a", "fix-b", "fix-c"]) | grouping)
    refusing(target, "fix-b")
    failed = (await fire(rig, "pg-3"))["actions"][1]
    refusing(target)
    async with serve_api(rig) as api:
        retry = (await api.http.post(f"/agent/retry/{failed['id']}")).raise_for_status().json()
        await rig.wait(30)
        found = await attention(api)
        assert [(each["incident_id"], each["total"]) for each in found["groups"]] == [
            (failed["incident_id"], 1)
        ]
        assert (found["needed"], found["questions_total"], len(told(target, "approval"))) == (1, 1, 1)
        await rig.decide(retry)
        assert (await attention(api))["needed"] == 0
        postmortem = await api.http.get(f"/agent/incidents/{failed['incident_id']}/postmortem")
    done = re.findall(r"^- (\w+ fix-\w)", postmortem.json()["markdown"], re.MULTILINE)
    assert done == ["Applied fix-a", "Failed fix-b", "Applied fix-b", "Applied fix-c"]


async def test_a_change_left_in_place_needs_a_person_until_it_is_kept(rig, target):
    await rig.serve(book(target, ["fix-a", "fix-b"]))
    refusing(target, "fix-b")
    left = (await fire(rig, "half-done"))["actions"][0]
    refusing(target, "fix-a", status=504)
    await fire(rig, "silent")
    async with serve_api(rig) as api:
        rows = (await attention(api))["unsettled"]
        assert [(each["kind"], each["title"]) for each in rows] == [
            ("unknown", "fix-a on silent"),
            ("left_in_place", "fix-a on half-done"),
        ]
        kept = await api.http.post(f"/agent/keep/{left['id']}", json={"reason": "it is fine"})
        assert [(a["left_in_place"], a["kept_by"]) for a in kept.json()["actions"]] == [
            (True, "local"),
            (False, None),
        ]
        assert [each["kind"] for each in (await attention(api))["unsettled"]] == ["unknown"]
        assert titles(await attention(api)) == [["book for half-done"]]  # its alert still fires
        await rig.submit(alert("half-done", status="resolved"))
        assert (await api.http.get("/agent/attention/count")).json()["needed"] == 1
        assert [(e.actor, e.reason) for e in await rig.audit() if e.event == "kept"] == [
            ("local", "it is fine")
        ]
        for action, said in (
            (left, "local has already kept"),
            (kept.json()["actions"][1], "this one is failed"),
        ):
            refused = await api.http.post(f"/agent/keep/{action['id']}")
            assert (refused.status_code, said in refused.json()["detail"]) == (409, True)

        refusing(target, "undo-fix-a")
        (await api.http.post(f"/agent/rollback/{left['id']}")).raise_for_status()
        await rig.settle()
        assert (await attention(api))[
            "unsettled_total"
        ] == 2  # what was kept is not what stands after a failed undo


@on_sqlite
@pytest.mark.parametrize(
    ("route", "key", "steps"), [("approvals", "waiting", "steps"), ("proposals", "proposals", "actions")]
)
async def test_a_reload_that_asks_for_more_approvers_shows_at_once(rig, target, route, key, steps):
    spec = agent(target, mode="manual", action=undoable(target))
    await rig.serve(spec)
    [action] = (await rig.run(alert("web")))["actions"]
    await rig.serve(spec | {"safety": spec["safety"] | {"approvers": 2}})
    async with serve_api(rig) as api:
        [found] = (
            await api.http.get(f"/agent/{route}", params={"id": [action["proposal_id"], "none"]})
        ).json()[key]
        assert (found[steps][0]["approvers"], found["plan_hash"]) == (2, action["plan_hash"])
        assert (await attention(api))["groups"][0]["rows"][0]["approvers"] == 2
