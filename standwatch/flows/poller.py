"""Brings what happens in Prefect into the store: schedules, runs started by hand, resumes and cancels."""

import asyncio
import contextlib
import functools
import time
import uuid
from collections.abc import Mapping, Sequence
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

_POLL, _POLL_WHILE_WAITING, _FOLLOW_ENDS = 3.0, 0.4, 1.0  # seconds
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
        unfinished, has_form = await self._engine.store.read(lambda tx: runs.unfinished(tx, deployments))
        next_look = now + (_POLL_WHILE_WAITING if has_form else _FOLLOW_ENDS if unfinished else _POLL)
        due = []
        for flow_run in found:
            if (starts := flow_run.next_scheduled_start_time) and starts.timestamp() > now:
                next_look = min(next_look, starts.timestamp())
            else:
                due.append((agents[flow_run.deployment_id], flow_run))  # type: ignore[index]
        missed = await self._take(due, now) if due else []
        for flow_run, reason in missed[:20]:  # the rest in later rounds, so that a backlog delays nothing
            await self._skip(flow_run, reason)
        if unfinished and now - self._checked_ends >= _FOLLOW_ENDS:
            self._checked_ends = now
            await self._follow_ends(unfinished)
        if self._executes and now - self._reported_ready > 25:  # or the UI shows the deployments as not ready
            self._reported_ready = now
            await self._client.get_scheduled_flow_runs_for_deployments(list(agents), limit=1)
        return max(next_look - time.time(), 0.05)

    async def _take(self, due: Sequence[tuple[Spec, FlowRun]], now: float) -> list[tuple[FlowRun, str]]:
        """Make their runs ready. Gives those to skip, each with the reason."""
        store, missed, wakes = self._engine.store, [], []
        known = await store.read(lambda tx: [adoption.run_of(tx, *each) for each in due])
        for (spec, flow_run), run in zip(due, known, strict=True):
            if run is None and (reason := adoption.reason_to_skip(spec, flow_run, now)):
                missed.append((flow_run, reason))
            elif self._executes and not (run and (run.ready_at or run.holder)):
                wakes.append(store.write(Commit.INTAKE, functools.partial(_wake, spec, flow_run), spec.name))
        await asyncio.gather(*wakes)
        return missed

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


def _wake(spec: Spec, flow_run: FlowRun, tx: Tx) -> None:
    run = adoption.adopt(tx, spec, flow_run)
    # The listing may be older than a pass that another executor has since finished.
    resumed_at = flow_run.state.timestamp.timestamp() if flow_run.state else tx.now
    if run is not None and (run.status not in FINISHED_RUN or resumed_at > (run.finished or 0)):
        runs.wake(tx, run.id)


def _wake_unfinished(tx: Tx, run_id: str) -> None:
    if runs.need(tx, run_id).status not in FINISHED_RUN:
        runs.wake(tx, run_id)
