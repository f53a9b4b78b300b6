"""A long-running process's signals: SIGHUP reloads; SIGTERM and Ctrl-C drain, and a second one ends it at once."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Callable

import structlog

from standwatch.runtime.service import Service
from standwatch.spec.faults import SpecError
from standwatch.store.database import StoreUnavailable

log = structlog.get_logger()
_STOPS = (signal.SIGINT, signal.SIGTERM)


async def until_stopped(service: Service, on_ready: Callable[[], None]) -> None:
    """Returns once a signal has come and the changes under way have finished. Signals are taken in till then."""
    loop, stop, hangup = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()

    def on_stop(*_: object) -> None:
        for each in _STOPS:
            signal.signal(each, lambda number, _frame: os._exit(128 + number))
        loop.call_soon_threadsafe(stop.set)

    async def announce_then_reload() -> None:
        while service.executor.problem and not hangup.is_set():
            await asyncio.sleep(0.05)
        on_ready()
        while await hangup.wait():
            hangup.clear()
            with contextlib.suppress(SpecError, StoreUnavailable):
                await service.reload("SIGHUP")

    for number in _STOPS:
        signal.signal(number, on_stop)
    signal.signal(signal.SIGHUP, lambda *_: loop.call_soon_threadsafe(hangup.set))
    attending = asyncio.create_task(announce_then_reload())
    while not stop.is_set():  # a signal that another thread caught does not wake this loop
        await asyncio.sleep(0.1)
    attending.cancel()
    log.info("stopping; changes under way are finished first")
    await asyncio.wrap_future(service.drain())
