"""Event loops on threads of their own, and what runs on them for the life of the process."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

import structlog

from standwatch.plugin import describe
from standwatch.store.database import StoreUnavailable

T = TypeVar("T")
log = structlog.get_logger()


class LoopThread:
    def __init__(self, name: str) -> None:
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, name=name, daemon=True)
        self._thread.start()

    def submit(self, job: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(job, self.loop)

    def stop(self, last: Callable[[], Awaitable[None]]) -> None:
        """Cancel what runs, give it a moment to clean up, then run `last`."""

        async def wind_down() -> None:
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            if tasks:
                await asyncio.wait(tasks, timeout=4)
            await last()

        with contextlib.suppress(Exception):
            self.submit(wind_down()).result(6)
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join(1)


class Wakeup:
    """An event that any thread can set, and that one event loop waits for."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop, self._event = loop, asyncio.Event()

    def set(self) -> None:
        if not self._event.is_set() and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._event.set)

    async def wait(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._event.wait()
        self._event.clear()


async def forever(name: str, step: Callable[[], Awaitable[object]], pause: float = 0) -> None:
    """Repeat `step` through any failure. An outage of the store is logged once a minute."""
    told = 0.0
    while True:
        try:
            await step()
        except StoreUnavailable as error:
            if time.time() - told > 60:
                told = time.time()
                log.warning(f"{name} waits for the database", error=str(error))
            await asyncio.sleep(0.5)
        except Exception:
            log.exception(f"{name} failed, and goes on")
            await asyncio.sleep(1)
        await asyncio.sleep(pause)


class Sweep:
    """Runs named jobs side by side, so that one slow source or service holds up no other."""

    def __init__(self) -> None:
        self._under_way: dict[str, asyncio.Task[None]] = {}

    async def finish(self) -> None:
        await asyncio.gather(*self._under_way.values(), return_exceptions=True)

    def cancel(self) -> None:
        for task in self._under_way.values():
            task.cancel()

    def _start(self, name: str, job: Coroutine[Any, Any, None]) -> None:
        def done(task: asyncio.Task[None]) -> None:
            del self._under_way[name]
            if not task.cancelled() and (error := task.exception()):
                log.warning("a sweep failed and will be tried again", error=describe(error))

        self._under_way[name] = asyncio.create_task(job)
        self._under_way[name].add_done_callback(done)
