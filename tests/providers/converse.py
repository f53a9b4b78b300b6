"""Bedrock's `POST /model/MODEL/converse`, and `/converse-stream` with its binary events."""

import functools
import json
import re
import struct
import uuid
import zlib

from tests.providers.script import Asked, Route, SignedThinking, check_tools, require

ACCESS_KEY, SECRET_KEY = "AKIDSTANDIN", "stand-in-secret-0123456789"
ENDS = {
    "length": "max_tokens",
    "content_filter": "content_filtered",
    "refusal": "guardrail_intervened",
    "nothing": None,
}
ERRORS = {
    400: "ValidationException",
    401: "UnrecognizedClientException",
    404: "ResourceNotFoundException",
    429: "ThrottlingException",
    500: "InternalServerException",
}


class Converse(Route):
    stream_type = "application/vnd.amazon.eventstream"

    def __init__(self, api_key):
        self.api_key, self.thinking = api_key, SignedThinking()

    def key(self, headers):
        """A request that is rightly signed with the static keys counts as one with the API key."""
        given = headers.get("authorization", "")
        if given.startswith("AWS4-HMAC-SHA256") and given.endswith(f"Signature={_signature(headers)}"):
            return self.api_key
        return given.removeprefix("Bearer ")

    def error(self, failure):
        return {
            "__type": ERRORS.get(failure.status, "ServiceUnavailableException"),
            "message": failure.message,
        }

    def read(self, body, headers):
        _conform(body | {"modelId": "in-the-path"}, "ConverseRequest")
        tools = [tool["toolSpec"] for tool in body.get("toolConfig", {}).get("tools", [])]
        schemas = {tool["name"]: tool["inputSchema"]["json"] for tool in tools}
        check_tools([tool["name"] for tool in tools], list(schemas.values()))
        roles = [message["role"] for message in body["messages"]]
        require(roles == ["user", "assistant"] * (len(roles) // 2) + ["user"], "the roles must alternate")
        said, waiting = [], []
        for index, message in enumerate(body["messages"]):
            blocks = message["content"]
            results = [block["toolResult"] for block in blocks if "toolResult" in block]
            require([each["toolUseId"] for each in results] == waiting, "Expected toolResult blocks")
            said += [("tool", each["content"][0]["text"]) for each in results]
            said += [(message["role"], block["text"]) for block in blocks if "text" in block]
            waiting = [block["toolUse"]["toolUseId"] for block in blocks if "toolUse" in block]
            require(tools or not waiting, "The toolConfig field must be defined when using toolUse")
            for call in waiting:
                self.thinking.check(call, blocks[0].get("reasoningContent"), _prefix(body, index))
        require(all(text.strip() for _, text in said), "text content blocks must be non-empty")
        return Asked(
            body, "".join(each["text"] for each in body.get("system", ())), said, schemas, bool(tools)
        )

    def whole(self, reply, asked):
        content = []
        if reply.thinking:
            signed = {"reasoningText": {"text": reply.thinking, "signature": uuid.uuid4().hex}}
            self.thinking.issue(signed, reply.calls, _prefix(asked.body))
            content.append({"reasoningContent": signed})
        if reply.text:
            content.append({"text": reply.text})
        content += [
            {"toolUse": {"toolUseId": c.id, "name": c.name, "input": c.arguments}} for c in reply.calls
        ]
        used = reply.usage
        response = {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": ENDS.get(reply.ends, "tool_use" if reply.calls else "end_turn"),
            "usage": {"inputTokens": used[0], "outputTokens": used[1], "totalTokens": sum(used)},
            "metrics": {"latencyMs": 1},
        }
        if response["stopReason"]:  # only a stream can lack it
            _conform(response, "ConverseResponse")
        return response

    def stream(self, reply, asked):
        for name, event in self._events(reply, self.whole(reply, asked)):
            _conform({name: event}, "ConverseStreamOutput")
            yield name, event, "text" in event.get("delta", {})

    def stream_error(self):
        return "serviceUnavailableException", {"message": "Overloaded"}

    def frame(self, name, data):
        kind = "exception" if name.endswith("Exception") else "event"
        fields = {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}
        headers = b"".join(
            struct.pack(f">B{len(key)}sBH", len(key), key.encode(), 7, len(value)) + value.encode()
            for key, value in fields.items()
        )
        payload = json.dumps(data).encode()
        prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
        message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
        return message + struct.pack(">I", zlib.crc32(message))

    def _events(self, reply, response):
        yield "messageStart", {"role": "assistant"}
        for index, block in enumerate(response["output"]["message"]["content"]):
            place = {"contentBlockIndex": index}
            if call := block.get("toolUse"):
                text = json.dumps(call.pop("input"))
                yield "contentBlockStart", place | {"start": block}
                deltas = [{"toolUse": {"input": part}} for part in (text[:5], text[5:])]
            elif signed := block.get("reasoningContent"):
                deltas = [{"reasoningContent": {key: text}} for key, text in signed["reasoningText"].items()]
            else:
                deltas = [{"text": word} for word in reply.words]
            yield from (("contentBlockDelta", place | {"delta": delta}) for delta in deltas)
            yield "contentBlockStop", place
        if response["stopReason"]:
            yield "messageStop", {"stopReason": response["stopReason"]}
            yield "metadata", {"usage": response["usage"], "metrics": response["metrics"]}


def _prefix(body, messages=None):
    return [body.get("system"), body.get("toolConfig", {}).get("tools"), body["messages"][:messages]]


@functools.cache
def _service():
    from botocore.session import Session

    return Session().get_service_model("bedrock-runtime")


def _conform(value, shape):
    from botocore.validate import ParamValidator

    report = ParamValidator().validate(value, _service().shape_for(shape))
    require(not report.has_errors(), report.generate_report())


def _signature(headers):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    names = re.search(r"SignedHeaders=([^,]+)", headers["authorization"])[1].split(";")
    url = f"http://{headers['host']}{headers[':path']}"
    request = AWSRequest("POST", url, {name: headers[name] for name in names}, headers[":body"])
    request.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(Credentials(ACCESS_KEY, SECRET_KEY), "bedrock", "eu-west-1")
    return signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
