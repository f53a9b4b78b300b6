"""Limits, malformed requests and a planted secret, against the real process."""

import gzip
import json
import socket
import sqlite3
import subprocess
import sys
from pathlib import Path

from standwatch.spec import limits
from tests.harness.served import cli, environment
from tests.harness.specs import agent, alert
from tests.servers.process import free_port, wait_until


def test_schemathesis_finds_no_server_error(serve, target, tmp_path, database_url):
    served = serve(agent(target, mode="manual"), env={"DATABASE_URL": database_url})
    served.wait(served.run(alert("a")), "awaiting_approval")
    argv = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{served.url}/openapi.json",
        "--seed",
        "1",
    ]
    argv += ["--checks", "not_a_server_error,response_schema_conformance", "--max-examples", "12"]
    argv += ["--phases", "examples,coverage,fuzzing", "--suppress-health-check", "all", "--no-color"]
    result = subprocess.run(
        argv, cwd=tmp_path, env=environment(), capture_output=True, text=True, timeout=280
    )
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-2000:]
    assert "Tested: 0" not in result.stdout


def test_a_bad_or_oversized_body_gets_a_4xx_that_names_the_cause(serve, target):
    served = serve(agent(target))
    refusals = {
        b"{not json": "JSON",
        b'{"alerts": 5}': "alerts",
        b'{"data":' + b"[" * 100_000 + b"]" * 100_000 + b"}": "nested",
        gzip.compress(b" " * (limits.BODY_BYTES + 1)): "16 M",
    }
    for path in ("/agent/signals", "/agent/approve/x"):
        for body, cause in refusals.items():
            reply = served.post(path, content=body)
            assert (reply.status_code // 100, reply.headers["content-type"]) == (
                4,
                "application/problem+json",
            )
            assert path != "/agent/signals" or cause in reply.json()["detail"]
    assert served.post("/agent/signals", json={"alerts": None}).json()["accepted"] == 0
    assert (
        served.get("/agent/status/%00").status_code
        == served.post("/agent/approve/nothing").status_code
        == 404
    )
    assert served.post("/agent/run", params={"agent": "nobody"}).status_code == 404

    with socket.create_connection(("127.0.0.1", served.port)) as connection:  # refused before it is sent
        head = f"POST /agent/signals HTTP/1.1\r\nHost: localhost\r\nContent-Length: {limits.BODY_BYTES + 1}\r\n\r\n"
        connection.sendall(head.encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    assert served.wait(served.run({"signal": "big", "data": "x" * 10_500_000}))["status"] == "completed"

    template = {"__prefect_kind": "jinja", "template": "{{ 7*7 }}"}
    run = served.wait(served.run(template))
    assert run["payload"] == template
    assert served.prefect("GET", f"/flow_runs/{run['flow_run_id']}").json()["parameters"] == {
        "run_id": run["id"]
    }


def test_a_planted_secret_is_in_no_log_record_prefect_page_or_reply(serve, target, tmp_path):
    planted = {
        name: f"planted-{name}-7f3a"
        for name in ("header", "literal", "password", "query", "hook", "argument")
    }
    down = f"127.0.0.1:{free_port()}"
    headers = {"Authorization": "Bearer ${HEADER}", "X-Key": planted["literal"]}
    fix = {"headers": headers, "url": f"{target.url}/fix?token={planted['query']}"}
    spec = agent(
        target, mode="manual", action=fix, rule={"action": ["fix", "echo"]}, notify=f"json://{down}/${{HOOK}}"
    )
    echo = [sys.executable, "-c", "import sys; sys.exit(sys.argv[1])", "${API_TOKEN}"]
    spec["act"]["actions"]["echo"] = {"type": "command", "argv": echo}
    sources = {"down": f"http://me:{planted['password']}@{down}/", "echoes": f"{target.url}/echoes"}
    spec["observe"] = {
        "sources": {name: {"type": "http", "url": url, "retries": 1} for name, url in sources.items()}
    }
    target.readings["/echoes"] = {"labels": {"seen": planted["header"]}, "detail": list(planted.values())}
    variables = {"HEADER": planted["header"], "HOOK": planted["hook"], "API_TOKEN": planted["argument"]}
    settings = {"STANDWATCH_RUNS_DIR": tmp_path / "runs", "STANDWATCH_LOG_LEVEL": "debug"}
    served = serve(spec, env=variables | settings, embedded=True)

    run = served.approve(served.run(alert("a")))
    assert [action["state"] for action in run["actions"]] == ["applied", "failed"]
    assert (target.calls[0].headers["authorization"], target.calls[0].headers["x-key"]) == (
        f"Bearer {planted['header']}",
        planted["literal"],
    )
    wait_until(
        lambda: "Finished in state Failed" in served.prefect("POST", "/logs/filter", {}).text,
        "Prefect's logs",
    )
    wait_until(lambda: "a message was not sent" in served.log, "the failed message")
    paths = (
        "/agent/logs",
        "/agent/audit",
        "/health",
        "/metrics",
        f"/agent/explain/{run['id']}",
        "/openapi.json",
    )
    outputs = [served.get(path).raise_for_status().text for path in paths]
    outputs += [
        cli("validate", served.specs[0], "--json", env=variables).stdout,
        served.cli("show", run["id"]).stdout,
    ]
    served.stop()
    outputs += [served.log, (served.home / "prefect" / "server.log").read_text()]
    outputs += [json.dumps(json.loads(file.read_text())) for file in (tmp_path / "runs").iterdir()]
    for database in served.home.rglob("*.db"):
        outputs.append("\n".join(sqlite3.connect(database).iterdump()))

    assert len(outputs) == 13
    assert [each[max(each.find("planted-") - 200, 0) :][:400] for each in outputs if "planted-" in each] == []
