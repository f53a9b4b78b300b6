"""The flow: observe → decide → act.

The store is the truth. The body runs again after every suspension and crash, perhaps on another host,
and each stage does nothing when its output is stored. Prefect is given ids only: it evaluates
templates in parameters, and shows them to anyone who can open its UI.
"""

import functools
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import structlog
from prefect import Flow, Task, flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.settings import get_current_settings
from prefect.states import Cancelled, Completed, Failed

from standwatch.engine import act, decide, leases, observe
from standwatch.engine.engine import Engine
from standwatch.engine.leases import Outlook
from standwatch.engine.work import Work
from standwatch.flows import gate
from standwatch.model import Observation, RunStatus
from standwatch.plugin import Permanent, describe
from standwatch.policy.states import FINISHED_RUN
from standwatch.spec import secrets
from standwatch.spec.spec import Spec
from standwatch.store.database import StoreUnavailable
from standwatch.store.runs import LeaseLost

FLOW_NAME = "standwatch"
log = structlog.get_logger()
_work: ContextVar[Work] = ContextVar("work")
_stage = functools.partial(task, cache_policy=NO_CACHE, persist_result=False)


@dataclass
class Pass:
    """One execution of the body. Whoever holds the run releases it, with what the body `reached`."""

    work: Work
    reached: Outlook | None = None


Holding = Callable[[str | None], AbstractAsyncContextManager[Pass | str]]
"""Given the flow's parameter, holds the run while the body works, or says why this flow run is skipped."""


def make_flow(holding: Holding) -> Flow[[str | None], State[Any]]:
    # No result is kept. But with no storage named, each run makes a blocking call to ask the server for one.
    storage: Any = get_current_settings().results.local_storage_path

    @flow(name=FLOW_NAME, persist_result=False, result_storage=storage, validate_parameters=False)
    async def cycle(run_id: str | None = None) -> State[Any]:
        """Observe, decide and act. Leave `run_id` empty to start a whole cycle of this agent."""
        async with holding(run_id) as held:
            return Cancelled(name="Skipped", message=held) if isinstance(held, str) else await _body(held)

    return cycle  # type: ignore[return-value]


def final_state(reached: Outlook) -> State[Any]:
    kind = {RunStatus.COMPLETED: Completed, RunStatus.FAILED: Failed, RunStatus.CANCELLED: Cancelled}
    return kind[reached.status](message=reached.result)


async def _body(held: Pass) -> State[Any]:
    work = held.work
    _work.set(work)
    notice = await gate.collect(work)
    if "observe" not in work.run.stages:
        await observe_task()
    if "decide" not in work.run.stages:
        await decide_task()
    await act_task()
    reached = await leases.look_ahead(work)
    if reached.status not in FINISHED_RUN:
        await gate.suspend(work, reached, notice, on_suspended=lambda: setattr(held, "reached", reached))
    held.reached = reached
    return final_state(reached)


async def _contained(stage: Callable[[Work], Awaitable[None]]) -> None:
    """An outage is the executor's to retry. Anything else would only happen again, so it fails the run."""
    work = _work.get()
    try:
        await stage(work)
    except (StoreUnavailable, LeaseLost):
        raise
    except Exception as error:
        log.exception("a stage failed", agent=work.run.agent, run_id=work.run.id)
        await leases.abandon(work, secrets.mask(f"internal error: {describe(error)}"))


@_stage(name="observe")
async def observe_task() -> None:
    await _contained(lambda work: observe.observe(work, _fetch_as_task))


@_stage(name="decide")
async def decide_task() -> None:
    await _contained(decide.decide)
    if stage := _work.get().run.stages.get("decide"):
        get_run_logger().info("Decision: %s\n%s", stage["decision"], stage["reasoning"])


@_stage(name="act")
async def act_task() -> None:
    """One task for all actions: a task costs 16 ms of CPU, and a storm has hundreds."""
    await _contained(act.act)


async def _fetch_as_task(engine: Engine, spec: Spec, name: str) -> Sequence[Observation]:
    found: list[Observation] = []
    _found.set(found)
    await _source_task(name, spec.sources[name].block.retries)(name)
    return found


_found: ContextVar[list[Observation]] = ContextVar("found")  # Prefect would walk all of a returned value


@functools.cache
def _source_task(name: str, retries: int) -> Task[[str], Awaitable[None]]:
    async def read(source: str) -> None:
        work = _work.get()
        _found.get().extend(await observe.fetch_once(work.engine, work.spec, source))

    delays = observe.retry_delays(retries) or None
    options = {"retries": retries, "retry_delay_seconds": delays, "retry_condition_fn": _worth_retrying}
    made: Task[[str], Awaitable[None]] = _stage(name=f"read {name}", **options)(read)
    return made


def _worth_retrying(_task: Any, _task_run: Any, state: State[Any]) -> bool:
    return not isinstance(state.data, Permanent)


def _is_news(record: logging.LogRecord) -> bool:
    """Prefect reports a suspension as an error, and logs each task's success beside the task's own state."""
    return not record.getMessage().startswith(("Finished in state Suspended", "Finished in state Completed"))


logging.getLogger("prefect.flow_runs").addFilter(_is_news)
logging.getLogger("prefect.task_runs").addFilter(_is_news)
