"""Finds one value in a YAML file and replaces its characters, so that every other byte stays as it was."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from standwatch.adapters import paths
from standwatch.plugin import Permanent

Part = str | int | dict[str, str]
"""A key, a place in a list, or the fields that pick an item of a list."""

_STRING = "tag:yaml.org,2002:str"
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_PLAIN = re.compile(r"[\w/]([\w./:@+=-]*[\w/])?", re.ASCII)
_TYPED_ELSEWHERE = re.compile(r"[yn]|[\d_.]+(e[+-]?\d+)?|0[box][\da-f_]+", re.IGNORECASE)  # as in Go's YAML


def parse_path(path: str) -> list[Part]:
    return [{each.field: each.value} if isinstance(each, paths.Item) else each for each in paths.parse(path)]


def show_path(parts: Sequence[Part]) -> str:
    def show(part: Part) -> str:
        if isinstance(part, dict):
            return f"[{','.join(f'{key}={value}' for key, value in part.items())}]"
        return f"[{part}]" if isinstance(part, int) else f'["{part}"]' if "." in part else f".{part}"

    return "".join(map(show, parts)).removeprefix(".")


class _Composer(yaml.SafeLoader):
    """Also notes what the nodes do not tell: which have an alias, and where a scalar starts after its anchor."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.aliased: set[yaml.Node] = set()
        self.starts: dict[int, int] = {}

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        is_alias = self.check_event(yaml.AliasEvent)
        node = super().compose_node(parent, index)
        if is_alias:
            self.aliased.add(node)
        return node

    def get_token(self) -> Any:
        token = super().get_token()
        if isinstance(token, yaml.ScalarToken):
            self.starts[token.end_mark.index] = token.start_mark.index
        return token


@dataclass(frozen=True)
class Value:
    text: str
    """Without its quotes."""
    _before: str
    _after: str
    _quote: str | None
    _is_string: bool

    def replaced_by(self, text: str) -> str:
        """The whole file. A string stays a string, and other text becomes one unless it is a number or a boolean."""
        return self._before + self._spelled(text) + self._after

    def _spelled(self, text: str) -> str:
        if not self._is_string and (_NUMBER.fullmatch(text) or text in ("true", "false")):
            return text
        if not self._quote and _is_plain_string(text):
            return text
        quote = "'" if self._quote == "'" and text.isprintable() else '"'
        return yaml.safe_dump(text, default_style=quote, width=math.inf, allow_unicode=True).removesuffix(
            "\n"
        )


def _is_plain_string(text: str) -> bool:
    if not _PLAIN.fullmatch(text) or _TYPED_ELSEWHERE.fullmatch(text):
        return False
    return (node := yaml.compose(text, yaml.SafeLoader)) is not None and node.tag == _STRING


def find(text: str, path: Sequence[Part], document: Mapping[str, str]) -> Value:
    """Raises Permanent, with a message that follows the file's name."""
    name, roots = show_path(path), []
    try:
        composer = _Composer(text)
        while composer.check_node():
            roots.append(composer.get_node())
    except (yaml.YAMLError, RecursionError) as error:
        raise Permanent(f"is not valid YAML: {error}") from None
    chosen = [root for root in roots if root and _matches(root, document)]
    if document and not chosen:
        raise Permanent(f"has no document with {show_path([dict(document)])}")
    found = [nodes for root in chosen if (nodes := _walk(root, path))]
    if not found:
        raise Permanent(f"has no {name}")
    if len(found) > 1:
        raise Permanent(f"has {name} in {len(found)} documents. Pick one with `document`")
    node = found[0][-1]
    if composer.aliased.intersection(found[0]):
        raise Permanent(f"shares {name} through an alias, so a change would reach other places too")
    start, end = composer.starts.get(node.end_mark.index), node.end_mark.index
    if not isinstance(node, yaml.ScalarNode) or node.style in ("|", ">") or not (node.value or node.style):
        raise Permanent(f"has a map, a list, a block of text or nothing at {name}, and not a single value")
    assert start is not None
    if "!" in text[node.start_mark.index : start]:
        raise Permanent(f"has a tag on {name}, so its meaning is not known")
    return Value(node.value, text[:start], text[end:], node.style, node.tag == _STRING)


def _walk(root: yaml.Node, path: Sequence[Part]) -> list[yaml.Node]:
    """Each node on the way, or none if the path leads nowhere."""
    nodes = [root]
    for depth, part in enumerate(path, 1):
        node, children = nodes[-1], []
        if isinstance(node, yaml.MappingNode) and isinstance(part, str):
            children = [value for key, value in node.value if key.value == part]
        elif isinstance(node, yaml.SequenceNode) and isinstance(part, int):
            children = node.value[part : part + 1]
        elif isinstance(node, yaml.SequenceNode) and isinstance(part, dict):
            children = [item for item in node.value if _matches(item, part)]
        if len(children) > 1:
            raise Permanent(f"has {show_path(path[:depth])} {len(children)} times")
        if not children:
            return []
        nodes += children
    return nodes


def _matches(node: yaml.Node, fields: Mapping[str, str]) -> bool:
    return all(
        (found := _walk(node, parse_path(field))) and found[-1].value == value
        for field, value in fields.items()
    )
