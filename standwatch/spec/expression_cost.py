"""Counts the memory and time that one evaluation of an expression takes.

The CEL library limits only the number of iterations. So `expression_metering.py` inserts calls of the functions
declared here, and an operation is skipped once they return false.
"""

import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from cel_expr_python import cel

from standwatch.spec import limits

CHARGE = "@charge"
"""Takes a function's name and its operands. The name is "" for a value that is charged at its own size."""
WITHIN_LIMITS = "@within_limits"

_VALUE_BYTES = 32  # what the library takes for each item of a list


@dataclass(slots=True)
class Meter:
    excess: str = ""
    """The limit that was passed, for a message."""
    spent: int = 0
    deadline: float | None = None


_meter: ContextVar[Meter] = ContextVar("expression_meter")


def start() -> Meter:
    """The meter of the next evaluation on this thread."""
    _meter.set(meter := Meter())
    return meter


def _size(value: Any) -> int:
    if isinstance(value, str):
        return _VALUE_BYTES + (len(value) if value.isascii() else len(value.encode(errors="replace")))
    if isinstance(value, list):
        return _VALUE_BYTES + sum(map(_size, value))
    if isinstance(value, dict):
        return _VALUE_BYTES + sum(len(str(key)) + _size(item) for key, item in value.items())
    return _VALUE_BYTES + (len(value) if isinstance(value, bytearray) else 0)


def _times(found: int, most: int) -> int:
    return found if most < 0 else min(found, most)


def _replace(text: str, old: str, new: str, most: int = -1) -> int:
    return _size(text) + _times(text.count(old), most) * (_size(new) - _VALUE_BYTES)


def _split(text: str, separator: str, most: int = -1) -> int:
    return _size(text) + _times(text.count(separator), most) * _VALUE_BYTES


def _join(items: list[str], separator: str = "") -> int:
    return _size(items) + len(items) * (_size(separator) - _VALUE_BYTES)


def _format(text: str, values: list[Any]) -> int:
    return _size([text, values]) + text.count("%.") * 1000  # the highest precision


def _search(text: str, wanted: str, start: int = 0) -> int:
    return len(text) * len(wanted) // 1000


def _match(text: str, pattern: str) -> int:
    return len(text) * len(pattern) // 16


BUILDERS: dict[str, Callable[..., int]] = {
    "replace": _replace,
    "split": _split,
    "join": _join,
    "format": _format,
}
"""Functions whose result can be many times the size of their operands, and the size that it will have at most."""
SEARCHES: dict[str, Callable[..., int]] = {
    "contains": _search,
    "indexOf": _search,
    "lastIndexOf": _search,
    "matches": _match,
}
"""Functions whose time is the product of two lengths. They are charged so that the limit is about a second."""
COPIES = frozenset(
    {"bytes", "lowerAscii", "quote", "reverse", "string", "strings.quote", "substring", "trim", "upperAscii"}
)
"""Functions whose result is a new string of about the size of their operand."""
_COSTS = {"": _size, **BUILDERS, **SEARCHES}


def is_costly_search(call: Any) -> bool:
    """A search for a constant is not: its time grows only with the text."""
    return call.function in SEARCHES and not call.args[0 if call.HasField("target") else -1].HasField(
        "constant"
    )


def _charge(function: str, operands: list[Any]) -> bool:
    meter = _meter.get()
    try:
        meter.spent += _COSTS[function](*operands)
    except (TypeError, AttributeError):  # the call itself then reports the wrong type
        return True
    if meter.spent > limits.EXPRESSION_BYTES:
        meter.excess = f"builds or searches more than {limits.EXPRESSION_BYTES >> 20} MB of text and lists"
    return _within_limits()


def _within_limits() -> bool:
    meter, now = _meter.get(), time.thread_time()
    if meter.deadline is None:
        meter.deadline = now + limits.EXPRESSION_SECONDS
    elif now > meter.deadline:
        meter.excess = f"takes more than {limits.EXPRESSION_SECONDS} s"
    return not meter.excess


FUNCTIONS = [
    cel.FunctionDecl(name, [cel.Overload(name, cel.Type.BOOL, parameters, impl=function)])
    for name, parameters, function in (
        (CHARGE, [cel.Type.STRING, cel.Type.LIST], _charge),
        (WITHIN_LIMITS, [], _within_limits),
    )
]
