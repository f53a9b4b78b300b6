"""PostgreSQL's advisory locks: which writers exclude each other, and how far the logs can be read.

A write for one agent shares the global lock and holds the agent's own. Any other write holds the global lock
alone. Every lock ends with its transaction, so PgBouncer can stand in between.

Writers of different agents commit in any order, so a row of a log can appear after one with a higher number. A
writer therefore also holds a lock whose key is the last number taken before it began. No row can still appear
at or below the lowest such key.
"""

import zlib
from collections.abc import Collection, Iterable

import sqlalchemy as sa

from standwatch.store.tables import AUDIT, EVENTS

_GLOBAL = 0x5357_4154_4348
_AGENTS, _TARGETS = 0x5357_0001, 0x5357_0002
# It ends the transaction of a process that froze while it held a lock.
_TIME_OUT = "set_config('idle_in_transaction_session_timeout', '10s', true)"
_TRY_TARGETS = sa.text(
    f"SELECT key FROM unnest(CAST(:keys AS int[])) AS key WHERE NOT pg_try_advisory_xact_lock({_TARGETS}, key)"
)


def take(connection: sa.Connection, agents: Collection[str | None]) -> None:
    """In one round trip, and in one order, so that two writers cannot wait for each other."""
    if None in agents:
        calls = [f"pg_advisory_xact_lock({_GLOBAL})"]
    else:
        calls = [f"pg_advisory_xact_lock_shared({_GLOBAL})"]
        calls += [f"pg_advisory_xact_lock({_AGENTS}, {key})" for key in sorted(_keys(filter(None, agents)))]
        calls += [f"pg_advisory_xact_lock_shared({_base(log)} + {_last(log)})" for log in (EVENTS, AUDIT)]
    connection.exec_driver_sql(f"SELECT {_TIME_OUT}, {', '.join(calls)}")


def targets_held_by_others(connection: sa.Connection, targets: Collection[str]) -> set[str]:
    """Takes the locks of the rest. Agents can share a target, and their own locks do not cover that."""
    keys = _keys(targets)
    held = set(connection.execute(_TRY_TARGETS, {"keys": keys}).scalars())
    return {target for target, key in zip(targets, keys, strict=True) if key in held}


def complete_up_to(connection: sa.Connection, log: sa.Table) -> tuple[int, int]:
    """The number up to which no further row can appear, and the last that was taken.

    It holds for a snapshot that is taken after this call.
    """
    taken: int = connection.exec_driver_sql(f"SELECT {_last(log)}").scalar_one()
    lowest = connection.exec_driver_sql(f"""
        SELECT min(number) FROM (
            SELECT (classid::bigint << 32) + objid::bigint - {_base(log)} AS number FROM pg_locks
            WHERE locktype = 'advisory' AND objsubid = 1 AND classid::bigint >> 16 = {_base(log)} >> 48
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
        ) AS writers""").scalar()
    return taken if lowest is None else min(taken, lowest), taken


def _keys(names: Iterable[str]) -> list[int]:
    return [zlib.crc32(name.encode(errors="replace")) >> 1 for name in names]


def _last(log: sa.Table) -> str:
    return f"(SELECT last_value - (NOT is_called)::int FROM {log.name}_seq_seq)"


def _base(log: sa.Table) -> str:
    """The top 16 bits of a key tell the logs apart, and the other 48 hold the number."""
    return f"((mod('{log.name}'::regclass::oid::bigint, 32749) + 1) << 48)"
