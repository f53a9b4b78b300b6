"""Builds the console into the wheel. Without Node.js, or if its build fails, all the rest still installs."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_SECONDS = 600


class ConsoleHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        sources, bundle = Path(self.root, "frontend"), Path(self.root, "standwatch", "api", "console")
        if self.target_name != "wheel" or os.environ.get("STANDWATCH_SKIP_CONSOLE") == "1":
            return
        if not sources.is_dir() or _is_fresh(bundle, sources):
            return
        if (npm := shutil.which("npm")) is None:
            self.app.display_warning("The console is not built: it needs Node.js, and npm was not found.")
            return
        try:
            _build(npm, sources, bundle)
        except (subprocess.SubprocessError, OSError) as error:
            said = (getattr(error, "output", None) or b"").decode(errors="replace")[-2000:]
            self.app.display_warning(f"The console is not built: {error}\n{said}")


def _is_fresh(bundle: Path, sources: Path) -> bool:
    page = bundle / "index.html"
    if not page.is_file():
        return False
    for folder, subfolders, files in os.walk(sources):
        subfolders[:] = [name for name in subfolders if name != "node_modules"]
        if any(Path(folder, name).stat().st_mtime > page.stat().st_mtime for name in files):
            return False
    return True


def _build(npm: str, sources: Path, bundle: Path) -> None:
    """In a copy, so that the source tree gains no node_modules, and a failed build replaces nothing."""
    with tempfile.TemporaryDirectory(prefix="standwatch-console-") as scratch:
        copy, built = Path(scratch, "frontend"), Path(scratch, "bundle")
        shutil.copytree(sources, copy, ignore=shutil.ignore_patterns("node_modules"))
        install = ["ci", "--include=dev", "--ignore-scripts"]
        for arguments in (install, ["run", "build", "--", "--outDir", str(built)]):
            subprocess.run(
                [npm, *arguments],
                cwd=copy,
                check=True,
                timeout=_SECONDS,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
        shutil.rmtree(bundle, ignore_errors=True)
        shutil.copytree(built, bundle)
