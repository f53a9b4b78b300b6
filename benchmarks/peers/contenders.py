"""Standwatch and its peers, each set up to do the same work: for each HighCPU alert, one POST to the target."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil
import yaml

from standwatch.spec import limits
from tests.harness.served import Served, environment
from tests.harness.specs import agent
from tests.servers.process import Process, answers, free_port, scratch_folder

HERE = Path(__file__).parent
RULEBOOK = ["ansible-rulebook==1.3.2", "ansible-core"]
QUIET = {"DO_NOT_TRACK": "1", "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}
http = httpx.Client(verify=False, trust_env=False, timeout=120)


@dataclass
class Contender:
    port: int
    path: str
    wrap: Callable[[dict], dict] = lambda body: body
    served: Served | None = None

    def send(self, body):
        for _ in range(
            20
        ):  # stock Prefect on SQLite sometimes answers 503, and its client would back off for 2 s
            reply = http.post(f"http://127.0.0.1:{self.port}{self.path}", json=self.wrap(body))
            if reply.status_code != 503:
                break
        reply.raise_for_status()


def cpu_seconds():
    """Of every process that this one has started, and of those that they have waited for."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def listens(port):
    return lambda: socket.create_connection(("127.0.0.1", port)).close() is None


@contextlib.contextmanager
def standwatch(target, spec=None):
    """As `standwatch serve` comes: SQLite and the embedded Prefect server."""
    with scratch_folder("bench") as folder, Served([spec or agent(target)], folder) as served:
        yield Contender(served.port, "/agent/signals", served=served)


@contextlib.contextmanager
def stock_prefect(target):
    """A stock server on SQLite, and `flow.serve()` polling every second instead of every ten."""
    with scratch_folder("bench") as folder:
        port, prefect = free_port(), Path(sys.executable).with_name("prefect")
        api = f"http://127.0.0.1:{port}/api"
        env = environment(PREFECT_HOME=folder, PREFECT_API_URL=api, PREFECT_RUNNER_POLL_FREQUENCY=1, **QUIET)
        deployment = f"{api}/deployments/name/stock/bench"
        with (
            Process(
                [prefect, "server", "start", "--port", port],
                folder / "log",
                answers(f"{api}/health"),
                env=env,
            ),
            Process(
                [sys.executable, "stock_flow.py"], folder / "log", answers(deployment), env=env, cwd=HERE
            ),
        ):
            path = f"/api/deployments/{http.get(deployment).json()['id']}/create_flow_run"
            yield Contender(
                port, path, lambda body: {"parameters": {"body": body, "url": f"{target.url}/fix"}}
            )


@contextlib.contextmanager
def ansible_rulebook(target, at_once=limits.CALLS_AT_ONCE):
    """Its own webhook source, and the `uri` module on a local, pipelined connection, as many at once as ours."""
    tools = _install_rulebook()
    with scratch_folder("bench") as folder:
        port = free_port()
        body = {"pod": "{{ event.payload.alerts[0].labels.pod }}"}
        call = {
            "url": f"{target.url}/fix",
            "method": "POST",
            "body_format": "json",
            "body": body,
            "use_proxy": False,
        }
        rule = {
            "name": "hot",
            "condition": 'event.payload.alerts[0].labels.alertname == "HighCPU"',
            "action": {"run_module": {"name": "ansible.builtin.uri", "module_args": call}},
        }
        source = {"eda.builtin.webhook": {"host": "127.0.0.1", "port": port}}
        book = {
            "name": "bench",
            "hosts": "all",
            "execution_strategy": "parallel",
            "sources": [source],
            "rules": [rule],
        }
        host = {"ansible_connection": "local", "ansible_python_interpreter": str(tools / "python")}
        (folder / "rules.yml").write_text(yaml.safe_dump([book]))
        (folder / "hosts.yml").write_text(yaml.safe_dump({"all": {"hosts": {"localhost": host}}}))
        env = environment(
            PATH=f"{tools}{os.pathsep}{os.environ['PATH']}", ANSIBLE_HOME=folder, ANSIBLE_PIPELINING=1
        )
        env |= {"EDA_MAX_CONCURRENT_ACTIONS": str(at_once), "LC_ALL": "C.UTF-8", "TMPDIR": str(folder)}
        argv = [tools / "ansible-rulebook", "-r", "rules.yml", "-i", "hosts.yml"]
        with Process(argv, folder / "log", listens(port), env=env, cwd=folder):
            try:
                yield Contender(port, "/alerts")
            finally:  # it would first work off its backlog
                for process in psutil.Process().children(recursive=True):
                    with contextlib.suppress(psutil.NoSuchProcess):
                        process.kill()


@contextlib.contextmanager
def bare_route():
    with scratch_folder("bench") as folder:
        port = free_port()
        with Process(
            [sys.executable, HERE / "bare_route.py", port, folder / "db"], folder / "log", listens(port)
        ):
            yield Contender(port, "/agent/signals")


def _install_rulebook():
    """In an environment of its own, inside ours."""
    if not shutil.which("java"):
        sys.exit("ansible-rulebook needs Java 17 or later. Run .ci/install-servers, or put java on PATH.")
    folder, uv = Path(sys.prefix, "ansible-rulebook"), Path(sys.executable).with_name("uv")
    if not (folder / "bin" / "ansible-rulebook").exists():
        subprocess.run([uv, "venv", "--quiet", "--clear", "--python", sys.executable, folder], check=True)
        install = [
            uv,
            "pip",
            "install",
            "--quiet",
            "--compile-bytecode",
            "--python",
            folder / "bin" / "python",
        ]
        subprocess.run([*install, *RULEBOOK], check=True)
    return folder / "bin"
