import asyncio
import itertools
import sys
import time

import pytest

from standwatch.background import Agent
from standwatch.plugin import PluginError, Refused
from standwatch.spec.faults import SpecError
from standwatch.spec.loader import loads
from standwatch.watchers.sandbox import Sandbox
from tests.markets.shared import running, until


class Counter(Agent):
    async def run(self):
        self.memory["runs"] = self.memory.get("runs", 0) + 1
        await self.emit("counted", value=self.memory["runs"], id=self.memory.get("id"))


async def finish(path, *agents, **options):
    sandbox = Sandbox(path, backoff=0.01, **options)
    for agent in agents:
        sandbox.add(agent)
    await sandbox.run()
    return await sandbox.findings()


async def test_memory_and_findings_outlive_the_sandbox(tmp_path):
    for _ in range(3):
        found = await finish(tmp_path / "db", Counter())
    assert [(f.seq, f.body["value"], f.body["labels"]) for f in found] == [
        (n, n, {"agent": "Counter"}) for n in (1, 2, 3)
    ]


async def test_memory_is_saved_while_an_agent_runs_and_when_it_is_stopped(tmp_path):
    class Idle(Agent):
        async def run(self):
            self.memory["early"] = True
            try:
                await asyncio.Event().wait()
            finally:
                self.memory["late"] = True

    async with running(tmp_path / "db", Idle()):
        await until(lambda: (tmp_path / "db").exists() and b"early" in (tmp_path / "db").read_bytes())
    assert await Sandbox(tmp_path / "db").context.state.get("agents:memory:Idle") == {
        "early": True,
        "late": True,
    }


async def leak_a_cancellation():
    task = asyncio.create_task(asyncio.sleep(9))
    task.cancel()
    await task


async def exit_the_process():
    sys.exit(1)


async def divide_by_zero():
    return 1 / 0


async def fail_in_a_task_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(divide_by_zero())
        await asyncio.Event().wait()


async def fail_while_a_task_group_waits():
    async with asyncio.TaskGroup() as group:
        group.create_task(divide_by_zero())


@pytest.mark.parametrize(
    "crash",
    [
        divide_by_zero,
        exit_the_process,
        leak_a_cancellation,
        fail_in_a_task_group,
        fail_while_a_task_group_waits,
    ],
)
async def test_a_crash_restarts_that_agent_with_back_off_and_no_other(tmp_path, crash):
    class Shaky(Agent):
        async def run(self):
            self.memory.setdefault("starts", []).append(time.monotonic())
            if len(self.memory["starts"]) < 5:
                await crash()

    class Steady(Agent):
        async def run(self):
            self.memory["starts"] = self.memory.get("starts", 0) + 1
            await until(lambda: len(shaky.memory.get("starts", ())) == 5, timeout=20)

    shaky, steady = Shaky(), Steady()
    await asyncio.wait_for(finish(tmp_path / "db", shaky, steady), 15)
    pauses = [after - before for before, after in itertools.pairwise(shaky.memory["starts"])]
    assert all(pause >= 0.009 * 2**n for n, pause in enumerate(pauses))
    assert steady.memory == {"starts": 1}


async def test_a_child_gets_a_copy_of_memory_and_keeps_its_own(tmp_path):
    class Parent(Agent):
        async def run(self):
            self.memory.setdefault("runs", 10)
            self.child = await self.spawn(Counter(), "child")
            assert await self.spawn(Counter(), "child") is self.child

    for runs in (11, 12):
        found = await finish(tmp_path / "db", parent := Parent())
        assert (parent.memory, parent.child.memory) == ({"runs": 10}, {"runs": runs})
    assert found[-1].agent == "Parent/child"


@pytest.mark.parametrize(("limit", "agents"), [({"max_depth": 2}, 7), ({"max_agents": 4}, 4)])
async def test_spawning_stops_at_the_limits(tmp_path, limit, agents):
    started, refusals = [], []

    class Breeder(Agent):
        async def run(self):
            for name in "ab":
                try:
                    await self.spawn(Breeder(), name)
                except Refused as refusal:
                    refusals.append(str(refusal))
            started.append(self.name)
            await asyncio.Event().wait()

    async with running(tmp_path / "db", Breeder(), **limit):
        await until(lambda: len(refusals) == agents + 1)
    assert len(started) == agents
    assert all(next(iter(limit)) in refusal for refusal in refusals)


async def test_agents_share_their_clients_which_close_at_the_end(tmp_path):
    class Client:
        closed = False

        def close(self):
            self.closed = True

    class User(Agent):
        async def run(self):
            self.client = self.context.clients.get("shared", Client)

    sandbox = Sandbox(tmp_path / "db")
    one, other = sandbox.add(User(), "one"), sandbox.add(User(), "other")
    with pytest.raises(PluginError, match='already an agent named "one"'):
        sandbox.add(User(), "one")
    await sandbox.run()
    assert one.client is other.client and one.client.closed


async def test_a_repeated_id_is_emitted_once(tmp_path):
    for _ in range(2):
        agent = Counter()
        agent.memory["id"] = "same"
        found = await finish(tmp_path / "db", agent)
    assert len(found) == 1


@pytest.mark.parametrize(
    ("value", "message"), [({1}, "is a set"), ({1: 2}, "has the key 1"), (float("nan"), "is nan")]
)
async def test_memory_that_cannot_be_stored_is_named(tmp_path, value, message):
    class Careless(Agent):
        async def run(self):
            self.memory["x"] = value
            (self.outcome,) = await asyncio.gather(self.save(), return_exceptions=True)

    await finish(tmp_path / "db", agent := Careless())
    assert f"memory['x'] {message}" in str(agent.outcome)


AGENTS_FILE = """
from standwatch.background import Agent
from standwatch.fields import Config

class Keys(Config):
    level: int

class Watcher(Agent[Keys]):
    async def run(self): ...

class Blocking(Agent):
    def run(self): ...
"""


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ("{type: 'mine.py:Watcher', levle: 1}", 'Did you mean "level"'),
        ("{type: mine.py}", "name the class too"),
        ("{type: 'mine.py:Other'}", 'has no class "Other"'),
        ("{type: 'mine.py:Keys'}", "not a subclass"),
        ("{type: 'mine.py:Blocking'}", "async def run"),
        ("{type: 'gone.py:Watcher'}", "gone.py cannot be loaded"),
        ("{type: monitr}", 'Did you mean "monitor"'),
        ("{type: scraper, companies: [AAPL], user_agent: me}", "an organisation and an email"),
    ],
)
def test_a_faulty_agents_block_is_refused_at_load(tmp_path, block, message):
    (tmp_path / "mine.py").write_text(AGENTS_FILE)
    with pytest.raises(SpecError, match=message):
        loads(f"agent: {{name: a}}\nagents:\n  one: {block}", tmp_path)
