"""Tells other processes, through Redis, that there are new events. Every process announces; the API listens.

An announcement has no content. The events are read from the store, so a lost announcement only delays them.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING

import structlog

from standwatch.engine.loops import Wakeup
from standwatch.spec import secrets
from standwatch.store.database import Store
from standwatch.store.transaction import Tx

if TYPE_CHECKING:
    from redis.asyncio import Redis

CHANNEL = "standwatch:events"
_RETRY_SECONDS = 2
log = structlog.get_logger()


@contextlib.contextmanager
def woken_by_events(store: Store) -> Iterator[Wakeup]:
    """A wake-up on the running loop, set by each commit of this process that holds an event."""
    wakeup = Wakeup(asyncio.get_running_loop())

    def on_commit(tx: Tx) -> None:
        if tx.events:
            wakeup.set()

    store.listeners.append(on_commit)
    try:
        yield wakeup
    finally:  # a new list, since the writer's thread may be going through the old one
        store.listeners = [each for each in store.listeners if each is not on_commit]


async def announce(store: Store, redis_url: str) -> None:
    """Runs until it is cancelled. Commits that come while one is being announced share the next message."""
    with woken_by_events(store) as wakeup:

        async def publish(client: "Redis") -> None:
            while True:
                await client.publish(CHANNEL, b"")
                await wakeup.wait(60)

        await _through_outages(redis_url, publish)


async def listen(redis_url: str, on_news: Callable[[], None]) -> None:
    """Runs until it is cancelled."""

    async def subscribe(client: "Redis") -> None:
        async with client.pubsub() as channel:
            await channel.subscribe(CHANNEL)
            while True:
                if await channel.get_message(timeout=5):
                    on_news()

    await _through_outages(redis_url, subscribe)


async def _through_outages(url: str, work: Callable[["Redis"], Awaitable[None]]) -> None:
    from redis import RedisError  # imported here, since it costs 7 MB
    from redis.asyncio import Redis

    warned = False
    while True:
        try:
            client = Redis.from_url(
                url, socket_connect_timeout=5, socket_timeout=10, health_check_interval=30
            )
            async with client:
                await client.ping()
                warned = False
                await work(client)
        except (RedisError, OSError, ValueError) as error:
            if not warned:
                cause = secrets.mask(str(error))
                log.warning("without Redis, other processes' live events come a little later", error=cause)
            warned = True
        await asyncio.sleep(_RETRY_SECONDS)
