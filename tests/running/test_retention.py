import asyncio
import random

import pytest
import sqlalchemy as sa

from standwatch.chat import transcripts
from standwatch.runtime.retention import prune as prune_everything
from standwatch.store import copying, retention
from standwatch.store.commits import Commit
from tests.harness.rig import Rig, states
from tests.harness.specs import agent, alert

DAY = 86400


async def prune(rig, keep=DAY):
    await rig.store.write(Commit.UPKEEP, lambda tx: retention.note_guards(tx, rig.spec))
    return await prune_everything(rig.store, keep)


async def rows(rig):
    found = await rig.store.read(lambda tx: copying.counts(tx.connection))
    return {name.removeprefix("standwatch_"): count for name, count in found.items()}


async def test_old_records_go_and_the_audit_trail_and_recent_ones_stay(rig, target):
    await rig.serve(agent(target, rule={"cooldown": "1m"}))
    await rig.submit(alert("a"))
    await rig.submit({"signal": "matches nothing"})
    await rig.wait(0)
    await rig.submit(alert("a", status="resolved"))
    await rig.wait(1)
    await rig.serve(agent(target))
    await rig.wait(2 * DAY)
    recent, trail = await rig.run(alert("b")), await rig.audit()

    deleted = await prune(rig)

    left = await rows(rig)
    assert [left[name] for name in ("runs", "actions", "alerts", "specs", "marks")] == [1, 1, 1, 1, 0]
    assert deleted["standwatch_readings"] == 3
    assert await rig.view(recent) == recent
    assert await rig.audit() == trail
    oldest = sa.text("SELECT min(at) FROM standwatch_events")
    assert await rig.store.read(lambda tx: tx.execute(oldest).scalar()) == rig.now
    assert not await prune(rig)


async def test_an_unknown_action_keeps_its_run_and_its_spec(rig, target):
    target.answer = lambda call: 504
    await rig.serve(agent(target))
    run = await rig.run(alert("a"))
    await rig.wait(1)
    await rig.serve(agent(target, rule={"cooldown": "1m"}))
    await rig.wait(400 * DAY)
    await prune(rig)
    assert states(run) == ["unknown"]
    assert await rig.view(run) == run
    assert (await rows(rig))["specs"] == 2


async def test_an_old_approval_still_learns_that_its_alert_resolved(rig, target):
    await rig.serve(agent(target, mode="manual", expires="30d"))
    run = await rig.run(alert("a"))
    await rig.submit(alert("a", status="resolved"))
    await rig.wait(5 * DAY)
    await prune(rig)
    assert states(await rig.decide(run)) == ["stale"]
    assert not target.calls


@pytest.mark.parametrize(
    "guard",
    [{"rule": {"cooldown": "7d"}}, {"budgets": [{"max": 1, "per": "7d"}]}],
    ids=["cooldown", "budget"],
)
async def test_a_guard_that_looks_further_back_keeps_what_it_needs(rig, target, guard):
    await rig.serve(agent(target, **guard))
    first = await rig.run(alert("a"))
    await rig.wait(6 * DAY)
    await prune(rig)
    assert states(await rig.run(alert("a"))) == ["blocked"]
    await rig.wait(2 * DAY)
    await prune(rig)
    assert await rig.view(first) is None


async def test_a_chat_goes_once_it_is_no_longer_used(rig, target):
    await rig.serve(agent(target))
    for name in ("old", "new"):
        await rig.wait(2 * DAY)
        await rig.store.write(Commit.STATE, lambda tx, name=name: transcripts.create(tx, name, "shop", "ana"))
    await prune(rig)
    assert list(await rig.store.read(lambda tx: transcripts.among(tx, ["old", "new"]))) == ["new"]


async def test_signals_are_committed_between_its_batches(rig, target):
    await rig.serve(agent(target))
    await asyncio.gather(*(rig.submit({"signal": f"noise-{n}"}) for n in range(2000)))
    await rig.wait(2 * DAY)
    pruning, seen = asyncio.create_task(prune(rig)), set()
    count = sa.text("SELECT count(*) FROM standwatch_readings")
    while not pruning.done():
        seen.add(await rig.store.write(Commit.INTAKE, lambda tx: tx.execute(count).scalar()))
    assert pruning.result()["standwatch_readings"] == 2000
    assert seen - {0, 2000}


async def test_the_file_stops_growing(tmp_path, target):
    rig = Rig(f"sqlite:///{tmp_path / 'test.db'}", tmp_path)
    await rig.serve(agent(target, polled=True))
    pages, chance = [], random.Random(0)
    for day in range(12):
        await asyncio.gather(*(rig.submit(alert(f"pod-{day}-{n}", status="resolved")) for n in range(100)))
        for _ in range(5):
            target.readings["/cpu"] = [{"pod": chance.randbytes(99).hex(), "cpu": 10} for _ in range(50)]
            await rig.run()
        await rig.wait(DAY)
        await prune(rig, 2.5 * DAY)
        pages.append(await rig.store.read(lambda tx: tx.execute(sa.text("PRAGMA page_count")).scalar()))
    await rig.close()
    a_days_worth = pages[1] - pages[0]
    assert a_days_worth > 20
    assert pages[-1] - pages[4] < a_days_worth / 4
