"""Text search over memories, with each database's own full-text index. Any of the query's words may match."""

import re
from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from standwatch.store.transaction import Tx

_MOST_WORDS = 32
_RANKED = 2000  # ranking reads each match, so only the newest are ranked
_COMMON = frozenset({"a", "an", "and", "are", "at", "be", "in", "is", "it", "of", "on", "the", "to", "was"})

_POSTGRES = sa.text(
    "SELECT memory, ts_rank(words, to_tsquery('english', :words)) AS score FROM ("
    "  SELECT memory, words FROM standwatch_memory_words JOIN standwatch_memories ON id = memory"
    "  WHERE words @@ to_tsquery('english', :words) AND agent = :agent ORDER BY memory DESC LIMIT :ranked"
    ") AS newest ORDER BY score DESC, memory DESC LIMIT :limit"
)
_SQLITE = sa.text(
    "SELECT memory, score FROM ("
    "  SELECT id AS memory, -bm25(standwatch_memory_words) AS score"
    "  FROM standwatch_memory_words CROSS JOIN standwatch_memories ON id = standwatch_memory_words.rowid"
    "  WHERE standwatch_memory_words MATCH :words AND agent = :agent"
    "  ORDER BY standwatch_memory_words.rowid DESC LIMIT :ranked"
    ") ORDER BY score DESC, memory DESC LIMIT :limit"
)


def add(tx: Tx, texts: Mapping[int, str]) -> None:
    row = "(memory, words) VALUES (:id, to_tsvector('english', :text))"
    if not _is_postgres(tx):
        row = "(rowid, words) VALUES (:id, :text)"
    rows = [{"id": memory, "text": " ".join(_words(text))} for memory, text in texts.items()]
    tx.execute(sa.text(f"INSERT INTO standwatch_memory_words {row}"), rows)


def remove(tx: Tx, ids: Sequence[int]) -> None:
    if not _is_postgres(tx):  # where a foreign key does it
        table = sa.table("standwatch_memory_words", sa.column("rowid"))
        tx.execute(table.delete().where(table.c.rowid.in_(ids)))


def matching(tx: Tx, agent: str, query: str, limit: int) -> dict[int, float]:
    """Memories' ids with their ranks. Only letters and digits reach the query's syntax."""
    words = [word for word in dict.fromkeys(_words(query)) if word not in _COMMON][:_MOST_WORDS]
    if not words:
        return {}
    if _is_postgres(tx):
        # A plan made without the words cannot tell a rare one from one that is in every memory.
        tx.execute(sa.text("SET LOCAL plan_cache_mode = force_custom_plan"))
        statement, either = _POSTGRES, " | ".join(words)
    else:
        statement, either = _SQLITE, " OR ".join(f'"{word}"' for word in words)
    rows = tx.execute(statement, {"words": either, "agent": agent, "ranked": _RANKED, "limit": limit})
    return {row.memory: row.score for row in rows}


def _words(text: str) -> list[str]:
    """Split here, since PostgreSQL would keep `shop/web` as one word."""
    return re.findall(r"[^\W_]{1,100}", text.lower())


def _is_postgres(tx: Tx) -> bool:
    return tx.connection.dialect.name == "postgresql"
