"""From a wheel and from a git URL, into a new environment, with no extra."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness.served import Served, environment

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")


def sh(*argv, **options):
    result = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a git repository of its own."""
    folder = tmp_path_factory.mktemp("repository")
    for name in sh("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "test"]):
        sh("git", *command, cwd=folder)
    return folder


@pytest.mark.timeout(900)
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_init_and_serve_reach_an_approved_action(origin, repository, tmp_path):
    package = f"git+file://{repository}"
    if origin == "wheel":
        sh(UV, "build", "--wheel", "--out-dir", tmp_path / "dist", repository)
        (package,) = (tmp_path / "dist").glob("*.whl")
    sh(UV, "venv", "--python", sys.executable, tmp_path / "venv")
    sh(
        UV,
        "pip",
        "install",
        "--python",
        tmp_path / "venv/bin/python",
        "-c",
        ROOT / "constraints.txt",
        package,
    )
    command, empty = tmp_path / "venv/bin/standwatch", tmp_path / "empty"
    empty.mkdir()
    sh(command, "init", cwd=empty, env=environment())

    with Served([empty / "agentspec.yaml"], empty, command=[command]) as served:
        (run_id,) = served.signal({"signal": "disk-check"})["run_ids"]
        assert [action["state"] for action in served.approve(run_id)["actions"]] == ["applied"]
        assert ('type="module"' in served.get("/console/").text) == bool(shutil.which("npm"))
