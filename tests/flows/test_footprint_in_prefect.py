"""What a run costs Prefect's server, and how soon an idle cycle's flow run goes."""

import time
from collections import Counter

from prefect.client.orchestration import PrefectClient

from standwatch.engine import leases
from standwatch.flows import idle_cycles
from standwatch.intake.storing import add_run, new_run
from standwatch.store.commits import Commit
from standwatch.store.database import Store
from tests.harness.specs import agent, alert
from tests.servers.process import wait_until


def task_runs(served, run):
    chosen = {"flow_runs": {"id": {"any_": [run["flow_run_id"]]}}}
    found = served.prefect("POST", "/task_runs/filter", chosen).json()
    return {each["name"].split("-")[0]: each for each in found}


def test_a_quick_task_is_reported_once_and_a_slow_one_also_while_it_runs(serve, target):
    served = serve(agent(target))
    served.wait(served.run(alert("warm-up")))
    seen_running = []
    target.answer = lambda call: wait_until(lambda: seen_running, "the test to look") and 200
    run = served.status(served.run(alert("a")))
    target.wait_for(2)
    run = served.status(run["id"])
    seen_running.append(wait_until(lambda: task_runs(served, run).get("act"), "act")["state_type"])
    served.wait(run["id"])
    wait_until(lambda: task_runs(served, run)["act"]["state_type"] == "COMPLETED", "act to complete")

    def states(kind, made):
        found = served.prefect("GET", f"/{kind}_states/?{kind}_id={made}").json()
        return [each["name"] for each in sorted(found, key=lambda each: each["timestamp"])]

    tasks = task_runs(served, run)
    assert seen_running == ["RUNNING"]
    assert states("flow_run", run["flow_run_id"]) == ["Running", "Completed"]
    assert states("task_run", tasks["act"]["id"]) == ["Running", "Completed"]
    assert states("task_run", tasks["observe"]["id"]) == ["Completed"]
    assert all(each["start_time"] < each["end_time"] and each["run_count"] == 1 for each in tasks.values())


async def test_only_the_flow_runs_of_old_cycles_that_did_nothing_are_deleted(serve, target, clean_prefect):
    target.readings["/cpu"] = [{"pod": "a", "cpu": 99}]
    served = serve(agent(target, polled=True) | {"schedule": [{"every": "1s"}]})
    by_hand = served.wait(served.run())

    def cycles():
        return [run for run in served.runs(status="completed") if run["trigger"] == "schedule"]

    wait_until(lambda: len(cycles()) >= 2, "two cycles")
    target.readings["/cpu"] = [{"pod": "b", "cpu": 99}]
    wait_until(lambda: any(run["actions"][0]["state"] == "applied" for run in cycles()), "a change")
    before = time.time()
    wait_until(lambda: cycles()[0]["ts"] > before, "a later cycle")
    known = [by_hand, *cycles()]

    store = Store(f"sqlite:///{served.home / 'standwatch.db'}")
    async with PrefectClient(clean_prefect) as client:
        await idle_cycles.forget(store, client, before)
    store.close()

    kinds = Counter()
    for run in known:
        idle = run is not by_hand and run["actions"][0]["state"] == "blocked"
        kept = not idle or run["ts"] > before
        kinds[idle, kept] += 1
        assert served.prefect("GET", f"/flow_runs/{run['flow_run_id']}").is_success == kept
        assert bool(served.status(run["id"])["flow_run_url"]) == kept
    assert len(kinds) == 3


async def test_many_agents_cycles_start_a_few_at_a_time_and_a_signal_does_not_wait_for_them(rig, target):
    for number in range(8):
        await rig.serve(agent(target) | {"agent": {"name": f"a{number}"}})
        cycle = new_run(rig.spec, "schedule", "schedule")
        await rig.store.write(Commit.INTAKE, lambda tx, cycle=cycle: add_run(tx, cycle))
    await rig.submit(alert("a"))
    taken = await leases.claim_due(rig.engine, cycles=3)
    assert [(work.run.agent, work.run.trigger) for work in taken] == [
        *((f"a{number}", "schedule") for number in range(3)),
        ("a7", "signal"),
    ]
