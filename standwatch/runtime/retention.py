"""Runs retention every few minutes, on whichever process first finds it due."""

import asyncio
from collections import Counter

import structlog

from standwatch.chat import transcripts
from standwatch.chat.tables import CHATS
from standwatch.store import retention
from standwatch.store.commits import Commit
from standwatch.store.database import Store
from standwatch.store.transaction import Tx

_EVERY = 600
_CHATS_AT_ONCE = 10
log = structlog.get_logger()


async def prune(store: Store, keep: float) -> Counter[str]:
    """Gives the number of rows deleted from each table."""
    deleted, cutoff = await retention.prune(store, keep), store.clock() - keep
    while count := await store.write(Commit.UPKEEP, lambda tx: transcripts.prune(tx, cutoff, _CHATS_AT_ONCE)):
        deleted[CHATS.name] += count
    return deleted


async def prune_when_due(store: Store, keep: float) -> None:
    """One look, after a pause in which the other processes of a new stack record what their guards need."""
    every = min(keep, _EVERY)

    def take_turn(tx: Tx) -> bool:
        due = not 0 <= tx.now - (tx.get("retention", "last") or 0) < every
        if due:
            tx.put("retention", "last", tx.now)
        return due

    await asyncio.sleep(every / 4)
    if await store.write(Commit.UPKEEP, take_turn) and (deleted := await prune(store, keep)):
        log.info(
            "old records deleted", **{name.removeprefix("standwatch_"): n for name, n in deleted.items()}
        )
