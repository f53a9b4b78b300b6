"""Runs the flow in this process, for a run whose lease we hold.

Prefect's own runners start a process for each flow run, which costs seconds. The lease already makes
us the only executor and counts towards `concurrency`, so Running is forced: asking for Pending would mean
Prefect's 30 s wait for a slot, and slots that a kill leaves held.
"""

import contextlib
import uuid
from typing import Any

from prefect.client.orchestration import PrefectClient
from prefect.client.schemas.objects import FlowRun, State, StateType
from prefect.exceptions import ObjectNotFound
from prefect.states import Running, Scheduled

from standwatch.engine import leases
from standwatch.engine.engine import Engine
from standwatch.engine.work import Work
from standwatch.flows import cycle, prefect_internals
from standwatch.flows.gate import FORM
from standwatch.model import RunStatus
from standwatch.people import controls
from standwatch.people.approvals import Conflict
from standwatch.policy.states import FINISHED_RUN
from standwatch.store import runs
from standwatch.store.commits import Commit
from standwatch.store.transaction import Tx

CANCELLED = (StateType.CANCELLING, StateType.CANCELLED)
_FLOW = cycle.as_flow(cycle.body)


async def execute(client: PrefectClient, deployment: uuid.UUID, work: Work) -> None:
    """One pass of the flow's body, then the release. Raises if Prefect or the store failed on the way."""
    flow_run, new = await _flow_run(client, deployment, work, Running(), RunStatus.RUNNING)
    if not (new and flow_run.state and flow_run.state.is_running()):
        flow_run.state = (await client.set_flow_run_state(flow_run.id, Running(), force=True)).state
        flow_run.run_count += 1
    held = cycle.Pass(work)
    state = await prefect_internals.run_flow(_FLOW, flow_run, {"held": held})
    if held.reached is None:
        raise RuntimeError(state.message or f"the flow run ended early, as {state.name}")
    if held.reached.status in FINISHED_RUN and state.type != (final := cycle.final_state(held.reached)).type:
        await client.set_flow_run_state(flow_run.id, final, force=True)  # a cancel came too late to matter
    await leases.release(work, held.reached)


async def hand_to_pool(client: PrefectClient, deployment: uuid.UUID, work: Work) -> None:
    """Leave the run to a stock worker, which takes the lease for itself."""
    flow_run, _ = await _flow_run(client, deployment, work, Scheduled(), work.run.status)
    if flow_run.state_type not in (StateType.SCHEDULED, StateType.PENDING):
        await client.set_flow_run_state(flow_run.id, Scheduled(name="Resuming"), force=True)
    await work.write(Commit.RELEASE, lambda tx: runs.release(tx, runs.need(tx, work.run.id), ready=False))


async def cancel_from_prefect(engine: Engine, run_id: str) -> None:
    with contextlib.suppress(Conflict):
        await controls.cancel(engine, run_id, by=FORM)


async def _flow_run(
    client: PrefectClient, deployment: uuid.UUID, work: Work, state: State[Any], status: RunStatus
) -> tuple[FlowRun, bool]:
    """The run's flow run, and whether it is new. One that was deleted is made again."""
    run = work.run
    if run.flow_run_id is not None:
        with contextlib.suppress(ObjectNotFound):
            flow_run = await client.read_flow_run(uuid.UUID(run.flow_run_id))
            if flow_run.state_type in CANCELLED and not run.cancelled_by:
                await cancel_from_prefect(work.engine, run.id)
                work.run = await work.engine.store.read(lambda tx: runs.need(tx, run.id))
            return flow_run, False
    flow_run = await client.create_flow_run_from_deployment(
        deployment,
        parameters={"run_id": run.id},
        state=state,
        name=f"{run.agent}-{run.id[:8]}",
        idempotency_key=run.id,
    )

    def record(tx: Tx) -> None:
        runs.update(tx, run.id, flow_run_id=str(flow_run.id))
        if (latest := runs.need(tx, run.id)).status is RunStatus.QUEUED:
            runs.set_status(tx, latest, status)

    await work.write(Commit.FLOW_RUN, record)
    run.flow_run_id = str(flow_run.id)
    return flow_run, True
