"""Anthropic's `POST /v1/messages`."""

import uuid

from anthropic.types import Message, RawMessageStreamEvent
from anthropic.types.message_create_params import MessageCreateParams
from pydantic import TypeAdapter

from tests.providers.script import Asked, Route, SignedThinking, check_tools, require
from tests.providers.shapes import conform

EVENT = TypeAdapter(RawMessageStreamEvent)
ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
ENDS = {"length": "max_tokens", "content_filter": "refusal", "refusal": "refusal", "nothing": None}


def _text(content):
    if isinstance(content, str):
        return content
    require(all(block["text"].strip() for block in content), "text content blocks must not be blank")
    return "".join(block["text"] for block in content)


def _prefix(body, messages=None):
    return [body.get("system"), body.get("tools"), body["messages"][:messages]]


class Messages(Route):
    def __init__(self):
        self.thinking = SignedThinking()

    def key(self, headers):
        return headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ")

    def error(self, failure):
        kind = ERRORS.get(failure.status, "api_error")
        return {"type": "error", "error": {"type": kind, "message": failure.message}}

    def read(self, body, headers):
        require("anthropic-version" in headers, "anthropic-version: header is required")
        conform(body, MessageCreateParams)
        require(body["max_tokens"] >= 1, "max_tokens: must be at least 1")
        tools = body.get("tools", [])
        check_tools([tool["name"] for tool in tools], [tool["input_schema"] for tool in tools])
        require(tools or "tool_choice" not in body, "tool_choice: may only be given with tools")
        require(
            body["messages"] and body["messages"][-1]["role"] == "user", "messages: must end with the user"
        )
        said, waiting = [], []
        for message in body["messages"]:
            blocks = message["content"]
            blocks = [{"type": "text", "text": blocks}] if isinstance(blocks, str) else blocks
            require(blocks, "messages: content must not be empty")
            answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
            require(
                sorted(answered) == sorted(waiting), "each tool_use needs a tool_result in the next message"
            )
            require(
                all(b["type"] == "tool_result" for b in blocks[: len(answered)]), "tool_result must be first"
            )
            waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
            for block in blocks:
                if block["type"] == "text":
                    require(block["text"].strip(), "messages: text content blocks must not be blank")
                    said.append((message["role"], block["text"]))
                elif block["type"] == "tool_result":
                    said.append(("tool", _text(block["content"])))
        for index, message in enumerate(body["messages"]):
            for block in message["content"] if isinstance(message["content"], list) else ():
                if block["type"] == "tool_use":
                    first = message["content"][0]
                    signed = first if first["type"] == "thinking" else None
                    self.thinking.check(block["id"], signed, _prefix(body, index))
        may_call = body.get("tool_choice", {}).get("type") != "none"
        schemas = {t["name"]: t["input_schema"] for t in tools}
        return Asked(body, _text(body.get("system", "")), said, schemas, may_call)

    def whole(self, reply, asked):
        content = []
        if reply.thinking:
            content.append({"type": "thinking", "thinking": reply.thinking, "signature": uuid.uuid4().hex})
            self.thinking.issue(content[0], reply.calls, _prefix(asked.body))
        if reply.text:
            content.append({"type": "text", "text": reply.text})
        content += [
            {"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in reply.calls
        ]
        message = {
            "id": f"msg_{uuid.uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "model": asked.body["model"],
            "content": content,
            "stop_reason": ENDS.get(reply.ends, "tool_use" if reply.calls else "end_turn"),
            "stop_sequence": None,
            "usage": {"input_tokens": reply.usage[0], "output_tokens": reply.usage[1]},
        }
        Message.model_validate(message)
        return message

    def stream(self, reply, asked):
        """Yields each event's name, its data, and whether it is a word of the text."""
        for event in self._events(reply, self.whole(reply, asked)):
            EVENT.validate_python(event)
            yield event["type"], event, event.get("delta", {}).get("type") == "text_delta"
            if event["type"] == "message_start":
                yield "ping", {"type": "ping"}, False

    def stream_error(self):
        return "error", {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}

    def _events(self, reply, message):
        usage = message["usage"]
        empty = {"content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
        yield {"type": "message_start", "message": message | empty}
        arguments = {call.id: call.json for call in reply.calls}
        for index, block in enumerate(message["content"]):
            if block["type"] == "thinking":
                start = {"thinking": "", "signature": ""}
                deltas = [{"type": f"{key}_delta", key: block[key]} for key in start]
            elif block["type"] == "text":
                start, deltas = {"text": ""}, [{"type": "text_delta", "text": word} for word in reply.words]
            else:
                text, start = arguments[block["id"]], {"input": {}}
                deltas = [{"type": "input_json_delta", "partial_json": part} for part in (text[:5], text[5:])]
            yield {"type": "content_block_start", "index": index, "content_block": block | start}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": usage["output_tokens"]}}
        yield {"type": "message_stop"}
