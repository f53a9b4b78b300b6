"""OpenAI's Responses API, which its newest models need for tools. Nothing is stored at OpenAI."""

import asyncio
from typing import Any

import openai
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
from openai.types.responses import Response

from standwatch.adapters.http import bounded
from standwatch.llm.providers.provider import OnText, Provider, Request, failure, refusal
from standwatch.model import Json
from standwatch.plugin import Transient


class OpenAIResponses(Provider):
    async def complete(self, request: Request, on_text: OnText | None) -> CreateResult:
        llm = self.llm
        sdk = self.clients.get(
            ("openai", llm.base_url, self.key),
            lambda: openai.AsyncOpenAI(
                api_key=self.key,
                base_url=llm.base_url,
                max_retries=0,
                http_client=openai.DefaultAsyncHttpxClient(event_hooks=bounded.hooks()),
            ),
        )
        body = self._body(request)
        try:
            if on_text is None:
                return self._result(await sdk.responses.create(**body, timeout=llm.request_timeout))
            response = None
            async with await sdk.responses.create(**body, stream=True, timeout=llm.request_timeout) as events:
                async for event in events:
                    if event.type in ("response.output_text.delta", "response.refusal.delta"):
                        on_text(event.delta)
                        # yield to the event loop, or a backlog of chunks would stall the other chats
                        await asyncio.sleep(0)
                    elif event.type in ("response.completed", "response.incomplete", "response.failed"):
                        response = event.response
                    elif event.type == "error":
                        raise refusal("openai", 200, event.to_dict())
        except openai.APIError as error:
            raise failure("openai", error) from error
        if response is None:
            raise Transient("openai broke off its reply")
        return self._result(response)

    def _body(self, request: Request) -> dict[str, Any]:
        body: dict[str, Any] = {
            "model": self.llm.model,
            "max_output_tokens": request.max_output,
            "store": False,
            "input": [item for message in request.messages for item in self._items(message)],
        }
        if system := "\n\n".join(m.content for m in request.messages if isinstance(m, SystemMessage)):
            body["instructions"] = system
        if self.llm.temperature is not None:
            body["temperature"] = self.llm.temperature
        if request.tools:
            # Strict mode takes only a subset of JSON Schema. The workbench checks the arguments itself.
            body["tools"] = [{**tool, "type": "function", "strict": False} for tool in request.tools]
            body["tool_choice"] = "auto" if request.may_call else "none"
        return body

    def _items(self, message: LLMMessage) -> list[Json]:
        if isinstance(message, SystemMessage):
            return []
        if isinstance(message, FunctionExecutionResultMessage):
            return [
                {"type": "function_call_output", "call_id": result.call_id, "output": result.content}
                for result in message.content
            ]
        if not isinstance(message, AssistantMessage):
            return [{"role": "user", "content": str(message.content)}]
        if isinstance(message.content, str):
            return [{"role": "assistant", "content": message.content}]
        said: list[Json] = [{"role": "assistant", "content": message.thought}] if message.thought else []
        return self.turns.get(message.content[0].id) or said + [
            {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
            for call in message.content
        ]

    def _result(self, response: Response) -> CreateResult:
        if response.error:
            raise refusal("openai", 200, response.error.to_dict())
        text = "".join(
            part.text if part.type == "output_text" else part.refusal
            for item in response.output
            if item.type == "message"
            for part in item.content
        )
        calls = [
            FunctionCall(id=item.call_id, name=item.name, arguments=item.arguments)
            for item in response.output
            if item.type == "function_call"
        ]
        finish: FinishReasons = "function_calls" if calls else "stop"
        if response.status == "incomplete":
            filtered = response.incomplete_details and response.incomplete_details.reason == "content_filter"
            calls, finish = [], "content_filter" if filtered else "length"
        if calls:
            self.turns[calls[0].id] = [item.to_dict(exclude_none=True) for item in response.output]
        used = response.usage
        return CreateResult(
            finish_reason=finish,
            content=calls or text,
            thought=text if calls and text else None,
            usage=RequestUsage(used.input_tokens, used.output_tokens) if used else RequestUsage(0, 0),
            cached=False,
        )
