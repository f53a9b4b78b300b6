"""The functions that `expression_meaning.py` puts in place of CEL's own. An exception becomes a CEL error."""

import itertools
import json
import math
import operator
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

from cel_expr_python import cel

Number = int | float
ARITHMETIC = {"_+_": "@plus", "_-_": "@minus", "_*_": "@times", "_/_": "@divided", "_%_": "@modulo"}
MISMATCH, DIGITS, INSTANT = "@mismatch", "@digits", "@instant"


def _divided(left: Number, right: Number) -> Number:
    if right == 0:
        raise ValueError("it divides by zero")
    whole = isinstance(left, int) and isinstance(right, int) and left % right == 0
    return left // right if whole else left / right


def _modulo(left: Number, right: Number) -> Number:
    """With the sign of `left`, as in CEL."""
    if right == 0:
        raise ValueError("it divides by zero")
    return abs(left) % abs(right) * (-1 if left < 0 else 1)


def _in_64_bits(operation: Callable[[Any, Any], Number]) -> Callable[[Number, Number], Number]:
    def apply(left: Number, right: Number) -> Number:
        result = operation(left, right)
        return result if -(2**63) <= result < 2**63 else float(result)

    return apply


def _told(value: str | Number) -> str:
    if isinstance(value, str):
        return f"the text {json.dumps(value[:60], ensure_ascii=False)}"
    return json.dumps(value) if isinstance(value, bool) else f"the number {digits(value)}"


def _mismatch(left: str | Number, right: str | Number) -> bool:
    if bool not in (type(left), type(right)):
        fix = "Convert the text with double(…), or put the number in quotes"
    elif str in (type(left), type(right)):
        fix = 'Write "true" and "false" in quotes for text, and without them for a boolean'
    else:
        fix = "Compare a boolean with true or false, and a number with a number"
    raise ValueError(f"it compares {_told(left)} with {_told(right)}. {fix}")


def digits(number: Number) -> str:
    """CEL's own `string` writes 1234567.0 as 1.234567e+06."""
    whole = isinstance(number, float) and number.is_integer() and abs(number) < 2**63
    return repr(int(number) if whole else number)


def instant(seconds: float) -> str:
    if not (math.isfinite(seconds) and 0 <= seconds < 2.5e11):
        raise ValueError(
            f"{digits(seconds)} is not a time in seconds since 1970. Divide milliseconds by 1000"
        )
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def _declared(name: str, function: Callable[..., Any], *parameters: Sequence[Any]) -> Any:
    """Only for single values: the library can crash when it hands Python a list or a map."""
    overloads = [
        cel.Overload(f"{name}{number}", cel.Type.DYN, list(types), impl=function)
        for number, types in enumerate(itertools.product(*parameters))
    ]
    return cel.FunctionDecl(name, overloads)


_NUMBERS = (cel.Type.INT, cel.Type.DOUBLE, cel.Type.UINT)
_SCALARS = (*_NUMBERS, cel.Type.STRING, cel.Type.BOOL)
_OPERATIONS = (operator.add, operator.sub, operator.mul, _divided, _modulo)
FUNCTIONS = [
    *(
        _declared(name, _in_64_bits(operation), _NUMBERS, _NUMBERS)
        for name, operation in zip(ARITHMETIC.values(), _OPERATIONS, strict=True)
    ),
    _declared(MISMATCH, _mismatch, _SCALARS, _SCALARS),
    _declared(DIGITS, digits, _NUMBERS),
    _declared(INSTANT, instant, _NUMBERS),
]
