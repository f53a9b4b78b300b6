"""What is particular to one vendor, against stand-ins that refuse what it refuses."""

import json
import re
import sys

import pytest
from autogen_core import FunctionCall
from autogen_core.models import CreateResult, RequestUsage, SystemMessage, UserMessage

from standwatch.plugin import Permanent
from standwatch.spec.llm import Llm
from tests.adapters.service import Service
from tests.agents.asking import HELLO, TOOLS, answered, ask, both_ways, only
from tests.providers.completions import O_SERIES
from tests.providers.converse import ACCESS_KEY, SECRET_KEY
from tests.providers.script import Call, Failure, Reply
from tests.providers.server import KEY


def looks(**keys):
    return Reply(calls=[Call("logs", {"pod": "web"})], thinking="Look at the log.", **keys)


@both_ways
@only("openai-compatible")
@pytest.mark.parametrize(
    ("model", "thinks_in"),
    [
        ("deepseek-reasoner", "reasoning_content"),
        ("qwen3", "reasoning"),
        ("anthropic/claude-sonnet-4.6", "reasoning_details"),
        ("gemini-3-pro-preview", "thought_signature"),
    ],
)
async def test_a_compatible_server_gets_its_reasoning_back(connect, model_server, streamed, model, thinks_in):
    model_server.script(looks(thinks_in=thinks_in), looks(thinks_in=thinks_in), "Done.")
    client, history = connect(model=model), HELLO
    for _ in range(2):
        history = [*history, *answered(await ask(client, history, streamed, tools=TOOLS))]
    assert (await ask(client, history, streamed, tools=TOOLS)).content == "Done."
    assert json.dumps(model_server.requests[2].body).count(f'"{thinks_in}"') == 2


@only("openai-compatible", "google")
async def test_gemini_takes_a_call_that_comes_from_a_stored_chat(connect, model_server):
    calls = [FunctionCall("call00001", "{}", "logs")]
    stored = CreateResult(
        finish_reason="function_calls", content=calls, usage=RequestUsage(0, 0), cached=False
    )
    await ask(connect(model="gemini-3-pro-preview"), [*HELLO, *answered(stored)], tools=TOOLS)
    assert model_server.requests[0].results == ["ok"]


@both_ways
@only("openrouter", "openai-compatible")
async def test_an_error_inside_a_200_counts_as_its_code(connect, model_server, streamed, monkeypatch):
    monkeypatch.setattr("standwatch.policy.retry.delay", lambda *_, **__: 0)
    model_server.script(
        Failure(502, inside_200=True), "Done.", Failure(402, "Insufficient credits", inside_200=True)
    )
    assert (await ask(connect(), streamed=streamed)).content == "Done."
    with pytest.raises(Permanent, match=r"answered 402: Insufficient credits$"):
        await ask(connect(), streamed=streamed)
    assert len(model_server.requests) == 3


@only("openai-compatible")
@pytest.mark.parametrize("model", O_SERIES)
async def test_the_o_series_gets_its_own_name_for_the_output_limit(connect, model_server, model):
    first, second = connect(model=model), connect(model=model)
    for client in (first, second):
        await ask(client)
    assert [asked.body["max_completion_tokens"] for asked in model_server.requests] == [4096, 4096]
    if model == "alias-of-o3":  # only its refusal can tell
        assert "max_completion_tokens" in model_server.rejected.pop()
    assert (first.budget.api_calls, second.budget.api_calls) == (2 if model == "alias-of-o3" else 1, 1)


@only("anthropic", "bedrock", "openrouter")
async def test_claudes_thinking_is_left_out_once_what_it_answered_is_shortened(connect, model_server):
    too_long = Failure(400, "prompt is too long: 9000 tokens > 4096 maximum")
    model_server.script(looks(), too_long, looks(), "Done.")
    client = connect(**{"model": "claude-opus-5-5"} if connect.provider == "anthropic" else {})
    history = [UserMessage(content="x" * 9000, source="user")]
    for _ in range(2):
        history = [*history, *answered(await ask(client, history, tools=TOOLS))]
    assert (await ask(client, history, tools=TOOLS)).content == "Done."
    signatures = [json.dumps(asked.body).count('"signature"') for asked in model_server.requests]
    assert (signatures, client.budget.api_calls) == ([0, 1, 0, 1], 4)


def completion(message, **choice):
    return 200, {
        "choices": [{"message": message, **choice}],
        "usage": {"prompt_tokens": 7, "completion_tokens": 3},
    }


@only("openai-compatible")
async def test_a_server_may_leave_out_what_openai_always_sends(connect):
    message = {"tool_calls": [{"function": {"name": "logs", "arguments": ""}}]}
    with Service(lambda _: completion(message, finish_reason="tool_calls")) as service:
        result = await ask(connect(base_url=service.url), tools=TOOLS)
    [call] = result.content
    assert (bool(call.id), call.name, call.arguments, result.usage) == (
        True,
        "logs",
        "{}",
        RequestUsage(7, 3),
    )


@only("openai-compatible")
@pytest.mark.parametrize(
    ("said", "finish"), [("model_length", "length"), ("eos", "stop"), ("other", "unknown")]
)
async def test_a_server_may_have_its_own_finish_reasons_and_send_its_text_in_parts(connect, said, finish):
    parts = [{"type": "thinking", "thinking": []}, {"type": "text", "text": "Hi"}]
    choice = {"index": 0, "message": {"role": "assistant", "content": parts}, "finish_reason": said}
    body = {"id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}
    with Service(lambda _: (200, body)) as service:
        result = await ask(connect(base_url=service.url))
    assert (result.content, result.finish_reason) == ("Hi", finish)


@only("openai")
async def test_a_response_that_failed_at_the_server_is_worth_another_try(connect):
    error = {"code": "server_error", "message": "Sorry"}
    failed = {"id": "r", "created_at": 1, "model": "m", "status": "failed", "error": error, "output": []}
    with Service(lambda _: (200, failed)) as service, pytest.raises(Permanent, match=r"Sorry \(tries: 1\)"):
        await ask(connect(base_url=service.url, retries=0))


@only("bedrock")
async def test_an_inference_profile_gets_its_thinking_back(connect, model_server):
    model_server.script(looks(), "Done.")
    client = connect(model="arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/shop")
    history = [*HELLO, *answered(await ask(client, tools=TOOLS))]
    assert (await ask(client, history, tools=TOOLS)).content == "Done."


@only("openrouter")
async def test_an_error_in_a_choice_is_not_half_an_answer(connect):
    failed = completion({"content": "Half"}, finish_reason="error", error={"code": 502, "message": "Gone"})
    with Service(lambda _: failed) as service, pytest.raises(Permanent, match="answered 502: Gone"):
        await ask(connect(base_url=service.url, retries=0))


@both_ways
async def test_a_web_page_in_place_of_the_api_is_one_line(connect, streamed):
    page = (200, b"<html>\n<body>Sign in</body></html>", {"Content-Type": "text/html"})
    with Service(lambda _: page) as service, pytest.raises(Permanent) as failure:
        await ask(connect(base_url=service.url, retries=0), streamed=streamed)
    assert re.fullmatch(r".*(check base_url|broke off its reply|no .output. field).*", str(failure.value))


@only("anthropic")
async def test_cached_tokens_count_as_input(connect):
    usage = {
        "input_tokens": 1,
        "cache_read_input_tokens": 20,
        "cache_creation_input_tokens": 300,
        "output_tokens": 4,
    }
    message = {"id": "m", "model": "m", "content": [], "stop_reason": "end_turn", "usage": usage}
    with Service(lambda _: (200, message)) as service:
        assert (await ask(connect(base_url=service.url))).usage == RequestUsage(321, 4)


@only("ollama")
async def test_the_real_ollama_streams_calls_a_tool_and_stops_at_the_limit(connect):
    from tests.providers.llama import run_ollama

    schema = {"type": "object", "properties": {"deployment": {"type": "string"}}}
    tools = [{"name": "restart", "description": "Restart a deployment.", "parameters": schema}]
    wanted = '<tool_call>\n{"name": "restart", "arguments": {"deployment": "web"}}\n</tool_call>'
    task = [  # Ollama does not hold a model to the form of a call, and this one is too small to find it
        SystemMessage(content="You are a helpful assistant."),
        UserMessage(content=f"Reply with exactly this:\n{wanted}", source="user"),
    ]
    with run_ollama() as url:
        keys = {"base_url": url, "model": "smol", "api_key": None, "temperature": 0}
        result = await ask(connect(**keys, max_output_tokens=60), task, streamed=True, tools=tools)
        assert [(call.name, json.loads(call.arguments)) for call in result.content][:1] == [
            ("restart", {"deployment": "web"})
        ]
        client = connect(**keys, max_output_tokens=16)
        story = UserMessage(content="Now tell a long story about a cat.", source="user")
        *words, cut = [chunk async for chunk in client.create_stream([*task, *answered(result), story])]
    assert len(words) > 1 and "".join(words) == cut.content
    assert (cut.finish_reason, cut.usage.completion_tokens) == ("length", 16)


@both_ways
@only("azure")
async def test_a_prompt_that_azure_filters_is_a_filtered_reply(connect, model_server, streamed):
    model_server.script(Failure(400, "The response was filtered", code="content_filter"))
    result = await ask(connect(), streamed=streamed)
    assert (result.content, result.finish_reason) == ("", "content_filter")


@only("azure")
async def test_azure_takes_its_endpoint_in_each_form_that_the_portal_shows(
    connect, model_server, monkeypatch
):
    monkeypatch.delenv("AZURE_OPENAI_ENDPOINT", raising=False)
    with pytest.raises(Permanent, match="set AZURE_OPENAI_ENDPOINT"):
        await ask(connect(base_url=None))
    for path in ("/", "/openai/v1/", "/openai/responses?api-version=2025-04-01-preview"):
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", model_server.url + path)
        await ask(connect(base_url=None))
    assert {asked.headers[":path"] for asked in model_server.requests} == {"/openai/v1/responses"}


@pytest.mark.parametrize(
    ("connect", "variable"),
    [
        ("azure", "AZURE_OPENAI_API_KEY"),
        ("bedrock", "AWS_BEARER_TOKEN_BEDROCK"),
        ("google", "GOOGLE_API_KEY"),
        ("google", "GEMINI_API_KEY"),
        ("openrouter", "OPENROUTER_API_KEY"),
    ],
    indirect=["connect"],
)
async def test_each_provider_reads_its_own_key_and_no_other(connect, monkeypatch, variable):
    for name in (variable, "GOOGLE_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with pytest.raises(Permanent, match=variable.replace("GEMINI", "GOOGLE")):
        await ask(connect(api_key=None))
    monkeypatch.setenv(variable, KEY)
    assert (await ask(connect(api_key=None))).finish_reason == "stop"


@only("bedrock")
async def test_bedrock_signs_with_aws_credentials_for_its_region(connect, model_server, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
    with pytest.raises(Permanent, match="set AWS_REGION"):
        await ask(connect(api_key=None, region=None))
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    await ask(connect(api_key=None, region=None), streamed=True)
    assert f"Credential={ACCESS_KEY}/" in model_server.requests[0].headers["authorization"]


@pytest.mark.parametrize(("provider", "sdk"), [("bedrock", "boto3"), ("google", "google.genai")])
def test_a_missing_extra_is_a_fault_of_the_spec_with_its_command(monkeypatch, provider, sdk):
    monkeypatch.setitem(sys.modules, sdk, None)
    with pytest.raises(ValueError, match=re.escape(f'pip install ".[{provider}]"')):
        Llm(provider=provider, model="m")
