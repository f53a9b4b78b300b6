"""The source `kubernetes`."""

from collections.abc import Sequence

from standwatch.adapters.kubernetes.api import Api
from standwatch.adapters.kubernetes.config import ClusterConfig, Name
from standwatch.adapters.kubernetes.objects import collection
from standwatch.adapters.kubernetes.observations import READERS, Resource
from standwatch.model import Observation
from standwatch.plugin import Source


class KubernetesSourceConfig(ClusterConfig):
    resource: Resource = "pods"
    """What to list."""
    namespace: Name | None = None
    """Default: every namespace, which needs a ClusterRole."""
    selector: str | None = None
    """A label selector, such as `app=web,tier!=canary`."""
    field_selector: str | None = None
    """A field selector, such as `type=Warning`."""


class KubernetesSource(Source[KubernetesSourceConfig]):
    """One observation for each pod, Deployment, StatefulSet, node or event."""

    @property
    def lists(self) -> bool:
        return True

    async def observe(self) -> Sequence[Observation]:
        config = self.config
        path = collection(config.resource, config.namespace)
        listed = Api(config, self.context).items(path, config.selector, config.field_selector)
        return [READERS[config.resource](found) async for found in listed]
