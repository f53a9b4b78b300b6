"""The one AutoGen model client. Every request of an agent or a team passes its budget and its retries.

AutoGen's own token limit is checked only between turns, and misses a team's selector.
"""

import asyncio
import functools
import json
import pkgutil
import threading
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import structlog
from autogen_core import CancellationToken
from autogen_core.models import (
    ChatCompletionClient,
    CreateResult,
    LLMMessage,
    ModelInfo,
    RequestUsage,
    UserMessage,
)
from autogen_core.tools import ParametersSchema, Tool, ToolSchema
from pydantic import BaseModel

from standwatch.fields import format_duration
from standwatch.llm import history
from standwatch.llm.budget import Budget, BudgetExhausted, Grant
from standwatch.llm.providers.model_info import MODEL_INFO
from standwatch.llm.providers.provider import OnText, Request, TooLong, parse_arguments
from standwatch.llm.text import clean
from standwatch.plugin import Clients, Permanent, PluginError, Transient, describe
from standwatch.policy import retry
from standwatch.spec.llm import Llm

if TYPE_CHECKING:
    from standwatch.llm.providers.direct import Provider

log = structlog.get_logger(__name__)

_PROVIDERS = {
    "anthropic": "anthropic:AnthropicMessages",
    "azure": "openai:AzureResponses",
    "bedrock": "bedrock:BedrockConverse",
    "google": "google:Gemini",
    "ollama": "compatible:OllamaChat",
    "openai": "openai:OpenAIResponses",
    "openai-compatible": "compatible:CompatibleChat",
    "openrouter": "compatible:OpenRouterChat",
}
_WRAP_UP = "The budget allows no more tool calls. Say now what you found, and what you did not get to."
_BYTES_PER_TOKEN = 3  # prose has about 4, JSON fewer
_SHORTEST_CUT = 400  # characters
_SMALL_REPLY = 1024  # tokens
_importing = threading.Lock()


def provider_class(llm: Llm) -> type["Provider"]:
    """Imports the SDK that the spec needs, and no other. The first call takes a second or two."""
    return _import_provider(_PROVIDERS[llm.provider])


@functools.cache
def _import_provider(name: str) -> type["Provider"]:
    with _importing:  # two threads that import pydantic-ai at once can each see half of it
        found: type[Provider] = pkgutil.resolve_name(f"standwatch.llm.providers.{name}")
    return found


class ModelClient(ChatCompletionClient):
    """Raises BudgetExhausted, or Permanent with one line for a person. It never forces a tool.

    A result's `finish_reason` is "length" if a token limit cut it off, "content_filter" if it was filtered or
    refused, and "unknown" if the provider gave no known reason. The first two never hold calls. Reasoning is in
    `thought`, never in the content or the streamed text. If a reply calls tools and was not streamed, `thought` ends
    with its text.
    """

    result: CreateResult
    """The latest. It is kept because AssistantAgent's events do not say why a reply ended."""

    def __init__(self, llm: Llm, budget: Budget, clients: Clients) -> None:
        self.budget = budget
        """A chat replaces it for each turn."""
        self.error: PluginError | None = None
        """What the latest request raised. It is kept because an AutoGen team passes on only a traceback's text."""
        self.on_retry: Callable[[PluginError, int], None] | None = None
        """Told of each failure that another try follows, and of how many there have been."""
        self._llm = llm
        self._provider = provider_class(llm)(llm, clients)
        self._longest = history.UNCUT
        self._max_output = llm.max_output_tokens
        self._counted = (0, 0)  # the last prompt, in bytes and in the provider's tokens

    async def create(
        self,
        messages: Sequence[LLMMessage],
        *,
        tools: Sequence[Tool | ToolSchema] = (),
        tool_choice: Tool | Literal["auto", "required", "none"] = "auto",
        json_output: bool | type[BaseModel] | None = None,
        extra_create_args: Mapping[str, Any] = {},
        cancellation_token: CancellationToken | None = None,
    ) -> CreateResult:
        return await self._start(messages, tools, tool_choice != "none", None, cancellation_token)

    async def create_stream(
        self,
        messages: Sequence[LLMMessage],
        *,
        tools: Sequence[Tool | ToolSchema] = (),
        tool_choice: Tool | Literal["auto", "required", "none"] = "auto",
        json_output: bool | type[BaseModel] | None = None,
        extra_create_args: Mapping[str, Any] = {},
        cancellation_token: CancellationToken | None = None,
    ) -> AsyncGenerator[str | CreateResult, None]:
        chunks: asyncio.Queue[str | None] = asyncio.Queue()
        task = self._start(messages, tools, tool_choice != "none", chunks.put_nowait, cancellation_token)
        task.add_done_callback(lambda _: chunks.put_nowait(None))
        try:
            while (chunk := await chunks.get()) is not None:
                yield chunk
            yield task.result()
        finally:
            task.cancel()

    def _start(
        self,
        messages: Sequence[LLMMessage],
        tools: Sequence[Tool | ToolSchema],
        may_call: bool,
        on_text: OnText | None,
        token: CancellationToken | None,
    ) -> asyncio.Task[CreateResult]:
        """Run the request in a task of its own, so that a cancel reaches the SDK, which then closes the connection."""

        async def answer() -> CreateResult:
            self.error = None
            try:
                self.result = await self._with_retries(messages, _schemas(tools), may_call, on_text)
                return self.result
            except PluginError as error:
                self.error = error
                raise

        task = asyncio.create_task(answer())
        if token:
            token.link_future(task)
        return task

    async def _with_retries(
        self, messages: Sequence[LLMMessage], tools: list[ToolSchema], may_call: bool, on_text: OnText | None
    ) -> CreateResult:
        failures: list[PluginError] = []
        while True:
            prepared = history.prepare(messages, self._longest)
            try:
                grant = await self.budget.grant(self.count_tokens(prepared, tools=tools), self._max_output)
            except BudgetExhausted as limit:
                if failures:
                    raise Permanent(f"{failures[-1]} ({limit} allows no further try)") from None
                raise
            # The model is not told to finish before it has had one chance to call a tool.
            wrap_up = bool(grant.last and tools and may_call and self.budget.tokens)
            if wrap_up:
                self.budget.exhausted = grant.last
                prepared.append(UserMessage(content=_WRAP_UP, source="user"))
            try:
                return await self._once(
                    Request(prepared, tools, may_call and not wrap_up, grant.max_output), grant, on_text
                )
            except TooLong as error:
                if not self._make_room(prepared):
                    raise
                failures.append(error)
                self._announce(failures)
            except Transient as error:
                failures.append(error)
                if len(failures) > self._llm.retries:
                    raise Permanent(f"{error} (tries: {len(failures)})") from error
                if not grant.last:
                    self._announce(failures)
                    await self._back_off(error, len(failures))

    def _announce(self, failures: Sequence[PluginError]) -> None:
        if self.on_retry:
            self.on_retry(failures[-1], len(failures))

    def _make_room(self, prepared: Sequence[LLMMessage]) -> bool:
        """False if nothing is left to shorten. Some servers count the reply's room in the context too."""
        before = (self._longest, self._max_output)
        if (third := history.longest_part(prepared) // 3) >= _SHORTEST_CUT:
            self._longest = third
        self._max_output = min(self._max_output, _SMALL_REPLY)
        return (self._longest, self._max_output) != before

    async def _back_off(self, error: Transient, tries: int) -> None:
        wait = retry.delay(tries, longest=30) if error.retry_after is None else error.retry_after
        if (error.retry_after or 0) >= self._llm.timeout:
            raise Permanent(f"{error} (it asks for a wait of {format_duration(wait)})") from error
        log.warning("model request failed", error=str(error), retry_in=round(wait, 2))
        await asyncio.sleep(wait)

    async def _once(self, request: Request, grant: Grant, on_text: OnText | None) -> CreateResult:
        streamed: list[str] = []

        def relay(text: str) -> None:
            streamed.append(text)
            if on_text:
                on_text(text)

        estimate = self.count_tokens(request.messages, tools=request.tools)
        try:
            result = await self._provider.complete(request, relay if on_text else None)
        except BaseException as error:
            # A reply that was cancelled or broke off is billed, but its usage is not reported, so it is estimated.
            billed = streamed or isinstance(error, asyncio.CancelledError)
            await self.budget.settle(
                grant, estimate if billed else 0, len("".join(streamed)) // _BYTES_PER_TOKEN
            )
            if streamed and isinstance(error, PluginError):  # another try would repeat what was shown
                raise Permanent(str(error)) from error
            if isinstance(error, Exception) and not isinstance(error, PluginError):
                why = clean(describe(error))[:300]
                raise Permanent(
                    f"the reply is not {self._llm.provider}'s API; check base_url ({why})"
                ) from error
            raise
        usage = result.usage
        if usage.prompt_tokens:
            self._counted = (_size(request.messages, request.tools), usage.prompt_tokens)
        else:  # estimated, so that a server that reports no usage still spends the budget
            written = len(str(result.content)) + len(result.thought or "")
            usage = result.usage = RequestUsage(estimate, written // _BYTES_PER_TOKEN + 1)
        await self.budget.settle(grant, usage.prompt_tokens, usage.completion_tokens or 0)
        if result.finish_reason == "length" and grant.max_output < self._max_output:
            self.budget.exhausted = grant.last or "max_tokens"
        result.thought = result.thought and clean(result.thought)
        if isinstance(result.content, str):
            result.content = clean(result.content)
        else:
            for call in result.content:
                if parse_arguments(call.arguments) is None:
                    # AutoGen hangs on any parser error but JSONDecodeError, which this prefix makes certain.
                    call.arguments = f"not a JSON object: {clean(call.arguments)[:500]}"
        return result

    def count_tokens(self, messages: Sequence[LLMMessage], *, tools: Sequence[Tool | ToolSchema] = ()) -> int:
        """The provider's count of the last prompt, plus an estimate for what is new."""
        size, (counted_size, counted) = _size(messages, _schemas(tools)), self._counted
        if size < counted_size:
            return counted * size // counted_size
        return counted + (size - counted_size) // _BYTES_PER_TOKEN

    def remaining_tokens(
        self, messages: Sequence[LLMMessage], *, tools: Sequence[Tool | ToolSchema] = ()
    ) -> int:
        return self.budget.limits.max_tokens - self.budget.tokens - self.count_tokens(messages, tools=tools)

    def total_usage(self) -> RequestUsage:
        return RequestUsage(self.budget.input_tokens, self.budget.output_tokens)

    actual_usage = total_usage

    @property
    def longest(self) -> int:
        """The characters to which each message is cut, since the provider found a prompt too long."""
        return self._longest

    @property
    def model_info(self) -> ModelInfo:
        return MODEL_INFO

    @property
    def capabilities(self) -> Any:
        return MODEL_INFO

    async def close(self) -> None:
        """The connections are shared, and close with their `Clients`."""


def _schemas(tools: Sequence[Tool | ToolSchema]) -> list[ToolSchema]:
    schemas = [tool if isinstance(tool, dict) else tool.schema for tool in tools]
    return [
        ToolSchema(
            name=schema["name"],
            description=schema.get("description", ""),
            parameters=schema.get("parameters", ParametersSchema(type="object", properties={})),
        )
        for schema in schemas
    ]


def _size(messages: Sequence[LLMMessage], tools: Sequence[ToolSchema]) -> int:
    return sum(len(str(message.content).encode(errors="replace")) for message in messages) + len(
        json.dumps(tools)
    )
