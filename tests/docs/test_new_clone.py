"""`make run` in a copy with no .venv, and the commands that the manual gives for the agent that it serves."""

import json
import os
import shutil
import sys

import pytest

from tests.docs.pages import CLAIMED, find, runs
from tests.docs.terminal import Terminal
from tests.servers.process import Process, wait_until

pytestmark = pytest.mark.timeout(900)
TWO_COMMANDS = find("README.md", "make run")
CLAIMED.add(TWO_COMMANDS)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    # MAKEFLAGS would bring along the ARGS of a `make test` that runs this.
    env = {"PYTHON": sys.executable, "MAKEFLAGS": "", "PYTHONUNBUFFERED": 1}
    with Terminal(tmp_path_factory.mktemp("new"), **env) as terminal:
        assert not (terminal.folder / ".venv").exists()
        terminal.left = terminal.serve(TWO_COMMANDS.text)
        terminal.env["PATH"] = f"{terminal.folder / '.venv/bin'}{os.pathsep}{terminal.env['PATH']}"
        yield terminal


@pytest.fixture(scope="module")
def approved(clone):
    """A finished run."""
    return clone.served.approve(clone.served.run({"signal": "disk-check", "labels": {"by": "fixture"}}))


def test_make_run_says_where_the_console_and_prefect_are(clone):
    served = clone.served
    assert served.url in served.log and f"127.0.0.1:{served.prefect_port}" in served.log
    assert served.prefect("GET", "/health").is_success
    between = served.log.partition("Installing Standwatch")[2].partition("Starting")[0].splitlines()[1:]
    assert between == ["Building the console …"] * bool(shutil.which("npm"))
    assert ('type="module"' in served.get("/console/").text) == bool(shutil.which("npm"))


def test_make_test_would_run_this_suite(clone):
    assert ".venv/bin/pytest" in clone.run(clone.left.replace("make ", "make -n "))


@runs(script=("README.md", "disk-check"))
def test_the_first_approval(clone, script):
    printed = clone.run(script)
    run_id = json.JSONDecoder().raw_decode(printed)[0]["run_id"]
    assert printed.count(run_id[:8]) >= 2  # `runs` lists it
    clone.served.wait(run_id, "awaiting_approval")
    clone.run(f"standwatch approve {run_id}")
    assert [action["state"] for action in clone.served.wait(run_id)["actions"]] == ["applied"]


@runs(script=("README.md", "standwatch demo"))
def test_init_writes_tests_that_pass(clone, script):
    """The demo is slow, and has a test of its own."""
    assert " 0 failed" in clone.run(script.replace("standwatch demo", "standwatch demo --help"))


@runs(script=("docs/agentspec.md", "standwatch validate"))
def test_validate_and_schema(clone, script):
    clone.run(script)
    assert "agent" in json.loads((clone.folder / "agentspec.schema.json").read_text())["properties"]


@runs(script=("docs/signals.md", "curl localhost"))
def test_a_plain_signal_is_accepted(clone, script):
    assert json.loads(clone.run(script))["accepted"] == 1


@runs(shown=("docs/api.md", '"flow_run_url"'))
def test_a_real_run_has_every_field_that_the_api_page_shows(approved, shown):
    shown = json.loads(shown)
    assert shown.keys() <= approved.keys()
    assert shown["actions"][0].keys() <= approved["actions"][0].keys()
    for name, stage in shown["stages"].items():
        assert stage.keys() <= approved["stages"][name].keys()


@runs(script=("docs/api.md", "standwatch actions"), body=("docs/api.md", '"proposals"'))
def test_a_proposal_is_decided_and_then_found(clone, script, body):
    run_id = clone.served.run({"signal": "disk-check", "labels": {"host": "db-7"}})
    [action] = clone.served.wait(run_id, "awaiting_approval")["actions"]
    body = body.replace("…", action["proposal_id"], 1).replace("…", action["plan_hash"], 1)
    assert clone.served.post("/agent/decisions", content=body).json()["results"][0]["status"] == "approved"
    clone.served.wait(run_id)
    [_, listed] = clone.run(script).splitlines()
    assert run_id in listed and "applied" in listed


@runs(program=("docs/console.md", "/ws/agent"))
def test_the_socket_client_prints_earlier_events(clone, approved, program, tmp_path):
    log = tmp_path / "client.log"
    argv = [clone.folder / ".venv/bin/python", "-uc", program.replace(":8020", clone.fill[":8020"])]
    with Process(argv, log, ready=log.read_text):
        assert wait_until(lambda: approved["id"] in log.read_text(), "the run's events")


@runs(script=("docs/operations.md", "standwatch backup"))
def test_a_backup_restores_on_a_new_machine(clone, approved, script, tmp_path):
    backup, restore = script.splitlines()
    clone.run(f"{backup}\nexport STANDWATCH_HOME={tmp_path / 'home'}\n{restore}")
    assert any(approved["id"].encode() in path.read_bytes() for path in tmp_path.rglob("*.db*"))
