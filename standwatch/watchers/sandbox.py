"""Runs many background agents on one event loop: their memory, restarts, children and findings.

A script makes a `Sandbox` itself. For a spec's `agents:`, `standwatch.watchers.serving` makes one
whose state is the store and whose signals go to the engine.
"""

import asyncio
import contextlib
import copy
import dataclasses
import json
import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any

import structlog

from standwatch.background import Agent, Finding, require_json
from standwatch.model import Json
from standwatch.plugin import Context, PluginError, Refused, describe
from standwatch.policy import retry
from standwatch.spec.secrets import mask
from standwatch.watchers.file_state import FileState

log = structlog.get_logger()

FINDINGS_KEPT = 500
_FINDINGS = "agents:findings"
_SAVE_EVERY = 1.0
_HEALTHY_AFTER = 60.0  # a run this long resets the back-off


class Sandbox:
    def __init__(
        self,
        path: str | Path = "sandbox.db",
        *,
        context: Context | None = None,
        on_signal: Callable[[Finding], Awaitable[object] | None] | None = None,
        on_health: Callable[[str, str | None], None] = lambda name, error: None,
        max_depth: int = 3,
        max_agents: int = 50,
        backoff: float = 1.0,
        max_backoff: float = 300.0,
    ) -> None:
        """Memory is kept in the file `path`, or in the state of `context` if one is given.

        `on_signal` gets each finding. `on_health` gets an agent's name with why it crashed, or with None
        once it is well. `max_depth` counts generations of children; `max_agents`, all that run at once.
        """
        self.context = context or Context(state=FileState(path))
        self.max_depth, self.max_agents = max_depth, max_agents
        self.backoff, self.max_backoff = backoff, max_backoff
        self._on_signal, self.on_health = on_signal, on_health
        self._seats: dict[str, _Seat] = {}
        self._group: asyncio.TaskGroup | None = None
        self._emitting = asyncio.Lock()

    def add(self, agent: Agent[Any], name: str | None = None) -> Agent[Any]:
        """Its memory is stored under `name`, which is its class's name unless given."""
        name = name or type(agent).__name__
        if name in self._seats:
            raise PluginError(f'there is already an agent named "{name}". Give this one another name')
        return self._admit(_Seat(self, agent, name, depth=0, inherited={}))

    async def run(self, seconds: float | None = None) -> None:
        """Until every agent is done, `seconds` have passed, or the task is cancelled."""
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds), asyncio.TaskGroup() as self._group:
                    for seat in list(self._seats.values()):
                        self._group.create_task(self._host(seat), name=seat.name)
        finally:
            self._group = None
            await self.context.clients.close()

    async def findings(self, after: int = 0) -> Sequence[Finding]:
        stored = await self.context.state.get(_FINDINGS) or []
        return [Finding(**entry) for entry in stored if entry["seq"] > after]

    def _admit(self, seat: "_Seat") -> Agent[Any]:
        if len(self._seats) >= self.max_agents:
            raise Refused(f'"{seat.name}" cannot start: {self.max_agents} agents run already (max_agents)')
        seat.agent.context = dataclasses.replace(self.context, name=seat.name)
        seat.agent.host = self._seats[seat.name] = seat
        if self._group:
            self._group.create_task(self._host(seat), name=seat.name)
        return seat.agent

    def _spawn(self, parent: "_Seat", child: Agent[Any], name: str) -> Agent[Any]:
        name = f"{parent.name}/{name}"
        if name in self._seats:
            return self._seats[name].agent
        if parent.depth >= self.max_depth:
            raise Refused(f'"{name}" cannot start: children may go {self.max_depth} deep (max_depth)')
        return self._admit(_Seat(self, child, name, parent.depth + 1, copy.deepcopy(parent.agent.memory)))

    async def _host(self, seat: "_Seat") -> None:
        await seat.supervise()
        del self._seats[seat.name]

    async def _publish(self, finding: Finding) -> None:
        entry = mask(dataclasses.asdict(finding))

        def append(stored: Json) -> Json:
            seq = stored[-1]["seq"] + 1 if stored else 1
            return [*(stored or []), {**entry, "seq": seq}][-FINDINGS_KEPT:]

        async with self._emitting:
            if any((old.agent, old.id) == (finding.agent, finding.id) for old in await self.findings()):
                return
            # Delivery comes first: if a crash makes it happen twice, intake recognises the id.
            if self._on_signal and isinstance(delivery := self._on_signal(finding), Awaitable):
                await delivery
            await self.context.state.update(_FINDINGS, append)


class _Seat:
    """Supervises one agent, and is its `Host`."""

    def __init__(
        self, sandbox: Sandbox, agent: Agent[Any], name: str, depth: int, inherited: dict[str, Json]
    ) -> None:
        self.sandbox, self.agent, self.name, self.depth = sandbox, agent, name, depth
        self._inherited = inherited
        self._saved: str | None = None  # None until the stored memory has been read
        self._saving = asyncio.Lock()
        self._key = f"agents:memory:{name}"

    async def supervise(self) -> None:
        loop, failures = asyncio.get_running_loop(), 0
        while True:
            began = time.monotonic()
            recovery = loop.call_later(_HEALTHY_AFTER, self.sandbox.on_health, self.name, None)
            try:
                await self._live()
            except (Exception, asyncio.CancelledError) as error:
                # A CancelledError that leaked from the agent's own tasks is a crash like any other.
                if (task := asyncio.current_task()) and task.cancelling():
                    raise asyncio.CancelledError from error
                failures = 1 if time.monotonic() - began > _HEALTHY_AFTER else failures + 1
                pause = retry.delay(failures, first=self.sandbox.backoff, longest=self.sandbox.max_backoff)
                cause = mask(describe(_first_cause(error)))
                log.error("background agent crashed", name=self.name, error=cause, restart_in=round(pause, 2))
                self.sandbox.on_health(self.name, cause)
            else:
                self.sandbox.on_health(self.name, None)
                return
            finally:
                recovery.cancel()
            await asyncio.sleep(pause)

    async def _live(self) -> None:
        if self._saved is None:
            stored = await self.sandbox.context.state.get(self._key) or {}
            self.agent.memory = {**getattr(self.agent, "memory", {}), **self._inherited, **stored}
            self._saved = json.dumps(stored)
        saver = asyncio.create_task(self._keep_saving())
        try:
            # In a task of its own: before Python 3.13, a TaskGroup that fails can leave its task
            # marked as cancelled, and `supervise` would take the crash for a shutdown.
            await asyncio.create_task(self._run())
        finally:
            saver.cancel()
            await self._try_save()

    async def _run(self) -> None:
        try:
            await self.agent.run()
        except SystemExit as error:  # it would stop the event loop, and every other agent
            raise PluginError(f"it called exit({error.code})") from error

    async def _keep_saving(self) -> None:
        failures = 0
        while True:
            await asyncio.sleep(retry.delay(failures + 1, first=_SAVE_EVERY, longest=_HEALTHY_AFTER))
            failures = 0 if await self._try_save() else failures + 1

    async def _try_save(self) -> bool:
        try:
            await self.save()
        except Exception as error:
            log.error("memory was not saved", name=self.name, error=mask(describe(error)))
            return False
        return True

    async def save(self) -> None:
        # Shielded, so that a cancelled write keeps the lock and cannot land after a later one.
        await asyncio.shield(self._write())

    async def _write(self) -> None:
        async with self._saving:
            require_json(self.agent.memory, "memory")
            text = json.dumps(self.agent.memory)
            if text != self._saved:
                await self.sandbox.context.state.update(self._key, lambda _: json.loads(text))
                self._saved = text

    async def emit(self, finding: Finding) -> None:
        await self.sandbox._publish(finding)
        await self.save()

    async def spawn(self, child: Agent[Any], name: str) -> Agent[Any]:
        return self.sandbox._spawn(self, child, name)

    async def findings(self, after: int) -> Sequence[Finding]:
        return await self.sandbox.findings(after)


def _first_cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
