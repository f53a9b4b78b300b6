"""The built-in action `tool.call`: a tool that is not read-only runs here, once the engine allows it."""

import contextlib
from collections.abc import AsyncIterator

from pydantic import Field

from standwatch.fields import Config
from standwatch.llm.text import cut, to_text
from standwatch.llm.tools.schema import fault
from standwatch.llm.tools.toolset import open_tools
from standwatch.model import Json, Plan, Receipt
from standwatch.plugin import Action, Permanent, Tool
from standwatch.spec.llm import Llm


class ToolCallConfig(Config):
    tool: str
    arguments: dict[str, Json] = Field(default_factory=dict)
    llm: Llm
    run_id: str = ""
    observations: list[Json] = Field(default_factory=list)
    memories: list[Json] = Field(default_factory=list)


class ToolCall(Action[ToolCallConfig]):
    """Runs a tool that a model called. The engine makes it; a spec does not name it.

    A tool that raises may have done half its work, so the outcome is then unknown.
    """

    async def plan(self) -> Plan:
        config = self.config
        async with self._tool(config.tool, config.arguments):
            change = {"tool": config.tool, "arguments": config.arguments}
        return Plan(
            f"call {config.tool} with {cut(to_text(config.arguments), 300)}", after=change, change=change
        )

    async def apply(self, change: Json, key: str) -> Receipt:
        async with self._tool(change["tool"], change["arguments"]) as tool:
            result = await tool.call(change["arguments"])
        return Receipt(f"called {tool.name}", cut(to_text(result), self.config.llm.max_result_chars))

    @contextlib.asynccontextmanager
    async def _tool(self, name: str, arguments: Json) -> AsyncIterator[Tool]:
        run = self.config.model_dump(include={"run_id", "observations", "memories"})
        async with open_tools(self.config.llm, self.context, run) as toolset:
            if name not in toolset.tools:
                raise Permanent("; ".join([f'there is no tool "{name}"', *toolset.errors]))
            if wrong := fault(toolset.tools[name].parameters, arguments):
                raise Permanent(f'the arguments of "{name}" are not allowed: {wrong}')
            yield toolset.tools[name]
