"""Signing in through the provider that the access file names now, and knowing whether it is up."""

import asyncio
import contextlib
import importlib
import secrets
import time
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

import structlog
from starlette.requests import HTTPConnection
from starlette.types import Scope

from standwatch.api.cookies import Attempt, Cookies
from standwatch.engine.loops import forever
from standwatch.people import claims, sessions
from standwatch.people.access import Caller
from standwatch.people.access_file import Oidc
from standwatch.people.claims import SignInRefused
from standwatch.people.sessions import Sessions
from standwatch.plugin import PluginError
from standwatch.runtime.service import Service
from standwatch.store.commits import Commit
from standwatch.store.session_tables import Session

if TYPE_CHECKING:
    from standwatch.adapters.oidc import Metadata, Provider

_CHECK_EVERY = 30
_FRESH_FOR = 1
"""Anyone can begin a sign-in. However many do, the provider is asked once in this many seconds."""
log = structlog.get_logger()


class SignIn:
    def __init__(self, service: Service) -> None:
        self._service = service
        self.url = (service.settings.public_url or service.engine.public_url).rstrip("/")
        self.cookies = Cookies(self.url)
        self._checked: tuple[Oidc, str] | None = None
        self._discovery: tuple[Oidc, asyncio.Task[Metadata | str]] | None = None
        self._discovered_at = 0.0

    @property
    def checks(self) -> dict[str, str]:
        """For the health route, which must not wait for the provider: "ok", or what was wrong when it was asked."""
        if self._checked and self._checked[0] == self._service.directory.file.oidc:
            return {"sign-in": self._checked[1]}
        return {}

    @property
    def sessions(self) -> Sessions | None:
        """None without `oidc`."""
        directory = self._service.directory
        return Sessions(directory, directory.file.oidc) if directory.file.oidc else None

    async def session(self, scope: Scope) -> tuple[Session, Caller] | None:
        if not ((known := self.sessions) and (secret := self.cookies.session(HTTPConnection(scope)))):
            return None
        found = await self._service.engine.store.read(lambda tx: known.find(tx, secret))
        return (found, known.caller(found)) if found else None

    async def begin(self, oidc: Oidc, attempt: Attempt, prompt: str | None) -> str:
        """Where to send the browser. Raises PluginError."""
        metadata = await self._metadata(oidc)
        state, nonce, verifier = map(attempt.derived, ("state", "nonce", "verifier"))
        return await self._provider(oidc).authorization_url(
            metadata, state=state, nonce=nonce, verifier=verifier, prompt=prompt
        )

    async def finish(self, known: Sessions, attempt: Attempt, code: str, *, replacing: str | None) -> str:
        """The new session's secret. Raises PluginError or SignInRefused."""
        store, oidc, secret = self._service.engine.store, known.oidc, secrets.token_urlsafe(32)
        metadata, provider = await self._metadata(oidc), self._provider(oidc)
        token, access_token = await provider.redeem(
            metadata, code, nonce=attempt.derived("nonce"), verifier=attempt.derived("verifier")
        )
        complete = claims.are_complete(oidc, token)
        userinfo = {} if complete else await provider.userinfo(metadata, access_token, token["sub"])
        try:
            who = claims.identity(oidc, token, userinfo)
            await store.write(
                Commit.CONTROL, lambda tx: known.start(tx, secret, who, attempt.state, replacing)
            )
        except (
            SignInRefused
        ) as refusal:  # only of someone whom the provider knows, so strangers write nothing
            subject, reason = str(token["sub"])[:255], str(refusal)
            await store.write(
                Commit.CONTROL,
                lambda tx: tx.audit(
                    "standwatch", "sign_in_refused", agent=None, subject=subject, reason=reason
                ),
            )
            raise
        return secret

    @contextlib.asynccontextmanager
    async def watching(self, _: object) -> AsyncIterator[None]:
        """The app's lifespan."""
        task = asyncio.create_task(forever("the watch on the sign-in provider", self._watch, 1))
        try:
            yield
        finally:
            task.cancel()
            if self._discovery:
                self._discovery[1].cancel()

    async def _watch(self) -> None:
        """Lasts as long as `oidc` stays the same."""
        oidc = self._service.directory.file.oidc
        await self._service.engine.store.write(Commit.UPKEEP, lambda tx: sessions.end_outdated(tx, oidc))
        while self._service.directory.file.oidc == oidc:
            if oidc:
                self._discover_if_older(oidc, _CHECK_EVERY)
            await asyncio.sleep(0.25)

    async def _metadata(self, oidc: Oidc) -> "Metadata":
        found = await asyncio.shield(self._discover_if_older(oidc, _FRESH_FOR))
        if isinstance(found, str):
            raise PluginError(found)
        return found

    def _discover_if_older(self, oidc: Oidc, seconds: float) -> "asyncio.Task[Metadata | str]":
        if self._discovery and self._discovery[0] == oidc:
            task = self._discovery[1]
            if not task.done() or time.monotonic() - self._discovered_at < seconds:
                return task
        self._discovery = oidc, asyncio.create_task(self._discover(oidc))
        return self._discovery[1]

    async def _discover(self, oidc: Oidc) -> "Metadata | str":
        """The provider's configuration, or what is wrong."""
        found: Metadata | str
        try:
            # On this loop the import would stall intake.
            await asyncio.to_thread(importlib.import_module, "standwatch.adapters.oidc")
            found = await self._provider(oidc).discover()
        except PluginError as error:
            found = str(error)
            if found != self.checks.get("sign-in"):
                log.warning("nobody can sign in through the provider", error=found)
        finally:
            self._discovered_at = time.monotonic()
        if self._service.directory.file.oidc == oidc:
            self._checked = oidc, found if isinstance(found, str) else "ok"
        return found

    def _provider(self, oidc: Oidc) -> "Provider":
        from standwatch.adapters.oidc import Provider

        return Provider(
            oidc.issuer,
            oidc.client_id,
            oidc.client_secret,
            oidc.scopes,
            f"{self.url}/auth/callback",
            oidc.ca_file,
            oidc.timeout,
        )
