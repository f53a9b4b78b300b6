"""Runs code that may never return on a daemon thread. A pool would lose a thread to it, and block the exit."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def detached(work: Callable[[], T], name: str) -> Future[T]:
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()  # so that one waiter's time-out cannot cancel it for the others

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)
        except BaseException as error:  # a SystemExit would stop the event loop that waits
            future.set_exception(RuntimeError(f"it raised {error!r}"))

    threading.Thread(target=run, name=name, daemon=True).start()
    return future


async def result(future: Future[T], timeout: float | None = None) -> T:
    if future.done():
        return future.result()
    return await asyncio.wait_for(asyncio.wrap_future(future), timeout)
