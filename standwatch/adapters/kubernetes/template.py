"""What restarting and undoing a rollout share: both replace a workload's pod template."""

from standwatch.adapters.kubernetes.objects import Ref
from standwatch.model import Json, digest
from standwatch.plugin import Permanent, Stale

RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"


def template_of(found: Json) -> Json:
    """Less the label that a Deployment adds to its ReplicaSets' copy."""
    template = found["spec"]["template"]
    labels = template["metadata"].get("labels", {})
    kept = {key: value for key, value in labels.items() if key != "pod-template-hash"}
    return {**template, "metadata": {**template["metadata"], "labels": kept}}


def fingerprint(found: Json) -> str:
    """Plans hold this and not the template, whose environment variables may be secret."""
    return digest(template_of(found))


def release(found: Json) -> str:
    """A fingerprint that a restart leaves the same."""
    template = template_of(found)
    notes = {
        key: value
        for key, value in template["metadata"].get("annotations", {}).items()
        if key != RESTARTED_AT
    }
    return digest(["release", {**template, "metadata": {**template["metadata"], "annotations": notes}}])


def why_no_rollout(ref: Ref, found: Json) -> str | None:
    if found["spec"].get("paused"):
        return f"{ref} is paused, so no pod would be replaced. Resume its rollout first"
    if found["spec"].get("updateStrategy", {}).get("type") == "OnDelete":
        return f"{ref} has the update strategy OnDelete, so no pod would be replaced"
    return None


def check_rolls_out(ref: Ref, found: Json) -> None:
    if why := why_no_rollout(ref, found):
        raise Permanent(why)


def check_unmoved(ref: Ref, found: Json, planned: str) -> None:
    if planned not in (fingerprint(found), release(found)):
        raise Stale(f"{ref} has had another rollout since the plan")
    if found["spec"].get("paused"):
        raise Stale(f"{ref} has been paused since the plan")
