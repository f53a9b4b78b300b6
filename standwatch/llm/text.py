"""Prepares outside text for a prompt or a record: masked, well-formed and bounded."""

import json

from standwatch.model import Json
from standwatch.spec import jsonvalues, secrets


def clean(text: str) -> str:
    return str(jsonvalues.clean(secrets.mask(text)))


def to_text(value: Json) -> str:
    """A string as it is, anything else as JSON. Mask before you cut: half a secret is not recognised."""
    if not isinstance(value, str):
        value = json.dumps(secrets.mask(value), ensure_ascii=False, default=str, skipkeys=True)
    return clean(value)


def cut(text: str, limit: int) -> str:
    """At most `limit` characters. The start and the end stay, and the gap says how much is missing."""
    if len(text) <= limit:
        return text
    mark = "\n[cut: {:,} of {:,} characters left out]\n"
    kept = max(limit - len(mark.format(len(text), len(text))), 0)
    tail = kept // 4
    return text[: kept - tail] + mark.format(len(text) - kept, len(text)) + text[len(text) - tail :]
