"""Prepares a conversation for a provider: masked, well-formed, and cut to what the model has room for."""

import sys
from collections.abc import Sequence

from autogen_core import FunctionCall
from autogen_core.models import (
    AssistantMessage,
    FunctionExecutionResult,
    FunctionExecutionResultMessage,
    LLMMessage,
    SystemMessage,
)

from standwatch.llm.providers.provider import well_formed
from standwatch.llm.text import clean, cut

UNCUT = sys.maxsize


def prepare(messages: Sequence[LLMMessage], longest: int = UNCUT) -> list[LLMMessage]:
    """A copy in which every call has a result, and no result or message is over `longest` characters."""
    prepared: list[LLMMessage] = []
    for message, following in zip(messages, [*messages[1:], None], strict=False):
        if isinstance(message, SystemMessage):
            prepared.append(SystemMessage(content=clean(message.content)))
        elif isinstance(message, FunctionExecutionResultMessage):
            continue  # added with its calls; without them, providers refuse it
        elif isinstance(message, AssistantMessage) and isinstance(message.content, list):
            calls = [well_formed(call) for call in message.content]
            thought = clean(message.thought) if message.thought else None
            prepared.append(AssistantMessage(content=calls, thought=thought, source=message.source))
            prepared.append(_results(calls, following, longest))
        else:
            prepared.append(message.model_copy(update={"content": cut(clean(str(message.content)), longest)}))
    return prepared


def longest_part(messages: Sequence[LLMMessage]) -> int:
    """The length of the longest text that `prepare` can cut."""
    lengths = [0]
    for message in messages:
        if isinstance(message, FunctionExecutionResultMessage):
            lengths += [len(result.content) for result in message.content]
        elif not isinstance(message, SystemMessage) and isinstance(message.content, str):
            lengths.append(len(message.content))
    return max(lengths)


def _results(calls: list[FunctionCall], following: LLMMessage | None, longest: int) -> LLMMessage:
    """A cancel in mid-tool leaves calls without results."""
    given = following.content if isinstance(following, FunctionExecutionResultMessage) else []
    results = [result.model_copy(update={"content": cut(clean(result.content), longest)}) for result in given]
    answered = {result.call_id for result in results}
    results += [
        FunctionExecutionResult(call_id=call.id, name=call.name, content="Cancelled.", is_error=True)
        for call in calls
        if call.id not in answered
    ]
    return FunctionExecutionResultMessage(content=results)
