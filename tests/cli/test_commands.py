import json
import os
import pty
import socket
import subprocess

from tests.harness.served import COMMAND, cli, environment, write_spec
from tests.harness.specs import agent, alert
from tests.servers.process import free_port


def one_line(result):
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1), result.stderr
    return result.stderr


def test_init_writes_a_valid_agent_and_overwrites_nothing(tmp_path):
    assert cli("init", tmp_path / "new").returncode == 0
    assert json.loads(cli("validate", tmp_path / "new", "--json").stdout)["agent"]["name"] == "this-machine"
    (tmp_path / "new" / "agentspec.yaml").write_text("mine")
    assert "nothing was written" in one_line(cli("init", tmp_path / "new"))
    assert (tmp_path / "new" / "agentspec.yaml").read_text() == "mine"


def test_a_bad_spec_exits_with_2_and_never_starts(tmp_path):
    spec = write_spec("agent: {name: a, concurency: 2}", tmp_path / "bad.yaml")
    for command in ("validate", "serve"):
        result = cli(command, spec)
        assert (result.returncode, result.stderr) == (
            2,
            f'{spec}:1:18: unknown key "concurency". Did you mean "concurrency"?\n',
        )
    assert not (tmp_path / ".standwatch").exists()


def test_a_busy_port_an_unreachable_database_and_no_server_get_one_line(tmp_path):
    spec = write_spec("agent: {name: a}", tmp_path / "agentspec.yaml")
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        assert f"port {port} is in use" in one_line(cli("serve", spec, "--port", port))
        assert "--prefect-port" in one_line(cli("serve", spec, "--port", free_port(), "--prefect-port", port))
    nowhere = {"DATABASE_URL": f"postgresql://me:pass-word1@127.0.0.1:{free_port()}/db"}
    told = one_line(cli("serve", spec, "--port", free_port(), "--prefect-port", free_port(), env=nowhere))
    assert "Check DATABASE_URL" in told
    assert "pass-word1" not in told
    assert "cannot reach" in one_line(cli("runs", env={"STANDWATCH_URL": f"http://127.0.0.1:{free_port()}"}))


def test_run_does_one_cycle_and_asks_only_on_a_terminal(tmp_path, target, clean_prefect):
    spec = write_spec(agent(target, mode="manual"), tmp_path / "agentspec.yaml")
    env = {"PREFECT_API_URL": clean_prefect}
    left = cli("run", spec, "--signal", "-", "--json", input=json.dumps(alert("a")), env=env)
    assert (left.returncode, json.loads(left.stdout)["status"], target.calls) == (0, "awaiting_approval", [])

    (tmp_path / "signal.json").write_text(json.dumps(alert("b\x1b[2J")))
    ours, theirs = pty.openpty()
    os.write(ours, b"y\n")
    argv = [*COMMAND, "run", spec, "--signal", tmp_path / "signal.json"]
    asked = subprocess.run(
        argv, stdin=theirs, env=environment(**env), capture_output=True, text=True, timeout=240
    )
    os.close(ours), os.close(theirs)
    assert (asked.returncode, [call.body["pod"] for call in target.calls]) == (0, ["b\x1b[2J"])
    assert "Approve?" in asked.stderr
    assert "1 action applied" in asked.stdout
    assert "\x1b" not in asked.stdout + asked.stderr


def test_the_demo_shows_a_fix_a_rollback_and_an_escalation():
    result = cli("demo")
    assert result.returncode == 0, result.stdout + result.stderr
    steps = [line.split()[0] for line in result.stdout.splitlines() if line.startswith("   ")]
    assert steps == ["detect", "propose", "approve", "fix", "verify"] * 2 + [
        *("detect", "read", "propose", "propose", "propose", "approve", "fix", "verify", "escalate", "verify")
    ]
    assert "The shop runs release 1" in result.stdout
    assert result.stdout.index("verified") < result.stdout.index("rolled_back")
    assert "The shop's pool has 4 connections" in result.stdout
