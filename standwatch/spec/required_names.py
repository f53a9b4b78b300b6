"""Finds the alert names that a condition requires, for the index in `rule_index.py`.

It may miss a requirement, which only costs an evaluation. It never reports one that is not there.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

Field = Literal["name", "alertname"]
Names = frozenset[tuple[Field, str]]

_TOKEN = re.compile(
    r"""//[^\n]*|`[^`]*`|"{3}.*?"{3}|'{3}.*?'{3}|"[^"]*"|'[^']*'|\w+|&&|\|\||==|\S""", re.DOTALL
)
# No escapes, and no U+FFFD, which an expression also sees in place of NUL.
_PLAIN_TEXT = re.compile(r"""(["'])((?:(?!\1)[^\\\0\ufffd])*)\1""")
_FIELDS: dict[tuple[str, ...], Field] = {
    ("name",): "name",
    ("labels", ".", "alertname"): "alertname",
    ("labels", "[", '"alertname"', "]"): "alertname",
    ("labels", "[", "'alertname'", "]"): "alertname",
}
_DEPTH = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


def required_names(condition: str) -> Names | None:
    """The condition, which must compile, is false for an observation with none of these. None if any name will do."""
    if '\\"' in condition or "\\'" in condition:  # only CEL's own parser can tell where such a string ends
        return None
    return _required([token for token in _TOKEN.findall(condition) if not token.startswith("//")])


def _required(tokens: Sequence[str]) -> Names | None:
    """From the operator that binds least. In CEL, `false && x` and `x && false` are false even if x is an error."""
    if len(_split(tokens, "?")) > 1:
        return None
    if len(alternatives := _split(tokens, "||")) > 1:
        found = [names for names in map(_required, alternatives) if names is not None]
        return frozenset().union(*found) if len(found) == len(alternatives) else None
    if len(conjuncts := _split(tokens, "&&")) > 1:
        return next((names for names in map(_required, conjuncts) if names is not None), None)
    if (inside := _inside(tokens, "(")) is not None:
        return _required(inside)
    if len(sides := _split(tokens, "==")) == 2:
        return _one_of(sides[0], sides[1:]) or _one_of(sides[1], sides[:1])
    if len(sides := _split(tokens, "in")) == 2 and (items := _inside(sides[1], "[")):
        return _one_of(sides[0], [each for each in _split(items, ",") if each])
    return None


def _one_of(subject: Sequence[str], values: Sequence[Sequence[str]]) -> Names | None:
    field = _FIELDS.get(tuple(subject))
    texts = [found[2] for each in values if len(each) == 1 and (found := _PLAIN_TEXT.fullmatch(each[0]))]
    return frozenset((field, text) for text in texts) if field and 0 < len(texts) == len(values) else None


def _inside(tokens: Sequence[str], bracket: str) -> Sequence[str] | None:
    """What is between the first token and the last, if they are a pair of these brackets."""
    return tokens[1:-1] if list(_outermost(tokens)) == [0] and tokens[0] == bracket else None


def _split(tokens: Sequence[str], separator: str) -> list[Sequence[str]]:
    cuts = [place for place in _outermost(tokens) if tokens[place] == separator]
    return [tokens[start + 1 : end] for start, end in zip([-1, *cuts], [*cuts, len(tokens)], strict=True)]


def _outermost(tokens: Sequence[str]) -> Iterator[int]:
    """The places of the tokens that come after no open bracket."""
    depth = 0
    for place, token in enumerate(tokens):
        if depth == 0:
            yield place
        depth += _DEPTH.get(token, 0)
