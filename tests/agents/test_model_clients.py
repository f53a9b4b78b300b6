"""The real SDKs against the vendors' stand-ins."""

import asyncio
import gc
import re
import threading
import time

import httpx
import pytest
from autogen_core import CancellationToken, FunctionCall
from autogen_core.models import (
    AssistantMessage,
    UserMessage,
)

from standwatch.plugin import Permanent
from standwatch.spec import secrets
from tests.agents.asking import HELLO, SCHEMA, TOOLS, answered, ask, both_ways, every_provider, only
from tests.providers.script import Call, Failure, Reply
from tests.providers.server import KEY, PROVIDERS
from tests.servers.process import free_port, wait_until


@every_provider
async def test_text_streams_word_by_word_and_usage_is_counted(connect, model_server):
    model_server.script(Reply("one two three", usage=(31, 7)))
    client = connect()
    *words, result = [chunk async for chunk in client.create_stream(HELLO)]
    assert words == ["one ", "two ", "three"]
    assert (result.content, result.finish_reason) == ("one two three", "stop")
    assert (client.budget.api_calls, client.budget.input_tokens, client.budget.output_tokens) == (1, 31, 7)
    [asked] = model_server.requests
    assert (asked.system, asked.prompt) == ("Be brief.", "Hello")
    assert asked.body.get("store") is (False if connect.provider in ("openai", "azure") else None)


@both_ways
@every_provider
async def test_tool_calls_go_round_with_their_reasoning_unchanged(connect, model_server, streamed):
    calls = [Call("logs", {"pod": "web-1"}), Call("logs", {"pod": "wéb-2"})]
    model_server.script(Reply("Looking.", calls, thinking="Two pods."), "Both are fine.")
    client = connect()
    first = await ask(client, streamed=streamed, tools=TOOLS)
    assert [(call.id, call.name, call.arguments) for call in first.content] == [
        (call.id, "logs", call.json) for call in calls
    ]
    assert first.thought == ("Two pods." if streamed else "Two pods.\n\nLooking.")
    history = [*HELLO, *answered(first)]
    assert (await ask(client, history, streamed, tools=TOOLS)).content == "Both are fine."
    asked = model_server.requests[1]
    assert (asked.tools, asked.results, client.budget.tokens) == ({"logs": SCHEMA}, ["ok", "ok"], 240)
    assert asked.said[1] == ("assistant", "Looking.")
    signed = {
        "anthropic": "signature",
        "azure": "encrypted_content",
        "bedrock": "signature",
        "google": "thoughtSignature",
        "ollama": "'reasoning': 'Two pods.'",
        "openai": "encrypted_content",
        "openrouter": "signature",
    }
    assert signed.get(connect.provider, "reasoning_content") in str(asked.body)


async def test_a_history_with_a_cancelled_or_broken_call_is_still_accepted(connect, model_server):
    turn = AssistantMessage(content=[FunctionCall("call_1", '{"pod": ', "logs")], source="agent")
    silent = AssistantMessage(content="", source="agent")
    await ask(connect(), [*HELLO, turn, HELLO[1], silent, HELLO[1]], tools=TOOLS)
    assert model_server.requests[0].results == ["Cancelled."]


@both_ways
async def test_rate_limits_and_overload_are_retried_and_counted(connect, model_server, streamed):
    model_server.script(*(Failure(status, retry_after="0") for status in (429, 500, 529)), "Done.")
    client = connect()
    assert (await ask(client, streamed=streamed)).content == "Done."
    assert len(model_server.requests) == client.budget.api_calls == 4


@only(*PROVIDERS)
async def test_retry_after_is_waited_out(connect, model_server):
    model_server.script(Failure(429, retry_after="0.7"), "Done.")
    await ask(connect())
    first, second = model_server.requests
    assert second.at - first.at >= 0.7


@pytest.mark.parametrize(
    ("failure", "keys", "requests", "said"),
    [
        (Failure(503, retry_after="0"), {"budget": {"max_api_calls": 2}}, 2, "503.*max_api_calls allows no"),
        (Failure(503, retry_after="0"), {"retries": 2}, 3, r"503.*\(tries: 3\)"),
        (Failure(429, retry_after="3600"), {}, 1, "asks for a wait of 1h"),
        (Failure(404, "no such model"), {}, 1, "answered 404: no such model$"),
    ],
)
async def test_retries_end_with_the_cause(connect, model_server, failure, keys, requests, said):
    model_server.script(failure)
    with pytest.raises(Permanent, match=said):
        await ask(connect(**keys))
    assert len(model_server.requests) == requests


async def test_a_bad_key_is_one_line_without_the_key(connect):
    client = connect(api_key="sk-wrong-0123456789")
    with pytest.raises(Permanent, match=r"refused the API key \(401\): [^\n]*\*{8}$"):
        await ask(client)
    assert client.budget.api_calls == 1


async def test_a_dead_provider_is_named(connect):
    port = free_port()
    with pytest.raises(Permanent, match=f"at 127.0.0.1:{port} cannot be reached"):
        await ask(connect(base_url=f"http://127.0.0.1:{port}", retries=0))


async def test_a_silent_provider_times_out(connect, model_server):
    model_server.script(Reply("late", hold=threading.Event()))
    with pytest.raises(Permanent, match="timed out"):
        await ask(connect(request_timeout="100ms", retries=0))


@pytest.mark.parametrize("breaks", ["error", "dropped"])
async def test_a_broken_stream_is_retried_only_before_its_first_word(
    connect, model_server, breaks, monkeypatch
):
    monkeypatch.setattr("standwatch.policy.retry.delay", lambda *_, **__: 0)
    model_server.script(Reply(breaks=breaks), Reply("half a reply", breaks=breaks), "never asked")
    words = []
    with pytest.raises(Permanent):
        async for word in connect().create_stream(HELLO):
            words.append(word)
    assert (words, len(model_server.requests)) == (["half "], 2)


@pytest.mark.parametrize("by", ["token", "task"])
async def test_a_cancel_hangs_up_on_the_provider_and_is_charged(connect, model_server, by):
    model_server.script(Reply("a long reply", hold=threading.Event()))
    client, token, started = connect(), CancellationToken(), asyncio.Event()

    async def listen():
        async for _ in client.create_stream(HELLO, cancellation_token=token):
            started.set()

    task = asyncio.create_task(listen())
    await started.wait()
    (token if by == "token" else task).cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await asyncio.to_thread(wait_until, lambda: model_server.requests[0].hung_up and client.budget.tokens)


async def test_a_cancel_hangs_up_at_whichever_step_of_the_loop_it_comes(connect, model_server):
    await ask(connect(), streamed=True)  # loads the SDK
    gc.disable()  # or the collector would close a connection that was left open
    try:
        for steps in range(24):
            model_server.script(Reply("a long reply", hold=threading.Event()))
            token, before = CancellationToken(), len(model_server.requests)
            task = asyncio.create_task(ask(connect(), streamed=True, cancellation_token=token))
            while len(model_server.requests) == before:
                await asyncio.sleep(0)
            for _ in range(steps):
                time.sleep(0.002)  # lets the server's thread write
                await asyncio.sleep(0)
            token.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            await asyncio.to_thread(
                wait_until,
                lambda: model_server.requests[-1].hung_up,
                f"a hang-up at step {steps}",
                timeout=20,
                every=0.003,
            )
    finally:
        gc.enable()


@only(*PROVIDERS)
async def test_secrets_do_not_reach_the_prompt(connect, model_server):
    secrets.register("hunter2-0123456789")
    await ask(connect(), [UserMessage(content="it is hunter2-0123456789 \ud800", source="user")])
    assert model_server.requests[0].prompt == "it is ******** \ufffd"


@only(*PROVIDERS)
async def test_keys_come_from_the_environment_but_never_for_another_server(connect, monkeypatch):
    for variable in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(variable, KEY)
    if connect.provider == "openai-compatible":
        with pytest.raises(Permanent, match="provided: none"):
            await ask(connect(api_key=None))
        return
    await ask(connect(api_key=None))
    monkeypatch.delenv(f"{connect.provider.upper()}_API_KEY")
    with pytest.raises(Permanent, match=f"set {connect.provider.upper()}_API_KEY"):
        connect(api_key=None)


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("messages", {"messages": [{"role": "user", "content": "hi"}]}),
        ("messages", {"max_tokens": 9, "temperature": 1, "messages": [{"role": "user", "content": "hi"}]}),
        ("messages", {"max_tokens": 9, "messages": [{"role": "user", "content": [{"type": "text"}]}]}),
        ("responses", {"input": [], "tools": [{"type": "function", "function": {"name": "logs"}}]}),
        ("responses", {"input": [{"type": "function_call_output", "call_id": "c", "output": ""}]}),
        ("chat/completions", {"messages": [{"role": "robot", "content": "hi"}]}),
        ("chat/completions", {"messages": [{"role": "tool", "tool_call_id": "c", "content": "hi"}]}),
    ],
)
def test_the_stand_ins_reject_malformed_requests(model_server, route, body):
    headers = {"x-api-key": KEY, "authorization": f"Bearer {KEY}", "anthropic-version": "2023-06-01"}
    reply = httpx.post(f"{model_server.url}/v1/{route}", json={"model": "m", **body}, headers=headers)
    assert reply.status_code == 400
    assert model_server.rejected.pop()


async def test_a_context_too_small_for_the_reply_gets_a_shorter_one_then_an_error(connect, model_server):
    too_long = Failure(400, "This model's maximum context length is 4096 tokens.")
    model_server.script(too_long, "Done.", too_long)
    client = connect()
    assert (await ask(client)).content == "Done."
    assert re.search(r"(?i)tokens': 1024\b", str(model_server.requests[1].body))
    with pytest.raises(Permanent, match="maximum context length"):
        await ask(client)
    assert len(model_server.requests) == 3


@pytest.mark.parametrize("key", ["“sk-pasted-0123456789”", "sk-wrapped-01234\n56789"])
@only("openai", "bedrock")
async def test_a_key_that_was_copied_badly_is_not_blamed_on_the_server(connect, key):
    with pytest.raises(Permanent, match="line break or a character that is not ASCII"):
        await ask(connect(api_key=key))


@only("anthropic", "openai-compatible")
async def test_a_wrong_base_url_says_what_is_wrong_with_it(connect, model_server):
    path, advice = ("/v1", "has no version") if connect.provider == "anthropic" else ("", "ends in /v1")
    with pytest.raises(Permanent, match=f"answered 404: .*base_url.*{advice}"):
        await ask(connect(base_url=model_server.url + path))
    with pytest.raises(Permanent, match="cannot be reached: TLS failed"):
        await ask(connect(base_url=model_server.url.replace("http", "https"), retries=0, request_timeout=2))


@only("openai-compatible")
async def test_a_server_that_wants_a_key_is_said_to_have_got_none(connect):
    with pytest.raises(Permanent, match="The spec has no api_key"):
        await ask(connect(api_key=None))
