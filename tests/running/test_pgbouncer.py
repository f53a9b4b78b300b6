"""The store and the source `sql` behind a real PgBouncer in transaction mode."""

import pytest

from standwatch.rehearsal import backtest
from standwatch.store import backup, migrate
from standwatch.store.database import connect
from tests.harness.rig import states
from tests.harness.specs import agent

CYCLES = 25


@pytest.fixture
def database_url(pgbouncer_url):
    """It has the first schema, so the rig's store has to migrate it."""
    database = connect(pgbouncer_url)
    with database.begin() as connection:
        migrate.upgrade(connection, "0001")
    database.dispose()
    return pgbouncer_url


async def test_a_migration_cycles_a_backup_and_a_backtest_need_no_session(rig, target, tmp_path):
    assert await rig.store.read(lambda tx: migrate.current(tx.connection)) == migrate.revisions()[-1]
    spec = agent(target, polled=True, rule={"cooldown": "0s"})
    # Enough rows for the source's cursor to fetch many times.
    query = (
        "SELECT 'web-' || n AS pod, CASE n WHEN 1 THEN 90 ELSE 5 END AS value FROM generate_series(1, 200) n"
    )
    spec["observe"]["sources"]["cpu"] = {"type": "sql", "url": rig.url, "query": query}
    await rig.serve(spec)
    for _ in range(CYCLES):
        assert states(await rig.run()) == ["applied"]
        await rig.wait(60)
    assert len(target.calls) == CYCLES

    assert backup.write(rig.url, tmp_path / "backup").rows["standwatch_runs"] == CYCLES
    totals = backtest.from_store(rig.spec, rig.url, 0).totals
    assert (totals["unchanged"], totals["added"], totals["removed"]) == (CYCLES, 0, 0)
