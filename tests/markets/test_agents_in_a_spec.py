import asyncio
import contextlib

from standwatch.watchers.serving import run_agents
from tests.harness.rig import states

AGENT = """
from standwatch.background import Agent

class Reporter(Agent):
    async def run(self):
        await self.emit("filing", id="the same filing")
        self.memory["starts"] = self.memory.get("starts", 0) + 1
        await self.save()
"""


async def test_memory_is_in_the_store_and_a_signal_sent_again_after_a_crash_starts_no_second_run(rig, target):
    (rig.folder / "mine.py").write_text(AGENT)
    await rig.serve(
        {
            "agent": {"name": "desk"},
            "agents": {"reporter": {"type": "mine.py:Reporter"}},
            "decide": {"rules": [{"name": "r", "condition": "true", "cooldown": "0s", "action": "post"}]},
            "act": {"actions": {"post": {"type": "http", "url": target.url}}},
        }
    )
    for starts in (1, 2):
        state = rig.engine.context(rig.spec, "").state
        agents = asyncio.create_task(run_agents(rig.engine, rig.spec))
        async with asyncio.timeout(60):
            while await state.get("agents:memory:reporter") != {"starts": starts}:
                await asyncio.sleep(0.01)
        agents.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await agents
        await state.update("agents:findings", lambda _: [])  # as if killed before the sandbox noted it
        await rig.wait(600)
        await rig.restart()
    assert states({"actions": await rig.actions()}) == ["awaiting_approval"]
    assert target.calls == []
