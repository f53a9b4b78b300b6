"""Deletes memories with their vectors and their words. Unlike `store.memories`, it needs no NumPy."""

import sqlalchemy as sa

from standwatch.store import words
from standwatch.store.memory_tables import MEMORIES, VECTORS
from standwatch.store.transaction import Tx

_AT_ONCE = 1000  # every other write waits meanwhile


def forget_some(tx: Tx, chosen: sa.ColumnElement[bool]) -> int:
    """How many it deleted. Call it until that is 0."""
    if ids := tx.execute(sa.select(MEMORIES.c.id).where(chosen).limit(_AT_ONCE)).scalars().all():
        words.remove(tx, ids)
        tx.execute(VECTORS.delete().where(VECTORS.c.memory.in_(ids)))
        tx.execute(MEMORIES.delete().where(MEMORIES.c.id.in_(ids)))
    return len(ids)
