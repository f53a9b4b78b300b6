"""What a test tells the stand-in to answer, and what it can see of each request, in no vendor's words."""

import json
import re
import threading
import uuid
from dataclasses import dataclass, field


@dataclass
class Call:
    name: str
    arguments: dict | str
    """A string is sent as it is, where the API allows it."""
    id: str = field(default_factory=lambda: f"call_{uuid.uuid4().hex[:16]}")

    @property
    def json(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass
class Reply:
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    thinking: str = ""
    """Signed reasoning. The next request is refused unless it hands this back unchanged."""
    usage: tuple[int, int] | None = (100, 20)
    cut_off: bool = False
    """It ran into the output limit: the same as `ends="length"`."""
    delay: float = 0.0
    """Seconds before each streamed word."""
    hold: threading.Event | None = None
    """The reply waits for this: a stream after its first word, any other before it starts."""
    breaks: str | None = None
    """After its first word the stream ends in an "error" event, or the connection is "dropped"."""
    ends: str | None = None
    """Why it stops early: at the output limit ("length"), by a filter ("content_filter"), or because the model
    declines ("refusal"). With "nothing", the reply ends cleanly, but gives no reason."""
    thinks_in: str | None = None
    """Where a compatible server puts `thinking`: in "reasoning_content" or "reasoning", in "tags" at the start of
    the text, in OpenRouter's "reasoning_details", or only in Gemini's "thought_signature". Default: its own way."""

    def __post_init__(self):
        self.ends = "length" if self.cut_off else self.ends

    @property
    def words(self):
        return re.findall(r"\s*\S+\s*", self.text)


def call(name, /, **arguments):
    """A reply that calls one tool. For several: `Reply(calls=call(...).calls + call(...).calls)`."""
    return Reply(calls=[Call(name, arguments)])


@dataclass
class Failure:
    status: int
    message: str = "it went wrong"
    retry_after: str | None = None
    code: str | None = None
    inside_200: bool = False
    """As OpenRouter reports a model that fails after the request was accepted."""


@dataclass
class Asked:
    body: dict
    system: str
    said: list[tuple[str, str]]
    """Each text of the conversation in order, with its role: user, assistant or tool."""
    tools: dict[str, dict]
    """The schema of each tool that is offered."""
    may_call: bool
    headers: dict = field(default_factory=dict)
    at: float = 0.0
    hung_up: bool = False
    """The client closed the connection before the reply was whole."""

    @property
    def results(self):
        return [text for role, text in self.said if role == "tool"]

    @property
    def prompt(self):
        return "\n".join(text for role, text in self.said if role == "user")


class Malformed(Exception):
    """The vendor would answer 400."""


def require(condition, message):
    if not condition:
        raise Malformed(message)


class Route:
    """One API. Unless it says otherwise, it streams server-sent events."""

    stream_type = "text/event-stream"

    def frame(self, name, data):
        text = data if isinstance(data, str) else json.dumps(data)
        return ((f"event: {name}\n" if name else "") + f"data: {text}\n\n").encode()


class SignedThinking:
    """Claude's thinking. A block is valid only after the system prompt, tools and messages that it answered."""

    def __init__(self):
        self._issued = {}

    def issue(self, block, calls, prefix):
        self._issued |= {call.id: (block, prefix) for call in calls}

    def check(self, call_id, block, prefix):
        """`block` is what came back with the call, if anything did."""
        if call_id not in self._issued:
            return require(not block, "Invalid `signature` in `thinking` block")
        issued, answered = self._issued[call_id]
        if prefix == answered:  # Anthropic would go on without the reasoning, so losing it would not show
            require(block == issued, "thinking blocks cannot be modified or left out")
        else:
            require(
                not block,
                "Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
            )


def check_tools(names, schemas):
    require(len(set(names)) == len(names), "tools: names must be unique")
    for name, schema in zip(names, schemas, strict=True):
        require(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name), f"tools: bad name {name!r}")
        require(schema.get("type") == "object", f"tools.{name}: the schema's type must be object")
        require(not {"oneOf", "anyOf", "allOf"} & set(schema), f"tools.{name}: no combinator at the top")
