"""A real `standwatch serve` for the demo, with a state folder and ports of its own."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import httpx

from standwatch.model import Json
from standwatch.runtime import ports
from standwatch.spec.faults import StartupError

T = TypeVar("T")


class DemoServer:
    def __init__(self, api: httpx.Client, process: "subprocess.Popen[bytes]", log: Path) -> None:
        self.api, self._process, self._log = api, process, log

    def until(self, look: Callable[[], T | None], what: str, seconds: float = 120) -> T:
        deadline = time.monotonic() + seconds
        while self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(httpx.TransportError):
                if found := look():
                    return found
            time.sleep(0.2)
        last = self._log.read_text().strip().rpartition("\n")[2]
        raise StartupError(f"the demo gave up waiting for {what}. The server last said: {last}")

    def step(self, rule: str, index: int, *, leaving: tuple[str, ...] = ()) -> Json:
        """A step of the rule's first proposal that no guard blocked, once it is in none of those states."""

        def look() -> Json:
            found = self.steps(rule)
            return found[index] if found and found[index]["state"] not in leaving else None

        return self.until(look, rule, 3600 if "awaiting_approval" in leaving else 120)

    def steps(self, rule: str) -> list[Json]:
        for run in reversed(self.api.get("/agent/logs", params={"limit": 1000}).json()["runs"]):
            found = [each for each in run["actions"] if each["rule"] == rule]
            if found and found[0]["state"] != "blocked":
                return found
        return []


@contextlib.contextmanager
def start_server(shop_url: str) -> Iterator[DemoServer]:
    with ports.listen("127.0.0.1", 0, "") as free:
        port = free.getsockname()[1]
    own = ("STANDWATCH_", "PREFECT_", "DATABASE_URL", "REDIS_URL")  # the demo must touch nothing real
    environment = {key: value for key, value in os.environ.items() if not key.startswith(own)}
    with tempfile.TemporaryDirectory(prefix="standwatch-demo-") as folder:
        log, spec = Path(folder, "serve.log"), Path(__file__).with_name("agentspec.yaml")
        argv = [
            sys.executable,
            "-m",
            "standwatch",
            "serve",
            str(spec),
            "--port",
            str(port),
            "--prefect-port",
            "0",
        ]
        environment |= {"STANDWATCH_HOME": folder, "SHOP_URL": shop_url, "no_proxy": "127.0.0.1"}
        with log.open("wb") as output:
            process = subprocess.Popen(
                argv, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        try:
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=30) as api:
                server = DemoServer(api, process, log)
                server.until(lambda: api.get("/health").is_success, "the server")
                yield server
        finally:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.5)  # Ctrl-C has reached it too, and a second signal would cut its stop short
            process.terminate()
            process.wait()
