"""Variables from `--env-file` and `VAR_FILE`, and a `.env` that is not read."""

import json

import pytest

from standwatch.runtime.settings import Settings
from standwatch.spec import env_files, loader, warnings
from standwatch.spec.faults import SpecError
from tests.harness.served import cli

SPEC = "agent: {name: shop, description: '${NOTE}', mode: '${RUN_AS:-production}'}"
CALL = (
    "agent: {name: shop}\nact: {actions: {fix: {type: http, url: 'http://localhost/', bearer_token: '%s'}}}"
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_env_file_reads_the_same_however_it_was_saved(encoding, tmp_path):
    text = '# a comment\r\n\r\nexport A=1\r\nB = "caf\u00e9 #2"\r\nC=x$y # why\r\nD\r\n'
    (path := tmp_path / ".env").write_bytes(text.encode(encoding))
    assert env_files.read([path], {}) == {"A": "1", "B": "caf\u00e9 #2", "C": "x$y"}


@pytest.mark.parametrize(
    ("content", "told"),
    [(b'A=1\n\nB="hunter2\n', "line 3: write NAME=value"), (b"A=caf\xe9", "is not UTF-8")],
)
def test_one_that_cannot_be_read_says_why_and_shows_no_value(content, told, tmp_path):
    (path := tmp_path / ".env").write_bytes(content)
    with pytest.raises(ValueError, match=told) as raised:
        env_files.read([path], {})
    assert "hunter2" not in str(raised.value)


def test_a_value_may_name_an_earlier_variable_unless_it_is_in_single_quotes(tmp_path):
    (one := tmp_path / "one").write_text("HOST=file\nPORT=1")
    (two := tmp_path / "two").write_text("URL=${HOST}:${PORT}/${PATH:-x}\nPASS='a${b}c'")
    assert env_files.read([one, two], {"HOST": "shell"}) == {
        "PORT": "1",
        "URL": "shell:1/x",
        "PASS": "a${b}c",
    }
    two.write_text("PASS=a${b}c")
    with pytest.raises(ValueError, match="single quotes"):
        env_files.read([two], {})


def test_a_required_variable_is_read_in_a_condition():
    text = (
        CALL % "x"
        + """\ndecide: {rules: [{name: a, action: fix, condition: 'labels.env == "${STAGE:?}"'}]}"""
    )
    assert loader.loads(text, environment={"STAGE": "live"}).rules["a"].condition == 'labels.env == "live"'


def test_the_environment_wins_and_then_the_later_file(tmp_path):
    (tmp_path / "agentspec.yaml").write_text(SPEC)
    (tmp_path / ".env").write_text("NOTE=first\nRUN_AS=production")
    (tmp_path / "late").write_text("NOTE=second\nRUN_AS=production")
    arguments = (
        "--env-file",
        ".env",
        "validate",
        "--env-file",
        "late",
        "agentspec.yaml",
        "--json",
        "--strict",
    )
    done = cli(*arguments, env={"RUN_AS": "simulation"}, cwd=tmp_path)
    assert json.loads(done.stdout)["agent"] == {"name": "shop", "description": "second", "mode": "simulation"}


def test_a_dotenv_beside_the_spec_that_is_not_read_is_pointed_out(tmp_path):
    (tmp_path / ".env").write_text("NOTE=a\nRUN_AS=simulation\nOTHER=b\nnot a setting")
    with pytest.raises(SpecError, match=r"NOTE is not set.*--env-file"):
        loader.loads(SPEC, tmp_path, {})
    told = [each.message for each in warnings.of(loader.loads(SPEC.replace("${NOTE}", ""), tmp_path, {}))]
    assert told == [f"the .env beside the spec sets RUN_AS, but is not read. Add --env-file {tmp_path}/.env"]


@pytest.mark.parametrize(
    "content", ["A=b".encode("utf-16"), b"PREFECT_CLIENT_MAX_RETRY_JITTER=x\nPREFECT_LOGGING_LEVEL=loud"]
)
def test_another_programs_dotenv_does_not_reach_prefect(content, clean_prefect, tmp_path):
    (tmp_path / "agentspec.yaml").write_text("agent: {name: shop}")
    (tmp_path / ".env").write_bytes(content)
    done = cli("run", env={"PREFECT_API_URL": clean_prefect}, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("written", ["${API_PASS}", "${API_PASS:-}", "${API_PASS:?set it, please}"])
def test_a_variable_may_come_from_a_mounted_file_and_stays_secret(written, tmp_path):
    (path := tmp_path / "secret").write_text("mounted-secret-value\n")
    spec = loader.loads(CALL % written, tmp_path, {"API_PASS_FILE": str(path)})
    assert spec.actions["fix"].configure({})[0].bearer_token == "mounted-secret-value"
    assert spec.stored["act"]["actions"]["fix"]["bearer_token"] == written
    assert "mounted" not in json.dumps(spec.shown)


@pytest.mark.parametrize(
    ("written", "environment", "told"),
    [
        ("${API_PASS:?}", {}, "API_PASS is not set"),
        ("${API_PASS:?}", {"API_PASS": ""}, "API_PASS is not set"),
        ("${API_PASS:-}", {"API_PASS_FILE": "/absent"}, "API_PASS_FILE: /absent cannot be read"),
    ],
)
def test_one_that_is_needed_and_missing_is_a_fault(written, environment, told):
    with pytest.raises(SpecError, match=told):
        loader.loads(CALL % written, environment=environment)


def test_the_tokens_may_be_mounted_too(tmp_path, monkeypatch):
    (tmp_path / "tokens").write_text("ana:approver:a-long-secret-value\n")
    monkeypatch.setenv("STANDWATCH_TOKENS", "")
    monkeypatch.setenv("STANDWATCH_TOKENS_FILE", str(tmp_path / "tokens"))
    assert Settings.read(tmp_path).tokens == "ana:approver:a-long-secret-value"
