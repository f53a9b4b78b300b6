import json

import pytest

from standwatch.llm.tools.call import ToolCall, ToolCallConfig
from standwatch.llm.tools.workbench import Offer
from standwatch.plugin import Context, Permanent
from standwatch.spec import secrets
from tests.providers.script import Call, Failure, Reply, call
from tests.providers.server import PROVIDERS

RESTART = Offer(
    "restart",
    "restart",
    "Restart a deployment.",
    {
        "type": "object",
        "properties": {"deployment": {"enum": ["web"]}, "grace": {"type": "number", "maximum": 60}},
        "required": ["deployment"],
        "additionalProperties": False,
    },
)


@pytest.mark.parametrize("kind", ["def", "async def"])
async def test_a_module_gets_its_context_and_the_model_its_result(
    investigation, model_server, write_tool, kind
):
    write_tool("_shared", "GREETING = 'hi'", metadata="")
    write_tool(
        "file_name",
        f"""
        from . import _shared
        METADATA = {{"name": "echo", "read_only": True, "parameters": {{"n": {{"type": "integer"}}}}}}
        {kind} run(context): return {{"said": _shared.GREETING, **context}}
        """,
    )
    model_server.script(call("echo", n=1), "Done.")
    assert (await investigation()).text == "Done."
    assert model_server.requests[0].tools == {
        "echo": {"type": "object", "properties": {"n": {"type": "integer"}}}
    }
    context = {"agent": "shop", "run_id": "run-1", "arguments": {"n": 1}, "observations": [], "memories": []}
    assert json.loads(model_server.requests[1].results[0]) == {"said": "hi", **context}


async def test_a_module_without_metadata_is_only_proposed(investigation, model_server, write_tool, tmp_path):
    marker = tmp_path / "ran"
    write_tool("purge", f"'Empties the cache.'\ndef run(context): open({str(marker)!r}, 'a').write('x')", "")
    model_server.script(call("purge", area="all"), "Done.")
    [(action, params)] = (await investigation()).proposals
    assert (action, params) == ("tool.call", {"tool": "purge", "arguments": {"area": "all"}})
    assert (
        model_server.requests[0].body["tools"][0]["function"]["description"].startswith("Empties the cache.")
    )

    llm = model_server.llm(tools_dir=tmp_path / "tools")
    action = ToolCall(ToolCallConfig(llm=llm), Context(params=params))
    plan = await action.plan()
    assert not marker.exists()
    await action.apply(plan.change, "key")
    assert marker.read_text() == "x"
    with pytest.raises(Permanent, match='no tool "gone"'):
        await ToolCall(ToolCallConfig(llm=llm), Context(params={"tool": "gone", "arguments": {}})).plan()


async def test_calls_of_one_reply_run_side_by_side(investigation, model_server, write_tool):
    write_tool(
        "meet", "import threading\nall_in = threading.Barrier(3)\ndef run(context): return all_in.wait(20)"
    )
    model_server.script(Reply(calls=[Call("meet", {}) for _ in range(3)]), "Done.")
    assert sorted(each.result for each in (await investigation()).calls) == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("def run(context): raise ValueError('no disk')", 'Tool "bad" failed: ValueError: no disk'),
        ("def run(context): raise TimeoutError('no disk')", 'Tool "bad" failed: TimeoutError: no disk'),
        ("def run(context): raise SystemExit(3)", 'Tool "bad" failed: RuntimeError: it raised SystemExit(3)'),
        (
            "async def run(context): raise SystemExit(3)",
            'Tool "bad" failed: RuntimeError: it raised SystemExit(3)',
        ),
        ("import time\ndef run(context): time.sleep(600)", 'Tool "bad" gave no answer in 1s.'),
        ("import time\nasync def run(context): time.sleep(600)", 'Tool "bad" gave no answer in 1s.'),
        ("def run(context):\n d = {}\n d['d'] = d\n return d", 'Tool "bad" failed: RecursionError'),
    ],
)
async def test_a_tool_that_fails_is_named_and_the_run_goes_on(
    investigation, model_server, write_tool, source, said
):
    write_tool("bad", source)
    model_server.script(call("bad"), "Done.")
    outcome = await investigation("anthropic", tool_timeout="1s")
    assert (outcome.text, outcome.calls[0].status) == ("Done.", "error")
    [result] = model_server.requests[1].body["messages"][-1]["content"]
    assert result["is_error"] and model_server.requests[1].results[0].startswith(said)


async def test_tools_that_cannot_load_are_named_and_the_rest_work(investigation, model_server, write_tool):
    broken = {
        "missing": "import no_such_library",
        "syntax": "def run(:",
        "exits": "raise SystemExit",
        "hangs": "import time; time.sleep(600)",
        "empty": "",
        "schema": "METADATA = {'parameters': {'type': 'object', 'required': 7}}\ndef run(context): pass",
        "restart": "def run(context): pass",
    }
    for name, source in {**broken, "good": "def run(context): pass"}.items():
        write_tool(name, source)
    outcome = await investigation(offers=[RESTART], tool_timeout="2s")
    assert sorted(error.split('"')[1].removesuffix(".py") for error in outcome.tool_errors) == sorted(broken)
    assert "tool \"missing.py\" cannot be loaded: No module named 'no_such_library'" in outcome.tool_errors
    assert set(model_server.requests[0].tools) == {"restart", "good"}


async def test_an_edited_module_is_loaded_again(investigation, model_server, write_tool):
    for version in "12":
        write_tool("version", f"def run(context): return {version}")
        model_server.script(call("version"), "Done.")
        assert (await investigation()).calls[0].result == version


async def test_the_environment_can_name_a_further_folder(investigation, model_server, tmp_path, monkeypatch):
    (tmp_path / "extra.py").write_text("def run(context): pass")
    monkeypatch.setenv("STANDWATCH_TOOLS_DIR", str(tmp_path))
    await investigation()
    assert set(model_server.requests[0].tools) == {"extra"}


@pytest.mark.parametrize(
    "attempt",
    [
        Call("delete_namespace", {"name": "shop"}),
        Call("restart", {"deployment": "db"}),
        Call("restart", {"deployment": "web", "namespace": "kube-system"}),
        Call("restart", {}),
        Call("restart", '{"deployment": "web", "grace": NaN}'),
        Call("restart", '{"deployment": '),
        Call("restart", '["web"]'),
        Call("restart", "[" * 5000),
        Call("restart", "9" * 5000),
    ],
    ids=lambda attempt: attempt.json[:30],
)
async def test_a_call_outside_the_spec_is_refused_and_recorded(investigation, model_server, attempt):
    model_server.script(Reply(calls=[attempt]), "Done.")
    outcome = await investigation(offers=[RESTART])
    assert (outcome.proposals, outcome.text) == ([], "Done.")
    assert [(each.name, each.status) for each in outcome.calls] == [(attempt.name, "refused")]


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_five_megabytes_are_cut_to_fit_a_small_context(
    investigation, model_server, write_tool, provider
):
    write_tool("dump", "def run(context): return {'log': 'first ' + 'x' * 5_000_000 + ' last'}")

    def small_model(asked):
        if len(asked.results[0]) > 3000:
            return Failure(400, "prompt is too long: 9000 tokens > 4096 maximum")
        return "Done."

    model_server.script(call("dump"), small_model)
    outcome = await investigation(provider)
    assert (outcome.text, outcome.error) == ("Done.", None)
    first, second = (asked.results[0] for asked in model_server.requests[1:])
    assert len(first) <= 8000 and "of 5,000,022 characters left out]" in first
    assert second.startswith('{"log": "first') and "[cut: " in second and second.endswith('last"}')


async def test_a_secret_is_masked_before_a_result_is_cut(investigation, model_server, write_tool):
    secrets.register("s3cret-" + "k" * 400)
    write_tool("leak", "def run(context): return {'key': 's3cret-' + 'k' * 400}")
    model_server.script(call("leak"), "Done.")
    outcome = await investigation(max_result_chars=200)
    assert outcome.calls[0].result == model_server.requests[1].results[0] == '{"key": "********"}'


async def test_a_schema_that_providers_refuse_is_offered_simpler_and_checked_whole(
    investigation, model_server, write_tool
):
    schema = {"properties": {"pods": {"type": "array"}}, "anyOf": [{"required": ["pods"]}]}
    write_tool("pick", f"METADATA = {{'read_only': True, 'parameters': {schema}}}\ndef run(context): pass")
    model_server.script(call("pick"), call("pick", pods=[1]), "Done.")
    assert [each.status for each in (await investigation()).calls] == ["refused", "ok"]
    assert model_server.requests[0].tools["pick"]["properties"] == {"pods": {"type": "array", "items": {}}}


async def test_a_plug_ins_tool_reads_the_real_service(investigation, model_server, prometheus):
    model_server.script(call("prometheus_query", query="vector(41) + 1"), "Done.")
    [read] = (await investigation("openai", tools=[{"type": "prometheus", "url": prometheus.url}])).calls
    assert read.status == "ok" and "42" in read.result
