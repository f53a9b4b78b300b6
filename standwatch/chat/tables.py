"""The tables of chat sessions. `chat.transcripts.Session` explains the columns."""

import sqlalchemy as sa

from standwatch.store.tables import Text, metadata

CHATS = sa.Table(
    "standwatch_chats",
    metadata,
    sa.Column("id", Text, primary_key=True),
    sa.Column("agent", Text, nullable=False),
    sa.Column("owner", Text, nullable=False),
    sa.Column("title", Text, nullable=False),
    sa.Column("created", sa.Float, nullable=False),
    sa.Column("updated", sa.Float, nullable=False),
    sa.Column("last", sa.Integer, nullable=False),
    sa.Column("waiting", sa.JSON, nullable=False),
    sa.Column("turn", sa.Integer),
    sa.Column("question", sa.Integer),
    sa.Column("holder", Text),
    sa.Column("lease", sa.Float),
    sa.Column("cancel", sa.Boolean, nullable=False),
    sa.Column("draft", sa.JSON(none_as_null=True)),
    sa.Index("standwatch_chats_by_owner_updated", "owner", "updated"),
)
ENTRIES = sa.Table(
    "standwatch_chat_entries",
    metadata,
    sa.Column("chat", Text, primary_key=True),
    sa.Column("seq", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("turn", sa.Integer, nullable=False),
    sa.Column("key", Text),  # the client's own id for a message
    sa.Column("entry", sa.JSON, nullable=False),
    sa.Index("standwatch_chat_entries_by_chat_turn_seq", "chat", "turn", "seq"),
)
