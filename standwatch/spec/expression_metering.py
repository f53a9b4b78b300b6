"""Rewrites a compiled expression so that it reports its cost to `expression_cost.py` as it runs.

Values stay in the library, and Python only looks at copies, so the rewritten expression gives the same result.
Names that start with @ cannot be written in CEL, so they hide none of the author's.
"""

from typing import Any

from standwatch.spec import cel_syntax
from standwatch.spec.cel_syntax import Expr, bind, call, constant, ident, listed
from standwatch.spec.expression_cost import BUILDERS, CHARGE, COPIES, WITHIN_LIMITS, is_costly_search

_ACCUMULATOR = "@result"
_BATCH = 100
_ADDITIONS_PER_CHARGE = 3  # to charge each partial sum would make the tree of a long one too deep


def add_charges(node: Expr) -> None:
    for child in cel_syntax.children(node):
        add_charges(child)
    function, args = node.call.function, node.call.args
    if node.HasField("comprehension"):
        _rewrite_loop(node.comprehension)
    elif function in BUILDERS or is_costly_search(node.call):
        _charge_call(node)
    elif function in COPIES:
        _charge_value(node)
    elif function == "_[_]":
        _charge_value(args[1])  # the error for a missing key holds a copy of it
    elif function == "_+_":
        for operand in args:
            if operand.ident.name != _ACCUMULATOR and not 0 < _additions(operand) < _ADDITIONS_PER_CHARGE:
                _charge_value(operand)


def _additions(node: Expr) -> int:
    return 1 + max(map(_additions, node.call.args)) if node.call.function == "_+_" else 0


def _charged(function: str, operands: list[Expr], result: Expr) -> Expr:
    charge = call(CHARGE, constant(function), listed(*operands))
    for operand in operands:
        charge = call("_?_:_", _holds_no_optional(operand), charge, constant(True))
    # An error counts as true. It comes from an operand, which `result` reports too, or from an optional value.
    return call("_?_:_", call("@not_strictly_false", charge), result, constant(False))


def _holds_no_optional(value: Expr) -> Expr:
    """True, or an error. The library crashes the process when it hands Python a list or map that holds one."""
    is_text = call("_==_", call("type", value), call("type", constant("")))
    formatted = call("format", listed(value))
    formatted.call.target.CopyFrom(constant("%s."))
    return call("_||_", is_text, call("_!=_", formatted, constant("")))


def _charge_value(node: Expr) -> None:
    if not node.HasField("constant"):
        value = ident("@value")
        node.CopyFrom(bind("@value", node, _charged("", [value], value)))


def _charge_call(node: Expr) -> None:
    """Charges for the call before it is made."""
    operands = {}
    for number, operand in enumerate(cel_syntax.children(node)):
        operands[f"@{number}"] = type(operand).FromString(operand.SerializeToString())
        operand.CopyFrom(ident(f"@{number}"))
    result = _charged(node.call.function, list(map(ident, operands)), node)
    for name, operand in reversed(operands.items()):
        result = bind(name, operand, result)
    node.CopyFrom(result)


def _rewrite_loop(loop: Any) -> None:
    if loop.iter_var == "#unused":  # `optMap` binds its value with a loop over nothing
        return
    loop.loop_condition.CopyFrom(call("_&&_", call(WITHIN_LIMITS), loop.loop_condition))
    if loop.accu_init.HasField("list"):
        _append_in_batches(loop)


def _append_in_batches(loop: Any) -> None:
    """`map` and `filter` copy their whole result for each item, and free no copy: 1.6 GB for 10,000 items.

    So the accumulator becomes a pair of the earlier items and the latest few, and most steps copy only those.
    """
    earlier, latest = (call("_[_]", ident(_ACCUMULATOR), constant(index)) for index in (0, 1))
    both, has_room = call("_+_", earlier, latest), call("_<_", call("size", latest), constant(_BATCH))
    step = loop.loop_step
    append = step.call.args[1] if step.call.function == "_?_:_" else step
    appended = call("_+_", call("_?_:_", has_room, latest, listed()), append.call.args[1])
    append.CopyFrom(listed(call("_?_:_", has_room, earlier, both), appended))
    loop.accu_init.CopyFrom(listed(listed(), listed()))
    loop.result.CopyFrom(both)
