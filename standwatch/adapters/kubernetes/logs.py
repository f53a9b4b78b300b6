"""The end of a container's log, for `kubernetes.inspect` and for a model."""

from standwatch.adapters.kubernetes.api import Api
from standwatch.adapters.kubernetes.objects import Ref
from standwatch.model import Json
from standwatch.spec import limits


def default_container(pod: Json) -> str:
    """The one that kubectl picks. The API itself refuses to choose between several."""
    chosen = pod["metadata"].get("annotations", {}).get("kubectl.kubernetes.io/default-container")
    return str(chosen or pod["spec"]["containers"][0]["name"])


def has_restarted(pod: Json, container: str) -> bool:
    statuses = pod.get("status", {}).get("containerStatuses", ())
    return any(status["name"] == container and status.get("restartCount") for status in statuses)


async def tail(
    api: Api, pod: Json, container: str, lines: int, previous: bool, size: int = limits.OUTPUT_BYTES
) -> str:
    ref = Ref("pods", pod["metadata"]["namespace"], pod["metadata"]["name"])
    query: dict[str, str | int] = {
        "container": container,
        "tailLines": lines,
        "previous": str(previous).lower(),
    }
    # The API's own `limitBytes` keeps the start, and the end is what tells.
    text = await api.text(f"{ref.path}/log", query)
    return text if len(text) <= size else f"[{len(text) - size} characters cut]\n{text[-size:]}"
