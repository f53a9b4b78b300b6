"""What `flows.prefect_internals` needs of Prefect. Run it, and the rest, before admitting another version."""

import ast
import inspect
import pkgutil
import tomllib
from pathlib import Path

import prefect
import pytest
from prefect.input import keyset_from_paused_state
from prefect.states import Suspended

import standwatch
from standwatch.flows import prefect_internals

PACKAGE = Path(standwatch.__file__).parent
ENGINE = "prefect.flow_engine:AsyncFlowRunEngine"
TASK_ENGINE = "prefect.task_engine:AsyncTaskRunEngine"
TASK_STEPS = ("start", "begin_run", "wait_until_ready", "run_context", "transaction_context", "call_task_fn")
DATABASE = "prefect.server.database"
NAMES = {
    f"{ENGINE}.__init__": ("flow", "parameters", "flow_run"),
    f"{ENGINE}.start": (),
    f"{ENGINE}.is_running": (),
    f"{ENGINE}.run_context": (),
    f"{ENGINE}.call_flow_fn": (),
    f"{ENGINE}.state": (),
    f"{ENGINE}.client": (),
    f"{ENGINE}.begin_run": (),
    f"{ENGINE}.setup_run_context": ("client",),
    f"{TASK_ENGINE}.__init__": ("task", "parameters", "task_run"),
    **{f"{TASK_ENGINE}.{name}": () for name in TASK_STEPS},
    f"{TASK_ENGINE}.set_state": ("state", "force"),
    "prefect.settings.sources:_read_dotenv_file": ("path", "encoding"),
    "prefect.tasks:Task.create_local_run": (),
    "prefect.utilities.engine:emit_task_run_state_change_event": (
        "task_run",
        "initial_state",
        "validated_state",
    ),
    "prefect.server.api.background_workers:Worker": ("minimum_check_interval", "scheduling_resolution"),
    f"{ENGINE}.heartbeat_seconds": (),
    f"{ENGINE}.setup_flow_run_suspension_request": (),
    f"{ENGINE}._get_flow_run_suspension_request": (),
    "prefect.events.worker:EventsWorker.drain_all": ("timeout",),
    "prefect.logging.handlers:APILogWorker.drain_all": ("timeout",),
    "prefect.server.api.server:create_app": ("final",),
    f"{DATABASE}.configurations:AioSqliteConfiguration.begin_transaction": ("session", "with_for_update"),
    f"{DATABASE}.configurations:AioSqliteConfiguration.setup_sqlite": ("conn", "record"),
    f"{DATABASE}.dependencies:set_database_config": (),
    f"{DATABASE}.dependencies:provide_database_interface": (),
    f"{DATABASE}.interface:PrefectDBInterface.engine": (),
    f"{DATABASE}.interface:PrefectDBInterface.create_db": (),
    "prefect.server.concurrency.lease_storage.filesystem:ConcurrencyLeaseStorage": (),
}
UNDOCUMENTED = (
    "prefect._",
    "prefect.flow_engine",
    "prefect.task_engine",
    "prefect.utilities.engine",
    "prefect.server",
    "prefect.events.worker",
    "prefect.logging.handlers",
)


@pytest.mark.parametrize("name", NAMES)
def test_prefect_still_has(name):
    found = pkgutil.resolve_name(name)
    assert isinstance(found, property) or set(NAMES[name]) <= set(inspect.signature(found).parameters)


def test_a_forms_answer_is_stored_under_the_key_that_we_read():
    assert keyset_from_paused_state(Suspended(pause_key="gate-7"))[
        "response"
    ] == prefect_internals.answer_key("gate-7")


def test_the_log_lines_that_we_drop_are_still_worded_so():
    for module in ("prefect.flow_engine", "prefect.task_engine"):
        assert "Finished in state {" in inspect.getsource(pkgutil.resolve_name(module))
    assert "Beginning {run_type} run" in inspect.getsource(pkgutil.resolve_name(ENGINE))


def test_only_the_tested_version_is_admitted():
    project = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text())["project"]
    assert f"prefect=={prefect.__version__}" in project["dependencies"]


def test_no_other_module_imports_what_prefect_does_not_document():
    def imports(path):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from (prefix + alias.name for alias in node.names)

    users = {
        path.name for path in PACKAGE.rglob("*.py") if any(n.startswith(UNDOCUMENTED) for n in imports(path))
    }
    assert users == {"prefect_internals.py"}
