"""Rewrites an expression's tree where CEL's meaning is not the one that people type.

CEL divides whole numbers without the remainder, refuses to mix them with decimals, and finds the text "200" unequal
to the number 200 without a word. A check is added only where the tree alone cannot tell the kinds of the operands.
"""

import contextlib
import functools
import re
from collections.abc import Callable
from typing import Literal

from standwatch.fields import parse_duration
from standwatch.spec import cel_syntax
from standwatch.spec.cel_syntax import Expr, bind, call, constant, ident, text_of
from standwatch.spec.expression_functions import ARITHMETIC, DIGITS, INSTANT, MISMATCH

Kind = Literal["text", "number", "boolean", "other"]
"""An expression of a kind may still give null or an error."""
ORDERINGS = ("_<_", "_<=_", "_>_", "_>=_")
EQUALITIES = ("_==_", "_!=_")
_TYPES: dict[Kind, tuple[str, ...]] = {"text": ("string",), "number": ("int", "double"), "boolean": ("bool",)}
_CONSTANTS: dict[str, Kind] = {"str": "text", "int": "number", "float": "number", "bool": "boolean"}
_VARIABLES: dict[str, Kind] = {"name": "text", "value": "number", "now": "other", "@result": "other"}
_TEXT_MAPS = ("labels", "annotations")
_RESULTS: dict[Kind, tuple[str, ...]] = {
    "text": ("string", "lowerAscii", "upperAscii", "trim", "replace", "substring", "join", "format"),
    "number": ("int", "double", "size", "_*_", "_/_", "_%_", *ARITHMETIC.values()),
    "boolean": ("_&&_", "_||_", "!_", "@in", "contains", "startsWith", "matches", *ORDERINGS, *EQUALITIES),
    "other": ("timestamp", "duration", "type", "split"),
}
_KINDS = {function: kind for kind, functions in _RESULTS.items() for function in functions}
_POSITIONS = {
    "_[_]": slice(1, 2),
    "_[?_]": slice(1, 2),
    "substring": slice(0, 2),
    "charAt": slice(0, 1),
    "indexOf": slice(1, 2),
    "lastIndexOf": slice(1, 2),
}
_VERB = re.compile(r"%(?:\.\d+)?(.)")
_OF_DECIMALS = ("round", "floor", "ceil", "trunc", "isNaN", "isInf", "isFinite")


def kind_of(node: Expr, hidden: frozenset[str] = frozenset()) -> Kind | None:
    """None if only the data can tell. `hidden` are the names that a loop around it has taken."""
    if node.HasField("constant"):
        return next((kind for field, kind in _CONSTANTS.items() if node.constant.HasField(field)), "other")
    if node.HasField("ident"):
        return None if node.ident.name in hidden else _VARIABLES.get(node.ident.name)
    if node.select.test_only:
        return "boolean"
    if node.HasField("list") or node.HasField("struct"):
        return "other"
    holder = node.call.args[0] if node.call.function == "_[_]" else node.select.operand
    if holder.ident.name in _TEXT_MAPS and holder.ident.name not in hidden:
        return "text"
    if node.call.function == "_+_":
        return kind_of(node.call.args[1], hidden) or kind_of(node.call.args[0], hidden)
    return _KINDS.get(node.call.function)


def rewrite(node: Expr, hidden: frozenset[str] = frozenset()) -> None:
    if node.HasField("comprehension"):
        loop = node.comprehension
        for part in (loop.iter_range, loop.accu_init):
            rewrite(part, hidden)
        for part in (loop.loop_step, loop.result):
            rewrite(part, hidden | {loop.iter_var, loop.accu_var} - {"@result"})
        return
    function, args = node.call.function, node.call.args
    kinds = [kind_of(each, hidden) for each in args]
    positions = [each for each in args[_POSITIONS.get(function, slice(0))] if _divides(each)]
    for child in cel_syntax.children(node):
        rewrite(child, hidden)
    for position in positions:
        position.CopyFrom(_if_decimal(position, lambda each: call("int", each)))
    if node.ident.name == "now" and "now" not in hidden:
        node.CopyFrom(call("timestamp", call(INSTANT, node)))
    elif function in ARITHMETIC:
        node.CopyFrom(_arithmetic(function, args[0], args[1], kinds))
    elif function in (*EQUALITIES, *ORDERINGS) and _may_differ(kinds):
        node.CopyFrom(
            _named(args, lambda left, right: _checked(call(function, left, right), left, right, kinds))
        )
    elif function == "@in":
        node.CopyFrom(_membership(args[0], args[1], kinds[0], hidden))
    elif function:
        _convert_arguments(node, kinds)


def _convert_arguments(node: Expr, kinds: list[Kind | None]) -> None:
    function, args = node.call.function, node.call.args
    may_be_number = kinds in ([None], ["number"])
    if function == "string" and may_be_number:
        args[0].CopyFrom(_if_decimal(args[0], lambda each: call(DIGITS, each)))
    elif function == "timestamp" and may_be_number:
        args[0].CopyFrom(
            _named(args, lambda each: call("_?_:_", _is(each, "number"), call(INSTANT, each), each))
        )
    elif function == "duration" and "d" in (text := text_of(args[0]) or ""):
        with contextlib.suppress(ValueError):
            args[0].CopyFrom(constant(f"{parse_duration(text):f}s"))
    elif function in _OF_DECIMALS and may_be_number:
        args[0].CopyFrom(call(ARITHMETIC["_*_"], args[0], constant(1.0)))
    elif function == "format" and args:
        verbs = [verb for verb in _VERB.findall(text_of(node.call.target) or "") if verb != "%"]
        for item, verb in zip(args[0].list.elements, verbs, strict=False):
            if verb in "dxXob":
                item.CopyFrom(_if_decimal(item, lambda each: call("int", each)))
            elif verb == "s":
                item.CopyFrom(_if_decimal(item, lambda each: call(DIGITS, each)))


def _arithmetic(function: str, left: Expr, right: Expr, kinds: list[Kind | None]) -> Expr:
    """Plus and minus are also for text, lists and times."""
    if function not in ("_+_", "_-_") or "number" in kinds:
        return call(ARITHMETIC[function], left, right)
    if any(kinds):
        return call(function, left, right)
    return _named(
        [left, right],
        lambda a, b: call("_?_:_", _is(a, "number"), call(ARITHMETIC[function], a, b), call(function, a, b)),
    )


def _membership(item: Expr, among: Expr, kind: Kind | None, hidden: frozenset[str]) -> Expr:
    """An item is compared with a list that is of one kind, as far as its first and last items tell."""
    if among.HasField("list"):
        kinds = {kind_of(each, hidden) for each in among.list.elements} - {"other"}
        if len(kinds) != 1 or None in kinds or not _may_differ(both := [kind, *kinds]):
            return call("@in", item, among)
        first = next(each for each in among.list.elements if kind_of(each, hidden) in kinds)
        return _named([item], lambda each: _checked(call("@in", each, among), each, first, both))
    if kind == "other" or among.ident.name in _TEXT_MAPS:
        return call("@in", item, among)

    def checked(each: Expr, items: Expr) -> Expr:
        size = call("size", items)
        first, last = (call("_[_]", items, index) for index in (constant(0), call("_-_", size, constant(1))))
        is_filled = call("_&&_", _is_a(items, "list"), call("_>_", size, constant(0)))
        differs = call("_&&_", _differ(each, first, [kind, None]), _differ(each, last, [kind, None]))
        otherwise = call(
            "_?_:_", call("_&&_", is_filled, differs), call(MISMATCH, each, first), constant(False)
        )
        return call("_?_:_", call("@in", each, items), constant(True), otherwise)

    return _named([item, among], checked)


def _may_differ(kinds: list[Kind | None]) -> bool:
    return "other" not in kinds and (None in kinds or kinds[0] != kinds[1])


def _checked(comparison: Expr, left: Expr, right: Expr, kinds: list[Kind | None]) -> Expr:
    return call("_?_:_", _differ(left, right, kinds), call(MISMATCH, left, right), comparison)


def _differ(left: Expr, right: Expr, kinds: list[Kind | None]) -> Expr:
    """Whether both are text, a number or a boolean, and not the same of those."""
    for known, kind, other in ((right, kinds[1], left), (left, kinds[0], right)):
        if kind and (known.HasField("constant") or kind != "number"):  # `value` may be null
            return _is(other, *_TYPES.keys() - {kind})
    return _any([call("_&&_", _is(left, kind), _is(right, *_TYPES.keys() - {kind})) for kind in _TYPES])


def _is(value: Expr, *kinds: Kind) -> Expr:
    return _any([_is_a(value, name) for kind in sorted(kinds) for name in _TYPES[kind]])


def _is_a(value: Expr, name: str) -> Expr:
    """By the type of a sample, since a loop's variable can hide a type's name."""
    samples = {"string": "", "int": 0, "double": 0.0, "bool": False}
    sample = cel_syntax.listed() if name == "list" else constant(samples[name])  # type: ignore[arg-type]
    return call("_==_", call("type", value), call("type", sample))


def _any(conditions: list[Expr]) -> Expr:
    return functools.reduce(lambda left, right: call("_||_", left, right), conditions)


def _divides(node: Expr) -> bool:
    return any(each.call.function == "_/_" for each in cel_syntax.walk(node))


def _if_decimal(value: Expr, convert: Callable[[Expr], Expr]) -> Expr:
    return _named([value], lambda each: call("_?_:_", _is_a(each, "double"), convert(each), each))


def _named(values: list[Expr], use: Callable[..., Expr]) -> Expr:
    """Each value is evaluated once, however often `use` names it."""
    is_plain = [each.HasField("constant") or each.HasField("ident") for each in values]
    names = [each if is_plain[place] else ident(f"@operand{place}") for place, each in enumerate(values)]
    result = use(*names)
    for place in reversed(range(len(values))):
        if not is_plain[place]:
            result = bind(names[place].ident.name, values[place], result)
    return result
