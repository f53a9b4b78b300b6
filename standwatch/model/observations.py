"""What a source or a sender reports."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

from standwatch.model.values import Json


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
    ended: float | None = None
    """When a resolved alert stopped firing."""
    no_data: bool = False
    """Its sender could not measure, so its status says nothing about the problem."""
    once: bool = field(default=False, compare=False)
    """Its identity fires only once, so after a resolution this message is late. It is not stored."""
    format: str = ""
    """The entry of `signals.formats` that read it. Intake sets this."""
    added: Sequence[str] = ()
    """The names of the labels that enrichment added."""
    evidence: Mapping[str, Json] | None = None
    """What enrichers found besides, by their type. It goes to the incident, and no rule sees it."""
    message: bool = False
    """`Source.follow` gives it once, so a later read says nothing about it."""

    @property
    def own_labels(self) -> Mapping[str, str]:
        """As its sender gave them. Only these can tell what it is about."""
        return {k: v for k, v in self.labels.items() if k not in self.added} if self.added else self.labels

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
            **({} if self.ended is None else {"ended": self.ended}),
            **({"no_data": True} if self.no_data else {}),
            **({"format": self.format} if self.format else {}),
            **({"added": list(self.added)} if self.added else {}),
            **({"evidence": dict(self.evidence)} if self.evidence else {}),
            **({"message": True} if self.message else {}),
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
    sender: str | None = None
    """Who submitted it. None for a polled source."""
    seq: int | None = None
    """Its number in the store."""
    warnings: tuple[str, ...] = ()
    restarted: float | None = None
    """This and `warnings` are as in `plugin.Source`, and are not stored."""
    cursor: Json = None
    """The next one, if this is from `Source.follow`. It is stored apart."""
