"""Recognises each object of a body, by the spec's formats or else by its shape, and reads it."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from standwatch.intake.formats import (
    alertmanager,
    cloudevent,
    decoding,
    grafana,
    hints,
    pagerduty,
    plain_body,
    plugged,
)
from standwatch.intake.formats.errors import check_signal_count, excerpt, too_large
from standwatch.model import Json, Observation
from standwatch.plugin import BadSignal, Format, Notice
from standwatch.spec import jsonvalues, limits

Formats = Mapping[str, Format[Any]]
_NONE: Formats = MappingProxyType({})
_SHAPES = (
    ("cloudevents", cloudevent.matches, lambda body, now: cloudevent.read(body)),
    ("grafana", grafana.matches, lambda body, now: grafana.read(body)),
    ("alertmanager", alertmanager.matches, alertmanager.read),
    ("pagerduty", pagerduty.matches, lambda body, now: pagerduty.read(body)),
)
"""What every agent recognises."""


@dataclass(frozen=True, slots=True)
class Delivery:
    payload: Json
    """The body as JSON: a list for JSON Lines, and the structured form for a binary CloudEvent."""
    observations: tuple[Observation, ...] = ()
    shapes: frozenset[str] = frozenset()
    """Of `alertmanager`, `grafana`, `pagerduty`, `cloudevents`, `plain` and the names of the spec's formats."""
    truncated: int = 0
    """Alerts that the sender says it has left out."""
    notices: tuple[Notice, ...] = ()
    advice: tuple[str, ...] = ()
    """For the spec's author: a format that is not turned on, or one that failed. It quotes nothing of the body."""


def parse(
    body: bytes, headers: Mapping[str, str], formats: Formats = _NONE, *, now: float | None = None
) -> Delivery:
    """Read a webhook or a batch, all or nothing. Header names are in lower case."""
    return read(decode(body, headers), formats, now=now)


def parse_run(
    body: bytes, headers: Mapping[str, str], formats: Formats = _NONE, *, now: float | None = None
) -> Delivery:
    """Like `parse`, but no body is fine, and so is any JSON object that none of `formats` refuses."""
    return read(decode(body, headers, lenient=True), formats, now=now, lenient=not _is_binary(headers))


def from_json(
    value: Json, formats: Formats = _NONE, *, lenient: bool = False, now: float | None = None
) -> Delivery:
    """Read what is already decoded: as `parse` would or, if `lenient`, as `parse_run` would."""
    return read(_cleaned(value), formats, now=now, lenient=lenient)


def plain(body: Mapping[str, Json]) -> Observation:
    """Read a plain body, whatever it looks like."""
    return plain_body.read(_cleaned(dict(body)))


def decode(body: bytes, headers: Mapping[str, str], *, lenient: bool = False) -> Json:
    """The half of `parse` that is the same for every agent."""
    body = decoding.inflate(body, headers)
    if _is_binary(headers):
        return _cleaned(cloudevent.from_binary(body, headers))
    text = decoding.text(body, headers.get("content-type", ""))
    return {} if lenient and decoding.is_blank(text) else decoding.document(text)


def read(payload: Json, formats: Formats, *, now: float | None = None, lenient: bool = False) -> Delivery:
    """The other half, for what `decode` gave."""
    reader = _Reader(formats, now, lenient)
    reader.add(payload)
    return Delivery(
        payload,
        tuple(reader.observations),
        frozenset(reader.shapes),
        reader.truncated,
        tuple(reader.notices),
        tuple(reader.advice),
    )


def is_from_alertmanager(signal: Observation) -> bool:
    return (
        signal.alert
        and not signal.format
        and isinstance(signal.data, dict)
        and "startsAt" in signal.data
        and not grafana.sent(signal)
    )


def _cleaned(value: Json) -> Json:
    try:
        return jsonvalues.clean(value)
    except ValueError as error:
        raise BadSignal(str(error)) from None


def _is_binary(headers: Mapping[str, str]) -> bool:
    """A CloudEvent whose attributes are headers."""
    return "ce-specversion" in headers and not headers.get("content-type", "").lower().startswith(
        "application/cloudevents"
    )


class _Reader:
    def __init__(self, formats: Formats, now: float | None, lenient: bool) -> None:
        self.formats, self.now, self.lenient = formats, now, lenient
        self.observations: list[Observation] = []
        self.notices: dict[Notice, None] = {}
        self.shapes: set[str] = set()
        self.advice: dict[str, None] = {}
        self.truncated = 0
        self.unpacked = 0  # JSON values that came inside a string, which the count of the body's did not see

    def add(self, value: Json) -> None:
        if isinstance(value, list):
            check_signal_count(len(value))
            for number, item in enumerate(value, 1):
                try:
                    self.add(item)
                except BadSignal as error:
                    raise error.at(f"item {number}") from None
        elif not isinstance(value, dict):
            raise BadSignal(f"a signal must be a JSON object, not {excerpt(value)}")
        elif value:
            if not (self._by_format(value) or self._by_shape(value)):
                self._as_plain(value)
            check_signal_count(len(self.observations))
            if len(self.notices) > limits.BODY_NOTICES:
                raise too_large(f"the body holds more than {limits.BODY_NOTICES} notices")
            if self.unpacked > limits.BODY_VALUES:
                raise too_large(jsonvalues.TooMany(limits.BODY_VALUES))

    def _by_format(self, body: dict[str, Json]) -> bool:
        for name, each in self.formats.items():
            try:
                if not each.matches(body):
                    continue
            except Exception as error:  # it must not stop other senders' signals
                self.advice[f"The format {name} failed in `matches`: {type(error).__name__}."] = None
                continue
            observations, notices, unpacked = plugged.read(name, each, body)
            self.observations += observations
            self.notices |= dict.fromkeys(notices)
            self.unpacked += unpacked
            # A shape's signing secret still applies.
            self.shapes.update([name], [shape for shape, matches, _ in _SHAPES if matches(body)][:1])
            return True
        return False

    def _by_shape(self, body: dict[str, Json]) -> bool:
        for shape, matches, read_shape in _SHAPES:
            if not matches(body):
                continue
            try:
                found = read_shape(body, self.now)
            except BadSignal as error:
                if not self.lenient or error.status == 413:
                    raise
                return False
            self.observations += found
            self.shapes.add(shape)
            if shape in ("alertmanager", "grafana"):
                self.truncated += alertmanager.truncated(body)
            elif shape == "cloudevents" and "data_base64" in body:
                self.unpacked += jsonvalues.count(found[0].data)
            return True
        return False

    def _as_plain(self, body: dict[str, Json]) -> None:
        hint = hints.format_to_turn_on(body)
        try:
            self.observations.append(plain_body.read(body, lenient=self.lenient, now=self.now))
        except BadSignal as error:
            raise BadSignal(f"{error}. {hint}" if hint else str(error), error.status) from None
        self.shapes.add("plain")
        if hint:
            self.advice[f"It was read as plain JSON. {hint}."] = None
