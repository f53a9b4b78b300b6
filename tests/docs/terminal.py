"""A reader's terminal, in a copy of the working tree."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.docs.pages import ROOT
from tests.harness.served import Served, environment
from tests.providers.server import KEY
from tests.servers.process import wait_until

SERVES = re.compile(r"^(.*(?:standwatch serve|make run)[^#\n]*).*\n", re.M)
PIP = """
pip() {
  uv pip "$@" --offline --no-cache --no-build-isolation --python "$READER_PYTHON" $INSTALL_OPTIONS 2>&1 | tee pip.log
  [ "${PIPESTATUS[0]}" = 0 ] && ! grep -q "does not have an extra" pip.log
}
"""
"""By default it resolves the package and its extras, and changes nothing."""


def copy_working_tree(folder):
    argv = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(argv, cwd=ROOT, text=True).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)


class Terminal:
    """`fill` maps what a page says, such as a port or RUN, to what is typed in its place."""

    def __init__(self, folder, **env):
        self.folder, self.served = folder / "clone", None
        copy_working_tree(self.folder)
        self.fill = {"=…": f"={KEY}", "=...": f"={KEY}"}
        self.env = {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "STANDWATCH_HOME": folder / "home",
            "KUBECONFIG": folder / "no-cluster",
            "NO_PROXY": "localhost,127.0.0.1",
            "READER_PYTHON": sys.executable,
            "INSTALL_OPTIONS": "--dry-run",
            **env,
        }

    def run(self, script):
        """Gives what it printed."""
        return self._finish(["bash", "-ec", PIP + self._typed(script)])

    def python(self, program):
        return self._finish([sys.executable, "-c", self._typed(program)])

    def serve(self, script):
        """Runs it up to the line that serves, on free ports. Gives the rest, for another terminal."""
        line = SERVES.search(script)
        ports = 'ARGS="$*"' if "make run" in line[1] else '"$@"'
        typed = self._typed(f"{script[: line.start()]}{line[1]} {ports}")
        command = ["bash", "-ec", f"{PIP}cd {shlex.quote(str(self.folder))}\n{typed}"]
        self.served = Served([], self.folder.parent / "served", self.env, command=command)
        self.served.start(wait=False)
        self.env["STANDWATCH_URL"] = self.served.url
        self.fill[":8020"] = f":{self.served.port}"
        wait_until(self._is_ready, "standwatch to be ready", timeout=800, every=0.2)
        return script[line.end() :]

    def _is_ready(self):
        assert self.served.process.poll() is None, self.served.log[-4000:]
        return "is ready." in self.served.log

    def _typed(self, text):
        for written, typed in self.fill.items():
            text = text.replace(written, str(typed))
        return text

    def _finish(self, argv):
        options = {"input": "", "capture_output": True, "text": True, "timeout": 240}
        done = subprocess.run(argv, cwd=self.folder, env=environment(**self.env), **options)
        assert done.returncode == 0, f"{argv[-1]}\n{done.stdout}{done.stderr}"
        return done.stdout

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if self.served:
            self.served.__exit__()
