"""The action type `test.journal`: its target can tell whether a change landed."""

from importlib.metadata import EntryPoint

import httpx

from standwatch import plugin
from standwatch.fields import Config
from standwatch.model import Plan, Receipt


class JournalConfig(Config):
    url: str
    pod: str


class Journal(plugin.Action[JournalConfig]):
    def target(self):
        return f"journal/{self.config.pod}"

    async def plan(self):
        return Plan("write", change="do", undo="undo")

    async def apply(self, change, key):
        await self.context.state.update("last", lambda _: key)
        await self._http().post(
            f"{self.config.url}/journal/{change}", json={"pod": self.config.pod, "key": key}
        )
        return Receipt()

    async def lookup(self, change, key):
        return (await self._http().get(f"{self.config.url}/landed/{key}")).is_success

    def _http(self):
        return self.context.clients.get("journal", lambda: httpx.AsyncClient(verify=False, trust_env=False))


def register(name="test.journal", value=f"{__name__}:Journal"):
    plugin.installed("action")[name] = EntryPoint(name, value, "standwatch.actions")
