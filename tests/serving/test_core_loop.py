"""observe → decide → act through the real process and a real Prefect server."""

import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.harness.prefect_ui import resume_form
from tests.harness.served import is_alive
from tests.harness.specs import agent, alert
from tests.servers.process import wait_until


def flow_run(served, run):
    return served.prefect("GET", f"/flow_runs/{run['flow_run_id']}").json()


def resume(served, run, **answer):
    return served.prefect("POST", f"/flow_runs/{run['flow_run_id']}/resume", {"run_input": answer}).json()


def form_text(served, run):
    key = flow_run(served, run)["state"]["state_details"]["run_input_keyset"]["description"]
    return served.prefect("GET", f"/flow_runs/{run['flow_run_id']}/input/{key}").json()


def deployment(served):
    return served.prefect("GET", "/deployments/name/standwatch/shop").json()


def test_a_run_with_nothing_to_do_has_three_stages_a_flow_run_and_a_file(
    serve, target, tmp_path, database_url
):
    served = serve(
        agent(target), env={"STANDWATCH_RUNS_DIR": tmp_path / "runs", "DATABASE_URL": database_url}
    )
    run = served.wait(served.run({"signal": "test"}))

    assert run["status"] == "completed"
    assert run["payload"] == {"signal": "test"}
    assert [stage["status"] for stage in run["stages"].values()] == ["completed", "completed", "skipped"]
    assert run["stages"]["decide"]["decision"] == "no_action_needed"
    in_prefect = flow_run(served, run)
    assert (in_prefect["state_type"], in_prefect["parameters"]) == ("COMPLETED", {"run_id": run["id"]})
    assert in_prefect["deployment_id"] == deployment(served)["id"]
    on_disk = json.loads((tmp_path / "runs" / f"{run['id']}.json").read_text())
    assert on_disk | {"finished": 0} == run | {"finished": 0}

    def tasks():
        found = served.prefect(
            "POST", "/task_runs/filter", {"flow_runs": {"id": {"any_": [run["flow_run_id"]]}}}
        )
        return sorted(
            task["name"].split("-")[0] for task in found.json() if task["state_type"] == "COMPLETED"
        )

    wait_until(lambda: tasks() == ["act", "decide", "observe"], "the three task runs")
    line = next(json.loads(each) for each in served.log.splitlines() if '"status": "completed"' in each)
    assert line["run_id"] == run["id"]
    assert line["duration"] > 0


def test_the_gate_suspends_and_each_way_of_deciding_counts(serve, target):
    served = serve(agent(target, mode="manual"))
    runs = [served.wait(served.run(alert(f"web-{n}")), "awaiting_approval") for n in range(6)]
    assert {flow_run(served, run)["state_name"] for run in runs} == {"Suspended"}
    assert "web-0" in form_text(served, runs[0])
    assert not target.calls

    served.post(f"/agent/approve/{runs[0]['id']}").raise_for_status()
    served.post(f"/agent/reject/{runs[1]['id']}", json={"reason": "not now"}).raise_for_status()
    assert resume(served, runs[2], decision="approve")["status"] == "ACCEPT"
    assert resume(served, runs[3], decision="reject", reason="no")["status"] == "ACCEPT"
    assert served.cli("approve", runs[4]["id"][:8]).returncode == 0
    assert served.cli("reject", runs[5]["id"]).returncode == 0

    ended = [served.wait(run["id"]) for run in runs]
    assert [run["actions"][0]["state"] for run in ended] == ["applied", "rejected"] * 3
    assert sorted(call.body["pod"] for call in target.calls) == ["web-0", "web-2", "web-4"]
    assert {flow_run(served, run)["state_type"] for run in ended} == {"COMPLETED"}
    assert served.post(f"/agent/approve/{runs[0]['id']}").status_code == 409
    assert "not now" in served.cli("show", runs[1]["id"]).stdout
    assert served.cli("runs").stdout.count("1 action applied") == 3

    metrics = text_string_to_metric_families(served.get("/metrics").text)
    found = {
        (each.name, each.labels.get("outcome")): each.value for family in metrics for each in family.samples
    }
    assert found["standwatch_signals_total", "accepted"] == found["standwatch_runs_total", "completed"] == 6
    assert found["standwatch_actions_total", "applied"] == found["standwatch_actions_total", "rejected"] == 3
    assert found["standwatch_approvals_waiting", None] == found["standwatch_queue_depth", None] == 0
    assert found["standwatch_stage_duration_seconds_count", None] >= 6


def test_deciding_some_actions_suspends_the_run_again_for_the_rest(serve, target):
    served = serve(agent(target, mode="manual"))
    run = served.wait(served.run(alert("web-0", "web-1")), "awaiting_approval")
    first_gate = flow_run(served, run)["state"]["id"]

    served.post(f"/agent/approve/{run['id']}", json={"only": [run["actions"][0]["id"]]}).raise_for_status()
    wait_until(
        lambda: (
            (now := flow_run(served, run))["state_name"] == "Suspended" and now["state"]["id"] != first_gate
        )
    )
    wait_until(lambda: "web-1" in str(form_text(served, run)), "the second form")
    assert "web-0" not in form_text(served, run)
    assert resume(served, run, decision="reject")["status"] == "ACCEPT"

    assert [action["state"] for action in served.wait(run["id"])["actions"]] == ["applied", "rejected"]
    assert [call.body["pod"] for call in target.calls] == ["web-0"]


def test_the_form_shows_signal_text_as_text_and_an_unclear_answer_approves_nothing(serve, target, page):
    hostile = (
        "![x](http://127.0.0.1:1/x.png) <img src=x> [click](javascript:alert(1)) www.example.com **b** _i_"
    )
    served = serve(agent(target, mode="manual"))
    run = served.wait(served.run(alert(hostile)), "awaiting_approval")

    dialog = resume_form(page, run)
    dialog.get_by_text("Open in Standwatch").wait_for()
    assert hostile in dialog.inner_text().replace("\u2060", "")
    assert (dialog.locator("img, em").count(), dialog.locator("a").count()) == (0, 1)

    assert resume(served, run, reason="not sure")["status"] == "ACCEPT"
    wait_until(lambda: flow_run(served, run)["state_name"] == "Suspended", "the second suspension")
    wait_until(lambda: "was not taken" in str(form_text(served, run)), "the second form")
    assert not target.calls


def test_a_waiting_run_outlives_a_kill_of_both_processes_and_ctrl_c_stops_both(serve, target):
    served = serve(agent(target, mode="manual"), embedded=True)
    by_api, by_form = (served.wait(served.run(alert(pod)), "awaiting_approval") for pod in ("a", "b"))
    served.kill()
    served.start()

    assert resume(served, by_form, decision="approve")["status"] == "ACCEPT"
    assert served.approve(by_api["id"])["status"] == served.wait(by_form["id"])["status"] == "completed"
    assert sorted(call.body["pod"] for call in target.calls) == ["a", "b"]

    children = served.children()
    assert served.stop(signal.SIGINT) == 0
    assert children
    assert not any(map(is_alive, children))
    assert "Traceback" not in served.log
    assert served.home.stat().st_mode & 0o777 == 0o700


def test_prefect_starts_runs_and_cancels_them(serve, target):
    spec = agent(target, polled=True, mode="manual")
    target.readings["/cpu"] = [{"pod": "web", "cpu": 95}]
    served = serve(spec)
    created = served.prefect("POST", f"/deployments/{deployment(served)['id']}/create_flow_run", {}).json()

    (run,) = wait_until(lambda: served.runs(status="awaiting_approval"), "the run that Prefect started")
    assert (run["flow_run_id"], run["stages"]["observe"]["data_sources"]) == (created["id"], ["cpu"])
    served.prefect("POST", f"/flow_runs/{created['id']}/set_state", {"state": {"type": "CANCELLING"}})

    run = served.wait(run["id"])
    assert (run["status"], run["actions"][0]["state"]) == ("cancelled", "cancelled")
    assert flow_run(served, run)["state_type"] == "CANCELLED"
    assert not target.calls


def test_a_cancel_in_mid_list_lets_the_current_step_finish_and_starts_no_other(serve, target):
    release = threading.Event()
    target.answer = lambda call: release.wait(60) and 200
    served = serve(agent(target, rule={"action": ["fix", "fix"]}))
    by_api, by_ui = served.run(alert("a")), served.run(alert("b"))
    target.wait_for(2)

    served.post(f"/agent/cancel/{by_api}").raise_for_status()
    path = f"/flow_runs/{served.status(by_ui)['flow_run_id']}/set_state"
    served.prefect("POST", path, {"state": {"type": "CANCELLING"}})
    wait_until(lambda: served.status(by_ui)["actions"][1]["state"] == "cancelled", "the cancel to arrive")
    release.set()

    for run in map(served.wait, (by_api, by_ui)):
        assert (run["status"], [each["state"] for each in run["actions"]]) == (
            "cancelled",
            ["applied", "cancelled"],
        )
        assert flow_run(served, run)["state_type"] == "CANCELLED"
    assert len(target.calls) == 2


def test_a_schedule_runs_and_does_not_make_up_for_downtime(serve, target):
    target.readings["/cpu"] = []
    cron = {"cron": "30 9 29 2 *", "timezone": "America/New_York"}
    served = serve(agent(target, polled=True) | {"schedule": [{"every": "1s"}, cron]})
    assert {each["schedule"].get("timezone") for each in deployment(served)["schedules"]} == {
        "UTC",
        "America/New_York",
    }
    wait_until(lambda: len(served.runs(status="completed")) >= 2, "two scheduled runs")
    served.kill()
    stopped = time.time()
    wait_until(lambda: time.time() > stopped + 4, "ticks to be missed")
    restarted = time.time()
    served.start()

    wait_until(
        lambda: sum(run["ts"] > restarted for run in served.runs(status="completed")) >= 3, "runs to go on"
    )
    for run in served.runs():
        if run["ts"] > restarted:
            due = datetime.fromisoformat(flow_run(served, run)["expected_start_time"]).timestamp()
            assert due > restarted - 1


def test_no_more_runs_execute_at_once_than_the_agent_allows(serve, target):
    release = threading.Event()
    target.answer = lambda call: release.wait(60) and 200
    spec = agent(target)
    spec["agent"]["concurrency"] = 2
    served = serve(spec)
    run_ids = [served.run(alert(f"web-{n}")) for n in range(5)]

    target.wait_for(2)
    assert sorted(run["status"] for run in served.runs()) == ["queued"] * 3 + ["running"] * 2
    assert deployment(served)["global_concurrency_limit"]["limit"] == 2
    release.set()
    assert {served.wait(run_id)["status"] for run_id in run_ids} == {"completed"}
    assert len(target.calls) == 5


def test_a_source_is_retried_as_a_task_and_its_failure_degrades_health(serve, target):
    served = serve(agent(target, polled=True))
    run = served.wait(served.run())

    assert (run["status"], run["stages"]["observe"]["status"]) == ("failed", "failed")
    assert target.reads == ["/cpu"] * 3
    assert flow_run(served, run)["state_type"] == "FAILED"
    assert served.get("/health").json()["status"] == "degraded"
    target.readings["/cpu"] = []
    assert served.wait(served.run())["status"] == "completed"
    assert served.get("/api/health").json()["status"] == "ok"


def test_twenty_runs_each_approved_twice_at_once_make_twenty_changes(serve, target, database_url):
    served = serve(agent(target, mode="manual"), env={"DATABASE_URL": database_url})
    run_ids = [served.run(alert(f"web-{n}")) for n in range(20)]

    def approve_the_instant_it_waits(run_id):
        served.wait(run_id, "awaiting_approval", "completed")
        return httpx.post(f"{served.url}/agent/approve/{run_id}", verify=False, timeout=60).status_code

    with ThreadPoolExecutor(8) as pool:
        codes = list(pool.map(approve_the_instant_it_waits, [each for each in run_ids for _ in range(2)]))

    assert [sorted(codes[n : n + 2]) for n in range(0, 40, 2)] == [[200, 409]] * 20
    assert {served.wait(run_id)["status"] for run_id in run_ids} == {"completed"}
    assert sorted(call.body["pod"] for call in target.calls) == sorted(f"web-{n}" for n in range(20))


def test_fifty_concurrent_signals_against_a_budget_of_three_make_three_changes(serve, target, database_url):
    served = serve(
        agent(target, budgets=[{"max": 3, "per": "1h", "scope": "agent"}]), env={"DATABASE_URL": database_url}
    )

    with ThreadPoolExecutor(50) as pool:
        answers = list(pool.map(served.signal, [alert(f"web-{n}") for n in range(50)]))

    runs = [served.wait(run_id) for run_id in {each for answer in answers for each in answer["run_ids"]}]
    assert (
        sorted(action["state"] for run in runs for action in run["actions"])
        == ["applied"] * 3 + ["blocked"] * 47
    )
    assert len(target.calls) == 3
