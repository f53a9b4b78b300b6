"""The built-in action `tool.call`: a tool that is not read-only runs here, once the engine allows it."""

import contextlib
from collections.abc import AsyncIterator, Mapping
from typing import ClassVar

from standwatch.fields import Config
from standwatch.llm.text import cut, to_text
from standwatch.llm.tools.schema import fault
from standwatch.llm.tools.toolset import open_tools
from standwatch.model import Json, Plan, Receipt
from standwatch.plugin import Action, Permanent, Tool
from standwatch.spec.llm import Llm


class ToolCallConfig(Config):
    llm: Llm


class ToolCall(Action[ToolCallConfig]):
    """Runs a tool that a model called. Every agent with a model has it; a spec does not name it.

    A tool that raises may have done half its work, so the outcome is then unknown.
    """

    params: ClassVar[Mapping[str, Json]] = {
        "properties": {"tool": {"type": "string"}, "arguments": {"type": "object", "default": {}}},
        "required": ["tool"],
    }

    async def plan(self) -> Plan:
        name, arguments = self.context.params["tool"], self.context.params["arguments"]
        async with self._tool(name, arguments):
            change = {"tool": name, "arguments": arguments}
        return Plan(f"call {name} with {cut(to_text(arguments), 300)}", after=change, change=change)

    async def apply(self, change: Json, key: str) -> Receipt:
        async with self._tool(change["tool"], change["arguments"]) as tool:
            result = await tool.call(change["arguments"])
        return Receipt(f"called {tool.name}", cut(to_text(result), self.config.llm.max_result_chars))

    @contextlib.asynccontextmanager
    async def _tool(self, name: str, arguments: Json) -> AsyncIterator[Tool]:
        async with open_tools(self.config.llm, self.context, await self.context.this_run()) as toolset:
            if name not in toolset.tools:
                raise Permanent("; ".join([f'there is no tool "{name}"', *toolset.errors]))
            if wrong := fault(toolset.tools[name].parameters, arguments):
                raise Permanent(f'the arguments of "{name}" are not allowed: {wrong}')
            yield toolset.tools[name]
