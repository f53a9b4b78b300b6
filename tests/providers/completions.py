"""OpenAI's `POST /v1/chat/completions` and `/v1/embeddings`, which compatible servers copy."""

import copy
import json
import re
import uuid
import zlib

from openai.types import CreateEmbeddingResponse, EmbeddingCreateParams
from openai.types.chat import ChatCompletion, ChatCompletionChunk, CompletionCreateParams

from tests.providers.script import Asked, Malformed, Route, SignedThinking, check_tools, require
from tests.providers.shapes import conform

ENDS = {"length": "length", "content_filter": "content_filter"}
O_SERIES = ("o3-mini", "openai/o4-mini", "alias-of-o3")
CLAUDE = "anthropic-claude-v1"
UNSIGNED = "skip_thought_signature_validator"
REASONING = ("reasoning", "reasoning_content", "reasoning_details")


class OpenAIRoute(Route):
    def key(self, headers):
        return headers.get("authorization", "").removeprefix("Bearer ")

    def error(self, failure):
        kind = "server_error" if failure.status >= 500 else "invalid_request_error"
        return {"error": {"message": failure.message, "type": kind, "param": None, "code": failure.code}}


class Completions(OpenAIRoute):
    def __init__(self, thinks_in="reasoning_content"):
        self.thinks_in = thinks_in
        self.claude, self.reasoning, self.signatures = SignedThinking(), {}, {}

    def read(self, body, headers):
        conform(_without_extensions(body), CompletionCreateParams)
        require(
            "max_tokens" not in body or body["model"] not in O_SERIES,
            "Unsupported parameter: 'max_tokens' is not supported with this model. "
            "Use 'max_completion_tokens' instead.",
        )
        for index, message in enumerate(body["messages"]):
            if message.get("tool_calls"):
                self._check_reasoning(body, index, message)
        tools = [tool["function"] for tool in body.get("tools", [])]
        check_tools([tool["name"] for tool in tools], [tool["parameters"] for tool in tools])
        require(tools or "tool_choice" not in body, "tool_choice is only allowed when tools are specified")
        require(body.get("stream") or "stream_options" not in body, "stream_options needs stream")
        system, said, waiting = "", [], set()
        for message in body["messages"]:
            if message["role"] == "tool":
                require(message["tool_call_id"] in waiting, "a tool message must answer a tool call")
                waiting.remove(message["tool_call_id"])
            else:
                require(not waiting, "each tool call must be followed by a tool message")
                waiting = {call["id"] for call in message.get("tool_calls", [])}
            for call in message.get("tool_calls", []):
                try:
                    json.loads(call["function"]["arguments"])
                except ValueError:
                    raise Malformed("a tool call's arguments must be JSON") from None
            if message["role"] == "system":
                system += message["content"]
            elif message.get("content"):
                said.append((message["role"], message["content"]))
        require(not waiting, "each tool call must be followed by a tool message")
        schemas = {tool["name"]: tool["parameters"] for tool in tools}
        return Asked(body, system, said, schemas, body.get("tool_choice") != "none")

    def _check_reasoning(self, body, index, message):
        calls = message["tool_calls"]
        if details := [each for each in message.get("reasoning_details", ()) if each["format"] == CLAUDE]:
            require(len(details) == 1, "reasoning_details: a block came back in pieces")
        self.claude.check(calls[0]["id"], details[0] if details else None, _prefix(body, index))
        for name, value in self.reasoning.get(calls[0]["id"], {}).items():
            require(message.get(name) == value, f"the `{name}` of a turn with tool calls must be passed back")
        if "gemini" in body["model"]:
            signature = calls[0].get("extra_content", {}).get("google", {}).get("thought_signature")
            require(
                signature == self.signatures.get(calls[0]["id"], UNSIGNED),
                "Function call is missing a thought_signature in functionCall parts.",
            )

    def whole(self, reply, asked):
        message = {"role": "assistant", "content": reply.text or None}
        if reply.ends == "refusal":
            message |= {"content": None, "refusal": reply.text}
        if reply.calls:
            message["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.json}}
                for call in reply.calls
            ]
        if reply.thinking:
            self._think(reply, asked, message)
        finish = ENDS.get(reply.ends, "tool_calls" if reply.calls else "stop")
        completion = {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "object": "chat.completion",
            "created": 1,
            "model": asked.body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        }
        if used := reply.usage:
            completion["usage"] = {
                "prompt_tokens": used[0],
                "completion_tokens": used[1],
                "total_tokens": sum(used),
            }
        ChatCompletion.model_validate(completion)
        if reply.ends == "nothing":
            completion["choices"][0]["finish_reason"] = None
        return completion

    def _think(self, reply, asked, message):
        signature, reply.thinks_in = uuid.uuid4().hex, reply.thinks_in or self.thinks_in
        if reply.thinks_in == "tags":
            end = "\n</think>\n\n" if reply.text or reply.ends != "length" else ""
            message["content"] = f"<think>\n{reply.thinking}{end}{reply.text}"
        elif reply.thinks_in == "thought_signature":
            message["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": signature}}
            self.signatures[reply.calls[0].id] = signature
        elif reply.thinks_in == "reasoning_details":
            block = {"type": "reasoning.text", "format": CLAUDE, "index": 0, "text": reply.thinking}
            message |= {"reasoning": reply.thinking, "reasoning_details": [block | {"signature": signature}]}
            self.claude.issue(message["reasoning_details"][0], reply.calls, _prefix(asked.body))
        else:
            message[reply.thinks_in] = reply.thinking
            self.reasoning |= {call.id: {reply.thinks_in: reply.thinking} for call in reply.calls}

    def stream(self, reply, asked):
        whole = self.whole(reply, asked)
        [choice], usage = whole.pop("choices"), whole.pop("usage", None)
        deltas = [{"role": "assistant", "content": ""}, *_deltas(reply, choice["message"])]
        chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
        chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]})
        if usage and asked.body.get("stream_options", {}).get("include_usage"):
            chunks.append({"choices": [], "usage": usage})
        for chunk in chunks:
            chunk |= whole | {"object": "chat.completion.chunk"}
            ChatCompletionChunk.model_validate(chunk)
            yield None, chunk, any(each["delta"].get("content") for each in chunk["choices"])
        yield None, "[DONE]", False

    def error_inside_200(self, failure, streamed):
        error = {"error": {"code": failure.status, "message": failure.message}}
        choice = {"index": 0, "delta": {"content": ""}, "finish_reason": "error"}
        return error | {"object": "chat.completion.chunk", "choices": [choice]} if streamed else error

    def stream_error(self):
        return None, {"error": {"message": "Overloaded", "type": "server_error", "param": None, "code": None}}


def _without_extensions(body):
    """OpenAI's own types do not have what other servers add."""
    body = copy.deepcopy(body)
    for message in body.get("messages", ()):
        for name in REASONING:
            message.pop(name, None)
        for call in message.get("tool_calls", ()):
            call.pop("extra_content", None)
    return body


def _prefix(body, messages=None):
    return [body.get("tools"), body["messages"][:messages]]


def _deltas(reply, message):
    for name in ("reasoning", "reasoning_content"):
        yield from ({name: part} for part in _threes(message.get(name, "")))
    for block in message.get("reasoning_details", ()):
        empty = block | {"text": "", "signature": ""}
        yield from ({"reasoning_details": [empty | {"text": part}]} for part in _threes(block["text"]))
        yield {"reasoning_details": [block | {"text": ""}]}
    if reply.thinking and reply.thinks_in == "tags":
        yield from ({"content": part} for part in _threes(message["content"]))
    else:
        yield from ({"refusal" if reply.ends == "refusal" else "content": word} for word in reply.words)
    for index, call in enumerate(message.get("tool_calls", [])):
        text = call["function"]["arguments"]
        yield {
            "tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": text[:5]}}]
        }
        yield {"tool_calls": [{"index": index, "function": {"arguments": text[5:]}}]}


def _threes(text):
    return [text[start : start + 3] for start in range(0, len(text), 3)]


def embeddings(body):
    """Hashed words, in a length and an order that depend on the model's name."""
    conform(body, EmbeddingCreateParams)
    require(body["input"] and all(body["input"]), "input must not be empty")
    length, data = 64 + len(body["model"]), []
    for index, text in enumerate(body["input"]):
        vector = [0.0] * length
        for word in re.findall(r"\w+", text.lower()):
            vector[zlib.crc32(f"{body['model']} {word}".encode()) % length] += 1
        data.append({"object": "embedding", "index": index, "embedding": vector})
    reply = {
        "object": "list",
        "model": body["model"],
        "data": data,
        "usage": {"prompt_tokens": 1, "total_tokens": 1},
    }
    CreateEmbeddingResponse.model_validate(reply)
    return reply
