"""What the tests of the model client ask it."""

import pytest
from autogen_core.models import (
    AssistantMessage,
    FunctionExecutionResult,
    FunctionExecutionResultMessage,
    SystemMessage,
    UserMessage,
)

from tests.providers.server import APIS

SCHEMA = {
    "type": "object",
    "properties": {"pod": {"$ref": "#/$defs/name"}},
    "$defs": {"name": {"type": "string"}},
}
TOOLS = [{"name": "logs", "description": "A pod's log.", "parameters": SCHEMA}]
HELLO = [SystemMessage(content="Be brief."), UserMessage(content="Hello", source="user")]
both_ways = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])


def only(*providers):
    return pytest.mark.parametrize("connect", providers, indirect=True)


every_provider = only(*APIS, "azure", "ollama", "openrouter")


async def ask(client, messages=HELLO, streamed=False, **options):
    if streamed:
        return [chunk async for chunk in client.create_stream(messages, **options)][-1]
    return await client.create(messages, **options)


def answered(result, text="ok"):
    """The messages that AutoGen adds for a reply with calls."""
    results = [
        FunctionExecutionResult(content=text, name=call.name, call_id=call.id) for call in result.content
    ]
    return [
        AssistantMessage(content=result.content, thought=result.thought, source="agent"),
        FunctionExecutionResultMessage(content=results),
    ]
