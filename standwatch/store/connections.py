"""Opens SQLite or PostgreSQL."""

import contextlib
import sqlite3
import threading
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from standwatch.spec import secrets
from standwatch.store.encoding import to_json


class StoreUnavailable(Exception):
    """The database cannot be reached, or cannot take a write. The message says why."""


class Files:
    """SQLite goes on writing to a database or a log that has been deleted, and a crash then loses all of that."""

    def __init__(self, path: Path) -> None:
        self._connection = sqlite3.connect(path, check_same_thread=False)
        self._connection.execute("PRAGMA schema_version")  # from now on SQLite itself does not remove the log
        self._inodes = {each: each.stat().st_ino for each in (path, Path(f"{path.resolve()}-wal"))}
        self._lock = threading.Lock()

    def check(self) -> None:
        for path, inode in self._inodes.items():
            with contextlib.suppress(OSError):
                if path.stat().st_ino == inode:
                    continue
            with self._lock, contextlib.suppress(sqlite3.Error):
                self._connection.execute("PRAGMA wal_checkpoint(FULL)")  # saves what only a deleted log holds
            raise StoreUnavailable(
                f"the database is unavailable: {path} was deleted or replaced while in use. Restart Standwatch"
            )

    def close(self) -> None:
        with self._lock:
            self._connection.close()


def connect(address: str) -> sa.Engine:
    secrets.register_url_password(address)
    try:
        url = sa.make_url(address)
    except (sa.exc.ArgumentError, ValueError):
        raise StoreUnavailable(
            "DATABASE_URL is not a URL like postgresql://user:password@host/name"
        ) from None
    options: dict[str, Any] = {"json_serializer": to_json, "hide_parameters": True, "pool_size": 6}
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
