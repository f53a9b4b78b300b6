"""The action `kubernetes.restart`."""

from collections.abc import Mapping
from datetime import UTC, datetime

from standwatch.adapters.kubernetes.config import WorkloadConfig
from standwatch.adapters.kubernetes.edit import Edit
from standwatch.adapters.kubernetes.objects import Ref, images, workload
from standwatch.adapters.kubernetes.template import RESTARTED_AT, check_rolls_out, check_unmoved, fingerprint
from standwatch.model import Json, Plan


class Restart(Edit[WorkloadConfig]):
    """Replaces the pods of a Deployment or a StatefulSet in turn, as `kubectl rollout restart` does."""

    @classmethod
    def may_undo_with(cls, keys: Mapping[str, Json]) -> bool:
        return False

    @property
    def ref(self) -> Ref:
        return workload(self.config)

    async def plan(self) -> Plan:
        found = await self.api.get(self.ref.path)
        check_rolls_out(self.ref, found)
        template = found["spec"]["template"]
        last = template["metadata"].get("annotations", {}).get(RESTARTED_AT, "never")
        change = {"uid": found["metadata"]["uid"], "template": fingerprint(found)}
        # The count is in the summary only: an autoscaler's move should not void the approval.
        summary = (
            f"{self.summary(change)} (replicas: {found['spec']['replicas']}, {', '.join(images(template))})"
        )
        return Plan(summary, {"restarted": last}, {"restarted": "now"}, change)

    def summary(self, change: Json) -> str:
        return f"rolling restart of {self.ref}"

    async def edit(self, found: Json, change: Json) -> Mapping[str, Json]:
        check_unmoved(self.ref, found, change["template"])
        template = found["spec"]["template"]
        template["metadata"].setdefault("annotations", {})[RESTARTED_AT] = datetime.now(UTC).isoformat()
        return {"template": template}
