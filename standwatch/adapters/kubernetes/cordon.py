"""The action `kubernetes.cordon`."""

from collections.abc import Mapping

from standwatch.adapters.kubernetes.config import ClusterConfig, Name
from standwatch.adapters.kubernetes.edit import Edit
from standwatch.adapters.kubernetes.objects import Ref
from standwatch.model import Json, Plan
from standwatch.plugin import Refused, Stale

_STATES = {False: "schedulable", True: "cordoned"}


class CordonConfig(ClusterConfig):
    node: Name
    """The node's name."""
    cordoned: bool = True
    """False uncordons it."""


class Cordon(Edit[CordonConfig]):
    """Keeps new pods off a node. Those that are on it stay."""

    @property
    def ref(self) -> Ref:
        return Ref("nodes", None, self.config.node)

    async def plan(self) -> Plan:
        found = await self.api.get(self.ref.path)
        wanted = self.config.cordoned
        if _is_cordoned(found) == wanted:
            raise Refused(f"{self.ref} is already {_STATES[wanted]}")
        change = {"uid": found["metadata"]["uid"], "cordoned": wanted}
        undo = change | {"cordoned": not wanted}
        return Plan(self.summary(change), _STATES[not wanted], _STATES[wanted], change, undo)

    def summary(self, change: Json) -> str:
        return f"{_STATES[not change['cordoned']]} → {_STATES[change['cordoned']]}"

    async def edit(self, found: Json, change: Json) -> Mapping[str, Json]:
        if _is_cordoned(found) == change["cordoned"]:
            raise Stale(f"something else has made {self.ref} {_STATES[change['cordoned']]}")
        return {"unschedulable": change["cordoned"]}


def _is_cordoned(node: Json) -> bool:
    return bool(node["spec"].get("unschedulable"))
