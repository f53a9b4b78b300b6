"""The tools that only a chat has."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping

from autogen_agentchat.agents import UserProxyAgent
from autogen_core import CancellationToken

from standwatch.llm.prompt import timestamp
from standwatch.memory.memory import Memory
from standwatch.model import Json
from standwatch.plugin import Tool
from standwatch.spec.chat import USER

ASK_USER = "ask_user"


def question_tool(ask: Callable[[str], Awaitable[str]]) -> Tool:
    """The tool that asks the user. A UserProxyAgent reads the answer, but cannot show a question of its own."""
    one_at_a_time = asyncio.Lock()

    async def call(arguments: Mapping[str, Json]) -> str:
        async def wait_for_user(_prompt: str, _token: CancellationToken | None) -> str:
            return await ask(arguments["question"])

        async with one_at_a_time:
            proxy = UserProxyAgent(USER, input_func=wait_for_user)
            return (await proxy.on_messages([], CancellationToken())).chat_message.to_text()

    about = "Ask the user, when you cannot go on without their answer. The result is their own words."
    return Tool(ASK_USER, about, _one_string("question"), call)


def search_tool(past_chats: Memory) -> Tool:
    """Memory is a tool, and not part of every prompt, so that a new session starts without earlier context."""

    async def call(arguments: Mapping[str, Json]) -> Json:
        found = await past_chats.search(arguments["query"])
        return [{"at": timestamp(each["ts"]), "text": each["text"]} for each in found.memories]

    about = "Search this user's earlier chats with you, when they refer to something that is not in this one."
    return Tool("search_chats", about, _one_string("query"), call)


def _one_string(name: str) -> dict[str, Json]:
    return {"type": "object", "properties": {name: {"type": "string", "minLength": 1}}, "required": [name]}
