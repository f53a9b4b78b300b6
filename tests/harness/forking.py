"""Starts `standwatch` by forking a process that has done its imports, for tests that kill it dozens of times.

Imports are most of a start. The child is the real command in a process of its own, and SIGUSR1 makes
it read a new fault point from a file.
"""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil

from tests.harness.served import Served, environment, is_alive
from tests.servers.process import wait_until


class Forker:
    def __init__(self, served):
        self._served, self._point = served, served.folder / "fault-point"
        ports = ["--port", served.port, "--prefect-port", served.prefect_port] * (served.role == "serve")
        argv = [
            str(word)
            for word in (sys.executable, "-m", __name__, self._point, served.role, *served.specs, *ports)
        ]
        with served.log_path.open("ab") as log:
            options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log, "text": True}
            self._parent = subprocess.Popen(
                argv, env=environment(**served.env), cwd=Path(__file__).parents[2], **options
            )
        self.child = None

    @property
    def alive(self):
        return self.child is not None and is_alive(self.child)

    def start(self, kill_at=""):
        print(kill_at, file=self._parent.stdin, flush=True)
        self.child = psutil.Process(int(self._parent.stdout.readline()))

    def arm(self, kill_at):
        self._point.write_text(kill_at)
        self.child.send_signal(signal.SIGUSR1)

    @property
    def armed(self):
        return not self._point.exists()

    def exit_status(self):
        """Waits for the child's end."""
        return json.loads(self._parent.stdout.readline())

    def close(self):
        if self.alive:
            self.child.kill()
        self._parent.kill()
        self._parent.wait()


class Forked(Served):
    """A `Served` that starts again in a moment. It needs a Prefect server of the test's own."""

    _forker = None

    def start(self, wait=True):
        self._forker = self._forker or Forker(self)
        with self.log_path.open("rb") as log:
            log.seek(0, os.SEEK_END)
            self._forker.start()
            self.process, said = self._forker.child, bytearray()
            if wait:
                wait_until(lambda: said.extend(log.read()) or b"is ready." in said, "a start", timeout=180)
        return self

    def kill(self):
        self.process.kill()
        self._forker.exit_status()

    def __exit__(self, *error):
        self._forker.close()
        self.http.close()


def _main():
    from standwatch.flows import embedded
    from standwatch.runtime import settings

    point, url = Path(sys.argv.pop(1)), os.environ["PREFECT_API_URL"]
    folder = settings.Settings.read().prefect_folder()
    embedded.configure_client(embedded.PrefectAddress(url, url), folder, own_server=False)
    for module in ("api.server", "flows.executor", "adapters.http.action", "adapters.notify"):
        __import__(f"standwatch.{module}")
    from standwatch import cli
    from tests.harness import journal_action

    journal_action.register()

    def arm(*_):
        os.environ["STANDWATCH_KILL_AT"] = point.read_text()
        point.unlink()

    for line in sys.stdin:
        if not (child := os.fork()):
            os.dup2(2, 1)
            os.environ["STANDWATCH_KILL_AT"] = line.strip()
            signal.signal(signal.SIGUSR1, arm)
            cli.main()
        print(child, flush=True)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


if __name__ == "__main__":
    _main()
