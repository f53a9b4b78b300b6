"""Run by Alembic, on the connection that `store.migrate` hands it."""

from alembic import context

from standwatch.store.migrate import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
with context.begin_transaction():
    context.run_migrations()
