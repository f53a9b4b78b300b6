"""What is legal in an expression, and probably not what its author wants."""

import math
import re
from collections.abc import Iterator

from standwatch.spec import cel_syntax
from standwatch.spec.cel_syntax import Expr, text_of
from standwatch.spec.expression_meaning import EQUALITIES, ORDERINGS, kind_of
from standwatch.spec.expressions import Expression, ExpressionError, compiled
from standwatch.spec.jsonvalues import as_number

_LOOKS_LIKE_A_PATTERN = re.compile(r"\.[*+]|^\^|\w[-_.]?\*$|^\*[-_.]?\w|^\w[\w-]*(\|[\w-]+)+$")
_LOOKS_LIKE_A_GLOB = re.compile(r"[\w-]+[-_/]\*")
_FROM_ZERO = {"getMonth": ("January", 12), "getDayOfWeek": ("Sunday", 7), "getHours": ("midnight", 24)}
_ZONED = "FullYear Month Date DayOfMonth DayOfWeek DayOfYear Hours Minutes Seconds"
_TRIALS = {
    "matches": '"".matches(data)',
    "duration": "duration(data)",
    "timestamp": "timestamp(data)",
    **{f"get{part}": "timestamp(0).getHours(data)" for part in _ZONED.split()},
}


def failures(expression: Expression) -> Iterator[str]:
    """Calls whose argument is written out, and cannot work: a pattern, a time, a duration or a time zone."""
    for node in cel_syntax.walk(expression.rewritten().expr):
        if (
            node.call.function in _TRIALS
            and node.call.args
            and (text := text_of(node.call.args[-1])) is not None
        ):
            try:
                compiled(trial := _TRIALS[node.call.function], ("data",)).evaluate({"data": text})
            except ExpressionError as error:
                yield f'{node.call.function}("{text}") can never work: {str(error).removeprefix(f"{trial}: ")}'


def doubts(expression: Expression) -> Iterator[str]:
    for node in cel_syntax.walk(expression.tree().expr):
        function, args = node.call.function, node.call.args
        if function in (*ORDERINGS, *EQUALITIES):
            yield from _comparison(function, *args)
            yield from _comparison(function, *reversed(args))
        elif function in ("@in", "contains", "startsWith", "endsWith"):
            for each in args[-1].list.elements or (() if function == "@in" else args):
                yield from _as_it_stands(text_of(each) or "")
        elif function == "matches" and "\b" in (text_of(args[-1]) or ""):
            yield r'''"\b" is a backspace. For a word's edge, use a raw string, as in r"\bOOM\b"'''
        elif function == "matches" and _LOOKS_LIKE_A_GLOB.fullmatch(text := text_of(args[-1]) or ""):
            yield f'"{text}" is a regular expression, where * repeats the character before it. Write "^{text[:-1]}"'
        elif function == "_&&_" and (told := _contradiction(node)):
            yield told


def _comparison(function: str, subject: Expr, other: Expr) -> Iterator[str]:
    if subject.call.function in _FROM_ZERO and other.constant.HasField("int") and function in EQUALITIES:
        first, count = _FROM_ZERO[subject.call.function]
        if other.constant.int >= count:
            yield f"{subject.call.function} counts from 0 for {first}, so it is never {other.constant.int}"
    if (text := text_of(other)) is None:
        return
    if kind_of(subject) == "number":
        yield f'it compares a number with the text "{text}", which cannot be evaluated. Leave the quotes out'
    elif function in ORDERINGS and as_number(text) is not None:
        yield f'text is compared letter by letter, so "10" is less than "5". Compare double(…) with {text}'
    elif function in EQUALITIES:
        yield from _as_it_stands(text)


def _as_it_stands(text: str) -> Iterator[str]:
    if _LOOKS_LIKE_A_PATTERN.search(text):
        yield f'"{text}" is compared as it stands, not as a pattern. Use matches(…), or `in` a list of texts'


def _contradiction(node: Expr) -> str | None:
    wanted: dict[str, str] = {}
    bounds: dict[str, list[float]] = {}
    for term in _terms(node):
        if (function := term.call.function) not in ("_==_", *ORDERINGS):
            continue
        subject, other = str(term.call.args[0]), term.call.args[1]
        if function == "_==_" and (text := text_of(other)) is not None:
            if (first := wanted.setdefault(subject, text)) != text:
                return (
                    f'nothing equals both "{first}" and "{text}". For either, write in ["{first}", "{text}"]'
                )
        elif function in ORDERINGS and other.HasField("constant") and kind_of(other) == "number":
            span = bounds.setdefault(subject, [-math.inf, math.inf])
            span["<" in function] = other.constant.int or other.constant.float
            if span[0] > span[1]:
                return f"nothing is both above {span[0]:g} and below {span[1]:g}. For either, write ||"
    return None


def _terms(node: Expr) -> Iterator[Expr]:
    if node.call.function == "_&&_":
        for each in node.call.args:
            yield from _terms(each)
    else:
        yield node
