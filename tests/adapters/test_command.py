import asyncio
import json
import os
import signal
import sys

import psutil
import pytest
from pydantic import ValidationError

from standwatch.plugin import Permanent
from standwatch.spec import limits, secrets
from tests.servers.process import wait_until


def python(code, *arguments):
    return [sys.executable, "-Sc", f"import json, os, sys; {code}", *arguments]


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_each_argument_reaches_the_program_as_one_word(plugins, tmp_path):
    words = ["a b; touch made", "$(touch made)", "*", "é\n"]
    code = "print(json.dumps([sys.argv[1:], sys.stdin.read(), os.getcwd()]))"
    receipt = await plugins.act("command", argv=python(code, *words, 3, True), stdin="in" * 10_000)
    assert json.loads(receipt.detail["stdout"]) == [[*words, "3", "true"], "in" * 10_000, str(tmp_path)]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        (["sh", "-c", "echo no room >&2; exit 3"], "sh exited with 3: no room"),
        (["no-such-program"], "no-such-program cannot be started"),
        (["echo", "a\0b"], "null byte"),
    ],
)
async def test_a_failure_says_why(plugins, argv, cause):
    with pytest.raises(Permanent, match=cause):
        await plugins.act("command", argv=argv)


async def test_a_missing_value_is_no_argument(plugins):
    with pytest.raises(ValidationError, match=r"argv\.1"):
        plugins.make("action", "command", argv=["echo", None])


async def test_only_the_end_of_a_long_output_is_kept(plugins):
    receipt = await plugins.act(
        "command", argv=python(r"sys.stdout.buffer.write(b'x' * 20_000_000 + b'\xff\0end')")
    )
    assert len(receipt.detail["stdout"]) <= limits.OUTPUT_BYTES
    assert receipt.detail["stdout"].startswith("…") and receipt.detail["stdout"].endswith("\ufffd\ufffdend")


async def test_our_secrets_are_not_inherited(plugins, monkeypatch):
    hidden = [
        "STANDWATCH_TOKENS",
        "DATABASE_URL",
        "PREFECT_API_AUTH_STRING",
        "OPENAI_API_KEY",
        "ANTHROPIC_API_KEY",
    ]
    for name in [*hidden, "ORDINARY"]:
        monkeypatch.setenv(name, "x")
    monkeypatch.setenv("USED_BY_THE_SPEC", "spec-secret")
    secrets.register("spec-secret")
    receipt = await plugins.act("command", argv=python("print(*os.environ)"), env={"GIVEN": "y"})
    names = set(receipt.detail["stdout"].split())
    assert names.isdisjoint([*hidden, "USED_BY_THE_SPEC"])
    assert names >= {"ORDINARY", "GIVEN", "PATH", "STANDWATCH_IDEMPOTENCY_KEY"}


async def test_a_cancel_kills_the_programs_children_too(plugins, tmp_path):
    running = asyncio.create_task(
        plugins.act("command", argv=["sh", "-c", "sleep 600 & echo $! >p; mv p pid; wait"])
    )
    await asyncio.to_thread(wait_until, (tmp_path / "pid").exists)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    await asyncio.to_thread(wait_until, lambda: is_gone(int((tmp_path / "pid").read_text())))


async def test_a_daemon_that_it_starts_neither_holds_it_up_nor_dies(plugins):
    pid = int((await plugins.act("command", argv=["sh", "-c", "sleep 600 & echo $!"])).detail["stdout"])
    assert not is_gone(pid)
    os.kill(pid, signal.SIGKILL)
    await asyncio.to_thread(wait_until, lambda: is_gone(pid))


async def test_the_undo_runs_the_other_command(plugins, tmp_path):
    secrets.register("secret-name")
    action = plugins.make("action", "command", argv=["touch", "secret-name"], undo=["rm", "secret-name"])
    plan = await action.plan()
    assert "secret-name" not in plan.summary
    await action.apply(secrets.mask(plan.change), "k")
    assert (tmp_path / "secret-name").exists()
    await action.apply(secrets.mask(plan.undo), "k")
    assert not (tmp_path / "secret-name").exists()
