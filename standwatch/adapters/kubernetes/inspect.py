"""The action `kubernetes.inspect`: the steps of a fix that only look or wait."""

import asyncio
import time
from typing import Literal

from pydantic import Field

from standwatch.adapters.kubernetes.api import NotFound
from standwatch.adapters.kubernetes.config import WorkloadConfig
from standwatch.adapters.kubernetes.edit import ObjectAction
from standwatch.adapters.kubernetes.logs import default_container, has_restarted, tail
from standwatch.adapters.kubernetes.objects import Ref, collection, pod_selector, workload
from standwatch.adapters.kubernetes.observations import READERS, brief, is_stalled, rollout_lag
from standwatch.fields import format_duration
from standwatch.model import Json, Plan, Receipt
from standwatch.plugin import Permanent, Transient, describe
from standwatch.spec import limits

_MOST_PODS = 5
_MOST_ITEMS = 50
_POLL = 0.5


class InspectConfig(WorkloadConfig):
    what: Literal["logs", "events", "metrics", "rollout"]
    """What to put on the run's record. `rollout` waits, within `timeout`, until every replica is ready."""
    lines: int = Field(100, ge=1, le=10_000)
    """For `logs`: how many of the last lines, from each of the five pods that restarted most."""
    previous: bool = False
    """For `logs`: where a container has restarted, read the one that ended."""
    container: str | None = None
    """For `logs`. Default: the pod's first."""


class Inspect(ObjectAction[InspectConfig]):
    """Records a workload's logs, events or resource use, or waits for its rollout. It changes nothing."""

    changes = False

    @property
    def idempotent(self) -> bool:
        return True

    @property
    def ref(self) -> Ref:
        return workload(self.config)

    async def plan(self) -> Plan:
        verb = "wait for" if self.config.what == "rollout" else "read"
        return Plan(f"{verb} the {self.config.what} of {self.ref}")

    async def apply(self, change: Json, key: str) -> Receipt:
        if self.config.what == "rollout":
            return await self._wait()
        read = {"logs": self._logs, "events": self._events, "metrics": self._metrics}[self.config.what]
        return await read(await self.api.get(self.ref.path))

    async def _wait(self) -> Receipt:
        # Stop before the engine does, to say what was still missing.
        deadline = time.monotonic() + self.context.timeout - min(self.context.timeout / 4, 5)
        while lag := rollout_lag(found := await self.api.get(self.ref.path)):
            if is_stalled(found):
                raise Permanent(f"the rollout of {self.ref} has passed its progress deadline: {lag}")
            if (left := deadline - time.monotonic()) <= 0:
                raise Transient(
                    f"{self.ref} is not ready within {format_duration(self.context.timeout)}: {lag}"
                )
            await asyncio.sleep(min(_POLL, left))
        return Receipt(f"{self.ref} is rolled out and ready")

    async def _pods(self, found: Json) -> list[Json]:
        path = collection("pods", self.config.namespace)
        return [pod async for pod in self.api.items(path, pod_selector(found))]

    async def _logs(self, found: Json) -> Receipt:
        pods = sorted(await self._pods(found), key=lambda pod: -(READERS["pods"](pod).value or 0))
        logs = {pod["metadata"]["name"]: await self._log(pod) for pod in pods[:_MOST_PODS]}
        text = "\n".join(f"==> {name} <==\n{log.rstrip()}" for name, log in logs.items())
        return Receipt(f"logs of {len(logs)} of {len(pods)} pods", logs, text)

    async def _log(self, pod: Json) -> str:
        container = self.config.container or default_container(pod)
        previous = self.config.previous and has_restarted(pod, container)
        try:
            size = limits.OUTPUT_BYTES // (_MOST_PODS + 1)
            return await tail(self.api, pod, container, self.config.lines, previous, size)
        except (Permanent, Transient) as error:  # a sick pod often has no log, and that must not stop its fix
            return f"[no log: {describe(error)}]"

    async def _events(self, found: Json) -> Receipt:
        uids = {one["metadata"]["uid"] for one in (found, *await self._pods(found))}
        listed = self.api.items(collection("events", self.config.namespace))
        events = [
            brief(READERS["events"](one)) async for one in listed if one["involvedObject"].get("uid") in uids
        ]
        events.sort(key=lambda event: event["last_seen"])
        return Receipt(f"{len(events)} events", events[-_MOST_ITEMS:])

    async def _metrics(self, found: Json) -> Receipt:
        path = f"/apis/metrics.k8s.io/v1beta1/namespaces/{self.config.namespace}/pods"
        try:
            pods = [pod async for pod in self.api.items(path, pod_selector(found))]
        except NotFound:
            return Receipt("no metrics: the cluster has no metrics server")
        usage = {pod["metadata"]["name"]: pod["containers"] for pod in pods[:_MOST_ITEMS]}
        return Receipt(f"resource use of {len(usage)} of {len(pods)} pods", usage)
