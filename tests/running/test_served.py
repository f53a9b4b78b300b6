"""What befalls a process that runs for months: a full disk, a newer database, a backup, retention."""

import contextlib
import errno
import itertools
import os
import resource
import sqlite3
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from standwatch.store import copying, migrate
from standwatch.store.database import Store
from tests.harness.served import cli, write_spec
from tests.harness.specs import agent, alert
from tests.servers.process import wait_until


@pytest.fixture
def disk(tmp_path):
    """A small file system of its own, where this user may mount one."""
    folder = tmp_path / "disk"
    folder.mkdir()
    with contextlib.suppress(FileNotFoundError):
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", folder], capture_output=True)
    yield folder
    if folder.is_mount():
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextlib.contextmanager
def full(disk, served):
    if disk.is_mount():
        with (disk / "filler").open("wb", buffering=0) as filler, pytest.raises(OSError) as refused:
            while True:
                filler.write(bytes(4096))
        assert refused.value.errno == errno.ENOSPC
        yield
        os.remove(disk / "filler")
    else:
        process = psutil.Process(served.process.pid)
        before = process.rlimit(resource.RLIMIT_FSIZE)
        process.rlimit(resource.RLIMIT_FSIZE, ((disk / "standwatch.db-wal").stat().st_size, before[1]))
        yield
        process.rlimit(resource.RLIMIT_FSIZE, before)


def pods(target):
    return Counter(call.body["pod"] for call in target.calls)


def test_a_full_disk_refuses_signals_clearly_and_recovers(disk, serve, target):
    served = serve(agent(target), env={"STANDWATCH_HOME": disk, "STANDWATCH_LEASE": "2s"})
    before = served.wait(served.run(alert("before")))
    accepted = ["before"]
    with full(disk, served):
        for pod in map(str, range(2000)):
            if (reply := served.post("/agent/signals", json=alert(pod))).status_code != 200:
                break
            accepted.append(pod)
        assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")
        assert ("disk is full" if disk.is_mount() else "disk I/O error") in reply.json()["detail"]
        wait_until(lambda: served.get("/health/intake").status_code == 503, "the probe to fail")
        assert served.status(before["id"]) == before
    assert served.signal(alert(pod))["accepted"] == 1  # the refused one was not taken for seen
    target.wait_for(len(accepted) + 1)
    wait_until(lambda: {run["status"] for run in served.runs()} == {"completed"}, "every run to complete")
    assert pods(target) == Counter([*accepted, pod])
    with contextlib.closing(sqlite3.connect(disk / "standwatch.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_start_on_a_full_disk_says_so_in_one_line(disk, target, tmp_path):
    spec = write_spec(agent(target), tmp_path / "agentspec.yaml")
    if disk.is_mount():
        with full(disk, None):
            done = cli("run", spec, env={"STANDWATCH_HOME": disk})
    else:
        (disk / "prefect").mkdir()
        (disk / "prefect" / "address.json").symlink_to("/dev/full")
        done = cli("run", spec, env={"STANDWATCH_HOME": disk})
    (line,) = done.stderr.splitlines()
    assert (done.returncode, "No space left on device" in line) == (1, True)


def test_a_newer_database_is_refused_and_left_as_it_was(database_url, target, tmp_path):
    store = Store(database_url)
    with store.database.begin() as connection:
        connection.exec_driver_sql(f"UPDATE {migrate.VERSION_TABLE} SET version_num = '9999'")
    env = {"DATABASE_URL": database_url, "PREFECT_API_URL": f"{target.url}/api"}
    spec = write_spec(agent(target), tmp_path / "agentspec.yaml")
    for command in (["serve", spec, "--port", "0"], ["backup", tmp_path / "backup"]):
        refused = cli(*command, env=env)
        assert refused.returncode == 1
        assert "newer Standwatch" in refused.stderr and "Traceback" not in refused.stderr
    with store.database.connect() as connection:
        assert migrate.current(connection) == "9999"
        assert not any(copying.counts(connection).values())
    store.close()


def test_a_backup_under_load_restores_beside_a_new_prefect_server(serve, target, database_url, tmp_path):
    spec = agent(target, action={"approval": {"when": 'labels.pod.startsWith("gated")'}})
    old, file = serve(spec, env={"DATABASE_URL": database_url}), tmp_path / "backup"
    by_api, by_form = (old.wait(old.run(alert(f"gated-{n}")), "awaiting_approval")["id"] for n in range(2))
    with ThreadPoolExecutor() as pool:
        backing_up, numbers = pool.submit(cli, "backup", file, env=old.env), itertools.count()
        while not backing_up.done():
            old.signal(alert(f"load-{next(numbers)}"))
    assert backing_up.result().returncode == 0, backing_up.result().stderr
    old.kill()
    before = pods(target)

    home = {"STANDWATCH_HOME": tmp_path / "new"}
    restored = cli("restore", file, env=home)
    assert "Unfinished runs" in restored.stdout, restored.stderr
    new = serve(spec, env=home, embedded=True)

    assert new.approve(by_api)["status"] == "completed"

    def resumed():
        path = f"/flow_runs/{new.status(by_form)['flow_run_id']}/resume"
        reply = new.prefect("POST", path, {"run_input": {"decision": "approve"}})
        return reply.is_success and reply.json()["status"] == "ACCEPT"

    wait_until(resumed, "Prefect's form to take the answer", every=0.3)
    assert new.wait(by_form)["status"] == "completed"
    wait_until(
        lambda: not {"queued", "running"} & {run["status"] for run in new.runs()}, "the rest to settle"
    )
    assert pods(target) - before == {"gated-0": 1, "gated-1": 1}


def test_retention_runs_by_itself_here_and_in_prefect_and_spares_what_waits(serve, target):
    env = {"STANDWATCH_RETENTION": "2s", "PREFECT_SERVER_SERVICES_DB_VACUUM_LOOP_SECONDS": 2}
    served = serve(agent(target, mode="manual"), env=env, embedded=True)
    waiting, idle = served.run(alert("a")), served.run({"signal": "matches nothing"})
    wait_until(lambda: served.get(f"/agent/status/{idle}").status_code == 404, "the run to be deleted")

    flow = served.prefect("GET", "/flows/name/standwatch").json()["id"]

    def ended(days_ago):
        state = {"type": "COMPLETED"}
        made = served.prefect("POST", "/flow_runs/", {"flow_id": flow, "state": state}).json()["id"]
        with (
            contextlib.closing(
                sqlite3.connect(served.home / "prefect" / "prefect.db", timeout=60)
            ) as database,
            database,
        ):
            database.execute(
                "UPDATE flow_run SET end_time = datetime('now', ?) WHERE id = ?", [f"-{days_ago} days", made]
            )
        return f"/flow_runs/{made}"

    recent, old = ended(2), ended(4)
    wait_until(
        lambda: served.prefect("GET", old).status_code == 404, "Prefect to delete a flow run", every=0.5
    )
    assert served.prefect("GET", recent).is_success
    assert served.approve(waiting)["status"] == "completed"
