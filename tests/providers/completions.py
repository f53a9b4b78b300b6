"""OpenAI's `POST /v1/chat/completions` and `/v1/embeddings`, which compatible servers copy."""

import json
import re
import uuid
import zlib

from openai.types import CreateEmbeddingResponse, EmbeddingCreateParams
from openai.types.chat import ChatCompletion, ChatCompletionChunk, CompletionCreateParams

from tests.providers.script import Asked, Malformed, check_tools, require
from tests.providers.shapes import conform


class OpenAIRoute:
    def key(self, headers):
        return headers.get("authorization", "").removeprefix("Bearer ")

    def error(self, failure):
        kind = "server_error" if failure.status >= 500 else "invalid_request_error"
        return {"error": {"message": failure.message, "type": kind, "param": None, "code": failure.code}}


class Completions(OpenAIRoute):
    def read(self, body, headers):
        conform(body, CompletionCreateParams)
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

    def whole(self, reply, asked):
        message = {"role": "assistant", "content": reply.text or None}
        if reply.calls:
            message["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.json}}
                for call in reply.calls
            ]
        finish = "length" if reply.cut_off else "tool_calls" if reply.calls else "stop"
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
        return completion

    def stream(self, reply, asked):
        whole = self.whole(reply, asked)
        [choice], usage = whole.pop("choices"), whole.pop("usage", None)
        deltas = [{"role": "assistant", "content": ""}, *({"content": word} for word in reply.words)]
        for index, call in enumerate(choice["message"].get("tool_calls", [])):
            text = call["function"]["arguments"]
            first = call | {"index": index, "function": call["function"] | {"arguments": text[:5]}}
            deltas += [
                {"tool_calls": [part]}
                for part in (first, {"index": index, "function": {"arguments": text[5:]}})
            ]
        chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
        chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]})
        if usage and asked.body.get("stream_options", {}).get("include_usage"):
            chunks.append({"choices": [], "usage": usage})
        for chunk in chunks:
            chunk |= whole | {"object": "chat.completion.chunk"}
            ChatCompletionChunk.model_validate(chunk)
            yield None, chunk, any(each["delta"].get("content") for each in chunk["choices"])
        yield None, "[DONE]", False

    def stream_error(self):
        return None, {"error": {"message": "Overloaded", "type": "server_error", "param": None, "code": None}}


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
