"""All that depends on names or behaviour that Prefect does not document.

`tests/flows/test_prefect_internals.py` fails by name when one of them moves, and `pyproject.toml` admits only
the versions that passed it. Each function imports what it needs, so that the server's process does not load
the flow engine, nor ours the server.
"""

import contextlib
import functools
import inspect
import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from prefect import Flow
    from prefect.client.schemas.objects import FlowRun, State


async def run_flow(flow: "Flow[..., Any]", flow_run: "FlowRun", parameters: dict[str, Any]) -> "State[Any]":
    """Run a flow in this process. The parameters are not sent to the server, so they may be any objects."""
    from prefect.exceptions import Abort, Pause

    engine = _engine_class()(flow=flow, parameters=parameters, flow_run=flow_run)
    with contextlib.suppress(Pause, Abort):
        async with engine.start():
            while engine.is_running():
                async with engine.run_context():
                    await engine.call_flow_fn()
    state: State[Any] = engine.state
    return state


@functools.cache
def _engine_class() -> Any:
    from prefect.flow_engine import AsyncFlowRunEngine

    class Engine(AsyncFlowRunEngine[Any, Any]):
        """Without a thread and a socket for each run to watch for suspension, nor a thread for heartbeats."""

        @contextlib.contextmanager
        def setup_flow_run_suspension_request(self) -> Iterator[Any]:
            yield self._get_flow_run_suspension_request()

        @property
        def heartbeat_seconds(self) -> None:
            return None

    return Engine


def answer_key(gate: str) -> str:
    """The flow run input in which Prefect stores what was entered in a suspended run's form."""
    return f"suspended-{gate}-response"


def drop_routine_logs() -> None:
    """Prefect reports a suspension as an error, and logs each task's success beside the task's own state."""

    def is_news(record: logging.LogRecord) -> bool:
        return not record.getMessage().startswith(
            ("Finished in state Suspended", "Finished in state Completed")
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
    from prefect.server.api.server import create_app

    return create_app(final=True)
