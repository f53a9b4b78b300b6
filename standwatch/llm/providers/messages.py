"""Translates AutoGen's messages to pydantic-ai's, and restores the reasoning that AutoGen's have no place for."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace

from autogen_core import FunctionCall
from autogen_core.models import AssistantMessage, FunctionExecutionResultMessage, LLMMessage, SystemMessage
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from standwatch.llm.providers.provider import Request, well_formed
from standwatch.llm.text import clean


class Turns:
    """The provider's own form of each reply that called tools. Its reasoning and signatures have to go back."""

    def __init__(self, flags_errors: bool) -> None:
        self._flags_errors = flags_errors
        self._kept: dict[str, tuple[ModelResponse, bytes]] = {}

    def keep(self, request: Request, calls: Sequence[FunctionCall], response: ModelResponse) -> None:
        calls = [well_formed(call) for call in calls]
        arguments = (call.arguments for call in calls)
        parts: list[ModelResponsePart] = []
        for part in response.parts:
            if isinstance(part, ToolCallPart):
                parts.append(replace(part, args=next(arguments)))
            elif isinstance(part, TextPart | ThinkingPart) and not _signed(part):
                if part.content.strip():  # Anthropic refuses a blank block
                    parts.append(replace(part, content=clean(part.content)))
            else:
                parts.append(part)
        self._kept[str(calls)] = (replace(response, parts=parts), _prefixes(request)[-1])

    def translate(self, request: Request) -> list[ModelMessage]:
        told: list[ModelMessage] = []
        for message, prefix in zip(request.messages, _prefixes(request), strict=False):
            if isinstance(message, AssistantMessage):
                if (response := self._response(message, prefix)).parts:
                    told.append(response)
            elif parts := _request_parts(message, self._flags_errors):
                if told and isinstance(told[-1], ModelRequest):
                    parts = [*told.pop().parts, *parts]
                told.append(ModelRequest(parts))
        last = told.pop() if told and isinstance(told[-1], ModelRequest) else None
        if not isinstance(last, ModelRequest):  # a team's speaker can get two turns in a row
            last = ModelRequest([UserPromptPart("Go on.")])
        system = "\n\n".join(each.content for each in request.messages if isinstance(each, SystemMessage))
        return [*told, replace(last, instructions=system or None)]

    def _response(self, message: AssistantMessage, prefix: bytes) -> ModelResponse:
        if isinstance(message.content, str):
            return ModelResponse([TextPart(message.content)] if message.content.strip() else [])
        if kept := self._kept.get(str(message.content)):
            response, answered = kept
            if answered == prefix:
                return response
            return replace(response, parts=[part for part in response.parts if not _bound_to_prefix(part)])
        said = [TextPart(message.thought)] if message.thought and message.thought.strip() else []
        return ModelResponse([*said, *(ToolCallPart(c.name, c.arguments, c.id) for c in message.content)])


def _request_parts(message: LLMMessage, flags_errors: bool) -> list[ModelRequestPart]:
    if isinstance(message, FunctionExecutionResultMessage):
        return [
            ToolReturnPart(
                each.name,
                each.content
                if each.content.strip()
                else "(empty)",  # Anthropic and Bedrock refuse a blank text
                each.call_id,
                outcome="failed" if each.is_error and flags_errors else "success",
            )
            for each in message.content
        ]
    if isinstance(message, SystemMessage) or not str(message.content).strip():
        return []
    return [UserPromptPart(str(message.content))]


def _prefixes(request: Request) -> list[bytes]:
    """A hash of all that precedes each message, and then one of the whole request."""
    running = hashlib.sha256(json.dumps(request.tools).encode())
    hashes = [running.digest()]
    for message in request.messages:
        running.update(ascii(message).encode())
        hashes.append(running.digest())
    return hashes


def _signed(part: TextPart | ThinkingPart) -> bool:
    return bool(part.provider_details or (isinstance(part, ThinkingPart) and part.signature))


def _bound_to_prefix(part: ModelResponsePart) -> bool:
    """Claude refuses its own thinking once anything before it has changed, and accepts the turn without it."""
    return isinstance(part, ThinkingPart) and (
        part.provider_name in ("anthropic", "bedrock")
        or str((part.provider_details or {}).get("format")).startswith("anthropic")
    )
