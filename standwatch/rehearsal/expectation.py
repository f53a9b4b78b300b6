"""Holds what a step expects against what happened, and shows the two side by side."""

import json
from collections.abc import Mapping, Sequence

from standwatch.model import Json

Action = Mapping[str, Json]
_BY_PART = ("reason", "why")
_ALWAYS_SHOWN = ("name", "target", "state", "reason")


def differences(expected: Sequence[Action], actual: Sequence[Action]) -> list[str]:
    """No lines if each expected entry fits an action of its own and none is left over. Order is free."""
    taken: dict[int, int] = {}

    def place(wanted: int, tried: set[int]) -> bool:
        for index, action in enumerate(actual):
            if index not in tried and not _misfits(expected[wanted], action):
                tried.add(index)
                if index not in taken or place(taken[index], tried):
                    taken[index] = wanted
                    return True
        return False

    missing = [expected[index] for index in range(len(expected)) if not place(index, set())]
    spare = [action for index, action in enumerate(actual) if index not in taken]
    lines = []
    for wanted in missing:
        nearest = min(spare, key=lambda action: len(_misfits(wanted, action)), default=None)
        if nearest is None:
            lines += [f"expected: {_line(wanted)}", "actual:   no such action"]
            continue
        spare.remove(nearest)
        shown = _brief(nearest, *wanted)
        lines += [f"expected: {_line(wanted)}", f"actual:   {_line(shown)}"]
    for action in spare:
        lines += [
            f"expected: {'nothing more' if expected else 'nothing'}",
            f"actual:   {_line(_brief(action))}",
        ]
    return lines


def _misfits(wanted: Action, action: Action) -> list[str]:
    return [field for field, value in wanted.items() if not _fits(field, value, action.get(field))]


def _fits(field: str, wanted: Json, found: Json) -> bool:
    if isinstance(found, str) and isinstance(wanted, int | float):  # as in `key: 42`
        return str(wanted) == found
    if field in _BY_PART and isinstance(wanted, str) and isinstance(found, str):
        return wanted in found
    return bool(wanted == found)


def _brief(action: Action, *fields: str) -> Action:
    return {field: action.get(field) for field in (*fields, *filter(action.get, _ALWAYS_SHOWN))}


def _line(action: Action) -> str:
    def shown(value: Json) -> str:
        plain = isinstance(value, str) and value and not any(each in value for each in " ,:{}")
        return str(value) if plain else json.dumps(value, ensure_ascii=False, default=str)

    return "{" + ", ".join(f"{field}: {shown(value)}" for field, value in action.items()) + "}"
