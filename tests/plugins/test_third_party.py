"""The example of docs/plugins.md, built and installed as a package of its own, beside a broken one."""

import json
import os
import re
from pathlib import Path

import pytest

from tests.harness.served import cli
from tests.plugins.installing import install

PAGE = Path(__file__).parents[2] / "docs" / "plugins.md"
FILES = dict(re.findall(r"^`([\w.]+)`:\n\n```\w+\n(.*?)^```", PAGE.read_text(encoding="utf-8"), re.M | re.S))
BROKEN = {
    "pyproject.toml": FILES["pyproject.toml"].replace("spool", "broken"),
    "broken.py": "import a_library_that_is_missing",
}


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    folders = [tmp_path_factory.mktemp("package") for _ in range(2)]
    for folder, files in zip(folders, (FILES, BROKEN), strict=True):
        for name, text in files.items():
            (folder / name).write_text(text)
    install(site, *folders)
    return {"PYTHONPATH": site}


def test_the_example_is_short_and_runs_beside_a_broken_plugin(env, shared_prefect, tmp_path):
    assert len(FILES["spool.py"].splitlines()) < 40
    (tmp_path / "agentspec.yaml").write_text(FILES["agentspec.yaml"])
    for name in ("inbox", "stuck"):
        (tmp_path / name).mkdir()
    for name in ("old.csv", "new.csv"):
        (tmp_path / "inbox" / name).touch()
    os.utime(tmp_path / "inbox" / "old.csv", (0, 0))
    env = env | {"STANDWATCH_HOME": tmp_path / "home", "PREFECT_API_URL": shared_prefect.api_url}
    done = cli("run", "agentspec.yaml", "--json", env=env, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert [action["state"] for action in json.loads(done.stdout)["actions"]] == ["applied"]
    assert (os.listdir(tmp_path / "inbox"), os.listdir(tmp_path / "stuck")) == (["new.csv"], ["old.csv"])


def test_a_spec_that_names_a_broken_plugin_is_told_the_package_and_the_cause(env, tmp_path):
    (tmp_path / "agentspec.yaml").write_text(FILES["agentspec.yaml"].replace("type: spool,", "type: broken,"))
    done = cli("validate", "agentspec.yaml", env=env, cwd=tmp_path)
    said = done.stdout + done.stderr
    assert done.returncode == 2 and "Traceback" not in said
    assert re.search(r"agentspec.yaml:4:\d+: .*standwatch-broken.*a_library_that_is_missing", said), said


def test_the_schema_has_the_plugin_that_works_and_leaves_out_the_broken_one(env):
    done = cli("schema", env=env)
    types = json.loads(done.stdout)["$defs"]["SourceBlock"]["properties"]["type"]["enum"]
    assert {"spool", "host"} <= set(types) and "broken" not in types
