"""Google's `POST /v1beta/models/MODEL:generateContent`, and `:streamGenerateContent`."""

import base64
import json
import uuid

from pydantic import ValidationError

from tests.providers.completions import UNSIGNED
from tests.providers.script import Asked, Malformed, Route, check_tools, require

ENDS = {"length": "MAX_TOKENS", "content_filter": "SAFETY", "refusal": "PROHIBITED_CONTENT", "nothing": None}
ERRORS = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}


class Gemini(Route):
    def __init__(self):
        self.signatures = {}

    def key(self, headers):
        return headers.get("x-goog-api-key")

    def error(self, failure):
        status = ERRORS.get(failure.status, "UNAVAILABLE")
        return {"error": {"code": failure.status, "message": failure.message, "status": status}}

    def read(self, body, headers):
        request = _parse(body)
        tools = [each for tool in request["tools"] for each in tool.function_declarations]
        schemas = {tool.name: tool.parameters_json_schema for tool in tools}
        check_tools([tool.name for tool in tools], list(schemas.values()))
        said, waiting = [], []
        for content in request["contents"]:
            require(content.parts, "contents.parts must not be empty")
            results = [part.function_response for part in content.parts if part.function_response]
            require(
                [each.name for each in results] == [each.name for each in waiting],
                "the function response parts must match the function call parts of the turn before",
            )
            said += [("tool", *each.response.values()) for each in results]
            role = {"user": "user", "model": "assistant"}[content.role]
            said += [(role, part.text) for part in content.parts if part.text and not part.thought]
            calls = [part for part in content.parts if part.function_call]
            if waiting := [part.function_call for part in calls]:
                require(
                    calls[0].thought_signature in self.signatures.get(waiting[0].id, _unsigned()),
                    "Function call is missing a thought_signature in functionCall parts.",
                )
        require(request["contents"][-1].role == "user", "the last content must be the user's")
        system = "".join(part.text for each in request["systemInstruction"] for part in each.parts)
        may_call = all(each.function_calling_config.mode != "NONE" for each in request["toolConfig"])
        return Asked(body, system, said, schemas, may_call)

    def whole(self, reply, asked):
        return self._response(reply, self._parts(reply, [reply.text] if reply.text else []), last=True)

    def stream(self, reply, asked):
        for part in self._parts(reply, reply.words):
            yield None, self._response(reply, [part]), set(part) == {"text"}
        yield None, self._response(reply, [{"text": ""}], last=True), False

    def stream_error(self):
        return None, {"error": {"code": 503, "message": "Overloaded", "status": "UNAVAILABLE"}}

    def _parts(self, reply, texts):
        calls = [{"functionCall": {"id": c.id, "name": c.name, "args": c.arguments}} for c in reply.calls]
        if calls:  # only the first of a turn is signed
            signature = uuid.uuid4().bytes
            self.signatures[reply.calls[0].id] = [signature]
            calls[0]["thoughtSignature"] = base64.b64encode(signature).decode()
        thoughts = [{"text": reply.thinking, "thought": True}] if reply.thinking else []
        return [*thoughts, *({"text": text} for text in texts), *calls]

    def _response(self, reply, parts, last=False):
        from google.genai import types

        candidate = {"index": 0, "content": {"role": "model", "parts": parts}}
        usage = {"promptTokenCount": reply.usage[0]}
        if last:  # thoughts are counted apart from the rest of the output
            usage |= {"thoughtsTokenCount": 2, "candidatesTokenCount": reply.usage[1] - 2}
            if finish := ENDS.get(reply.ends, "STOP"):
                candidate["finishReason"] = finish
        response = {
            "candidates": [candidate],
            "usageMetadata": usage,
            "modelVersion": "gemini-3-flash-preview",
        }
        types.GenerateContentResponse.model_validate_json(json.dumps(response))
        return response


def _unsigned():
    """Google takes its placeholder as it is, or in base64."""
    return [UNSIGNED.encode(), base64.urlsafe_b64decode(UNSIGNED)]


def _parse(body):
    from google.genai import types  # here, since it takes a second

    kinds = {
        "contents": types.Content,
        "systemInstruction": types.Content,
        "tools": types.Tool,
        "toolConfig": types.ToolConfig,
        "generationConfig": types.GenerationConfig,
    }
    require(set(body) <= set(kinds) and body.get("contents"), f"Invalid JSON payload received: {list(body)}")
    request = {name: [] for name in kinds}
    for name, value in body.items():
        try:
            items = value if isinstance(value, list) else [value]
            request[name] = [kinds[name].model_validate_json(json.dumps(item)) for item in items]
        except ValidationError as error:
            raise Malformed(f"{name}: {error}") from None
    return request
