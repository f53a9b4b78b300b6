"""All that depends on names or behaviour that Prefect does not document.

`tests/flows/test_prefect_internals.py` fails by name when one of them moves, and `pyproject.toml` admits only
the versions that passed it. Each function imports what it needs, so that the server's process does not load
the flow engine, nor ours the server.
"""

import asyncio
import contextlib
import copy
import functools
import inspect
import logging
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from prefect import Flow, Task
    from prefect.client.schemas.objects import FlowRun, State

_QUICK_TASK = 1.0  # seconds


def import_without_dotenv(empty_folder: Path) -> None:
    """Prefect reads the working folder's `.env`, first as it is imported. That may be any program's."""
    with contextlib.chdir(empty_folder):
        from prefect.settings import sources

    sources._read_dotenv_file = lambda path, encoding=None: {}


async def run_flow(flow: "Flow[..., Any]", flow_run: "FlowRun", parameters: dict[str, Any]) -> "State[Any]":
    """Run a flow in this process, for a flow run that is Running already.

    The parameters are not sent to the server, so they may be any objects.
    """
    from prefect.exceptions import Abort, Pause

    engine = _flow_engine()(flow=flow, parameters=parameters, flow_run=flow_run)
    with contextlib.suppress(Pause, Abort):
        async with engine.start():
            while engine.is_running():
                async with engine.run_context():
                    await engine.call_flow_fn()
    state: State[Any] = engine.state
    return state


async def run_task(task: "Task[..., Any]", **parameters: Any) -> None:
    """As calling the task does, but one that ends within a second is reported to the server once, not three times."""
    task_run = await task.create_local_run()
    engine = _task_engine()(task=task, parameters=parameters, task_run=task_run)
    async with engine.start():
        while engine.is_running():
            await engine.wait_until_ready()
            async with engine.run_context(), engine.transaction_context() as transaction:
                await engine.call_task_fn(transaction)
    await engine.result()


@functools.cache
def _flow_engine() -> Any:
    from prefect.flow_engine import AsyncFlowRunEngine

    class Engine(AsyncFlowRunEngine[Any, Any]):
        """Before the body it calls the server for nothing, and starts no thread for suspension or heartbeats."""

        def _client_without(self, call: str) -> Any:
            async def known(*_: Any, **__: Any) -> Any:
                return self.flow_run

            setattr(client := copy.copy(self._client), call, known)
            return client

        @property
        def client(self) -> Any:
            return self._client_without("update_flow_run")

        def setup_run_context(self, client: Any = None) -> Any:
            return super().setup_run_context(self._client_without("read_flow_run"))

        async def begin_run(self) -> Any:
            return self.state

        @contextlib.contextmanager
        def setup_flow_run_suspension_request(self) -> Iterator[Any]:
            yield self._get_flow_run_suspension_request()

        @property
        def heartbeat_seconds(self) -> None:
            return None

    return Engine


@functools.cache
def _task_engine() -> Any:
    from prefect.context import FlowRunContext
    from prefect.states import Running
    from prefect.task_engine import AsyncTaskRunEngine
    from prefect.utilities.engine import emit_task_run_state_change_event

    class Engine(AsyncTaskRunEngine[Any, Any]):
        _report_running: asyncio.TimerHandle | None = None

        async def begin_run(self) -> None:
            context: Any = FlowRunContext.get()
            run: Any = self.task_run
            state: Any = Running()
            pending = run.state
            run.state, run.state_id, run.state_type, run.state_name = state, state.id, state.type, state.name
            run.start_time, run.run_count = state.timestamp, 1
            run.flow_run_run_count = context.flow_run.run_count
            self._report_running = asyncio.get_running_loop().call_later(
                _QUICK_TASK, emit_task_run_state_change_event, run, pending, state
            )

        async def set_state(self, state: Any, force: bool = False) -> Any:
            if self._report_running:
                self._report_running.cancel()
            return await super().set_state(state, force)

    return Engine


def answer_key(gate: str) -> str:
    """The flow run input in which Prefect stores what was entered in a suspended run's form."""
    return f"suspended-{gate}-response"


def drop_routine_logs() -> None:
    """Prefect reports a suspension as an error, and logs each start and success beside the run's own states."""

    def is_news(record: logging.LogRecord) -> bool:
        return not record.getMessage().startswith(
            ("Finished in state Suspended", "Finished in state Completed", "Beginning flow run")
        )

    for name in ("prefect.flow_runs", "prefect.task_runs"):
        logging.getLogger(name).addFilter(is_news)


async def send_last_logs() -> None:
    """Prefect would do this at exit, when its server has gone."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    for worker in (APILogWorker, EventsWorker):
        if inspect.isawaitable(draining := worker.drain_all(timeout=1.5)):
            await draining


def tune_sqlite(url: str) -> None:
    """For the server, before it opens its database."""
    from prefect.server.database.configurations import AioSqliteConfiguration
    from prefect.server.database.dependencies import set_database_config

    class Sqlite(AioSqliteConfiguration):
        def begin_transaction(self, session: Any, with_for_update: bool = False) -> Any:
            """A deferred transaction that meets a writer fails at once, and the client then backs off for 2 s."""
            return super().begin_transaction(session, with_for_update=True)

        def setup_sqlite(self, conn: Any, record: Any) -> None:
            """Prefect gives each connection 80 MB of cache, so its memory would grow with its file."""
            super().setup_sqlite(conn, record)
            cursor = conn.cursor()
            cursor.execute("PRAGMA cache_size = -512")
            cursor.close()

    set_database_config(Sqlite(connection_url=url))


async def migrate_server_database() -> None:
    """On the serving engine, SQLAlchemy's statement cache would hold 30 MB of reflected tables."""
    from prefect.server.database.dependencies import provide_database_interface

    database = provide_database_interface()
    (await database.engine()).update_execution_options(compiled_cache=None)  # each loop has its own engine
    await database.create_db()


def server_app() -> Any:
    """Its queue of background tasks, which nothing here waits on, is looked at every 2 s and not 8 times a second."""
    from prefect.server.api import background_workers
    from prefect.server.api.server import create_app

    pauses = dict.fromkeys(["minimum_check_interval", "scheduling_resolution"], timedelta(seconds=2))
    workers: Any = background_workers
    workers.Worker = functools.partial(workers.Worker, **pauses)
    return create_app(final=True)
