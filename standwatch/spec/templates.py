"""`${{ … }}` in an action's keys: split and compiled at load, filled in once, never read again."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from standwatch.fields import Mark
from standwatch.model import Json
from standwatch.spec.annotations import Place
from standwatch.spec.expressions import ACTION_VARIABLES, Expression, ExpressionError, compiled

OPEN = "${{"
_TOKEN = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[{}]""")
_IN_A_NAME = re.compile(r"\w[-.]?\0|\0[-_.]\w")
_HOST_IS_FIXED = re.compile(r"https?://[^/?#]+[/?#]", re.IGNORECASE)


@dataclass(frozen=True)
class Template:
    parts: tuple[str | Expression, ...]
    in_url: bool = False
    takes_null: bool = True

    @property
    def expressions(self) -> list[Expression]:
        return [part for part in self.parts if isinstance(part, Expression)]

    def render(self, scope: Mapping[str, Json]) -> Json:
        if len(self.parts) == 1 and isinstance(self.parts[0], Expression):
            return self._value(self.parts[0], scope)
        return "".join(part if isinstance(part, str) else self._text(part, scope) for part in self.parts)

    def _value(self, expression: Expression, scope: Mapping[str, Json]) -> Json:
        value = expression.evaluate(scope)
        if value is None and not (self.takes_null or expression.expects_null):
            raise ExpressionError(f"{expression.text}: it is null")
        return _with_whole_numbers(value)

    def _text(self, expression: Expression, scope: Mapping[str, Json]) -> str:
        text = as_text(self._value(expression, scope))
        if not self.in_url:
            return text
        if not text.strip("."):  # a client would fold these into another path
            raise ExpressionError(f'{expression.text}: "{text}" cannot stand in a URL')
        return quote(text, safe="")


def as_text(value: Json) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)


def _with_whole_numbers(value: Json) -> Json:
    """`value` is always a double; 3.0 should read "3" in a name or an argument."""
    if isinstance(value, dict):
        return {key: _with_whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_whole_numbers, value))
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def parse(
    text: str, place: Place = (), marks: frozenset[Mark] = frozenset(), *, changes: bool = False
) -> Template:
    """`changes`: it is in a key of an action that changes something."""
    if Mark.FIXED in marks:
        raise ExpressionError("cannot come from an expression")
    if Mark.ARGV in marks and (place[-1] == 0 or isinstance(place[-1], str)):
        raise ExpressionError("the program cannot come from an expression")
    if Mark.URL in marks and not _HOST_IS_FIXED.match(text.partition(OPEN)[0]):
        raise ExpressionError("the scheme and host cannot come from an expression. Put a / after the host")
    parts: list[str | Expression] = []
    while OPEN in text:
        before, _, rest = text.partition(OPEN)
        end = _closing(rest)
        parts += [before, compiled(rest[:end].strip(), ACTION_VARIABLES)]
        text = rest[end + 2 :]
    parts = [part for part in [*parts, text] if part != ""]
    return Template(tuple(parts), Mark.URL in marks, _takes_null(parts, place, marks, changes))


def _takes_null(parts: list[str | Expression], place: Place, marks: frozenset[Mark], changes: bool) -> bool:
    """Null may stand in a sentence or inside a JSON value. In a name or as a whole key, it picks another target."""
    if Mark.URL in marks or (changes and Mark.ARGV in marks):
        return False
    if len(parts) == 1:
        return not changes or len(place) > 1 or place == ("target",)
    shape = "".join(part if isinstance(part, str) else "\0" for part in parts)
    return not changes or ((" " in shape or '":' in shape) and not _IN_A_NAME.search(shape))


def _closing(text: str) -> int:
    """Where the expression ends, past any braces in its own maps and strings."""
    depth = 0
    for token in _TOKEN.finditer(text):
        if depth == 0 and text.startswith("}}", token.start()):
            return token.start()
        depth += {"{": 1, "}": -1}.get(token[0], 0)
    raise ExpressionError("${{ is not closed by }}")


def fill(data: Any, templates: Mapping[Place, Template], scope: Mapping[str, Json], place: Place = ()) -> Any:
    if isinstance(data, dict):
        return {key: fill(item, templates, scope, (*place, key)) for key, item in data.items()}
    if isinstance(data, list):
        return [fill(item, templates, scope, (*place, index)) for index, item in enumerate(data)]
    return templates[place].render(scope) if place in templates else data
