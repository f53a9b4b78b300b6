"""Opens a condition up for a person: the values that it reads, and the part of it that is false."""

import json
import math
import re
from collections.abc import Mapping

from standwatch.model import Json
from standwatch.spec.expressions import RULE_VARIABLES, ExpressionError, compiled

_STRING = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_PATH = re.compile(
    rf"{_STRING}|(?<![\w.])((?:{'|'.join(RULE_VARIABLES)})\b(?:\.\w+\b(?!\()|\[(?:{_STRING}|\d+)\])*)"
)
_TOKEN = re.compile(rf"{_STRING}|&&|\|\||[?(){{}}\[\]]")
_LONGEST = 500


def values(expression: str, scope: Mapping[str, Json]) -> dict[str, Json]:
    """One that is missing is None."""
    return {path: _value(path, scope) for path in _PATH.findall(expression) if path}


def false_part(condition: str, scope: Mapping[str, Json]) -> str:
    """The first false term of `a && b && c`, or else the whole condition."""
    for term in _terms(condition):
        try:
            if not compiled(term).holds(scope):
                return term
        except ExpressionError:
            continue
    return condition.strip()


def _terms(condition: str) -> list[str]:
    terms, depth, start = [], 0, 0
    for token in _TOKEN.finditer(condition):
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        if depth == 0 and token[0] in ("||", "?"):  # these bind less tightly
            return []
        if depth == 0 and token[0] == "&&":
            terms.append(condition[start : token.start()].strip())
            start = token.end()
    return [*terms, condition[start:].strip()]


def _value(path: str, scope: Mapping[str, Json]) -> Json:
    if path == "value":
        number = scope["value"]
        return number if number is None or math.isfinite(number) else str(number)
    try:
        value = compiled(path).evaluate(scope)
    except ExpressionError:
        return None
    text = value if isinstance(value, str) else json.dumps(value)
    return value if len(text) <= _LONGEST else f"{text[:_LONGEST]}…"
