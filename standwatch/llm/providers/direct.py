"""One request through pydantic-ai's direct model API, with no retry, and with errors of our kinds.

pydantic-ai's agents are not used. Nor are its tracing, its check for updates or its download of prices.
"""

import asyncio
import json
import ssl
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextvars import ContextVar
from urllib.parse import urlsplit

import httpx2
from autogen_core import FunctionCall
from autogen_core.models import CreateResult, FinishReasons, RequestUsage
from pydantic_ai import direct
from pydantic_ai import exceptions as errors
from pydantic_ai.messages import (
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    ThinkingPart,
    ToolCallPart,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from standwatch.adapters.http import bounded
from standwatch.llm.providers.messages import Turns
from standwatch.llm.providers.provider import NO_KEY, OnText, Request, TooLong, api_key, refusal
from standwatch.llm.providers.think_tags import ThinkTags
from standwatch.plugin import Clients, Permanent, PluginError, Transient
from standwatch.policy import retry
from standwatch.spec.llm import Llm

_UNFINISHED: dict[str | None, FinishReasons] = {"length": "length", "content_filter": "content_filter"}
_NOT_JSON = ("Failed to decode response", "Expected a JSON response")
_opened: ContextVar[list[httpx2.Response]] = ContextVar("the responses of this task's request")


class Provider(ABC):
    """Lives for one conversation; its connections belong to `clients`."""

    flags_errors = False
    """Whether the API can mark a tool's result as an error. If not, pydantic-ai would wrap its text in JSON."""

    def __init__(self, llm: Llm, clients: Clients) -> None:
        self.llm, self.clients = llm, clients
        self.name = "the model server" if llm.provider == "openai-compatible" else llm.provider
        self.key = api_key(llm.provider, llm.api_key)
        self.turns = Turns(self.flags_errors)
        self._model: Model | None = None

    @abstractmethod
    async def connect(self) -> Model:
        """The model, on a client that never retries and stops reading a reply at its limit."""

    def http(self) -> httpx2.AsyncClient:
        return self.clients.get(
            ("model", self.llm.provider, self.llm.base_url),
            lambda: httpx2.AsyncClient(
                event_hooks={"response": [*bounded.hooks()["response"], _track]},
                timeout=600,  # each request sets its own
                follow_redirects=True,
                limits=httpx2.Limits(max_connections=1000, max_keepalive_connections=100),
            ),
        )

    def settings(self, request: Request) -> ModelSettings:
        settings = ModelSettings(
            max_tokens=request.max_output,
            timeout=self.llm.request_timeout,
            # Or some models are told that a <system> block in a user's turn has authority. Our data goes there.
            framing_announcement="never",
        )
        if request.tools and not request.may_call:
            settings["tool_choice"] = "none"
        if self.llm.temperature is not None:
            settings["temperature"] = self.llm.temperature
        return settings

    def checked(self, response: ModelResponse, streamed: bool) -> ModelResponse:
        """Raises if the reply is one that failed, or a stream that ended before its finish reason."""
        said = (response.provider_details or {}).get("finish_reason")
        if response.finish_reason == "error":
            raise Transient(f"{self.name} failed to write its reply ({said})")
        if streamed and not (response.finish_reason or said):
            raise Transient(f"{self.name} broke off its reply")
        return response

    async def complete(self, request: Request, on_text: OnText | None) -> CreateResult:
        """Streams if `on_text` is given. Raises Transient or Permanent; cancelling closes the connection."""
        try:
            self._model = model = self._model or await self.connect()
        except errors.UserError as error:
            raise Permanent(f"{self.name}: {error}") from error
        opened: list[httpx2.Response] = []
        _opened.set(opened)
        try:
            response = await self._ask(model, request, on_text)
        except (errors.ModelAPIError, errors.UserError) as error:
            if failure := self.failure(error, model):
                raise failure from error
            raise
        finally:
            for each in opened:  # Google's SDK leaves a stream that was cancelled to the garbage collector
                await each.aclose()
        return self._result(request, self.checked(response, bool(on_text)), on_text)

    async def _ask(self, model: Model, request: Request, on_text: OnText | None) -> ModelResponse:
        messages, settings = self.turns.translate(request), self.settings(request)
        # Strict mode takes only a subset of JSON Schema. The workbench checks the arguments itself.
        tools = ModelRequestParameters(
            function_tools=[
                ToolDefinition(
                    name=tool["name"],
                    description=tool["description"],
                    parameters_json_schema=dict(tool["parameters"]),
                    strict=False,
                )
                for tool in request.tools
            ]
        )
        if on_text is None:
            return await direct.model_request(
                model, messages, model_settings=settings, model_request_parameters=tools, instrument=False
            )
        tags = ThinkTags()
        async with direct.model_request_stream(
            model, messages, model_settings=settings, model_request_parameters=tools, instrument=False
        ) as stream:
            async for event in stream:
                match event:
                    case (
                        PartStartEvent(part=TextPart(content=text))
                        | PartDeltaEvent(delta=TextPartDelta(content_delta=text))
                    ) if shown := tags.feed(text):
                        on_text(shown)
                # yield to the event loop, or a backlog of chunks would stall the other chats
                await asyncio.sleep(0)
        if shown := tags.flush():
            on_text(shown)
        return stream.get()

    def _result(self, request: Request, response: ModelResponse, on_text: OnText | None) -> CreateResult:
        tags = ThinkTags()
        text = tags.feed("".join(part.content for part in response.parts if isinstance(part, TextPart)))
        text += tags.flush()
        thoughts = [
            *(part.content for part in response.parts if isinstance(part, ThinkingPart)),
            tags.thought,
        ]
        calls = []
        # A call that was cut off may still parse, with some of its arguments missing.
        if not (finish := _UNFINISHED.get(response.finish_reason)):
            calls = [_call(part, response) for part in response.tool_calls]
            finish = "unknown" if not response.finish_reason else "function_calls" if calls else "stop"
        if calls:
            self.turns.keep(request, calls, response)
            if not on_text:  # AutoGen has no other place for the text that comes with calls
                thoughts.append(text)
        elif not text and (text := (response.provider_details or {}).get("refusal", "")) and on_text:
            on_text(text)
        return CreateResult(
            finish_reason=finish,
            content=calls or text,
            thought="\n\n".join(filter(None, map(str.strip, thoughts))) or None,
            usage=RequestUsage(response.usage.input_tokens, response.usage.output_tokens),
            cached=False,
        )

    def failure(self, error: errors.ModelAPIError | errors.UserError, model: Model) -> PluginError | None:
        """None if the server does not speak the provider's API at all."""
        if large := next((each for each in _causes(error) if isinstance(each, bounded.TooLarge)), None):
            return Permanent(f"{self.name} failed: {large}")
        if not isinstance(error, errors.ModelAPIError):
            return refusal(self.name, 200, str(error))
        if isinstance(error, errors.ModelConnectionError):
            what = "timed out" if isinstance(error, errors.ModelTimeoutError) else "cannot be reached"
            for each in _causes(error):
                # Any read over TLS waits in an SSLWantReadError, which has no reason.
                if isinstance(each, ssl.SSLError) and getattr(each, "reason", None):
                    what += f": TLS failed ({getattr(each, 'verify_message', each.reason)})"
                    break
            return Transient(
                f"{self.name} at {urlsplit(model.base_url or '').netloc.rpartition('@')[2]} {what}"
            )
        if isinstance(error, errors.ModelEmptyResponseError):
            return Transient(f"{self.name} broke off its reply")
        if isinstance(error, errors.ModelHTTPError):
            wait = retry.retry_after(error.headers or {})
            failure = refusal(self.name, error.status_code, error.body, wait)
            if advice := self._advice(error.status_code):
                return Permanent(f"{str(failure).rstrip('.')}. {advice}")
        elif isinstance(error, errors.ModelInvalidResponseError) or error.message.startswith(_NOT_JSON):
            return None
        else:
            said = {
                "type": error.provider_error_type,
                "code": error.provider_error_code,
                "message": error.message,
            }
            failure = refusal(self.name, 200, error.body or said)
        if isinstance(error, errors.ModelContextWindowExceededError):
            return TooLong(str(failure))
        return failure

    def _advice(self, status: int) -> str | None:
        """Which key of the spec to look at."""
        if status == 401 and self.key == NO_KEY and self.llm.provider != "bedrock":
            return "The spec has no api_key"
        if status != 404 or not self.llm.base_url:
            return None
        versioned = urlsplit(self.llm.base_url).path.rstrip("/").endswith(("/v1", "/v1beta"))
        if self.llm.provider in ("anthropic", "bedrock", "google") and versioned:
            return f"For {self.llm.provider}, base_url has no version at its end"
        if self.llm.provider in ("openai", "openai-compatible", "openrouter") and not versioned:
            return "Check model, and base_url, which usually ends in /v1"
        return None


async def _track(response: httpx2.Response) -> None:
    _opened.get().append(response)


def _call(part: ToolCallPart, response: ModelResponse) -> FunctionCall:
    """Some servers send "" for no arguments. Without a finish reason, it may be all that arrived of them."""
    if isinstance(part.args, dict):
        return FunctionCall(part.tool_call_id, json.dumps(part.args), part.tool_name)
    return FunctionCall(
        part.tool_call_id, part.args or ("{}" if response.finish_reason else ""), part.tool_name
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()  # causes and contexts together can form a loop
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
