"""The frozen values that pass between layers. Times are epoch seconds; `Json` is any JSON value."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, Self

Json = Any
SIGNAL = "signal"  # the source of whatever was submitted


def digest(value: Json) -> str:
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@dataclass(frozen=True, slots=True)
class Observation:
    """One thing seen: an alert, a metric's series, an event, a row. `data` holds JSON types only."""

    name: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    value: float | None = None
    data: Json = field(default_factory=dict)
    status: Literal["firing", "resolved"] = "firing"
    identity: str = ""
    """What makes it the same thing next time. A source leaves it empty for: source, name and labels."""
    episode: str = ""
    """Tells one occurrence from the next: an alert's `startsAt`, an event's id."""
    alert: bool = False
    """Its sender will also say when it has resolved."""
    started: float | None = None
    """Orders an alert's messages, which can arrive out of turn."""

    def to_json(self) -> dict[str, Json]:
        value = self.value
        return {
            "name": self.name,
            "labels": dict(self.labels),
            "annotations": dict(self.annotations),
            "value": value if value is None or math.isfinite(value) else str(value),
            "data": self.data,
            "status": self.status,
            "identity": self.identity,
            "episode": self.episode,
            "alert": self.alert,
            "started": self.started,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Json]) -> Self:
        if isinstance(stored.get("value"), str):  # NaN and the infinities, which JSON lacks
            stored = {**stored, "value": float(stored["value"])}
        return cls(**stored)


@dataclass(frozen=True, slots=True)
class Reading:
    """One read of a source, or one delivery of signals. No observations and no error means no data."""

    source: str
    at: float
    observations: tuple[Observation, ...] = ()
    error: str | None = None


@dataclass(frozen=True, slots=True)
class Proposal:
    """A wish to run `actions` in order. Rules and models make these, and nothing more."""

    rule: str
    key: str
    actions: tuple[str, ...]
    why: str
    source: str | None = None
    """None for a model's proposal."""
    observation: Observation = field(default_factory=Observation)
    params: Mapping[str, Json] = field(default_factory=dict)

    @property
    def by_model(self) -> bool:
        return self.source is None

    def to_json(self) -> dict[str, Json]:
        return {
            "rule": self.rule,
            "key": self.key,
            "actions": list(self.actions),
            "why": self.why,
            "source": self.source,
            "observation": self.observation.to_json(),
            "params": dict(self.params),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Json]) -> Self:
        observation = Observation.from_json(stored["observation"])
        return cls(**{**stored, "actions": tuple(stored["actions"]), "observation": observation})


@dataclass(frozen=True, slots=True)
class Plan:
    """What an action would do, in absolute terms. It is stored and shown, so it holds no secret."""

    summary: str
    before: Json = None
    after: Json = None
    change: Json = None
    """Handed to `apply` and `lookup`."""
    undo: Json = None
    """A change that takes this one back, also handed to `apply`. None if there is none."""
    amount: float | None = None
    """An order's value."""

    def hash(self, target: str) -> str:
        """What an approval covers. The summary and the amount may quote a price that drifts."""
        return digest([target, self.before, self.after, self.change])


@dataclass(frozen=True, slots=True)
class Receipt:
    """The target's word that a change landed."""

    summary: str = ""
    detail: Json = None


class ActionState(StrEnum):
    SIMULATED = "simulated"
    BLOCKED = "blocked"
    PENDING = "pending"
    AWAITING_APPROVAL = "awaiting_approval"
    REJECTED = "rejected"
    EXPIRED = "expired"
    STALE = "stale"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"
    APPLYING = "applying"
    FAILED = "failed"
    UNKNOWN = "unknown"
    APPLIED = "applied"
    VERIFYING = "verifying"
    VERIFIED = "verified"
    INEFFECTIVE = "ineffective"
    ROLLED_BACK = "rolled_back"
    UNVERIFIED = "unverified"


class RunStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    AWAITING_APPROVAL = "awaiting_approval"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
