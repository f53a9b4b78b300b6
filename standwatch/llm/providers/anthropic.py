"""Anthropic's Messages API. AutoGen's own client fails on the current SDK and drops thinking signatures."""

import asyncio
import json
from collections.abc import Sequence
from typing import Any

import anthropic
import httpx2
from anthropic.types import Message
from autogen_core import FunctionCall
from autogen_core.models import (
    AssistantMessage,
    CreateResult,
    FinishReasons,
    FunctionExecutionResultMessage,
    LLMMessage,
    RequestUsage,
    SystemMessage,
)

from standwatch.adapters.http import bounded
from standwatch.llm.providers.provider import OnText, Provider, Request, failure
from standwatch.model import Json
from standwatch.plugin import Transient

_FINISH: dict[str | None, FinishReasons] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}


class AnthropicMessages(Provider):
    async def complete(self, request: Request, on_text: OnText | None) -> CreateResult:
        llm = self.llm
        sdk = self.clients.get(
            ("anthropic", llm.base_url, self.key),
            lambda: anthropic.AsyncAnthropic(
                api_key=self.key,
                base_url=llm.base_url,
                max_retries=0,
                http_client=anthropic.DefaultAsyncHttpxClient(event_hooks=bounded.hooks()),
            ),
        )
        body = self._body(request)
        try:
            if on_text is None:
                return self._result(await sdk.messages.create(**body, timeout=llm.request_timeout))
            async with sdk.messages.stream(**body, timeout=llm.request_timeout) as stream:
                async for text in stream.text_stream:
                    on_text(text)
                    # yield to the event loop, or a backlog of chunks would stall the other chats
                    await asyncio.sleep(0)
                message = await stream.get_final_message()
        except anthropic.APIError as error:
            raise failure("anthropic", error) from error
        except httpx2.TransportError as error:
            raise Transient("anthropic broke off its reply") from error
        if message.stop_reason is None:
            raise Transient("anthropic broke off its reply")
        return self._result(message)

    def _body(self, request: Request) -> dict[str, Any]:
        body: dict[str, Any] = {
            "model": self.llm.model,
            "max_tokens": request.max_output,
            "messages": self._messages(request.messages),
        }
        if system := "\n\n".join(m.content for m in request.messages if isinstance(m, SystemMessage)):
            body["system"] = system
        if request.tools:
            body["tools"] = [
                {"name": t["name"], "description": t["description"], "input_schema": t["parameters"]}
                for t in request.tools
            ]
            body["tool_choice"] = {"type": "auto" if request.may_call else "none"}
        return body

    def _messages(self, messages: Sequence[LLMMessage]) -> list[Json]:
        turns: list[Json] = []
        for message in messages:
            role = "assistant" if isinstance(message, AssistantMessage) else "user"
            if not (blocks := self._blocks(message)):
                continue
            if turns and turns[-1]["role"] == role:
                turns[-1]["content"] += blocks
            else:
                turns.append({"role": role, "content": list(blocks)})
        if not turns or turns[-1]["role"] == "assistant":  # a team's speaker can get two turns in a row
            turns.append({"role": "user", "content": _text("Go on.")})
        return turns

    def _blocks(self, message: LLMMessage) -> list[Json]:
        if isinstance(message, SystemMessage):
            return []
        if isinstance(message, FunctionExecutionResultMessage):
            return [
                {
                    "type": "tool_result",
                    "tool_use_id": r.call_id,
                    "content": r.content,
                    "is_error": bool(r.is_error),
                }
                for r in message.content
            ]
        if isinstance(message, AssistantMessage) and isinstance(message.content, list):
            return self.turns.get(message.content[0].id) or _text(message.thought or "") + [
                {"type": "tool_use", "id": call.id, "name": call.name, "input": json.loads(call.arguments)}
                for call in message.content
            ]
        return _text(str(message.content))

    def _result(self, message: Message) -> CreateResult:
        text = "".join(block.text for block in message.content if block.type == "text")
        calls = [
            FunctionCall(id=block.id, name=block.name, arguments=json.dumps(block.input))
            for block in message.content
            if block.type == "tool_use"
        ]
        if message.stop_reason in _FINISH:
            calls = []  # a call that was cut off still parses, with some of its arguments missing
        if calls:
            self.turns[calls[0].id] = [
                {key: value for key, value in block.to_dict().items() if value is not None}
                for block in message.content
                if block.type != "text" or block.text.strip()
            ]
        used = message.usage
        cached = (used.cache_creation_input_tokens or 0) + (used.cache_read_input_tokens or 0)
        return CreateResult(
            finish_reason="function_calls" if calls else _FINISH.get(message.stop_reason, "stop"),
            content=calls or text,
            thought=text if calls and text else None,
            usage=RequestUsage(used.input_tokens + cached, used.output_tokens),
            cached=False,
        )


def _text(text: str) -> list[Json]:
    return [{"type": "text", "text": text}] if text.strip() else []  # the API refuses a blank block
