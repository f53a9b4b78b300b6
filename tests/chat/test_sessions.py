"""Stored sessions on both databases: several sockets, several processes, and processes that die."""

import asyncio
import threading

import pytest

from standwatch.chat import transcripts
from standwatch.store.commits import Commit
from standwatch.store.database import StoreUnavailable
from tests.chat.client import echo, of, outline, streamed
from tests.providers.script import Reply, call
from tests.servers.process import wait_until


async def test_messages_from_two_sockets_are_all_answered_in_order(start, model_server):
    model_server.script(echo)
    here, there = await start(), await start()
    one = await here.open()
    ears = [one, await here.open(one.id), await there.open(one.id)]
    await asyncio.gather(*(ears[number % 3].room.post(f"n{number}", None) for number in range(9)))
    for ear in ears:
        for _ in range(9):
            await ear.until("done")
    stored = await here.transcript(one)
    sent = [entry["text"] for entry in of("message", stored)]
    assert sorted(sent) == [f"n{number}" for number in range(9)]
    assert [entry["text"] for entry in of("done", stored)] == [f"You said: {text}" for text in sent]
    for ear in ears:
        assert [frame for frame in ear.frames if "seq" in frame] == stored
        assert streamed(ear.frames) == "".join(f"You said: {text}" for text in sent)
    assert [text for _, text in model_server.requests[1].said] == [sent[0], f"You said: {sent[0]}", sent[1]]


async def test_a_message_sent_twice_under_one_id_is_stored_once(start):
    process = await start()
    ear = await process.open()
    await ear.room.post("Hello", "m1")
    await ear.until()
    await ear.room.post("Hello", "m1")
    assert len(of("message", await process.transcript(ear))) == 1


async def test_a_full_queue_refuses_the_next_message(start, model_server):
    model_server.script(Reply("One two", hold=threading.Event()))
    process = await start()
    ear = await process.open()
    for number in range(21):
        await ear.room.post(f"n{number}", None)
    with pytest.raises(transcripts.TooMany):
        await ear.room.post("One more", None)
    assert len(of("message", await process.transcript(ear))) == 21


async def test_another_process_follows_a_reply_and_can_cancel_it(start, model_server):
    model_server.script(Reply("One two", hold=threading.Event()))
    one = await (await start()).open()
    other = await (await start()).open(one.id)
    await one.room.post("Count", None)
    assert (await other.until("token"))["text"] == "One "
    await other.room.cancel()
    assert (await one.until())["cancelled"]
    assert (await other.until())["text"] == "One "


async def test_another_process_takes_the_answer_to_an_open_question(start, model_server):
    model_server.script(call("ask_user", question="Which pod?"), echo)
    one = await (await start()).open()
    await one.ask("Check it")
    other = await (await start()).open(one.id)
    assert (await other.until())["text"] == "Which pod?"
    assert (await other.ask("web"))["text"] == (await one.until())["text"] == "You said: web"
    assert len(model_server.requests) == 2


async def test_two_questions_at_once_are_asked_one_after_the_other(start, model_server):
    both = call("ask_user", question="Which?").calls + call("ask_user", question="When?").calls
    model_server.script(Reply(calls=both), lambda asked: " ".join(asked.results))
    ear = await (await start()).open()
    texts = [(await ear.ask(text))["text"] for text in ("Check it", "web", "now")]
    assert texts == ["Which?", "When?", "web now"]


async def test_cancel_at_a_question_ends_the_turn(start, model_server):
    model_server.script(call("ask_user", question="Which pod?"), echo)
    ear = await (await start()).open()
    await ear.ask("Check it")
    await ear.room.cancel()
    assert (await ear.until())["cancelled"]
    assert (await ear.ask("Hello"))["text"] == "You said: Hello"
    assert model_server.requests[-1].results == []


async def test_a_turn_whose_lease_ran_out_is_ended_and_its_old_holder_adds_nothing(start, model_server):
    go_on = threading.Event()
    model_server.script(Reply("One two", hold=go_on), echo)
    frozen, alive = await start(), await start()
    one = await frozen.open()
    other = await alive.open(one.id)
    await one.room.post("Count", None)
    await other.until("token")
    alive.rig.now += 3600
    assert (await other.until())["code"] == "interrupted"
    go_on.set()
    frozen.rig.now += 3600
    await one.until()
    await other.ask("Again")
    stored = await alive.transcript(one)
    assert [entry["type"] for entry in stored] == ["message", "reply", "error", "message", "reply", "done"]
    assert stored[1]["text"] == "One "


async def test_a_stop_keeps_the_partial_reply_and_the_next_start_answers_what_waits(start, model_server):
    model_server.script(Reply("One two", hold=threading.Event()), echo)
    first = await start()
    ear = await first.open()
    await ear.room.post("Count", None)
    await ear.until("token")
    await ear.room.post("Next", None)
    await first.chats.close()
    again = await (await start()).open(ear.id)
    assert outline(again.first["entries"])[2:] == [
        ("reply", "One"),
        ("error", transcripts.INTERRUPTED["text"]),
    ]
    assert (await again.until())["text"] == "You said: Next"


async def test_a_reply_outlasts_a_short_outage_of_the_database(start, model_server):
    go_on = threading.Event()
    model_server.script(Reply("One two", hold=go_on))
    process = await start()
    ear = await process.open()
    await ear.room.post("Count", None)
    await ear.until("token")
    failures = [StoreUnavailable("down")] * 2

    def fail(point):
        if failures and point.endswith(":before"):
            raise failures.pop()

    process.rig.store.fault_point = fail
    go_on.set()
    assert (await ear.until())["text"] == "One two"
    assert outline(await process.transcript(ear)) == [("message", "Count"), ("reply", "One two")]


async def test_earlier_chats_are_found_by_their_user_alone_until_they_are_deleted(start, model_server):
    embeddings = {"provider": "openai-compatible", "model": "stand-in"}
    process = await start(memory={"embeddings": embeddings})
    ear = await process.open()
    await ear.ask("The pager code is teal.")
    await asyncio.to_thread(wait_until, lambda: model_server.embedded, "the exchange to be embedded")

    async def found_by(user):
        model_server.script(call("search_chats", query="pager code"), "Done.")
        await (await process.open(user=user)).ask("What did I say?")
        assert "teal" not in model_server.requests[-1].prompt
        return "teal" in model_server.requests[-1].results[0]

    assert await found_by("ana")
    assert not await found_by("ben")
    await process.chats.delete(await process.chats.find(ear.id, "ana"))
    assert not await found_by("ana")


async def test_a_long_transcript_comes_in_pages_that_fit_a_frame(start):
    process = await start(chat={"history_chars": 0})
    ear = await process.open()
    for number in range(20):
        await ear.ask(f"{number} " + "x" * 30_000)
    newest = (await process.open(ear.id)).first
    earlier = await process.rig.store.read(
        lambda tx: transcripts.page(tx, ear.id, newest["entries"][0]["seq"])
    )
    assert newest["more"]
    assert earlier + newest["entries"] == await process.transcript(ear)


async def test_pruning_takes_old_and_unused_sessions_with_their_entries(start):
    process = await start()
    old, unused, used = [await process.open() for _ in range(3)]
    await old.ask("Hello")
    process.rig.now += 2 * 86400
    await used.ask("Hello")
    store = process.rig.store
    assert await store.write(Commit.UPKEEP, lambda tx: transcripts.prune(tx, 0, 10)) == 1
    assert await store.write(Commit.UPKEEP, lambda tx: transcripts.prune(tx, tx.now - 60, 10)) == 1
    await unused.until("gone")
    assert await process.transcript(old) == []
    assert len(await process.transcript(used)) == 3
