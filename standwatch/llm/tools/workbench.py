"""The AutoGen workbench, through which a model makes every call. Reads run, and the rest become proposals."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, cast

import structlog
from autogen_core import CancellationToken, FunctionCall
from autogen_core.tools import TextResultContent, ToolResult, ToolSchema, Workbench

from standwatch.fields import format_duration
from standwatch.llm.providers.provider import parse_arguments
from standwatch.llm.text import clean, cut, to_text
from standwatch.llm.tools.schema import callable_name, fault, for_providers
from standwatch.llm.tools.toolset import Toolset, explain
from standwatch.model import Json, digest
from standwatch.plugin import Permanent, Tool
from standwatch.spec import secrets
from standwatch.spec.llm import Llm
from standwatch.spec.spec import TOOL_CALL

log = structlog.get_logger(__name__)

Status = Literal["ok", "error", "proposed", "refused"]
Propose = Callable[[str, dict[str, Json]], Awaitable[str]]
"""Given an action's name and its params, it records the proposal and returns what to tell the model."""

_AT_ONCE = 16
_PROPOSES = "Calling this only proposes it: guards, and perhaps a person, decide whether it runs."


@dataclass(frozen=True, slots=True)
class Offer:
    """An action that the model may propose, under the tool name `name`."""

    name: str
    action: str
    description: str
    parameters: Mapping[str, Json]


@dataclass(frozen=True, slots=True)
class Call:
    """The record of one call, masked. `refused` means that the spec allows no such tool or arguments."""

    name: str
    arguments: Json
    status: Status
    result: str
    seconds: float = 0.0
    offered: bool = True

    def to_json(self) -> dict[str, Json]:
        return {key: getattr(self, key) for key in ("name", "arguments", "status", "result", "seconds")}


class GuardedWorkbench(Workbench):
    """`call_tool` never raises, since AssistantAgent would hang."""

    def __init__(
        self,
        llm: Llm,
        toolset: Toolset,
        offers: Sequence[Offer],
        propose: Propose,
        on_call: Callable[[Call], Awaitable[None]],
        untimed: Collection[str] = (),
    ) -> None:
        """`untimed` names the tools that wait for a person, and so have no time-out."""
        self.calls: list[Call] = []
        self._llm, self._propose, self._on_call, self._untimed = llm, propose, on_call, untimed
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._entries: dict[str, Tool | Offer] = {}
        for offer in offers:
            name = callable_name(offer.name)
            if name in self._entries:  # "a.b" and "a b", or two long names that start alike
                name = f"{name[:55]}_{digest(offer.name)[:8]}"
            self._entries[name] = offer
        for name, tool in toolset.tools.items():
            if self._entries.setdefault(name, tool) is not tool:
                toolset.fail(f'tool "{name}"', Permanent("an action has that name"))
        self._schemas = [_offered(name, entry) for name, entry in self._entries.items()]

    async def list_tools(self) -> list[ToolSchema]:
        return self._schemas

    async def notice(self, calls: Sequence[FunctionCall]) -> None:
        """Record calls to unknown tools or with broken JSON, which AutoGen refuses itself without a record."""
        for call in calls:
            arguments = parse_arguments(call.arguments)
            if call.name not in self._entries:
                shown = call.arguments if arguments is None else arguments
                await self._record(call.name, shown, "refused", "The spec offers no such tool or action.")
            elif arguments is None:
                await self._record(
                    call.name, call.arguments, "refused", "The arguments are not a JSON object."
                )

    async def call_tool(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        cancellation_token: CancellationToken | None = None,
        call_id: str | None = None,
    ) -> ToolResult:
        started, given = time.monotonic(), dict(arguments or {})
        task = asyncio.create_task(self._answer(name, given))
        if cancellation_token:
            cancellation_token.link_future(task)
        try:
            status, text = await task
        except asyncio.CancelledError:
            status, text = "error", f'Tool "{name}" was cancelled.'
        call = await self._record(name, given, status, text, time.monotonic() - started)
        return ToolResult(
            name=name,
            result=[TextResultContent(content=call.result)],
            is_error=status in ("error", "refused"),
        )

    async def _answer(self, name: str, arguments: dict[str, Json]) -> tuple[Status, str]:
        deadline = asyncio.timeout(None)
        try:
            entry = self._entries[name]
            if wrong := fault(entry.parameters, arguments):
                return "refused", f'The arguments of "{name}" are not allowed: {wrong}'
            if isinstance(entry, Offer):
                return "proposed", await self._propose(entry.action, arguments)
            if not entry.read_only:
                return "proposed", await self._propose(TOOL_CALL, {"tool": name, "arguments": arguments})
            async with self._slots, deadline:
                if name not in self._untimed:
                    deadline.reschedule(asyncio.get_running_loop().time() + self._llm.tool_timeout)
                return "ok", to_text(await entry.call(arguments)) or "(no output)"
        except (Exception, SystemExit) as error:
            if deadline.expired():
                return "error", f'Tool "{name}" gave no answer in {format_duration(self._llm.tool_timeout)}.'
            return "error", f'Tool "{name}" failed: {explain(error)}'

    async def _record(
        self, name: str, arguments: Json, status: Status, text: str, seconds: float = 0.0
    ) -> Call:
        result = cut(clean(text), self._llm.max_result_chars)
        call = Call(
            clean(name)[:200],
            secrets.mask(arguments),
            status,
            result,
            round(seconds, 3),
            name in self._entries,
        )
        self.calls.append(call)
        try:
            await self._on_call(call)
        except Exception as error:
            log.warning("tool call not announced", tool=call.name, error=clean(explain(error)))
        return call

    async def start(self) -> None:
        """`open_tools` opens and closes the tools."""

    stop = reset = start

    async def save_state(self) -> Mapping[str, Any]:
        return {}

    async def load_state(self, state: Mapping[str, Any]) -> None:
        """It has no state."""


def _offered(name: str, entry: Tool | Offer) -> ToolSchema:
    reads = isinstance(entry, Tool) and entry.read_only
    description = entry.description if reads else f"{entry.description} {_PROPOSES}".strip()
    parameters = cast(Any, for_providers(secrets.mask(dict(entry.parameters))))
    return ToolSchema(name=name, description=clean(description), parameters=parameters)
