"""Turns a package's handler into the action that does its work."""

import re
from collections.abc import Callable, Mapping
from typing import Literal

from pydantic import Field

from standwatch.adapters.wpk.config import PackageConfig
from standwatch.adapters.wpk.package import Handler, Part
from standwatch.fields import Config, Duration
from standwatch.model import Json

Call = tuple[str, dict[str, Json]]
"""An action's type and its keys."""

_VARIABLE = re.compile(r"\$\{(\w+)\}")


class _Change(Config):
    action: str
    resource_type: Literal["deployment", "statefulset"] | None = None


class _Restart(_Change):
    grace_period: Duration | None = None  # a rolling restart gives each pod its own


class _Scale(_Change):
    replicas: int | None = None
    scale_factor: float | None = None
    min_replicas: int | None = None
    max_replicas: int | None = None


class _Rollback(_Change):
    revision: Literal["previous"] | int = "previous"


class _Logs(Part):
    lines: int = 100
    previous: bool = False
    container: str | None = None


class _Shell(Config):
    command: str | list[str]


class _Api(Config):
    url: str
    method: str = "POST"
    headers: dict[str, str] = Field(default_factory=dict)
    payload: Json = None
    body: Json = None


def restores_replicas(handler: Handler) -> bool:
    """Only the engine knows the original number, from the plan of the step that changed it."""
    return handler.config.get("action") == "scale" and handler.config.get("replicas") == "original"


def translate(handler: Handler, config: PackageConfig) -> Call:
    """Raises ValueError for a handler that cannot be run as its author meant."""
    kind, keys = {"k8s": _kubernetes, "shell": _shell, "api": _api}[handler.type](handler.config, config)
    return kind, {key: value for key, value in keys.items() if value is not None}


def _kubernetes(given: Mapping[str, Json], config: PackageConfig) -> Call:
    action = str(given.get("action"))
    if action not in _ACTIONS:
        raise ValueError(f'the action "{action}" is not supported. These are: {", ".join(_ACTIONS)}')
    if not (config.deployment or config.statefulset):
        raise ValueError("it needs a target. Give the action a deployment or a statefulset")
    kind, keys = _ACTIONS[action](given, config)
    target = config.model_dump(include={"context", "namespace", "deployment", "statefulset"})
    return kind, {"kubeconfig": config.kubeconfig and str(config.kubeconfig.absolute()), **target, **keys}


def _restart(given: Mapping[str, Json], config: PackageConfig) -> Call:
    _Restart.model_validate(given)
    return "kubernetes.restart", {}


def _scale(given: Mapping[str, Json], config: PackageConfig) -> Call:
    scale = _Scale.model_validate(given)
    most = min((limit for limit in (scale.max_replicas, config.max) if limit is not None), default=None)
    keys = {"replicas": scale.replicas, "factor": scale.scale_factor, "min": scale.min_replicas, "max": most}
    return "kubernetes.scale", keys


def _rollback(given: Mapping[str, Json], config: PackageConfig) -> Call:
    revision = _Rollback.model_validate(given).revision
    if config.statefulset:
        raise ValueError("only a Deployment's rollout can be undone")
    return "kubernetes.undo", {"revision": None if revision == "previous" else revision}


def _wait(given: Mapping[str, Json], config: PackageConfig) -> Call:
    if (condition := given.get("condition", "ready")) not in ("ready", "available"):
        raise ValueError(
            f'it waits for "{condition}", and only "ready" can be checked. Use verify in its place'
        )
    return "kubernetes.inspect", {"what": "rollout"}


_ACTIONS: Mapping[str, Callable[[Mapping[str, Json], PackageConfig], Call]] = {
    "logs": lambda given, _: ("kubernetes.inspect", {"what": "logs", **dict(_Logs.model_validate(given))}),
    "events": lambda *_: ("kubernetes.inspect", {"what": "events"}),
    "metrics": lambda *_: ("kubernetes.inspect", {"what": "metrics"}),
    "restart": _restart,
    "scale": _scale,
    "wait": _wait,
    "rollback": _rollback,
}


def _shell(given: Mapping[str, Json], config: PackageConfig) -> Call:
    if not config.allow_shell:
        raise ValueError("it runs a shell command, which needs allow_shell: true in the agentspec")
    command = _Shell.model_validate(given).command
    argv = ["sh", "-c", command] if isinstance(command, str) else command
    # The target goes in as variables, never into the command's text.
    target = config.model_dump(include={"namespace", "deployment", "statefulset"}, exclude_none=True)
    return "command", {
        "argv": argv,
        "env": {key.upper(): name for key, name in target.items()} | config.variables,
    }


def _api(given: Mapping[str, Json], config: PackageConfig) -> Call:
    api = _Api.model_validate(_with_variables(dict(given), config.variables))
    body = api.body if api.payload is None else api.payload
    return "http", {"url": api.url, "method": api.method, "headers": api.headers, "json": body}


def _with_variables(value: Json, variables: Mapping[str, str]) -> Json:
    """Never from the environment: a package could then send any of our secrets anywhere."""
    if isinstance(value, dict):
        return {key: _with_variables(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_variables(item, variables) for item in value]
    if not isinstance(value, str):
        return value
    if missing := [name for name in _VARIABLE.findall(value) if name not in variables]:
        raise ValueError(f"it uses ${{{missing[0]}}}. Give that under variables in the agentspec")
    return _VARIABLE.sub(lambda found: variables[found[1]], value)
