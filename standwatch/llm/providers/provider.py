"""What the budgeted client asks of a provider, and the keys and errors that embeddings share with it."""

import json
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from standwatch.model import Json
from standwatch.plugin import Permanent, PluginError, Transient
from standwatch.policy import retry
from standwatch.spec import jsonvalues, limits, secrets

if TYPE_CHECKING:
    from autogen_core import FunctionCall
    from autogen_core.models import LLMMessage
    from autogen_core.tools import ToolSchema

OnText = Callable[[str], None]

NO_KEY = "none"  # left empty, the SDK would send OPENAI_API_KEY to this other server
_KEY_VARIABLES = {
    "anthropic": ("ANTHROPIC_API_KEY",),
    "azure": ("AZURE_OPENAI_API_KEY",),
    "google": ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    "openai": ("OPENAI_API_KEY",),
    "openrouter": ("OPENROUTER_API_KEY",),
}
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


def api_key(provider: str, given: str | None) -> str:
    variables = _KEY_VARIABLES.get(provider, ())
    if key := usable_key(provider, given or next(filter(None, map(os.environ.get, variables)), "")):
        return key
    if variables:
        raise Permanent(f"{provider} needs an API key: set {variables[0]}, or api_key in the spec")
    return NO_KEY


def usable_key(provider: str, text: str) -> str:
    """The SDKs report a key that cannot go into a header as a failure of the server."""
    if key := text.strip():
        secrets.register(key)
    if not (key.isascii() and key.isprintable()):
        raise Permanent(
            f"the API key for {provider} holds a line break or a character that is not ASCII, "
            "such as a curly quote. Copy it again"
        )
    return key


def parse_arguments(text: str) -> dict[str, Json] | None:
    """None unless `text` is a JSON object that can be stored and sent again."""
    try:
        arguments = json.loads(text)
        storable = jsonvalues.clean(arguments, limits.NESTING // 2) == arguments  # NaN passes any `maximum`
    except (ValueError, RecursionError):
        return None
    return arguments if storable and isinstance(arguments, dict) else None


def well_formed(call: "FunctionCall") -> "FunctionCall":
    """Servers refuse a history that holds broken JSON, even their own."""
    return replace(call, arguments=json.dumps(secrets.mask(parse_arguments(call.arguments) or {})))


def failure(provider: str, error: Any) -> PluginError:
    """Translate an `APIError` of OpenAI's SDK to Transient or Permanent."""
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
    """`status` is 200 for an error in mid-stream, or in the body of a reply."""
    if isinstance(body, list) and body:  # Gemini's Chat Completions
        body = body[0]
    detail = body.get("error", body) if isinstance(body, dict) else body
    if status == 200 and isinstance(detail, dict) and detail.get("code") in range(400, 600):
        status = detail["code"]  # OpenRouter has sent its 200 by the time that the model fails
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
