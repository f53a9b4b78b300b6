"""The flow: observe → decide → act.

All state is in the store. The body runs again after every suspension and crash, perhaps on another host,
and each stage does nothing when its output is stored. Prefect's server is given ids only: it evaluates
templates in parameters, and shows them to anyone who can open its UI.
"""

import functools
from collections.abc import Awaitable, Callable
from typing import Any, ParamSpec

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
from standwatch.flows import gate, prefect_internals
from standwatch.flows.prefect_internals import run_task
from standwatch.model import Json, Reading, RunStatus
from standwatch.plugin import Permanent, describe
from standwatch.policy.states import FINISHED_RUN
from standwatch.spec import secrets
from standwatch.spec.spec import Spec
from standwatch.store.database import StoreUnavailable
from standwatch.store.runs import LeaseLost

P = ParamSpec("P")
FLOW_NAME = "standwatch"
log = structlog.get_logger()
_stage = functools.partial(task, cache_policy=NO_CACHE, persist_result=False)
prefect_internals.drop_routine_logs()


class Pass:
    """One execution of the body. Whoever holds the lease then releases it, with what the body `reached`."""

    def __init__(self, work: Work) -> None:
        self.work = work
        self.reached: Outlook | None = None


def as_flow(function: Callable[P, Awaitable[State[Any]]]) -> Flow[P, Any]:
    # No result is kept. But with no storage named, each run makes a blocking call to ask the server for one.
    storage: Any = get_current_settings().results.local_storage_path
    return flow(name=FLOW_NAME, persist_result=False, result_storage=storage, validate_parameters=False)(
        function
    )


async def body(held: Pass) -> State[Any]:
    """Observe, decide and act."""
    work = held.work
    notice = await gate.collect(work)
    if "observe" not in work.run.stages:
        await run_task(observe_task, work=work)
    if "decide" not in work.run.stages:
        await run_task(decide_task, work=work)
    await run_task(act_task, work=work)
    reached = await leases.look_ahead(work)
    if reached.status not in FINISHED_RUN:
        await gate.suspend(work, reached, notice, on_suspended=lambda: setattr(held, "reached", reached))
    held.reached = reached
    return final_state(reached)


def final_state(reached: Outlook) -> State[Any]:
    kind = {RunStatus.COMPLETED: Completed, RunStatus.FAILED: Failed, RunStatus.CANCELLED: Cancelled}
    return kind[reached.status](message=reached.result)


@_stage(name="observe")
async def observe_task(work: Work) -> None:
    await _contained(work, observe.observe(work, _fetch_as_task))


@_stage(name="decide")
async def decide_task(work: Work) -> None:
    await _contained(work, decide.decide(work))
    if (stage := work.run.stages.get("decide")) and stage["reasoning"] != decide.NO_MATCH:
        get_run_logger().info("Decision: %s\n%s", stage["decision"], stage["reasoning"])


@_stage(name="act")
async def act_task(work: Work) -> None:
    """One task for all actions: a task costs 16 ms of CPU, and a storm has hundreds."""
    await _contained(work, act.act(work))


async def _contained(work: Work, stage: Awaitable[None]) -> None:
    """The executor retries after an outage. Any other error would only happen again, so it fails the run."""
    try:
        await stage
    except (StoreUnavailable, LeaseLost):
        raise
    except Exception as error:
        log.exception("a stage failed", agent=work.run.agent, run_id=work.run.id)
        await leases.abandon(work, secrets.mask(f"internal error: {describe(error)}"))


async def _fetch_as_task(engine: Engine, spec: Spec, name: str, cursor: Json) -> Reading:
    """The task does not return the reading, because Prefect would walk through every observation."""
    found: list[Reading] = []

    async def fetch() -> None:
        found.append(await observe.fetch_once(engine, spec, name, cursor))

    await run_task(_source_task(name, spec.sources[name].block.retries), fetch=fetch)
    return found[0]


@functools.lru_cache(maxsize=1024)
def _source_task(name: str, retries: int) -> Task[[Callable[[], Awaitable[None]]], Awaitable[None]]:
    async def read(fetch: Callable[[], Awaitable[None]]) -> None:
        await fetch()

    delays = [observe.retry_delay(failures) for failures in range(1, retries + 1)] or None
    options = {"retries": retries, "retry_delay_seconds": delays, "retry_condition_fn": _worth_retrying}
    return _stage(name=f"read {name}", **options)(read)  # type: ignore[no-any-return]


def _worth_retrying(_task: Any, _task_run: Any, state: State[Any]) -> bool:
    return not isinstance(state.data, Permanent)
