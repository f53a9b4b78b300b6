"""The action `kubernetes.drain`.

Pods come and go while a person decides, so an approval is not bound to their list. It is bound to the node, and to
what cannot be replaced: each pod without an owner, and each workload with local data.

A drain is many writes. Once the node is cordoned, no failure may claim that nothing was applied, so a drain that
stops half way raises a plain PluginError. The engine then calls it again, and it goes on where it stopped.

The pod that STANDWATCH_POD_UID names is this process's own, and stays. Even evicted last, it might find no other
node that its volume can reach, and then nobody would verify the drain or tell of its failure.
"""

import asyncio
import os
import time
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Literal, NamedTuple

from standwatch.adapters.kubernetes.config import ActionConfig, Name
from standwatch.adapters.kubernetes.cordon import cordon_reverted, is_cordoned
from standwatch.adapters.kubernetes.edit import Edit
from standwatch.adapters.kubernetes.evict import evict
from standwatch.adapters.kubernetes.objects import Ref, collection, is_leaving
from standwatch.adapters.kubernetes.observations import is_ready, owner
from standwatch.fields import Mark
from standwatch.model import Json, Plan, Receipt
from standwatch.plugin import PluginError, Refused, Stale, describe

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 5.0
_OVERDUE = 60  # seconds after its grace period at which a terminating pod is no longer waited for
_RISKS = {"no_owner": "no owner, so never replaced", "local_data": "local data"}


class DrainConfig(ActionConfig):
    node: Name
    """The node's name."""
    refuse: Annotated[list[Literal["local_data", "no_owner"]], Mark.FIXED] = []  # noqa: RUF012
    """Block the drain if it would evict such a pod. Otherwise the plan names them."""


class _Pod(NamedTuple):
    ref: Ref
    uid: str
    stays: bool
    """A DaemonSet's pod, the mirror of a static one, or Standwatch's own."""
    is_own: bool
    risks: dict[str, str]
    """For each that it has, what an approval must cover."""
    ends_by: float | None
    """Set once it is terminating."""


class Drain(Edit[DrainConfig]):
    """Cordons a node and evicts its pods, as their disruption budgets allow. DaemonSet and mirror pods stay."""

    def target(self) -> str:
        return self.config.target(None, self.config.node)

    async def locate(self, change: Json = None) -> Ref:
        return Ref("nodes", None, self.config.node)

    async def plan(self) -> Plan:
        ref, node = await self.read()
        pods = await self._pods()
        going = _to_evict(pods)
        if is_cordoned(node) and not going:
            raise Refused(f"{ref} is already drained{_about_own(pods)}")
        told = [f"{'' if is_cordoned(node) else 'cordon and '}drain {ref}: evict {_listed(going)}"]
        for risk, words in _RISKS.items():
            if having := [pod for pod in going if risk in pod.risks]:
                if risk in self.config.refuse:
                    raise Refused(f"{ref} has {_listed(having)} with {risk}, which the action refuses")
                told.append(f"{words}: {_listed(having)}")
        if staying := [pod for pod in pods if pod.stays]:
            told.append(f"leave {_listed(staying)}{_about_own(staying)}")
        if not is_ready(node):
            told.append(
                "the node is not ready, so its pods may never end, and a StatefulSet replaces none until then"
            )
        # A dead node's pods start to terminate after five minutes, which must not void the approval.
        covered = going if is_ready(node) else [pod for pod in pods if not pod.stays]
        at_risk = {risk: sorted({pod.risks[risk] for pod in covered if risk in pod.risks}) for risk in _RISKS}
        change = {"uid": node["metadata"]["uid"], "cordoned": True, "at_risk": at_risk}
        undo = None if is_cordoned(node) else {"uid": change["uid"], "cordoned": False}
        return Plan("; ".join(told), {"state": "in use", **at_risk}, {"state": "drained"}, change, undo)

    def summary(self, ref: Ref, change: Json) -> str:
        return f"cordoned {ref}" if change["cordoned"] else f"uncordoned {ref}; evicted pods do not come back"

    async def edit(self, ref: Ref, found: Json, change: Json) -> None:
        if not change["cordoned"] and not is_cordoned(found):
            raise Stale(f"something else has made {ref} schedulable")
        if change["cordoned"] and (
            new := [p for p in _to_evict(await self._pods()) if not _covers(change, p)]
        ):
            raise Stale(f"since the plan, {ref} has got {_listed(new)} with local data or no owner")
        found["spec"]["unschedulable"] = change["cordoned"]

    async def apply(self, change: Json, key: str) -> Receipt:
        deadline = self.deadline()
        cordoned = await super().apply(change, key)
        if not change["cordoned"]:
            return cordoned
        evicted: list[_Pod] = []
        try:
            return await self._empty(change, evicted, deadline)
        except PluginError as error:
            raise PluginError(
                f"the drain of node {self.config.node} stopped half way: {describe(error)}."
                f" Its last try evicted {_listed(evicted)}"
            ) from error

    async def _empty(self, change: Json, evicted: list[_Pod], deadline: float) -> Receipt:
        # Only these: a pod that tolerates the cordon would otherwise be evicted each time that it came back.
        ours, pause = {pod.uid for pod in await self._pods() if not pod.stays}, _FIRST_PAUSE
        while True:
            ref, node = await self.find(change)
            if node is None:
                return Receipt(f"{ref} was removed during its drain", _detail(evicted, []))
            if not is_cordoned(node):
                raise PluginError("something else has uncordoned the node")
            present = await self._pods()
            pods = [pod for pod in present if pod.uid in ours]
            if not (awaited := _awaited(node, pods)):
                stuck = f"; still terminating: {_listed(pods)}" * bool(pods)
                told = f"drained {ref}: evicted {_listed(evicted)}{stuck}{_about_own(present)}"
                return Receipt(told, _detail(evicted, pods))
            count = len(evicted)
            held = {pod.ref.target: await self._evict(pod, change, evicted) for pod in awaited}
            if (left := deadline - time.monotonic()) <= 0:
                reasons = "; ".join(f"{name} ({reason})" for name, reason in held.items())
                raise PluginError(f"it stays cordoned, and still has {reasons}")
            pause = _FIRST_PAUSE if len(evicted) > count else min(2 * pause, _LONGEST_PAUSE)
            await asyncio.sleep(min(pause, left))

    async def _evict(self, pod: _Pod, change: Json, evicted: list[_Pod]) -> str:
        """Why the pod is still there. One that is held back must not keep the others."""
        if pod.ends_by is None:
            if not _covers(change, pod):
                return "it has local data or no owner, and was not in the plan"
            try:
                await evict(self.api, pod.ref, pod.uid)
            except PluginError as error:
                return describe(error)
            evicted.append(pod)
        return "terminating"

    async def lookup(self, change: Json, key: str) -> bool | None:
        """None for one that is half done: False would have it planned afresh, and lose its undo."""
        began = await super().lookup(change, key)
        if not (began and change["cordoned"]):
            return began
        _, node = await self.find(change)
        return True if node and is_cordoned(node) and not _awaited(node, await self._pods()) else None

    async def reverted(self, change: Json) -> str | None:
        return cordon_reverted(*await self.find(change), change)

    async def _pods(self) -> list[_Pod]:
        """Those that have ended run nothing, and their logs may be wanted."""
        fields = f"spec.nodeName={self.config.node},status.phase!=Succeeded,status.phase!=Failed"
        return [_pod(each) async for each in self.api.items(collection("pods", None), fields=fields)]


def _pod(found: Json) -> _Pod:
    metadata, (kind, name) = found["metadata"], owner(found)
    ref = Ref("pods", metadata["namespace"], metadata["name"])
    itself = f"Pod {ref.target} ({metadata['uid']})"
    risks = {} if kind else {"no_owner": itself}
    if any(volume.keys() & {"emptyDir", "hostPath"} for volume in found["spec"].get("volumes", ())):
        risks["local_data"] = f"{kind} {ref.namespace}/{name}" if kind else itself
    is_own = metadata["uid"] == os.environ.get("STANDWATCH_POD_UID")
    stays = is_own or kind == "DaemonSet" or "kubernetes.io/config.mirror" in metadata.get("annotations", {})
    ends_by = datetime.fromisoformat(metadata["deletionTimestamp"]).timestamp() if is_leaving(found) else None
    return _Pod(ref, metadata["uid"], stays, is_own, risks, ends_by)


def _to_evict(pods: Iterable[_Pod]) -> list[_Pod]:
    return [pod for pod in pods if not pod.stays and pod.ends_by is None]


def _awaited(node: Json, pods: list[_Pod]) -> list[_Pod]:
    """Only a kubelet ends a pod. Forcing one out could leave two of a StatefulSet's pod running, so it is left."""
    ending = [pod for pod in pods if not pod.stays and pod.ends_by and time.time() < pod.ends_by + _OVERDUE]
    return _to_evict(pods) + (ending if is_ready(node) else [])


def _covers(change: Json, pod: _Pod) -> bool:
    return all(what in change["at_risk"][risk] for risk, what in pod.risks.items())


def _listed(pods: list[_Pod]) -> str:
    names = ", ".join(pod.ref.target for pod in pods)
    return f"{len(pods)} pod{'s' * (len(pods) > 1)} ({names})" if pods else "no pods"


def _about_own(pods: list[_Pod]) -> str:
    return "".join(
        f"; {pod.ref.target} is Standwatch itself, and stays on the node until you delete it"
        for pod in pods
        if pod.is_own
    )


def _detail(evicted: list[_Pod], stuck: list[_Pod]) -> Json:
    return {"evicted": [pod.ref.target for pod in evicted], "terminating": [pod.ref.target for pod in stuck]}
