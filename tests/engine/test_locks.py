"""On PostgreSQL, where each agent has its own lock and commits can overtake each other."""

import asyncio
import contextlib
import threading

import pytest

from standwatch.engine import leases
from standwatch.store.commits import Commit
from tests.console.api import serve_api
from tests.console.test_events import take
from tests.harness.rig import Rig, execute
from tests.harness.specs import agent, alert

pytestmark = pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)


@pytest.fixture
async def other(rig, tmp_path):
    """As another process."""
    yield (made := Rig(rig.url, tmp_path))
    await made.close()


def note(store, agent):
    def write(tx):
        tx.emit(agent, None, "analysis", {})
        tx.audit("ana", "noted", agent=agent)

    return asyncio.wrap_future(store.submit(Commit.UPKEEP, write, agent))


@contextlib.asynccontextmanager
async def stopped_before(store, commit, start):
    """What `start` begins has written its rows, and commits when the block ends."""
    reached, release = threading.Event(), threading.Event()
    store.fault_point = lambda name: name == f"{commit}:before" and (reached.set(), release.wait(8))
    started = asyncio.ensure_future(start())
    assert await asyncio.to_thread(reached.wait, 30)
    try:
        yield
    finally:
        release.set()
    await started


@pytest.mark.parametrize("excluded", ["a", None])
async def test_a_write_holds_up_its_own_agent_and_global_writes_only(rig, other, excluded):
    async with stopped_before(rig.store, Commit.UPKEEP, lambda: note(rig.store, "a")):
        await asyncio.wait_for(note(other.store, "b"), 5)
        waits = note(other.store, excluded)
        assert not (await asyncio.wait([waits], timeout=0.3))[0]
    await waits


async def test_readers_of_the_logs_do_not_pass_a_row_that_is_still_to_be_committed(rig, other):
    async with serve_api(rig) as api, api.socket() as socket:

        async def audited():
            return [each["agent"] for each in (await api.http.get("/agent/audit")).json()["entries"]]

        async with stopped_before(other.store, Commit.UPKEEP, lambda: note(other.store, "slow")):
            await note(rig.store, "quick")
            assert await audited() == []
            await asyncio.sleep(0.3)  # for the feed to look
        assert [each["agent"] for each in await take(socket, 2)] == ["slow", "quick"]
        assert await audited() == ["slow", "quick"]


async def test_two_agents_do_not_change_one_target_at_once(rig, other, target):
    for each, name in ((rig, "one"), (other, "two")):
        await each.serve(agent(target, action={"target": "db-7"}) | {"agent": {"name": name}})
        await each.start(alert(name))
    (first,), (second,) = await leases.claim_due(rig.engine), await leases.claim_due(other.engine)
    overlaps, busy = [], threading.Lock()

    def answer(call):
        overlaps.append(not busy.acquire(blocking=False))
        threading.Event().wait(0.3)
        busy.release()
        return 200

    target.answer = answer
    async with stopped_before(rig.store, Commit.PLAN, lambda: execute(first)):
        later = asyncio.create_task(execute(second))
        await asyncio.sleep(0.5)
        assert target.calls == []
    await later
    assert overlaps == [False, False]
