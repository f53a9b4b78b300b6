"""Copies every `standwatch_*` table between two databases of the same schema version, of either kind.

The tables are found by looking, so one that a later migration or a plug-in adds is copied too.
"""

import json
import warnings
from collections.abc import Callable, Collection
from typing import Any

import sqlalchemy as sa

from standwatch.store import migrate, words
from standwatch.store.database import Store
from standwatch.store.memory_tables import MEMORIES
from standwatch.store.session_tables import SESSIONS
from standwatch.store.tables import AUDIT
from standwatch.store.transaction import Tx

_AT_ONCE = 500
_TEXT_INDEX = "standwatch_memory_words"  # each database has its own kind, so it is built again
_PGVECTORS = "standwatch_memory_pgvectors"
_KINDS: tuple[tuple[type[Any], sa.types.TypeEngine[Any]], ...] = (
    (sa.JSON, sa.JSON()),
    (sa.Boolean, sa.Boolean()),
    (sa.Integer, sa.BigInteger()),
    (sa.Float, sa.Double()),
    (sa.LargeBinary, sa.LargeBinary()),
)


def tables(connection: sa.Connection) -> list[sa.Table]:
    """Each comes after those that it refers to."""

    def ours(name: str, _: object = None) -> bool:
        derived = name == migrate.VERSION_TABLE or name.startswith(_TEXT_INDEX)
        return name.startswith("standwatch_") and not derived

    found = sa.MetaData()
    with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):  # types that it does not know
        found.reflect(connection, only=ours)
    return [table for table in found.sorted_tables if ours(table.name)]


def counts(connection: sa.Connection) -> dict[str, int]:
    count = sa.select(sa.func.count())
    return {
        each.name: connection.execute(count.select_from(each)).scalar_one() for each in tables(connection)
    }


def copy(source: sa.Connection, target: sa.Connection, *, leaving: Collection[str] = ()) -> None:
    """Into empty tables. One that the target lacks is made, with its columns and its primary key."""
    present = {table.name for table in tables(target)}
    for table in tables(source):
        if table.name not in leaving:
            if table.name not in present:
                _plain(table).create(target)
            _copy_rows(table, source, target)


def replace_contents(source: sa.Connection, store: Store, target: sa.Connection) -> None:
    """`target` is a transaction of `store`. Its audit trail is only added to."""
    target.execute(sa.table(_TEXT_INDEX).delete())
    for table in reversed(tables(target)):
        if table.name != AUDIT.name:
            target.execute(table.delete())
    leaving = [AUDIT.name, SESSIONS.name]  # a session in the backup may have been ended since
    if sa.inspect(source).has_table(_PGVECTORS) and _has_pgvector(store, target):
        copy(source, target, leaving=leaving)
    else:
        copy(source, target, leaving=[*leaving, _PGVECTORS])
        embed_again = MEMORIES.update().where(MEMORIES.c.space.startswith("pgvector/"))
        target.execute(embed_again.values(space=""))
    _merge_audit(source, target)
    _index_memories(source, target)
    _advance_sequences(target)


def _merge_audit(source: sa.Connection, target: sa.Connection) -> None:
    entries = sa.select(*(each for each in AUDIT.c if each.name != "seq")).order_by(AUDIT.c.seq)
    entries = entries.execution_options(yield_per=_AT_ONCE)
    known = {hash(tuple(row)) for row in target.execute(entries)}
    if not known:
        return _copy_rows(AUDIT, source, target)
    for part in source.execute(entries).partitions():
        if new := [row._asdict() for row in part if hash(tuple(row)) not in known]:
            target.execute(AUDIT.insert(), new)


def _kind(column: sa.Column[Any]) -> sa.types.TypeEngine[Any]:
    return next((plain for kind, plain in _KINDS if isinstance(column.type, kind)), sa.Text())


def _plain(table: sa.Table) -> sa.Table:
    columns = (
        sa.Column(each.name, _kind(each), primary_key=each.primary_key, autoincrement=False)
        for each in table.c
    )
    return sa.Table(table.name, sa.MetaData(), *columns)


def _copy_rows(table: sa.Table, source: sa.Connection, target: sa.Connection) -> None:
    """Through columns without types, so that JSON is not parsed and PostgreSQL reads text as what it needs."""
    bare = sa.table(table.name, *(sa.column(each.name) for each in table.c))
    selected: list[sa.ColumnElement[Any]] = []
    fixes: dict[str, Callable[[Any], Any]] = {}
    for column in table.c:
        kind, value = _kind(column), bare.c[column.name]
        as_text = source.dialect.name == "postgresql" and isinstance(kind, sa.JSON | sa.Text)
        selected.append(sa.cast(value, sa.Text).label(column.name) if as_text else value)
        if isinstance(kind, sa.Boolean):
            fixes[column.name] = bool
        elif isinstance(kind, sa.JSON):  # SQLite stores a JSON number as a number
            fixes[column.name] = lambda stored: stored if isinstance(stored, str) else json.dumps(stored)
    query = sa.select(*selected).execution_options(yield_per=_AT_ONCE)
    with source.execute(query) as result:
        for part in result.mappings().partitions():
            rows = [dict(row) for row in part]
            for row in rows:
                row.update({name: fix(row[name]) for name, fix in fixes.items() if row[name] is not None})
            target.execute(bare.insert(), rows)


def _has_pgvector(store: Store, connection: sa.Connection) -> bool:
    """Makes its table, if the database can."""
    from standwatch.store.vectors import Pgvector, choose_index  # it loads NumPy

    return isinstance(choose_index(Tx(connection, 0), store, ""), Pgvector)


def _index_memories(source: sa.Connection, target: sa.Connection) -> None:
    query = sa.select(MEMORIES.c.id, MEMORIES.c.text).execution_options(yield_per=_AT_ONCE)
    with source.execute(query) as result:
        for part in result.partitions():
            words.add(Tx(target, 0), {row.id: row.text for row in part})


def _advance_sequences(connection: sa.Connection) -> None:
    """Never backwards: a socket may hold an event's number. SQLite sees to this by itself."""
    for table in tables(connection) if connection.dialect.name == "postgresql" else ():
        for column in table.primary_key:
            named = sa.select(sa.func.pg_get_serial_sequence(f'"{table.name}"', column.name))
            if sequence := connection.execute(named).scalar():
                highest = sa.func.greatest(sa.func.max(column), sa.func.nextval(sequence))
                connection.execute(sa.select(sa.func.setval(sequence, highest)))
