"""Expressions as people type them: each gives the right answer, or a message that leads to it."""

import math
import random
from fractions import Fraction

import pytest

from standwatch.spec.expressions import Expression, ExpressionError

DATA = {
    "errors": 3,
    "requests": 40,
    "none": 0,
    "code": "503",
    "port": 8080,
    "up": False,
    "owner": None,
    "bytes": 12345678.0,
    "id": 2**60 + 1,
    "zones": ["a", "b", "c"],
    "codes": ["500", "503"],
    "deployed": "2026-12-25T11:20:00Z",
    "deployed_ms": 1_798_197_600_000,
}
SCOPE = {
    "name": "HighCPU",
    "labels": {"pod": "api-7", "severity": "page", "restarts": "12", "app.example.com/tier": "web"},
    "value": 42.0,
    "data": DATA,
    "now": 1_798_200_000.0,
}


def result(text):
    return Expression(text).evaluate(SCOPE)


def fault(text):
    with pytest.raises(ExpressionError) as raised:
        result(text)
    return str(raised.value).partition(f"`{text}`: " if "`" in str(raised.value) else f"{text}: ")[2]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("data.errors / data.requests", 0.075),
        ("value * 2", 84.0),
        ("100 - value / data.requests * 100", -5.0),
        ("data.errors + data.bytes", 12345681.0),
        ("data.requests / 4", 10),
        ("data.id + 1", 2**60 + 2),
        ("-7 % 2", -1),
        ("value % 5", 2.0),
        ("data.zones[size(data.zones) / 2]", "b"),
        ("name.substring(size(name) / 2 + 1)", "CPU"),
        ("math.ceil(data.errors / 2) + math.round(data.errors)", 5.0),
        ("value > 40 ? 1 : 0.5", 1),
        ("size(name) / 2 in [3.5]", True),
        ("string(data.bytes) + ' ' + string(value / 8) + ' ' + string(data.up)", "12345678 5.25 false"),
        ("'%d of %.1f'.format([value * 2, data.errors])", "84 of 3.0"),
        ("'%d%% %x %s'.format([data.errors / 2, 31 / 2, data.bytes])", "1% f 12345678"),
        ("data.code + data.code", "503503"),
        ("data.zones + data.codes", ["a", "b", "c", "500", "503"]),
        ("data.zones.map(value, value + '!')", ["a!", "b!", "c!"]),
        ("[1, 2].map(now, now * 1.5)", [1.5, 3.0]),
        ("data.owner != 'ana' && data.owner == null && data.zones != 1", True),
        ("data.port in [8080, 'http'] && data.code in data.codes && !(1 in [])", True),
        ("data.code == 503 || data.code == '503'", True),
        ("now - timestamp(data.deployed) < duration('1h')", True),
        ("now - timestamp(data.deployed_ms / 1000)", 2400.0),
        ("now - duration('2d')", "2026-12-23T12:00:00+00:00"),
        ("now.getHours('Asia/Tokyo')", 21),
    ],
)
def test_it_gives_what_a_person_would_work_out(text, expected):
    assert (found := result(text), type(found)) == (expected, type(expected))


def test_any_sum_agrees_with_exact_fractions():
    chance = random.Random(1)
    leaves = {
        "value": 42,
        "data.errors": 3,
        "data.requests": 40,
        "size(name)": 7,
        "2": 2,
        "0.5": Fraction(1, 2),
    }

    def made(depth):
        if depth == 0:
            return (text := chance.choice(list(leaves))), Fraction(leaves[text])
        (left, a), (right, b) = made(chance.randrange(depth)), made(depth - 1)
        sign, value = chance.choice(
            [("+", a + b), ("-", a - b), ("*", a * b), *([("/", a / b)] if b else [])]
        )
        return f"({left} {sign} {right})", value

    for text, expected in (made(4) for _ in range(300)):
        assert math.isclose(result(text), expected, abs_tol=1e-9), text


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("data.code != 200", 'the text "503" with the number 200'),
        ("data.code > 499", 'the text "503" with the number 499'),
        ("data.code != data.port", 'the text "503" with the number 8080'),
        ("!(data.code in [200, 204])", 'the text "503" with the number 200'),
        ("!(503 in data.codes)", 'the number 503 with the text "500"'),
        ("value != '0'", 'the number 42 with the text "0"'),
        ("data.up != 'false'", 'false with the text "false"'),
        ("data.up != 0", "false with the number 0"),
        ("data.errors / data.none > 0.1", "divides by zero"),
        ("value / 0.0 > 1", "divides by zero"),
        ("data.owner * 2 > 1", "got null"),
        ("timestamp(data.deployed_ms) < now", "Divide milliseconds by 1000"),
        ("data.zones[-1] == 'c'", "x[size(x) - 1]"),
        ("int(labels.pod) > 1", "not a whole number"),
    ],
)
def test_what_has_no_right_answer_cannot_be_evaluated(text, told):
    assert told in fault(text)


HABITS = [
    ('severity == "page"', "labels.severity", 'labels.severity == "page"'),
    ("labels.severity == page", '"page"', 'labels.severity == "page"'),
    ('alertname == "HighCPU"', "Write name", 'name == "HighCPU"'),
    ('labels.severity = "page"', "write ==", 'labels.severity == "page"'),
    ('labels.pod =~ "api-.*"', 'labels.pod.matches("api-.*")', 'labels.pod.matches("api-.*")'),
    ('labels.pod !~ "db-.*"', '!labels.pod.matches("db-.*")', '!labels.pod.matches("db-.*")'),
    ('cpu{job="api"} > 40', "PromQL in a source's query", "value > 40"),
    ("$value > 40", "write value", "value > 40"),
    ("value > 40 for 5m", "`for: 5m`", "value > 40"),
    ("value > 40 and value < 50", "&&", "value > 40 && value < 50"),
    ("40 < value < 50", "1 < x && x < 5", "40 < value && value < 50"),
    ('labels.pod not in ["a"]', '!(labels.pod in ["a"])', '!(labels.pod in ["a"])'),
    ('labels.severity in ("page", "ticket")', "square brackets", 'labels.severity in ["page", "ticket"]'),
    ('labels.severity == "page" || "ticket"', 'x in ["a", "b"]', 'labels.severity in ["page", "ticket"]'),
    ('"api" in labels.pod', "contains", 'labels.pod.contains("api")'),
    ('labels.pod.startswith("api")', "startsWith", 'labels.pod.startsWith("api")'),
    ("labels.alert-name == 'a'", 'labels["alert-name"]', '!("alert-name" in labels)'),
    ("data.port IS NOT NULL", "!= null", "data.port != null"),
    ("data.owner > 3", "data.x != null &&", "!(data.owner != null && data.owner > 3)"),
    ("data.zones.some(z => z == 'a')", "exists(x,", "data.zones.exists(z, z == 'a')"),
    ("signal.value > 3", "write value", "value > 3"),
    ("len(data.zones) > 2", "size(x)", "size(data.zones) > 2"),
    ("data.zones.length > 2", "size(x)", "size(data.zones) > 2"),
    ("data.up == False", "Write false", "data.up == false"),
    ("data.owner is None", "== null", "data.owner == null"),
    ("any(z == 'a' for z in data.zones)", "exists(x,", "data.zones.exists(z, z == 'a')"),
    ('{{ labels.pod }} == "api-7"', "without braces", 'labels.pod == "api-7"'),
    ('.Labels.pod == "api-7"', "labels.pod", 'labels.pod == "api-7"'),
    ('name | lower == "highcpu"', "lowerAscii", 'name.lowerAscii() == "highcpu"'),
    ("labels.pod is defined", "has(", "has(labels.pod)"),
    ("labels.pod != null", "has(", "has(labels.pod)"),
    ("value -gt 40", ">", "value > 40"),
    ("labels.restarts > 5", "double(", "double(labels.restarts) > 5"),
    ("value > 40%", "without %", "value > 40"),
    ("data.bytes > 10MB", "no units", "data.bytes > 10 * 1024 * 1024"),
    ("data.bytes > 1,000", "no separators", "data.bytes > 1000"),
    (
        'labels.app.example.com/tier == "web"',
        'labels["app.example.com/tier"]',
        'labels["app.example.com/tier"] == "web"',
    ),
    ('has(labels["app.example.com/tier"])', "in labels", '"app.example.com/tier" in labels'),
    (r'labels.pod.matches("\d")', r'r"\d+"', r'labels.pod.matches(r"\d")'),
    ("now - data.deployed < 1h", 'duration("1h")', 'now - timestamp(data.deployed) < duration("1h")'),
    ("now - data.deployed < duration('1h')", "timestamp(", "now - timestamp(data.deployed) < duration('1h')"),
    ("name == \u201cHighCPU\u201d", "straight quotes", 'name == "HighCPU"'),
]


@pytest.mark.parametrize(("typed", "told", "mended"), HABITS)
def test_a_habit_from_another_language_is_told_its_fix(typed, told, mended):
    assert told in fault(typed)
    assert Expression(mended).holds(SCOPE)


def test_no_damaged_expression_shows_the_parsers_own_words():
    chance, raw = (
        random.Random(1),
        ("Syntax error", "<input>", "overload", "INVALID_", "undeclared", "EOF", "_[_]"),
    )
    for _ in range(1500):
        text = chance.choice(HABITS)[2]
        cut = chance.randrange(len(text))
        text = (
            text[:cut]
            + chance.choice(["", *"()[]{}.,'\"!?:<=|&-+*/%@\\ 1x"])
            + text[cut + chance.randrange(3) :]
        )
        try:
            result(text)
        except ExpressionError as error:
            assert not [words for words in raw if words in str(error)], error
