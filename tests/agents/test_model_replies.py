"""How a reply ends, and where its reasoning goes, is the same for every provider."""

import itertools

import pytest

from standwatch.llm.providers.think_tags import ThinkTags
from standwatch.plugin import Permanent
from tests.agents.asking import HELLO, TOOLS, answered, ask, both_ways, only
from tests.providers.script import Call, Reply


async def hear(client, streamed, **options):
    """The result, after checking that a stream showed no other text."""
    if not streamed:
        return await client.create(HELLO, **options)
    *words, result = [chunk async for chunk in client.create_stream(HELLO, **options)]
    assert "".join(words) == result.content
    return result


@both_ways
async def test_a_reply_that_stops_early_says_why_and_makes_no_call(connect, model_server, streamed):
    client = connect()
    for ends in ("length", "content_filter"):
        model_server.script(Reply("I will", [Call("logs", {})], ends=ends))
        result = await hear(client, streamed, tools=TOOLS)
        assert (result.content, result.finish_reason) == ("I will", ends)
    model_server.script(Reply("I cannot.", ends="refusal"))
    result = await hear(client, streamed)
    assert (result.content, result.finish_reason) == ("I cannot.", "content_filter")


@both_ways
@only("openai", "openai-compatible")
async def test_half_of_a_calls_arguments_is_no_call(connect, model_server, streamed):
    model_server.script(Reply(calls=[Call("logs", {}), Call("logs", '{"pod": "we')], ends="length"))
    result = await hear(connect(), streamed, tools=TOOLS)
    assert (result.content, result.finish_reason) == ("", "length")


async def test_a_reply_without_a_finish_reason_is_never_whole(connect, model_server):
    usage = None if connect.provider == "openai-compatible" else (9, 9)
    model_server.script(Reply("half a", ends="nothing", usage=usage))
    with pytest.raises(Permanent, match="broke off its reply"):
        await ask(connect(), streamed=True)
    if connect.provider != "bedrock":  # its whole reply must have one
        assert (await ask(connect())).finish_reason == "unknown"


@only("openai-compatible")
async def test_a_stream_with_its_usage_but_no_finish_reason_is_unknown(connect, model_server):
    model_server.script(Reply("all of it", ends="nothing"), Reply(calls=[Call("logs", "")], ends="nothing"))
    assert (await hear(connect(), True)).finish_reason == "unknown"
    [call] = (await ask(connect(), streamed=True, tools=TOOLS)).content
    assert call.arguments.startswith("not a JSON object")


@both_ways
async def test_reasoning_is_the_thought_and_never_the_text(connect, model_server, streamed):
    model_server.script(Reply("It is 4.", thinking="Add them."))
    result = await hear(connect(), streamed)
    assert (result.content, result.thought, result.finish_reason) == ("It is 4.", "Add them.", "stop")


@both_ways
@only("openai-compatible")
@pytest.mark.parametrize("thinks_in", ["reasoning", "reasoning_details", "tags"])
async def test_each_form_of_reasoning_is_the_thought_even_if_cut_off(
    connect, model_server, streamed, thinks_in
):
    model_server.script(
        Reply("Use <think> less.", thinking="Add them.", thinks_in=thinks_in),
        Reply(thinking="Add th", thinks_in=thinks_in, ends="length"),
    )
    whole, cut = [await hear(connect(), streamed) for _ in range(2)]
    assert (whole.content, whole.thought) == ("Use <think> less.", "Add them.")
    assert (cut.content, cut.thought, cut.finish_reason) == ("", "Add th", "length")


def test_think_tags_give_the_same_however_the_reply_is_split():
    for text in map("".join, itertools.product(["<think>", "</think>", "<th", "</", "\n", "a"], repeat=4)):
        whole = ThinkTags()
        answer = whole.feed(text) + whole.flush()
        assert not answer.lstrip().startswith("<think>")
        for size in (1, 3, 8):
            split = ThinkTags()
            shown = "".join(split.feed(text[at : at + size]) for at in range(0, len(text), size))
            assert (shown + split.flush(), split.thought) == (answer, whole.thought)


async def test_a_tool_may_give_an_empty_result(connect, model_server):
    model_server.script(Reply(calls=[Call("logs", {})]), "Nothing.")
    client = connect()
    history = [*HELLO, *answered(await ask(client, tools=TOOLS), "")]
    assert (await ask(client, history, tools=TOOLS, tool_choice="none")).content == "Nothing."
    # Converse cannot switch tools off once the conversation has a call.
    assert model_server.requests[1].may_call == (connect.provider == "bedrock")
