"""A rig and its API on a thread of their own, for a browser: Playwright keeps the test's thread to itself."""

import asyncio
import contextlib

from anyio.from_thread import start_blocking_portal

from standwatch.runtime.wiring import advisor_for
from tests.console.api import serve_api
from tests.harness.rig import Rig


class Site:
    """What the browser decides is carried out at once. The clock moves only by `rig.wait`."""

    def __init__(self, portal, rig, api, turn):
        self._portal, self._turn = portal, turn
        self.rig, self.http, self.url = rig, api.http, f"{api.origin}/console"

    def do(self, work):
        """Awaits a call of the rig or of `http`, and then all that follows from it."""

        async def in_turn():
            async with self._turn:
                result = await work
                await self.rig.settle()
            return result

        return self._portal.call(in_turn)


@contextlib.contextmanager
def run_site(url, folder, tokens=""):
    @contextlib.asynccontextmanager
    async def serving():
        rig, turn, ended = Rig(url, folder, make_advisor=advisor_for), asyncio.Lock(), asyncio.Event()

        async def keep_settling():
            while not ended.is_set():
                async with turn:
                    await rig.settle()
                await asyncio.sleep(0.1)

        async with serve_api(rig, tokens) as api:
            settling = asyncio.create_task(keep_settling())
            try:
                yield rig, api, turn
            finally:
                ended.set()
                await settling
        await rig.close()

    with start_blocking_portal() as portal, portal.wrap_async_context_manager(serving()) as parts:
        yield Site(portal, *parts)
