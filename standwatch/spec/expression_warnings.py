"""What is legal in an expression, and probably not what its author wants."""

import re
from collections.abc import Iterator

from standwatch.spec import cel_syntax
from standwatch.spec.cel_syntax import Expr, text_of
from standwatch.spec.expression_meaning import EQUALITIES, ORDERINGS, kind_of
from standwatch.spec.expressions import Expression, ExpressionError, compiled
from standwatch.spec.jsonvalues import as_number

_LOOKS_LIKE_A_PATTERN = re.compile(r"\.[*+]|^\^|\w[-_.]?\*$|^\*[-_.]?\w|^\w[\w-]*(\|[\w-]+)+$")
_LOOKS_LIKE_A_GLOB = re.compile(r"[\w-]+[-_/]\*")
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
        elif function == "matches" and _LOOKS_LIKE_A_GLOB.fullmatch(text := text_of(args[-1]) or ""):
            yield f'"{text}" is a regular expression, where * repeats the character before it. Write "^{text[:-1]}"'
        elif function == "_&&_" and (told := _contradiction(node)):
            yield told


def _comparison(function: str, subject: Expr, other: Expr) -> Iterator[str]:
    if (text := text_of(other)) is None:
        return
    if kind_of(subject) == "number":
        yield f'it compares a number with the text "{text}", which cannot be evaluated. Leave the quotes out'
    elif function in ORDERINGS and as_number(text) is not None:
        yield f'text is compared letter by letter, so "10" is less than "5". Compare double(…) with {text}'
    elif function in EQUALITIES and _LOOKS_LIKE_A_PATTERN.search(text):
        yield f'"{text}" is compared as it stands, not as a pattern. Use matches(…), startsWith(…) or `in` a list'


def _contradiction(node: Expr) -> str | None:
    wanted: dict[str, str] = {}
    for term in _terms(node):
        if term.call.function == "_==_" and (text := text_of(term.call.args[1])) is not None:
            subject = str(term.call.args[0])
            if (other := wanted.setdefault(subject, text)) != text:
                return (
                    f'nothing equals both "{other}" and "{text}". For either, write in ["{other}", "{text}"]'
                )
    return None


def _terms(node: Expr) -> Iterator[Expr]:
    if node.call.function == "_&&_":
        for each in node.call.args:
            yield from _terms(each)
    else:
        yield node
