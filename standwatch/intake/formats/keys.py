"""Reads the kinds of key that several shapes share. Each raises BadSignal for a value it cannot use."""

import time
from collections.abc import Mapping
from typing import Literal

from standwatch.intake.formats.errors import wrong
from standwatch.model import Json, digest
from standwatch.spec.jsonvalues import as_instant, as_labels

_LONGEST_ID = 128


def text(body: Mapping[str, Json], key: str) -> str:
    value = body.get(key)
    if isinstance(value, bool) or not isinstance(value, str | int | float) or value == "":
        raise wrong(key, "a string that is not empty", value)
    return str(value)


def strings(body: Mapping[str, Json], key: str) -> dict[str, str]:
    value = body.get(key)
    if value is None or value == []:  # PHP and Lua encode an empty map as []
        return {}
    if not isinstance(value, dict):
        raise wrong(key, "an object", value)
    return as_labels(value)


def status(body: Mapping[str, Json], key: str) -> Literal["firing", "resolved"]:
    value = body.get(key)
    match value.strip().lower() if isinstance(value, str) else value:
        case None | "" | "firing":
            return "firing"
        case "resolved":
            return "resolved"
    raise wrong(key, '"firing" or "resolved"', value)


def instant(body: Mapping[str, Json], key: str) -> float | None:
    """None if it is missing, or is Go's zero time, in year 1."""
    if body.get(key) in (None, ""):
        return None
    seconds = as_instant(body[key])
    if seconds is None:
        raise wrong(key, "a time like 2026-01-31T09:30:00Z", body[key])
    return seconds if seconds >= 0 else None


def has_ended(alert: Mapping[str, Json], now: float | None) -> bool:
    """Prometheus gives an alert no `status`: it has resolved once its `endsAt` has passed."""
    end = None if alert.get("status") else as_instant(alert.get("endsAt"))
    return end is not None and 0 < end <= (now or time.time())


def part(parent: Mapping[str, Json], *path: str) -> dict[str, Json]:
    """The object at this path, or an empty one."""
    value: Json = parent
    for key in path:
        if not isinstance(value := value.get(key), dict):
            return {}
    return dict(value)


def objects(parent: Mapping[str, Json], key: str) -> list[dict[str, Json]]:
    """The objects in the array under this key."""
    value = parent.get(key)
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def bounded(identifier: str) -> str:
    """An id that fits an indexed column."""
    return identifier if len(identifier) <= _LONGEST_ID else digest(identifier)
