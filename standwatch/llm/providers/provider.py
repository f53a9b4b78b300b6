"""What the budgeted client needs from a vendor: one request, with no retry, and errors of our kinds."""

import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from standwatch.model import Json
from standwatch.plugin import Clients, Permanent, PluginError, Transient
from standwatch.policy import retry
from standwatch.spec import jsonvalues, limits, secrets
from standwatch.spec.llm import Llm

if TYPE_CHECKING:
    from autogen_core.models import CreateResult, LLMMessage
    from autogen_core.tools import ToolSchema

OnText = Callable[[str], None]

_KEY_VARIABLES = {"anthropic": "ANTHROPIC_API_KEY", "openai": "OPENAI_API_KEY"}
_TOO_LONG = re.compile(r"context[ _](length|size|window)|prompt is too long|request_too_large", re.I)
_PASSING = re.compile(r"overloaded|rate_limit|server_error|api_error|timeout_error")


class TooLong(Permanent):
    """The prompt does not fit the model's context."""


@dataclass(frozen=True, slots=True)
class Request:
    messages: Sequence["LLMMessage"]
    tools: Sequence["ToolSchema"]
    may_call: bool
    """False asks for text. The tools are still sent, since the history names them."""
    max_output: int


class Provider(ABC):
    """Lives for one conversation; its connections belong to `clients`."""

    def __init__(self, llm: Llm, clients: Clients) -> None:
        self.llm = llm
        self.clients = clients
        self.key = api_key(llm.provider, llm.api_key)
        self.turns: dict[str, list[Json]] = {}
        """The vendor's own form of each turn that called tools, by its first call's id.

        AutoGen's messages have no place for signed reasoning, which has to go back unchanged.
        """

    @abstractmethod
    async def complete(self, request: Request, on_text: OnText | None) -> "CreateResult":
        """Streams if `on_text` is given. Raises Transient or Permanent; cancelling closes the connection."""


def api_key(provider: str, given: str | None) -> str:
    variable = _KEY_VARIABLES.get(provider)
    key = (given or (os.environ.get(variable, "") if variable else "")).strip()
    if key:
        secrets.register(key)
        return key
    if variable:
        raise Permanent(f"{provider} needs an API key: set {variable}, or api_key in the spec")
    return "none"  # left empty, the SDK would send OPENAI_API_KEY to this other server


def parse_arguments(text: str) -> dict[str, Json] | None:
    """None unless `text` is a JSON object that can be stored and sent again."""
    try:
        arguments = json.loads(text)
        storable = jsonvalues.clean(arguments, limits.NESTING // 2) == arguments  # NaN passes any `maximum`
    except (ValueError, RecursionError):
        return None
    return arguments if storable and isinstance(arguments, dict) else None


def failure(provider: str, error: Any) -> PluginError:
    """Translate an `APIError`, which has the same shape in both SDKs, to Transient or Permanent."""
    from standwatch.adapters.http import bounded  # it imports httpx2, which only the SDKs need

    status = getattr(error, "status_code", 200)
    if isinstance(error.__cause__, bounded.TooLarge):
        return Permanent(f"{provider} failed: {error.__cause__}")
    if status == 200 and error.body is None:
        url = error.request.url
        late = "Timeout" in type(error).__name__
        return Transient(
            f"{provider} at {url.netloc.decode()} {'timed out' if late else 'cannot be reached'}"
        )
    headers = error.response.headers if hasattr(error, "response") else {}
    return refusal(provider, status, error.body, retry.retry_after(headers))


def refusal(provider: str, status: int, body: Json, retry_after: float | None = None) -> PluginError:
    """`status` is 200 for an error in mid-stream."""
    detail = body.get("error", body) if isinstance(body, dict) else body
    kind = f"{detail.get('type')} {detail.get('code')}" if isinstance(detail, dict) else ""
    said = detail.get("message", detail) if isinstance(detail, dict) else detail
    said = " ".join(secrets.mask(str(said or "no reason given")).split())[:300]
    if status == 401:
        return Permanent(f"{provider} refused the API key (401): {said}")
    line = f"{provider} failed: {said}" if status == 200 else f"{provider} answered {status}: {said}"
    if status == 413 or (status != 429 and _TOO_LONG.search(f"{kind} {said}")):
        return TooLong(line)
    if "insufficient_quota" in kind:  # a 429 that waiting does not cure
        return Permanent(line)
    if status in (408, 409, 429) or status >= 500 or (status == 200 and _PASSING.search(kind)):
        return Transient(line, retry_after)
    return Permanent(line)
