"""Acquires ready runs and executes them, on an event loop of its own.

Prefect's engine makes blocking calls, and on the main thread it installs a SIGTERM handler that
crashes every run. Its own thread keeps both away from the API.
"""

import asyncio
import contextlib
import time
import uuid

import httpx
import structlog
from prefect.client.orchestration import PrefectClient
from prefect.context import AsyncClientContext
from prefect.exceptions import ObjectNotFound

from standwatch.engine import leases
from standwatch.engine.engine import Engine
from standwatch.engine.loops import Wakeup, forever
from standwatch.engine.work import Work
from standwatch.flows import deployments, in_process, prefect_internals
from standwatch.flows.poller import Poller
from standwatch.plugin import describe
from standwatch.spec.spec import Spec
from standwatch.store import runs
from standwatch.store.commits import Commit
from standwatch.store.database import StoreUnavailable
from standwatch.store.runs import LeaseLost

log = structlog.get_logger()
_CYCLES_STARTING, _START_TAKES = 3, 1.0
"""Many agents' schedules fire at the same moment. Only so many cycles are in their first second at once, or a
signal's run would queue behind them all, here and in Prefect's server."""


class Executor:
    STARTING = "Prefect is starting"

    def __init__(
        self, engine: Engine, wakeup: Wakeup, *, work_pool: str | None, one_run: bool = False
    ) -> None:
        self.problem: str | None = self.STARTING
        """Why no run can execute now."""
        self.only: str | None = None
        """With `one_run`, the run to execute. Schedules and other runs are left alone."""
        self._engine, self._wakeup, self._work_pool, self._one_run = engine, wakeup, work_pool, one_run
        self._deployments: dict[str, uuid.UUID] = {}
        self._registered: dict[str, str] = {}
        self._passes: dict[str, asyncio.Task[None]] = {}
        self._refusals = 0, 0.0, ""
        """How many came in a row, and the time and text of the last."""
        self._cycles: dict[str, float] = {}
        """When each pass of a new scheduled cycle began."""

    @property
    def refusal(self) -> str | None:
        """Why Prefect, although it answers, has lately let no run start."""
        count, latest, reason = self._refusals
        return reason if count >= 3 and time.monotonic() - latest < 90 else None

    async def run(self) -> None:
        async with AsyncClientContext.get_or_create() as context:
            client = context.client
            poller = Poller(self._engine, client, executes=self._work_pool is None)
            try:
                async with asyncio.TaskGroup() as group:
                    group.create_task(forever("watching Prefect", lambda: self._watch(client, poller)))
                    group.create_task(forever("dispatch", lambda: self._dispatch(client)))
            finally:
                for task in self._passes.values():
                    task.cancel()
                if self._passes:
                    await asyncio.wait(self._passes.values(), timeout=3)
                await prefect_internals.send_last_logs()

    async def drain(self, seconds: float) -> None:
        """Start nothing more, and wait for the changes that are under way."""
        self._engine.draining = True
        await asyncio.sleep(0.05)  # for a claim that is being committed
        if self._passes:
            await asyncio.wait(list(self._passes.values()), timeout=seconds)

    def prefect_stopped(self) -> None:
        """Called from another thread. It may come back with an empty database."""
        self._registered = {}
        self.problem = "Prefect stopped, and is starting again"

    async def _watch(self, client: PrefectClient, poller: Poller) -> None:
        pause, known = 0.25, self.problem
        try:
            async with asyncio.timeout(60 if self.problem else 15):
                for name, spec in self._engine.agents.items():
                    if self._registered.get(name) != spec.version:
                        await self._register(client, spec)
                if not (self._one_run or self._engine.draining):
                    pause = await poller.look(self._deployments)
        except StoreUnavailable:
            pause = 1
        except Exception as error:
            problem = f"Prefect at {client.api_url} cannot be used: {describe(error)}"
            if problem != self.problem:
                log.warning("runs wait for Prefect; signals are still accepted", error=problem)
            self.problem, pause = problem, 1
            self._registered.clear()  # it may come back with an empty database
        else:
            if known and self.problem is known:  # this round says nothing about a stop that came during it
                self.problem = None
                self._wakeup.set()
        await asyncio.sleep(pause)

    async def _register(self, client: PrefectClient, spec: Spec) -> None:
        known = await deployments.find(client, spec)
        if known is None:  # nor are the flow runs there, of any runs that wait
            await self._engine.store.write(
                Commit.RECOVER, lambda tx: runs.wake_waiting(tx, spec.name), spec.name
            )
        self._deployments[spec.name] = await deployments.register(
            client, spec, known, work_pool=self._work_pool, scheduled=not self._one_run
        )
        self._registered[spec.name] = spec.version

    async def _dispatch(self, client: PrefectClient) -> None:
        await self._wakeup.wait(5)
        engine = self._engine
        if self.problem or engine.draining or (self._one_run and self.only is None):
            return
        now = time.monotonic()
        starting = sum(began > now - _START_TAKES for began in self._cycles.values())
        busy, room = set(self._passes), _CYCLES_STARTING - starting
        for work in await leases.claim_due(engine, busy=busy, only=self.only, cycles=room):
            self._passes[work.run.id] = asyncio.create_task(self._execute(client, work))
            if work.run.trigger == "schedule" and not work.run.released:
                self._cycles[work.run.id] = now

    async def _execute(self, client: PrefectClient, work: Work) -> None:
        run = work.run
        try:
            async with leases.keeping(work):
                carry_out = in_process.execute if self._work_pool is None else in_process.hand_to_pool
                await carry_out(client, self._deployments[run.agent], work)
            self._refusals = 0, 0.0, ""
        except LeaseLost:
            log.warning("another executor took the run over", agent=run.agent, run_id=run.id)
        except Exception as error:
            log.warning("the run will be retried", agent=run.agent, run_id=run.id, error=describe(error))
            if isinstance(error, ObjectNotFound):
                self._registered.clear()
            if isinstance(error, httpx.HTTPError):
                reason = f"Prefect at {client.api_url} lets no run start: {describe(error)}"
                self._refusals = self._refusals[0] + 1, time.monotonic(), reason
            with contextlib.suppress(LeaseLost):
                await leases.retry_later(work, error)
        finally:
            del self._passes[run.id]
            self._cycles.pop(run.id, None)
            self._wakeup.set()
