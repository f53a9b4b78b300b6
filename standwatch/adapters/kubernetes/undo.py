"""The action `kubernetes.undo`."""

import copy
import re

from pydantic import PositiveInt

from standwatch.adapters.kubernetes import gitops, releases, revisions
from standwatch.adapters.kubernetes.config import RolloutConfig
from standwatch.adapters.kubernetes.edit import Edit
from standwatch.adapters.kubernetes.objects import Ref, images
from standwatch.adapters.kubernetes.revisions import Revision
from standwatch.adapters.kubernetes.template import check_rolls_out, check_unmoved, fingerprint, release
from standwatch.adapters.kubernetes.workloads import WorkloadAction
from standwatch.fields import Duration
from standwatch.model import Json, Plan
from standwatch.plugin import Permanent, Refused, Stale, Transient

_SHOWN_ELSEWHERE = re.compile(r"spec\.containers\[[^]]+\]\.image|.+\]\.name")


class UndoConfig(RolloutConfig):
    revision: PositiveInt | None = None
    """The revision to go back to. Default: the last that differs from the present one."""
    skip_restarts: bool | None = None
    """Pass over revisions that differ from the present one only by a restart, since they have the same fault.
    Default: true."""
    if_deployed_within: Duration | None = None
    """Block the undo unless the present revision was first deployed this recently. A restart or a raised limit
    is no deploy."""


class Undo(WorkloadAction[UndoConfig], Edit[UndoConfig]):
    """Takes a workload back to an earlier revision, as `kubectl rollout undo` does."""

    async def plan(self) -> Plan:
        ref, found = await self.read()
        check_rolls_out(ref, found)
        history = await revisions.history(self.api, ref, found)
        present, others = history.pop(fingerprint(found), None), list(history.values())
        if present is None or any(other.number > present.number for other in others):
            raise Transient(f"Kubernetes has not yet numbered the newest revision of {ref}")
        skips = self.config.skip_restarts is not False
        # So that the plan is the same before a restart and after it.
        first, others = (
            releases.without_restarts(present, others, self.config.revision) if skips else (present, others)
        )
        earlier, within = self._choose(ref, present, others), self.config.if_deployed_within
        if within is not None and (why := releases.why_not_recent(ref, first, earlier, others, within)):
            raise Refused(why)
        before, after, told = _describe(found, first, earlier)
        start = present.release if skips else present.fingerprint
        change = self.identify(ref, found) | {"from": start, "to": earlier.fingerprint}
        undo = change | {"from": change["to"], "to": present.fingerprint, "images": before["images"]}
        summary = told + await gitops.check(self.api, self.config, ref, found)
        return Plan(summary, before, after, change | {"images": after["images"]}, undo)

    def _choose(self, ref: Ref, present: Revision, others: list[Revision]) -> Revision:
        wanted = self.config.revision
        if wanted == present.number:
            raise Refused(f"{ref} is already at revision {wanted}")
        if matching := [other for other in others if wanted in (None, other.number)]:
            return matching[-1]
        raise Permanent(
            f"{ref} has no {f'revision {wanted}' if wanted else 'earlier revision'} to go back to"
        )

    def summary(self, ref: Ref, change: Json) -> str:
        return f"rolling {ref} back to {', '.join(change['images'])}"

    async def edit(self, ref: Ref, found: Json, change: Json) -> None:
        check_unmoved(ref, found, change["from"])
        earlier = (await revisions.history(self.api, ref, found)).get(change["to"])
        if earlier is None:
            raise Stale(f"{ref} no longer has the planned revision")
        revisions.restore(found, earlier)

    async def reverted(self, change: Json) -> str | None:
        """A restart since then leaves it standing."""
        ref, found = await self.find(change)
        if found is None:
            return f"{ref} has been deleted or replaced"
        if fingerprint(found) == change["to"]:
            return None
        planned = (await revisions.history(self.api, ref, found)).get(change["to"])
        if planned and planned.release == release(found):
            return None
        return f"{ref} has had another rollout, to {', '.join(images(found['spec']['template']))}"


def _describe(found: Json, first: Revision, earlier: Revision) -> tuple[Json, Json, str]:
    """The plan's before, after and summary. Paths are those in the pod template, but for the workload's annotations."""
    restored = copy.deepcopy(found)
    revisions.restore(restored, earlier)
    notes = [each["metadata"].get("annotations") for each in (found, restored)]
    differing = [
        *revisions.differences(first.template, earlier.template),
        *revisions.differences(notes[0], notes[1], ("annotations",)),
    ]
    sides: list[Json] = [
        {"revision": each.number, "images": images(each.template)} for each in (first, earlier)
    ]
    told = ["revision " + " → ".join(f"{side['revision']} ({', '.join(side['images'])})" for side in sides)]
    for path, old, new in differing:
        # An entry's name is in its path, so it needs a line only if the entry has nothing else.
        entry = path.removesuffix("name")
        is_alone = path.endswith("].name") and sum(other.startswith(entry) for other, _, _ in differing) == 1
        if is_alone or not _SHOWN_ELSEWHERE.fullmatch(path):
            for side, value in zip(sides, (old, new), strict=True):
                side.setdefault("values", {})[path] = value
            told.append(revisions.show_difference(path, old, new))
    return sides[0], sides[1], "; ".join(told)
