"""Reads, writes and shows the value at a path in an object."""

import re
from collections.abc import Sequence

from standwatch.adapters.paths import Item, Part, parse, unreadable
from standwatch.model import Json
from standwatch.plugin import Permanent

_PLAIN = re.compile(r"""(\[(["'])[^"']+\2\]|\[(\w+=)?[\w./-]+\]|[\w./-])*""")


def parse_plain(text: str) -> list[Part]:
    """For a path that a person wrote. A missing key would be added, so a space, `*` or `$` must not pass for one."""
    plain = _PLAIN.match(text)
    if plain and plain.end() < len(text):
        raise unreadable(text, plain.end())
    return parse(text)


def show(parts: Sequence[Part]) -> str:
    def one(part: Part) -> str:
        if isinstance(part, Item):
            return (
                f"[{part.value}]"
                if part.field == "name" and not part.value.isdigit()
                else f"[{'='.join(part)}]"
            )
        if isinstance(part, int):
            return f"[{part}]"
        return f".{part}" if re.fullmatch(r"[\w/-]+", part) else f'["{part}"]'

    return "".join(map(one, parts)).removeprefix(".")


def read(found: Json, parts: Sequence[Part]) -> Json:
    """None if a key is not set. A list's entry must exist."""
    for depth, part in enumerate(parts):
        if isinstance(part, str) and isinstance(found, dict | None):
            found = (found or {}).get(part)
        elif isinstance(found, list) and (index := _index(found, part)) is not None:
            found = found[index]
        else:
            raise Permanent(f"there is no {show(parts[: depth + 1])}")
    return found


def write(found: Json, parts: Sequence[Part], value: Json) -> None:
    """For a path that can be read. It adds the mappings that are missing, and None removes the key."""
    *above, last = parts
    if (parent := read(found, above)) is None:
        write(found, above, parent := {})
    if value is None:
        parent.pop(last, None)
    else:
        parent[last if isinstance(last, str) else _index(parent, last)] = value


def _index(entries: list[Json], part: Part) -> int | None:
    if not isinstance(part, Item):
        return part if isinstance(part, int) and part < len(entries) else None
    values = [str(each.get(part.field)) if isinstance(each, dict) else None for each in entries]
    if values.count(part.value) > 1:
        raise Permanent(f"several entries have the {part.field} {part.value}")
    return values.index(part.value) if part.value in values else None
