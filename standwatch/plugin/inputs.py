"""The kinds of plug-in that bring observations."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from standwatch.model import Json, Observation, Reading
from standwatch.plugin.actions import Tool
from standwatch.plugin.context import C, Plugin


class Source(Plugin[C], ABC):
    """Something that is polled. Each read has a new object, on which `observe` may set these two."""

    warnings: Sequence[str] = ()
    """What the service said about an answer that is complete all the same. The run shows it."""
    restarted: float | None = None
    """For a source that `lists`: when the service last lost its list. For a while after, absence proves nothing."""

    @property
    def lists(self) -> bool:
        """True if it lists things (alerts, pods), so that one's absence means its problem has gone."""
        return False

    @abstractmethod
    async def observe(self) -> Sequence[Observation]:
        """Empty means no data. A failed read raises; `Permanent` is not retried."""

    @property
    def follows(self) -> bool:
        """True if it reads a log, such as a chat. A cycle then calls `follow`, and other reads `observe`."""
        return False

    async def follow(self, cursor: Mapping[str, Json]) -> tuple[Sequence[Observation], Mapping[str, Json]]:
        """What has been added since `cursor`, oldest first and with `message` set, and the next cursor.

        The first cursor is empty. The engine stores the next with the messages, and may pass the same one again.
        """
        raise NotImplementedError

    def history(self, start: float, end: float, step: float) -> AsyncIterator[Reading]:
        """What `observe` would have seen at each step, oldest first, if the service remembers."""
        raise NotImplementedError


@dataclass(frozen=True, slots=True)
class Entry:
    """One message of a stream: a signal's plain body, or why it cannot be read."""

    id: str
    body: Mapping[str, Json] | None = None
    error: str | None = None


class Stream(Plugin[C], ABC):
    """A source that pushes. An entry that is delivered again is recognised by its id."""

    @abstractmethod
    async def read(self) -> Sequence[Entry]:
        """The next entries. Waits a second or so for some, then returns none."""

    @abstractmethod
    async def acknowledge(self, entries: Sequence[Entry]) -> None:
        """Called once the entries are committed."""


@dataclass(frozen=True, slots=True)
class Notice:
    """A message that reports no problem, such as a test. It is logged and audited, and no rule sees it."""

    text: str
    needs_person: bool = False
    """It is also sent to `safety.notify`."""


@dataclass(frozen=True, slots=True)
class Enrichment:
    """Of `labels` and `annotations`, an observation gets those that it lacks."""

    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    evidence: Json = None
    """Kept with the incident, under the enricher's type. No rule sees it."""


class Enricher(Plugin[C], ABC):
    """Looks up what a signal does not say. The engine caches each answer by its key, and bounds the time."""

    lasts: ClassVar[float] = 3600
    """The seconds for which an answer may stand in for a look-up that fails."""

    @abstractmethod
    def key(self, observation: Observation) -> Hashable | None:
        """What to look up, such as a pod's namespace and name. None if nothing. It does no I/O."""

    @abstractmethod
    async def look_up(self, key: Any) -> Enrichment:
        """Empty if there is no such thing. A failure raises, and the signal goes on as it came."""

    def tools(self) -> Sequence[Tool]:
        """Read-only tools for the agent's model, if it has one. It does no I/O."""
        return ()


class Format(Plugin[C], ABC):
    """Reads one sender's webhooks. One object serves all requests, on any thread: keep no state, and do no I/O."""

    @abstractmethod
    def matches(self, body: Mapping[str, Json]) -> bool:
        """Whether this JSON object is its sender's. It is asked about every object that the agent is sent."""

    @abstractmethod
    def read(self, body: Mapping[str, Json]) -> Sequence[Observation | Notice]:
        """Raises BadSignal for what it cannot use. An observation without `data` is given the body."""

    @property
    def signature_header(self) -> str | None:
        """If set, a request that holds one of its objects must have this header, and pass `is_signed`."""
        return None

    def is_signed(self, body: bytes, headers: Mapping[str, str]) -> bool:
        """Given the request's bytes, and its headers in lower case. True also stands in for a sender's token."""
        return False
