"""InfluxDB 1.x."""

import contextlib

import httpx
import pytest

from tests.servers.process import Process, answers, find_program, free_port, scratch_folder


class InfluxDB(Process):
    def __init__(self, folder):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        config = folder / "influxdb.conf"
        config.write_text(f"""
            reporting-enabled = false  # Debian's name for it
            reporting-disabled = true
            bind-address = "127.0.0.1:{free_port()}"
            [meta]
            dir = "{folder}/meta"
            [data]
            dir = "{folder}/data"
            wal-dir = "{folder}/wal"
            [monitor]
            store-enabled = false
            [http]
            bind-address = "127.0.0.1:{port}"
        """)
        argv = [find_program("influxd"), "run", "-config", config]
        super().__init__(argv, folder / "log", answers(f"{self.url}/ping"))

    def write(self, database, lines):
        """Store line protocol, creating the database if need be."""
        httpx.post(f"{self.url}/query", data={"q": f'CREATE DATABASE "{database}"'}).raise_for_status()
        httpx.post(f"{self.url}/write", params={"db": database}, content=lines, timeout=60).raise_for_status()


@contextlib.contextmanager
def run_influxdb():
    with scratch_folder("influxdb") as folder, InfluxDB(folder) as server:
        yield server


@pytest.fixture(scope="session")
def influxdb():
    with run_influxdb() as server:
        yield server
