"""A stock Prefect server, on a database of its own."""

import contextlib
import os
import sys

import pytest

from tests.servers.process import Process, answers, free_port, scratch_folder


class PrefectServer(Process):
    def __init__(self, folder, settings):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.api_url = f"{self.url}/api"
        self.env = {
            "PREFECT_HOME": str(folder),
            "PREFECT_API_URL": self.api_url,
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "DO_NOT_TRACK": "1",
            **settings,
        }
        """What a client process needs."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
        argv = [sys.executable, "-m", "prefect", "server", "start", "--host=127.0.0.1", f"--port={port}"]
        ready = answers(f"{self.api_url}/health")
        super().__init__([*argv, "--no-ui"], folder / "log", ready, env=inherited | self.env, cwd=folder)


@contextlib.contextmanager
def run_prefect_server(**settings):
    with scratch_folder("prefect") as folder, PrefectServer(folder, settings) as server:
        yield server


@pytest.fixture(scope="session")
def prefect_server():
    with run_prefect_server() as server:
        yield server
