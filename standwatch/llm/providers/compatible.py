"""Any server that speaks OpenAI's Chat Completions, through AutoGen's stock client."""

import logging
import uuid
import warnings
from collections.abc import AsyncGenerator
from typing import Any

import openai
from autogen_core import EVENT_LOGGER_NAME, CancellationToken, FunctionCall
from autogen_core.models import CreateResult
from autogen_ext.models.openai import OpenAIChatCompletionClient
from openai.types.chat import ChatCompletionChunk, ChatCompletionMessageParam, ChatCompletionToolParam

from standwatch.adapters.http import bounded
from standwatch.llm.providers.model_info import MODEL_INFO
from standwatch.llm.providers.provider import OnText, Provider, Request, failure
from standwatch.plugin import Transient

# The stock client logs whole prompts at INFO, and warns whenever a server renames its model.
logging.getLogger(EVENT_LOGGER_NAME).setLevel(logging.WARNING)
warnings.filterwarnings("ignore", module=__name__)


class _ClosesItsStream(OpenAIChatCompletionClient):
    """AutoGen's client reads each chunk in its own task, so a cancel between two would leave the connection open."""

    async def _create_stream_chunks(
        self,
        tool_params: list[ChatCompletionToolParam],
        oai_messages: list[ChatCompletionMessageParam],
        create_args: dict[str, Any],
        cancellation_token: CancellationToken | None,
    ) -> AsyncGenerator[ChatCompletionChunk, None]:
        async with await self._client.chat.completions.create(
            messages=oai_messages, stream=True, tools=tool_params or openai.omit, **create_args
        ) as chunks:
            async for chunk in chunks:
                yield chunk


class CompatibleChat(Provider):
    async def complete(self, request: Request, on_text: OnText | None) -> CreateResult:
        llm = self.llm
        stock = self.clients.get(
            ("openai-compatible", llm.base_url, self.key, llm.model, llm.request_timeout),
            # AutoGen hands `http_client` on to the SDK, but leaves it out of its type.
            lambda: _ClosesItsStream(  # type: ignore[call-arg]
                model=llm.model,
                base_url=str(llm.base_url),
                api_key=self.key,
                timeout=llm.request_timeout,
                max_retries=0,
                http_client=openai.DefaultAsyncHttpxClient(event_hooks=bounded.hooks()),
                model_info=MODEL_INFO,
                include_name_in_message=False,
            ),
        )
        extra: dict[str, Any] = {"max_tokens": request.max_output}
        if llm.temperature is not None:
            extra["temperature"] = llm.temperature
        options: dict[str, Any] = {
            "tools": request.tools,
            "tool_choice": "auto" if request.may_call else "none",
            "extra_create_args": extra,
        }
        try:
            if on_text is None:
                return _repaired(await stock.create(request.messages, **options))
            async for chunk in stock.create_stream(request.messages, **options, include_usage=True):
                if isinstance(chunk, str):
                    on_text(chunk)
                elif chunk.finish_reason != "unknown" or chunk.usage.prompt_tokens:
                    return _repaired(chunk)
        except openai.APIError as error:
            raise failure("the model server", error) from error
        raise Transient("the model server broke off its reply")


def _repaired(result: CreateResult) -> CreateResult:
    """Some servers give a call no id, or "" for no arguments."""
    if isinstance(result.content, list):
        empty = "" if result.finish_reason == "length" else "{}"
        result.content = [
            FunctionCall(id=call.id or uuid.uuid4().hex, name=call.name, arguments=call.arguments or empty)
            for call in result.content
        ]
    return result
