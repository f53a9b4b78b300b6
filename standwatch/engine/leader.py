"""Work that one process at a time must do, such as an agent's background agents."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any

from standwatch.engine.engine import Engine
from standwatch.engine.leases import holder_is_dead
from standwatch.store.commits import Commit
from standwatch.store.database import StoreUnavailable
from standwatch.store.transaction import Tx


async def while_leader(engine: Engine, name: str, job: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Wait for the lease called `name`, then run `job` until it fails or the lease is lost."""
    seconds = engine.lease_seconds

    def take(tx: Tx) -> bool:
        held = tx.get("leader", name)
        if (
            held
            and held["holder"] != engine.holder
            and held["until"] > tx.now
            and not holder_is_dead(engine, held["holder"])
        ):
            return False
        tx.put("leader", name, {"holder": engine.holder, "until": tx.now + seconds})
        return True

    def give_up(tx: Tx) -> None:
        if (tx.get("leader", name) or {}).get("holder") == engine.holder:
            tx.put("leader", name, None)

    while not await engine.store.write(Commit.UPKEEP, take):
        await asyncio.sleep(seconds / 4)
    task, renewed = asyncio.create_task(job()), time.monotonic()
    try:
        while not (task.done() and task.exception()):  # a job that has finished is not started elsewhere
            await asyncio.sleep(seconds / 4)
            try:
                if not await asyncio.wait_for(engine.store.write(Commit.UPKEEP, take), seconds / 4):
                    return
                renewed = time.monotonic()
            except (StoreUnavailable, TimeoutError):
                if time.monotonic() - renewed > seconds / 2:  # stop before another process may start
                    return
        task.result()
    finally:
        task.cancel()
        await asyncio.wait([task], timeout=3)
        engine.store.submit(Commit.UPKEEP, give_up)
