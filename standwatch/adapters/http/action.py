"""The action `http`: one request, and optionally another that takes it back."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from standwatch.adapters.http.client import Http, HttpConfig
from standwatch.fields import Config, HttpUrl, Mark
from standwatch.model import Json, Plan, Receipt
from standwatch.plugin import Action
from standwatch.spec import limits

Method = Annotated[
    Literal["POST", "PUT", "PATCH", "DELETE", "GET"],
    BeforeValidator(lambda method: method.upper() if isinstance(method, str) else method),
    Mark.FIXED,
]


class Request(Config):
    url: HttpUrl
    """Expressions may follow the host, and their results are percent-encoded."""
    method: Method = "POST"
    """The HTTP method."""
    json_: Json = Field(default=None, alias="json")
    """The body. Left out, there is none."""

    def shown(self) -> dict[str, Json]:
        return {"method": self.method, "url": self.url} | ({} if self.json_ is None else {"json": self.json_})


class HttpActionConfig(HttpConfig, Request):
    idempotent: Annotated[bool, Mark.FIXED] = False
    """True if a second request with the same `Idempotency-Key` does no harm. A time-out is then retried."""
    undo: Request | None = None
    """The request that takes this one back, for `verify.rollback`. It is sent with the same headers."""


class HttpAction(Action[HttpActionConfig]):
    """Sends a request with an `Idempotency-Key` header. Redirects are not followed.

    A refused connection, 429 and 503 are retried. After a time-out, 502 or 504 the outcome is `unknown`,
    unless the action is `idempotent`. Any other reply outside 2xx is `failed`.
    """

    @property
    def idempotent(self) -> bool:
        return self.config.idempotent

    async def plan(self) -> Plan:
        config = self.config
        return Plan(
            summary=f"{config.method} {config.url}",
            after=config.shown(),
            change=config.shown(),
            undo={"undo": True, **config.undo.shown()} if config.undo else None,
        )

    async def apply(self, change: Json, key: str) -> Receipt:
        # A stored change has its secrets masked, so it only tells which request is meant.
        request: Request = self.config
        if self.config.undo and change.get("undo"):
            request, key = self.config.undo, f"{key}-undo"
        reply = await Http(self.config, self.context).write(
            request.url, request.method, json=request.json_, headers={"Idempotency-Key": key}
        )
        return Receipt(
            summary=f"{reply.request} answered {reply.status}",
            detail={"status": reply.status, "body": reply.excerpt(limits.OUTPUT_BYTES)},
        )
