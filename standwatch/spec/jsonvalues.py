"""Turns what the outside sends into values that every later layer can store, encode and evaluate.

Python's JSON reader lets through NaN, lone surrogates, NUL and integers of any size. Each of those
breaks something later: a strict encoder, UTF-8, PostgreSQL or CEL.
"""

import itertools
import json
import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime

from standwatch.model import Json
from standwatch.spec import limits

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_NUMBER = re.compile(r"[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)", re.IGNORECASE | re.ASCII)
_INT64 = 2**63
# Up to and including the next bracket or comma that is outside a string.
_TO_NEXT_VALUE = re.compile(r"""(?:[^"{\[,]++|"(?:[^"\\]++|\\.?)*+"?)*+([{\[,])?""", re.DOTALL)


class TooDeep(ValueError):
    def __init__(self) -> None:
        super().__init__(f"the JSON is nested more than {limits.NESTING} levels deep")


class TooMany(ValueError):
    def __init__(self, most: int) -> None:
        super().__init__(f"the JSON holds more than {most:,} values")


def _integer(digits: str) -> int | str:
    return int(digits) if len(digits) <= 20 else digits  # int() refuses thousands of digits


DECODER = json.JSONDecoder(parse_int=_integer)


def loads(document: str | bytes, most_values: int = limits.REPLY_VALUES) -> Json:
    """One JSON document, cleaned. Raises ValueError."""
    if isinstance(document, bytes):
        document = document.decode(json.detect_encoding(document))
    check_count(document, most_values)
    try:
        return clean(DECODER.decode(document))
    except RecursionError:
        raise TooDeep from None


def check_count(document: str, most: int) -> None:
    """Raises TooMany, before anything is decoded: the three bytes of `{},` take 72 once they are."""
    if len(document) > most and sum(map(document.count, "{[,")) > most:
        values = (found for found in _TO_NEXT_VALUE.finditer(document) if found[1])
        if next(itertools.islice(values, most, None), None):
            raise TooMany(most)


def count(value: Json) -> int:
    """How many values it holds, itself included."""
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(count, inner))


def clean(value: Json, levels: int = limits.NESTING) -> Json:
    """A copy in which odd numbers have become strings, and unstorable characters U+FFFD."""
    if isinstance(value, str):
        return value if value.isascii() and "\0" not in value else _UNSTORABLE.sub("\ufffd", value)
    if isinstance(value, dict | list | tuple):
        if levels <= 0:
            raise TooDeep
        if isinstance(value, dict):
            return {clean(str(key)): clean(item, levels - 1) for key, item in value.items()}
        return [clean(item, levels - 1) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if isinstance(value, int):
        return value if -_INT64 <= value < _INT64 else str(value)
    return None if value is None else clean(str(value))


def as_text(value: Json) -> str:
    """A string as it is; anything else as JSON spells it."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def as_labels(values: Mapping[str, Json]) -> dict[str, str]:
    return {key: as_text(value) for key, value in values.items() if value is not None}


def as_number(value: Json) -> float | None:
    """A number, a boolean, or a string that spells a number as JSON or Prometheus would. Else None."""
    if isinstance(value, int | float):
        return float(value)
    if isinstance(value, str) and _NUMBER.fullmatch(value.strip()):
        return float(value)
    return None


def as_instant(value: Json) -> float | None:
    """Epoch seconds from an ISO 8601 time, which is in UTC unless it says otherwise. Else None."""
    try:
        moment = datetime.fromisoformat(value.strip().upper())
    except (ValueError, AttributeError):
        return None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
