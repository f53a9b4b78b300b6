"""Reads, and the writers through which every change is committed.

A write holds a lock: SQLite's own, or on PostgreSQL its agent's (`store.locks`). So a guard check and the write
that follows it are one transaction. Writes that queue up share a commit.
"""

import asyncio
import contextlib
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import sqlalchemy as sa
import structlog

from standwatch.spec import secrets
from standwatch.store import locks, migrate
from standwatch.store.batches import Batches, Write
from standwatch.store.commits import Commit, kill_if_asked
from standwatch.store.connections import Files, StoreUnavailable, connect
from standwatch.store.transaction import Tx

__all__ = ["Store", "StoreUnavailable", "connect"]

T = TypeVar("T")
_POSTGRES_WRITERS = 4
log = structlog.get_logger()


class Store:
    """Safe to use from any thread and any event loop."""

    def __init__(self, url: str, clock: Callable[[], float] = time.time) -> None:
        self.clock = clock
        self.database = connect(url)
        self.postgres = self.database.dialect.name == "postgresql"
        self.listeners: list[Callable[[Tx], None]] = []
        """Called on a writer's thread after each commit."""
        self.fault_point: Callable[[str], None] = kill_if_asked
        self.damage: str | None = None
        """Set once a damaged page has been met. Statements that do not touch it may still work."""
        self._readers = ThreadPoolExecutor(4, "store-read")
        self._closed = False
        self._files: Files | None = None
        path = Path(self.database.url.database or "").absolute()
        self.was_emptied = not self.postgres and path.is_file() and path.stat().st_size == 0
        with self._transaction([None]) as tx:
            migrate.upgrade(tx.connection)
        if not self.postgres:
            self._files = Files(path)
        self._queues = [Batches() for _ in range(_POSTGRES_WRITERS if self.postgres else 1)]
        self._places: dict[str | None, int] = {}
        self._writers = [
            threading.Thread(target=self._write_forever, args=[each], name="store-write", daemon=True)
            for each in self._queues
        ]
        for writer in self._writers:
            writer.start()

    async def read(self, work: Callable[[Tx], T]) -> T:
        """Run `work` on one consistent snapshot."""
        return await asyncio.wrap_future(self._readers.submit(self.read_now, work))

    def read_now(self, work: Callable[[Tx], T]) -> T:
        with self._transaction() as tx:
            return work(tx)

    async def read_log(self, table: sa.Table, work: Callable[[Tx, int], T]) -> tuple[T, bool]:
        """For a reader that goes on from a row's number: `work` is given the highest that it may read.

        Also says whether there are rows beyond, which must wait for a commit that is under way.
        """
        complete = taken = 2**63 - 1
        if self.postgres:
            complete, taken = await self.read(lambda tx: locks.complete_up_to(tx.connection, table))
        return await self.read(lambda tx: work(tx, complete)), complete < taken

    async def write(
        self, name: Commit, work: Callable[[Tx], T], agent: str | None = None, proposal: str | None = None
    ) -> T:
        """Run `work` and return once it is committed. It may be run twice, so it must touch only the `Tx`.

        With `agent`, it may change only that agent's rows, and other agents' writes go on meanwhile.
        `proposal` is the id of one that it will load. Those of one commit are loaded together.
        """
        return await asyncio.wrap_future(self.submit(name, work, agent, proposal))

    def submit(
        self, name: Commit, work: Callable[[Tx], T], agent: str | None = None, proposal: str | None = None
    ) -> Future[T]:
        if self._closed:
            raise StoreUnavailable("the store is closed")
        done: Future[T] = Future()
        done.set_running_or_notify_cancel()  # a caller that stops waiting does not take its write back
        place = self._places.setdefault(agent, len(self._places) % len(self._queues))
        self._queues[place].put(Write(name, work, agent, proposal, done))
        return done

    def close(self) -> None:
        self._closed = True
        for each in self._queues:
            each.close()
        deadline = time.monotonic() + 10
        for writer in self._writers:
            writer.join(max(deadline - time.monotonic(), 0))
        self._readers.shutdown(wait=False, cancel_futures=True)
        self.database.dispose()
        if self._files:
            self._files.close()

    @contextlib.contextmanager
    def _transaction(self, agents: Collection[str | None] = ()) -> Iterator[Tx]:
        """It writes for these agents. With none, it only reads."""
        try:
            if self._files:
                self._files.check()
            with self.database.connect() as connection:
                if not self.postgres:
                    connection.exec_driver_sql("BEGIN IMMEDIATE" if agents else "BEGIN")
                elif agents:
                    locks.take(connection, agents)
                else:
                    connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
                yield Tx(connection, self.clock())
                connection.commit()
        except sa.exc.DBAPIError as error:
            damaged = type(error.orig) is sqlite3.DatabaseError
            down = isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError | sa.exc.InternalError)
            if not (down or damaged or error.connection_invalidated):
                raise
            cause = str(error.orig).strip().splitlines()[0].removeprefix("connection failed: ")
            if damaged or getattr(error.orig, "sqlstate", None) in ("XX001", "XX002"):
                self.damage = f"the database is damaged: {cause}. Stop Standwatch and restore a backup"
            raise StoreUnavailable(secrets.mask(f"the database is unavailable: {cause}")) from error
        except sa.exc.TimeoutError as error:
            raise StoreUnavailable("the database is too slow to answer") from error

    def _write_forever(self, batches: Batches) -> None:
        for writes in batches:
            self._commit(writes)

    def _commit(self, writes: list[Write]) -> None:
        """A write that raises aborts the transaction, so the batch is halved until that write is alone in it."""
        names = {write.name for write in writes}
        committed = False
        try:
            with self._transaction({write.agent for write in writes}) as tx:
                tx.expected = {write.proposal for write in writes if write.proposal}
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
