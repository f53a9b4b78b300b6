"""The HTTP client of every adapter that talks to a web service.

Its main job is to sort failures: only a request that certainly had no effect is Transient or Permanent.
"""

import asyncio
import base64
import re
import ssl
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import httpx
from pydantic import Field, field_validator, model_validator

from standwatch.adapters.http.departure import Departure, Withheld
from standwatch.adapters.http.lanes import Lanes
from standwatch.fields import Config, Fixed, Headers, Secret, SpecPath
from standwatch.model import Json
from standwatch.plugin import Context, Permanent, PluginError, Transient, describe
from standwatch.policy import retry
from standwatch.spec import jsonvalues, limits, secrets

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]+")
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)
_REDIRECTS = 5
GATEWAY_ERRORS = frozenset({502, 503, 504, *range(520, 525)})
"""A proxy may send these after the service took the request: Envoy its 503, Cloudflare its 520 to 524."""


class OutcomeUnknown(PluginError):
    """The request may have been carried out."""


class HttpConfig(Config):
    """The keys that every HTTP service shares. A subclass adds `url`."""

    headers: Headers = Field(default_factory=dict)
    """Headers for every request. Their values are treated as secrets."""
    bearer_token: Secret | None = None
    """Sent as `Authorization: Bearer`."""
    username: Fixed | None = None
    """For basic authentication."""
    password: Secret | None = None
    """For basic authentication."""
    ca_file: SpecPath | None = None
    """A PEM file of the certificate authorities to trust, in place of the usual ones."""
    cert_file: SpecPath | None = None
    """A PEM client certificate, for a service that asks for one."""
    key_file: SpecPath | None = None
    """The client certificate's key, unless `cert_file` holds it."""

    @field_validator("headers")
    @classmethod
    def _names_are_tokens(cls, headers: dict[str, str]) -> dict[str, str]:
        for name in headers:
            if not _HEADER_NAME.fullmatch(name):
                raise ValueError(f'"{name}" is not a header name')
        return headers

    @model_validator(mode="after")
    def _one_kind_of_credential(self) -> Self:
        if self.bearer_token and (self.username or self.password):
            raise ValueError("give bearer_token, or username and password, but not both")
        return self


@dataclass(frozen=True, slots=True)
class Reply:
    request: str
    """The method and the URL without its query, for messages."""
    status: int
    headers: httpx.Headers
    body: bytes
    whole: bool = True
    """False if the body was cut at the limit, or broke off."""

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def text(self) -> str:
        return str(jsonvalues.clean(self.body.decode(errors="replace")))

    def json(self) -> Json:
        try:
            return jsonvalues.loads(self.body)
        except ValueError as error:
            raise PluginError(f"{self.request} did not answer with JSON: {error}") from None

    def excerpt(self, size: int) -> str:
        """The body's start, masked before the cut so that no half of a secret is left."""
        text = secrets.mask(self.body[: size + 4096].decode(errors="replace"))
        return str(jsonvalues.clean(text.encode()[:size].decode(errors="ignore")))

    def problem(self) -> str:
        """The status and the start of what the service said."""
        said = " ".join(self.excerpt(500).split())
        if 300 <= self.status < 400:
            said = f"it redirects to {self.headers.get('location', 'nowhere')}"
        status = f"{self.status} {httpx.codes.get_reason_phrase(self.status)}".strip()
        return f"{self.request} answered {status}" + (f": {said}" if said else "")

    def retry_after(self) -> float | None:
        return retry.retry_after(self.headers)

    def check_read(self) -> Self:
        if self.status in (408, 429) or self.status >= 500:
            raise Transient(self.problem(), self.retry_after())
        if not self.ok:
            raise Permanent(self.problem())
        return self

    def check_write(self) -> Self:
        asked = self.retry_after()
        if self.status == 429 or (self.status in GATEWAY_ERRORS and asked is not None):
            raise Transient(self.problem(), asked)
        if self.status in GATEWAY_ERRORS:
            raise OutcomeUnknown(self.problem())
        if not self.ok:
            raise Permanent(self.problem())
        return self


class Http:
    """Cheap to make.

    `options`: httpx's `params`, `json`, `data` or `content`; `headers`; `skip_body`; `follow_redirects`.
    """

    def __init__(self, config: HttpConfig, context: Context, socket: str | None = None) -> None:
        self._config = config
        self._context = context
        self._socket = socket

    async def read(self, url: str, method: str = "GET", *, check: bool = True, **options: Any) -> Reply:
        """A request without an effect. With `check=False`, a reply of any status is returned."""
        try:
            reply = await self._send(method, url, options, writes=False)
        except OutcomeUnknown as error:
            raise Transient(str(error)) from None
        if not reply.whole:
            raise Permanent(f"{reply.request} answered with more than {limits.REPLY_BYTES >> 20} MiB")
        return reply.check_read() if check else reply

    async def write(
        self, url: str, method: str = "POST", *, check: bool = True, announce: bool = False, **options: Any
    ) -> Reply:
        """A request with an effect. It is sent once and never redirected; a long answer is cut.

        `announce` is for an action that sets `announces_sending`.
        """
        departure = Departure(self._context)
        if announce:
            options["extensions"] = {"trace": departure.trace}
        try:
            reply = await self._send(method, url, options, writes=True)
        except Withheld as withheld:
            raise withheld.error from withheld.error.__cause__
        except OutcomeUnknown as error:
            if announce and not departure.begun:
                raise Transient(f"{error}, before the request was sent") from None
            raise
        return reply.check_write() if check else reply

    async def _send(self, method: str, url: str, options: dict[str, Any], *, writes: bool) -> Reply:
        files = (self._config.ca_file, self._config.cert_file, self._config.key_file, self._socket)
        lanes = self._context.clients.get(("http", *files), lambda: Lanes(_tls(self._config), self._socket))
        with lanes.one() as client:
            return await self._send_on(client, method, url, options, writes=writes)

    async def _send_on(
        self, client: httpx.AsyncClient, method: str, url: str, options: dict[str, Any], *, writes: bool
    ) -> Reply:
        skip_body = options.pop("skip_body", False)
        redirects = _REDIRECTS if options.pop("follow_redirects", not writes) else 0
        request = self._build(client, method, url, options)
        path = request.url.raw_path.partition(b"?")[0]
        name = f"{method} {request.url.scheme}://{(request.url.netloc + path).decode()}"
        if self._socket:
            name = f"{method} {request.url.path} on {self._socket}"
        response, body, whole = None, bytearray(), False
        try:
            async with asyncio.timeout(self._context.timeout):
                response = await client.send(request, stream=True)
                for _ in range(redirects):
                    if response.next_request is None:
                        break
                    await response.aclose()
                    response = await client.send(self._redirected(response), stream=True)
                if skip_body:
                    return Reply(name, response.status_code, response.headers, b"")
                compressed = "content-encoding" in response.headers
                async for chunk in _inflated(response) if compressed else response.aiter_raw():
                    body += chunk
                    if len(body) > limits.REPLY_BYTES:
                        break
                else:
                    whole = True
        except _NEVER_SENT as error:
            raise Transient(f"{name} could not connect: {_cause(error)}") from None
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            if response is None or not writes:  # a write's status tells its outcome, whatever follows
                raise OutcomeUnknown(f"{name} got no full answer: {_cause(error)}") from None
        finally:
            if response is not None:
                await response.aclose()
        return Reply(name, response.status_code, response.headers, bytes(body), whole)

    def _build(
        self, client: httpx.AsyncClient, method: str, url: str, options: dict[str, Any]
    ) -> httpx.Request:
        # Waiting for the pool, TCP and TLS each get this long, so "never sent" is known before the time-out.
        setup = min(10.0, self._context.timeout * 0.3)
        timeout = httpx.Timeout(None, connect=setup, pool=setup)
        try:
            address = httpx.URL(url)
            if params := options.pop("params", None):  # httpx would drop the URL's own query
                address = address.copy_merge_params(params)
            headers = self._headers(options.pop("headers", {}))
            return client.build_request(method, address, headers=headers, timeout=timeout, **options)
        except (httpx.InvalidURL, ValueError, TypeError) as error:
            raise Permanent(f"the request cannot be made: {describe(error)}") from None

    def _headers(self, further: Mapping[str, str]) -> list[tuple[bytes, bytes]]:
        config, headers = self._config, {}
        if config.bearer_token:
            headers["authorization"] = f"Bearer {config.bearer_token.strip()}"
        elif config.username or config.password:
            pair = base64.b64encode(f"{config.username or ''}:{config.password or ''}".encode()).decode()
            secrets.register(pair)
            headers["authorization"] = f"Basic {pair}"
        headers |= {name.lower(): value for name, value in (*further.items(), *config.headers.items())}
        # A line break in a value would start a header of the sender's choosing.
        return [(name.encode(), _CONTROL.sub(" ", value).strip().encode()) for name, value in headers.items()]

    def _redirected(self, response: httpx.Response) -> httpx.Request:
        """httpx keeps only `Authorization` from another origin, but any of our headers may be a key."""
        assert response.next_request
        request, old, new = response.next_request, response.url, response.next_request.url
        upgrade = (old.scheme, old.port, new.scheme, new.port) == ("http", None, "https", None)
        if old.host != new.host or not (upgrade or (old.scheme, old.port) == (new.scheme, new.port)):
            for name in self._config.headers:
                if name.lower() != "host":
                    request.headers.pop(name, None)
        return request


async def _inflated(response: httpx.Response) -> AsyncIterator[bytes]:
    import httpx2  # here, because an agent that gets no compressed reply never needs it

    from standwatch.adapters.http import bounded

    try:
        async for part in bounded.inflated(response.aiter_raw(), response.headers["content-encoding"]):
            yield part
    except httpx2.DecodingError as error:
        raise httpx.DecodingError(str(error)) from None


def _tls(config: HttpConfig) -> ssl.SSLContext:
    key = f"ca_file {config.ca_file}"
    try:
        tls = (
            ssl.create_default_context(cafile=config.ca_file)
            if config.ca_file
            else httpx.create_ssl_context()
        )
        if config.cert_file:
            key = f"cert_file {config.cert_file} or its key"
            tls.load_cert_chain(config.cert_file, config.key_file, password="")  # None would prompt
    except OSError as error:
        raise Permanent(f"{key} cannot be used: {error}") from None
    return tls


def _cause(error: BaseException) -> str:
    if isinstance(error, TimeoutError | httpx.TimeoutException):
        return "timed out"
    link: BaseException | None = error
    while link is not None:  # anyio says only "All connection attempts failed"
        if isinstance(link, ConnectionRefusedError):
            return "connection refused"
        link = link.exceptions[0] if isinstance(link, ExceptionGroup) else link.__cause__ or link.__context__
    return str(error) or "the connection was closed"
