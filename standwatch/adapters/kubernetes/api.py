"""Calls to the API server, with its failures sorted into the engine's kinds.

Objects stay plain JSON. Typed models drop the fields that they do not know, and a pod template that
is written back must lose none.
"""

import json
import re
from collections.abc import AsyncIterator, Mapping

import httpx2

from standwatch.adapters.http import bounded
from standwatch.adapters.http.client import GATEWAY_ERRORS
from standwatch.adapters.kubernetes.config import ClusterConfig
from standwatch.adapters.kubernetes.credentials import kubeconfig_files, open_client
from standwatch.model import Json
from standwatch.plugin import Context, Permanent, PluginError, Transient, describe
from standwatch.policy.retry import retry_after
from standwatch.spec import jsonvalues, limits

PAGE = 250
_DENIED = re.compile(r'cannot (\w+) resource "([^"]+)" in API group "([^"]*)"')
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)


class NotFound(Permanent):
    pass


class Forbidden(Permanent):
    """The role lacks a rule."""


class Conflict(Transient):
    """A write's precondition did not hold."""


class Api:
    def __init__(self, config: ClusterConfig, context: Context) -> None:
        files = kubeconfig_files(config.kubeconfig)
        # A kubeconfig that is rewritten, as with a fresh token, gets a new client.
        versions = tuple((file, file.exists() and file.stat().st_mtime_ns) for file in files)
        self.key = ("kubernetes", versions, config.context)
        self._client = context.clients.get(self.key, lambda: open_client(files, config.context))
        self._timeout = context.timeout

    async def get(self, path: str, query: Mapping[str, str | int | None] | None = None) -> Json:
        return _decoded(await self._send("GET", path, query))

    async def get_as(self, path: str, accept: str) -> Json:
        return _decoded(await self._send("GET", path, headers={"Accept": accept}))

    async def find(self, path: str, uid: str | None = None) -> Json:
        """None if there is no such object or, given a `uid`, if another has taken its name."""
        try:
            found = await self.get(path)
        except NotFound:
            return None
        return found if uid in (None, found["metadata"]["uid"]) else None

    async def text(self, path: str, query: Mapping[str, str | int | None]) -> str:
        return (await self._send("GET", path, query)).decode(errors="replace")

    async def items(
        self, path: str, labels: str | None = None, fields: str | None = None
    ) -> AsyncIterator[Json]:
        query: dict[str, str | int | None] = {"limit": PAGE, "labelSelector": labels, "fieldSelector": fields}
        while True:
            page = await self.get(path, query)
            for item in page.get("items") or ():
                yield item
            query["continue"] = page.get("metadata", {}).get("continue")
            if not query["continue"]:
                return

    async def patch(self, path: str, operations: list[Json], *, dry_run: bool = False) -> None:
        # Unless it is strict, a misspelt field is dropped, and the write succeeds.
        query = {"fieldValidation": "Strict", "dryRun": "All" if dry_run else None}
        await self._send("PATCH", path, query, operations, {"Content-Type": "application/json-patch+json"})

    async def delete(self, path: str, options: Json) -> None:
        await self._send("DELETE", path, body=options)

    async def post(self, path: str, body: Json) -> None:
        await self._send("POST", path, body=body)

    async def _send(
        self,
        method: str,
        path: str,
        query: Mapping[str, str | int | None] | None = None,
        body: Json = None,
        headers: Mapping[str, str] | None = None,
    ) -> bytes:
        reading = method == "GET"
        params = {key: value for key, value in (query or {}).items() if value is not None}
        try:
            response = await self._client.request(
                method,
                path,
                params=params,
                json=body,
                headers={"Content-Type": "application/json", **(headers or {})},
                timeout=self._timeout,
            )
        except bounded.TooLarge:
            kind = Permanent if reading else PluginError
            raise kind(f"Kubernetes sent more than {limits.REPLY_BYTES >> 20} MiB for {path}") from None
        except httpx2.HTTPError as error:
            message = f"no answer from Kubernetes at {self._client.base_url}: {describe(error)}"
            if reading or isinstance(error, _NEVER_SENT):
                raise Transient(message) from error
            raise PluginError(message) from error
        if not response.is_success:
            raise _failure(response, reading)
        return response.content


def _decoded(content: bytes) -> Json:
    text = content.decode()
    jsonvalues.check_count(text, limits.REPLY_VALUES)
    return json.loads(text)


def _failure(response: httpx2.Response, reading: bool) -> PluginError:
    code = response.status_code
    message = f"Kubernetes answered {code}: {_explanation(response.content)}"
    if code == 403 and (denied := _DENIED.search(message)):
        verb, resource, group = denied.groups()
        rule = f'{{apiGroups: ["{group}"], resources: [{resource}], verbs: [{verb}]}}'
        return Forbidden(f"{message}. Its role needs the rule {rule}")
    if code == 404:
        return NotFound(message)
    if code == 409:
        return Conflict(message)
    asked = retry_after(response.headers)
    # The API server's own 504 can carry Retry-After while the write goes on.
    if code == 429 or (code in GATEWAY_ERRORS - {504} and asked is not None):
        return Transient(message, asked)
    if code >= 500 or code == 410:  # 410: the list changed too much between two pages
        return Transient(message, asked) if reading else PluginError(message)
    return Permanent(message)


def _explanation(content: bytes) -> str:
    try:
        status = _decoded(content)
        message: str = status["message"]
        causes = [cause.get("message", "") for cause in status.get("details", {}).get("causes", ())]
        return " ".join([message, *(cause for cause in causes if cause not in message)])
    except (ValueError, LookupError, TypeError, AttributeError):  # a proxy's page
        return content[:300].decode(errors="replace")
