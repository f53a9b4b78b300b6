"""Recognises each object of a body by its shape, and reads it."""

from collections.abc import Mapping
from dataclasses import dataclass

from standwatch.intake.formats import alertmanager, cloudevent, decoding, grafana, pagerduty, plain_body
from standwatch.intake.formats.errors import BadSignal, check_signal_count, excerpt, too_large
from standwatch.model import Json, Observation
from standwatch.spec import jsonvalues, limits

_SHAPES = (
    ("cloudevents", cloudevent.matches, cloudevent.read),
    ("grafana", grafana.matches, grafana.read),
    ("alertmanager", alertmanager.matches, alertmanager.read),
    ("pagerduty", pagerduty.matches, pagerduty.read),
)


@dataclass(frozen=True, slots=True)
class Delivery:
    payload: Json
    """The body as JSON: a list for JSON Lines, and the structured form for a binary CloudEvent."""
    observations: tuple[Observation, ...] = ()
    shapes: frozenset[str] = frozenset()
    """Of `alertmanager`, `grafana`, `pagerduty`, `cloudevents` and `plain`."""
    truncated: int = 0
    """Alerts that the sender says it has left out."""


def parse(body: bytes, headers: Mapping[str, str]) -> Delivery:
    """Read a webhook or a batch, all or nothing. Header names are in lower case."""
    return _request(body, headers, lenient=False)


def parse_run(body: bytes, headers: Mapping[str, str]) -> Delivery:
    """Like `parse`, but no body is fine, and so is any JSON object."""
    return _request(body, headers, lenient=True)


def from_json(value: Json, *, lenient: bool = False) -> Delivery:
    """Read what is already decoded: as `parse` would or, if `lenient`, as `parse_run` would."""
    return _deliver(_cleaned(value), lenient=lenient)


def plain(body: Mapping[str, Json]) -> Observation:
    """Read a plain body, whatever it looks like."""
    return plain_body.read(_cleaned(dict(body)))


def is_from_alertmanager(signal: Observation) -> bool:
    return (
        signal.alert
        and isinstance(signal.data, dict)
        and "startsAt" in signal.data
        and not grafana.sent(signal)
    )


def _cleaned(value: Json) -> Json:
    try:
        return jsonvalues.clean(value)
    except ValueError as error:
        raise BadSignal(str(error)) from None


def _request(body: bytes, headers: Mapping[str, str], *, lenient: bool) -> Delivery:
    body, content_type = decoding.inflate(body, headers), headers.get("content-type", "")
    if "ce-specversion" in headers and not content_type.lower().startswith("application/cloudevents"):
        return from_json(cloudevent.from_binary(body, headers))
    text = decoding.text(body, content_type)
    if lenient and decoding.is_blank(text):
        return Delivery({})
    return _deliver(decoding.document(text), lenient=lenient)


def _deliver(payload: Json, *, lenient: bool) -> Delivery:
    observations: list[Observation] = []
    shapes: set[str] = set()
    truncated: list[int] = []
    unpacked = 0  # JSON values that came as Base64, which the count of the body's own did not see

    def add(value: Json) -> None:
        nonlocal unpacked
        if isinstance(value, list):
            check_signal_count(len(value))
            for number, item in enumerate(value, 1):
                try:
                    add(item)
                except BadSignal as error:
                    raise error.at(f"item {number}") from None
        elif not isinstance(value, dict):
            raise BadSignal(f"a signal must be a JSON object, not {excerpt(value)}")
        elif value:
            shape, found = _object(value, lenient=lenient)
            shapes.add(shape)
            truncated.append(alertmanager.truncated(value) if shape in ("alertmanager", "grafana") else 0)
            observations.extend(found)
            check_signal_count(len(observations))
            unpacked += (
                jsonvalues.count(found[0].data) if shape == "cloudevents" and "data_base64" in value else 0
            )
            if unpacked > limits.BODY_VALUES:
                raise too_large(jsonvalues.TooMany(limits.BODY_VALUES))

    add(payload)
    return Delivery(payload, tuple(observations), frozenset(shapes), sum(truncated))


def _object(body: dict[str, Json], *, lenient: bool) -> tuple[str, list[Observation]]:
    for shape, matches, read in _SHAPES:
        if matches(body):
            try:
                return shape, read(body)
            except BadSignal as error:
                if not lenient or error.status == 413:
                    raise
                break
    return "plain", [plain_body.read(body, lenient=lenient)]
