"""A turn says what is missing: from the reply, and from what the model was given."""

import threading

import pytest

from tests.chat.client import echo, of
from tests.providers.script import Failure, Reply, call
from tests.providers.server import KEY, PROVIDERS


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path / 'test.db'}"


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_a_reply_that_is_cut_off_filtered_or_empty_is_stored_as_such(start, model_server, provider):
    process = await start(provider, chat={"remember": False})
    ear = await process.open()
    # No text ends as a secret might begin, which would be left out. Earlier tests have registered many.
    for reply, mark in [
        (Reply("Run rm -rf *", ends="length"), "length"),
        (Reply("Run it,", ends="content_filter"), "content_filter"),
        (Reply(ends="content_filter"), "content_filter"),
        (Reply(thinking="Hm.", ends="length"), "length"),
        (Reply(), "empty"),
        (Reply("Whole", thinking="Hm."), None),
    ]:
        model_server.script(reply)
        done = await ear.ask("Go")
        assert (done["text"], done["incomplete"]) == (reply.text, mark)
        stored = of("reply", await process.transcript(ear))[-1]
        assert (stored["text"], stored["incomplete"], stored["turn"]) == (reply.text, mark, done["turn"])
    assert stored["thought"] == "Hm."
    assert ("assistant", "Run rm -rf *\n\n[This reply was cut off.]") in model_server.requests[-1].said


async def test_a_stream_that_just_ends_is_marked(start, model_server):
    model_server.script(Reply("One two", ends="nothing"))
    assert (await (await (await start()).open()).ask("Count"))["incomplete"] == "unknown"


async def test_reasoning_is_stored_apart_from_the_text(start, model_server):
    model_server.script(
        Reply("Looking.", call("search_chats", query="a").calls),
        Reply("Done", thinking="Hm.", thinks_in="tags"),
    )
    ear = await (await start()).open()
    assert (await ear.ask("Look"))["text"] == "Looking.\n\nDone"
    assert [reply["thought"] for reply in of("reply", ear.frames)] == [None, "Hm."]


async def test_a_reply_that_is_cut_off_inside_a_secret_leaves_that_out(start, model_server):
    model_server.script(Reply(f"It is {KEY[:-2]}", ends="length"))
    assert (await (await (await start()).open()).ask("Say it"))["text"] == "It is "


async def test_a_retry_is_told_to_each_socket_until_the_reply_begins(start, model_server):
    may_answer = threading.Event()
    model_server.script(Failure(503, "busy", retry_after="0"), lambda _: may_answer.wait(60) and "Here")
    process = await start()
    ear = await process.open()
    await ear.room.post("Hello", None)
    retry = await ear.until("retry")
    assert retry == {"type": "retry", "text": "the model server answered 503: busy", "failures": 1}
    assert (await process.open(ear.id)).first["retry"] == retry
    may_answer.set()
    await ear.until()
    assert (await process.open(ear.id)).first["retry"] is None


@pytest.mark.parametrize(("size", "left_out"), [(16_000, None), (30_000, "history_chars")])
async def test_a_long_paste_is_kept_whole_or_its_cut_is_announced(start, model_server, size, left_out):
    model_server.script("Noted.")
    ear, paste = await (await start(chat={"remember": False})).open(), "x" * size
    assert (await ear.ask(paste))["left_out"] is None
    assert (await ear.ask("And?"))["left_out"] == left_out
    assert (paste in model_server.requests[-1].prompt) == (left_out is None)
    assert paste[:5000] in model_server.requests[-1].prompt


async def test_a_cut_to_the_models_context_is_announced(start, model_server):
    model_server.script(Failure(400, "the context length is exceeded"), echo)
    ear = await (await start(chat={"remember": False})).open()
    assert (await ear.ask("x" * 9000))["left_out"] == "context"
