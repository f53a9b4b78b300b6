"""The action `kubernetes.patch`."""

import contextlib
import json
import re
from collections.abc import Mapping
from typing import Annotated

from pydantic import AfterValidator, Field

from standwatch.adapters import quantities
from standwatch.adapters.kubernetes import gitops, paths
from standwatch.adapters.kubernetes.api import Forbidden
from standwatch.adapters.kubernetes.config import GitOpsConfig, Name, NamespacedActionConfig
from standwatch.adapters.kubernetes.edit import ANNOTATION, Edit
from standwatch.adapters.kubernetes.kinds import AnyKindAction, KindOfName, built_in
from standwatch.adapters.kubernetes.objects import Ref
from standwatch.adapters.kubernetes.template import why_no_rollout
from standwatch.adapters.kubernetes.workloads import KEYS, owner_of, with_pod_as_workload, workload_name
from standwatch.adapters.paths import Item, Part, parse
from standwatch.fields import Fixed, or_else
from standwatch.model import Json, Plan
from standwatch.plugin import Permanent, Refused, Stale

_POD_SPECS = ("spec.template.spec", "spec.jobTemplate.spec.template.spec", "spec")
_CLAIM_SIZE = "persistentvolumeclaims", "spec.resources.requests.storage"


def _path(text: str) -> str:
    parts = paths.parse_plain(text)
    is_note = len(parts) == 3 and parts[1] in ("labels", "annotations") and parts[2] != ANNOTATION
    if parts[0] in ("apiVersion", "kind", "status") or (parts[0] == "metadata" and not is_note):
        raise ValueError(
            f'{text} cannot be set. Of metadata, a label or an annotation can: metadata.labels["a.b/c"]'
        )
    return text


class PatchConfig(quantities.StepConfig, GitOpsConfig, NamespacedActionConfig):
    name: Name | None = None
    """The object's name."""
    pod: Annotated[Name | None, or_else("name")] = Field(None, validate_default=True)
    """A pod's name, in place of `kind` and `name`. It stands for the workload that owns it."""
    kind: KindOfName = Field(None, validate_default=True)
    """As kubectl takes it: `Deployment`, `hpa` or `clusters.example.com`."""
    container: Name | None = None
    """A container's name. `path` then starts at that container, as in `resources.limits.memory`."""
    path: Annotated[Fixed, AfterValidator(_path)]
    """The one value to set, as in `spec.maxReplicas`, `spec.ports[name=http].port` or `data["a.b"]`."""
    to: Annotated[bool | int | float | str | None, or_else("by", "factor")] = Field(
        None, validate_default=True
    )
    """The value to set. One outside `min` and `max` is refused."""


class Patch(AnyKindAction[PatchConfig], Edit[PatchConfig]):
    """Sets one value in an object of any kind, but never in a Secret or an RBAC object."""

    @classmethod
    def may_undo_with(cls, keys: Mapping[str, Json]) -> bool:
        known = built_in(keys.get("kind"))
        return not known or (known.plural, keys.get("path")) != _CLAIM_SIZE

    @classmethod
    def meaning(cls, config: PatchConfig) -> Json:
        return with_pod_as_workload(config)

    def target(self) -> str:
        return self.target_of(self.config.kind, self.config.name or workload_name(str(self.config.pod)))

    async def locate(self, change: Json = None) -> Ref:
        if change:
            return Ref(**change["object"])
        if self.config.pod:
            return await owner_of(self.api, Ref("pods", self.config.namespace, self.config.pod))
        return await self.discover(str(self.config.kind), str(self.config.name))

    async def plan(self) -> Plan:
        ref, found = await self.read()
        parts = self._container(ref, found) + parse(self.config.path)
        path, before = paths.show(parts), paths.read(found, parts)
        what = f"{path} of {ref}"
        if isinstance(before, dict | list):
            raise Permanent(f"{what} holds several values. Give the path of one")
        if self.config.to is None:
            after = quantities.stepped(what, before, self.config, cores=path.endswith("cpu"))
        else:
            after = self._exactly(what, before)
        if _same(after, before):
            raise Refused(f"{what} is already {_shown(before)}")
        change = self.identify(ref, found) | {"path": path, "from": before, "to": after}
        summary, undo = self.summary(ref, change), change | {"from": after, "to": before}
        final = (ref.resource, path) == _CLAIM_SIZE
        if final:
            await self._try_out(ref, after)
            summary += "; a volume cannot shrink again"
        if _is_in_pod_template(ref, path) and (why := why_no_rollout(ref, found)):
            summary += f"; {why}"
        summary += await gitops.check(self.api, self.config, ref, found, autoscaler_of(path))
        return Plan(summary, before, after, change, None if final else undo)

    async def _try_out(self, ref: Ref, size: Json) -> None:
        """A storage class or a quota often forbids a new size. A dry run tells that before anyone is asked."""
        write = {"op": "add", "path": "/spec/resources/requests/storage", "value": size}
        with contextlib.suppress(Forbidden):  # an agent that only simulates may have no right to patch
            await self.api.patch(ref.path, [write], dry_run=True)

    def _container(self, ref: Ref, found: Json) -> list[Part]:
        if not (name := self.config.container):
            return []
        for place in (f"{spec}.{key}" for spec in _POD_SPECS for key in ("containers", "initContainers")):
            if any(each.get("name") == name for each in paths.read(found, parse(place)) or ()):
                return [*parse(place), Item("name", name)]
        raise Permanent(f"{ref} has no container {name}")

    def _exactly(self, what: str, before: Json) -> Json:
        config = self.config
        quantities.check_within(what, config.to, config)
        # A label's value is always text, and YAML reads 5 as a number: the field's own type decides.
        if isinstance(before, str) or config.path.startswith("metadata"):
            is_percentage = str(before).endswith("%")  # such a field takes a count only as a number
            return config.to if isinstance(config.to, str) or is_percentage else json.dumps(config.to)
        if before is not None and re.fullmatch(r"true|false|-?(0|[1-9]\d{0,17})(\.\d+)?", str(config.to)):
            return json.loads(str(config.to))
        return config.to

    def summary(self, ref: Ref, change: Json) -> str:
        return f"{ref}: {change['path']} {_shown(change['from'])} → {_shown(change['to'])}"

    async def edit(self, ref: Ref, found: Json, change: Json) -> None:
        if moved := _moved(ref, found, change["path"], change["from"]):
            raise Stale(f"{moved}: something else changed it")
        paths.write(found, parse(change["path"]), change["to"])

    async def reverted(self, change: Json) -> str | None:
        """A further step in the same direction leaves a step by `by` or `factor` standing."""
        ref, found = await self.find(change)
        if found is None:
            return f"{ref} has been deleted or replaced"
        if (moved := _moved(ref, found, change["path"], change["to"])) and self.config.to is None:
            start, end, now = map(
                quantities.parse, (change["from"], change["to"], _value(found, change["path"]))
            )
            if start is not None and end is not None and now is not None and (now - end) * (end - start) > 0:
                return None
        return moved


def autoscaler_of(path: str) -> gitops.Autoscaler | None:
    """The kind that can set this field."""
    if path == "spec.replicas":
        return gitops.HORIZONTAL
    return gitops.VERTICAL if re.search(r"ontainers\[.+\]\.resources\.", path) else None


def _is_in_pod_template(ref: Ref, path: str) -> bool:
    return ref.resource.removesuffix("s") in KEYS and path.startswith("spec.template.")


def _value(found: Json, path: str) -> Json:
    try:
        return paths.read(found, parse(path))
    except Permanent:  # a list on the way has lost its entry
        return ...


def _moved(ref: Ref, found: Json, path: str, expected: Json) -> str | None:
    if (now := _value(found, path)) is ...:
        return f"{ref} no longer has {path}"
    # The API server leaves out most fields that are false, zero or empty.
    if _same(now, expected) or (now is None and not expected):
        return None
    return f"{path} of {ref} is now {_shown(now)}, not {_shown(expected)}"


def _same(one: Json, other: Json) -> bool:
    """The API server rewrites quantities: 1024Mi comes back as 1Gi, and 0.5 as 500m. But 1.10 is not 1.1."""
    is_quantity = (
        quantities.unit(one) or quantities.unit(other) or isinstance(one, str) != isinstance(other, str)
    )
    amount = quantities.parse(one) if is_quantity else None
    return bool(one == other or (amount is not None and amount == quantities.parse(other)))


def _shown(value: Json) -> str:
    return (
        "unset" if value is None else (value if isinstance(value, str) and value else json.dumps(value))[:200]
    )
