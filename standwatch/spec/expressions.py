"""CEL, compiled once at load. Conditions, keys and `${{ … }}` all come through here."""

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
from google.protobuf.message import DecodeError

from standwatch.model import Json
from standwatch.spec import (
    cel_syntax,
    expression_cost,
    expression_estimate,
    expression_functions,
    expression_meaning,
    expression_messages,
    expression_metering,
    limits,
)
from standwatch.spec.expression_messages import STRING

KEY_VARIABLES = ("name", "labels", "annotations", "value", "data", "sources")
RULE_VARIABLES = (*KEY_VARIABLES, "now")
VERIFY_VARIABLES = (*RULE_VARIABLES, "params", "item")
ACTION_VARIABLES = (*VERIFY_VARIABLES, "steps")
APPROVAL_VARIABLES = (*ACTION_VARIABLES, "plan")

_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
_SOURCE = re.compile(r"""(?<![\w.])sources\b(?:\.\??(\w+)\b(?!\()|\[\??\s*["']([^"']+)["']\s*\])?""")
_STEP_BY_TEXT = re.compile(r"""(?<![\w.])steps\[(\??)\s*["'](\w+)["']\s*\]""")
_STEP_IN = re.compile(r"""["'](\w+)["']\s+in\s+steps\b(?![.\[])""")
_STEP = re.compile(r"(has\(\s*)?(?<![\w.])steps\b(?:\.(\??)(\w+)\b(?!\()(\s*\))?)?")
_LABEL = re.compile(r"""(?<![\w.])labels(?:\.\??(\w+)\b(?!\()|\[\??\s*["']([^"']+)["']\s*\])""")
_STEP_FIELD = re.compile(r"(?<![\w.])steps\.\??\w+\.\??(\w+)\b(?!\()")
_STEP_STATE = re.compile(r"""(?<![\w.])steps\.\w+\.state\s*[=!]=\s*["'](\w*)["']""")
_CAUSE = re.compile(r"<input>:(-?\d+):(-?\d+): (.*)")
_MIXES_NUMBERS = re.compile(
    r"'(_([-+*/%]|[<>]=?|[=!]=|\?_:)_|@in|math\.[a-zA-Z]+|timestamp)' applied to "
    r"'\((bool, (?=\w+, ))?((list\()?(int|double|dyn)\)?(, )?)+\)'"
)
"""The checker objects to these. They are fine once the expression is rewritten."""
_TOO_MANY_ITEMS = f"goes through {limits.EXPRESSION_ITERATIONS:,} items or more, all its loops together"
_FAULT_CHARS = 300  # the library quotes a missing key, whatever its length
_SECONDS_BETWEEN_WARNINGS = 60

log = logging.getLogger(__name__)  # not structlog: where it is not configured, it writes to standard output


class ExpressionError(ValueError):
    pass


@functools.cache
def _environment(variables: tuple[str, ...], *, checks: bool = False) -> Any:
    """Only the one that `checks` knows types: an expression's `now` is a time, and is bound as seconds."""
    text = cel.Type.Map(cel.Type.STRING, cel.Type.STRING)
    types = {"name": cel.Type.STRING, "labels": text, "annotations": text}
    types |= {"now": cel.Type.TIMESTAMP} if checks else {}
    return cel.NewEnv(
        # `value` may be null, and stand beside whole numbers, as in `value in [0, 1]`. So it is DYN.
        variables={name: types.get(name, cel.Type.DYN) for name in variables},
        extensions=[ext_strings.ExtStrings(), ext_math.ExtMath(), ext_optional.ExtOptional()],
        functions=[*expression_cost.FUNCTIONS, *expression_functions.FUNCTIONS],
    )


class Expression:
    def __init__(self, text: str, variables: tuple[str, ...] = RULE_VARIABLES) -> None:
        self.text = text.strip()
        self.may_be_boolean = _check(self.text, variables) in (cel.Type.BOOL, cel.Type.DYN)
        self._environment = _environment(variables)
        try:
            self._program = cel_syntax.program_of(self.rewritten(), self._environment)
        except (DecodeError, RuntimeError):
            raise ExpressionError(
                f"cannot read the expression `{self.text}`: it is nested too deeply"
            ) from None
        self._may_grow = "(" in self.text or "+" in self.text  # only a call or a sum builds anything
        self._programs: dict[int, Any] = {}  # by the binary logarithm of the input's size
        self._warned_at = -math.inf
        names = set(_NAME.findall(STRING.sub("", self.text)))
        self.variables = tuple(name for name in variables if name in names)
        self.expects_null = "null" in names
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
        for has, optional, name, closed in _STEP.findall(STRING.sub('""', dotted)):
            how = "tests" if has and closed else "optional" if optional or not name else "needs"
            found.setdefault(name or "*", set()).add(how)
        return {
            name: next(h for h in ("tests", "needs", "optional") if h in ways) for name, ways in found.items()
        }

    @property
    def labels(self) -> set[str]:
        """The labels of its own observation that it looks up by name."""
        return {dot or index for dot, index in _LABEL.findall(self.text)}

    @property
    def step_fields(self) -> set[str]:
        """As `output` in `steps.logs.output`."""
        return set(_STEP_FIELD.findall(STRING.sub('""', self.text))) if self.steps else set()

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

    def tree(self) -> Any:
        """As it was written. Each call gives a new one."""
        return cel_syntax.tree_of(self._environment.compile(self.text, disable_check=True))

    def rewritten(self) -> Any:
        expression_meaning.rewrite((tree := self.tree()).expr)
        return tree

    def evaluate(self, scope: Mapping[str, Json]) -> Json:
        return self._run({name: _to_cel(scope.get(name)) for name in self.variables})

    def holds(self, scope: Mapping[str, Json]) -> bool:
        """Evaluate as a condition. Missing data is an error, or `value != 1` would hold for it.

        It is left unbound, not refused, so that `name == "a" || value > 80` can still be told by its other side.
        """
        bound, lacking = {name: _to_cel(scope.get(name)) for name in self.variables}, None
        if "value" in bound:
            value = scope.get("value")
            if value is None and not self.expects_null:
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
            cause = lacking or expression_messages.at_evaluation(str(value)[:_FAULT_CHARS])
            raise ExpressionError(f"{self.text}: {cause}")
        return value if isinstance(value, (bool, str)) else _from_cel(value, self.text)

    def _program_for(self, bound: Mapping[str, Json]) -> Any:
        """The metered program, unless the input is too small to need it."""
        bits = len(repr(bound)).bit_length()
        if bits not in self._programs:
            try:
                written = self.tree().expr
                self._may_grow = not expression_estimate.is_proportional(written)
                cheap = not self._may_grow or expression_estimate.is_cheap(written, 2**bits)
                self._programs[bits] = self._program if cheap else self._metered
            except (DecodeError, RuntimeError):
                raise self._past_a_limit("is nested too deeply for an input of this size") from None
        return self._programs[bits]

    @functools.cached_property
    def _metered(self) -> Any:
        expression_metering.add_charges((tree := self.rewritten()).expr)
        return cel_syntax.program_of(tree, self._environment)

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


def _check(text: str, variables: tuple[str, ...]) -> Any:
    """The type of its result."""
    try:
        return _environment(variables, checks=True).compile(text).return_type()
    except RuntimeError as error:
        causes = _CAUSE.findall(str(error)) or [("1", "1", str(error))]
    for line, column, cause in causes:
        if not _MIXES_NUMBERS.search(cause):
            place = sum(map(len, text.splitlines(keepends=True)[: int(line) - 1])) + max(int(column) - 1, 0)
            fix = expression_messages.at_load(text, cause, place, variables)
            raise ExpressionError(f"cannot read the expression `{text}`: {fix}")
    return cel.Type.DYN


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
    return (
        float(value) if isinstance(value, float) else value
    )  # the library misreads a subclass, as from YAML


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
