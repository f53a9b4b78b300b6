"""What the model gets in a turn, and what stops it: tools, memory, budgets, time and teams."""

import asyncio
import json
import threading

import pytest
from pydantic import ValidationError

from standwatch.memory.serving import memory_of
from standwatch.spec.chat import Chat
from tests.chat.client import echo, of
from tests.providers.script import Failure, Reply, call
from tests.providers.server import PROVIDERS
from tests.servers.process import wait_until

MEMBERS = [
    {"name": "writer", "instructions": "Draft it."},
    {"name": "fact-checker", "instructions": "Check it."},
]


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path / 'test.db'}"


@pytest.fixture
def tools(tmp_path):
    (tmp_path / "tools").mkdir()
    header = "import asyncio\nMETADATA = {'read_only': True}\n"
    (tmp_path / "tools" / "load.py").write_text(header + "def run(context):\n    return {'cpu': 93}\n")
    (tmp_path / "tools" / "slow.py").write_text(
        header + "async def run(context):\n    await asyncio.sleep(600)\n"
    )
    return "tools"


def replies(ear):
    return [(entry["speaker"], entry["text"].strip()) for entry in of("reply", ear.frames)]


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_a_tool_result_is_shown_and_known_in_the_next_turn(start, model_server, tools, provider):
    model_server.script(Reply("Looking.", call("load").calls, thinking="Hm."), "It is busy.", echo)
    ear = await (await start(provider, tools_dir=tools)).open()
    await ear.ask("How is it?")
    assert [frame["type"] for frame in ear.frames if "seq" in frame] == [
        "message",
        "reply",
        "tool",
        "reply",
        "done",
    ]
    assert (await ear.ask("Why?"))["text"] == "You said: Why?"
    assert model_server.requests[-1].results == ['{"cpu": 93}']


async def test_cancel_stops_a_tool_and_asks_the_model_nothing_more(start, model_server, tools):
    model_server.script(Reply(calls=call("slow").calls + call("load").calls), echo)
    ear = await (await start(tools_dir=tools)).open()
    await ear.room.post("Look", None)
    await ear.until("tool")
    await ear.room.cancel()
    assert (await ear.until())["cancelled"]
    assert len(model_server.requests) == 1
    assert (await ear.ask("Hello"))["text"] == "You said: Hello"


async def test_cancel_straight_after_the_message_ends_the_turn(start, model_server):
    model_server.script(Reply("One two", hold=threading.Event()))
    ear = await (await start()).open()
    await ear.room.post("Count", None)
    await ear.room.cancel()
    assert (await ear.until())["cancelled"]


async def test_each_turn_has_the_budget_of_a_run_and_the_day_is_shared(start, model_server, tools):
    model_server.script(lambda asked: call("load") if asked.may_call else "That is all.")
    process = await start(tools_dir=tools, budget={"max_api_calls": 3, "max_api_calls_per_day": 6})
    for _ in range(2):
        done = await (await process.open()).ask("Dig")
        assert (done["text"], done["api_calls"]) == ("That is all.", 3)
        assert done["stopped"].startswith("max_api_calls")
    error = await (await process.open()).ask("Dig")
    assert (error["code"], len(model_server.requests)) == ("budget", 6)
    assert "max_api_calls_per_day" in error["text"]


async def test_a_reply_that_takes_too_long_is_stopped(start, model_server):
    model_server.script(Reply("One two", hold=threading.Event()))
    ear = await (await start(timeout="200ms")).open()
    assert (await ear.ask("Count"))["code"] == "timeout"


async def test_a_reply_that_breaks_off_keeps_its_start_and_the_chat_goes_on(start, model_server):
    model_server.script(Reply("One two", breaks="dropped"), echo)
    ear = await (await start(retries=0)).open()
    assert (await ear.ask("Count"))["code"] == "model"
    assert replies(ear) == [("shop", "One")]
    assert (await ear.ask("Hello"))["text"] == "You said: Hello"


async def test_a_missing_key_is_named(start, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    ear = await (await start("anthropic", api_key=None)).open()
    assert "set ANTHROPIC_API_KEY" in (await ear.ask("Hello"))["text"]


async def test_a_model_that_cannot_call_tools_can_be_offered_none(start, model_server):
    await (await (await start(chat={"questions": False, "remember": False})).open()).ask("Hello")
    assert model_server.requests[0].tools == {}


async def test_the_model_gets_only_the_newest_of_a_long_conversation(start, model_server):
    ear = await (await start("anthropic", chat={"history_chars": 1000})).open()
    for number in range(10):
        await ear.ask(f"n{number} " + "x" * 300)
    said = json.dumps(model_server.requests[-1].said)
    assert [number for number in range(10) if f"n{number} " in said] == [6, 7, 8, 9]


async def test_the_agents_memories_are_recalled_and_a_chat_adds_none(start, model_server):
    process = await start()
    memory = memory_of(process.rig.spec, process.rig.store, process.rig.engine.clients)
    await memory.add("Restarting web fixed the leak.")
    await (await process.open()).ask("What about the leak?")
    assert "Restarting web fixed the leak." in model_server.requests[0].prompt
    assert len((await memory.search("")).memories) == 1


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_a_team_speaks_in_turn_and_each_speaker_is_named(start, model_server, provider):
    model_server.script("A draft", "A fault", "A better draft")
    ear = await (await start(provider, chat={"team": {"members": MEMBERS, "max_turns": 3}})).open()
    done = await ear.ask("Write it")
    assert replies(ear) == [("writer", "A draft"), ("fact-checker", "A fault"), ("writer", "A better draft")]
    assert {token["speaker"] for token in of("token", ear.frames)} == {"writer", "fact-checker"}
    assert done["text"] == "A draft\n\nA fault\n\nA better draft"
    second = model_server.requests[1]
    assert second.system.startswith("Check it.")
    assert '{"speaker": "writer", "text": "A draft"}' in second.prompt


async def test_a_selector_picks_the_speakers_and_the_end_within_the_budget(start, model_server):
    model_server.script("Fact-Checker.", "A fault", "writer", "A fix", "user")
    ear = await (await start(chat={"team": {"members": MEMBERS, "order": "selector"}})).open()
    done = await ear.ask("Review it")
    assert replies(ear) == [("fact-checker", "A fault"), ("writer", "A fix")]
    assert done["api_calls"] == len(model_server.requests) == 5


async def test_a_selector_that_never_stops_is_bounded(start, model_server):
    model_server.script("writer")
    ear = await (await start(chat={"team": {"members": MEMBERS, "order": "selector", "max_turns": 2}})).open()
    await ear.ask("Write it")
    assert len(replies(ear)) == 2


@pytest.mark.parametrize("order", ["round_robin", "selector"])
async def test_cancel_stops_a_team_and_its_selector(start, model_server, order):
    model_server.script(Reply("writer goes", hold=threading.Event()))
    ear = await (await start(chat={"team": {"members": MEMBERS, "order": order}})).open()
    await ear.room.post("Write it", None)
    await asyncio.to_thread(wait_until, lambda: model_server.requests, "a request")
    await ear.room.cancel()
    assert (await ear.until())["cancelled"]
    await asyncio.to_thread(wait_until, lambda: model_server.requests[0].hung_up, "a hang-up")
    assert len(model_server.requests) == 1


async def test_a_providers_error_in_a_team_is_one_line(start, model_server):
    model_server.script("A draft", Failure(400, "no such model"))
    ear = await (await start(chat={"team": {"members": MEMBERS}})).open()
    assert (await ear.ask("Write it"))["text"] == "the model server answered 400: no such model"


@pytest.mark.parametrize("restart", [False, True])
async def test_the_member_who_asked_goes_on_with_the_answer(start, model_server, restart):
    model_server.script("A draft", call("ask_user", question="Which source?"), "Checked")
    process = await start(chat={"team": {"members": MEMBERS}})
    ear = await process.open()
    assert (await ear.ask("Write it"))["speaker"] == "fact-checker"
    if restart:
        await process.chats.close()
        ear = await (await start(chat={"team": {"members": MEMBERS}})).open(ear.id)
        await ear.until("question")
    await ear.ask("The wiki")
    assert replies(ear)[-1] == ("fact-checker", "Checked")
    assert (len(model_server.requests), model_server.requests[-1].said[-1][1]) == (3, "The wiki")


@pytest.mark.parametrize("name", ["Writer", "user"])
def test_a_members_name_is_its_own(name):
    with pytest.raises(ValidationError, match=f'the name "{name}" is taken'):
        Chat.model_validate({"team": {"members": [{"name": "writer"}, {"name": name}]}})
