"""Spec tests, `explain`, `backtest` and `export`, for runbooks."""

import copy

import pytest
import yaml

from standwatch.intake import formats
from standwatch.people import controls
from standwatch.rehearsal import backtest, cases, export, spec_tests
from standwatch.rehearsal.explanation import explain
from standwatch.spec import loader
from standwatch.store import runs
from tests.harness.specs import alert
from tests.runbooks.book import VERIFY, book, fire, refusing, resolve

STEPS = [
    {"id": "pods", "do": "read"},
    {"do": "fix0", "each": "steps.pods.output", "max": 3},
    {"wait": "10s"},
    {"try": ["fix1", "fix2"]},
]
ACTIONS = {"fix0": {"json": "${{ item }}", "target": "${{ item }}"}, "fix1": VERIFY, "fix2": VERIFY}


def document(target, mode="manual", **keys):
    target.readings["/read"] = ["x", "y"]
    return book(target, STEPS, ACTIONS, mode=mode, undo=True, on_failure="page", **keys)


async def live(rig, target, ending, pod="a"):
    refusing(target, *["fix0"] * (ending == "refused"))
    run = await fire(rig, pod)
    if run["status"] == "awaiting_approval":
        run = await rig.decide(run, ending != "rejected")
    await rig.wait(10)
    await rig.wait(61)
    await (resolve(rig, run, pod) if ending == "rescued" else rig.wait(61))
    return await rig.view(run)


async def test_a_spec_test_gives_outputs_and_outcomes_and_follows_waits_and_verifications(rig, target):
    await rig.serve(document(target))
    start = {"signal": alert("a"), "outcome": {"name": "read", "output": ["x"]}}
    tests = {
        "escalates by the clock": [
            start,
            {"approve": True, "expect": [{"step": "2.1", "json": "x", "state": "applied"}, *[{}] * 3]},
            {
                "at": "71s",
                "changed": [{"step": "3"}, {"name": "fix1", "state": "ineffective"}, {"state": "verifying"}],
            },
            {
                "at": "80s",
                "signal": alert("a", status="resolved"),
                "changed": [{"name": "fix2", "state": "verified"}, {"name": "page", "state": "skipped"}],
            },
        ],
        "takes back and pages": [
            start,
            {"approve": True},
            {
                "at": "10s",
                "outcome": [{"name": "fix1", "state": "failed"}, {"step": "4b", "state": "ineffective"}],
                "expect": [
                    *(
                        {"step": "2.1", "state": "rolled_back"},
                        {"step": "3"},
                        {"name": "fix1", "state": "failed"},
                    ),
                    *({"name": "fix2", "state": "rolled_back"}, {"name": "page", "state": "applied"}),
                ],
            },
        ],
        "is wrong": [start, {"approve": True}, {"at": "10s", "changed": [{"step": "3"}, {"name": "fix2"}]}],
    }
    file = rig.folder / "agentspec.test.yaml"
    file.write_text(
        yaml.safe_dump({"tests": [{"name": name, "steps": steps} for name, steps in tests.items()]})
    )
    suite = spec_tests.run_file(file)
    assert [each.problem is None for each in suite.results] == [True, True, False], suite


@pytest.mark.parametrize("mode", ["manual", "auto"])
@pytest.mark.parametrize("ending", ["rescued", "nothing helps", "refused", "rejected"])
async def test_a_run_is_exported_as_a_test_that_takes_the_same_path_and_notices_an_edit(
    rig, target, mode, ending
):
    await rig.serve(spec := document(target, mode))
    run = await live(rig, target, ending)
    file = rig.folder / "run.test.yaml"
    file.write_text(await rig.store.read(lambda tx: export.as_test(tx, rig.spec, runs.need(tx, run["id"]))))
    assert spec_tests.run_file(file).passed, file.read_text()
    expected = {
        e["step"]: e["state"]
        for s in yaml.safe_load(file.read_text())["tests"][0]["steps"]
        for e in s["expect"]
    }
    assert expected == {each["runbook"]["number"]: each["state"] for each in run["actions"]}
    spec["act"]["runbooks"]["book"]["steps"] = [*STEPS[:3], {"try": ["fix2", "fix1"]}]
    await rig.serve(spec)
    assert not spec_tests.run_file(file).passed


async def test_a_backtest_follows_the_real_paths_and_shows_what_an_edit_would_do(rig, target):
    await rig.serve(spec := document(target))
    for pod, ending in zip("abc", ("rescued", "nothing helps", "refused"), strict=True):
        failed = await live(rig, target, ending, pod)
    await rig.decide(await rig.wait(0, await controls.retry(rig.engine, failed["id"], by="ana")))

    def replay(spec):
        report = backtest.from_store(loader.loads(yaml.safe_dump(spec), rig.folder), rig.url, 0)
        return report, {
            verdict: sorted((e.key, e.name) for e in report.listed(verdict))
            for verdict in ("added", "removed")
        }

    same, changes = replay(spec)
    assert (changes, same.totals["unchanged"]) == ({"added": [], "removed": []}, 5 + 6 + 3)
    longer = copy.deepcopy(spec)
    longer["act"]["runbooks"]["book"]["steps"] = ["page", *STEPS]
    assert ("a", "page") in replay(longer)[1]["added"]
    spec["safety"]["budgets"] = [{"max": 0, "per": "1h", "actions": "fix2"}]
    assert replay(spec)[1] == {"added": [("a", "page")], "removed": [("a", "fix2"), ("b", "fix2")]}


async def test_explain_lists_the_steps_and_where_it_would_ask(rig, target):
    await rig.serve(document(target))

    async def steps(case):
        told = await rig.store.read(lambda tx: explain(case(tx)))
        return [(each.name, each.state) for each in told.rules[0].observations[0].actions]

    seen = formats.from_json(alert("a")).observations
    assert await steps(lambda tx: cases.of_sample(rig.spec, "signal", seen, tx.now, tx)) == [
        ("1. read", "pending"),
        ("2. fix0", "pending"),
        ("3. wait 10s", "pending"),
        ("4a. fix1", "awaiting_approval"),
        ("4b. fix2 (fallback)", "awaiting_approval"),
        ("F1. page (only on failure)", "pending"),
    ]
    run = await live(rig, target, "rescued")
    assert (await steps(lambda tx: cases.of_run(tx, rig.spec, runs.need(tx, run["id"]))))[-3:] == [
        ("4a. fix1", "ineffective"),
        ("4b. fix2 (fallback)", "verified"),
        ("F1. page (only on failure)", "skipped"),
    ]
