"""Turns a stored transcript into what one speaker's model is sent.

The transcript is all there is: no AutoGen state is saved, so any process and any provider can go on.
"""

import json
from collections.abc import Mapping, Sequence

from autogen_core import FunctionCall
from autogen_core.models import (
    AssistantMessage,
    FunctionExecutionResult,
    FunctionExecutionResultMessage,
    LLMMessage,
    UserMessage,
)

from standwatch.llm.prompt import data_block
from standwatch.llm.text import cut
from standwatch.model import Json
from standwatch.spec.chat import USER

Entry = Mapping[str, Json]

_OLD_RESULT = 1000  # characters kept of an earlier turn's tool result; the model can call it again
_SHORTEST_CUT = 500  # characters; less of a message is not worth giving
_LEFT_OUT = "[Earlier messages are left out.]"
_CUT_OFF = "[This reply was cut off.]"
_SAID = ("message", "reply", "question")


def bounded(entries: Sequence[Entry], limit: int) -> list[Entry]:
    """The turn in progress, after as much of the earlier ones as fits in `limit` characters.

    A text that does not fit loses its middle, and leaves half of the room to those before it.
    """
    start = turn_start(entries)
    kept: list[Entry] = []
    left = limit
    for entry in reversed(entries[:start]):
        if entry["type"] == "tool":
            short = {**entry, "result": cut(entry["result"], _OLD_RESULT)}
            left -= len(short["result"]) + len(json.dumps(entry["arguments"]))
        elif entry["type"] in _SAID:
            room = left if len(entry["text"]) <= left else max(left // 2, _SHORTEST_CUT)
            short = {**entry, "text": cut(entry["text"], room)}
            left -= len(short["text"])
        else:
            short = dict(entry)
        if left < 0:
            break
        kept.append(short)
    return [*reversed(kept), *entries[start:]]


def is_whole(entries: Sequence[Entry], limit: int) -> bool:
    """Whether `bounded` keeps all that was said since the chat began."""
    said = [
        [each["text"] for each in some if each["type"] in _SAID]
        for some in (entries, bounded(entries, limit))
    ]
    return entries[0]["seq"] == 1 and said[0] == said[1]


def turn_start(entries: Sequence[Entry]) -> int:
    """The index of the message that opened the turn in progress."""
    ends = [index for index, entry in enumerate(entries) if entry["type"] in ("done", "error")]
    return ends[-1] + 1 if ends else 0


def messages(entries: Sequence[Entry], member: str | None, background: str) -> list[LLMMessage]:
    """The messages for one team `member`, or for the only speaker. `background` precedes the turn's first message."""
    told: list[LLMMessage] = []
    start = turn_start(entries)
    for index, entry in enumerate(entries):
        kind, own = entry["type"], member in (None, entry.get("speaker"))
        if index == start and background:
            _say(told, UserMessage, background)
        if kind == "message":
            _say(told, UserMessage, entry["text"])
        elif kind in ("reply", "question") and own:
            _say(told, AssistantMessage, entry["text"].strip())
            if entry.get("incomplete") not in (None, "empty"):
                _say(told, AssistantMessage, _CUT_OFF)
        elif kind in ("reply", "question") and entry["text"].strip():
            # Another member may repeat a tool's output, so its text must not be presented as the user's.
            said = {"speaker": entry["speaker"], "text": entry["text"].strip()}
            _say(told, UserMessage, data_block("teammate", [said], 6 * len(entry["text"]) + 400))
        elif kind == "tool" and own:
            told += _exchange(entry)
        elif told and (kind == "error" or entry.get("cancelled")):
            _say(told, AssistantMessage, "[This reply failed.]" if kind == "error" else "[Cancelled.]")
    if not told or not isinstance(told[0], UserMessage):
        told.insert(0, UserMessage(content=_LEFT_OUT, source=USER))
    if isinstance(told[-1], AssistantMessage):
        _say(told, UserMessage, "Go on.")
    return told


def _say(told: list[LLMMessage], role: type[UserMessage | AssistantMessage], text: str) -> None:
    """Many chat templates refuse two messages in a row from one side."""
    if not text:
        return
    if told and isinstance(told[-1], role) and isinstance(told[-1].content, str):
        text = f"{told.pop().content}\n\n{text}"
    told.append(role(content=text, source=USER if role is UserMessage else "agent"))


def _exchange(entry: Entry) -> list[LLMMessage]:
    if entry["status"] == "refused":  # its name or arguments may be ones that a provider rejects
        return []
    call = FunctionCall(
        id=f"call{entry['seq']:05}", name=entry["name"], arguments=json.dumps(entry["arguments"])
    )
    result = FunctionExecutionResult(
        call_id=call.id, name=call.name, content=entry["result"], is_error=entry["status"] == "error"
    )
    return [
        AssistantMessage(content=[call], source="agent"),
        FunctionExecutionResultMessage(content=[result]),
    ]
