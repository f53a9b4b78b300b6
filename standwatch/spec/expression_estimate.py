"""Tells from an expression and the length of its input that it cannot come near a limit.

Metering doubles the time of an evaluation, so `expressions.py` meters only those that this cannot clear.
Sizes are in characters of the input's `repr`, each of which stands for at most 16 bytes in the CEL library.
"""

from collections.abc import Mapping
from typing import Any

from standwatch.spec import cel_syntax, limits
from standwatch.spec.cel_syntax import Expr
from standwatch.spec.expression_cost import BUILDERS, COPIES, is_costly_search

_CHEAP = limits.EXPRESSION_BYTES // 8
_SHORTEST_ITEM = len("0, ")
_ESCAPING = ("quote", "strings.quote")
_BUILDING = {"_+_", *BUILDERS, *COPIES}
_ITEM_OF_A_SPLIT = 32  # each character can become an item, which takes that many bytes
_FEW_TIMES = 8
_HUGE = 2**40


def is_proportional(root: Expr) -> bool:
    """It builds only a few times its input, whatever the size of that. Most conditions and keys are so."""
    return _built(root) // _HUGE <= _FEW_TIMES


def is_cheap(root: Expr, input_size: int) -> bool:
    return _worst_case(root, input_size, {}) <= _CHEAP


def _built(node: Expr) -> int:
    """The sum of all intermediate results for a huge input. The library frees none before the end."""
    builds = node.HasField("comprehension") or node.call.function in _BUILDING or is_costly_search(node.call)
    return (_worst_case(node, _HUGE, {}) if builds else 0) + sum(map(_built, cel_syntax.children(node)))


def _worst_case(node: Expr, input_size: int, local: Mapping[str, int]) -> int:
    """The size of the node's result, or of all that it goes through if that is more."""
    if node.HasField("constant"):
        return len(node.constant.str) + len(node.constant.bytes) + len('""')
    if node.HasField("ident"):
        return local.get(node.ident.name, input_size)
    if node.HasField("comprehension"):
        return _worst_loop(node.comprehension, input_size, local)
    sizes = [_worst_case(child, input_size, local) for child in cel_syntax.children(node)]
    if node.call.function == "split":
        return sizes[0] * _ITEM_OF_A_SPLIT
    if node.call.function in BUILDERS or is_costly_search(node.call):
        return sizes[0] * max(sizes[1:], default=1)
    return sum(sizes) * (2 if node.call.function in _ESCAPING else 1)


def _worst_loop(loop: Any, input_size: int, local: Mapping[str, int]) -> int:
    items, start = (_worst_case(part, input_size, local) for part in (loop.iter_range, loop.accu_init))
    # `map` and `filter` copy their result in each step.
    inside = {**local, loop.iter_var: items, loop.accu_var: items if loop.accu_init.HasField("list") else 1}
    iterations = min(-(-items // _SHORTEST_ITEM), limits.EXPRESSION_ITERATIONS)
    total = start + iterations * _worst_case(loop.loop_step, input_size, inside)
    return max(total, _worst_case(loop.result, input_size, {**local, loop.accu_var: total}))
