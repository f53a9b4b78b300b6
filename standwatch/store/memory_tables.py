"""The tables of memories and the inbox. The text index and pgvector's table differ by dialect, and are plain SQL."""

import sqlalchemy as sa

from standwatch.store.tables import Text, metadata

MESSAGE = "message"
"""The kind of the memories that came through the inbox."""
_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

MEMORIES = sa.Table(
    "standwatch_memories",
    metadata,
    sa.Column("id", _SERIAL, primary_key=True, autoincrement=True),
    sa.Column("agent", Text, nullable=False),
    sa.Column("key", Text, nullable=False),
    sa.Column("kind", Text, nullable=False),
    sa.Column("text", Text, nullable=False),
    sa.Column("run_id", Text),
    sa.Column("ts", sa.Float, nullable=False),
    sa.Column("space", Text, nullable=False),  # which model's vector it has, and where; "" for none
    sa.Index("standwatch_memories_by_agent_id", "agent", "id"),
    sa.Index("standwatch_memories_by_agent_key", "agent", "key", unique=True),
    sa.Index("standwatch_memories_by_agent_space", "agent", "space"),
    sqlite_autoincrement=True,
)
VECTORS = sa.Table(
    "standwatch_memory_vectors",
    metadata,
    sa.Column("seq", _SERIAL, primary_key=True, autoincrement=True),
    sa.Column("memory", sa.BigInteger, nullable=False),
    sa.Column("agent", Text, nullable=False),
    sa.Column("space", Text, nullable=False),
    sa.Column("vector", sa.LargeBinary, nullable=False),  # little-endian float32
    sa.Index("standwatch_memory_vectors_by_memory", "memory"),
    sa.Index("standwatch_memory_vectors_by_agent_space_seq", "agent", "space", "seq"),
    sqlite_autoincrement=True,
)
INBOX = sa.Table(
    "standwatch_inbox",
    metadata,
    sa.Column("seq", _SERIAL, primary_key=True, autoincrement=True),
    sa.Column("agent", Text, nullable=False),
    sa.Column("source", Text, nullable=False),
    sa.Column("at", sa.Float, nullable=False),
    sa.Column("observation", sa.JSON, nullable=False),
    sa.Column("wakes", sa.Boolean, nullable=False),
    sa.Column("state", Text, nullable=False),
    sa.Column("failures", sa.Integer, nullable=False),
    sa.Index("standwatch_inbox_by_agent_state_seq", "agent", "state", "seq"),
    sqlite_autoincrement=True,
)
