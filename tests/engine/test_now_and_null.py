"""`now`, and null in an action's keys, through the engine and in rehearsal."""

import pytest

from standwatch.cli.rehearse_test import test as run_spec_tests
from tests.harness.rig import START, states
from tests.harness.served import write_spec
from tests.harness.specs import agent

RECENT = {"condition": 'now - timestamp(data.deployed) < duration("1h")', "key": "data.pod"}


def deployed(pod, minutes_ago):
    return {"signal": "errors", "pod": pod, "labels": {"pod": pod}, "deployed": START - minutes_ago * 60}


async def test_a_rule_goes_by_when_its_signal_came(rig, target):
    await rig.serve(agent(target, rule=RECENT))
    await rig.submit([deployed("recent", 50), deployed("old", 70)])
    await rig.wait(1800)
    assert [call.body["pod"] for call in target.calls] == ["recent"]


async def test_an_argument_keeps_the_proposals_time_so_that_its_approval_holds(rig, target):
    await rig.serve(agent(target, rule=RECENT, action={"json": {"at": "${{ now }}"}}, mode="manual"))
    run = await rig.run(deployed("a", 0))
    await rig.wait(600)
    assert states(await rig.decide(run)) == ["applied"]
    assert target.calls[0].body == {"at": "2026-12-25T12:00:00+00:00"}


async def test_approval_can_depend_on_the_hour(rig, target):
    await rig.serve(agent(target, rule=RECENT, action={"approval": {"when": "now.getHours() >= 13"}}))
    assert states(await rig.run(deployed("a", -30))) == ["applied"]
    await rig.wait(3600)
    assert states(await rig.run(deployed("b", -30))) == ["awaiting_approval"]


async def test_time_alone_verifies_nothing(rig, target):
    target.readings["/cpu"] = [{"pod": "a", "cpu": 99}]
    rule = {"condition": f"value > 80 && now < timestamp({START + 30:.0f})"}
    await rig.serve(agent(target, polled=True, rule=rule, action={"verify": {"within": "1m"}}))
    assert states(await rig.wait(61, await rig.run())) == ["ineffective"]


def test_a_spec_test_passes_its_own_clock(target, tmp_path):
    write_spec(agent(target, rule=RECENT), tmp_path / "agentspec.yaml")
    steps = [
        {"at": "50m", "signal": deployed("a", 0), "expect": [{"state": "applied"}]},
        {"at": "70m", "signal": deployed("b", 0), "expect": []},
    ]
    tests = {
        "spec": "agentspec.yaml",
        "tests": [{"name": "a", "start": "2026-12-25T12:00:00Z", "steps": steps}],
    }
    assert run_spec_tests(write_spec(tests, tmp_path / "a.test.yaml")) == 0


@pytest.mark.parametrize(
    "keys",
    [
        {"url": "/fix/${{ data.node }}"},
        {"url": "/fix?node=${{ data.node }}"},
        {"json": {"name": "drain-${{ data.node }}"}},
        {"json": {"sql": "DROP TABLE of_${{ data.node }}"}},
        {"json": "${{ data.node }}"},
    ],
)
async def test_null_names_no_target(keys, rig, target):
    action = {key: target.url + value if key == "url" else value for key, value in keys.items()}
    await rig.serve(agent(target, rule={"condition": "true"}, action=action))
    run = await rig.run({"labels": {"pod": "a"}, "node": None})
    assert (states(run), target.calls) == (["failed"], [])
    assert "data.node: it is null" in run["actions"][0]["reason"]


async def test_null_may_stand_in_a_sentence_or_a_json_value_and_whole_numbers_stay_whole(rig, target):
    body = {"text": "the node is ${{ data.node }}", "node": "${{ data.node }}", "sizes": "${{ [value * 2] }}"}
    await rig.serve(agent(target, rule={"condition": "true"}, action={"json": body}))
    await rig.run({"labels": {"pod": "a"}, "node": None, "value": 2})
    assert (
        repr(sorted(target.calls[0].body.items()))
        == "[('node', None), ('sizes', [4]), ('text', 'the node is null')]"
    )
