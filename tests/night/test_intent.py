"""The intent is stored only when a call is about to leave, so that few crashes leave an outcome unknown."""

import asyncio

import structlog

from standwatch.adapters.http.action import HttpAction
from standwatch.people import controls
from standwatch.plugin import Permanent
from standwatch.spec import limits
from tests.harness.rig import states
from tests.harness.specs import agent, alert


async def crash(rig, working):
    working.cancel()
    await asyncio.gather(working, return_exceptions=True)
    await rig.restart()


async def until_applying(rig, count):
    while [each["state"] for each in await rig.actions()] != ["applying"] * count:
        await asyncio.sleep(0.02)


def connect_slowly(monkeypatch):
    """Gives the event that lets each call connect."""
    connected, apply = asyncio.Event(), HttpAction.apply

    async def slow_apply(self, change, key):
        await connected.wait()
        return await apply(self, change, key)

    monkeypatch.setattr(HttpAction, "apply", slow_apply)
    return connected


async def test_calls_that_were_still_connecting_at_a_crash_are_made_once_afterwards(rig, target, monkeypatch):
    connected, pods = connect_slowly(monkeypatch), [f"web-{n:02}" for n in range(16)]
    await rig.serve(agent(target))
    run_id = await rig.start(alert(*pods))
    working = asyncio.create_task(rig.settle())
    await until_applying(rig, 16)
    await crash(rig, working)
    connected.set()
    assert states(await rig.wait(1, run_id)) == ["applied"] * 16
    assert sorted(call.body["pod"] for call in target.calls) == pods


async def test_a_halt_stops_a_call_that_is_still_connecting(rig, target, monkeypatch):
    connected = connect_slowly(monkeypatch)
    await rig.serve(agent(target))
    await rig.start(alert("a"))
    working = asyncio.create_task(rig.settle())
    await until_applying(rig, 1)
    await controls.set_halt(rig.engine, None, on=True, by="first")
    connected.set()
    await working
    assert ([each["code"] for each in await rig.actions()], target.calls) == (["halt"], [])


async def test_slow_answers_do_not_hold_up_the_calls_behind_them(rig, target):
    count = 3 * limits.SENDING_AT_ONCE
    target.answer = lambda call: target.wait_for(count, timeout=20) and 200
    await rig.serve(agent(target))
    assert states(await rig.run(alert(*map(str, range(count))))) == ["applied"] * count


async def test_a_lookup_that_raises_is_logged_and_leaves_the_outcome_unknown(rig, target, monkeypatch):
    async def lookup(self, change, key):
        raise Permanent("no access")

    monkeypatch.setattr(HttpAction, "lookup", lookup)
    target.answer = lambda call: 502
    await rig.serve(agent(target))
    with structlog.testing.capture_logs() as logged:
        assert states(await rig.run(alert("a"))) == ["unknown"]
    assert [each["error"] for each in logged if each["event"] == "a lookup failed"] == ["no access"]
