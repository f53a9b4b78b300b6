"""Creates our run for a flow run that Prefect started: by a schedule, the UI or the CLI."""

import math
import uuid

from prefect.client.schemas.objects import FlowRun

from standwatch.flows.deployments import schedule_named
from standwatch.intake.storing import add_run, new_run
from standwatch.policy import schedule
from standwatch.spec.spec import Spec
from standwatch.store import runs
from standwatch.store.tables import Run
from standwatch.store.transaction import Tx

_SLOW_CYCLE = 3  # seconds of acting, after which the next cycle does not wait for it


def run_of(tx: Tx, spec: Spec, flow_run: FlowRun) -> Run | None:
    """Its `run_id` parameter is trusted only if that run has no other flow run: the UI can copy parameters."""
    named = runs.get(tx, str(flow_run.parameters.get("run_id")))
    if named is not None and named.agent == spec.name and named.flow_run_id in (None, str(flow_run.id)):
        return named
    return runs.get(tx, _derived_id(flow_run))


def reason_to_skip(spec: Spec, flow_run: FlowRun, now: float) -> str | None:
    slug = flow_run.created_by.display_value if flow_run.auto_scheduled and flow_run.created_by else None
    own = schedule_named(spec, slug)
    if own is None or flow_run.expected_start_time is None:
        return None
    return schedule.reason_to_skip(own, flow_run.expected_start_time.timestamp(), now)


def adopt(tx: Tx, spec: Spec, flow_run: FlowRun, *, ready: bool = True) -> Run | None:
    """Its run, made if need be. None while an earlier scheduled cycle is still under way.

    A worker that is about to claim the run itself does not make it `ready`.
    """
    if (run := run_of(tx, spec, flow_run)) is not None:
        return run
    # The guards keep a rule from repeating what is under way. Nothing keeps a model from proposing something like it.
    acting_for = math.inf if spec.document.decide.llm else _SLOW_CYCLE
    if flow_run.auto_scheduled and runs.cycle_under_way(tx, spec.name, acting_for):
        return None
    trigger = "schedule" if flow_run.auto_scheduled else "prefect"
    run = new_run(spec, trigger, trigger, _derived_id(flow_run))
    run.flow_run_id = str(flow_run.id)
    add_run(tx, run)
    if not ready:
        runs.update(tx, run.id, ready_at=None)
    return run


def _derived_id(flow_run: FlowRun) -> str:
    return str(uuid.uuid5(flow_run.id, "standwatch"))
