"""One Prefect deployment for each agent, with its schedules and its concurrency limit."""

import uuid
from datetime import timedelta

from prefect.client.orchestration import PrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule, IntervalSchedule
from prefect.exceptions import ObjectNotFound

from standwatch.flows.cycle import FLOW_NAME
from standwatch.policy.schedule import ANCHOR
from standwatch.spec.document import Schedule
from standwatch.spec.spec import Spec

ENTRYPOINT = "standwatch.runtime.stock_worker.cycle"  # a module path; a file's would fail outside a checkout
TAG = "standwatch"
_PARAMETERS = {
    "type": "object",
    "properties": {
        "run_id": {
            "anyOf": [{"type": "string"}, {"type": "null"}],
            "default": None,
            "title": "run_id",
            "description": "Set by Standwatch. Leave it empty to start a whole cycle.",
        }
    },
}


async def find(client: PrefectClient, spec: Spec) -> DeploymentResponse | None:
    try:
        return await client.read_deployment_by_name(f"{FLOW_NAME}/{spec.name}")
    except ObjectNotFound:
        return None


async def register(
    client: PrefectClient,
    spec: Spec,
    known: DeploymentResponse | None,
    *,
    work_pool: str | None,
    scheduled: bool = True,
) -> uuid.UUID:
    """A deployment that is already current is left alone, so a schedule paused in the UI stays paused.

    Without `scheduled`, one that exists is always left alone, and a new one gets no schedule.
    """
    if known and (not scheduled or (known.version == spec.version and known.work_pool_name == work_pool)):
        return known.id
    schedules = [
        _schedule(index, each) for index, each in enumerate(spec.document.schedule if scheduled else ())
    ]
    if known and known.work_pool_name and not work_pool:  # an update cannot take a deployment off its pool
        await client.delete_deployment(known.id)
    elif known and not schedules:  # nor does an empty list clear its schedules
        for each in known.schedules:
            await client.delete_deployment_schedule(known.id, each.id)
    return await client.create_deployment(
        await client.create_flow_from_name(FLOW_NAME),
        spec.name,
        version=spec.version if scheduled else None,
        schedules=schedules,
        concurrency_limit=spec.document.agent.concurrency,
        description=spec.document.agent.description or f"The Standwatch agent {spec.name}.",
        tags=[TAG],
        entrypoint=ENTRYPOINT,
        parameter_openapi_schema=_PARAMETERS,
        work_pool_name=work_pool,
        job_variables=known.job_variables if known else None,
    )


def schedule_named(spec: Spec, slug: str | None) -> Schedule | None:
    """None for one that someone added in Prefect."""
    return {f"schedule-{index}": each for index, each in enumerate(spec.document.schedule)}.get(slug or "")


def _schedule(index: int, schedule: Schedule) -> DeploymentScheduleCreate:
    when: CronSchedule | IntervalSchedule
    if schedule.every is None:
        when = CronSchedule(cron=schedule.cron or "", timezone=schedule.timezone)
    else:
        when = IntervalSchedule(
            interval=timedelta(seconds=schedule.every), anchor_date=ANCHOR, timezone="UTC"
        )
    return DeploymentScheduleCreate(schedule=when, slug=f"schedule-{index}")
