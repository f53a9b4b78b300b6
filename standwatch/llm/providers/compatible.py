"""OpenAI's Chat Completions, as Ollama, OpenRouter and any other compatible server speak it."""

import re
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from openai.types.chat import ChatCompletion
from pydantic import ValidationError
from pydantic_ai import exceptions as errors
from pydantic_ai.messages import FinishReason, ModelResponse, ThinkingPart
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIChatModelSettings
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.ollama import OllamaProvider
from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider
from pydantic_ai.providers.openrouter import OpenRouterProvider
from pydantic_ai.settings import ModelSettings

from standwatch.llm.providers.direct import Provider
from standwatch.llm.providers.openai import sdk
from standwatch.llm.providers.provider import Request
from standwatch.model import Json
from standwatch.plugin import PluginError, Transient

_REFUSES_MAX_TOKENS = re.compile(r"(^|/)(o\d|gpt-[5-9])")
_FINISH: dict[str | None, FinishReason | None] = {
    None: None,  # pydantic-ai makes it "stop"
    "error": "error",
    "end_turn": "stop",
    "eos": "stop",
    "eos_token": "stop",
    "max_tokens": "length",
    "model_length": "length",
}
_DETAILS = "reasoning_details"
# pydantic-ai would take the tags out anywhere in a reply, and give reasoning that was cut off as the answer.
_NO_TAGS = ("\0<", "\0>")
# What Google documents for a call that Gemini did not make in this conversation.
_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}


class _ChatModel(OpenAIChatModel):
    def validate_completion(self, response: ChatCompletion) -> Any:
        for part in (response, *(response.choices or ())):
            if error := getattr(part, "error", None):
                raise errors.ModelAPIError(self.model_name, "an error in a reply", body={"error": error})
        try:
            return super().validate_completion(response)
        except ValidationError:  # other servers leave out fields that OpenAI's types require
            return response

    def _map_model_response(self, message: ModelResponse) -> Any:
        details = [part for part in message.parts if isinstance(part, ThinkingPart) and part.id == _DETAILS]
        parts = [part for part in message.parts if part not in details]
        mapped: Any = super()._map_model_response(replace(message, parts=parts))
        if details:
            mapped[_DETAILS] = [part.provider_details for part in details]
        if "gemini" in self.model_name and not message.provider_name and mapped.get("tool_calls"):
            mapped["tool_calls"][0] |= _UNSIGNED
        return mapped


class CompatibleChat(Provider):
    async def connect(self) -> Model:
        vendor = OpenAICompatibleProvider("openai-compatible", openai_client=sdk(self, self.llm.base_url))
        return _ChatModel(self.llm.model, provider=vendor, profile=self._profile(self._limit["renamed"]))

    @property
    def _limit(self) -> dict[str, bool]:
        """Whether the model takes `max_completion_tokens`. Servers that do not know that name ignore it."""
        return self.clients.get(
            ("output limit", self.llm.base_url, self.llm.model),
            lambda: {"renamed": bool(_REFUSES_MAX_TOKENS.search(self.llm.model))},
        )

    def _profile(self, renamed: bool) -> OpenAIModelProfile:
        return OpenAIModelProfile(
            json_schema_transformer=None,
            thinking_tags=_NO_TAGS,
            openai_chat_supports_max_completion_tokens=renamed,
        )

    def settings(self, request: Request) -> ModelSettings:
        return super().settings(request) | OpenAIChatModelSettings(openai_include_unmapped_response_data=True)

    def checked(self, response: ModelResponse, streamed: bool) -> ModelResponse:
        details = response.provider_details or {}
        finish = response.finish_reason
        if "refusal" not in details:
            finish = _FINISH.get(details.get("finish_reason"), finish)
        response = replace(
            response,
            parts=[*_reasoning_details(details.get("unmapped", {})), *response.parts],
            finish_reason=finish,
        )
        # The usage comes last, so a stream that has it did not break off.
        return super().checked(response, streamed and not response.usage.input_tokens)

    def failure(self, error: errors.ModelAPIError | errors.UserError, model: Model) -> PluginError | None:
        failure = super().failure(error, model)
        sent_old_name = not model.profile.get("openai_chat_supports_max_completion_tokens")
        if sent_old_name and "'max_completion_tokens' instead" in str(
            failure
        ):  # a gateway's alias hides the model
            self._limit["renamed"], self._model = True, None
            return Transient(str(failure), 0)
        return failure


class OllamaChat(CompatibleChat):
    async def connect(self) -> Model:
        url = (self.llm.base_url or "http://localhost:11434").rstrip("/")
        vendor = OllamaProvider(openai_client=sdk(self, url if urlsplit(url).path else f"{url}/v1"))
        return _ChatModel(self.llm.model, provider=vendor, profile=self._profile(False))


class OpenRouterChat(CompatibleChat):
    async def connect(self) -> Model:
        url = self.llm.base_url or "https://openrouter.ai/api/v1"
        vendor = OpenRouterProvider(openai_client=sdk(self, url))
        return _ChatModel(self.llm.model, provider=vendor, profile=self._profile(False))


def _reasoning_details(unmapped: dict[str, Json]) -> list[ThinkingPart]:
    """OpenRouter's signed form of the reasoning. A stream sends a text in pieces, and then its signature."""
    messages = [
        unmapped.get("message", {}),
        *(chunk.get("delta", {}) for chunk in unmapped.get("chunks", ())),
    ]
    whole: list[dict[str, Json]] = []
    for piece in (piece for message in messages for piece in message.get(_DETAILS) or ()):
        key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type"))
        last = whole[-1] if whole and "chunks" in unmapped else {}
        if key and all(last.get(each) == piece.get(each) for each in ("type", "index")):
            text = (last.get(key) or "") + (piece.get(key) or "")
            last |= {name: value for name, value in piece.items() if value} | {key: text}
        else:
            whole.append(dict(piece))
    return [ThinkingPart("", id=_DETAILS, provider_details=each) for each in whole]
