"""The action `prefect.run_deployment`."""

import json
from typing import Annotated
from urllib.parse import quote

from pydantic import Field, field_validator

from standwatch.adapters.http.client import HttpConfig
from standwatch.adapters.prefect_api import PrefectApi
from standwatch.fields import HttpUrl, Mark
from standwatch.model import Json, Plan, Receipt
from standwatch.plugin import Action, Permanent, Stale

STARTED_BY_US = "started-by-standwatch"


class RunDeploymentConfig(HttpConfig):
    url: Annotated[HttpUrl | None, Mark.FIXED] = None
    """Prefect's API, as in `http://prefect:4200/api`. Left out, the Prefect that runs this agent."""
    deployment: str
    """`FLOW/DEPLOYMENT`."""
    parameters: dict[str, Json] = Field(default_factory=dict)
    """The flow's parameters. They arrive as they are: Prefect evaluates no template in them."""
    tags: list[str] = Field(default_factory=list)
    """Tags for the flow run, besides `started-by-standwatch`."""

    @field_validator("deployment")
    @classmethod
    def _names_flow_and_deployment(cls, deployment: str) -> str:
        parts = deployment.split("/")
        if len(parts) != 2 or not all(part.strip(".") for part in parts):
            raise ValueError("must be FLOW/DEPLOYMENT, as in etl/nightly")
        return deployment


class RunDeployment(Action[RunDeploymentConfig]):
    """Creates one flow run of a deployment, and does not wait for it. A retry never makes a second."""

    @property
    def idempotent(self) -> bool:
        return True

    def target(self) -> str:
        return self.config.deployment

    async def plan(self) -> Plan:
        config = self.config
        if _has_key(config.parameters, "$ref"):
            raise Permanent(
                'a parameter holds the key "$ref", for which Prefect would load one of its blocks'
            )
        if "__prefect_kind" in config.parameters:
            raise Permanent('a parameter cannot be named "__prefect_kind"')
        found = await self._api().get(f"/deployments/name/{quote(config.deployment)}")
        if found is None:
            raise Permanent(f'Prefect has no deployment "{config.deployment}"')
        after = {"deployment": config.deployment, "parameters": config.parameters, "tags": config.tags}
        return Plan(summary=f"run deployment {config.deployment}", after=after, change={"id": found["id"]})

    async def apply(self, change: Json, key: str) -> Receipt:
        body = {
            "parameters": {name: _literal(value) for name, value in self.config.parameters.items()},
            "tags": [*self.config.tags, STARTED_BY_US],
            "idempotency_key": key,
        }
        reply = await self._api().create(f"/deployments/{change['id']}/create_flow_run", body)
        if reply.status == 404:
            raise Stale(f'deployment "{self.config.deployment}" has been deleted or replaced')
        run = reply.check_write().json()
        return Receipt(f"created flow run {run['name']}", {"flow_run_id": run["id"]})

    async def lookup(self, change: Json, key: str) -> bool:
        wanted = {"idempotency_key": {"any_": [key]}, "deployment_id": {"any_": [change["id"]]}}
        return bool(await self._api().filter("flow_runs", {"flow_runs": wanted}))

    def _api(self) -> PrefectApi:
        return PrefectApi(self.config.url, self.config, self.context)


def _literal(value: Json) -> Json:
    """The server evaluates any object with `__prefect_kind`, but not what it decodes from the kind `json`."""
    return (
        {"__prefect_kind": "json", "value": json.dumps(value)} if _has_key(value, "__prefect_kind") else value
    )


def _has_key(value: Json, key: str) -> bool:
    if isinstance(value, dict):
        return key in value or any(_has_key(item, key) for item in value.values())
    return isinstance(value, list) and any(_has_key(item, key) for item in value)
