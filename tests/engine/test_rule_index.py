"""Rules are found by the alert name that they require. Nothing but the number of evaluations may show it."""

import copy
import random
from types import SimpleNamespace

import pytest

from standwatch.model import Observation, Reading
from standwatch.policy import rules
from standwatch.policy.triage import MODEL, triage
from standwatch.spec import loader
from standwatch.spec.expressions import Expression, ExpressionError, compiled
from standwatch.spec.required_names import required_names
from tests.harness.served import write_spec
from tests.harness.specs import agent, alert

NOWHERE = SimpleNamespace(url="http://127.0.0.1:9")
NAMES = ["A", "B", "C", "", "a && b", "A\ufffd", "A\0", "it's"]
TESTS = [
    *("name == {0}", "{0} == name", "labels.alertname == {0}", 'labels["alertname"] == {0}', "name != {0}"),
    *("name in [{0}, {1}]", "labels.alertname in [{0}, {1},]", "name in [{0}, labels.pod]", "name in []"),
    *("name == {0} + {1}", "name == {0} == false", "name in [{0}] == false", "name in [[{0}], [{1}]][1]"),
    *("data.name == {0}", "[{1}].exists(name, name == {0})", "labels.pod == {0}", "(name) == ({0})"),
    *(
        "value > 1",
        "has(labels.alertname)",
        "sources.signal.size() > 1",
        "true",
        "// && name == {0} ||\n true",
    ),
    *(
        """labels.pod != ' && name == "A" && '""",
        r'''labels.pod != "\" && name == 'A' && \""''',
        r'name != r"\d"',
    ),
    '''labels.pod != """ " && name == "A" && " """''',
]
TEXTS = ['"A"', "'B'", '"C"', '""', '"a && b"', '"A\ufffd"', r'"\x41"', '"it\'s"', '"""B"""', 'r"C"']
JOINS = ["{} && {}", "{} && {}", "{} || {}", "({}) && ({})", "({} || {})", "!({} && {})", "({} ? {} : true)"]


def load(tmp_path, rule_list, **decide):
    spec = agent(NOWHERE, polled=True)
    spec["decide"] = {"rules": [{"action": "fix", **each} for each in rule_list], **decide}
    return loader.load(write_spec(spec, tmp_path / "agentspec.yaml"), {})


def any_condition(chance, depth=2):
    if depth == 0 or chance.random() < 0.3:
        return chance.choice(TESTS[: chance.choice([7, None])]).format(*chance.choices(TEXTS, k=2))
    return chance.choice(JOINS).format(any_condition(chance, depth - 1), any_condition(chance, depth - 1))


def any_rule(chance, number):
    rule = {"name": f"r{number}", "condition": any_condition(chance)}
    rule |= chance.choice(
        [{}, {}, {"status": "resolved"}, {"source": "cpu"}, {"source": "cpu", "for": "20s"}]
    )
    return rule | chance.choice([{}, {"key": "labels.pod"}, {"key": "sources.signal.size()"}])


def any_observation(chance):
    name = chance.choice(NAMES)
    labels = {"alertname": chance.choice([name, *NAMES]), "pod": chance.choice(NAMES)}
    return Observation(
        name,
        {key: value for key, value in labels.items() if chance.random() < 0.8},
        value=chance.choice([None, 0.0, 2.0]),
        data=chance.choice([{}, {"name": "A"}]),
        status=chance.choice(["firing", "firing", "resolved"]),
        identity=str(chance.randrange(4)),
        episode=chance.choice(["", "1"]),
        alert=chance.random() < 0.7,
        no_data=chance.random() < 0.1,
    )


def outcome(rule, observation, sources=None):
    try:
        return rules.match(rule, observation, sources, 0)
    except ExpressionError as error:
        return error


def by_every_rule(spec, readings, sources, holds):
    """What `rules.evaluate` must give: every rule in turn, over every observation."""
    proposals, notes, errors = [], [], {}
    for reading in readings:
        for rule in spec.rules_by_source.get(reading.source, ()):
            held = holds.pop(rule.name, {})
            for seen in reading.observations:
                if isinstance(key := outcome(rule, seen, sources), ExpressionError):
                    notes.append(f"{rule.name} did not match {rules.title(seen)}: {key}")
                    errors[rule.name] = str(key)
                elif key is not None:
                    since = held.get(key, reading.at)
                    if rule.hold:
                        holds.setdefault(rule.name, {})[key] = since
                    if reading.at - since < rule.hold:
                        notes.append(f"{rule.name} has held for {reading.at - since}s of 20s for {key}")
                    else:
                        proposals.append((rule.name, key, seen))
    return proposals, notes, list(errors.items())


@pytest.mark.parametrize("seed", range(12))
def test_the_index_changes_no_proposal_note_error_or_timer(seed, tmp_path):
    chance, holds = random.Random(seed), {}
    spec = load(tmp_path, [any_rule(chance, number) for number in range(60)])
    for at in range(0, 50, 10):
        readings = [
            Reading(source, at, tuple(any_observation(chance) for _ in range(12)))
            for source in ("cpu", "signal")
        ]
        sources, expected_holds = rules.sources_of(readings), copy.deepcopy(holds)
        found = rules.evaluate(spec, readings, sources, holds)
        proposals = [(each.rule, each.key, each.observation) for each in found.proposals]
        expected = by_every_rule(spec, readings, sources, expected_holds)
        assert (proposals, found.notes, list(found.errors.items())) == expected
        assert holds == expected_holds


@pytest.mark.parametrize("seed", range(12))
def test_the_index_changes_neither_a_signals_problems_nor_whether_it_gets_a_run(seed, tmp_path):
    chance = random.Random(seed)
    spec = load(tmp_path, [any_rule(chance, number) for number in range(chance.choice([5, 40]))])
    for signal in (any_observation(chance) for _ in range(60)):
        own = [rule for rule in spec.rules_by_source.get("signal", ()) if rule.status == signal.status]
        later = {rule.name for rule in own if compiled(rule.condition).sources}
        true = [
            rule.name
            for rule in own
            if rule.name not in later and rules.is_true(rule.condition, signal, {}, 0)
        ]
        joins = signal.status == "firing" and not signal.no_data and (signal.alert or not signal.episode)
        keys = {
            rule.name: outcome(rule, signal) for rule in own if joins and not rules.looks_at_sources(rule)
        }
        found = triage(spec, "signal", signal, 0)
        assert found.problems == [(name, key) for name, key in keys.items() if isinstance(key, str)]
        assert [name for name in found.rules if name not in later] == true
        assert bool(found.rules) == bool(true or later)


@pytest.mark.parametrize(
    ("condition", "names"),
    [
        ('name == "A"', {("name", "A")}),
        ("value > 1 && ('A' == labels.alertname)", {("alertname", "A")}),
        ('name in ["A", "B"] && value > 1 // why', {("name", "A"), ("name", "B")}),
        ('name == "A" && value > 1 || labels["alertname"] == "B"', {("name", "A"), ("alertname", "B")}),
        ('name == "A" || value > 1', None),
        ('name == "A" && value > 1 ? false : true', None),
    ],
)
def test_the_names_that_a_condition_requires_are_found(condition, names):
    assert required_names(condition) == names


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
async def test_only_its_own_rule_is_evaluated_for_a_signal_once_by_intake_and_once_by_the_run(
    rig, target, monkeypatch
):
    spec, evaluated, holds = agent(target), [], Expression.holds
    spec["decide"]["rules"] += [
        {"name": f"r{n}", "condition": f'name == "A{n}"', "action": "fix"} for n in range(50)
    ]
    await rig.serve(spec)
    monkeypatch.setattr(
        Expression, "holds", lambda self, scope: evaluated.append(self.text) or holds(self, scope)
    )
    await rig.submit(alert("web"))
    assert evaluated == ['name == "HighCPU"']
    await rig.settle()
    assert evaluated == ['name == "HighCPU"'] * 2
    assert len(target.calls) == 1


def test_the_model_has_a_name_among_the_rules_that_a_signal_may_match(tmp_path):
    llm = {"provider": "openai", "model": "any", "when": 'name != "B"'}
    spec = load(tmp_path, [{"name": "a", "condition": 'name == "A"'}], llm=llm)
    assert [triage(spec, "signal", Observation(name), 0).rules for name in "ABC"] == [
        ["a", MODEL],
        [],
        [MODEL],
    ]


def test_a_watcher_is_told_each_observation_and_then_none(tmp_path):
    seen, told = (Observation("A"), Observation("B")), []
    spec = load(tmp_path, [{"name": "a"}, {"name": "b"}])
    rules.evaluate(spec, [Reading("signal", 0, seen)], {}, {}, told.append)
    assert told == [*seen, None]
