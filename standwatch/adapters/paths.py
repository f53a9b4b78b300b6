"""Reads a path to one value, such as `spec.ports[name=http].port` or `metadata.labels["a.b/c"]`.

`kubernetes.patch` follows it through an object, and `git.change` through a YAML file.
"""

import re
from typing import NamedTuple

_PART = re.compile(
    r"""(?:^|(?<=.)\.)(?P<key>[^.\[\]]+)
      | \[(?P<index>\d{1,6})\]
      | \[(?P<quote>["'])(?P<quoted>[^"']*)(?P=quote)\]
      | \[(?:(?P<field>[^=\[\]"]+)=)?(?P<value>[^=\[\]]+)\]""",
    re.VERBOSE,
)


class Item(NamedTuple):
    """The entry of a list whose `field` has this value."""

    field: str
    value: str


Part = str | int | Item


def parse(text: str) -> list[Part]:
    parts: list[Part] = []
    at = 0
    while at < len(text) or not parts:
        if not (found := _PART.match(text, at)):
            raise unreadable(text, at)
        at = found.end()
        if found["value"]:
            parse(field := (found["field"] or "name").strip())  # it is a path too
            parts.append(Item(field, found["value"].strip().strip("\"'")))
        else:
            parts.append(int(found["index"]) if found["index"] else found["key"] or found["quoted"])
    return parts


def unreadable(text: str, at: int) -> ValueError:
    return ValueError(
        f'"{text}" is not a path, from character {at + 1}. Write it like spec.containers[name=web].ports[0]["a.b"]'
    )
