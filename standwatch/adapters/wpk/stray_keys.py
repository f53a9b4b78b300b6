"""Finds a safety key that is misspelt or in the wrong place, among the keys that a package's reader passes over."""

import difflib
import re
from collections.abc import Iterator

from standwatch.model import Json
from standwatch.spec.annotations import Place

_APPROVAL = "spec.safety.approval_required"
_NEVER_ANYTHING_ELSE = {
    "approvalrequired": _APPROVAL,
    "requireapproval": _APPROVAL,
    "needsapproval": _APPROVAL,
    "rollbackenabled": "spec.safety.rollback_enabled",
    "safetymode": "spec.safety.mode",
}
_COMMON_WORDS = {"approval": _APPROVAL, "safety": "spec.safety", "rollback": "spec.rollback"}
# Under these, a common word may well be an alert's name or a tag.
_FREE_FORM = {"triggers", "monitoring", "validation", "labels", "annotations", "config"}
_ALIKE = 0.82  # "saftey" is a match, and "fallback" is not


def stray_keys(data: Json, place: Place = ()) -> Iterator[str]:
    """One line for each. The models check the keys of `spec.safety` and `spec.rollback` themselves."""
    if isinstance(data, list):
        for index, item in enumerate(data):
            yield from stray_keys(item, (*place, index))
    elif isinstance(data, dict):
        for key, value in data.items():
            here = (*place, key)
            is_sent = "config" in place and key in ("payload", "body", "headers")
            if here == ("spec", "safety") or is_sent:
                continue
            if here != ("spec", "rollback") and (meant := _meant(str(key), value, place)):
                yield f"{'.'.join(map(str, here))}: would be ignored. Did you mean {meant}?"
            else:
                yield from stray_keys(value, here)


def _meant(key: str, value: Json, place: Place) -> str | None:
    word, names = re.sub(r"[^a-z]", "", key.lower()), _NEVER_ANYTHING_ELSE
    if _FREE_FORM.isdisjoint(place):
        if word == "mode" and str(value).lower() in ("manual", "supervised"):
            return "spec.safety.mode"
        names = names | _COMMON_WORDS
    close = difflib.get_close_matches(word, names, n=1, cutoff=_ALIKE)
    return names[close[0]] if close else None
