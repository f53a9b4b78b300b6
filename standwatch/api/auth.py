"""Admits or refuses every request and socket, before any route sees it. What is not listed needs an approver."""

import base64
import binascii
from collections.abc import Mapping

from starlette.types import ASGIApp, Receive, Scope, Send

from standwatch.api.errors import problem
from standwatch.people import access
from standwatch.people.access import Caller

SUBPROTOCOL = "standwatch"
"""A browser cannot set a socket's headers, so it offers this and `bearer.<base64url of the token>`."""

_OPEN = ("/", "/health", "/api/health", "/health/live", "/health/intake", "/console", "/docs", "/favicon.ico")
_OPEN_FOLDERS = ("/console/", "/docs/static/")
_SUBMITS = ("/agent/run", "/agent/signals")
_READS_BY_POST = ("/agent/explain",)


class Auth:
    def __init__(self, app: ASGIApp, callers: Mapping[str, Caller], public_url: str | None) -> None:
        self._app, self._callers, self._public_url = app, callers, public_url

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._admit(scope)
        if refusal is None:
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            await problem(*refusal)(scope, receive, send)

    def _admit(self, scope: Scope) -> tuple[int, str] | None:
        headers = {name: value.decode("latin-1") for name, value in scope["headers"]}
        host, origin = headers.get(b"host", ""), headers.get(b"origin")
        if reason := access.reason_to_refuse(
            host, origin, local_only=not self._callers, public_url=self._public_url
        ):
            return 403, reason
        caller: Caller | None = access.LOCAL_USER
        if self._callers:
            caller = self._callers.get(access.fingerprint(_token(headers.get(b"authorization", ""), scope)))
        scope.setdefault("state", {})["caller"] = caller
        path, method = scope["path"], scope.get("method", "SOCKET")
        if method in ("GET", "HEAD") and (path in _OPEN or path.startswith(_OPEN_FOLDERS)):
            return None
        if caller is None:
            return 401, "this needs a valid token, as `Authorization: Bearer TOKEN`"
        if caller.role == "sender" and not (method == "POST" and path in _SUBMITS):
            return 403, f"{caller.name} is a sender, who may only submit signals"
        reads = method in ("GET", "HEAD") or path in (_READS_BY_POST if method == "POST" else ("/ws/agent",))
        if caller.role == "viewer" and not reads:
            return 403, f"{caller.name} is a viewer, who may only read"
        return None


def _token(authorization: str, scope: Scope) -> str:
    scheme, _, token = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return token.strip()
    for offered in scope.get("subprotocols", ()):
        if offered.startswith("bearer."):
            try:
                return base64.urlsafe_b64decode(offered.removeprefix("bearer.") + "==").decode()
            except (binascii.Error, ValueError):
                break
    return ""
