"""Data that the release of schema 0004 stored opens whole, and its open work goes on. See 0004/make.py."""

import gzip
import json
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from standwatch.chat import transcripts
from standwatch.engine import restoring
from standwatch.people import controls
from standwatch.rehearsal import backtest
from standwatch.spec import loader
from standwatch.store import migrate, proposals, tables
from standwatch.store.commits import Commit
from standwatch.store.database import connect
from standwatch.store.ledger import StoredLedger
from standwatch.store.memories import StoredMemories
from tests.harness.rig import states
from tests.harness.specs import alert

DATA = Path(__file__).with_name("0004")
ADDED = (
    "approve_by",
    "target_name",
    "output",
    "runbook",
    "can_retry",
    "retry_of",
    "retried_in",
    "code",
    "proposal_id",
    "incident_id",
    "proposer",
    "kept_by",
    "sent_at",
    "sender",
    "left_in_place",
    "continued_in",
    "outcome",
)


def content(name):
    return gzip.decompress((DATA / f"{name}.gz").read_bytes())


@pytest.fixture
def migrated():
    return False


@pytest.fixture
def old(database_url):
    """Fills the database as the release left it. Gives what the release showed of it."""
    if database_url.startswith("sqlite"):
        Path(database_url.removeprefix("sqlite:///")).write_bytes(content("sqlite.db"))
        return json.loads(content("sqlite.json"))
    with psycopg.connect(database_url) as connection:
        connection.execute(content("postgresql.sql"))
    return json.loads(content("postgresql.json"))


@pytest.fixture
def effects(tmp_path, monkeypatch):
    (file := tmp_path / "effects").touch()
    monkeypatch.setenv("EFFECTS", str(file))
    return lambda: sorted(file.read_text().splitlines())


async def go_on_from(rig, shown):
    rig.now = shown["now"]
    await rig.serve(DATA / "agentspec.yaml")


async def by_key(rig):
    """The latest actions for each key."""
    found = {}
    for action in await rig.actions():
        same = found.get(action["key"], [action])[0]["proposal_id"] == action["proposal_id"]
        found[action["key"]] = [*found.get(action["key"], []), action] if same else [action]
    return found


async def ends(rig):
    return {key: [each["state"] for each in found] for key, found in (await by_key(rig)).items()}


def without_additions(run):
    def strip(shown):
        return {key: value for key, value in shown.items() if key not in ADDED}

    return strip(run) | {"actions": list(map(strip, run["actions"]))}


async def assert_chat_and_memories(rig, shown):
    entries = await rig.store.read(lambda tx: transcripts.after(tx, "chat-1", 0))
    assert [{k: v for k, v in each.items() if k != "turn"} for each in entries] == shown[
        "chat"
    ]  # an addition
    memories = StoredMemories(rig.store, "shop")
    assert await memories.recent(10) == shown["memories"]
    assert [each["text"] for each in await memories.matching("leak", 5)] == ["the checkout leaks memory"]
    assert (await rig.store.read(lambda tx: StoredLedger(tx, "billing").halt())).reason == "month end"


async def test_a_released_database_shows_all_that_it_showed(old, rig):
    rig.now = old["now"]
    for action in (each for run in old["runs"] for each in run["actions"] if each["key"] == "list-resolved"):
        action["reason"] = "the problem has gone, so this needs nobody unless it comes back"
    assert [without_additions(await rig.view(run)) for run in old["runs"]] == old["runs"]
    trail = [dict(vars(each)) for each in await rig.audit()]
    targets = {each["id"]: each["target"] for run in old["runs"] for each in run["actions"]}
    assert trail == [each | {"target": targets.get(each["action_id"]), "diff": None} for each in old["audit"]]
    await assert_chat_and_memories(rig, old)
    logs = await rig.store.read(
        lambda tx: tx.execute(sa.text("SELECT actions FROM agent_logs")).scalars().all()
    )
    logged = [json.loads(each) if isinstance(each, str) else each for each in logs]
    assert [[each["state"] for each in run] for run in logged] == [states(run) for run in old["runs"]]


async def test_a_released_database_is_searched_and_counted_as_if_this_version_had_written_it(old, rig):
    def write_again(tx):
        actions, stored = (tx.execute(each.select()).all() for each in (tables.ACTIONS, tables.PROPOSALS))
        found = proposals.among(tx, [row.id for row in stored])
        texts = {row.id: (row.sender, row.searched) for row in actions}
        sums = {row.id: (row.rule, row.tried, row.verified_after) for row in stored}
        tx.execute(tables.ACTIONS.delete())
        tx.execute(tables.PROPOSALS.delete())
        proposals.add(tx, found)
        return texts, sums

    migrated, written = [await rig.store.write(Commit.UPKEEP, write_again) for _ in range(2)]
    assert migrated == written
    assert {tried for _, tried, _ in migrated[1].values()} == {None, "alone", "asked"}


async def test_a_released_database_gets_codes_proposals_and_problems(old, rig):
    found = await by_key(rig)
    assert {key: steps[0]["code"] for key, steps in found.items() if steps[0]["code"]} == {
        "plain-done": "cooldown",
        "list-rejected": "by_person",
        "list-waiting": "approval_required",
        "list-resolved": "problem_gone",
        "slow": "no_answer",
        "slow-undo": "no_answer",
        "checked-undone": "problem_remains",
        "checked-undo-due": "problem_remains",
    }
    rejected = await rig.store.read(lambda tx: proposals.get(tx, found["list-rejected"][0]["proposal_id"]))
    assert (rejected.outcome, len(rejected.steps)) == ("rejected", 2)
    assert [(each["by"], each["approve"], each["reason"]) for each in rejected.decisions] == [
        ("first", False, "not now")
    ]
    closed = sa.select(tables.PROBLEMS.c.key).where(tables.PROBLEMS.c.status != "open")
    assert await rig.store.read(lambda tx: tx.execute(closed).scalars().all()) == ["list-resolved"]


async def test_the_open_work_of_a_released_database_goes_on(old, rig, effects):
    await go_on_from(rig, old)
    await rig.submit(alert("checked-helps", status="resolved"))
    await rig.wait(121)
    found = await by_key(rig)
    await rig.decide({"id": found["list-waiting"][0]["run_id"]}, by="second")
    for person in ("first", "second"):
        await rig.decide({"id": found["list-resolved"][0]["run_id"]}, by=person)
    assert states(await rig.run(alert("slow", "plain-done"))) == ["blocked", "applied"]
    for key in ("slow", "slow-undo"):
        await controls.settle(rig.engine, found[key][0]["id"], landed=True, by="first")
    await rig.settle()

    assert effects() == [
        "ask list-waiting",
        "fix list-waiting",
        "fix plain-done",
        "fix plain-held",
        "fix plain-queued",
        "undo checked-fails",
        "undo checked-undo-due",
    ]
    ended = await ends(rig)
    assert (ended["checked-helps"], ended["list-resolved"]) == (["verified"], ["stale", "skipped"])
    assert ended["checked-fails"] == ended["checked-undo-due"] == ended["slow-undo"] == ["rolled_back"]
    assert all([(await rig.view(run))["finished"] for run in old["runs"]])


async def test_a_released_backup_is_restored_and_asks_before_it_goes_on(rig, tmp_path, effects):
    (file := tmp_path / "backup").write_bytes(content("backup"))
    shown = json.loads(content("sqlite.json"))
    rig.now = shown["now"]
    restoring.restore(rig.store, file, by="first")
    await go_on_from(rig, shown)
    await rig.settle()

    done = [run for run in shown["runs"] if run["finished"]]
    assert [without_additions(await rig.view(run)) for run in done] == done
    await assert_chat_and_memories(rig, shown)
    ended = await ends(rig)
    assert (ended["checked-fails"], ended["checked-undo-due"], effects()) == (["unverified"], ["unknown"], [])
    assert ended["plain-held"] == ended["plain-queued"] == ["awaiting_approval"]
    waiting = {"id": (await by_key(rig))["list-waiting"][0]["run_id"]}
    assert states(await rig.decide(waiting, by="second")) == ["awaiting_approval"] * 2
    assert states(await rig.decide(waiting, by="first")) == ["applied"] * 2
    assert effects() == ["ask list-waiting", "fix list-waiting"]


def test_a_backtest_reads_a_released_database_without_changing_it(old, database_url):
    report = backtest.from_store(loader.load(DATA / "agentspec.yaml"), database_url, 0)
    assert (report.total("unchanged"), report.total("blocked"), report.listed("added", "removed")) == (
        15,
        1,
        [],
    )
    database = connect(database_url)
    with database.connect() as connection:
        assert migrate.current(connection) == "0004"
    database.dispose()


async def test_the_migrations_give_the_declared_tables(old, rig):
    def differences(tx):
        declared = {"include_name": lambda name, kind, _: kind != "table" or name in tables.metadata.tables}
        return compare_metadata(MigrationContext.configure(tx.connection, opts=declared), tables.metadata)

    assert [each for each in await rig.store.read(differences) if not isinstance(each, list)] == []
