"""The queue's limits, and its fairness between agents and between rules."""

import asyncio
import contextlib
import random
import threading

import pytest
import sqlalchemy as sa

from standwatch.engine import leases
from standwatch.engine.slots import Slots
from standwatch.intake.intake import Overloaded
from standwatch.intake.storing import add_run, new_run
from standwatch.people import approvals
from standwatch.policy.queueing import Queued, run_to_join, runs_to_start
from standwatch.spec import limits
from standwatch.store import runs
from standwatch.store.commits import Commit
from standwatch.store.tables import READINGS, RUNS
from tests.harness.rig import Rig, execute
from tests.harness.specs import agent, alert


def two_rules(target, **urgent):
    spec = agent(target)
    spec["decide"]["rules"].append(
        {"name": "urgent", "condition": 'name == "Down"', "key": "labels.pod", "action": "page"}
    )
    spec["act"]["actions"]["page"] = {"type": "http", "url": f"{target.url}/page", **urgent}
    return spec


def down(pod):
    return alert("", labels={"alertname": "Down", "pod": pod})


async def back_up(rig, monkeypatch, runs=12):
    """That many runs of the rule `hot` wait, each with two signals."""
    monkeypatch.setattr(limits, "SIGNALS_PER_RUN", 2)
    for number in range(runs):
        await rig.submit(alert(f"{number}a", f"{number}b"))


async def test_another_rules_signal_starts_before_a_backlog(rig, target, monkeypatch):
    await rig.serve(two_rules(target))
    await back_up(rig, monkeypatch)
    (run_id,) = (await rig.submit(down("db"))).run_ids
    assert run_id in [work.run.id for work in await leases.claim_due(rig.engine)]


async def test_with_a_concurrency_of_one_rules_take_turns(rig, target, monkeypatch):
    spec = two_rules(target)
    spec["agent"]["concurrency"] = 1
    await rig.serve(spec)
    await back_up(rig, monkeypatch, runs=3)
    await rig.submit(down("db"))
    while taken := await leases.claim_due(rig.engine):
        (work,) = taken
        await execute(work)
    assert [call.path for call in target.calls] == ["/fix"] * 2 + ["/page"] + ["/fix"] * 4


async def test_an_approved_run_starts_although_every_slot_is_held(rig, target, monkeypatch):
    await rig.serve(two_rules(target, approval="required"))
    waiting = await rig.run(down("db"))
    await back_up(rig, monkeypatch)
    assert len(await leases.claim_due(rig.engine)) == rig.spec.document.agent.concurrency
    await approvals.decide(rig.engine, waiting["id"], approvals.Decision(True, "ana", True))
    (work,) = await leases.claim_due(rig.engine)
    await execute(work)
    assert [call.path for call in target.calls] == ["/page"]


async def test_a_hung_target_holds_up_only_its_own_action(rig, target):
    free = threading.Event()
    target.answer = lambda call: 200 if call.path == "/page" or free.wait(60) else 500
    await rig.serve(two_rules(target))
    hung = []
    try:
        for number in range(4):
            await rig.submit(alert(str(number)))
            hung += [asyncio.create_task(execute(work)) for work in await leases.claim_due(rig.engine)]
        await asyncio.to_thread(target.wait_for, 4, "/fix")
        await rig.submit(down("db"))
        await asyncio.gather(*map(execute, await leases.claim_due(rig.engine)))
        assert len(target.to("/page")) == 1
        assert not any(each.done() for each in hung)
    finally:
        free.set()
        await asyncio.gather(*hung)


async def test_an_agents_full_queue_refuses_nobody_else_even_if_it_is_no_longer_served(
    rig, target, monkeypatch
):
    monkeypatch.setattr(limits, "QUEUE_DEPTH", 3)
    await rig.serve(agent(target) | {"agent": {"name": "old"}})
    await rig.submit(alert("a", "b", "c"))
    with pytest.raises(Overloaded, match="the queue of old is full"):
        await rig.submit(alert("d"))
    await rig.serve(agent(target))
    await rig.restart()
    await rig.submit(alert("e"))
    await rig.settle()
    assert [call.body["pod"] for call in target.calls] == ["e"]


async def test_a_queue_that_one_rule_has_filled_still_takes_anothers_signal(rig, target, monkeypatch):
    monkeypatch.setattr(limits, "QUEUE_DEPTH", 24)
    await rig.serve(two_rules(target))
    await back_up(rig, monkeypatch)
    with pytest.raises(Overloaded):
        await rig.submit(alert("more"))
    assert (await rig.submit(down("db"))).accepted == 1


async def test_a_delivery_that_would_pass_the_limit_is_refused_whole(rig, target, monkeypatch):
    monkeypatch.setattr(limits, "QUEUE_DEPTH", 10)
    await rig.serve(agent(target))
    await rig.submit(alert("a"))
    with pytest.raises(Overloaded):
        await rig.submit(alert(*map(str, range(50))))
    assert (await rig.submit(alert("0"))).accepted == 1


async def test_large_signals_do_not_pile_up_in_one_run_and_the_queue_has_a_size(rig, target, monkeypatch):
    monkeypatch.setattr(limits, "RUN_BYTES", 100_000)
    monkeypatch.setattr(limits, "QUEUE_BYTES", 500_000)
    await rig.serve(agent(target))
    large = (alert(str(number), annotations={"log": "x" * 20_000}) for number in range(100))
    with pytest.raises(Overloaded):
        for body in large:
            await rig.submit(body)
    sizes = await rig.store.read(lambda tx: tx.execute(sa.select(RUNS.c.bytes)).scalars().all())
    assert max(sizes) <= 100_000 < 450_000 < sum(sizes) <= 500_000


async def test_only_a_sample_of_duplicates_is_stored(rig, target):
    await rig.serve(agent(target))
    for _ in range(2):
        answer = await rig.submit(alert(*map(str, range(1000))))
    sizes = sa.select(sa.func.length(sa.cast(READINGS.c.observations, sa.Text)))
    (size,) = await rig.store.read(
        lambda tx: tx.execute(sizes.where(READINGS.c.purpose == "duplicate")).scalars().all()
    )
    assert answer.duplicates == 1000
    assert 0 < size < 1.1 * limits.DUPLICATE_BYTES


@pytest.mark.parametrize("seed", range(5))
def test_every_queued_signal_gets_its_turn_and_no_limit_is_passed(seed):
    chance, waiting, held, served = random.Random(seed), [], [], {}
    concurrency, sent, done = chance.choice([1, 2, 4]), 0, 0
    for now in range(1, 3000):
        if now < 1500:
            rules = frozenset(chance.sample("aaaaaabcdefghijklmnopqrstuvwxyz", chance.choice([1, 1, 2])))
            new = Queued(str(now), rules, chance.choice([1, 1, 100]), chance.choice([500, 3 << 20]))
            sent += new.signals
            if run := run_to_join(new, waiting[-40:], held):
                run.rules, run.signals, run.bytes = (
                    run.rules | rules,
                    run.signals + new.signals,
                    run.bytes + new.bytes,
                )
                assert run.signals <= limits.SIGNALS_PER_RUN
                assert run.bytes <= limits.RUN_BYTES
            else:
                waiting.append(new)
        for run in runs_to_start(waiting[:20], held, concurrency, served):
            waiting.remove(run)
            held.append(run)
            served |= dict.fromkeys(run.rules, now)
        assert len(held) <= (concurrency + limits.SPARE_RUNS if concurrency > 1 else 1)
        if held and chance.random() < 0.7:
            done += held.pop(chance.randrange(len(held))).signals
    assert (done, waiting) == (sent, [])


async def test_groups_take_turns_at_an_actions_slots_and_a_cancelled_caller_keeps_none():
    slots, order = Slots(1), []

    async def call(group):
        async with slots.one_for(group):
            order.append(group)
            await asyncio.sleep(0)

    tasks = [asyncio.create_task(call(group)) for group in "aaaaxb"]
    await asyncio.sleep(0)
    tasks[4].cancel()
    await asyncio.wait(tasks)
    await call("c")
    assert "".join(order) == "aabaac"


async def test_a_step_whose_target_another_process_is_changing_waits_without_committing(
    rig, target, tmp_path
):
    release, commits = threading.Event(), []
    target.answer = lambda call: release.wait(30) and 200
    await rig.serve(agent(target, action={"target": "the-one"}))
    other = await Rig(rig.url, tmp_path).serve(agent(target, action={"target": "the-one"}))
    await rig.start(alert("a"))
    first = asyncio.create_task(rig.settle())
    await asyncio.to_thread(target.wait_for, 1)
    await other.start(alert("b"))
    other.store.fault_point = commits.append
    second = asyncio.create_task(other.settle())
    await asyncio.sleep(1)
    assert (len(target.calls), commits.count("plan:after")) == (1, 1)
    release.set()
    await asyncio.gather(first, second)
    await other.close()
    assert [call.body["pod"] for call in target.calls] == ["a", "b"]


@contextlib.asynccontextmanager
async def executing(rig, target):
    """As an executor does. Calls about a pod whose name starts with `hung` get no answer until the block ends."""
    release, passes = threading.Event(), []
    target.answer = lambda call: ("hung" not in str(call.body) or release.wait(30)) and 200

    async def dispatch():
        while True:
            passes.extend(asyncio.create_task(execute(work)) for work in await leases.claim_due(rig.engine))
            await asyncio.sleep(0.02)

    dispatching = asyncio.create_task(dispatch())
    try:
        yield lambda count, path: asyncio.to_thread(target.wait_for, count, path, 10)
    finally:
        release.set()
        dispatching.cancel()
        await asyncio.gather(*passes)


async def test_a_rule_goes_on_although_its_alerts_also_match_a_rule_whose_target_hangs(rig, target):
    spec = two_rules(target) | {"agent": {"name": "shop", "concurrency": 2}}
    spec["decide"]["rules"][1]["condition"] = "true"
    spec["act"]["actions"]["page"]["target"] = "pager"
    await rig.serve(spec)
    async with executing(rig, target) as calls:
        for number in range(1, 5):
            await rig.submit(alert(f"hung-{number}"))
            assert len(await calls(number, "/page")) == number


async def test_one_rules_hung_calls_leave_room_for_another_rule_with_the_same_action(rig, target):
    spec = two_rules(target)
    spec["decide"]["rules"][1]["action"] = "fix"
    await rig.serve(spec)
    async with executing(rig, target) as calls:
        await rig.submit(alert(*(f"hung-{number}" for number in range(20))))
        await calls(limits.CALLS_AT_ONCE, "/fix")
        await rig.submit(down("well"))
        assert (await calls(limits.CALLS_AT_ONCE + 1, "/fix"))[-1].body == {"pod": "well"}


async def test_an_approved_change_goes_before_the_others_that_queue_for_its_target(rig, target):
    spec = two_rules(target, approval="required")
    for action in spec["act"]["actions"].values():
        action["target"] = "db"
    await rig.serve(spec)
    waiting = await rig.run(down("a"))
    async with executing(rig, target) as calls:
        await rig.submit(alert(*(f"hung-{number}" for number in range(5))))
        await calls(1, "/fix")
        await approvals.decide(rig.engine, waiting["id"], approvals.Decision(True, "ana", True))
        await asyncio.sleep(0.5)
    assert [call.path for call in target.calls[:3]] == ["/fix", "/page", "/fix"]


async def test_a_cycle_whose_target_hangs_soon_stops_holding_up_the_next(rig, target):
    target.readings["/cpu"] = [{"pod": "hung", "cpu": 99}]
    await rig.serve(agent(target, polled=True))
    await rig.store.write(Commit.INTAKE, lambda tx: add_run(tx, new_run(rig.spec, "schedule", "schedule")))
    async with executing(rig, target) as calls:
        await calls(1, "/fix")
        assert await rig.store.read(lambda tx: runs.cycle_under_way(tx, "shop", 3))
        rig.now += 4
        assert not await rig.store.read(lambda tx: runs.cycle_under_way(tx, "shop", 3))
