"""`decide.llm.no_repeats`: which of a model's proposals say the same."""

import unicodedata
from collections.abc import Mapping

from standwatch.model import Json
from standwatch.policy import rules
from standwatch.spec import secrets
from standwatch.spec.spec import Spec
from standwatch.spec.templates import as_text


def key_of(spec: Spec, action: str, params: Mapping[str, Json]) -> str:
    """The problem's key, by which the cooldown goes. Empty for an action that is left to its target."""
    if (llm := spec.document.decide.llm) is None or action not in llm.no_repeats:
        return ""
    return rules.shorten(as_text(_plain(secrets.mask(dict(params)))))


def _plain(value: Json) -> Json:
    """Texts lose their case, punctuation and spacing."""
    if isinstance(value, dict):
        return {key: _plain(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return list(map(_plain, value))
    if not isinstance(value, str):
        return value
    folded = unicodedata.normalize("NFKC", value).casefold()
    return " ".join("".join(" " if unicodedata.category(c)[0] == "P" else c for c in folded).split())
