"""The base class of background agents: long-lived watchers that remember, and emit signals.

An agent changes nothing itself. What it emits is a signal, which the spec's rules and model decide on.
`standwatch.watchers.sandbox.Sandbox` runs agents, from a script or from a spec's `agents:`.
"""

import math
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, cast

from standwatch.fields import Config
from standwatch.model import Json
from standwatch.plugin import C, Context, Plugin, PluginError


@dataclass(frozen=True, slots=True)
class Finding:
    """One signal that an agent emitted."""

    agent: str
    id: str
    at: float
    body: Mapping[str, Json]
    """A plain signal's body: `signal`, `labels`, `annotations`, `value` and `data`."""
    seq: int = 0
    """Its place among the sandbox's findings, from 1."""


class Host(Protocol):
    """What a sandbox does for one agent."""

    async def save(self) -> None: ...

    async def emit(self, finding: Finding) -> None: ...

    async def spawn(self, child: "Agent[Any]", name: str) -> "Agent[Any]": ...

    async def findings(self, after: int) -> Sequence[Finding]: ...


class Agent(Plugin[C], ABC):
    """Subclass it and write `run`. For keys of its own, name a config model: `Agent[MyConfig]`."""

    memory: dict[str, Json]
    """JSON values that survive crashes and restarts. Saved every second, at `emit` and when `run` ends."""
    host: Host | None = None

    def __init__(self, config: C | None = None, context: Context | None = None, **keys: Any) -> None:
        """`keys` are the config's keys as a spec would give them, for scripts."""
        if config is not None and keys:
            raise TypeError("give either a config or its keys, not both")
        model: type[Config] = self.config_model
        super().__init__(cast(C, model(**keys)) if config is None else config, context)
        self.memory = {}

    @property
    def name(self) -> str:
        return self.context.name

    @abstractmethod
    async def run(self) -> None:
        """The agent's life. If it raises it is called again after a pause; if it returns the agent is done.

        Agents share one event loop, so hand blocking work to `asyncio.to_thread`.
        """

    async def emit(
        self,
        signal: str,
        *,
        value: float | None = None,
        labels: Mapping[str, str] | None = None,
        annotations: Mapping[str, str] | None = None,
        data: Json = None,
        id: str | None = None,
    ) -> None:
        """Submit a signal, labelled `agent`, and return once it is stored. A repeated `id` is dropped."""
        body = {
            "signal": signal,
            "labels": {**{key: str(text) for key, text in (labels or {}).items()}, "agent": self.name},
            "annotations": {key: str(text) for key, text in (annotations or {}).items()},
            "value": value,
            "data": {} if data is None else data,
        }
        require_json(body, "the signal")
        await self._host().emit(Finding(self.name, id or uuid.uuid4().hex, time.time(), body))

    async def spawn(self, child: "Agent[Any]", name: str) -> "Agent[Any]":
        """Start `child` as `<this agent>/<name>`, with a copy of this agent's memory under its own.

        If that child runs already, as it does after this agent crashed, it is returned instead.
        Raises `Refused` past the sandbox's limits of depth and number.
        """
        return await self._host().spawn(child, name)

    async def findings(self, after: int = 0) -> Sequence[Finding]:
        """What the sandbox's agents emitted lately, oldest first, with a `seq` above `after`."""
        return await self._host().findings(after)

    async def save(self) -> None:
        """Store `memory` now."""
        await self._host().save()

    def _host(self) -> Host:
        if self.host is None:
            raise PluginError(f"{type(self).__name__} is not running in a sandbox. Use Sandbox.add(agent)")
        return self.host


def require_json(value: Any, path: str) -> None:
    """Refuse what would not come back the same from storage, and say where it is."""
    if isinstance(value, dict):
        for key, item in value.items():
            if not isinstance(key, str):
                raise PluginError(f"{path} has the key {key!r}, and only text keys can be stored")
            require_json(item, f"{path}[{key!r}]")
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            require_json(item, f"{path}[{index}]")
    elif isinstance(value, float) and not math.isfinite(value):
        raise PluginError(f"{path} is {value}, which JSON cannot hold")
    elif not (value is None or isinstance(value, str | int | float)):
        raise PluginError(f"{path} is a {type(value).__name__}, and only JSON values can be stored")
