"""The build hook, on a copy of the project."""

import os
import shutil
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder

from tests.servers.process import find_program

ROOT = Path(__file__).parents[2]
PAGE = "standwatch/api/console/index.html"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.delenv("STANDWATCH_SKIP_CONSOLE", raising=False)
    copy = tmp_path / "project"
    shutil.copytree(ROOT / "frontend", copy / "frontend", ignore=shutil.ignore_patterns("node_modules"))
    (copy / "standwatch").mkdir()
    for name in (
        "pyproject.toml",
        "hatch_build.py",
        ".gitignore",
        "README.md",
        "LICENSE",
        "standwatch/__init__.py",
    ):
        shutil.copy(ROOT / name, copy / name)
    return copy


@pytest.fixture
def broken_npm(tmp_path, monkeypatch):
    """The only npm there is. Gives a file that exists once it has been run."""
    npm = tmp_path / "bin" / "npm"
    npm.parent.mkdir()
    npm.write_text('#!/bin/sh\n: > "$0.ran"\necho no registry\nexit 1\n')
    npm.chmod(0o755)
    monkeypatch.setenv("PATH", str(npm.parent))
    return npm.with_suffix(".ran")


def wheel_of(project):
    [wheel] = WheelBuilder(str(project)).build(directory=str(project.parent / "dist"), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        return archive.namelist()


def test_a_wheel_built_from_the_sdist_holds_the_console_and_no_node_modules(project, tmp_path, monkeypatch):
    find_program("npm")
    monkeypatch.setenv("NODE_ENV", "production")
    monkeypatch.setenv("npm_config_prefer_offline", "true")
    [sdist] = SdistBuilder(str(project)).build(directory=str(tmp_path / "dist"))
    shutil.unpack_archive(sdist, tmp_path / "unpacked", filter="data")
    [source] = (tmp_path / "unpacked").iterdir()
    names = wheel_of(source)
    assert PAGE in names and any(name.endswith(".js") for name in names)
    assert not [name for name in names if "node_modules" in name or name.startswith("frontend")]
    assert not (source / "frontend" / "node_modules").exists()


def test_the_rest_installs_when_npm_fails_or_is_missing(project, broken_npm, capfd):
    for said in ("no registry", "it needs Node.js"):
        names = wheel_of(project)
        assert "standwatch/__init__.py" in names and PAGE not in names
        assert said in capfd.readouterr().err
        broken_npm.with_name("npm").unlink(missing_ok=True)


def test_npm_runs_only_for_a_stale_bundle_and_never_when_told_to_skip(project, broken_npm, monkeypatch):
    (project / PAGE).parent.mkdir(parents=True)
    (project / PAGE).write_text("built")
    assert PAGE in wheel_of(project)
    os.utime(project / PAGE, (1e9, 1e9))
    with monkeypatch.context() as skipping:
        skipping.setenv("STANDWATCH_SKIP_CONSOLE", "1")
        wheel_of(project)
    assert not broken_npm.exists()
    assert PAGE in wheel_of(project)
    assert broken_npm.exists()


def test_the_lock_file_names_no_download_address():
    assert '"resolved"' not in (ROOT / "frontend" / "package-lock.json").read_text()
