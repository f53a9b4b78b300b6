"""An expression stops at its limits, and metering changes no result within them."""

import random

import pytest

from standwatch.spec import expression_estimate, limits
from standwatch.spec.expressions import Expression, ExpressionError
from tests.limits import capped

TOO_LARGE = "builds or searches more than 64 MB"


def scope(characters=1, items=0, character="a"):
    return {"labels": {"s": character * characters}, "data": list(range(items))}


@pytest.fixture(autouse=True)
def memory():
    with capped.growing_by_under_half_a_gibibyte():
        yield


AMPLIFIERS = {
    'labels.s.replace("a", labels.s)': (20_000,),
    'labels.s.replace("", labels.s)': (20_000,),
    'labels.s.split("").join(labels.s)': (20_000,),
    'size(labels.s.split(""))': (3_000_000,),
    'labels.s.indexOf(labels.s.substring(500000) + "b")': (1_000_000,),
    "labels.s.matches(labels.s)": (100_000,),
    "labels.s" + ".lowerAscii()" * 20: (15_000_000,),
    "[labels.s]" + ".map(x, x + x)" * 25: (1000,),
    "strings.quote(" * 14 + "labels.s" + ")" * 14: (20_000, 0, '"'),
    "data.map(x, labels.s)": (1_000_000, 9000),
    "data.map(x, labels.?s).map(x, x.value())": (1_000_000, 9000),
    'data.map(x, "%s".format([labels]))': (1_000_000, 9000),
    'data.exists(x, labels.s + "a" == "b")': (1_000_000, 9000),
    'data.exists(x, labels[labels.s] == "b")': (1_000_000, 9000),
}


@pytest.mark.parametrize("text", AMPLIFIERS, ids=lambda text: text[:44])
def test_an_expression_that_multiplies_its_input_is_stopped(text):
    with pytest.raises(ExpressionError, match=TOO_LARGE):
        Expression(text).evaluate(scope(*AMPLIFIERS[text]))


def test_a_limit_is_not_hidden_by_the_other_side_of_an_or_and_is_counted_for_each_evaluation():
    expression = Expression('labels.s.replace("a", labels.s) == "" || true')
    with pytest.raises(ExpressionError, match=TOO_LARGE):
        expression.holds(scope(20_000))
    assert expression.holds(scope(3000))


def test_a_loop_is_stopped_at_the_time_limit(monkeypatch):
    monkeypatch.setattr(limits, "EXPRESSION_SECONDS", 0.05)
    with pytest.raises(ExpressionError, match=r"takes more than 0\.05 s"):
        Expression('data.exists(x, labels.s.matches("a+b"))').holds(scope(1_000_000, 9000))


def test_the_longest_list_that_a_loop_may_go_through_is_mapped():
    assert Expression("data.map(x, x * 2)").evaluate(scope(items=9999)) == list(range(0, 19998, 2))


def test_a_loop_past_its_limit_is_an_error_that_is_logged_once(caplog):
    expression = Expression("data.exists(x, x == 9999)")
    for _ in range(3):
        with pytest.raises(ExpressionError, match="goes through 10,000 items or more") as error:
            expression.holds(scope(items=20_000))
    assert [(record.levelname, record.message) for record in caplog.records] == [
        ("WARNING", str(error.value))
    ]
    assert Expression("data.exists(x, x == 9990)").holds(scope(items=20_000))


# <S> is text, <I> a whole number, <B> a condition and <L> a list of texts.
LEAVES = {
    "S": ['"a"', '""', '"é,b"', "name", "labels.pod", "labels.pod", "data.text", "labels.absent"],
    "I": ["0", "1", "2", "-1", "data.count"],
    "B": ["true", "false", "has(labels.pod)", "value > 1"],
    "L": ["data.few", "data.few", "data.many", '["a", "b"]'],
}
BRANCHES = {
    "S": [
        "(<S> + <S>)",
        "(<S> + <S> + <S> + <S> + <S>)",
        "<S>.replace(<S>, <S>)",
        "<S>.replace(<S>, <S>, <I>)",
        "<S>.upperAscii()",
        "<S>.trim()",
        "<S>.substring(<I>)",
        "strings.quote(<S>)",
        "string(<I>)",
        "string(bytes(<S>))",
        "<L>.join(<S>)",
        "<L>[<I>]",
        '"%s of %d".format([dyn(<L>), dyn(<I>)])',
        "labels[?<S>].orValue(<S>)",
        "labels.?pod.optMap(x, x + <S>).orValue(<S>)",
        '([{"k": labels.?pod}] + [{"k": optional.of(<S>)}])[<I>].k.value()',
        "(<B> ? <S> : <S>)",
    ],
    "I": ["(<I> + <I>)", "size(<S>)", "size(<L>)", "<S>.indexOf(<S>)", "<S>.lastIndexOf(<S>)", "(2 / <I>)"],
    "B": [
        "(<B> && <B>)",
        "(<B> || <B>)",
        "(<S> == <S>)",
        "(<S> in <L>)",
        "<S>.contains(<S>)",
        "<S>.matches(<S>)",
        "matches(<S>, <S>)",
        "<L>.exists(x, x == <S>)",
        "<L>.all(x, x.contains(<S>))",
        "<L>.exists_one(x, x == <S>)",
        "(value * 2.0 > <I>)",
        '(timestamp(<I>) + duration("1s") > timestamp(<I>))',
    ],
    "L": [
        "(<L> + <L>)",
        "[<S>, <S>]",
        "[?labels[?<S>]]",
        "<S>.split(<S>)",
        "<L>.map(x, x + <S>)",
        "<L>.map(x, x != <S>, <S>)",
        "<L>.filter(x, x.contains(<S>))",
        "<L>.map(x, labels[?x]).map(x, x.orValue(<S>))",
        "data.few.map(x, <L>.map(y, x + y).join())",
    ],
}
SCOPE = {
    "name": "pod",
    "value": 1.5,
    "labels": {"pod": "web-a", "a": "é"},
    "data": {"text": " a,b ", "count": 3, "few": ["a", "pod", ""], "many": [f"a{n}" for n in range(230)]},
}


def generated(rng, kind, depth):
    text = rng.choice(BRANCHES[kind] if depth else LEAVES[kind])
    for inner in LEAVES:
        while f"<{inner}>" in text:
            text = text.replace(f"<{inner}>", generated(rng, inner, rng.randrange(depth)), 1)
    return text


def outcome(text):
    try:
        return "value", Expression(text).evaluate(SCOPE)
    except ExpressionError as error:
        return "error", str(error)


def test_metered_and_unmetered_expressions_give_the_same_results(monkeypatch):
    rng = random.Random(1)
    texts = [generated(rng, rng.choice("SIBL"), 3) for _ in range(300)]
    monkeypatch.setattr(expression_estimate, "is_proportional", lambda _: True)
    unmetered = {text: outcome(text) for text in texts}
    monkeypatch.setattr(expression_estimate, "is_proportional", lambda _: False)
    monkeypatch.setattr(expression_estimate, "is_cheap", lambda *_: False)
    assert {text: outcome(text) for text in texts} == unmetered
    kinds = [kind for kind, _ in unmetered.values()]
    assert kinds.count("value") > 150 and kinds.count("error") > 20
    assert not [told for kind, told in unmetered.values() if kind == "error" and "cannot read" in told]
