import subprocess
import sys
from pathlib import Path

import httpx

from tests.harness.served import environment, write_spec
from tests.harness.specs import agent
from tests.servers.process import Process, wait_until

PREFECT = [sys.executable, "-m", "prefect"]
PROJECT = Path(__file__).parents[2] / "deployments" / "prefect.yaml"


def test_a_gated_run_completes_on_a_stock_process_worker(
    serve, shared_prefect, postgres_url, target, tmp_path
):
    target.readings["/cpu"] = [{"pod": "web", "cpu": 95}]
    written = agent(target, polled=True, mode="manual") | {"agent": {"name": "this-machine"}}
    spec = write_spec(written, tmp_path / "agentspec.yaml")
    client = {
        "PREFECT_API_URL": shared_prefect.api_url,
        "PREFECT_HOME": tmp_path / "prefect",
        "PREFECT_WORKER_QUERY_SECONDS": 1,
    }
    argv = [*PREFECT, "worker", "start", "--pool", "standwatch", "--type", "process"]
    log, options = tmp_path / "worker.log", {"env": environment(**client, DATABASE_URL=postgres_url)}
    with (
        Process(argv, log, lambda: "started!" in log.read_text(), cwd=tmp_path, **options),
        httpx.Client(base_url=shared_prefect.api_url, trust_env=False, timeout=60) as prefect,
    ):
        deploy = [*PREFECT, "--no-prompt", "deploy", "--prefect-file", PROJECT, "--all"]
        subprocess.run(deploy, env=environment(**client, STANDWATCH_SPECS=spec), cwd=tmp_path, check=True)
        deployment = prefect.get("/deployments/name/standwatch/this-machine").json()["id"]
        flow_run = prefect.post(f"/deployments/{deployment}/create_flow_run", json={}).json()["id"]

        def is_in(wanted):
            state = prefect.get(f"/flow_runs/{flow_run}").json()["state"]
            assert state["name"] not in ("Failed", "Crashed"), (state, log.read_text()[-5000:])
            return state["name"] == wanted

        wait_until(lambda: is_in("Suspended"), "the gate", 180, every=0.5)  # with no Standwatch process up
        assert not target.calls

        served = serve(spec, env={"DATABASE_URL": postgres_url, "STANDWATCH_WORK_POOL": "standwatch"})
        (run,) = served.runs()
        assert served.approve(run["id"])["status"] == "completed"
        wait_until(lambda: is_in("Completed"), "the flow run to complete", every=0.5)
        assert [call.body for call in target.calls] == [{"pod": "web"}]

        again = served.wait(served.run())
        assert [action["state"] for action in again["actions"]] == ["blocked"]
        for each in (flow_run, again["flow_run_id"]):
            assert prefect.get(f"/flow_runs/{each}").json()["infrastructure_pid"]
