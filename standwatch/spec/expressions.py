"""CEL, compiled once at load. Conditions, keys and `${{ … }}` all come through here."""

import difflib
import functools
import logging
import math
import re
import time
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_math, ext_optional, ext_strings

from standwatch.model import Json
from standwatch.spec import expression_cost, limits

RULE_VARIABLES = ("name", "labels", "annotations", "value", "data", "sources")
VERIFY_VARIABLES = (*RULE_VARIABLES, "params", "item")
ACTION_VARIABLES = (*VERIFY_VARIABLES, "steps")
APPROVAL_VARIABLES = (*ACTION_VARIABLES, "plan")

_STRING = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")
_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
_SOURCE = re.compile(r"""(?<![\w.])sources\b(?:\.\??(\w+)\b(?!\()|\[\??\s*["']([^"']+)["']\s*\])?""")
_STEP_BY_TEXT = re.compile(r"""(?<![\w.])steps\[(\??)\s*["'](\w+)["']\s*\]""")
_STEP_IN = re.compile(r"""["'](\w+)["']\s+in\s+steps\b(?![.\[])""")
_STEP = re.compile(r"(has\(\s*)?(?<![\w.])steps\b(?:\.(\??)(\w+)\b(?!\()(\s*\))?)?")
_STEP_FIELD = re.compile(r"(?<![\w.])steps\.\??\w+\.\??(\w+)\b(?!\()")
_STEP_STATE = re.compile(r"""(?<![\w.])steps\.\w+\.state\s*[=!]=\s*["'](\w*)["']""")
_CAUSE = re.compile(r"<input>:-?\d+:-?\d+: (.*)")
_MIXED_COMPARISON = re.compile(r"'_([<>]=?|[=!]=)_' applied to '\((double, int|int, double)\)'")
_MIXED_ARITHMETIC = re.compile(r"'_[-+*/]_' applied to '\((double, int|int, double)\)'")
_MIXED_NUMBERS = "arithmetic cannot mix whole and decimal numbers. Write 2.0 for 2"
_TOO_MANY_ITEMS = f"goes through {limits.EXPRESSION_ITERATIONS:,} items or more, all its loops together"
_FAULT_CHARS = 300  # the library quotes a missing key, whatever its length
_SECONDS_BETWEEN_WARNINGS = 60

log = logging.getLogger(__name__)  # not structlog: where it is not configured, it writes to standard output


class ExpressionError(ValueError):
    pass


@functools.cache
def _environment(variables: tuple[str, ...], *, strict: bool = False) -> Any:
    text = cel.Type.Map(cel.Type.STRING, cel.Type.STRING)
    types = {"name": cel.Type.STRING, "labels": text, "annotations": text}
    if strict:
        types["value"] = cel.Type.DOUBLE
    return cel.NewEnv(
        # `value` may be null, and stand beside whole numbers, as in `value in [0, 1]`. So it is DYN.
        variables={name: types.get(name, cel.Type.DYN) for name in variables},
        extensions=[ext_strings.ExtStrings(), ext_math.ExtMath(), ext_optional.ExtOptional()],
        functions=expression_cost.FUNCTIONS,
    )


class Expression:
    def __init__(self, text: str, variables: tuple[str, ...] = RULE_VARIABLES) -> None:
        self.text = text.strip()
        self._program = _compile(self.text, variables)
        self._environment = _environment(variables)
        self._may_grow = "(" in self.text or "+" in self.text  # only a call or a sum builds anything
        self._programs: dict[int, Any] = {}  # by the binary logarithm of the input's size
        self._warned_at = -math.inf
        names = set(_NAME.findall(_STRING.sub("", self.text)))
        self.variables = tuple(name for name in variables if name in names)
        if "value" in self.variables and _mixes_numbers(self.text, variables):
            raise ExpressionError(f"cannot read the expression `{self.text}`: {_MIXED_NUMBERS}")
        self._expects_null = "null" in names
        self.sources: frozenset[str] = frozenset()
        """The sources that it reads; "*" stands for any."""
        if "sources" in self.variables:
            self.sources = frozenset(dot or index or "*" for dot, index in _SOURCE.findall(self.text))

    @functools.cached_property
    def steps(self) -> dict[str, str]:
        """The ids of the steps that it names, where "*" stands for any, and how it treats one that has not run.

        It `tests` for it with `has` or `in`, takes it as `optional`, or `needs` it.
        """
        if not self.uses("steps"):
            return {}
        dotted = _STEP_IN.sub(r"has(steps.\1)", _STEP_BY_TEXT.sub(r"steps.\1\2", self.text))
        found: dict[str, set[str]] = {}
        for has, optional, name, closed in _STEP.findall(_STRING.sub('""', dotted)):
            how = "tests" if has and closed else "optional" if optional or not name else "needs"
            found.setdefault(name or "*", set()).add(how)
        return {
            name: next(h for h in ("tests", "needs", "optional") if h in ways) for name, ways in found.items()
        }

    @property
    def step_fields(self) -> set[str]:
        """As `output` in `steps.logs.output`."""
        return set(_STEP_FIELD.findall(_STRING.sub('""', self.text))) if self.steps else set()

    @property
    def step_states(self) -> set[str]:
        """The words with which it compares the state of a step."""
        return set(_STEP_STATE.findall(self.text)) if self.steps else set()

    def uses(self, variable: str) -> bool:
        """Not so where the name is a macro's own, as in `data.map(item, item.id)`."""
        if variable not in self.variables:
            return False
        try:
            compiled(self.text, tuple(name for name in self.variables if name != variable))
        except ExpressionError:
            return True
        return False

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
        program = self._program_for(bound) if self._may_grow else self._program
        meter = None if program is self._program else expression_cost.start()
        try:
            result = program.eval(data=bound)
            # Errors are returned, not raised, and every result object is truthy.
            value = result.plain_value()
            failed = not isinstance(value, bool) and result.type() == cel.Type.ERROR
        except (RuntimeError, TypeError, ValueError, OverflowError) as error:
            value, failed = str(error), True
        if meter and meter.excess:
            raise self._past_a_limit(meter.excess)
        if failed and "Iteration budget exceeded" in str(value)[:_FAULT_CHARS]:
            raise self._past_a_limit(_TOO_MANY_ITEMS)
        if failed:
            raise ExpressionError(f"{self.text}: {lacking or _evaluation_fault(str(value)[:_FAULT_CHARS])}")
        return value if isinstance(value, (bool, str)) else _from_cel(value, self.text)

    def _program_for(self, bound: Mapping[str, Json]) -> Any:
        """The metered program, unless the input is too small to need it."""
        bits = len(repr(bound)).bit_length()
        if bits not in self._programs:
            # Imported here, so that loading a spec does not load protobuf.
            from google.protobuf.message import DecodeError

            from standwatch.spec import expression_estimate

            try:
                self._may_grow = not expression_estimate.is_proportional(self._program)
                cheap = not self._may_grow or expression_estimate.is_cheap(self._program, 2**bits)
                self._programs[bits] = self._program if cheap else self._metered
            except (DecodeError, RuntimeError):
                raise self._past_a_limit("is nested too deeply for an input of this size") from None
        return self._programs[bits]

    @functools.cached_property
    def _metered(self) -> Any:
        from standwatch.spec import expression_metering

        return expression_metering.with_charges(self._program, self._environment)

    def _past_a_limit(self, excess: str) -> ExpressionError:
        """Also logs it, because some callers take any error for "does not match"."""
        error = ExpressionError(f"{self.text}: cannot be evaluated, because it {excess}")
        if time.monotonic() - self._warned_at > _SECONDS_BETWEEN_WARNINGS:
            self._warned_at = time.monotonic()
            log.warning("%s", error)
        return error


@functools.lru_cache(maxsize=65536)
def compiled(text: str, variables: tuple[str, ...] = APPROVAL_VARIABLES) -> Expression:
    return Expression(text, variables)


def _compile(text: str, variables: tuple[str, ...]) -> Any:
    environment = _environment(variables)
    try:
        return environment.compile(text)
    except RuntimeError as error:
        causes = _CAUSE.findall(str(error)) or str(error).splitlines()[:1]
    for cause in causes:
        if not _MIXED_COMPARISON.search(cause):
            raise ExpressionError(_compile_fault(text, cause, variables))
    # The evaluator compares a double with an int, as in `value * 2.0 > 3`. Only the checker objects.
    return environment.compile(text, disable_check=True)


def _mixes_numbers(text: str, variables: tuple[str, ...]) -> bool:
    """`value * 2` compiles while `value` is DYN, and would then fail for every observation."""
    try:
        _environment(variables, strict=True).compile(text)
    except RuntimeError as error:
        return any(map(_MIXED_ARITHMETIC.search, _CAUSE.findall(str(error))))
    return False


def _to_cel(value: Json) -> Json:
    if isinstance(value, str):
        return value.replace("\0", "\ufffd")  # the library would end the string there
    if isinstance(value, dict):
        return {  # most items are labels, and a call for each would take a quarter of an evaluation's time
            key: item if type(item) is str and "\0" not in item else _to_cel(item)
            for key, item in value.items()
        }
    if isinstance(value, (list, tuple)):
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


def _compile_fault(text: str, cause: str, variables: tuple[str, ...]) -> str:
    if unknown := re.match(r"undeclared reference to '([^']+)'", cause):
        close = difflib.get_close_matches(unknown[1], variables, n=1)
        hint = (
            f'Did you mean "{close[0]}"?' if close else f"Quote text, or use one of: {', '.join(variables)}"
        )
        cause = f'unknown name "{unknown[1]}". {hint}'
    elif "${{" in text:
        cause = "write the expression here without ${{ }}"
    elif _MIXED_ARITHMETIC.search(cause):
        cause = _MIXED_NUMBERS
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
        return _MIXED_NUMBERS
    return cause.replace("No matching overloads found :", "wrong type for")
