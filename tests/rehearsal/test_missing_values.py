import math

import pytest

from standwatch.spec.expressions import ExpressionError, compiled


@pytest.mark.parametrize("value", [None, math.nan])
def test_a_condition_is_told_by_its_other_side_where_there_is_no_value(value):
    scope = {"name": "tell", "value": value}
    assert compiled('value > 80 || name == "tell"').holds(scope)
    assert not compiled('name == "other" && value > 80').holds(scope)


@pytest.mark.parametrize(("value", "told"), [(None, "has no value"), (math.nan, "is NaN")])
@pytest.mark.parametrize(
    "condition",
    [
        "value != 1",
        "!(value > 80)",
        'name == "tell" && value < 1',
        "!(value in [1.0])",
        "[1].all(n, value != n)",
    ],
)
def test_a_condition_that_needs_a_missing_value_cannot_be_evaluated(condition, value, told):
    with pytest.raises(ExpressionError, match=told):
        compiled(condition).holds({"name": "tell", "value": value})
