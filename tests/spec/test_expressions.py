import pytest

from standwatch.spec.expressions import Expression, ExpressionError


@pytest.mark.parametrize(
    "text",
    [
        "value * 2.0 > 3",
        "value > 1 + 2",
        "int(value) * 2 == 8",
        "value * data.share == 2",
        "[1].exists(value, value * 2 == 2)",
        "value != null && name != 'value * 2'",
    ],
)
def test_arithmetic_of_one_kind_holds(text):
    assert Expression(text).holds({"name": "cpu", "value": 4.0, "data": {"share": 0.5}})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("value * 2.0 > 8", False),
        ("value * 2.0 >= 8", True),
        ("8 < value * 2.0", False),
        ("value * 2.0 == 8", True),
        ("value * 2.0 != 8", False),
        ("double(labels.load) > 2", True),
        ("double(labels.load) <= 2", False),
        ("size(labels) < 1.5", True),
        ("math.abs(double(labels.load)) > 2 && name.upperAscii() == 'CPU'", True),
        ("math.greatest(value, 1.0) * 2.0 > 7 && data.?absent.orValue(true)", True),
        ("[1.5, 2.5].exists(each, each > 2)", True),
    ],
)
def test_decimal_and_whole_numbers_compare(text, expected):
    assert (
        Expression(text).holds({"name": "cpu", "value": 4.0, "labels": {"load": "2.5"}, "data": {}})
        is expected
    )


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("value * 2.0 > 3 && nmae == 'a'", 'Did you mean "name"'),
        ("value * 2.0 > 3 && labels.load > 2", "compares text with a number"),
        ("value * 2.0 > 3 && name.shout() == 'a'", "shout"),
    ],
)
def test_such_a_comparison_hides_no_other_fault(text, told):
    with pytest.raises(ExpressionError, match=told):
        Expression(text)


def test_such_a_comparison_does_not_hold_for_missing_data():
    with pytest.raises(ExpressionError, match="has no value"):
        Expression("value * 2.0 != 3").holds({"value": None})
