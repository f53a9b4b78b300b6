"""Shared httpx clients, each lent to one request at a time.

httpx's own pool polls every connection for every request, so with many at once it costs more than the requests.
"""

import contextlib
import ssl
from collections.abc import Iterator
from http.cookiejar import CookieJar

import httpx

# A write on a connection that the server has just closed has an unknown outcome: expire them early.
_POOL = httpx.Limits(max_keepalive_connections=4, keepalive_expiry=1.0)


class _NoCookies(CookieJar):
    def extract_cookies(self, response: object, request: object) -> None:
        """The client is shared, so it keeps none."""


class Lanes:
    def __init__(self, tls: ssl.SSLContext, socket: str | None) -> None:
        self._tls, self._socket = tls, socket
        self._all: list[httpx.AsyncClient] = []
        self._idle: list[httpx.AsyncClient] = []

    @contextlib.contextmanager
    def one(self) -> Iterator[httpx.AsyncClient]:
        client = self._idle.pop() if self._idle else self._connect()
        try:
            yield client
        finally:
            self._idle.append(client)

    async def aclose(self) -> None:
        for client in self._all:
            await client.aclose()

    def _connect(self) -> httpx.AsyncClient:
        direct = httpx.AsyncHTTPTransport(self._tls, uds=self._socket, limits=_POOL) if self._socket else None
        client = httpx.AsyncClient(
            verify=self._tls,
            limits=_POOL,
            transport=direct,
            mounts=dict.fromkeys(("all://localhost", "all://127.0.0.1", "all://[::1]")),  # never by proxy
            headers={"user-agent": "standwatch", "accept-encoding": "gzip"},
            cookies=_NoCookies(),
        )
        self._all.append(client)
        return client
