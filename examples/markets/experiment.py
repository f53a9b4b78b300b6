import asyncio

from standwatch.agents.sandbox import Sandbox
from standwatch.background import Agent


class Counter(Agent):
    async def run(self):
        self.memory["runs"] = self.memory.get("runs", 0) + 1
        await self.emit("counted", value=self.memory["runs"])


sandbox = Sandbox("sandbox.db", on_signal=lambda finding: print(finding.body))
sandbox.add(Counter())
asyncio.run(sandbox.run())
