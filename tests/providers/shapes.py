"""Checks JSON against an SDK's request type. Pydantic would let unknown keys pass, and iterables unread."""

import collections.abc
import functools
import types
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin

from typing_extensions import get_type_hints, is_typeddict

from tests.providers.script import Malformed, require


@functools.cache
def _hints(kind):
    return get_type_hints(kind, include_extras=True)


def conform(value, kind, where="body"):
    kind = getattr(kind, "__value__", kind)
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Required, NotRequired, Annotated):
        conform(value, arguments[0], where)
    elif origin in (Union, types.UnionType):
        _conform_to_any(value, arguments, where)
    elif origin is Literal:
        require(value in arguments, f"{where}: {value!r} is not allowed")
    elif is_typeddict(kind):
        require(isinstance(value, dict), f"{where}: expected an object")
        hints = _hints(kind)
        for key, hint in hints.items():
            require(key in value or get_origin(hint) is not Required, f"{where}.{key}: field required")
        for key, item in value.items():
            require(key in hints, f"{where}.{key}: extra inputs are not permitted")
            conform(item, hints[key], f"{where}.{key}")
    elif origin in (dict, collections.abc.Mapping):
        require(isinstance(value, dict), f"{where}: expected an object")
    elif origin is not None:
        require(isinstance(value, list), f"{where}: expected an array")
        for index, item in enumerate(value):
            conform(item, arguments[0], f"{where}.{index}")
    elif kind is not Any:
        require(isinstance(value, (int, float) if kind is float else kind), f"{where}: wrong type")


def _conform_to_any(value, options, where):
    faults = []
    for option in options:
        try:
            return conform(value, option, where)
        except Malformed as fault:
            faults.append(str(fault))
    raise Malformed(max(faults, key=lambda fault: fault.partition(":")[0].count(".")))
