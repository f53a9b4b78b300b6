"""The package format. Keys for other runners, such as `triggers` and `monitoring`, are passed over.

A safety key never is: a package that asks for approval in the wrong words would be applied unasked.
"""

from typing import Literal

from pydantic import ConfigDict, Field, PositiveInt, ValidationError

from standwatch.adapters.wpk.stray_keys import stray_keys
from standwatch.fields import Config, Duration
from standwatch.model import Json
from standwatch.plugin import Permanent
from standwatch.spec import yaml_file
from standwatch.spec.faults import SpecError


class Part(Config):
    model_config = ConfigDict(extra="ignore")


class Retry(Part):
    max_attempts: PositiveInt = 3
    backoff: Duration = 0.5


class Handler(Config):
    """An unknown key here could be a condition that the author relies on, so it is a fault."""

    name: str
    type: Literal["k8s", "shell", "api"]
    description: str = ""
    config: dict[str, Json] = Field(default_factory=dict)
    timeout: Duration | None = Field(None, gt=0)
    retry: Retry = Retry()


class Safety(Config):
    mode: Literal["auto", "manual", "supervised"] = "auto"
    approval_required: bool = False
    dry_run_required: Json = None  # for other runners; here every step is planned first
    rollback_enabled: bool = True


class Rollback(Config):
    enabled: bool = True
    handlers: list[Handler] = Field(default_factory=list)


class Spec(Part):
    safety: Safety = Safety()
    handlers: list[Handler] = Field(min_length=1)
    rollback: Rollback = Rollback()


class Metadata(Part):
    name: str


class Package(Part):
    apiVersion: Literal["v1"]
    kind: Literal["WorkflowPackage"]
    metadata: Metadata
    spec: Spec


def parse(text: str, origin: str) -> Package:
    try:
        document = yaml_file.parse(text, origin)
        if document.found:
            raise SpecError(document.found)
        if stray := list(stray_keys(document.data)):
            raise Permanent(f"{origin} is not a workflow package: {'; '.join(stray)}")
        return Package.model_validate(document.data)
    except SpecError as error:
        raise Permanent(str(error)) from None
    except ValidationError as error:
        raise Permanent(f"{origin} is not a workflow package: {explain(error)}") from None


def explain(error: ValidationError) -> str:
    def one(place: tuple[int | str, ...], kind: str, message: str) -> str:
        said = "is not supported" if kind == "extra_forbidden" else message.removeprefix("Value error, ")
        return f"{'.'.join(map(str, place))}: {said}" if place else said

    return "; ".join(one(fault["loc"], fault["type"], fault["msg"]) for fault in error.errors())
