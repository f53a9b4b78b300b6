"""A workload's earlier pod templates, and how two of them differ.

A Deployment keeps them in ReplicaSets. A StatefulSet and a DaemonSet keep them in ControllerRevisions.
"""

import math
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from standwatch.adapters import quantities
from standwatch.adapters.kubernetes import paths
from standwatch.adapters.kubernetes.api import Api
from standwatch.adapters.kubernetes.edit import ANNOTATION
from standwatch.adapters.kubernetes.objects import Ref, collection, controller, pod_selector
from standwatch.adapters.kubernetes.template import RESTARTED_AT, fingerprint, release, template_of
from standwatch.adapters.paths import Item, Part
from standwatch.model import Json

HIDDEN = "(hidden)"
_MAY_BE_SECRET = {"env", "command", "args", "annotations", "httpHeaders", "options", "volumeAttributes"}
_NOT_RESTORED = {
    ANNOTATION,
    "kubectl.kubernetes.io/last-applied-configuration",
    "deprecated.deployment.rollback.to",
    *(
        f"deployment.kubernetes.io/{name}"
        for name in ("revision", "revision-history", "desired-replicas", "max-replicas")
    ),
}


class Revision(NamedTuple):
    number: int
    template: Json
    fingerprint: str
    release: str
    created: float
    reused: bool
    """It is known to have had another number before."""
    annotations: dict[str, str] | None
    """The Deployment's own at the time. The other workloads' are not restored, nor does kubectl restore them."""


async def history(api: Api, ref: Ref, found: Json) -> dict[str, Revision]:
    """By fingerprint, oldest first."""
    resource = "replicasets" if ref.resource == "deployments" else "controllerrevisions"
    listed = api.items(collection(resource, ref.namespace), pod_selector(found))
    uid = found["metadata"]["uid"]
    own = [_revision(one, found) async for one in listed if controller(one).get("uid") == uid]
    return {each.fingerprint: each for each in sorted(own, key=lambda each: each.number)}


def _revision(kept: Json, workload: Json) -> Revision:
    notes = kept["metadata"].get("annotations", {})
    created = datetime.fromisoformat(kept["metadata"]["creationTimestamp"]).timestamp()
    if is_replica_set := "data" not in kept:
        number = int(notes.get("deployment.kubernetes.io/revision", 0))
    else:
        number, kept = kept["revision"], kept["data"]
        template = kept["spec"]["template"]
        template.pop("$patch", None)
        # It is stored as it was written, and only servers before 1.34 write this null.
        template["metadata"].pop("creationTimestamp", None)
        if "creationTimestamp" in workload["spec"]["template"]["metadata"]:
            template["metadata"]["creationTimestamp"] = None
    return Revision(
        number,
        template_of(kept),
        fingerprint(kept),
        release(kept),
        created,
        "deployment.kubernetes.io/revision-history" in notes,
        {key: value for key, value in notes.items() if key not in _NOT_RESTORED} if is_replica_set else None,
    )


def restore(found: Json, revision: Revision) -> None:
    found["spec"]["template"] = revision.template
    if revision.annotations is not None:
        kept = {k: v for k, v in found["metadata"].get("annotations", {}).items() if k in _NOT_RESTORED}
        found["metadata"]["annotations"] = kept | revision.annotations


def only_raises_limits(earlier: Revision, later: Revision) -> bool:
    changed = list(differences(earlier.template, later.template))
    return bool(changed) and all(
        ".resources.limits." in path and (quantities.parse(new) or 0) > (quantities.parse(old) or math.inf)
        for path, old, new in changed
    )


def differences(old: Json, new: Json, at: tuple[Part, ...] = ()) -> Iterator[tuple[str, Json, Json]]:
    """Each value that differs: its path, and what a plan may show of both sides."""
    if old == new or RESTARTED_AT in at:
        return
    one, other = _children(old), _children(new)
    if one is None or other is None or not (one or other):
        hides = _MAY_BE_SECRET.intersection(at)
        old, new = (HIDDEN if hides and side is not None else side for side in (old, new))
        yield paths.show(at), old, new
        return
    for part in one | other:
        yield from differences(one.get(part), other.get(part), (*at, part))
    if isinstance(old, list) and one.keys() == other.keys() and list(one) != list(other):
        yield f"order of {paths.show(at)}", paths.show(list(one)), paths.show(list(other))


def show_difference(path: str, old: Json, new: Json) -> str:
    shown = " → ".join("unset" if value is None else str(value) for value in (old, new))
    return f"{path} {'changes' if old == new == HIDDEN else shown}"


def _children(value: Json) -> dict[Part, Json] | None:
    """None for a single value, which a list of words is too."""
    if isinstance(value, dict | None):
        return dict(value or {})
    if not isinstance(value, list) or not all(isinstance(each, dict) for each in value):
        return None
    named: dict[Part, Json] = {Item("name", each["name"]): each for each in value if "name" in each}
    return named if len(named) == len(value) else dict(enumerate(value))
