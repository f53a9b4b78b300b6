"""Asks whether the VTuber takes prompts, and sends it one. Its answer appears on the blackboard as `speech`."""

import os
from collections.abc import Sequence
from typing import Self
from urllib.parse import urlsplit

from pydantic import model_validator

from standwatch.adapters.http.client import Http, HttpConfig
from standwatch.fields import HttpUrl
from standwatch.model import Json, Observation, Plan, Receipt, digest
from standwatch.plugin import Action, Context, Permanent, Source
from standwatch.spec import secrets

_ROUTE = "/process_text"
_PROMPTS, _KEPT = "vtuber:prompts", 20


class VtuberConfig(HttpConfig):
    url: HttpUrl | None = None
    """The VTuber's base URL, or the whole route. Default: VTUBER_ENDPOINT."""


class SayConfig(VtuberConfig):
    text: str
    """What it should respond to."""
    context: dict[str, Json] | None = None
    """Sent as `autonomous_context`."""

    @model_validator(mode="after")
    def _has_text(self) -> Self:
        if not self.text.strip():
            raise ValueError("text is empty")
        return self


class VtuberSource(Source[VtuberConfig]):
    """One observation, `vtuber`, while the VTuber takes prompts. The read fails while it is down or between shows.

    It posts an empty text, which the VTuber refuses without speaking: with 400, or 403 if no window is open.
    """

    async def observe(self) -> Sequence[Observation]:
        reply = await Http(self.config, self.context).read(
            _url(self.config), "POST", check=False, json={"text": ""}
        )
        if reply.status != 400:
            reply.check_read()
        return [Observation("vtuber", value=1)]


class Say(Action[SayConfig]):
    """Sends a prompt to the VTuber. It has no idempotency key, so a call that times out is not repeated."""

    async def plan(self) -> Plan:
        _url(self.config)
        body: dict[str, Json] = {"text": self.config.text}
        if self.config.context is not None:
            body["autonomous_context"] = self.config.context
        body = secrets.mask(body)
        return Plan(f"say: {body['text'][:200]}", after=body["text"], change=body)

    async def apply(self, change: Json, key: str) -> Receipt:
        await self.context.state.update(_PROMPTS, lambda old: [*(old or ()), digest(change["text"])][-_KEPT:])
        reply = await Http(self.config, self.context).write(_url(self.config), json=change)
        return Receipt("the VTuber took the prompt", reply.text[:1000])


async def last_prompts(context: Context) -> Sequence[str]:
    """A digest of each. The VTuber may copy a prompt to the blackboard, as if a viewer had written it."""
    return await context.state.get(_PROMPTS) or ()


def _url(config: VtuberConfig) -> str:
    url = urlsplit(config.url or os.environ.get("VTUBER_ENDPOINT", ""))
    if url.scheme not in ("http", "https") or not url.hostname:
        raise Permanent("set VTUBER_ENDPOINT, or url, to the VTuber's address, like http://localhost:5001")
    return url._replace(path=url.path.rstrip("/").removesuffix(_ROUTE) + _ROUTE).geturl()
