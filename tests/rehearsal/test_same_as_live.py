"""Rehearsal against the live engine, over random agents and histories."""

import random

import pytest

from standwatch.model import ActionState, Status
from standwatch.policy.machine.events import Concluded
from standwatch.rehearsal import backtest, cases, export, spec_tests
from standwatch.rehearsal.explanation import explain
from standwatch.rehearsal.runner import ScriptRunner
from standwatch.rehearsal.script import Script, ScriptStep
from standwatch.store import runs
from tests.harness.rig import START
from tests.rehearsal.histories import live_step, random_agent

STEPS = 36


@pytest.mark.parametrize("seed", range(12))
async def test_a_random_history_gets_the_same_decisions_live_rehearsed_and_replayed(sqlite_rig, target, seed):
    dice, rig = random.Random(seed), sqlite_rig
    document, pods = random_agent(dice, target, crowded=False)
    await rig.serve(document)
    runner = ScriptRunner(rig.spec, Script(name="random", steps=[{}]), START)
    world = runner.world
    land = world.land
    for number in range(STEPS):
        step = await live_step(dice, rig, target, pods)
        write = ActionState(step.pop("write"))

        def land_as_the_target_answers(proposal, action, write=write):
            went_wrong = action.action == "fix" and write != "applied"
            world.send(proposal.id, Concluded(action.id, Status(write))) if went_wrong else land(
                proposal, action
            )

        world.land = land_as_the_target_answers
        runner.play(ScriptStep(at=rig.now - START, **step))
        live = [(each["name"], each["target"], each["state"]) for each in await rig.actions()]
        rehearsed = [(each.action, each.target, each.state) for _, each in world.steps()]
        assert rehearsed == live, f"step {number}: {step}"
    await check_replay(rig, document)


@pytest.mark.parametrize("seed", range(101, 105))
async def test_a_crowded_history_replays_the_same_and_each_run_is_explained_and_exported(
    sqlite_rig, target, seed
):
    rig = sqlite_rig
    document = await play_crowded(rig, target, seed)
    actions = await rig.actions()
    for run in await rig.store.read(
        lambda tx: runs.page(tx, agent=None, status=None, before=None, limit=1000)
    ):
        told = await rig.store.read(lambda tx, run=run: explain(cases.of_run(tx, rig.spec, run)))
        explained = {
            (a.id, a.state) for rule in told.rules for seen in rule.observations for a in seen.actions
        }
        assert explained == {(each["id"], each["state"]) for each in actions if each["run_id"] == run.id}
        file = rig.folder / "run.test.yaml"
        file.write_text(await rig.store.read(lambda tx, run=run: export.as_test(tx, rig.spec, run)))
        suite = spec_tests.run_file(file)
        assert suite.passed, f"{suite}\n{file.read_text()}"
        raced = any(
            each["state"] == "failed" or (each["state"] == "blocked" and each["plan_hash"])
            for each in actions
            if each["run_id"] == run.id
        )
        assert raced or "States are left out" not in file.read_text()
    await check_replay(rig, document)


async def test_a_history_replays_the_same_on_each_database_with_a_clock_that_never_stands_still(rig, target):
    def clock():
        rig.now += 0.0007
        return rig.now

    rig.store.clock = clock
    await check_replay(rig, await play_crowded(rig, target, 3))


async def play_crowded(rig, target, seed):
    dice = random.Random(seed)
    document, pods = random_agent(dice, target, crowded=True)
    await rig.serve(document)
    for _ in range(STEPS):
        await live_step(dice, rig, target, pods)
    return document


async def check_replay(rig, document):
    actions, stopped = await rig.actions(), set()
    assert actions
    let_through = []
    for each in actions:
        if each["state"] == "blocked":
            stopped.add(each["unit"])
        if each["unit"] not in stopped:
            let_through.append(each)
    # An edit that changes no decision, so that nothing can be taken on trust from the spec's version.
    await rig.serve(document | {"agent": document["agent"] | {"description": "edited"}})
    for since in (0, START + 155):
        report = backtest.from_store(rig.spec, rig.url, since)
        real = [(e["run_id"], e["name"], e["target"]) for e in let_through if e["ts"] >= since]
        assert sorted((e.run_id, e.name, e.target) for e in report.listed("unchanged")) == sorted(real)
        assert not report.listed("added", "removed")
        assert report.total("blocked") == sum(e["state"] == "blocked" and e["ts"] >= since for e in actions)
