import json
import socket
import sys
from pathlib import Path

import pytest

from standwatch.llm.tools.call import ToolCall, ToolCallConfig
from standwatch.plugin import Context
from tests.providers.script import call
from tests.servers.process import Process, free_port

SERVER = str(Path(__file__).with_name("mcp_server.py"))


@pytest.fixture(params=["stdio", "http"])
def block(request, tmp_path):
    common = {"type": "mcp", "read_only": ["stock.level", "crash"]}
    if request.param == "stdio":
        yield common | {"command": sys.executable, "args": [SERVER], "env": {"SHOP": "north"}}
        return
    port = free_port()

    def listens():
        socket.create_connection(("127.0.0.1", port)).close()
        return True

    with Process([sys.executable, SERVER, port], tmp_path / "log", listens, cwd=tmp_path):
        yield common | {"url": f"http://127.0.0.1:{port}/mcp", "headers": {"x-key": "north"}}


async def test_only_listed_tools_run_at_once_and_a_crash_is_survived(
    investigation, model_server, block, tmp_path, monkeypatch
):
    if "command" in block:
        monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-tools")
    model_server.script(call("stock_level", item="tea"), call("reorder", item="tea"), "Done.")
    outcome = await investigation(tools=[block], tool_timeout="60s")
    level = json.loads(outcome.calls[0].result)
    assert (level["count"], level["shop"]) == (7, "north")
    assert "url" in block or not level["inherited"]
    assert not (tmp_path / "orders").exists()

    [(_, params)] = outcome.proposals
    config = ToolCallConfig(llm=model_server.llm(tools=[block], tool_timeout="60s"))
    await ToolCall(config, Context(folder=tmp_path)).apply(params, "key")
    assert (tmp_path / "orders").read_text() == "tea"

    model_server.script(call("crash"), "Still here.")
    outcome = await investigation(tools=[block], tool_timeout="60s")
    assert (outcome.text, outcome.calls[0].status) == ("Still here.", "error")
    assert outcome.calls[0].result.startswith('Tool "crash" failed')


async def test_servers_that_do_not_start_are_named(investigation):
    url = f"http://127.0.0.1:{free_port()}/mcp"
    blocks = [
        {"type": "mcp", "command": "no-such-program"},
        {"type": "mcp", "command": sys.executable, "args": ["-c", "raise SystemExit('no licence')"]},
        {"type": "mcp", "url": url},
    ]
    outcome = await investigation(tools=blocks)
    assert outcome.text == "Nothing to report."
    for error, cause in zip(outcome.tool_errors, ["no-such-program", "no licence", url], strict=True):
        assert cause in error


async def test_a_server_that_never_answers_times_out(investigation):
    block = {"type": "mcp", "command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"]}
    outcome = await investigation(tools=[block], tool_timeout="500ms")
    assert outcome.tool_errors == ['tools "mcp" cannot be loaded: timed out']
