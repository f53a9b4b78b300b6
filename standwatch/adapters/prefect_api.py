"""Prefect's REST API, for `workflow_runs` and `prefect.run_deployment`. It need not be our own Prefect."""

import base64
import os
import uuid
from typing import Any

from standwatch.adapters.http.client import Http, HttpConfig, Reply
from standwatch.model import Json
from standwatch.plugin import Context, Permanent
from standwatch.spec import secrets

MOST_RECORDS = 20_000


class PrefectApi:
    def __init__(self, url: str | None, config: HttpConfig, context: Context) -> None:
        own = os.environ.get("PREFECT_API_URL", "").rstrip("/")
        self._url = (url or own).rstrip("/")
        if not self._url:
            raise Permanent("there is no Prefect API to ask: set url, or PREFECT_API_URL")
        self._http = Http(config, context)
        has_own = config.bearer_token or config.username or config.password
        self._headers = _credentials() if self._url == own and not has_own else {}
        self._csrf: dict[str, str] = context.clients.get(("prefect.csrf", self._url), dict)

    async def get(self, path: str) -> Json:
        """None if there is no such thing."""
        reply = await self._http.read(self._url + path, headers=self._headers, check=False)
        return None if reply.status == 404 else reply.check_read().json()

    async def filter(self, kind: str, body: dict[str, Json]) -> list[Json]:
        """Every page. The server sets the page size, and refuses a larger one."""
        found: list[Json] = []
        while len(found) <= MOST_RECORDS:
            reply = await self._post(self._http.read, f"/{kind}/filter", body | {"offset": len(found)})
            if reply.status in (404, 405):
                raise Permanent(f"{reply.problem()}. Prefect's API URL ends in /api")
            if not (page := reply.check_read().json()):
                return found
            found += page
        raise Permanent(f"Prefect has more than {MOST_RECORDS:,} matching {kind}. Narrow the source")

    async def create(self, path: str, body: dict[str, Json]) -> Reply:
        return await self._post(self._http.write, path, body)

    async def _post(self, send: Any, path: str, body: dict[str, Json]) -> Reply:
        for may_renew in (True, False):
            headers = self._headers | self._csrf
            reply: Reply = await send(self._url + path, "POST", json=body, headers=headers, check=False)
            if not (may_renew and reply.status == 403 and b"CSRF" in reply.body):
                break
            client = str(uuid.uuid4())
            token = (await self.get(f"/csrf-token?client={client}"))["token"]
            self._csrf.update({"Prefect-Csrf-Client": client, "Prefect-Csrf-Token": token})
        return reply


def _credentials() -> dict[str, str]:
    """Those of our own Prefect, which no other server is shown."""
    if pair := os.environ.get("PREFECT_API_AUTH_STRING"):
        header = f"Basic {base64.b64encode(pair.encode()).decode()}"
    elif key := os.environ.get("PREFECT_API_KEY"):
        header = f"Bearer {key}"
    else:
        return {}
    secrets.register(header)
    return {"Authorization": header}
