"""JSON for the tables. What is large is encoded before the write, so that no writer waits for that."""

import json
from collections.abc import Iterable

from standwatch.model import Json

_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=str).encode


class Encoded(str):
    """A JSON column takes it as it is."""

    __slots__ = ()


def encoded(value: Json) -> Encoded | None:
    return None if value is None else Encoded(to_json(value))


def encoded_list(items: Iterable[str]) -> Encoded:
    return Encoded(f"[{','.join(items)}]")


def to_json(value: Json) -> str:
    return str(value) if isinstance(value, Encoded) else _encode(value)
