"""No container engine is needed: Compose resolves the files, and the services' commands run as processes."""

import contextlib
import json
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from standwatch.spec import loader
from tests.harness.served import environment, write_spec
from tests.harness.specs import agent, alert
from tests.servers.process import Process, answers, find_program, free_port, wait_until

ROOT = Path(__file__).parents[2]
SECRETS = {"POSTGRES_PASSWORD": "for-postgres", "PREFECT_AUTH": "ops:for-prefect"}


def services(name, **env):
    file = ROOT / "deployments" / f"docker-compose.{name}.yml"
    argv = [find_program("docker-compose"), "--file", file, "config", "--format", "json"]
    return json.loads(
        subprocess.run(argv, env=environment(**env), check=True, stdout=subprocess.PIPE).stdout
    )["services"]


def test_the_bridge_gives_the_companion_all_that_its_spec_needs():
    found = services("bridge", STANDWATCH_TOKENS="ops:approver:secret", OPENAI_API_KEY="a-key")
    companion = found["autogen_agent"]
    given = {name: value for name, value in companion["environment"].items() if value is not None}
    assert loader.load(ROOT / companion["command"][1], given).name == "companion"
    assert given["OPENAI_API_KEY"] == "a-key"
    assert Path(companion["build"]["context"]) == ROOT
    assert found["postgres"]["image"].startswith("pgvector/")
    assert {port["host_ip"] for each in found.values() for port in each.get("ports", ())} == {"127.0.0.1"}


def test_the_scaled_stack_does_not_start_without_its_secrets():
    with pytest.raises(subprocess.CalledProcessError):
        services("scale", AGENT_FOLDER=ROOT)


def test_the_scaled_stacks_commands_and_settings_work_together(postgres_url, redis_url, target, tmp_path):
    write_spec(agent(target, mode="manual"), tmp_path / "agentspec.yaml")
    found = services("scale", AGENT_FOLDER=tmp_path, STANDWATCH_TOKENS="ops:approver:for-the-api", **SECRETS)
    api, prefect, metrics = (str(free_port()) for _ in range(3))
    here = {
        "4200": prefect,
        "9020": metrics,
        "standwatch:for-postgres@postgres:5432/standwatch": postgres_url.partition("//")[2],
        "redis://redis:6379/0": redis_url,
        "//prefect:": "//127.0.0.1:",
        "0.0.0.0": "127.0.0.1",
        "/agent/": f"{tmp_path}/",
        "/data/": f"{tmp_path}/",
    }

    def local(text):
        return re.sub("|".join(map(re.escape, here)), lambda word: here[word[0]], text)

    def start(name, ready, *more):
        service = found[name]
        argv = [sys.executable, "-m", *(service.get("entrypoint") or ["standwatch"]), *service["command"]]
        env = {key: local(value) for key, value in service["environment"].items()}
        env = environment(**env, STANDWATCH_HOME=tmp_path / name, PREFECT_HOME=tmp_path / name)
        return running.enter_context(
            Process([*map(local, argv), *more], tmp_path / f"{name}.log", ready, env=env)
        )

    with contextlib.ExitStack() as running:
        start("prefect", answers(f"http://127.0.0.1:{prefect}/api/health"))
        start("worker", answers(f"http://127.0.0.1:{metrics}/metrics"))
        start("serve", answers(f"http://127.0.0.1:{api}/health"), "--port", api)
        for name in ("prefect", "worker"):
            subprocess.run([sys.executable, "-c", local(found[name]["healthcheck"]["test"][-1])], check=True)
        options = {"headers": {"Authorization": "Bearer for-the-api"}, "trust_env": False, "timeout": 60}
        http = running.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{api}/agent", **options))
        run = http.post("/run", json=alert("web")).json()["run_id"]
        wait_until(lambda: http.post(f"/approve/{run}").is_success, "the approval", every=0.3)
        wait_until(lambda: http.get(f"/status/{run}").json()["status"] == "completed", "the run", every=0.3)
        assert len(target.calls) == 1
        assert (
            httpx.post(f"http://127.0.0.1:{prefect}/api/flow_runs/count", trust_env=False).status_code == 401
        )
