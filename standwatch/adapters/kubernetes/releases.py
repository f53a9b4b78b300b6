"""A workload's last release: whether it is recent, for `kubernetes.undo`, and what it did, for `kubernetes.inspect`."""

import math
import time

from standwatch.adapters import quantities
from standwatch.adapters.kubernetes import revisions
from standwatch.adapters.kubernetes.api import Api
from standwatch.adapters.kubernetes.objects import Ref
from standwatch.adapters.kubernetes.revisions import Revision
from standwatch.adapters.kubernetes.template import fingerprint
from standwatch.fields import format_duration
from standwatch.model import Json, Receipt

_MOST_CHANGES = 50
_MOST_TOLD = 5


def without_restarts(
    present: Revision, others: list[Revision], keep: int | None = None
) -> tuple[Revision, list[Revision]]:
    """The first revision that differs from `present` only by restarts, and those before it. `keep` is not passed."""
    first, older = present, list(others)
    while older and older[-1].release == present.release and older[-1].number != keep:
        first = older.pop()
    return first, older


def why_not_recent(
    ref: Ref, first: Revision, earlier: Revision, older: list[Revision], within: float
) -> str | None:
    """Kubernetes does not record when a revision came back, and undoing a rollback would restore the fault."""
    revision = f"revision {first.number} of {ref}"
    if first.reused or any(other.created > first.created for other in older):
        return f"{revision} is itself a rollback, and if_deployed_within is set"
    if revisions.only_raises_limits(earlier, first):
        return f"{revision} only raised limits, and if_deployed_within is set"
    if (age := time.time() - first.created) > within:
        ago, limit = format_duration(age), format_duration(within)
        return f"{revision} was deployed {ago} ago, and if_deployed_within is {limit}"
    return None


async def describe_last(api: Api, ref: Ref, found: Json, container: str | None, within: float) -> Receipt:
    """The output has the same keys whatever was found, so that a `when` can always be evaluated."""
    template = found["spec"]["template"]
    container = container or template["spec"]["containers"][0]["name"]
    limits = _limits(template, container) or {}
    output: Json = {"recent": False, "changes": [], "limits": limits, "lowered": []}
    history = await revisions.history(api, ref, found)
    if (present := history.pop(fingerprint(found), None)) is None:
        return Receipt(f"the present template of {ref} has not been rolled out", output)
    first, older = without_restarts(present, list(history.values()))
    if not older:
        return Receipt(f"{ref} has no earlier revision", output)
    earlier = older[-1]
    changes = list(revisions.differences(earlier.template, first.template))
    before = _limits(earlier.template, container)
    output |= {
        "recent": not why_not_recent(ref, first, earlier, older, within),
        "changes": [
            {"path": path, "before": old, "after": new} for path, old, new in changes[:_MOST_CHANGES]
        ],
        "lowered": []
        if before is None
        else [key for key in limits if _size(limits, key) < _size(before, key)],
    }
    told = [
        f"revision {first.number} of {ref} was first deployed {format_duration(time.time() - first.created)} ago"
    ]
    told += [revisions.show_difference(*each) for each in changes[:_MOST_TOLD]]
    told += [f"and {len(changes) - _MOST_TOLD} more"] * (len(changes) > _MOST_TOLD)
    return Receipt("; ".join(told), output)


def _limits(template: Json, container: str) -> dict[str, str] | None:
    """None if the template has no such container."""
    for each in (*template["spec"]["containers"], *template["spec"].get("initContainers", ())):
        if each["name"] == container:
            return dict(each.get("resources", {}).get("limits", {}))
    return None


def _size(limits: dict[str, str], key: str) -> float:
    return float(quantities.parse(limits.get(key)) or math.inf)
