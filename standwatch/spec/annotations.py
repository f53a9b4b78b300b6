"""Walks plain data beside the model that describes it, to find each string's marks before validation."""

from collections.abc import Iterator, Mapping, Sequence
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from standwatch.fields import Mark

Place = tuple[str | int, ...]


def strings(
    data: Any, annotation: Any, place: Place = (), marks: frozenset[Mark] = frozenset()
) -> Iterator[tuple[Place, str, frozenset[Mark]]]:
    """Every scalar in `data` as text, with the marks of its field and of the fields around it."""
    options, own = _options(annotation, of_text=not isinstance(data, dict))
    marks |= own
    if isinstance(data, dict):
        # A mapping that names a plug-in has that plug-in's keys.
        options += [option.model_for(data) for option in options if hasattr(option, "model_for")]
        for key, item in data.items():
            yield from strings(item, _child(options, key), (*place, key), marks)
    elif isinstance(data, list):
        for index, item in enumerate(data):
            yield from strings(item, _child(options, index), (*place, index), marks)
    elif data is not None:
        # One entry may stand for a list. And an expression must not stand for a whole block of guarded keys.
        marks |= _options(_child(options, 0))[1] | ({Mark.FIXED} if _guards_a_key(options) else set())
        yield place, str(data), marks


def spelled_out(
    data: Any, annotation: Any, spellings: Mapping[Place, str] | None = None, place: Place = ()
) -> Any:
    """A copy in which `1.10`, `+7` and `True` are text, as they were typed, wherever only text will do."""
    options, _ = _options(annotation)
    if isinstance(data, dict | list):
        items = data.items() if isinstance(data, dict) else enumerate(data)
        spelled = {
            key: spelled_out(item, _child(options, key), spellings, (*place, key)) for key, item in items
        }
        return spelled if isinstance(data, dict) else list(spelled.values())
    if str not in options or {float, int, bool, Any}.intersection(options):
        return data
    if spellings and place in spellings:
        return spellings[place]
    return str(data).lower() if isinstance(data, bool) else str(data) if isinstance(data, float) else data


def _guards_a_key(options: list[Any], depth: int = 4) -> bool:
    inside = [info for option in options for info in _fields(option).values()]
    items, _ = _options([*inside, *_child(options, 0), *_child(options, "*")])
    if _options(inside)[1] - {Mark.SECRET}:
        return True
    return bool(items) and depth > 0 and _guards_a_key(items, depth - 1)


def keys_at(model: type[BaseModel], place: Place) -> list[str]:
    annotation: Any = model
    for part in place:
        annotation = _child(_options(annotation)[0], part)
    return [key for option in _options(annotation)[0] for key in _fields(option)]


def _fields(option: Any) -> dict[str, FieldInfo]:
    if isinstance(option, type) and get_origin(option) is None and issubclass(option, BaseModel):
        return {info.alias or name: info for name, info in option.model_fields.items()}
    return {}


def _options(annotation: Any, *, of_text: bool = True) -> tuple[list[Any], frozenset[Mark]]:
    """The members of a union, and the marks on any of them or, without `of_text`, on those that are not text."""
    if isinstance(annotation, FieldInfo):
        inner, metadata = [annotation.annotation], annotation.metadata
    elif get_origin(annotation) is Annotated:
        inner, metadata = [annotation.__origin__], list(annotation.__metadata__)
    elif get_origin(annotation) in (Union, UnionType) or isinstance(annotation, list):
        inner, metadata = annotation if isinstance(annotation, list) else list(get_args(annotation)), []
    else:
        return [annotation], frozenset()
    found = [_options(each, of_text=of_text) for each in inner]
    metadata = metadata if of_text or inner != [str] else []
    marks = frozenset(item for item in metadata if isinstance(item, Mark)).union(*(each for _, each in found))
    return [option for options, _ in found for option in options], marks


def _child(options: list[Any], part: str | int) -> list[Any]:
    children: list[Any] = []
    for option in options:
        origin, arguments = get_origin(option), get_args(option)
        if isinstance(part, str) and part in (fields := _fields(option)):
            children.append(fields[part])
        elif isinstance(origin, type) and issubclass(origin, Mapping) and isinstance(part, str):
            children.append(arguments[-1])
        elif isinstance(origin, type) and issubclass(origin, Sequence):
            # One entry may stand for a list.
            children += [arguments[0]] if isinstance(part, int) else _child(_options(arguments[0])[0], part)
    return children
