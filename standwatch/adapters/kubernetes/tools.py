"""The tools `kubernetes`: what a model may read of a cluster."""

from collections.abc import Mapping, Sequence
from typing import get_args

from standwatch.adapters.kubernetes.api import Api
from standwatch.adapters.kubernetes.config import ClusterConfig, Name, object_name
from standwatch.adapters.kubernetes.logs import default_container, tail
from standwatch.adapters.kubernetes.objects import Ref, collection
from standwatch.adapters.kubernetes.observations import READERS, Resource, brief
from standwatch.model import Json
from standwatch.plugin import Permanent, Tool, Tools

_MOST_ITEMS = 100
_LIST = {
    "resource": {"type": "string", "enum": list(get_args(Resource))},
    "namespace": {"type": "string"},
    "name": {"type": "string", "description": "Only this object; for events, those about this object."},
    "selector": {"type": "string", "description": "A label selector, such as app=web."},
}
_LOGS = {
    "pod": {"type": "string"},
    "namespace": {"type": "string"},
    "container": {"type": "string"},
    "lines": {"type": "integer", "minimum": 1, "maximum": 1000},
    "previous": {"type": "boolean", "description": "Read the container that crashed, not its successor."},
}


class KubernetesToolsConfig(ClusterConfig):
    namespace: Name | None = None
    """The only namespace that the model may read. Default: any that the role allows."""
    logs: bool = True
    """False withholds pods' logs from the model."""


class KubernetesTools(Tools[KubernetesToolsConfig]):
    """Lists pods, workloads, nodes and events, and reads logs. Never Secrets, ConfigMaps or environments."""

    async def tools(self) -> Sequence[Tool]:
        about_list = (
            "List Kubernetes objects with their health: restarts, readiness, replicas, images, owner."
        )
        offered = [Tool("kubernetes_list", about_list, _schema(_LIST, "resource"), self._list)]
        if self.config.logs:
            offered.append(
                Tool("kubernetes_logs", "Read the end of a pod's log.", _schema(_LOGS, "pod"), self._logs)
            )
        return offered

    def _namespace(self, arguments: Mapping[str, Json]) -> str | None:
        asked, allowed = arguments.get("namespace"), self.config.namespace
        if asked and allowed and asked != allowed:
            raise Permanent(f'only the namespace "{allowed}" may be read')
        return allowed or asked

    async def _list(self, arguments: Mapping[str, Json]) -> Json:
        resource = arguments["resource"]
        if resource not in READERS:
            raise Permanent(f"resource must be one of: {', '.join(READERS)}")
        named = None
        if name := arguments.get("name"):
            named = f"{'involvedObject' if resource == 'events' else 'metadata'}.name={object_name(name)}"
        path = collection(resource, self._namespace(arguments))
        items: list[Json] = []
        async for found in Api(self.config, self.context).items(path, arguments.get("selector"), named):
            if len(items) == _MOST_ITEMS:
                return {"items": items, "note": "There are more. Narrow it by namespace, name or selector."}
            items.append(brief(READERS[resource](found)))
        return {"items": items} if items else {"items": [], "note": "The read succeeded and nothing matches."}

    async def _logs(self, arguments: Mapping[str, Json]) -> Json:
        api = Api(self.config, self.context)
        pod = await api.get(Ref("pods", self._namespace(arguments) or "default", arguments["pod"]).path)
        container = arguments.get("container") or default_container(pod)
        log = await tail(
            api, pod, container, int(arguments.get("lines", 100)), bool(arguments.get("previous"))
        )
        return {"container": container, "log": log}


def _schema(properties: Mapping[str, Json], required: str) -> Json:
    return {"type": "object", "properties": properties, "required": [required], "additionalProperties": False}
