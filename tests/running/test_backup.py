import asyncio
import contextlib
import sqlite3

import numpy as np
import pytest
import sqlalchemy as sa

from standwatch.cli import CommandError
from standwatch.cli import backup as commands
from standwatch.engine import act, decide, leases, observe, restoring
from standwatch.people import approvals, controls
from standwatch.store import backup, copying, migrate
from standwatch.store.commits import Commit
from standwatch.store.database import Store
from standwatch.store.memories import StoredMemories
from standwatch.store.runs import LeaseLost
from tests.harness.rig import Rig, states
from tests.harness.specs import agent, alert

DAMAGE = {
    "cut short": lambda content: content[: len(content) // 2],
    "overwritten": lambda content: content[:8192] + b"\xff" * 65536 + content[8192 + 65536 :],
    "text": lambda content: b"not a backup",
    "empty": lambda content: b"",
}


@pytest.fixture(params=["to-sqlite", "to-postgresql"])
async def other(request, tmp_path):
    """A second, empty database."""
    url = f"sqlite:///{tmp_path / 'other.db'}"
    if request.param == "to-postgresql":
        url = request.getfixturevalue("postgres").create_database()
    made = Rig(url, tmp_path)
    yield made
    await made.close()


@pytest.fixture
def file(tmp_path):
    return tmp_path / "standwatch.backup"


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A state folder with a database, as the commands find it."""
    monkeypatch.delenv("DATABASE_URL", raising=False)
    monkeypatch.setenv("STANDWATCH_HOME", str(tmp_path))
    Store(f"sqlite:///{tmp_path / 'standwatch.db'}").close()
    return tmp_path


async def sql(rig, statement):
    def run(tx):
        result = tx.execute(sa.text(statement))
        return result.all() if result.returns_rows else None

    return await rig.store.write(Commit.STATE, run)


async def test_every_table_arrives_in_either_kind_of_database(rig, other, target, file):
    await rig.serve(agent(target))
    done = await rig.run(alert("naïve ☃ 'pod'"))
    await rig.store.write(Commit.STATE, lambda tx: tx.put("state:shop", "when", 1798178400.1234567))
    memories, vector = StoredMemories(rig.store, "shop"), np.array([[0.6, 0.8]], np.float32)
    memory = await memories.put("key", "note", "the checkout leaks memory", None, 1.0, 100)
    await memories.set_vectors("model", [memory], vector)
    await sql(rig, "CREATE TABLE standwatch_of_a_plugin (id integer PRIMARY KEY, note text)")
    await sql(rig, "INSERT INTO standwatch_of_a_plugin VALUES (7, 'kept')")
    await sql(rig, "CREATE TABLE of_a_neighbour (id integer)")

    manifest = backup.write(rig.url, file)
    restoring.restore(other.store, file, by="ana")

    assert file.stat().st_mode & 0o077 == 0
    assert "of_a_neighbour" not in manifest.rows
    assert await other.view(done) == done
    *trail, last = await other.audit()
    assert (trail, last.event, last.actor) == (await rig.audit(), "restored", "ana")
    assert await other.store.read(lambda tx: tx.get("state:shop", "when")) == 1798178400.1234567
    assert await sql(other, "SELECT * FROM standwatch_of_a_plugin") == [(7, "kept")]
    memories = StoredMemories(other.store, "shop")
    assert [each["id"] for each in await memories.matching("leak", 5)] == [memory]
    same_kind = rig.store.postgres == other.store.postgres
    found = await (memories.nearest("model", vector[0], 5) if same_kind else memories.unembedded("model", 5))
    assert [each["id"] for each in found] == [memory]
    await other.serve(agent(target))
    assert states(await other.run(alert("naïve ☃ 'pod'", "new"))) == ["blocked", "applied"]


async def test_nothing_that_was_unfinished_in_the_backup_is_repeated_without_a_person(rig, target, file):
    await rig.serve(agent(target, mode="manual"))
    waiting, approved = await rig.run(alert("waiting")), await rig.run(alert("approved"))
    await rig.serve(agent(target))
    applying = await rig.start(alert("applying"))
    (work,) = await leases.claim_due(rig.engine)
    await approvals.decide(rig.engine, approved["id"], approvals.Decision(True, "ana", True))
    queued = await rig.start(alert("queued"))
    target.answer = lambda call: backup.write(rig.url, file) and 200
    for stage in (observe.observe, decide.decide, act.act):
        await stage(work)
    target.answer = lambda call: 200
    await rig.decide(waiting)
    assert len(target.calls) == 4

    assert restoring.restore(rig.store, file, by="ana", overwrite=True).unfinished == 4
    await rig.wait(1)

    with pytest.raises(LeaseLost):
        await work.write(Commit.UPKEEP, lambda tx: None)
    assert len(target.calls) == 4
    assert states(await rig.view(applying)) == ["unknown"]
    for run in (waiting, approved, queued):
        (action,) = (await rig.view(run))["actions"]
        assert action["state"] == "awaiting_approval"
        assert "it may have been done since" in str(action)
    assert states(await rig.decide(waiting)) == ["applied"]
    assert states(await rig.run(alert("new"))) == ["applied"]


async def test_a_change_that_was_being_verified_is_not_rolled_back_again(rig, target, file):
    undone = {"undo": {"url": f"{target.url}/undo"}, "verify": {"within": "1m", "rollback": True}}
    await rig.serve(agent(target, action=undone))
    run = await rig.run(alert("a"))
    backup.write(rig.url, file)
    assert states(await rig.wait(120, run)) == ["rolled_back"]
    restoring.restore(rig.store, file, by="ana", overwrite=True)
    assert states(await rig.wait(120, run)) == ["unverified"]
    assert len(target.to("/undo")) == 1


async def test_a_database_in_use_is_replaced_only_when_told_and_keeps_its_halt_and_audit_trail(
    rig, target, file
):
    await rig.serve(agent(target))
    backup.write(rig.url, file)
    later = await rig.run(alert("a"))
    await controls.set_halt(rig.engine, None, on=True, by="ana")
    with pytest.raises(backup.BackupError, match=r"not empty.*--force"):
        restoring.restore(rig.store, file, by="ana")
    assert await rig.view(later) == later
    trail = await rig.audit()
    restoring.restore(rig.store, file, by="ana", overwrite=True)
    assert (await rig.audit())[:-1] == trail
    assert await rig.view(later) is None
    assert states(await rig.run(alert("b"))) == ["blocked"]


async def test_a_backup_is_one_moment_however_much_is_being_written(rig, target, file):
    await rig.serve(agent(target))
    await rig.start(alert("first"))
    writing = asyncio.create_task(asyncio.to_thread(backup.write, rig.url, file))
    while not writing.done():
        await rig.start(alert("more"))
    rows = writing.result().rows
    assert rows["standwatch_runs"] == rows["standwatch_readings"] == rows["standwatch_events"] > 0


async def test_an_older_database_is_backed_up_as_it_is_and_upgraded_on_restore(tmp_path, other, file):
    database = sa.create_engine(f"sqlite:///{tmp_path / 'old.db'}")
    with database.begin() as connection:
        migrate.upgrade(connection, "0001")
        connection.exec_driver_sql("INSERT INTO standwatch_marks VALUES ('seen', 1)")
    backup.write(str(database.url), file)
    with database.connect() as connection:
        assert migrate.current(connection) == "0001"
    database.dispose()
    restoring.restore(other.store, file, by="ana", halt=True)
    rows = await other.store.read(lambda tx: copying.counts(tx.connection))
    assert (rows["standwatch_marks"], rows["standwatch_memories"]) == (1, 0)
    assert await other.store.read(lambda tx: tx.get("halt", "*"))


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_refused(home, file, damage):
    commands.backup(file)
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    with pytest.raises(CommandError, match=file.name):
        commands.restore(file, force=True)


def test_the_commands_name_what_is_wrong(home, file, monkeypatch):
    commands.backup(file)
    for path, force, why in (
        (file, False, "exists. To replace it, add --force"),
        (home / "standwatch.db", True, "is the database itself"),
        (home / "missing" / "file", False, "No such file or directory"),
    ):
        with pytest.raises(CommandError, match=why):
            commands.backup(path, force=force)
    with pytest.raises(CommandError, match="was not written by `standwatch backup`"):
        commands.restore(home / "standwatch.db")
    with contextlib.closing(sqlite3.connect(file)) as database, database:
        database.execute(f"UPDATE {migrate.VERSION_TABLE} SET version_num = '9999'")
    with pytest.raises(CommandError, match="newer Standwatch"):
        commands.restore(file)
    monkeypatch.setenv("STANDWATCH_HOME", str(home / "elsewhere"))
    with pytest.raises(CommandError, match="there is no database"):
        commands.backup(file, force=True)
    assert not (home / "elsewhere").exists()
