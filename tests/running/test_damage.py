"""Damaged, deleted and empty databases."""

import contextlib
import shutil
import sqlite3

import pytest

from standwatch.store.commits import Commit
from standwatch.store.database import Store, StoreUnavailable
from tests.harness.specs import agent, alert, telling, told
from tests.servers.process import wait_until


def damage(path, table):
    """Overwrites the table's first page."""
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        (size,) = database.execute("PRAGMA page_size").fetchone()
        (page,) = database.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [table]).fetchone()
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)


def unhealthy(served):
    def cause():
        reply = served.get("/health")
        return reply.status_code == 503 and reply.json()["detail"]

    return wait_until(cause, "/health to fail")


def test_health_names_a_state_file_that_is_damaged_or_deleted_and_an_empty_one_is_reported(serve, target):
    served = serve(agent(target, **telling(target)))
    state = served.home / "standwatch.db"
    assert served.stop() == 0
    assert "empty" not in served.log
    damage(state, "standwatch_proposals")
    served.start().signal(alert("a"))
    assert "the database is damaged" in unhealthy(served)

    served.kill()
    for each in served.home.glob("standwatch.db*"):
        each.unlink()
    state.touch()
    served.start()
    assert "was an empty file" in served.log
    assert "restore a backup" in wait_until(lambda: told(target, "the state file was empty"), "a message")[0]

    state.unlink()
    assert "was deleted or replaced" in unhealthy(served)
    assert served.post("/agent/signals", json=alert("b")).status_code == 503


def test_a_damaged_prefect_database_is_replaced_and_a_run_that_waits_gets_a_new_form(serve, target):
    served = serve(agent(target, mode="manual"), embedded=True)
    before = served.wait(served.run(alert("a")), "awaiting_approval")
    assert served.stop() == 0
    damage(served.home / "prefect" / "prefect.db", "flow_run_state")
    served.start().signal(alert("b"))

    def suspended_again():
        flow_run = served.status(before["id"])["flow_run_id"]
        found = flow_run != before["flow_run_id"] and served.prefect("GET", f"/flow_runs/{flow_run}").json()
        return found and found["state_name"] == "Suspended"

    wait_until(suspended_again, "a new flow run", timeout=180, every=0.5)
    assert (served.home / "prefect" / "damaged.db").exists()
    assert "Prefect's database was damaged" in served.log
    for run in served.runs():
        assert served.approve(run["id"])["status"] == "completed"
    assert sorted(call.body["pod"] for call in target.calls) == ["a", "b"]
    assert served.get("/health").status_code == 200


def test_health_fails_while_someone_elses_prefect_answers_and_starts_no_run(serve, target, shared_prefect):
    def change(statement):
        path = shared_prefect.empty_database.parent / "prefect" / "prefect.db"
        with contextlib.closing(sqlite3.connect(path, timeout=60)) as database:
            database.execute(statement)

    served = serve(agent(target))
    change("CREATE TRIGGER refuse BEFORE INSERT ON flow_run BEGIN SELECT RAISE(FAIL, 'no'); END")
    try:
        (run_id,) = served.signal(alert("a"))["run_ids"]
        assert "lets no run start" in unhealthy(served)
    finally:
        change("DROP TRIGGER refuse")
    assert served.wait(run_id)["status"] == "completed"
    wait_until(lambda: served.get("/health").status_code == 200, "/health to recover")


async def test_a_deleted_log_is_noticed_and_what_it_held_is_saved(tmp_path):
    store = Store(f"sqlite:///{tmp_path}/a.db")
    await store.write(Commit.CONTROL, lambda tx: tx.put("halt", "*", "on"))
    (tmp_path / "a.db-wal").unlink()
    with pytest.raises(StoreUnavailable, match=r"a\.db-wal was deleted"):
        await store.write(Commit.CONTROL, lambda tx: tx.put("halt", "*", None))
    shutil.copyfile(tmp_path / "a.db", tmp_path / "after-a-kill.db")
    store.close()
    restarted = Store(f"sqlite:///{tmp_path}/after-a-kill.db")
    assert await restarted.read(lambda tx: tx.get("halt", "*")) == "on"
    restarted.close()
