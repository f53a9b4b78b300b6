"""Brings the database up to this version's schema, inside the caller's write transaction."""

from pathlib import Path

import sqlalchemy as sa

VERSION_TABLE = "standwatch_alembic_version"
_FOLDER = Path(__file__).with_name("migrations")


class NewerDatabase(Exception):
    pass


def revisions() -> list[str]:
    """Oldest first. A migration's file is named after its revision."""
    return sorted(path.name.partition("_")[0] for path in (_FOLDER / "versions").glob("[0-9]*.py"))


def current(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return None
    return connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()


def upgrade(connection: sa.Connection, to: str | None = None) -> None:
    known, found = revisions(), current(connection)
    if found is not None and found not in known:
        raise NewerDatabase(
            f"the database was written by a newer Standwatch (schema {found}; this one knows {known[-1]}). "
            "It was left as it is. Upgrade Standwatch, or restore a backup"
        )
    if found == (to or known[-1]):
        return
    from alembic import command, config  # slow to import, and seldom needed

    if connection.dialect.name == "postgresql":  # reading the migrations may take a while
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '5min'")
    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    command.upgrade(settings, to or "head")
