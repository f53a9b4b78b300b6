"""Admits or refuses every request and socket, before any route sees it, by what its route declares."""

import base64
import binascii
import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from urllib.parse import parse_qs

from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from standwatch.api import refusals
from standwatch.api.errors import problem
from standwatch.api.permissions import Need, Needs
from standwatch.api.sign_in import SignIn
from standwatch.api.sockets import REFUSED, Sockets
from standwatch.intake import receiving
from standwatch.people import access
from standwatch.people.access import Caller, Grant
from standwatch.runtime.service import Service
from standwatch.spec import limits
from standwatch.store.database import StoreUnavailable

SUBPROTOCOL = "standwatch"
"""A browser cannot set a socket's headers, so it offers this and `bearer.<base64url of the token>`."""
SIGNER = Caller("signer", (Grant("sender"),), authenticated=False)
"""Has a signature and no token. The route admits or refuses it, once it has the body."""

_API = ("/agent/", "/auth/", "/health/", "/api/", "/metrics/", "/mcp/")
_NEEDS_TOKEN = "this needs a valid token, as `Authorization: Bearer TOKEN`"
_OTHER_WAYS = ". A sender's token may also be the password of HTTP Basic, or `?token=` in the URL"


async def identify(service: Service, sign_in: SignIn, scope: Scope) -> Caller | None:
    """Who made this request. It is asked again and again for an open socket, and may raise StoreUnavailable."""
    if service.directory.is_open:
        return access.LOCAL_USER
    if token := _token(scope):
        return service.directory.by_token(token)
    signed_in = await sign_in.session(scope)
    return signed_in[1] if signed_in else None


class Auth:
    def __init__(self, app: ASGIApp, service: Service, routes: Sequence[BaseRoute], sockets: Sockets) -> None:
        self._app, self._service, self._needs, self._sockets = app, service, Needs(routes), sockets

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        # The router would redirect, to an address without the proxy's TLS, and many senders do not follow.
        if scope["path"].endswith("/") and scope["path"].removeprefix(scope.get("root_path", "")).startswith(
            _API
        ):
            scope["path"] = scope["path"].rstrip("/")
        need, version = self._needs.of(scope), self._sockets.version
        refusal = await self._admit(scope, need)
        if scope["type"] == "websocket":
            if refusal is None:
                await self._sockets.serve(self._app, scope, receive, send, version)
            else:
                await send({"type": "websocket.close", "code": REFUSED})
        elif refusal is None:
            await self._app(scope, receive, send)
        else:
            refusals.count(need, refusal[0])
            reply = problem(*refusal)
            if refusal[0] == 401 and need and need.webhook:
                # Amazon SNS and Google Cloud send their password only after this challenge.
                reply.raw_headers.insert(0, (b"www-authenticate", b'Basic realm="standwatch"'))
            await reply(scope, receive, send)

    async def _admit(self, scope: Scope, need: Need | None) -> tuple[int, str] | None:
        service, headers = self._service, {name: value.decode("latin-1") for name, value in scope["headers"]}
        host, origin = headers.get(b"host", ""), headers.get(b"origin")
        if reason := access.reason_to_refuse(
            host, origin, local_only=service.directory.is_open, public_url=service.settings.public_url
        ):
            return 403, reason
        if need is None:
            return 403, "this route declares no permission, so nobody may use it"
        try:
            caller = await self._sockets.identify(scope)
        except StoreUnavailable as error:
            if need.level != "nothing":
                return 503, str(error)
            caller = None
        if caller is None and need.webhook:
            caller = self._sender(headers, scope)
        scope.setdefault("state", {})["caller"] = caller
        if caller is None:
            return None if need.level == "nothing" else (401, _NEEDS_TOKEN + _OTHER_WAYS * need.webhook)
        return (403, reason) if (reason := need.reason_to_refuse(caller)) else None

    def _sender(self, headers: Mapping[bytes, str], scope: Scope) -> Caller | None:
        """For a service that cannot send a bearer token. URLs get stored, so only a sender's is taken from one."""
        for token in _tokens_of_a_url(headers.get(b"authorization", ""), scope["query_string"]):
            caller = self._service.directory.by_token(token)
            if caller and caller.may_for_some("submit") and not caller.may_for_some("control"):
                return replace(caller, grants=tuple(each for each in caller.grants if each.role == "sender"))
        length = headers.get(b"content-length", "")
        bounded = length.isdecimal() and int(length[:20]) <= limits.SIGNED_BODY_BYTES
        names = receiving.signature_headers(self._service.engine.agents.values())
        signed = any(name.encode() in headers for name in names)
        return SIGNER if signed and bounded and b"transfer-encoding" not in headers else None


def _tokens_of_a_url(authorization: str, query: bytes) -> Iterator[str]:
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            yield base64.b64decode(credentials).decode().partition(":")[2]
    # A token has no spaces, but one in Base64 may have a plus sign.
    yield from parse_qs(query.decode("latin-1").replace("+", "%2B")).get("token", ())[:1]


def _token(scope: Scope) -> str:
    authorization: bytes = dict(scope["headers"]).get(b"authorization", b"")
    scheme, _, token = authorization.decode("latin-1").partition(" ")
    if scheme.lower() == "bearer":
        return token.strip()
    for offered in scope.get("subprotocols", ()):
        if offered.startswith("bearer."):
            try:
                return base64.urlsafe_b64decode(offered.removeprefix("bearer.") + "==").decode()
            except (binascii.Error, ValueError):
                break
    return ""
