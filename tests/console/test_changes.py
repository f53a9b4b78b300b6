"""The JSON behind Changes, Runs and Explain."""

import pytest

from standwatch.people import controls
from standwatch.policy.outcomes import Outcome
from standwatch.store.commits import Commit
from standwatch.store.tables import ACTIONS, RUNS
from tests.console.api import serve_api
from tests.console.history import OUTCOMES, live_through
from tests.console.test_actions import found
from tests.console.test_routes import read
from tests.harness.rig import START
from tests.harness.specs import agent, alert, with_steps
from tests.incidents.night import cluster, listed, node, pod, send
from tests.runbooks.book import book, fire

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


async def trail(api, **params):
    return [
        (each["event"], each["target"]) for each in (await read(api, "/agent/trail", **params))["entries"]
    ]


async def test_a_search_finds_what_is_shown_and_the_trail_goes_with_it(rig, target):
    runs = await live_through(rig, target)
    await controls.set_halt(rig.engine, "shop", on=True, by="lead", reason="ÜBERFALL on db-7 [*]")
    async with serve_api(rig) as api:
        shown = [(each["target"], each["outcome"]) for each in (await read(api, "/agent/actions"))["actions"]]
        assert sorted(shown) == sorted([*OUTCOMES.items(), ("came-back", "unchanged")])
        for outcome in Outcome:
            assert await found(api, outcome=outcome) == [pod for pod, its in shown if its == outcome]
        assert await found(api, outcome=["helped", "failed"]) == ["refused", "db-7"]
        assert await found(api, q=" FIX on db- ") == await found(api, by="night") == ["db-7"]
        assert await found(api, q="/poke") == ["plain"]  # in its plan alone
        assert (await read(api, "/agent/people"))["people"] == ["day", "lead", "night"]

        events = ["verified", "verifying", "applying", "pending", "approved", "awaiting_approval", "proposed"]
        own, halt = [(event, "db-7") for event in events], [("halted", None)]
        assert await trail(api, q="DB-7") == halt + own
        assert await trail(api, outcome="helped") == await trail(api, q="highcpu db-7") == own
        assert await trail(api, by="night") == [("approved", "db-7")]
        assert await trail(api, q="überfall [*]") == halt
        assert await trail(api, q="d?-7") == await trail(api, q="d_-7") == await trail(api, q="\0") == []
        assert await trail(api, q="db-7", since=START + 1, until=START + 21) == own[:1]
        assert {pod for _, pod in await trail(api, rule="plain", agent="shop")} == {"plain"}
        first = await read(api, "/agent/trail", q="db-7", limit=2)
        assert [each["title"] for each in first["entries"]] == [None, "fix on db-7"]
        assert await trail(api, q="db-7", cursor=first["next"]) == own[1:]

        whole = await read(api, f"/agent/actions/{runs['rolled-back']['actions'][0]['id']}")
        assert [each["event"] for each in whole["history"][-2:]] == ["rolling_back", "rolled_back"]
        assert whole["undo"]["url"].endswith("/undo") and "200" in whole["receipt"]["undo"]["summary"]
        assert (await api.http.get("/agent/actions/none")).status_code == 404

        await rig.store.write(
            Commit.UPKEEP, lambda tx: tx.execute(ACTIONS.delete()).rowcount
        )  # as retention does
        assert await trail(api, q="db-7") == halt + own


async def test_a_search_for_whole_words_tells_db_7_from_db_70(rig, target):
    await rig.serve(agent(target))
    await rig.run(alert("db-7", "db-70", "mydb-7", "shop/DB-7.eu", "db-7(x)"))
    for reason in ("mind db-77", "mind DB-7!"):
        await controls.set_halt(rig.engine, "shop", on=True, by="lead", reason=reason)
        await controls.set_halt(rig.engine, "shop", on=False, by="lead", reason=None)
    async with serve_api(rig) as api:
        assert len(await found(api, q="db-7")) == 5
        assert await found(api, q="db-7(x)", whole=True) == ["db-7(x)"]
        own = {"db-7", "shop/DB-7.eu", "db-7(x)"}
        assert set(await found(api, q="fix Db-7", whole=True)) == own
        entries = await trail(api, q="Db-7", whole=True)
        assert {pod for _, pod in entries} == {*own, None} and entries.count(("halted", None)) == 1


async def test_the_trail_finds_a_release_by_its_alerts_labels(rig, target):
    await rig.serve(cluster(target, mode="manual"))
    await send(rig, node(), pod("svc-1"))
    [incident] = await listed(rig)
    await controls.release(rig.engine, incident["id"], None, by="bo")
    async with serve_api(rig) as api:
        assert [event for event, _ in await trail(api, q="svc-1", by="bo")] == ["symptom_released"]


async def test_the_trail_pages_through_entries_with_and_without_a_target_in_order(rig, target):
    await rig.serve(agent(target))
    for number in range(3):
        await rig.run(alert(f"db-{number}", f"web-{number}"))
        await controls.set_halt(rig.engine, "shop", on=True, by="lead", reason=f"db-{number}")
        await controls.set_halt(rig.engine, "shop", on=False, by="lead", reason=None)
    async with serve_api(rig) as api:
        every = (await read(api, "/agent/trail", limit=1000))["entries"]
        wanted = [each["seq"] for each in every if "db-" in (each["target"] or each["reason"] or "")]
        for limit, agent_name in ((1, ""), (4, "shop"), (1000, "")):
            paged, cursor = [], {}
            while cursor != {"cursor": None}:
                page = await read(api, "/agent/trail", q="db-", limit=limit, agent=agent_name, **cursor)
                paged, cursor = paged + [each["seq"] for each in page["entries"]], {"cursor": page["next"]}
            assert paged == wanted and len(wanted) > 9


async def test_the_trail_finds_a_steps_entries_from_before_its_target_was_known(rig, target):
    spec = book(
        target,
        [{"id": "logs", "do": "read-logs"}, {"do": "fix-a", "with": {"on": "${{ steps.logs.output.db }}"}}],
        mode="auto",
    )
    spec["act"]["actions"]["fix-a"]["target"] = "${{ params.on }}"
    await rig.serve(spec)
    target.readings["/read-logs"] = {"db": "db-7"}
    await fire(rig)
    async with serve_api(rig) as api:
        [action] = (await read(api, "/agent/actions", target="db-7"))["actions"]
        history = (await read(api, f"/agent/actions/{action['id']}"))["history"]
        assert history[0]["target"] != "db-7"
        assert await trail(api, q="fix-a db-7") == [(each["event"], each["target"]) for each in history[::-1]]


async def test_what_is_blocked_at_every_cycle_is_listed_once_and_its_cycles_are_idle(rig, target):
    await rig.serve(with_steps(agent(target, polled=True, rule={"cooldown": "1d"}), target, tell={}))
    target.readings["/cpu"] = [{"pod": "a", "cpu": 95}, {"pod": "b", "cpu": 95}]
    for pause in (0, 60, 60, 3601, 60):
        rig.now += pause
        await rig.run()
    await rig.store.write(
        Commit.UPKEEP, lambda tx: tx.execute(RUNS.update().values(trigger="schedule")).rowcount
    )
    async with serve_api(rig) as api:

        async def times(**params):
            return [each["ts"] - START for each in (await read(api, "/agent/actions", **params))["actions"]]

        assert len(await times()) == 20
        assert await times(repeats=False) == [3781] * 4 + [120] * 4 + [0] * 4
        assert await times(repeats=False, until=START + 61) == [60] * 4 + [0] * 4
        page = await read(api, "/agent/actions", limit=3)
        assert [len((await read(api, "/agent/logs", idle=idle))["runs"]) for idle in (True, False)] == [5, 1]
        await rig.run()
        assert await read(api, "/agent/actions", limit=3, cursor=page["cursor"]) == page


@on_sqlite
async def test_a_read_or_a_notification_is_no_change(rig, target):
    await rig.serve(book(target, ["read-logs", "fix-a"], mode="auto"))
    target.readings["/read-logs"] = {"last": "out of memory"}
    await fire(rig)
    assert [(each["state"], each["outcome"]) for each in await rig.actions()] == [
        ("applied", "unchanged"),
        ("applied", "unchecked"),
    ]


@on_sqlite
async def test_a_run_is_found_by_the_start_of_its_id_unless_two_share_it(rig, target):
    await rig.serve(agent(target))
    first, second = (await rig.run())["id"], (await rig.run())["id"]
    async with serve_api(rig) as api:
        assert (await read(api, f"/agent/status/{first[:8].upper()}"))["id"] == first
        twin = RUNS.update().where(RUNS.c.id == second).values(id=f"{first[:9]}{'x' * 27}")
        await rig.store.write(Commit.UPKEEP, lambda tx: tx.execute(twin).rowcount)
        starts = (first[:8], first[:10], first[:7], "________")
        assert [(await api.http.get(f"/agent/status/{each}")).status_code for each in starts] == [
            409,
            200,
            404,
            404,
        ]


async def test_signals_without_a_run_are_named_and_paged(rig, target):
    await rig.serve(agent(target))
    await rig.submit({"signal": "first"})
    await rig.submit([{"signal": "second", "labels": {"pod": f"web-{n}"}} for n in range(5)])
    async with serve_api(rig) as api:
        page = await read(api, "/agent/explain", limit=1)
        last = await read(api, "/agent/explain", limit=1, cursor=page["next"])
    assert [
        (each["signals"][0], each["omitted"]) for each in page["explanations"] + last["explanations"]
    ] == [
        ("second (pod=web-0)", 2),
        ("first", 0),
    ]
    assert last["next"] is None


@on_sqlite
async def test_an_agents_sample_matches_its_first_rule_and_a_fingerprint_is_not_a_targets_name(rig, target):
    spec = agent(target, rule={"condition": 'labels.alertname in ["PodDown"]'})
    del spec["decide"]["rules"][0]["key"]
    await rig.serve(spec)
    async with serve_api(rig) as api:
        [sample] = (await read(api, "/agent/agents"))["agents"][0]["samples"].values()
        [rule] = (await api.http.post("/agent/explain", json=sample)).json()["rules"]
    [action] = rule["observations"][0]["actions"]
    assert (action["state"], action["target_name"]) == ("pending", "PodDown (pod=example)")
