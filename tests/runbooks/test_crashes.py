"""A crash just before and just after every single commit of a runbook's way."""

import asyncio
import contextlib
import itertools
import shutil

import pytest

from tests.harness import journal_action
from tests.harness.rig import Rig
from tests.harness.specs import alert, told
from tests.runbooks.book import book, calls, fire, path
from tests.safety.world import Crash

STEPS = [
    {"id": "found", "do": "read"},
    {"do": "drain", "each": "steps.found.output", "max": 2},
    {"wait": "1s"},
    {"try": ["restart", "go-back"]},
]
EFFECTS = [
    *(f"do {name}" for name in ("x", "y", "restart", "go-back")),
    *(f"undo {name}" for name in ("go-back", "restart", "y", "x")),
]


def spec(target):
    document = book(
        target,
        STEPS,
        {"page": {"body": "${{ steps.found.output }}"}},
        mode="manual",
        undo=True,
        on_failure="page",
    )
    journal = {"type": "test.journal", "url": target.url}
    document["act"]["actions"] |= {
        "drain": journal | {"pod": "${{ item }}"},
        **{name: journal | {"pod": name, "verify": {"within": "1s"}} for name in ("restart", "go-back")},
    }
    return document


async def live_through(rig, target, crash_at):
    """Gives the run, and the point at which it crashed, if it got that far."""
    points, crashed, dead = itertools.count(), [], []

    def fault_point(point):
        if not dead and next(points) == crash_at:
            crashed.append(point)
            dead.append(True)
        if dead:
            raise Crash

    await rig.serve(spec(target))
    run_id = await rig.start(alert("a"))
    while (run := await rig.view(run_id))["finished"] is None or not told(target, "rolled back"):
        before, rig.store.fault_point = asyncio.all_tasks(), fault_point
        with contextlib.suppress(Crash):
            await (
                rig.decide(run) if run["status"] == "awaiting_approval" else rig.wait(31 if crashed else 1)
            )
        if dead:
            for task in (others := asyncio.all_tasks() - before):
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)
            await rig.restart()
            dead.clear()
    return run, crashed


@pytest.mark.timeout(900)
async def test_a_crash_at_any_commit_loses_no_step_and_repeats_none(tmp_path, target):
    def note_landing(call):
        if call.path.startswith("/journal/"):
            target.readings[f"/landed/{call.body['key']}"] = True
        return 200

    journal_action.register()
    target.answer, target.readings["/read"], seen = note_landing, ["x", "y"], set()
    Rig(f"sqlite:///{tmp_path / 'empty.db'}", tmp_path).store.close()
    for number in itertools.count():
        target.calls.clear()
        rig = Rig(f"sqlite:///{shutil.copyfile(tmp_path / 'empty.db', tmp_path / f'{number}.db')}", tmp_path)
        try:
            run, crashed = await live_through(rig, target, number)
        finally:
            await rig.close()
        effects = [
            f"{c.path.rpartition('/')[2]} {c.body['pod']}" for c in target.calls if "journal" in c.path
        ]
        assert effects == EFFECTS, (number, crashed, path(run))
        assert (run["status"], target.to("/page")[-1].body["message"]) == ("failed", '["x","y"]')
        if not crashed:
            break
        seen.update(crashed)
    assert seen >= {
        f"{name}:{side}"
        for name in ("plan", "receipt", "undo_intent", "undo_receipt")
        for side in ("before", "after")
    }


async def test_a_step_that_starts_over_after_a_crash_gains_no_time_on_its_approval(rig, target):
    def fault_point(point):
        if dead or (point == "intent:before" and calls(target)):
            dead.append(True)
            raise Crash

    slow = {"fix2": {"timeout": "1h", "retries": 0}}
    await rig.serve(book(target, ["fix1", "fix2"], slow, mode="manual", safety={"expires": "10m"}))
    run, dead, rig.store.fault_point = await fire(rig), [], fault_point
    with pytest.raises(Crash):
        await rig.decide(run)
    rig.now += 1800
    await rig.restart()
    run = await rig.wait(0, run)
    assert (calls(target), run["actions"][1]["code"]) == (["fix1"], "approval_lapsed")
