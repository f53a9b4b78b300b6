"""examples/companion on the rig's clock and real Redis. Messages are counted where the stand-in model gets them."""

import asyncio
import json
import re
import threading
import time
from pathlib import Path

import pytest
import yaml

from standwatch.engine import leases, observe
from standwatch.memory.serving import memory_of
from standwatch.runtime.wiring import advisor_for
from standwatch.spec.faults import SpecError
from tests.console.api import serve_api
from tests.harness.rig import Rig, execute, states
from tests.providers.script import Failure, Reply, call
from tests.providers.vtuber import Vtuber

EXAMPLE = Path(__file__).parents[2] / "examples" / "companion"
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def messages_in(asked):
    block = re.search(r'<data kind="messages">\n(.*?)(\n</data>|$)', asked.prompt, re.S)
    return (
        [json.loads(line) for line in block[1].splitlines() if re.fullmatch(r'\{"n".*\}\}', line)]
        if block
        else []
    )


class Show:
    """The companion with all that it talks to."""

    def __init__(self, rig, model, board, vtuber):
        self.rig, self.model, self.board, self.vtuber = rig, model, board, vtuber
        self.written, self.read = [], []
        self.answer(lambda asked: "Noted.")

    async def serve(self, rules=(), name="companion", **llm):
        spec = yaml.safe_load((EXAMPLE / "agentspec.yaml").read_text()) | {"agent": {"name": name}}
        memory = (
            spec["decide"]["llm"]["memory"] | {"embeddings": {"provider": "none"}} | llm.pop("memory", {})
        )
        keys = {"tools_dir": str(EXAMPLE / "tools"), "retries": 0, "memory": memory} | llm
        spec["decide"]["llm"] |= self.model.llm(**keys)
        spec["decide"]["rules"] = list(rules)
        for source in spec["observe"]["sources"].values():
            source["retries"] = 0
        await self.rig.serve(spec)
        return self

    def answer(self, step):
        """`read` gets the viewers' messages of each first request that does not fail."""

        def counted(asked):
            reply = step(asked)
            if not (isinstance(reply, Failure) or asked.results):
                self.read += [
                    m["data"]["text"] for m in messages_in(asked) if m["data"]["text"] in self.written
                ]
            return reply

        self.model.script(counted)

    def add(self, kind, actor, text, at=None):
        entry = {"type": kind, "actor": actor, "text": text, "t": at or int(time.time())}
        self.board.lpush("scs:log", json.dumps(entry))
        self.board.ltrim("scs:log", 0, 999)

    def write(self, count=1, text=None, actor=None):
        for _ in range(count):
            self.written.append(text or f"message {len(self.written)} here")
            self.add("event", actor or f"viewer{len(self.written) % 7}", self.written[-1])

    async def cycle(self, times=1):
        for _ in range(times):
            self.rig.now += 20
            run = await self.rig.run()
        return run

    async def memories(self, kind):
        memory = memory_of(self.rig.spec, self.rig.store, self.rig.engine.clients)
        return [
            each["text"]
            for each in reversed((await memory.search("", 10_000)).memories)
            if each["kind"] == kind
        ]

    async def remembered(self):
        return [text.partition(": ")[2] for text in await self.memories("message") if "actor=viewer" in text]


@pytest.fixture
async def show(database_url, tmp_path, model_server, redis_server, redis_url, monkeypatch):
    rig = Rig(database_url, tmp_path, make_advisor=advisor_for)
    with Vtuber() as vtuber, redis_server.client() as board:
        monkeypatch.setenv("REDIS_URL", redis_url)
        monkeypatch.setenv("VTUBER_ENDPOINT", vtuber.url)
        yield Show(rig, model_server, board, vtuber)
    await rig.close()


@on_sqlite
async def test_two_messages_a_second_all_reach_the_model_and_ten_idle_minutes_cost_no_call(show):
    def speak(text):
        show.add("event", "user", text)
        show.add("speech", "vtuber", "Hello there.")

    def answer(asked):
        count = len(show.model.requests)
        both = call("publish", text=f"busy {count}").calls + call("say", text=f"Greet {count}").calls
        return "Greeted." if asked.results else Reply(calls=both)

    show.board.set("scs:summary", "A busy stream.")
    show.vtuber.on_prompt = speak
    (await show.serve()).answer(answer)
    for loop in range(6):
        show.write(40)
        assert states(await show.cycle()) == ["applied", "applied"]
        if loop == 2:
            await show.rig.restart()
    assert len(show.written) == 240 and show.read == show.written == await show.remembered()
    assert (await show.cycle(30))["status"] == "completed"
    assert (len(show.model.requests), len(show.vtuber.heard)) == (12, 6)
    show.write()
    await show.cycle()
    assert [m["labels"]["actor"] for m in messages_in(show.model.requests[-1])][-2:] == ["vtuber", "viewer3"]


@on_sqlite
async def test_a_failed_call_keeps_the_messages_unless_they_were_answered(show):
    (await show.serve()).answer(lambda asked: Failure(500))
    show.write(5)
    run = await show.cycle()
    assert (run["status"], run["report"]["messages"]["waiting"], await show.remembered()) == ("failed", 5, [])
    show.answer(lambda asked: Failure(500) if asked.results else call("say", text="Hello"))
    assert states(await show.cycle()) == ["applied"]
    await show.cycle()
    assert show.read == show.written == await show.remembered() and len(show.model.requests) == 3


@on_sqlite
async def test_a_long_outage_of_the_model_loses_none(show):
    (await show.serve()).answer(lambda asked: Failure(401))
    show.write(3)
    await show.cycle(10)
    async with serve_api(show.rig) as api:
        health = (await api.http.get("/health")).json()
        assert health["status"] == "degraded" and "401" in health["checks"]["model"]
        show.answer(lambda asked: "Noted.")
        await show.cycle(3)
        assert (await api.http.get("/health")).json()["status"] == "ok"
    assert sorted(show.read) == show.written


@on_sqlite
async def test_a_message_that_the_provider_refuses_holds_up_no_other(show):
    (await show.serve()).answer(lambda asked: Failure(400) if "rude" in str(messages_in(asked)) else "Noted.")
    show.write(5)
    show.write(text="rude")
    for _ in range(16):
        show.write(4)
        run = await show.cycle()
    show.written.remove("rude")
    assert show.read == show.written and run["report"]["messages"]["waiting"] == 0
    assert "rude" in await show.remembered()


@pytest.mark.parametrize("limit", [{"max_api_calls_per_day": 1}, {"max_tokens_per_day": 1500}])
@on_sqlite
async def test_a_spent_budget_shows_in_health_and_its_messages_wait_for_the_next_day(show, limit):
    (await show.serve(budget=limit)).answer(lambda asked: Reply("Noted.", usage=(700, 20)))
    async with serve_api(show.rig) as api:

        async def health():
            found, metrics = (await api.http.get("/health")).json(), (await api.http.get("/metrics")).text
            gauges = re.findall(
                r'standwatch_(?:model_out_of_budget|messages_waiting)\{.*"companion"\} (\d+)', metrics
            )
            return found["status"], found["checks"]["model"].partition(":")[0], *map(int, gauges)

        assert await health() == ("ok", "ok", 0, 0)
        show.write()
        await show.cycle()
        show.write(2)
        assert "the model is out of budget" in (await show.cycle())["result"]
        assert await health() == ("degraded", "out of budget until midnight UTC", 1, 2)
        show.board.delete("scs:log")
        show.rig.now += 86400
        assert await health() == ("ok", "ok", 0, 2)
    await show.cycle()
    assert show.read == show.written == await show.remembered()


@on_sqlite
async def test_a_message_past_its_age_goes_to_memory_alone(show):
    await show.serve(max_message_age="1m")
    show.write(2)
    show.vtuber.window_open = False
    run = await show.cycle(5)
    assert run["stages"]["observe"]["warnings"] == {
        "decide.llm": ["messages given up after 1m without the model: 2"]
    }
    assert await show.remembered() == show.written and not show.model.requests


@on_sqlite
async def test_chat_that_grew_old_before_it_was_read_goes_to_memory_alone(show):
    await show.serve(max_message_age="10m", memory={"enabled": False})
    old = json.dumps({"type": "event", "text": "yesterday", "t": show.rig.now - 86400})
    show.board.lpush("scs:log", *[old] * 600)
    show.add("event", "mira", "by another clock", at=12.5)
    assert (await show.cycle())["stages"]["observe"]["warnings"]["decide.llm"][0].endswith(": 600")
    assert [each["data"]["text"] for each in messages_in(show.model.requests[0])] == ["by another clock"]


@on_sqlite
async def test_under_another_name_it_does_not_wake_itself(show):
    await show.serve(name="luna")
    show.answer(lambda asked: "Done." if asked.results else call("publish", text="Busy"))
    show.write()
    await show.cycle(2)
    assert len(show.model.requests) == 2 and show.board.llen("scs:log") == 2


@on_sqlite
async def test_a_source_that_gave_messages_is_not_said_to_have_no_data(show):
    await show.serve()
    show.write()
    await show.cycle()
    assert show.read == show.written and '"board", "error"' not in show.model.requests[0].prompt


@on_sqlite
async def test_what_a_prompt_has_no_room_for_waits_for_the_next_cycle(show):
    await show.serve(max_result_chars=1000)
    show.write(30)
    counts = (await show.cycle())["report"]["messages"]
    assert 5 < counts["read"] == 30 - counts["waiting"] < 15
    show.add("event", "essayist", "long " * 5000)
    show.write()
    await show.cycle(5)
    assert show.read == show.written == await show.remembered()


@on_sqlite
async def test_messages_that_are_cut_out_to_fit_the_context_wait_too(show):
    too_long = Failure(400, "maximum context length exceeded", code="context_length_exceeded")
    (await show.serve()).answer(lambda asked: too_long if len(asked.prompt) > 6000 else "Noted.")
    show.write(60)
    assert 0 < (await show.cycle())["report"]["messages"]["read"] < 60
    await show.cycle(6)
    assert sorted(show.read) == sorted(show.written)


@on_sqlite
async def test_it_rests_while_the_vtuber_or_redis_is_down_and_then_catches_up(show, redis_server):
    (await show.serve()).answer(lambda asked: "Done." if asked.results else call("say", text="Hello"))
    show.write()
    with show.vtuber.stopped():
        assert "could not connect" in (await show.cycle())["result"]
    show.vtuber.window_open = False
    assert "no window is open" in (await show.cycle())["result"]
    show.vtuber.window_open = True
    with redis_server.stopped():
        run = await show.cycle()
    assert run["status"] == "failed" and "Redis cannot be reached" in run["result"]
    assert not show.model.requests and not show.vtuber.heard
    await show.cycle()
    assert show.read == show.written and len(show.vtuber.heard) == 1


@on_sqlite
async def test_a_log_that_is_made_anew_is_read_from_its_start_with_a_warning(show):
    await show.serve()
    show.write(3)
    await show.cycle()
    show.board.delete("scs:log")
    show.write(4, text="lol", actor="viewer")
    assert "trimmed or replaced" in (await show.cycle())["stages"]["observe"]["warnings"]["board"][0]
    show.write(2, text="lol", actor="viewer")
    await show.cycle(2)
    assert show.read == show.written


@on_sqlite
async def test_a_run_that_dies_while_the_model_thinks_is_taken_over_with_its_messages(show):
    hold = threading.Event()
    (await show.serve()).model.script(Reply("Never sent.", hold=hold))
    show.write(3)
    await show.rig.start()
    dying = asyncio.create_task(execute(*await leases.claim_due(show.rig.engine)))
    while not show.model.requests:
        await asyncio.sleep(0.01)
    dying.cancel()
    await asyncio.wait([dying])
    hold.set()
    show.answer(lambda asked: "Noted.")
    await show.rig.restart()
    await show.cycle(2)
    assert show.read == show.written == await show.remembered()


async def test_two_processes_read_each_message_once(show):
    await show.serve()
    other = Rig(show.rig.url, show.rig.folder, make_advisor=advisor_for)
    await other.engine.serve(show.rig.spec)
    both_have_read, fetches = asyncio.Barrier(2), []

    async def fetch(engine, spec, name, cursor):
        reading = await observe.fetch(engine, spec, name, cursor)
        fetches.append(name)
        if name == "board" and fetches.count(name) <= 2:
            await both_have_read.wait()
        return reading

    show.write(10)
    held = [await leases.claim(rig.engine, "companion", await show.rig.start()) for rig in (show.rig, other)]
    await asyncio.gather(*(observe.observe(work, fetch) for work in held))
    await asyncio.gather(*map(execute, held))
    await other.close()
    assert fetches.count("board") == 3 and len(show.model.requests) == 1
    assert show.read == show.written == await show.remembered()


@on_sqlite
async def test_the_same_words_are_not_spoken_again_and_the_model_is_told(show):
    lines = iter(["Hello, chat!", "hello  chat", "HELLO CHAT.", "Hello, chat!"])
    (await show.serve()).answer(lambda asked: "Done." if asked.results else call("say", text=next(lines)))
    outcomes = []
    for pause in (0, 0, 0, 600):
        show.write()
        show.rig.now += pause
        outcomes += [(*states(await show.cycle()), "repeats" in show.model.requests[-1].results[0])]
    assert outcomes == [("applied", False), ("blocked", True), ("blocked", True), ("applied", False)]
    assert len(show.vtuber.heard) == 2


@on_sqlite
async def test_the_model_is_told_of_a_repeat_within_one_run(show):
    (await show.serve()).model.script(call("say", text="Hi, all!"), call("say", text="hi all"), "Done.")
    show.write()
    assert sorted(states(await show.cycle())) == ["applied", "blocked"]
    assert ["repeats" in each for each in show.model.requests[-1].results] == [False, True]


@on_sqlite
async def test_speech_answers_only_those_whom_it_names(show):
    (await show.serve()).answer(lambda asked: "Done." if asked.results else call("chat_activity"))
    for name in ("mira", "tom", "ana", "さくら", "kai"):
        show.write(actor=name)
    await show.cycle()
    show.add("speech", "vtuber", "Thanks, Mira! Tomorrow, bananas. さくらさんとKaiさん、ありがとう")
    show.write(actor="lee")
    await show.cycle()
    waiting = json.loads(show.model.requests[-1].results[0])["waiting"]
    assert [each["from"] for each in waiting] == ["tom", "ana", "lee"]
    assert "5 unanswered" in (await show.memories("tools"))[0]


@on_sqlite
async def test_a_tools_result_wakes_the_model_once_and_is_remembered(show, write_tool):
    write_tool("roll", "def run(context): return {'message': 'a natural 20'}", metadata="")
    (await show.serve(tools_dir="tools")).answer(lambda asked: "Done." if asked.results else call("roll"))
    show.write()
    await show.cycle(5)
    assert len(show.model.requests) == 4  # it rolled again for the result, and that one waits for a viewer
    [result] = messages_in(show.model.requests[-1])
    assert (result["labels"], result["data"]["state"]) == ({"tool": "roll"}, "applied")
    assert "a natural 20" in result["data"]["text"] and "a natural 20" in (await show.memories("outcome"))[0]


@on_sqlite
async def test_messages_crowd_out_no_other_memory(show):
    await show.serve(memory={"keep": 5, "similar": 1})
    await memory_of(show.rig.spec, show.rig.store, show.rig.engine.clients).add("No spoilers.")
    show.write(text="my puppy is hurt")
    show.write(3)
    await show.cycle()
    show.write(text="puppy")
    recalled = (await show.cycle())["report"]["memories"]
    assert sorted(each["kind"] for each in recalled) == ["message", "note", "report"]
    assert "my puppy is hurt" in show.model.requests[-1].prompt
    show.write(20)
    await show.cycle()
    assert await show.memories("note") == ["No spoilers."] and await show.remembered() == show.written[-5:]


@on_sqlite
async def test_a_rule_sees_a_message_once_and_its_approval_outlasts_the_log(show):
    rule = {"name": "raid", "source": "board", "condition": 'name == "directive"', "action": "thank"}
    thank = {"type": "vtuber.say", "text": "${{ data.text }}"}
    spec = {"agent": {"name": "host"}, "decide": {"rules": [rule]}, "act": {"actions": {"thank": thank}}}
    await show.rig.serve(spec | {"observe": {"sources": {"board": {"type": "scb", "follow": True}}}})
    show.add("directive", "planner", "Thank the raiders.")
    run = await show.cycle()
    show.board.delete("scs:log")
    assert states(await show.cycle()) == []
    assert states(await show.rig.decide(run)) == ["applied"] and len(show.vtuber.heard) == 1


@on_sqlite
async def test_unknown_names_are_faults(show):
    with pytest.raises(
        SpecError, match=r'(?s)(?=.*unknown polled source "bord")(?=.*"sya" is not in may_propose)'
    ):
        await show.serve(needs=["bord"], no_repeats={"sya": "1m"})
