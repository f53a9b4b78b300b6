"""The least RBAC that each action needs, worked out from its keys as they are written, without a cluster."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from standwatch.adapters.kubernetes import gitops
from standwatch.adapters.kubernetes.kinds import Resource, built_in
from standwatch.adapters.kubernetes.patch import autoscaler_of
from standwatch.adapters.kubernetes.workloads import KEYS
from standwatch.model import Json
from standwatch.plugin import Permanent


class Permission(NamedTuple):
    group: str
    resource: str
    verb: str
    cluster_wide: bool = False
    """A Role in the action's namespace cannot grant it."""


_GET_PODS, _LIST_PODS = Permission("", "pods", "get"), Permission("", "pods", "list")
_EVICT = Permission("", "pods/eviction", "create")
_CORDON = [Permission("", "nodes", verb, cluster_wide=True) for verb in ("get", "patch")]
LIST_NODES = Permission("", "nodes", "list", cluster_wide=True)
TO_ENRICH = [
    _LIST_PODS,
    Permission("batch", "jobs", "list"),
    *(Permission("apps", f"{kind}s", "list") for kind in (*KEYS, "replicaset")),
]
_WHATEVER_THE_KEYS = {
    "kubernetes.cordon": _CORDON,
    "kubernetes.drain": [*_CORDON, *(each._replace(cluster_wide=True) for each in (_LIST_PODS, _EVICT))],
    "kubernetes.evict": [_GET_PODS, _EVICT],
    "kubernetes.replace_stuck": [Permission("apps", "statefulsets", "get"), _LIST_PODS, _EVICT],
    "kubernetes.retry_job": [
        Permission("batch", "jobs", "get"),
        Permission("batch", "jobs", "create"),
        Permission("batch", "cronjobs", "get"),
    ],
}
_ON_THE_OBJECT = {
    **dict.fromkeys(
        ("kubernetes.scale", "kubernetes.restart", "kubernetes.undo", "kubernetes.patch"), ("get", "patch")
    ),
    "kubernetes.delete": ("get", "delete"),
    "kubernetes.inspect": ("get",),
}
TO_INSPECT = {
    "logs": [_LIST_PODS, Permission("", "pods/log", "get")],
    "events": [_LIST_PODS, Permission("", "events", "list")],
    "metrics": [Permission("metrics.k8s.io", "pods", "list")],
    "terminations": [_LIST_PODS],
    "release": [],
    "rollout": [],
    "status": [],
}


def needed(action: str, keys: Mapping[str, Json]) -> set[Permission]:
    """`action` is a type, such as `kubernetes.scale`. Raises Permanent if the keys do not tell the resource."""
    if action in _WHATEVER_THE_KEYS:
        return set(_WHATEVER_THE_KEYS[action])
    reads: list[str] = []
    if action == "kubernetes.inspect":  # if `what` is an expression, it may be any
        reads = [keys["what"]] if keys["what"] in TO_INSPECT else list(TO_INSPECT)
    found = {_GET_PODS} if keys.get("pod") else set()
    for each in _objects(keys):
        unscalable = (action, each.plural) == ("kubernetes.scale", "daemonsets")
        verbs = ("get",) if unscalable else _ON_THE_OBJECT[action]
        found |= {Permission(each.group, each.plural, verb, not each.namespaced) for verb in verbs}
        if action == "kubernetes.undo" or ("release" in reads and each.kind.lower() in KEYS):
            found.add(
                Permission(
                    "apps", "replicasets" if each.kind == "Deployment" else "controllerrevisions", "list"
                )
            )
    found.update(*(TO_INSPECT[what] for what in reads))
    path = "containers[any]." * bool(keys.get("container")) + keys.get("path", "")
    if autoscaler := gitops.HORIZONTAL if action == "kubernetes.scale" else autoscaler_of(path):
        found.add(Permission(autoscaler.group, autoscaler.resource, "list"))
    return found


def as_rules(permissions: Iterable[Permission]) -> list[Json]:
    """The `rules` of a Role or a ClusterRole."""
    verbs: dict[tuple[str, str], set[str]] = {}
    for each in sorted(permissions):
        verbs.setdefault((each.group, each.resource), set()).add(each.verb)
    return [
        {"apiGroups": [group], "resources": [resource], "verbs": sorted(allowed)}
        for (group, resource), allowed in verbs.items()
    ]


def _objects(keys: Mapping[str, Json]) -> Iterator[Resource]:
    named = [keys["kind"]] if keys.get("kind") else [key for key in (*KEYS, "job") if keys.get(key)]
    for spelled in named or KEYS:
        plural, _, group = spelled.partition(".")
        resource = built_in(spelled)
        if resource is None and (not group or not plural.islower() or "${{" in spelled):
            raise Permanent(f'to tell the RBAC for the kind "{spelled}", write it as PLURAL.GROUP')
        resource = resource or Resource(group, plural, "resource of this group")
        resource.check_allowed()
        yield resource
