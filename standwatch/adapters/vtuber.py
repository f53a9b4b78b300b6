"""Sends a prompt to the VTuber. Its answer appears on the blackboard as `speech`."""

import os
from typing import Self
from urllib.parse import urlsplit

from pydantic import model_validator

from standwatch.adapters.http.client import Http, HttpConfig
from standwatch.fields import HttpUrl
from standwatch.model import Json, Plan, Receipt
from standwatch.plugin import Action, Permanent
from standwatch.spec import secrets

_ROUTE = "/process_text"


class SayConfig(HttpConfig):
    url: HttpUrl | None = None
    """The VTuber's base URL, or the whole route. Default: VTUBER_ENDPOINT."""
    text: str
    """What it should respond to."""
    context: dict[str, Json] | None = None
    """Sent as `autonomous_context`."""

    @model_validator(mode="after")
    def _has_text(self) -> Self:
        if not self.text.strip():
            raise ValueError("text is empty")
        return self


class Say(Action[SayConfig]):
    """Sends a prompt to the VTuber. It has no idempotency key, so a call that times out is not repeated."""

    async def plan(self) -> Plan:
        self._url()
        body: dict[str, Json] = {"text": self.config.text}
        if self.config.context is not None:
            body["autonomous_context"] = self.config.context
        body = secrets.mask(body)
        return Plan(f"say: {body['text'][:200]}", after=body["text"], change=body)

    async def apply(self, change: Json, key: str) -> Receipt:
        reply = await Http(self.config, self.context).write(self._url(), json=change)
        return Receipt("the VTuber took the prompt", reply.text[:1000])

    def _url(self) -> str:
        url = urlsplit(self.config.url or os.environ.get("VTUBER_ENDPOINT", ""))
        if url.scheme not in ("http", "https") or not url.hostname:
            raise Permanent(
                "set VTUBER_ENDPOINT, or url, to the VTuber's address, like http://localhost:5001"
            )
        return url._replace(path=url.path.rstrip("/").removesuffix(_ROUTE) + _ROUTE).geturl()
