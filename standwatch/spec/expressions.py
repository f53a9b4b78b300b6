"""CEL, compiled once at load. Conditions, keys and `${{ … }}` all come through here."""

import difflib
import functools
import math
import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_math, ext_optional, ext_strings

from standwatch.model import Json

RULE_VARIABLES = ("name", "labels", "annotations", "value", "data", "sources")
ACTION_VARIABLES = (*RULE_VARIABLES, "params")
APPROVAL_VARIABLES = (*ACTION_VARIABLES, "plan")

_STRING = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")
_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
_SOURCE = re.compile(r"""(?<![\w.])sources\b(?:\.\??(\w+)\b(?!\()|\[\??\s*["']([^"']+)["']\s*\])?""")


class ExpressionError(ValueError):
    pass


@functools.cache
def _environment(variables: tuple[str, ...]) -> Any:
    text = cel.Type.Map(cel.Type.STRING, cel.Type.STRING)
    types = {"name": cel.Type.STRING, "labels": text, "annotations": text}
    return cel.NewEnv(
        # Numbers must be DYN, or `value > 80` would compare a double with an int and not compile.
        variables={name: types.get(name, cel.Type.DYN) for name in variables},
        extensions=[ext_strings.ExtStrings(), ext_math.ExtMath(), ext_optional.ExtOptional()],
    )


class Expression:
    def __init__(self, text: str, variables: tuple[str, ...] = RULE_VARIABLES) -> None:
        self.text = text.strip()
        try:
            self._program = _environment(variables).compile(self.text)
        except RuntimeError as error:
            raise ExpressionError(_compile_fault(self.text, str(error), variables)) from None
        names = set(_NAME.findall(_STRING.sub("", self.text)))
        self.variables = tuple(name for name in variables if name in names)
        self._expects_null = "null" in names
        self.sources: frozenset[str] = frozenset()
        """The sources that it reads; "*" stands for any."""
        if "sources" in self.variables:
            self.sources = frozenset(dot or index or "*" for dot, index in _SOURCE.findall(self.text))

    @property
    def may_be_boolean(self) -> bool:
        return self._program.return_type() in (cel.Type.BOOL, cel.Type.DYN)

    def evaluate(self, scope: Mapping[str, Json]) -> Json:
        return self._run({name: _to_cel(scope.get(name)) for name in self.variables})

    def holds(self, scope: Mapping[str, Json]) -> bool:
        """Evaluate as a condition. Missing data is an error, or `value != 1` would hold for it.

        It is left unbound, not refused, so that `name == "a" || value > 80` can still be told by its other side.
        """
        bound, lacking = {name: _to_cel(scope.get(name)) for name in self.variables}, None
        if "value" in bound:
            value = scope.get("value")
            if value is None and not self._expects_null:
                lacking = "the observation has no value"
            elif value is not None and math.isnan(value):
                lacking = "the value is NaN"
            if lacking:
                del bound["value"]
        result = self._run(bound, lacking)
        if not isinstance(result, bool):
            raise ExpressionError(f"{self.text}: gave {result!r:.60}, not true or false")
        return result

    def _run(self, bound: Mapping[str, Json], lacking: str | None = None) -> Json:
        try:
            result = self._program.eval(data=bound)
            # Errors are returned, not raised, and every result object is truthy.
            value = result.plain_value()
            failed = not isinstance(value, bool) and result.type() == cel.Type.ERROR
        except (RuntimeError, TypeError, ValueError, OverflowError) as error:
            value, failed = str(error), True
        if failed:
            raise ExpressionError(f"{self.text}: {lacking or _evaluation_fault(str(value))}")
        return value if isinstance(value, (bool, str)) else _from_cel(value, self.text)


@functools.lru_cache(maxsize=65536)
def compiled(text: str, variables: tuple[str, ...] = APPROVAL_VARIABLES) -> Expression:
    return Expression(text, variables)


def _to_cel(value: Json) -> Json:
    if isinstance(value, float):
        return value
    if isinstance(value, str):
        return value.replace("\0", "\ufffd")  # the library would end the string there
    if isinstance(value, dict):
        return {key: _to_cel(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_cel(item) for item in value]
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return str(value)
    return value


def _from_cel(value: Any, text: str) -> Json:
    if isinstance(value, dict):
        return {str(key): _from_cel(item, text) for key, item in value.items()}
    if isinstance(value, list):
        return [_from_cel(item, text) for item in value]
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, float) and not math.isfinite(value):
        raise ExpressionError(f"{text}: gave {value}")
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise ExpressionError(f"{text}: gave a {type(value).__name__}, which is not a JSON value")


def _compile_fault(text: str, raw: str, variables: tuple[str, ...]) -> str:
    found = re.search(r"<input>:-?\d+:-?\d+: (.*)", raw)
    cause = found[1] if found else raw.splitlines()[0]
    if unknown := re.match(r"undeclared reference to '([^']+)'", cause):
        close = difflib.get_close_matches(unknown[1], variables, n=1)
        hint = (
            f'Did you mean "{close[0]}"?' if close else f"Quote text, or use one of: {', '.join(variables)}"
        )
        cause = f'unknown name "{unknown[1]}". {hint}'
    elif "${{" in text:
        cause = "write the expression here without ${{ }}"
    elif "(string, int)" in cause or "(string, double)" in cause:
        cause = "compares text with a number. Labels are text: convert one with double(…)"
    elif re.search(r"\s(and|or)\s|^not\s", text):
        cause += ". CEL writes and, or and not as &&, || and !"
    return f"cannot read the expression `{text}`: {cause}"


def _evaluation_fault(raw: str) -> str:
    if missing := re.search(r"Key not found in map : (.*)", raw):
        return f"there is no key {missing[1]}"
    cause = re.sub(r"^[A-Z_]+: ", "", raw)
    if re.search(r"_[-+*/]_\((double, int64|int64, double)\)", cause):
        return "arithmetic cannot mix whole and decimal numbers. Write 2.0 for 2"
    return cause.replace("No matching overloads found :", "wrong type for")
