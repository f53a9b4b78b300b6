"""The action `kubernetes.evict`."""

from collections.abc import Mapping

from standwatch.adapters.kubernetes.api import Conflict, NotFound
from standwatch.adapters.kubernetes.config import Name, NamespacedConfig
from standwatch.adapters.kubernetes.edit import ObjectAction
from standwatch.adapters.kubernetes.objects import Ref
from standwatch.adapters.kubernetes.observations import owner
from standwatch.model import Json, Plan, Receipt
from standwatch.plugin import Stale


class EvictConfig(NamespacedConfig):
    pod: Name
    """The pod's name."""


class Evict(ObjectAction[EvictConfig]):
    """Removes a pod, unless its disruption budget forbids it."""

    @classmethod
    def may_undo_with(cls, keys: Mapping[str, Json]) -> bool:
        return False

    @property
    def ref(self) -> Ref:
        return Ref("pods", self.config.namespace, self.config.pod)

    async def plan(self) -> Plan:
        try:
            pod = await self.api.get(self.ref.path)
        except NotFound as error:
            raise Stale(f"{self.ref} does not exist") from error
        if _is_leaving(pod):
            raise Stale(f"{self.ref} is already terminating")
        kind, name = owner(pod)
        then = f"{kind} {name} will replace it" if kind else "it has no owner, so nothing will replace it"
        return Plan(f"evict {self.ref}; {then}", "present", "evicted", {"uid": pod["metadata"]["uid"]})

    async def apply(self, change: Json, key: str) -> Receipt:
        # A StatefulSet's next pod has the same name, and the precondition spares it.
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"namespace": self.config.namespace, "name": self.config.pod},
            "deleteOptions": {"preconditions": {"uid": change["uid"]}},
        }
        try:
            await self.api.post(f"{self.ref.path}/eviction", eviction)
        except (NotFound, Conflict) as error:
            if await self.find(change["uid"]):
                raise
            raise Stale(f"{self.ref} has been deleted or replaced since the plan") from error
        return Receipt(f"evicted {self.ref}")

    async def lookup(self, change: Json, key: str) -> bool:
        pod = await self.find(change["uid"])
        return pod is None or _is_leaving(pod)


def _is_leaving(pod: Json) -> bool:
    return "deletionTimestamp" in pod["metadata"]
