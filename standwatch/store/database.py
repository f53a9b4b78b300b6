"""Connections, and the one writer through which every change is committed.

Writers take one lock: SQLite's own, or an advisory lock on PostgreSQL. So a guard check and the write that
follows it are one transaction, and events are numbered in commit order, which PostgreSQL's sequences alone
do not give. Writes that queue up share a commit.
"""

import asyncio
import contextlib
import json
import queue
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import sqlalchemy as sa
import structlog

from standwatch.spec import secrets
from standwatch.store import migrate
from standwatch.store.commits import Commit, kill_if_asked
from standwatch.store.transaction import Tx

T = TypeVar("T")
_WRITE_LOCK = 0x5357_4154_4348
_BATCH = 500
_LINGER = 0.003
log = structlog.get_logger()


class StoreUnavailable(Exception):
    """The database cannot be reached, or cannot take a write. The message says why."""


@dataclass
class _Write:
    name: Commit
    work: Callable[[Tx], Any]
    done: Future[Any]


class Store:
    """Safe to use from any thread and any event loop."""

    def __init__(self, url: str, clock: Callable[[], float] = time.time) -> None:
        self.clock = clock
        self.database = connect(url)
        self.postgres = self.database.dialect.name == "postgresql"
        self.listeners: list[Callable[[Tx], None]] = []
        """Called on the writer's thread after each commit."""
        self.fault_point: Callable[[str], None] = kill_if_asked
        self._writes: queue.SimpleQueue[_Write | None] = queue.SimpleQueue()
        self._readers = ThreadPoolExecutor(4, "store-read")
        self._writer = threading.Thread(target=self._write_forever, name="store-write", daemon=True)
        self._closed = False
        with self._transaction(write=True) as tx:
            migrate.upgrade(tx.connection)
        self._writer.start()

    async def read(self, work: Callable[[Tx], T]) -> T:
        """Run `work` on one consistent snapshot."""
        return await asyncio.wrap_future(self._readers.submit(self.read_now, work))

    def read_now(self, work: Callable[[Tx], T]) -> T:
        with self._transaction(write=False) as tx:
            return work(tx)

    async def write(self, name: Commit, work: Callable[[Tx], T]) -> T:
        """Run `work` and return once it is committed. It may be run twice, so it must touch only the `Tx`."""
        return await asyncio.wrap_future(self.submit(name, work))

    def submit(self, name: Commit, work: Callable[[Tx], T]) -> Future[T]:
        if self._closed:
            raise StoreUnavailable("the store is closed")
        done: Future[T] = Future()
        done.set_running_or_notify_cancel()  # a caller that stops waiting does not take its write back
        self._writes.put(_Write(name, work, done))
        return done

    def close(self) -> None:
        self._closed = True
        self._writes.put(None)
        self._writer.join(10)
        self._readers.shutdown(wait=False, cancel_futures=True)
        self.database.dispose()

    @contextlib.contextmanager
    def _transaction(self, *, write: bool) -> Iterator[Tx]:
        try:
            with self.database.connect() as connection:
                if not self.postgres:
                    connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
                elif write:
                    connection.exec_driver_sql(_TAKE_LOCK)
                else:
                    connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
                yield Tx(connection, self.clock())
                connection.commit()
        except sa.exc.DBAPIError as error:
            down = isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError | sa.exc.InternalError)
            if not (down or error.connection_invalidated or type(error.orig) is sqlite3.DatabaseError):
                raise
            cause = str(error.orig).strip().splitlines()[0].removeprefix("connection failed: ")
            raise StoreUnavailable(secrets.mask(f"the database is unavailable: {cause}")) from error
        except sa.exc.TimeoutError as error:
            raise StoreUnavailable("the database is too slow to answer") from error

    def _write_forever(self) -> None:
        crowded = False
        while True:
            batch = [self._writes.get()]
            if crowded:  # in a storm, a moment's wait lets many more share the commit
                time.sleep(_LINGER)
            while len(batch) < _BATCH and not self._writes.empty():
                batch.append(self._writes.get())
            if writes := [write for write in batch if write is not None]:
                self._commit(writes)
            if len(writes) < len(batch):
                return
            crowded = len(writes) + self._writes.qsize() > 2

    def _commit(self, writes: list[_Write]) -> None:
        """A write that raises aborts the transaction, so the batch is halved until that write is alone in it."""
        names = {write.name for write in writes}
        committed = False
        try:
            with self._transaction(write=True) as tx:
                results = [write.work(tx) for write in writes]
                tx.flush()
                names |= tx.reached
                for name in names:
                    self.fault_point(f"{name}:before")
            committed = True
            for name in names:
                self.fault_point(f"{name}:after")
        except BaseException as error:
            if committed or isinstance(error, StoreUnavailable) or len(writes) == 1:
                for write in writes:
                    write.done.set_exception(error)
            else:
                self._commit(writes[: len(writes) // 2])
                self._commit(writes[len(writes) // 2 :])
            return
        for listener in self.listeners:
            try:
                listener(tx)
            except Exception:
                log.exception("a commit listener failed")
        for write, result in zip(writes, results, strict=True):
            write.done.set_result(result)


# The time-out ends the transaction of a process that froze while it held the lock.
_TAKE_LOCK = (
    "SELECT set_config('idle_in_transaction_session_timeout', '10s', true), "
    f"pg_advisory_xact_lock({_WRITE_LOCK})"
)


def connect(address: str) -> sa.Engine:
    secrets.register_url_password(address)
    try:
        url = sa.make_url(address)
    except (sa.exc.ArgumentError, ValueError):
        raise StoreUnavailable(
            "DATABASE_URL is not a URL like postgresql://user:password@host/name"
        ) from None
    options: dict[str, Any] = {"json_serializer": _to_json, "hide_parameters": True, "pool_size": 6}
    if url.get_backend_name() in ("postgres", "postgresql"):
        defaults = {"connect_timeout": 5, "tcp_user_timeout": 15_000, "keepalives_idle": 10}
        arguments: dict[str, Any] = {key: value for key, value in defaults.items() if key not in url.query}
        # Nothing may outlive a transaction: PgBouncer in transaction mode gives the next one another session,
        # where psycopg's prepared statements are missing, or are another client's under the same names.
        arguments["prepare_threshold"] = None
        url = url.set(drivername="postgresql+psycopg")
        return sa.create_engine(url, connect_args=arguments, pool_pre_ping=True, **options)
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise StoreUnavailable("DATABASE_URL must start with postgresql://, or name a file with sqlite:///")
    arguments = {"timeout": 15, "isolation_level": None, "check_same_thread": False}
    database = sa.create_engine(url.set(drivername="sqlite"), connect_args=arguments, **options)
    sa.event.listen(database, "connect", _prepare_sqlite)
    return database


def _prepare_sqlite(connection: sqlite3.Connection, _record: Any) -> None:
    connection.execute("PRAGMA journal_mode=WAL")
    connection.execute("PRAGMA synchronous=FULL")  # an acknowledged signal outlives a power cut
    connection.execute("PRAGMA journal_size_limit=67108864")
    connection.create_function("unicode_lower", 1, str.lower)  # SQLite's `lower` knows only ASCII


_to_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=str).encode
