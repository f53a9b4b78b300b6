"""OpenAI's `POST /v1/responses`."""

import uuid

from openai.types.responses import Response, ResponseCreateParams, ResponseStreamEvent
from pydantic import TypeAdapter

from tests.providers.completions import OpenAIRoute
from tests.providers.script import Asked, check_tools, require
from tests.providers.shapes import conform

EVENT = TypeAdapter(ResponseStreamEvent)
ENDS = {"length": "max_output_tokens", "content_filter": "content_filter"}


class Responses(OpenAIRoute):
    def __init__(self):
        self.reasoning = {}

    def read(self, body, headers):
        conform(body, ResponseCreateParams)
        require(body.get("max_output_tokens", 16) >= 16, "max_output_tokens: must be at least 16")
        tools = body.get("tools", [])
        check_tools([tool["name"] for tool in tools], [tool["parameters"] for tool in tools])
        said, waiting = [], set()
        for index, item in enumerate(body["input"]):
            kind = item.get("type", "message")
            if kind == "function_call":
                waiting.add(item["call_id"])
                if reasoning := self.reasoning.get(item["call_id"]):
                    require(
                        reasoning in body["input"][:index], "a function_call came without its reasoning item"
                    )
            elif kind == "function_call_output":
                require(item["call_id"] in waiting, "no tool call found for function call output")
                waiting.remove(item["call_id"])
                said.append(("tool", item["output"]))
            elif kind == "reasoning":
                require(item.get("encrypted_content"), "items are not persisted when store is false")
            else:
                content = item["content"]
                said.append((item["role"], content if isinstance(content, str) else content[0]["text"]))
        require(not waiting, "no tool output found for function call")
        schemas = {tool["name"]: tool["parameters"] for tool in tools}
        return Asked(body, body.get("instructions", ""), said, schemas, body.get("tool_choice") != "none")

    def whole(self, reply, asked):
        name, output, done = uuid.uuid4().hex, [], {"status": "completed"}
        if reply.thinking:
            summary = [{"type": "summary_text", "text": reply.thinking}]
            output.append(
                {"type": "reasoning", "id": f"rs_{name}", "summary": summary, "encrypted_content": name}
            )
            self.reasoning |= {call.id: output[0] for call in reply.calls}
        if reply.text:
            content = [{"type": "output_text", "text": reply.text, "annotations": []}]
            if reply.ends == "refusal":
                content = [{"type": "refusal", "refusal": reply.text}]
            output.append(
                {"type": "message", "id": f"msg_{name}", "role": "assistant", "content": content, **done}
            )
        output += [
            {
                "type": "function_call",
                "id": f"fc_{c.id}",
                "call_id": c.id,
                "name": c.name,
                "arguments": c.json,
                **done,
            }
            for c in reply.calls
        ]
        response = {
            "id": f"resp_{name}",
            "object": "response",
            "created_at": 1,
            "model": asked.body["model"],
            "status": "incomplete"
            if reply.ends in ENDS
            else None
            if reply.ends == "nothing"
            else "completed",
            "incomplete_details": {"reason": ENDS[reply.ends]} if reply.ends in ENDS else None,
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": asked.body.get("tool_choice", "auto"),
            "tools": asked.body.get("tools", []),
            "usage": {
                "input_tokens": reply.usage[0],
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": reply.usage[1],
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": sum(reply.usage),
            },
        }
        Response.model_validate(response)
        return response

    def stream(self, reply, asked):
        for number, event in enumerate(self._events(reply, self.whole(reply, asked))):
            event |= {"type": f"response.{event['type']}", "sequence_number": number}
            EVENT.validate_python(event)
            yield event["type"], event, event["type"] == "response.output_text.delta"

    def stream_error(self):
        return "error", {
            "type": "error",
            "code": "server_error",
            "message": "Overloaded",
            "sequence_number": 9,
        }

    def _events(self, reply, response):
        yield {
            "type": "created",
            "response": response | {"status": "in_progress", "output": [], "usage": None},
        }
        for index, item in enumerate(response["output"]):
            place = {"output_index": index, "item_id": item["id"]}
            empty = {key: type(item[key])() for key in ("content", "arguments", "summary") if key in item}
            yield {"type": "output_item.added", "output_index": index, "item": item | empty}
            if item["type"] == "reasoning":
                place, [part] = place | {"summary_index": 0}, item["summary"]
                yield {"type": "reasoning_summary_part.added", **place, "part": part | {"text": ""}}
                yield {"type": "reasoning_summary_text.delta", **place, "delta": part["text"]}
                yield {"type": "reasoning_summary_part.done", **place, "part": part}
            elif item["type"] == "message" and reply.ends == "refusal":
                place = place | {"content_index": 0}
                yield from ({"type": "refusal.delta", **place, "delta": word} for word in reply.words)
                yield {"type": "refusal.done", **place, "refusal": reply.text}
            elif item["type"] == "message":
                place, [part] = place | {"content_index": 0}, item["content"]
                yield {"type": "content_part.added", **place, "part": part | {"text": ""}}
                yield from (
                    {"type": "output_text.delta", **place, "delta": w, "logprobs": []} for w in reply.words
                )
                yield {"type": "output_text.done", **place, "text": reply.text, "logprobs": []}
                yield {"type": "content_part.done", **place, "part": part}
            elif item["type"] == "function_call":
                yield {"type": "function_call_arguments.delta", **place, "delta": item["arguments"]}
            yield {"type": "output_item.done", "output_index": index, "item": item}
        if response["status"]:
            yield {"type": response["status"], "response": response}
