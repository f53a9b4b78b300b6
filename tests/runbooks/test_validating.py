import textwrap

import jsonschema
import pytest
import yaml

from standwatch.spec import loader, schema, warnings
from standwatch.spec.faults import SpecError

SPEC = """\
agent: {name: shop}
decide:
  rules:
    - {name: hot, action: book}
act:
  actions:
    fix: {type: http, url: "http://shop.test/fix"}
    tell: {type: notify, body: "${{ params.text }}", params: {text: {type: string}}}
    page: {type: notify, body: "${{ steps.logs.output }}"}
    evict: {type: http, url: "http://shop.test/${{ item }}"}
  runbooks:
    book:
"""


def spec(text):
    return SPEC + textwrap.indent(textwrap.dedent(text).strip("\n"), " " * 6) + "\n"


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("steps: [fxi]", 13, 'unknown action "fxi". Did you mean "fix"?'),
        ("steps: [{try: [fix, {do: nope}]}]", 13, 'unknown action "nope"'),
        ("steps: [fix]\non_failure: nope", 14, 'unknown action "nope"'),
        (
            "steps:\n- {id: log, do: fix}\n- page",
            15,
            '"page" uses the unknown step "logs". Did you mean "log"?',
        ),
        ("steps:\n- page\n- {id: logs, do: fix}", 14, "which does not come before it"),
        ("steps:\n- {id: a, do: fix, when: steps.a.state == 'applied'}", 14, "which does not come before it"),
        ("steps:\n- {id: logs, do: fix, when: value > 1}\n- page", 15, "may not have run"),
        ("steps:\n- try: [fix, {id: logs, do: fix}]\n- page", 15, "may not have run"),
        ("steps: [fix, {id: logs, do: fix}]\non_failure: [page]", 14, "may not have run"),
        ("steps:\n- {id: a, do: fix}\n- {do: fix, when: steps.a.outptu == 1}", 15, 'no field "outptu"'),
        ("steps:\n- {id: a, do: fix}\n- {do: fix, when: steps.a.state == 'done'}", 15, 'never "done"'),
        ("steps: [{do: tell, with: {text: 1}}]", 13, "1 is not of type 'string'"),
        ("steps: [fix, book]", 12, "it calls itself: book → book"),
        ("steps: [fix]\non_failure: [{try: [book]}]", 12, "it calls itself"),
        ("steps: [{do: evict, each: '[1]'}]", 13, '"each" needs "max"'),
        ("steps: [{do: evict, each: '[1]', max: 101}]", 13, "less than or equal to 100"),
        ("steps: [{do: fix, at_once: 2}]", 13, 'go with "each"'),
        ("steps: [evict]", 4, '"book" uses `item` outside a step with "each"'),
        ("steps: [{do: fix, wait: 1s}]", 13, "exactly one of"),
        ("steps: [{do: fix, wiht: {}}]", 13, 'unknown key "wiht". Did you mean "with"?'),
        ("steps: [{id: my-step, do: fix}]", 13, 'cannot follow "steps."'),
        ("steps:\n- {id: a, do: fix}\n- {id: a, do: fix}", 15, 'another step has the id "a"'),
        ("steps: [tell]", 13, '"tell" needs the param "text"'),
        ("steps: [{do: tell, with: {text: a, txet: b}}]", 13, 'has no param "txet"'),
        ("steps: [{do: tell, with: {text: '${{ lables.a }}'}}]", 13, 'Did you mean "labels"?'),
        ("steps: [{do: evict, each: sources.pods, max: 1}]", 13, 'unknown source "pods"'),
        ("steps: [fix]\nparams: {n: {}}", 4, "which a rule cannot give"),
        ("steps: []", 13, "must not be empty"),
        (
            "steps:" + "\n- {do: evict, each: '[1]', max: 70}" * 3,
            12,
            "it has 210 steps, and the limit is 200",
        ),
    ],
)
def test_a_fault_is_found_at_load_with_its_line(text, line, words):
    with pytest.raises(SpecError) as caught:
        loader.loads(spec(text))
    assert [(fault.line, words in fault.message) for fault in caught.value.faults] == [(line, True)], (
        caught.value
    )


@pytest.mark.parametrize(
    "use",
    [
        "{do: page, when: has(steps.logs)}",
        "{do: page, when: '\"logs\" in steps'}",
        "{try: [page], when: has(steps.logs) && value > 2}",
        "{do: tell, with: {text: '${{ steps.?logs.output.orValue(\"\") }}'}}",
        "{do: tell, with: {text: '${{ has(steps.logs) ? steps.logs.output : \"steps.none\" }}'}}",
        "{do: tell, with: {text: '${{ data.map(item, item.id)[0] + data.map(steps, steps.id)[0] }}'}}",
    ],
)
def test_a_guarded_use_loads_and_fits_the_schema(use):
    text = spec(f"steps:\n- {{id: logs, do: fix, when: value > 1}}\n- {use}\n- fix")
    assert len(loader.loads(text).runbooks["book"].steps) == 3
    jsonschema.validate(yaml.safe_load(text), schema.generate())


def test_a_rule_cannot_name_an_action_that_needs_a_runbook():
    with pytest.raises(SpecError, match="can only be a step of a runbook"):
        loader.loads(spec("steps: [fix]").replace("action: book", "action: page"))


def test_runbooks_that_call_each_other_too_deeply_are_refused():
    chain = "".join(f"    b{n}: {{steps: [b{n + 1}, b{n + 1}]}}\n" for n in range(300))
    with pytest.raises(SpecError, match="5 deep at most"):
        loader.loads(spec("steps: [b0]") + chain + "    b300: {steps: [fix]}\n")


def test_validate_warns_of_a_get_that_counts_as_a_change_and_of_a_step_that_undo_cannot_take_back():
    text = spec("undo: true\nsteps: [fix, fix]").replace('/fix"', '/fix", method: GET')
    assert [each.message.partition(": ")[2][:24] for each in warnings.of(loader.loads(text))] == [
        "a GET counts as a change",
        "it has `undo: true`, but",
    ]


def test_an_edit_of_a_step_is_an_edit_of_the_rule():
    before = spec("steps: [fix]")
    assert loader.loads(before).edition("hot") != loader.loads(before.replace("/fix", "/other")).edition(
        "hot"
    )
