import asyncio
import threading

import pytest

from standwatch.engine import leases
from standwatch.people import controls
from standwatch.people.approvals import Conflict
from standwatch.store.runs import LeaseLost
from tests.harness.rig import Rig, execute, states
from tests.harness.specs import agent, alert
from tests.servers.process import free_port


@pytest.mark.parametrize(
    ("answers", "idempotent", "state"),
    [
        ([503], False, "unknown"),
        ([429, 200], False, "applied"),
        ([429, 429], False, "failed"),
        ([500], False, "failed"),
        ([502], False, "unknown"),
        ([504, 200], True, "applied"),
        ([504, 504], True, "unknown"),
    ],
)
async def test_a_call_is_repeated_only_where_that_is_safe(rig, target, answers, idempotent, state):
    target.answer = lambda call: answers[len(target.calls) - 1]
    await rig.serve(agent(target, action={"idempotent": idempotent, "retries": 1}))
    assert states(await rig.run(alert("a"))) == [state]
    assert len(target.calls) == len(answers)
    assert len({call.headers["idempotency-key"] for call in target.calls}) == 1


async def test_a_refused_connection_is_a_failure_and_not_unknown(rig, target):
    await rig.serve(agent(target, action={"url": f"http://127.0.0.1:{free_port()}/", "retries": 0}))
    assert states(await rig.run(alert("a"))) == ["failed"]


async def test_a_time_out_is_unknown_is_reported_and_blocks_until_it_is_settled(rig, target):
    release = threading.Event()
    target.answer = lambda call: 200 if call.path == "/tell" else release.wait(30) and 200
    hook = f"{target.url.replace('http', 'json')}/tell"
    await rig.serve(agent(target, action={"timeout": "1s"}, notify=hook))
    run = await rig.run(alert("a"))
    release.set()

    assert (run["status"], states(run)) == ("failed", ["unknown"])
    assert f"standwatch settle {run['actions'][0]['id']}" in target.to("/tell")[0].body["message"]
    await rig.wait(86400)
    assert states(await rig.run(alert("a"))) == ["blocked"]
    await controls.settle(rig.engine, run["actions"][0]["id"], landed=True, by="ana")
    run = await rig.wait(0, run)
    assert (run["status"], states(run), len(target.to("/fix"))) == ("completed", ["applied"], 1)
    with pytest.raises(Conflict):
        await controls.settle(rig.engine, run["actions"][0]["id"], landed=False, by="ben")


async def test_an_argument_that_cannot_be_evaluated_fails_with_the_reason(rig, target):
    await rig.serve(agent(target, action={"json": {"node": "${{ labels.node }}"}}))
    run = await rig.run(alert("a"))
    assert (run["status"], states(run), target.calls) == ("failed", ["failed"], [])
    assert 'no key "node"' in run["actions"][0]["reason"]


async def test_changes_to_one_target_queue(rig, target):
    busy, overlaps = threading.Lock(), []

    def answer(call):
        overlaps.append(not busy.acquire(blocking=False))
        threading.Event().wait(0.03)
        busy.release()
        return 200

    target.answer = answer
    await rig.serve(agent(target, action={"target": "the-one"}))
    assert states(await rig.run(alert(*"abcd"))) == ["applied"] * 4
    assert overlaps == [False] * 4


async def test_an_executor_that_was_taken_over_can_write_nothing(rig, target, tmp_path):
    await rig.serve(agent(target))
    run_id = await rig.start(alert("a"))
    (frozen,) = await leases.claim_due(rig.engine)
    other = Rig(rig.url, tmp_path)
    await other.engine.serve(rig.spec)
    assert await leases.claim_due(other.engine) == []

    other.now += rig.engine.lease_seconds
    (successor,) = await leases.claim_due(other.engine)
    with pytest.raises(LeaseLost):
        await execute(frozen)
    await execute(successor)
    await other.close()
    assert (states(await rig.view(run_id)), len(target.calls)) == (["applied"], 1)


async def test_a_cancelled_run_that_never_began_does_nothing(rig, target):
    await rig.serve(agent(target))
    run_id = await rig.start(alert("a"))
    await controls.cancel(rig.engine, run_id, by="ana")
    run = await rig.wait(0, run_id)
    assert (run["status"], run["actions"], target.calls) == ("cancelled", [], [])
    assert {stage["status"] for stage in run["stages"].values()} == {"skipped"}


async def test_a_repeat_while_the_action_runs_is_blocked(rig, target):
    release = threading.Event()
    target.answer = lambda call: release.wait(30) and 200
    await rig.serve(agent(target) | {"signals": {"dedup_window": "0s"}})
    await rig.submit(alert("a"))
    first = asyncio.create_task(rig.settle())
    await asyncio.to_thread(target.wait_for, 1)

    await rig.submit(alert("a"))
    await rig.settle()
    release.set()
    await first
    assert [action["state"] for action in await rig.actions()] == ["applied", "blocked"]
    assert len(target.calls) == 1
