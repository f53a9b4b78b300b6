"""Brings what happens in Prefect into the store: schedules, runs started by hand, resumes and cancels."""

import contextlib
import time
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime

from prefect.client.orchestration import PrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.client.schemas.sorting import FlowRunSort
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled

from standwatch.engine.engine import Engine
from standwatch.flows import adoption
from standwatch.flows.in_process import CANCELLED, cancel_from_prefect
from standwatch.policy.states import FINISHED_RUN
from standwatch.spec.spec import Spec
from standwatch.store import runs
from standwatch.store.commits import Commit
from standwatch.store.transaction import Tx

_POLL, _POLL_WHILE_WAITING = 1.0, 0.4
_ENDED = [*CANCELLED, StateType.CRASHED, StateType.FAILED, StateType.COMPLETED]
_PAGE = 200


class Poller:
    def __init__(self, engine: Engine, client: PrefectClient, *, executes: bool) -> None:
        self._engine, self._client = engine, client
        self._executes = executes
        """False where stock workers take the scheduled flow runs."""
        self._checked_ends = self._reported_ready = 0.0

    async def look(self, deployments: Mapping[str, uuid.UUID]) -> float:
        """One round. Gives the seconds until the next is due."""
        agents = {deployment: self._engine.agents[name] for name, deployment in deployments.items()}
        now = time.time()
        wanted = {
            "deployment_id": {"any_": list(agents)},
            "state": {"type": {"any_": [StateType.SCHEDULED]}},
            "next_scheduled_start_time": {"before_": datetime.fromtimestamp(now + _POLL, UTC)},
        }
        found = await self._read(wanted, FlowRunSort.EXPECTED_START_TIME_DESC)
        unfinished = await self._engine.store.read(lambda tx: runs.unfinished(tx, list(deployments)))
        pause = _POLL_WHILE_WAITING if any(run.gate for run in unfinished) else _POLL
        missed: list[tuple[FlowRun, str]] = []
        for flow_run in found:
            starts = (
                flow_run.next_scheduled_start_time.timestamp() if flow_run.next_scheduled_start_time else now
            )
            if starts > now:
                pause = min(pause, starts - time.time())
            elif reason := await self._take(agents[flow_run.deployment_id], flow_run, now):  # type: ignore[index]
                missed.append((flow_run, reason))
        for flow_run, reason in missed[:20]:  # the rest in later rounds, so that a backlog delays nothing
            await self._skip(flow_run, reason)
        if unfinished and now - self._checked_ends >= _POLL:
            self._checked_ends = now
            await self._follow_ends({run.flow_run_id or "": run.id for run in unfinished})
        if self._executes and now - self._reported_ready > 25:  # or the UI shows the deployments as not ready
            self._reported_ready = now
            await self._client.get_scheduled_flow_runs_for_deployments(list(agents), limit=1)
        return max(pause, 0.01)

    async def _take(self, spec: Spec, flow_run: FlowRun, now: float) -> str | None:
        """Make its run ready, or give the reason to skip it."""
        store = self._engine.store
        run = await store.read(lambda tx: adoption.run_of(tx, spec, flow_run))
        if run is None and (reason := adoption.reason_to_skip(spec, flow_run, now)):
            return reason
        if not self._executes or (run is not None and (run.ready_at or run.holder)):
            return None

        def wake(tx: Tx) -> None:
            latest = adoption.adopt(tx, spec, flow_run)
            # The listing may be older than a pass that another executor has since finished.
            resumed_at = flow_run.state.timestamp.timestamp() if flow_run.state else now
            if latest is not None and (
                latest.status not in FINISHED_RUN or resumed_at > (latest.finished or 0)
            ):
                runs.wake(tx, latest.id)

        await store.write(Commit.INTAKE, wake, spec.name)
        return None

    async def _skip(self, flow_run: FlowRun, reason: str) -> None:
        with contextlib.suppress(ObjectNotFound):
            await self._client.set_flow_run_state(flow_run.id, Cancelled(name="Skipped", message=reason))

    async def _follow_ends(self, unfinished: Mapping[str, str]) -> None:
        """A flow run that ended before its run did was cancelled, or has to be run again."""
        ids, store = list(unfinished), self._engine.store
        for start in range(0, len(ids), _PAGE):
            wanted = {"id": {"any_": ids[start : start + _PAGE]}, "state": {"type": {"any_": _ENDED}}}
            for flow_run in await self._read(wanted):
                run_id = unfinished[str(flow_run.id)]
                if flow_run.state_type in CANCELLED and flow_run.state_name != "Skipped":
                    await cancel_from_prefect(self._engine, run_id)
                await store.write(Commit.RECOVER, lambda tx, run_id=run_id: _wake_unfinished(tx, run_id))  # type: ignore[misc]

    async def _read(self, wanted: Mapping[str, object], sort: FlowRunSort | None = None) -> list[FlowRun]:
        chosen = FlowRunFilter.model_validate(wanted)
        return await self._client.read_flow_runs(flow_run_filter=chosen, sort=sort, limit=_PAGE)


def _wake_unfinished(tx: Tx, run_id: str) -> None:
    if runs.need(tx, run_id).status not in FINISHED_RUN:
        runs.wake(tx, run_id)
