"""The action `kubernetes.undo`."""

from collections.abc import Mapping

from pydantic import PositiveInt

from standwatch.adapters.kubernetes.config import Name, NamespacedConfig
from standwatch.adapters.kubernetes.edit import Edit
from standwatch.adapters.kubernetes.objects import Ref, collection, controller, images, pod_selector
from standwatch.adapters.kubernetes.template import (
    check_rolls_out,
    check_unmoved,
    fingerprint,
    release,
    template_of,
)
from standwatch.model import Json, Plan
from standwatch.plugin import Permanent, Refused, Stale, Transient


class UndoConfig(NamespacedConfig):
    deployment: Name
    """The Deployment's name."""
    revision: PositiveInt | None = None
    """The revision to go back to. Default: the one before the present."""
    skip_restarts: bool | None = None
    """Pass over revisions that differ from the present one only by a restart, since they have the same fault.
    Default: true in a runbook's `steps`, and false elsewhere."""


class Undo(Edit[UndoConfig]):
    """Takes a Deployment back to an earlier revision, as `kubectl rollout undo` does."""

    @property
    def ref(self) -> Ref:
        return Ref("deployments", self.config.namespace, self.config.deployment)

    async def plan(self) -> Plan:
        found = await self.api.get(self.ref.path)
        check_rolls_out(self.ref, found)
        history = await self._history(found)
        present = history.pop(fingerprint(found), None)
        if present is None or any(_revision(other) > _revision(present) for other in history.values()):
            raise Transient(f"Kubernetes has not yet numbered the newest revision of {self.ref}")
        skips = (
            self.context.runbook is not None
            if self.config.skip_restarts is None
            else self.config.skip_restarts
        )
        identify, others, first = (
            release if skips else fingerprint,
            sorted(history.values(), key=_revision),
            present,
        )
        while (
            others
            and identify(others[-1]) == identify(present)
            and _revision(others[-1]) != self.config.revision
        ):
            first = others.pop()  # so the plan is the same before a restart and after it
        earlier = self._choose(present, others)
        before, after = _describe(first), _describe(earlier)
        change = {"uid": found["metadata"]["uid"], "from": identify(present), "to": fingerprint(earlier)}
        undo = change | {"from": change["to"], "to": fingerprint(present), "images": before["images"]}
        summary = " → ".join(f"{side['revision']} ({', '.join(side['images'])})" for side in (before, after))
        return Plan(f"revision {summary}", before, after, change | {"images": after["images"]}, undo)

    def _choose(self, present: Json, others: list[Json]) -> Json:
        wanted = self.config.revision
        if wanted == _revision(present):
            raise Refused(f"{self.ref} is already at revision {wanted}")
        if matching := [other for other in others if wanted in (None, _revision(other))]:
            return max(matching, key=_revision)
        raise Permanent(
            f"{self.ref} has no {f'revision {wanted}' if wanted else 'earlier revision'} to go back to"
        )

    async def _history(self, found: Json) -> dict[str, Json]:
        """The Deployment's ReplicaSets, by their template's fingerprint."""
        listed = self.api.items(collection("replicasets", self.config.namespace), pod_selector(found))
        uid = found["metadata"]["uid"]
        return {fingerprint(one): one async for one in listed if controller(one).get("uid") == uid}

    def summary(self, change: Json) -> str:
        return f"rolling {self.ref} back to {', '.join(change['images'])}"

    async def edit(self, found: Json, change: Json) -> Mapping[str, Json]:
        check_unmoved(self.ref, found, change["from"])
        earlier = (await self._history(found)).get(change["to"])
        if earlier is None:
            raise Stale(f"{self.ref} no longer has the planned revision")
        return {"template": template_of(earlier)}


def _revision(replica_set: Json) -> int:
    return int(replica_set["metadata"].get("annotations", {}).get("deployment.kubernetes.io/revision", 0))


def _describe(replica_set: Json) -> Json:
    return {"revision": _revision(replica_set), "images": images(replica_set["spec"]["template"])}
