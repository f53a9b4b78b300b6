"""A backup is one SQLite file, whichever database it came from, and restores into either."""

import contextlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from standwatch.spec import secrets
from standwatch.store import copying, migrate
from standwatch.store.database import connect


class BackupError(Exception):
    """One line that says what is wrong. Nothing was changed."""


@dataclass(frozen=True)
class Manifest:
    taken: float
    rows: dict[str, int]


def write(url: str, path: Path) -> Manifest:
    """From one snapshot, without a lock and without migrating. The file appears only when it is whole."""
    database = connect(url)
    if database.dialect.name == "sqlite" and not Path(database.url.database or "").is_file():
        raise BackupError(
            f"there is no database at {database.url.database}. Set STANDWATCH_HOME or DATABASE_URL"
        )
    with (
        _explained("no backup was written"),
        tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as folder,
        contextlib.ExitStack() as cleanup,
    ):
        cleanup.callback(database.dispose)
        partial = Path(folder, "backup")
        partial.touch(mode=0o600)
        with database.connect() as source, _open(partial) as target:
            snapshot = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
            source.exec_driver_sql("BEGIN" if database.dialect.name == "sqlite" else snapshot)
            taken, revision = time.time(), migrate.current(source)
            if revision is None:
                raise BackupError("the database holds no Standwatch tables. Check DATABASE_URL")
            if revision not in migrate.revisions():
                raise BackupError("the database was written by a newer Standwatch. Back it up with that one")
            migrate.upgrade(target, revision)
            copying.copy(source, target)
            manifest = Manifest(taken, copying.counts(target))
            target.exec_driver_sql("CREATE TABLE backup (manifest TEXT)")
            target.exec_driver_sql("INSERT INTO backup VALUES (?)", (json.dumps(vars(manifest)),))
        partial.replace(path)
        _sync(path.parent)
    return manifest


@contextlib.contextmanager
def opened(path: Path) -> Iterator[tuple[sa.Connection, Manifest]]:
    """The backup, checked and at this version's schema. The file itself is only read."""
    with contextlib.ExitStack() as cleanup:
        with _explained(f"{path} cannot be restored"):
            copy = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="standwatch-")), "backup")
            shutil.copyfile(path, copy)
            source = cleanup.enter_context(_open(copy))
            if not sa.inspect(source).has_table("backup"):
                raise BackupError(f"{path} was not written by `standwatch backup`")
            if migrate.current(source) not in migrate.revisions():
                raise BackupError(f"{path} was written by a newer Standwatch. Restore it with that one")
            manifest = Manifest(
                **json.loads(source.exec_driver_sql("SELECT manifest FROM backup").scalar_one())
            )
            sound = source.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
            if not sound or copying.counts(source) != manifest.rows:
                raise BackupError(f"{path} is damaged")
            migrate.upgrade(source)
        yield source, manifest


def is_in_use(connection: sa.Connection) -> bool:
    """Whether the database holds anything that a restore would destroy."""
    return any(connection.execute(sa.select(table).limit(1)).first() for table in copying.tables(connection))


@contextlib.contextmanager
def _open(path: Path) -> Iterator[sa.Connection]:
    """One transaction, with no write-ahead log, so that the file is complete by itself."""
    options = {"isolation_level": None, "check_same_thread": False}
    database = sa.create_engine(sa.URL.create("sqlite", database=str(path)), connect_args=options)
    try:
        with database.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection
            connection.commit()
    finally:
        database.dispose()


@contextlib.contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        yield
    except sa.exc.DBAPIError as error:
        raise BackupError(secrets.mask(f"{what}: {str(error.orig).strip().splitlines()[0]}")) from error
    except OSError as error:
        raise BackupError(f"{what}: {error.strerror}") from error


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
