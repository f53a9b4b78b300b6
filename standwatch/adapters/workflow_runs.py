"""The source `workflow_runs`: runs that went wrong, from Prefect or from a registry of workflow packages."""

import asyncio
import time
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Literal, Self
from urllib.parse import quote

from pydantic import Field, model_validator

from standwatch.adapters.http.client import Http, HttpConfig
from standwatch.adapters.prefect_api import MOST_RECORDS, PrefectApi
from standwatch.fields import Duration, Fixed, HttpUrl
from standwatch.model import Json, Observation, digest
from standwatch.plugin import Permanent, Source
from standwatch.spec.jsonvalues import as_instant, as_labels, as_number

_OWN = "standwatch"  # the tag of an agent's own flow runs
_PAGE = 100
_REGISTRY_STATES = {"failure": "failed", "error": "failed", "success": "completed", "succeeded": "completed"}

RunState = Literal["failed", "crashed", "late", "cancelled", "completed"]


class WorkflowRunsConfig(HttpConfig):
    provider: Literal["prefect", "wpk"] = "prefect"
    """Prefect, or a registry of workflow packages."""
    url: HttpUrl | None = None
    """Prefect's API, as in `http://prefect:4200/api`, or the registry. Left out, this agent's own Prefect."""
    states: list[RunState] = Field(default=["failed", "crashed", "late"], min_length=1)
    """The states to report."""
    within: Duration = Field(default=3600.0, gt=0)
    """How long an ended run stays listed. To act on it once, give the rule a `cooldown` this long."""
    flows: list[Fixed] = Field(default_factory=list)
    """Only flows, or packages, of these names."""
    tags: list[Fixed] = Field(default_factory=list)
    """Only Prefect runs that have all these tags."""

    @model_validator(mode="after")
    def _fits_provider(self) -> Self:
        if self.provider == "wpk" and not self.url:
            raise ValueError('a registry needs "url"')
        if self.provider == "wpk" and self.tags:
            raise ValueError('runs in a registry have no "tags"')
        return self


class WorkflowRunsSource(Source[WorkflowRunsConfig]):
    """One observation named `workflow_run` for each run. An agent's own runs are left out.

    Labels: `state`, `flow`, `run`, `run_id` and, if it has one, `deployment` as `FLOW/DEPLOYMENT`. `value` is
    the seconds that it ran. `annotations.message` is its error, and `data.tags` its tags: a run that
    `prefect.run_deployment` created has `started-by-standwatch`.
    """

    @property
    def lists(self) -> bool:
        return True

    async def observe(self) -> list[Observation]:
        since = max(time.time() - self.config.within, 0)
        return await (self._prefect(since) if self.config.provider == "prefect" else self._registry(since))

    async def _prefect(self, since: float) -> list[Observation]:
        api = PrefectApi(self.config.url, self.config, self.context)
        pages = await asyncio.gather(*(api.filter("flow_runs", query) for query in self._queries(since)))
        runs = {run["id"]: run for page in pages for run in page if _OWN not in run["tags"]}.values()
        flows = await _names(api, "flows", {run["flow_id"] for run in runs})
        deployments = await _names(api, "deployments", {run["deployment_id"] for run in runs} - {None})
        observations = []
        for run in runs:
            flow, deployment = flows.get(run["flow_id"], ""), deployments.get(run["deployment_id"])
            labels = {
                "state": "late" if run["state_type"] == "SCHEDULED" else run["state_type"].lower(),
                "flow": flow,
                "deployment": deployment and f"{flow}/{deployment}",
                "run": run["name"],
                "run_id": run["id"],
            }
            data = {key: run.get(key) for key in ("tags", "state_name", "expected_start_time", "end_time")}
            message = (run.get("state") or {}).get("message")
            observations.append(
                self._observation(labels, as_number(run.get("total_run_time")), message, data)
            )
        return observations

    def _queries(self, since: float) -> list[dict[str, Json]]:
        config, after = self.config, {"after_": datetime.fromtimestamp(since, UTC).isoformat()}
        filters: list[dict[str, Json]] = []
        if "late" in config.states:
            filters.append({"state": {"name": {"any_": ["Late"]}}})
        if ended := [state.upper() for state in config.states if state != "late"]:
            state = {"state": {"type": {"any_": ended}}}
            filters.append(state | {"end_time": after})
            # A run that crashed before it started has no end time.
            filters.append(state | {"end_time": {"is_null_": True}, "expected_start_time": after})
        tags = {"tags": {"all_": config.tags}} if config.tags else {}
        flows = {"flows": {"name": {"any_": config.flows}}} if config.flows else {}
        return [{"flow_runs": each | tags, "sort": "ID_DESC"} | flows for each in filters]

    async def _registry(self, since: float) -> list[Observation]:
        config, observations = self.config, []
        async for packages in self._pages("/workflows", "workflows"):
            for package in packages:
                if not config.flows or package["name"] in config.flows:
                    observations += await self._package_runs(package, since)
        return observations

    async def _package_runs(self, package: Json, since: float) -> list[Observation]:
        package_id = str(package.get("id") or f"{package['name']}-{package['version']}")
        found = {}
        async for runs in self._pages(f"/workflows/{quote(package_id, safe='')}/runs", "runs"):
            times = [_created(run) for run in runs]
            for run, created in zip(runs, times, strict=True):
                run_id, status = str(run["run_id"]), str(run["status"]).lower()
                state = _REGISTRY_STATES.get(status, status)
                if created >= since and state in self.config.states:
                    labels = {"state": state, "flow": package["name"], "run": run_id, "run_id": run_id}
                    milliseconds = as_number(run.get("duration_ms"))
                    seconds = None if milliseconds is None else milliseconds / 1000
                    data = run | {"workflow": package_id, "tags": []}
                    found[run_id] = self._observation(labels, seconds, run.get("error"), data)
            if times[0] > times[-1] < since:  # newest first, so the rest are older still
                break
        return list(found.values())

    async def _pages(self, path: str, key: str) -> AsyncIterator[list[Json]]:
        http, url = Http(self.config, self.context), f"{self.config.url}".rstrip("/") + path
        count, previous = 0, None
        for number in range(1, MOST_RECORDS // _PAGE + 1):
            reply = await http.read(url, params={"limit": _PAGE, "page": number})
            body = reply.json()
            if not isinstance(body, dict) or key not in body:
                raise Permanent(f'{reply.request} did not answer as a registry does: there is no "{key}"')
            page = body[key]
            if not page or page == previous:  # a registry that does not page repeats itself
                return
            yield page
            count, previous = count + len(page), page
            if count == body.get("total") and len(page) < _PAGE:
                return
        raise Permanent(f"{path} has more than {MOST_RECORDS // _PAGE} pages")

    def _observation(self, labels: Json, seconds: float | None, message: Json, data: Json) -> Observation:
        verb = "is late" if labels["state"] == "late" else labels["state"]
        summary = f"{labels.get('deployment') or labels['flow']}: run {labels['run']} {verb}"
        return Observation(
            name="workflow_run",
            labels=as_labels(labels),
            annotations={"summary": summary, "message": str(message or "")[:2000]},
            value=seconds,
            data=data,
            identity=digest([self.context.name, labels["flow"], labels["run_id"], labels["state"]]),
        )


async def _names(api: PrefectApi, kind: str, ids: set[str]) -> dict[str, str]:
    found = await api.filter(kind, {kind: {"id": {"any_": sorted(ids)}}}) if ids else []
    return {each["id"]: each["name"] for each in found}


def _created(run: Json) -> float:
    created = as_instant(run.get("created_at")) or as_number(run.get("created_at"))
    if created is None:
        raise Permanent(f'the registry\'s run {run.get("run_id")} has no readable "created_at"')
    return created
