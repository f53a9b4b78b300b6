"""The action `http`: one request, and optionally another that takes it back."""

import contextlib
from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from standwatch.adapters.http.client import Http, HttpConfig, OutcomeUnknown
from standwatch.adapters.http.source import OverReply
from standwatch.fields import Config, HttpUrl, Mark, is_true
from standwatch.model import Json, Plan, Receipt
from standwatch.plugin import Action, PluginError, Transient
from standwatch.spec import limits
from standwatch.spec.expressions import ExpressionError, compiled

Method = Annotated[
    Literal["POST", "PUT", "PATCH", "DELETE", "GET"],
    BeforeValidator(lambda method: method.upper() if isinstance(method, str) else method),
    Mark.FIXED,
]


class Lookup(Config):
    url: HttpUrl
    """What to GET, with the request's headers and `Idempotency-Key`. 2xx means that the request landed, and 404
    or 410 that it did not. Any other reply, a redirect included, tells nothing."""
    condition: OverReply | None = None
    """CEL over a 2xx reply's JSON, `data`, as in `data.state == "done"`. False means that it did not land."""


class Request(Config):
    url: HttpUrl
    """Expressions may follow the host, and their results are percent-encoded."""
    method: Method = "POST"
    """The HTTP method."""
    json_: Json = Field(default=None, alias="json")
    """The body. Left out, there is none."""
    lookup: Lookup | None = None
    """A read that tells whether this request landed, when its answer was lost."""

    def shown(self) -> dict[str, Json]:
        return {"method": self.method, "url": self.url} | ({} if self.json_ is None else {"json": self.json_})


class HttpActionConfig(HttpConfig, Request):
    idempotent: Annotated[bool, Mark.FIXED] = False
    """True if a second request with the same `Idempotency-Key` does no harm. A time-out is then retried."""
    read_only: Annotated[bool, Mark.FIXED] = False
    """True if it changes nothing. Halt, freeze and budgets then pass it, and a runbook makes it without asking."""
    undo: Request | None = None
    """The request that takes this one back, for `verify.rollback` and a runbook's `undo`. It gets the same headers."""


class HttpAction(Action[HttpActionConfig]):
    """Sends a request with an `Idempotency-Key` header. Redirects are not followed.

    A refused connection and 429 are retried, and so are 502, 503, 504 and 520 to 524 with `Retry-After`. Without
    that header, or after a time-out, the outcome is `unknown`, unless the action is `idempotent` or its `lookup`
    can tell. After another 5xx, too, a `lookup` is asked. 303 is `applied`, and any other reply outside 2xx `failed`.

    A request that `lookup` does not find once the action's `timeout` has passed is sent again. So `timeout`
    must be longer than the service can take to carry it out.
    """

    announces_sending = True

    @classmethod
    def changes_with(cls, keys: Mapping[str, Json]) -> bool:
        return not is_true(keys.get("read_only", False))

    @classmethod
    def may_undo_with(cls, keys: Mapping[str, Json]) -> bool:
        return bool(keys.get("undo"))

    @property
    def idempotent(self) -> bool:
        return self.config.idempotent or self.config.read_only

    @property
    def lands_within(self) -> float:
        config = self.config
        return self.context.timeout if config.lookup or (config.undo and config.undo.lookup) else 0

    async def plan(self) -> Plan:
        config = self.config
        return Plan(
            summary=f"{config.method} {config.url}",
            after=config.shown(),
            change=config.shown(),
            undo={"undo": True, **config.undo.shown()} if config.undo else None,
        )

    async def apply(self, change: Json, key: str) -> Receipt:
        request, headers = self._meant(change, key)
        reply = await Http(self.config, self.context).write(
            request.url, request.method, json=request.json_, headers=headers, announce=True, check=False
        )
        if reply.status >= 500 and request.lookup and reply.retry_after() is None:
            raise OutcomeUnknown(reply.problem())  # it may have failed after the change
        if (
            reply.status != 303 or self.config.read_only
        ):  # "See Other" is how a service says that it took a request
            reply.check_write()
        output = body = reply.excerpt(limits.OUTPUT_BYTES)
        if not (cut := len(reply.body) > limits.OUTPUT_BYTES):
            with contextlib.suppress(PluginError):
                output = reply.json()
        return Receipt(
            f"{reply.request} answered {reply.status}", {"status": reply.status, "body": body}, output, cut
        )

    async def lookup(self, change: Json, key: str) -> bool | None:
        request, headers = self._meant(change, key)
        if not (lookup := request.lookup):
            return None
        # A redirect to a login page would end in a 200.
        reply = await Http(self.config, self.context).read(
            lookup.url, check=False, headers=headers, follow_redirects=False, skip_body=not lookup.condition
        )
        if reply.status in (404, 410):
            return False
        try:
            reply.check_read()
            return not lookup.condition or compiled(lookup.condition, ("data",)).holds({"data": reply.json()})
        except Transient:
            raise  # the engine asks again
        except (PluginError, ExpressionError):
            return None

    def _meant(self, change: Json, key: str) -> tuple[Request, dict[str, str]]:
        """A stored change has its secrets masked, so it only tells which request is meant."""
        if self.config.undo and change.get("undo"):
            return self.config.undo, {"Idempotency-Key": f"{key}-undo"}
        return self.config, {"Idempotency-Key": key}
