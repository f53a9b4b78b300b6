"""A plain body: any JSON object that has no other shape."""

from collections.abc import Callable, Mapping
from typing import Any

from standwatch.intake.formats import keys
from standwatch.intake.formats.errors import wrong
from standwatch.model import Json, Observation, digest
from standwatch.plugin import BadSignal
from standwatch.spec.jsonvalues import as_number


def _value(body: Mapping[str, Json], key: str) -> float:
    number = as_number(body[key])
    if number is None:
        raise wrong(key, "a number like 95.5", body[key])
    return number


_KEYS: tuple[tuple[str, str, Callable[[Mapping[str, Json], str], Any]], ...] = (
    ("signal", "name", keys.text),
    ("name", "name", keys.text),
    ("labels", "labels", keys.strings),
    ("annotations", "annotations", keys.strings),
    ("value", "value", _value),
    ("status", "status", keys.status),
)


def read(body: Mapping[str, Json], *, lenient: bool = False, now: float | None = None) -> Observation:
    """If `lenient`, a known key whose value cannot be used stays in `data` and is not refused."""
    rest, known = dict(body), {}
    for key, field, convert in _KEYS:
        if key not in body or field in known:
            continue
        if body[key] not in (None, ""):
            try:
                known[field] = convert(body, key)
            except BadSignal as error:
                if lenient:
                    continue
                raise BadSignal(f'{error}. Anything else can go under "data"') from None
        del rest[key]
    if "endsAt" in rest and "alertname" in known.get("labels", ()) and keys.has_ended(body, now):
        known["status"] = "resolved"
    # The identity is the default key and target, which people are shown.
    identity = f"{known.get('name', 'signal')[:100]}#{digest(body)[:16]}"
    return Observation(**known, data=_data(rest), identity=identity)


def hidden_keys(body: Mapping[str, Json]) -> list[str]:
    """The body's keys that no rule can read, because its `data` has the same with another value."""
    inner, known = keys.part(body, "data"), {"data", *(key for key, _, _ in _KEYS)}
    return [key for key in body if key in inner and key not in known and inner[key] != body[key]]


def _data(rest: dict[str, Json]) -> Json:
    data = rest.pop("data", None)
    if data is None:
        return rest
    if isinstance(data, dict):
        return rest | data
    return {**rest, "data": data} if rest else data
