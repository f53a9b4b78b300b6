"""The source `sql`: the rows of one query, on a connection that cannot write."""

import asyncio
import sqlite3
import time
from collections.abc import Mapping
from datetime import date, timedelta
from datetime import time as time_of_day
from decimal import Decimal
from typing import Any, Self

import sqlalchemy as sa
from pydantic import Field, field_validator, model_validator

from standwatch.fields import Config, Fixed
from standwatch.model import Json, Observation
from standwatch.plugin import Permanent, Source, Transient
from standwatch.spec import limits
from standwatch.spec.jsonvalues import as_labels, as_number, as_text, clean

_READS = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}


class SqlConfig(Config):
    url: Fixed
    """`postgresql://user:password@host/database`, or `sqlite:///file.db` from the spec's folder."""
    query: Fixed = Field(min_length=1)
    """One SELECT. `:name` stands for a parameter; write `\\:` for a colon before a word."""
    parameters: dict[str, bool | int | float | Fixed | None] = Field(default_factory=dict)
    """Values that are bound to the query, never pasted into it."""
    value: Fixed | None = None
    """The column that gives `value`. Left out, the one named `value`, or the only one that is no label."""
    labels: list[Fixed] | None = None
    """The columns that tell one row from another. Left out, `id` and every text column."""
    lists: bool = False
    """True if the query lists problems, so that a row's absence means it has gone. Else it means no data."""
    max_rows: int = Field(default=10_000, ge=1)
    """More rows than this is a failed read."""

    @field_validator("url")
    @classmethod
    def _is_supported(cls, url: str) -> str:
        try:
            backend = sa.make_url(url).get_backend_name()
        except (sa.exc.ArgumentError, ValueError):
            backend = ""
        if backend not in ("postgres", "postgresql", "sqlite"):
            raise ValueError("must be a URL that starts with postgresql:// or sqlite:///")
        return url

    @model_validator(mode="after")
    def _binds_all(self) -> Self:
        if missing := sa.text(self.query).compile().params.keys() - self.parameters.keys():
            raise ValueError(f'the query uses :{min(missing)}, which is not under "parameters"')
        return self


class SqlSource(Source[SqlConfig]):
    """One observation for each row, from SQLite or PostgreSQL. The whole row is `data`.

    The query runs read-only. On PostgreSQL, also give it a role that may only read: a function can have
    effects outside the transaction.
    """

    @property
    def lists(self) -> bool:
        return self.config.lists

    async def observe(self) -> list[Observation]:
        url = sa.make_url(self.config.url)
        make = self._sqlite if url.get_backend_name() == "sqlite" else self._postgresql
        engine = self.context.clients.get(
            ("sql", url, self.context.folder, self.context.timeout), lambda: make(url)
        )
        try:
            return await asyncio.to_thread(self._rows, engine)
        except sa.exc.DBAPIError as error:
            said = " ".join(str(error.orig).split())
            if isinstance(error.orig, sqlite3.Error):
                said = {"not authorized": "it may only read", "interrupted": "timed out"}.get(said, said)
                passing = "locked" in said or said == "timed out"
            else:
                passing = isinstance(error, sa.exc.OperationalError)
            raise (Transient if passing else Permanent)(f"the query failed: {said}") from None

    def _rows(self, engine: sa.Engine) -> list[Observation]:
        config, observations, size = self.config, [], 0
        with engine.connect() as connection:
            if engine.name == "postgresql":
                connection.exec_driver_sql("SET TRANSACTION READ ONLY")
                connection.exec_driver_sql(
                    f"SET LOCAL statement_timeout = {int(self.context.timeout * 900) + 1}"
                )
            # A server-side cursor bounds memory, and takes a single query: no "COMMIT; DELETE …".
            options = {"stream_results": True}
            result = connection.execute(sa.text(config.query), config.parameters, execution_options=options)
            if not result.returns_rows:
                raise Permanent("the query must be a SELECT")
            self._check_columns(list(result.keys()))
            for row in result.mappings():
                observations.append(self._observation(dict(row)))
                size += len(as_text(observations[-1].data))
                if len(observations) > config.max_rows:
                    raise Permanent(
                        f"the query gives more than {config.max_rows} rows. Narrow it, or raise max_rows"
                    )
                if size > limits.REPLY_BYTES:
                    raise Permanent(f"the query gives more than {limits.REPLY_BYTES >> 20} MiB")
        return observations

    def _check_columns(self, columns: list[str]) -> None:
        for name in filter(None, [self.config.value, *(self.config.labels or ())]):
            if name not in columns:
                raise Permanent(f'the query has no column "{name}". It has: {", ".join(columns)}')
        if twice := [name for name in columns if columns.count(name) > 1]:
            raise Permanent(f'the query has two columns named "{twice[0]}". Rename one with AS')

    def _observation(self, row: Mapping[str, Any]) -> Observation:
        data = clean({name: _plain(cell) for name, cell in row.items()})
        column, labels = self.config.value or "value", self.config.labels
        if labels is None:
            labels = [
                name
                for name, cell in row.items()
                if name != column and (name == "id" or isinstance(cell, str))
            ]
        if column not in row and len(others := [name for name in row if name not in labels]) == 1:
            column = others[0]
        return Observation(
            name=self.context.name,
            labels=as_labels({name: data[name] for name in labels}),
            value=as_number(data.get(column)),
            data=data,
        )

    def _postgresql(self, url: sa.URL) -> sa.Engine:
        # Behind PgBouncer, a prepared statement would stay in a session that other clients use.
        arguments = {"connect_timeout": max(2, int(self.context.timeout / 2)), "prepare_threshold": None}
        return sa.create_engine(
            url.set(drivername="postgresql+psycopg"), poolclass=sa.NullPool, connect_args=arguments
        )

    def _sqlite(self, url: sa.URL) -> sa.Engine:
        path, timeout = (self.context.folder / (url.database or "")).resolve(), self.context.timeout * 0.9

        def connect() -> sqlite3.Connection:
            if not path.is_file():
                raise Permanent(f"there is no SQLite database at {path}")
            deadline = time.monotonic() + timeout
            connection = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=timeout)
            connection.set_authorizer(_only_reads)
            connection.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
            return connection

        return sa.create_engine("sqlite://", creator=connect, poolclass=sa.NullPool)


def _only_reads(operation: int, name: str | None, argument: str | None, *_: str | None) -> int:
    """mode=ro alone would let ATTACH and VACUUM INTO write other files."""
    asks_setting = operation == sqlite3.SQLITE_PRAGMA and argument is None
    declares_table = operation == sqlite3.SQLITE_UPDATE and name == "sqlite_master"  # as json_each() does
    return sqlite3.SQLITE_OK if operation in _READS or asks_setting or declares_table else sqlite3.SQLITE_DENY


def _plain(cell: Any) -> Json:
    if isinstance(cell, Decimal):
        return int(cell) if cell.is_finite() and cell == cell.to_integral_value() else float(cell)
    if isinstance(cell, date | time_of_day):
        return cell.isoformat()
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if isinstance(cell, bytes | memoryview):
        return cell.hex()
    return [_plain(item) for item in cell] if isinstance(cell, list) else cell
