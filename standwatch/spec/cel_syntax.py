"""CEL's syntax tree as protobuf messages. The CEL library serializes it, but ships no classes for it.

The numbers are those of cel/expr/syntax.proto and checked.proto. A field that is left out here is kept as it came.
"""

from collections.abc import Iterator
from typing import Any

from google.protobuf import any_pb2, descriptor_pb2, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {
    "bool": _Field.TYPE_BOOL,
    "int": _Field.TYPE_INT64,
    "str": _Field.TYPE_STRING,
    "float": _Field.TYPE_DOUBLE,
    "bytes": _Field.TYPE_BYTES,
}
_MESSAGES = {
    "ParsedExpr": {"expr": (2, "Expr")},
    "Expr": {
        "constant": (3, "Constant"),
        "ident": (4, "Ident"),
        "select": (5, "Select"),
        "call": (6, "Call"),
        "list": (7, "List"),
        "struct": (8, "Struct"),
        "comprehension": (9, "Comprehension"),
    },
    "Constant": {
        "null": (1, "int"),
        "bool": (2, "bool"),
        "int": (3, "int"),
        "float": (5, "float"),
        "str": (6, "str"),
        "bytes": (7, "bytes"),
    },
    "Ident": {"name": (1, "str")},
    "Select": {"operand": (1, "Expr"), "field": (2, "str"), "test_only": (3, "bool")},
    "Call": {"target": (1, "Expr"), "function": (2, "str"), "args": (3, "Expr[]")},
    "List": {"elements": (1, "Expr[]"), "optional_indices": (2, "int[]")},
    "Struct": {"entries": (2, "Entry[]")},
    "Entry": {"key": (3, "Expr"), "value": (4, "Expr")},
    "Comprehension": {
        "iter_var": (1, "str"),
        "iter_range": (2, "Expr"),
        "accu_var": (3, "str"),
        "accu_init": (4, "Expr"),
        "loop_condition": (5, "Expr"),
        "loop_step": (6, "Expr"),
        "result": (7, "Expr"),
    },
}


def _classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="cel_syntax.proto", package="cel.expr")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field, (number, written) in fields.items():
            kind = written.removesuffix("[]")
            label = _Field.LABEL_OPTIONAL if kind == written else _Field.LABEL_REPEATED
            typed = {"type": _SCALARS[kind]} if kind in _SCALARS else {"type_name": f".cel.expr.{kind}"}
            message.field.add(name=field, number=number, label=label, **typed)
    return dict(message_factory.GetMessages([file]))


_CLASSES = _classes()
_Expr = _CLASSES["cel.expr.Expr"]
Expr = Any


def tree_of(program: Any) -> Any:
    """Of an unchecked program. Its `expr` is the root. Raises protobuf's DecodeError past a depth of 100 messages."""
    return _CLASSES["cel.expr.ParsedExpr"].FromString(any_pb2.Any.FromString(program.serialize()).value)


def program_of(tree: Any, environment: Any) -> Any:
    """Raises RuntimeError past the same depth."""
    packed = any_pb2.Any()
    packed.Pack(tree)
    return environment.deserialize(packed.SerializeToString())


def constant(value: bool | int | float | str) -> Expr:
    return _Expr(constant={type(value).__name__: value})


def ident(name: str) -> Expr:
    return _Expr(ident={"name": name})


def call(function: str, *args: Expr) -> Expr:
    return _Expr(call={"function": function, "args": args})


def listed(*elements: Expr) -> Expr:
    return _Expr(list={"elements": elements})


def bind(name: str, value: Expr, result: Expr) -> Expr:
    """What `cel.bind(name, value, result)` expands to: `value` is evaluated once, however often it is named."""
    loop = {"iter_var": "#unused", "iter_range": listed(), "loop_condition": constant(False)}
    accumulator = {"accu_var": name, "accu_init": value, "loop_step": ident(name), "result": result}
    return _Expr(comprehension=loop | accumulator)


def children(message: Any) -> list[Expr]:
    """The expressions directly inside this one."""
    found = []
    for field, value in message.ListFields():
        if field.message_type:
            for each in [value] if hasattr(value, "ListFields") else value:
                found += [each] if isinstance(each, _Expr) else children(each)
    return found


def walk(node: Expr) -> Iterator[Expr]:
    yield node
    for child in children(node):
        yield from walk(child)


def text_of(node: Expr) -> str | None:
    """If it is a string that is written out."""
    return str(node.constant.str) if node.constant.HasField("str") else None
