"""A plain body: any JSON object that has no other shape."""

from collections.abc import Callable, Mapping
from typing import Any

from standwatch.intake.formats import keys
from standwatch.intake.formats.errors import BadSignal, wrong
from standwatch.model import Json, Observation, digest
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


def read(body: Mapping[str, Json], *, lenient: bool = False) -> Observation:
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
    # The identity is the default key and target, which people are shown.
    identity = f"{known.get('name', 'signal')[:100]}#{digest(body)[:16]}"
    return Observation(**known, data=_data(rest), identity=identity)


def _data(rest: dict[str, Json]) -> Json:
    data = rest.pop("data", None)
    if data is None:
        return rest
    if isinstance(data, dict):
        return rest | data
    return {**rest, "data": data} if rest else data
