import json

import pytest
import yaml

from standwatch.intake import formats
from standwatch.model import Observation
from standwatch.people import controls
from standwatch.policy import rules
from standwatch.rehearsal import cases, conditions
from standwatch.rehearsal.explanation import explain
from standwatch.store import readings, runs
from tests.harness.specs import agent, alert


async def of_run(rig, run):
    return await rig.store.read(lambda tx: explain(cases.of_run(tx, rig.spec, runs.need(tx, run["id"]))))


async def of_sample(rig, body):
    seen = formats.from_json(body).observations
    return await rig.store.read(lambda tx: explain(cases.of_sample(rig.spec, "signal", seen, tx.now, tx)))


def refusals(told):
    (action,) = told.rules[0].observations[0].actions
    return [guard.name for guard in action.guards if not guard.passed]


async def test_a_run_that_did_nothing_says_why(sqlite_rig, target):
    rig, document = sqlite_rig, agent(target, polled=True, rule={"for": "2m"})
    document["observe"]["sources"]["cpu"]["retries"] = 0
    await rig.serve(document)
    found = []
    for reading in (
        None,
        [],
        [{"pod": "web", "cpu": 50}],
        [{"pod": "web", "cpu": None}],
        *[[{"pod": "web", "cpu": 95}]] * 3,
    ):
        target.readings["/cpu"] = reading
        found.append(await rig.run())
        await rig.wait(60)
    failed, empty, cool, blank, _, holding, acted = [await of_run(rig, run) for run in found]
    assert "cpu could not be read" in failed.summary and "503" in failed.readings[0].error
    assert empty.rules[0].reason == "cpu was read, and had no data"
    assert "value > 80 is false, since value is 50" in cool.summary
    assert cool.rules[0].observations[0].values == {"value": 50, "labels.pod": "web"}
    assert "the observation has no value" in blank.summary
    assert "has held for 1m of the 2m" in holding.summary
    assert (acted.summary, refusals(acted)) == ("The rule hot matched: fix is applied.", [])


async def test_each_guard_is_shown_as_it_stood_then(rig, target):
    await rig.serve(agent(target, budgets=[{"max": 1, "per": "1h"}]))
    await rig.run(alert("web"))
    await rig.wait(60)
    await controls.set_halt(rig.engine, None, on=True, by="ana")
    blocked = await rig.run(alert("web"))
    await rig.wait(7200)
    await controls.set_halt(rig.engine, None, on=False, by="ana")
    await rig.run(alert("web"))
    assert refusals(await of_run(rig, blocked)) == ["cooldown", "budget", "halt"]


async def test_signals_that_started_no_run_are_explained(rig, target):
    await rig.serve(agent(target))
    for body in (alert("web"), alert("web"), {"signal": "HighCpu"}, alert("web", status="resolved")):
        await rig.submit(body)
        await rig.wait(1)
    stored = await rig.store.read(lambda tx: readings.without_run(tx, "shop", 10))
    resolved, misspelt, repeated = [explain(cases.without_run(rig.spec, *each)).summary for each in stored]
    assert "it is resolved, and the rule sees what is firing" in resolved
    assert 'name is "HighCpu"' in misspelt
    assert "a duplicate: the same signal came within 5m" in repeated


async def test_a_sample_meets_the_present_guards_and_stores_nothing(sqlite_rig, target):
    rig = await sqlite_rig.serve(agent(target, mode="manual"))
    assert "fix is awaiting approval" in (await of_sample(rig, alert("web"))).summary
    assert (await rig.submit(alert("web"))).accepted == 1
    await rig.settle()
    assert (await of_sample(rig, alert("web"))).readings[0].duplicates == 1
    assert refusals(await of_sample(rig, alert("web", starts="2026-12-25T11:30:00Z"))) == ["open action"]


def test_a_sample_is_explained_offline_from_a_spec(command, target, tmp_path):
    spec = tmp_path / "agentspec.yaml"
    spec.write_text(yaml.safe_dump(agent(target, polled=True)))
    sample = '{"value": 90, "labels": {"pod": "web"}}'
    status, printed = command("explain", "--spec", spec, "--source", "cpu", "--signal", sample)
    assert status == 0
    assert "it would go ahead without approval" in printed and "open action, cooldown" in printed
    assert (
        json.loads(command("explain", spec, "--signal", sample, "--json")[1])["notes"][-1]
        == "No rule reads signal."
    )
    assert 'Did you mean "cpu"?' in command("explain", spec, "--source", "cpus", "--signal", sample)[1]
    assert command("explain", spec, "--signal", "{nope")[0] == 1
    assert (target.calls, target.reads, list(tmp_path.iterdir())) == ([], [], [spec])


@pytest.mark.parametrize(
    ("condition", "part", "values"),
    [
        ('name == "a && b" && value > 9', "value > 9", {"value": 5}),
        (
            "value > 1 && (data.x[0] > 1 || value > 9)",
            "(data.x[0] > 1 || value > 9)",
            {"data.x[0]": 1, "value": 5},
        ),
        ("value > 9 && true || false", "value > 9 && true || false", {"value": 5}),
        ('labels["a.b"].startsWith("name")', 'labels["a.b"].startsWith("name")', {'labels["a.b"]': "c"}),
        ("has(labels.gone)", "has(labels.gone)", {"labels.gone": None}),
    ],
)
def test_the_false_part_of_a_condition_is_found_with_its_values(condition, part, values):
    scope = rules.scope(Observation("a && b", {"a.b": "c"}, value=5.0, data={"x": [1]}), {}, 0)
    assert conditions.false_part(condition, scope) == part
    assert conditions.values(part, scope) == values


@pytest.mark.parametrize(
    ("condition", "annotations", "why"),
    [
        ('name == "HighCPU"', {}, "HighCPU{pod=web} is 95"),
        ('name == "HighCPU"', {"summary": "web is hot"}, "web is hot"),
        ("value > 80", {"summary": "web is hot"}, "web is hot (value > 80 holds)"),
        ("value > 80", {}, "HighCPU{pod=web} is 95, so value > 80 holds"),
    ],
)
async def test_a_proposal_says_what_was_seen_without_repeating_itself(
    sqlite_rig, target, condition, annotations, why
):
    await sqlite_rig.serve(agent(target, rule={"condition": condition}))
    labels = {"alertname": "HighCPU", "pod": "web"}
    run = await sqlite_rig.run(
        {"signal": "HighCPU", "labels": labels, "annotations": annotations, "value": 95}
    )
    assert run["actions"][0]["why"] == why
