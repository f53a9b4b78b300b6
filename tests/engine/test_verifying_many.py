"""Actions that verify on one source share its reading, and nothing is evaluated or packed under the write lock."""

import random
import threading

import pytest

from standwatch.model import Observation, Reading
from standwatch.people import controls
from standwatch.policy import rules
from standwatch.policy.reading_index import ReadingIndex
from standwatch.spec.document import Rule
from standwatch.spec.expressions import Expression, ExpressionError
from standwatch.store import actions, packing
from tests.harness import verifying
from tests.harness.rig import states
from tests.harness.specs import agent, alert

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
each_case = pytest.mark.parametrize("begin", verifying.CASES)
PODS = [f"web-{n}" for n in range(14)]


@pytest.fixture
def work(monkeypatch):
    """Each evaluation of an expression, and each packing or unpacking of a reading: what it was, and its thread."""
    done = []

    def note(owner, name, what):
        real = getattr(owner, name)

        def noted(self, *arguments):
            done.append((what(self), threading.current_thread().name))
            return real(self, *arguments)

        monkeypatch.setattr(owner, name, noted)

    note(Expression, "holds", lambda expression: expression.text)
    note(Expression, "evaluate", lambda expression: expression.text)
    note(packing.Baseline, "pack", lambda _: "pack")
    note(packing.Baseline, "unpack", lambda _: "unpack")
    return done


def under_the_lock(work):
    assert any(thread.name == "store-write" for thread in threading.enumerate())
    return [what for what, thread in work if thread == "store-write"]


@on_sqlite
@each_case
async def test_a_look_reads_once_and_evaluates_a_few_expressions_for_each_action(
    begin, rig, target, work, monkeypatch
):
    await begin(rig, target, PODS)
    assert under_the_lock(work) == []
    monkeypatch.setattr(actions, "CHECKS_AT_ONCE", 5)
    monkeypatch.setattr(actions, "_TO_CHECK", actions._TO_CHECK.limit(5))
    work.clear()
    target.reads.clear()

    await rig.wait(10)

    assert await verifying.count_that_looked_just_now(rig) == len(PODS)
    assert len(target.reads) == len(set(target.reads))
    assert len(PODS) <= len(work) <= 3 * len(PODS) + 2
    assert under_the_lock(work) == []


@on_sqlite
@each_case
async def test_each_action_that_shares_a_look_gets_its_own_verdict(begin, rig, target):
    await begin(rig, target, PODS[:3])
    for each in target.readings.get("/cpu", [])[1:2]:
        each["cpu"] = 10
    del target.readings.get(verifying.LIST, [])[1:2]
    await rig.wait(10)
    assert [each["state"] for each in await rig.actions()] == ["verifying", "verified", "verifying"]


@on_sqlite
async def test_actions_that_go_by_the_same_series_share_its_evaluation(rig, target, work):
    target.readings["/cpu"] = [{"pod": pod, "cpu": 90} for pod in PODS]
    spec = agent(target, action={"verify": {"source": "cpu", "condition": "value < 80"}})
    spec["observe"] = agent(target, polled=True)["observe"]
    spec["observe"]["sources"]["cpu"]["items"] = 'data.map(x, {"labels": dyn({"zone": "a"}), "value": x.cpu})'
    await rig.serve(spec)
    await rig.run(alert(*PODS[:1], labels={"alertname": "HighCPU", "zone": "a", "pod": "x"}))
    await rig.run(alert(*PODS[:1], labels={"alertname": "HighCPU", "zone": "a", "pod": "y"}))
    work.clear()
    await rig.wait(10)
    assert await verifying.count_that_looked_just_now(rig) == 2
    assert [what for what, _ in work].count("value < 80") == len(PODS)


@on_sqlite
@pytest.mark.parametrize("verify", [{}, {"condition": "value < 50"}], ids=["rule", "condition"])
async def test_a_problem_that_comes_back_is_noticed_outside_the_lock(verify, rig, target, work):
    target.readings["/cpu"] = [{"pod": "a", "cpu": 90}]
    await rig.serve(
        agent(target, polled=True, rule={"cooldown": "1h"}, action={"verify": verifying.VERIFY | verify})
    )
    first = await rig.run()
    target.readings["/cpu"] = [{"pod": "a", "cpu": 10}]
    assert states(await rig.wait(10, first)) == ["verified"]
    target.readings["/cpu"] = [{"pod": "a", "cpu": 90}]
    await rig.wait(10)

    assert states(await rig.run()) == ["blocked"]
    assert (await rig.view(first))["actions"][0]["code"] == "recurred"
    assert under_the_lock(work) == []


@on_sqlite
async def test_a_recheck_and_a_retry_pack_and_evaluate_nothing_under_the_lock(rig, target, work):
    target.readings["/cpu"] = [{"pod": "a", "cpu": 90}, *({"pod": pod, "cpu": 10} for pod in PODS)]
    target.answer = lambda call: 400
    await rig.serve(agent(target, polled=True, mode="manual"))
    run = await rig.decide(await rig.run())
    await controls.retry(rig.engine, run["actions"][0]["id"], by="ana")
    assert [what for what, _ in work].count("pack") == 2
    assert under_the_lock(work) == []


@pytest.mark.parametrize("seed", range(5))
def test_the_index_finds_what_a_pass_over_the_reading_finds(seed):
    chance = random.Random(seed)

    def labels():
        return {name: chance.choice("xy") for name in chance.sample("abcd", chance.randrange(4))}

    def key(rule, seen, sources):
        try:
            return rules.key_of(rule, seen, sources)
        except ExpressionError:
            return None

    def where(test):
        return tuple(place for place, each in enumerate(seen) if test(each))

    seen = tuple(
        Observation("up", labels(), identity=chance.choice("xyz")) for _ in range(chance.choice([2, 25]))
    )
    index = ReadingIndex(Reading("cpu", 0, seen))
    for text in chance.choices([None, "labels.a", "labels.b + sources.other[0].name"], k=12):
        rule, sources = Rule(name="hot", key=text, action="fix"), {"other": [{"name": chance.choice("xy")}]}
        keys = {key(rule, each, sources) for each in seen} - {None}
        assert index.by_key(rule, sources) == {
            wanted: where(lambda each: key(rule, each, sources) == wanted)  # noqa: B023
            for wanted in keys
        }
    for own in (labels() for _ in range(30)):
        comparable = where(lambda each, own=own: own.keys() & each.labels.keys())
        agreeing = where(lambda each, own=own: all(own.get(k, v) == v for k, v in each.labels.items()))
        assert index.agreeing_with(own) == (
            tuple(p for p in agreeing if p in comparable) if comparable else None
        )
        assert index.with_labels(own) == where(lambda each, own=own: each.labels == own)
    assert index.with_identity({"x", "z", "w"}) == where(lambda each: each.identity != "y")
