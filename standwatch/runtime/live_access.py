"""Keeps a process's directory current: on its own reload, and on that of any process on the same database."""

import asyncio
import threading
import uuid
from collections.abc import Callable

import structlog

from standwatch.engine.engine import Engine
from standwatch.model import Json
from standwatch.people import access_review
from standwatch.people.directory import Directory
from standwatch.runtime.settings import Settings
from standwatch.spec.faults import SpecError
from standwatch.store import specs
from standwatch.store.commits import Commit
from standwatch.store.database import StoreUnavailable
from standwatch.store.transaction import Tx

FOLLOW_EVERY = 2.0
_LAST_RELOAD = ("access", "reloaded")
log = structlog.get_logger()


class LiveAccess:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.directory = Directory(settings.tokens, settings.access)
        self.listeners: list[Callable[[Directory], None]] = []
        """Each is given a new directory, on a thread of its own."""
        self._audited = self.directory.file
        self._followed: Json = None
        self._reading = threading.Lock()

    async def reload(self, engine: Engine, by: str) -> dict[str, list[str]]:
        """Gives the changes as `access`, and `warnings`. After a SpecError the old file still holds.

        The new one holds before anything is written, so that a person can be removed while the database is down.
        """
        if self._settings.access is None:
            return {}
        directory = await self._read(engine, by)
        changes = access_review.changes(self._audited, directory.file)
        reload = {"id": uuid.uuid4().hex, "by": by, "changes": changes}

        def record(tx: Tx) -> None:
            _audit(tx, by, changes)
            tx.put(*_LAST_RELOAD, reload)

        try:
            await engine.store.write(Commit.CONTROL, record)
        except StoreUnavailable as error:
            raise StoreUnavailable(
                f"{error}. The access file took effect in this process alone, so reload again once that is back"
            ) from None
        self._audited, self._followed = directory.file, reload
        return {"access": changes, "warnings": await self.warn(engine)}

    async def follow(self, engine: Engine) -> None:
        """Read this process's file if another has reloaded. Only changes that it did not find are audited again."""
        reload = await engine.store.read(lambda tx: tx.get(*_LAST_RELOAD))
        if reload in (None, self._followed):
            return
        try:
            directory = await self._read(engine, reload["by"])
        except SpecError:
            self._followed = reload
            return
        changes = access_review.changes(self._audited, directory.file)
        if own := [each for each in changes if each not in reload["changes"]]:
            await engine.store.write(Commit.CONTROL, lambda tx: _audit(tx, reload["by"], own))
        self._audited, self._followed = directory.file, reload

    async def warn(self, engine: Engine) -> list[str]:
        found = access_review.warnings(self.directory, await engine.store.read(specs.agents))
        found += access_review.unmet_terms(self.directory, engine.agents.values())
        found += access_review.lack_of_proposers(self.directory, engine.agents.values())
        for warning in found:
            log.warning(warning)
        return found

    async def _read(self, engine: Engine, by: str) -> Directory:
        try:
            return await asyncio.to_thread(self._replace)
        except SpecError as error:
            reason = str(error)
            log.error("the edited access file was refused; the old one still holds", error=reason)
            await engine.store.write(
                Commit.CONTROL, lambda tx: tx.audit(by, "reload_refused", agent=None, reason=reason)
            )
            raise

    def _replace(self) -> Directory:
        with self._reading:
            directory = self.directory = Directory(self._settings.tokens, self._settings.access)
            for listener in self.listeners:
                listener(directory)
            return directory


def _audit(tx: Tx, by: str, changes: list[str]) -> None:
    if changes:
        tx.audit(by, "access_changed", agent=None, diff="\n".join(changes))
