"""The keys that every Kubernetes plug-in shares."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from standwatch.fields import Config, Fixed, SpecPath

_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")


def object_name(name: str) -> str:
    """Names come from signals and models, and go into the API's paths and selectors."""
    if not _NAME.fullmatch(name):
        raise ValueError(
            f'{name[:80]!r} is not a Kubernetes name, which has only lower-case letters, digits, "-" and "."'
        )
    return name


Name = Annotated[str, AfterValidator(object_name)]


def exactly_one(config: Config, *keys: str) -> None:
    if sum(getattr(config, key) is not None for key in keys) != 1:
        raise ValueError(f"give exactly one of: {', '.join(keys)}")


class ClusterConfig(Config):
    kubeconfig: SpecPath | None = None
    """The kubeconfig file. Default: `KUBECONFIG`, then the pod's service account."""
    context: Fixed | None = None
    """The kubeconfig's context. Default: its current one."""


class NamespacedConfig(ClusterConfig):
    namespace: Name = "default"
    """The object's namespace."""


class WorkloadConfig(NamespacedConfig):
    deployment: Name | None = None
    """The Deployment's name."""
    statefulset: Name | None = None
    """The StatefulSet's name, in place of `deployment`."""

    @model_validator(mode="after")
    def _one_workload(self) -> Self:
        exactly_one(self, "deployment", "statefulset")
        return self
