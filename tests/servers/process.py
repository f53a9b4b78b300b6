"""Finding, starting and stopping a server's process."""

import contextlib
import os
import random
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import httpx
import pytest

INSTALLED = Path(os.environ.get("STANDWATCH_TEST_SERVERS") or "/var/tmp/standwatch-servers")
_given_out = set()


def find_program(*names):
    """The path of the first of `names` that is installed. Skips the test if none is."""
    folders = [*map(str, sorted(INSTALLED.glob("*/bin"))), os.environ.get("PATH", "")]
    for name in names:
        if found := shutil.which(name, path=os.pathsep.join(folders)):
            return found
    pytest.skip(f"{names[0]} is not installed. Run .ci/install-servers, or put it on PATH.")


def free_port():
    """Below the range of outgoing connections, one of which could take it before the server does."""
    while True:
        port = random.SystemRandom().randrange(15000, 32000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            if port not in _given_out:
                _given_out.add(port)
                return port


def wait_until(condition, what="the condition", timeout=90, every=0.05):
    """The first true result of `condition()`. A connection error counts as "not yet"."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if last := condition():
                return last
        except (OSError, httpx.TransportError) as error:
            last = error
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}; last saw {last!r}")
        time.sleep(every)


def answers(url, **options):
    """A readiness check: GET gives 2xx."""
    options.setdefault("verify", False)  # for plain HTTP; loading the CA bundle costs 20 ms a try
    return lambda: httpx.get(url, trust_env=False, **options).is_success


@contextlib.contextmanager
def scratch_folder(name):
    """Not pytest's own: other users cannot enter that, and its path is too long for a socket."""
    with tempfile.TemporaryDirectory(prefix=f"standwatch-{name}-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


class Process:
    """A server that runs inside `with`, and can be stopped and started again there."""

    def __init__(self, argv, log, ready, stop_signal=15, **options):
        self.argv = [str(word) for word in argv]
        self.log = log
        self._ready = ready
        self._stop_signal = stop_signal
        self._options = options
        self._child = None

    def start(self):
        if self._child:
            return
        with self.log.open("ab") as log:
            self._child = subprocess.Popen(
                self.argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self._options
            )
        try:
            wait_until(self._is_up, f"{self.argv[0]} to start", timeout=180, every=0.1)
        except BaseException as error:
            self.stop()
            error.add_note(self.log.read_text(errors="replace")[-3000:])
            raise

    def _is_up(self):
        if self._child.poll() is not None:
            raise RuntimeError(f"{self.argv[0]} exited with code {self._child.returncode}")
        return self._ready()

    def send_signal(self, number):
        self._child.send_signal(number)

    def stop(self):
        child, self._child = self._child, None
        if child:
            child.send_signal(self._stop_signal)
            try:
                child.wait(20)
            except subprocess.TimeoutExpired:
                child.kill()
                child.wait()

    @contextlib.contextmanager
    def stopped(self):
        """An outage, after which the server is back on the same port."""
        self.stop()
        try:
            yield
        finally:
            self.start()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()
