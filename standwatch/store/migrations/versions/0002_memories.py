"""Memories, their vectors and their text index. `store.vectors` makes pgvector's table at first use."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "standwatch_memories",
        sa.Column("id", _SERIAL, primary_key=True, autoincrement=True),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=True),
        sa.Column("ts", sa.Float(), nullable=False),
        sa.Column("space", sa.Text(), nullable=False),
        sqlite_autoincrement=True,
    )
    for column in ("id", "key", "space"):
        name = f"standwatch_memories_by_agent_{column}"
        op.create_index(name, "standwatch_memories", ["agent", column], unique=column == "key")
    op.create_table(
        "standwatch_memory_vectors",
        sa.Column("seq", _SERIAL, primary_key=True, autoincrement=True),
        sa.Column("memory", sa.BigInteger(), nullable=False),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("space", sa.Text(), nullable=False),
        sa.Column("vector", sa.LargeBinary(), nullable=False),
        sqlite_autoincrement=True,
    )
    for columns in (["memory"], ["agent", "space", "seq"]):
        op.create_index(
            f"standwatch_memory_vectors_by_{'_'.join(columns)}", "standwatch_memory_vectors", columns
        )
    if op.get_bind().dialect.name == "postgresql":
        op.execute(
            "CREATE TABLE standwatch_memory_words (memory bigint PRIMARY KEY "
            "REFERENCES standwatch_memories ON DELETE CASCADE, words tsvector NOT NULL)"
        )
        op.execute(
            "CREATE INDEX standwatch_memory_words_by_words ON standwatch_memory_words USING gin (words)"
        )
    else:
        op.execute(
            "CREATE VIRTUAL TABLE standwatch_memory_words USING fts5(words, tokenize='porter unicode61')"
        )
