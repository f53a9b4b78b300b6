"""A `State` in one SQLite file, for a sandbox that runs from a script, where there is no store."""

import asyncio
import json
import os
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from standwatch.model import Json


class FileState:
    def __init__(self, path: str | Path) -> None:
        self._path = Path(path)

    async def get(self, key: str) -> Json:
        return await asyncio.to_thread(self._transact, key, None)

    async def update(self, key: str, change: Callable[[Json], Json]) -> Json:
        return await asyncio.to_thread(self._transact, key, change)

    def _transact(self, key: str, change: Callable[[Json], Json] | None) -> Json:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if not self._path.exists():
            os.close(os.open(self._path, os.O_CREAT, 0o600))
        with closing(sqlite3.connect(self._path, timeout=30)) as db, db:
            db.execute("BEGIN IMMEDIATE")
            db.execute("CREATE TABLE IF NOT EXISTS state (key TEXT PRIMARY KEY, value TEXT NOT NULL)")
            row = db.execute("SELECT value FROM state WHERE key = ?", (key,)).fetchone()
            value = json.loads(row[0]) if row else None
            if change:
                value = change(value)
                db.execute("INSERT OR REPLACE INTO state VALUES (?, ?)", (key, json.dumps(value)))
            return value
