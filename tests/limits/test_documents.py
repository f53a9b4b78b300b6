"""YAML and JSON that are small as text and huge once they are decoded."""

import json

import pytest

from standwatch.spec import jsonvalues, loader
from standwatch.spec.faults import SpecError
from tests.limits import capped


def spec_with_aliases(count):
    aliases = ", ".join(["*text"] * count)
    return f"""
        agent: {{name: shop, description: &text {"a" * 1_000_000}}}
        act:
          actions:
            fix: {{type: http, url: "http://127.0.0.1", json: [{aliases}]}}
    """


def test_a_long_string_under_many_aliases_is_a_fault_at_load():
    with (
        capped.growing_by_under_half_a_gibibyte(),
        pytest.raises(SpecError, match="aliases expand to more than 16,000,000 characters"),
    ):
        loader.loads(spec_with_aliases(2000))


def test_a_long_string_under_a_few_aliases_loads():
    assert loader.loads(spec_with_aliases(2)).name == "shop"


def test_brackets_and_commas_in_strings_do_not_count_as_values():
    value = ['{[,"\\' * 100, "\\", ","]
    assert jsonvalues.loads(json.dumps(value), most_values=3) == value
    with pytest.raises(jsonvalues.TooMany):
        jsonvalues.loads(json.dumps([*value, 1]), most_values=3)
