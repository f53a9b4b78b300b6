"""The action `kubernetes.inspect`: the steps of a fix that only look or wait."""

import asyncio
import re
import time
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field, ValidationInfo, field_validator

from standwatch.adapters.kubernetes import releases
from standwatch.adapters.kubernetes.api import NotFound
from standwatch.adapters.kubernetes.config import Name, WorkloadConfig
from standwatch.adapters.kubernetes.kinds import AnyKindAction, KindOfName
from standwatch.adapters.kubernetes.logs import default_container, has_restarted, tail
from standwatch.adapters.kubernetes.objects import Ref, collection, is_leaving, pod_selector
from standwatch.adapters.kubernetes.observations import READERS, brief, is_stalled, job_outcome, rollout_lag
from standwatch.adapters.kubernetes.workloads import TEMPLATE_HASH, WorkloadAction
from standwatch.fields import Duration, format_duration, or_else
from standwatch.model import Json, Plan, Receipt
from standwatch.plugin import Permanent, Transient, describe
from standwatch.spec import limits

_MOST_PODS = 5
_MOST_ITEMS = 50
_POLL = 0.5
_LONG_LISTS = ("images", "volumesAttached", "volumesInUse")  # of a node


class InspectConfig(WorkloadConfig):
    pod: Name | None = None
    """A pod's name, in place of `deployment`. `logs` and `terminations` read that pod alone, while it exists."""
    name: Name | None = None
    """With `kind`, any object, in place of `deployment`. Only its `status` can be read."""
    job: Annotated[Name | None, or_else("deployment", "statefulset", "daemonset", "pod", "name")] = Field(
        None, validate_default=True
    )
    """The Job's name, in place of `deployment`."""
    kind: KindOfName = Field(None, validate_default=True)
    """As kubectl takes it: `Node`, `pvc` or `clusters.example.com`."""
    what: Literal["logs", "events", "metrics", "terminations", "release", "rollout", "status"]
    """What to put on the run's record. `rollout` waits, within `timeout`, until every replica is ready, or
    until the Job is complete."""
    lines: int = Field(100, ge=1, le=10_000)
    """For `logs`: how many of the last lines, from each of the five pods that restarted most."""
    previous: bool = False
    """For `logs`: where a container has restarted, read the one that ended."""
    container: str | None = None
    """For `logs` and `release`, where the default is the pod's first, and for `terminations`, where it is all."""
    deployed_within: Duration = 3600
    """For `release`: how long one counts as `recent`."""

    @field_validator("what")
    @classmethod
    def _fits_the_kind(cls, what: str, info: ValidationInfo) -> str:
        if info.data.get("kind") and what != "status":
            raise ValueError("with `kind`, only `status` can be read")
        if info.data.get("job") and what == "release":
            raise ValueError("a Job has no releases")
        return what


class Inspect(WorkloadAction[InspectConfig], AnyKindAction[InspectConfig]):
    """Records a status, logs, events, resource use, terminations or the last release, or waits for a rollout."""

    changes = False

    @property
    def idempotent(self) -> bool:
        return True

    def target(self) -> str:
        name = self.config.job or self.config.name
        return self.target_of(self.config.kind, name) if name else super().target()

    async def locate(self, change: Json = None) -> Ref:
        if self.config.kind:
            return await self.discover(self.config.kind, str(self.config.name))
        return await super().locate()

    def named(self) -> Ref:
        return Ref("jobs", self.config.namespace, self.config.job) if self.config.job else super().named()

    async def plan(self) -> Plan:
        verb = "wait for" if self.config.what == "rollout" else "read"
        ref = await self.locate() if self.config.kind else self.named()
        return Plan(f"{verb} the {self.config.what} of {ref}")

    async def apply(self, change: Json, key: str) -> Receipt:
        what = self.config.what
        if what == "rollout":
            return await self._wait(await self.locate())
        if what == "status":
            ref, found = await self.read()
            status = {key: item for key, item in found.get("status", {}).items() if key not in _LONG_LISTS}
            return Receipt(f"{ref}: {_in_brief(status)}", status)
        if what == "release":
            ref, found = await self.read()
            return await releases.describe_last(
                self.api, ref, found, self.config.container, self.config.deployed_within
            )
        if what in ("events", "metrics"):
            _, found = await self.read()
            return await (self._events if what == "events" else self._metrics)(found)
        pod = await self.api.find(self.named().path) if self.config.pod else None
        pods = [pod] if pod else await self._pods((await self.read())[1])
        return await self._logs(pods) if what == "logs" else self._terminations(pods)

    async def _wait(self, ref: Ref) -> Receipt:
        deadline = self.deadline()
        while lag := _lag(ref, found := await self.api.get(ref.path)):
            if is_stalled(found):
                raise Permanent(f"the rollout of {ref} has passed its progress deadline: {lag}")
            if (left := deadline - time.monotonic()) <= 0:
                raise Transient(f"{ref} is not ready within {format_duration(self.context.timeout)}: {lag}")
            await asyncio.sleep(min(_POLL, left))
        return Receipt(f"{ref} is {'complete' if self.config.job else 'rolled out and ready'}")

    async def _pods(self, found: Json) -> list[Json]:
        path = collection("pods", self.config.namespace)
        return [pod async for pod in self.api.items(path, pod_selector(found))]

    def _terminations(self, pods: list[Json]) -> Receipt:
        """The output has the same keys whatever was found, so that a `when` can always be evaluated."""
        ends = [
            end for pod in pods for end in _ends(pod) if self.config.container in (None, end["container"])
        ]
        ends.sort(key=lambda end: end["finished"], reverse=True)
        last = ends[0] if ends else {"pod": "", "container": "", "reason": "", "exit_code": 0, "finished": ""}
        told = f"{last['container']} in {last['pod']} last ended with {last['reason']} (exit code {last['exit_code']})"
        name, waiting = next(
            ((pod["metadata"]["name"], why) for pod in pods if (why := _waiting(pod))), ("", "")
        )
        told = (told if ends else "no container has ended") + f"; {name} waits: {waiting}" * bool(waiting)
        return Receipt(told, last | {"waiting": waiting, "all": ends[:_MOST_ITEMS]})

    async def _logs(self, pods: list[Json]) -> Receipt:
        pods = sorted(pods, key=lambda pod: -(READERS["pods"](pod).value or 0))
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
            brief(READERS["events"](one))
            async for one in listed
            if one["involvedObject"].get("uid") in uids or _is_replica_set_of(found, one["involvedObject"])
        ]
        events.sort(key=lambda event: event["last_seen"])
        warned = [f"; last warning: {e['name']}: {e['message']}" for e in events if e["type"] == "Warning"]
        return Receipt(f"{len(events)} events{''.join(warned[-1:])}", events[-_MOST_ITEMS:])

    async def _metrics(self, found: Json) -> Receipt:
        path = f"/apis/metrics.k8s.io/v1beta1/namespaces/{self.config.namespace}/pods"
        try:
            pods = [pod async for pod in self.api.items(path, pod_selector(found))]
        except NotFound:
            return Receipt("no metrics: the cluster has no metrics server")
        usage = {pod["metadata"]["name"]: pod["containers"] for pod in pods[:_MOST_ITEMS]}
        return Receipt(f"resource use of {len(usage)} of {len(pods)} pods", usage)


def _lag(ref: Ref, found: Json) -> str | None:
    if ref.resource != "jobs":
        return rollout_lag(found)
    if job_outcome(found) == "Failed":
        raise Permanent(f"{ref} has failed")
    return None if job_outcome(found) else "it has not ended"


def _is_replica_set_of(workload: Json, about: Json) -> bool:
    """By its name, which needs no right to list ReplicaSets."""
    name = f"{re.escape(workload['metadata']['name'])}-{TEMPLATE_HASH}+"
    kinds = workload["kind"], about.get("kind")
    return kinds == ("Deployment", "ReplicaSet") and bool(re.fullmatch(name, about.get("name", "")))


def _ends(pod: Json) -> Iterator[Json]:
    """How each container last ended. An init container that succeeded is no news."""
    for group in ("initContainerStatuses", "containerStatuses"):
        for status in pod.get("status", {}).get(group, ()):
            end = status.get("state", {}).get("terminated") or status.get("lastState", {}).get("terminated")
            if end and (end["exitCode"] or group == "containerStatuses"):
                yield {
                    "pod": pod["metadata"]["name"],
                    "container": status["name"],
                    "reason": end.get("reason", ""),
                    "exit_code": end["exitCode"],
                    "finished": end.get("finishedAt") or "",
                }


def _waiting(pod: Json) -> str:
    """Why it has not started, or is not running now."""
    if is_leaving(pod):
        return ""
    if not pod["spec"].get("nodeName") and pod["status"].get("phase") == "Pending":
        return "Unscheduled"
    waiting = (
        each["reason"] for each in READERS["pods"](pod).data["containers"] if each["state"] == "waiting"
    )
    return next((reason for reason in waiting if reason not in ("", "PodInitializing")), "")


def _in_brief(status: Json) -> str:
    plain = {key: item for key, item in status.items() if isinstance(item, str | int)}
    conditions = {each.get("type"): each.get("status") for each in status.get("conditions") or ()}
    size = {key: item for key, item in (status.get("capacity") or {}).items() if key == "storage"}
    return ", ".join(f"{key}={item}" for key, item in (plain | size | conditions).items()) or "no status"
