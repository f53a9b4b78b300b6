"""`with`, outputs, `each`, and runbooks that call each other."""

import sys
import threading
import time

import pytest

from standwatch.engine import decide
from standwatch.engine.advice import ModelProposal
from standwatch.llm.advisor import offers
from standwatch.spec import limits
from tests.runbooks.book import book, calls, fire, path, refusing, step, titles

ITEM = {"json": {"pod": "${{ item }}"}, "target": "${{ item }}"}


def printing(code):
    return {"type": "command", "argv": [sys.executable, "-c", code], "read_only": True}


async def test_with_fills_params_from_json_text_and_standard_output(rig, target):
    target.readings["/read"] = {"ticket": {"id": 7}}
    given = {"id": "${{ steps.a.output.ticket.id }}", "note": "${{ steps.b.output }} on ${{ labels.pod }}"}
    spec = book(
        target,
        [{"id": "a", "do": "read"}, {"id": "b", "do": "say"}, {"do": "fix", "with": given}],
        {
            "fix": {
                "json": "${{ params }}",
                "params": {"id": {"type": "integer"}, "note": {}, "by": {"default": "us"}},
            }
        },
    )
    spec["act"]["actions"]["say"] = printing("print('${' + '{ 1 + 1 }}')")
    await rig.serve(spec)
    await fire(rig)
    assert target.to("/fix")[0].body == {"id": 7, "note": "${{ 1 + 1 }} on a", "by": "us"}


async def test_an_output_that_does_not_fit_the_params_fails_the_step(rig, target):
    target.readings["/read"] = "many"
    steps = [{"id": "a", "do": "read"}, {"do": "fix", "with": {"n": "${{ steps.a.output }}"}}]
    await rig.serve(book(target, steps, {"fix": {"params": {"n": {"type": "integer"}}}}))
    failed = step(await fire(rig), "2")
    assert (failed["state"], failed["code"], calls(target)) == ("failed", "bad_arguments", [])
    assert "'many' is not of type 'integer'" in failed["reason"]


async def test_a_try_gives_the_result_of_the_fallback_that_ran_last(rig, target):
    refusing(target, "fix1")
    steps = [{"id": "t", "try": [{"id": "one", "do": "fix1"}, "fix2"]}, "page"]
    await rig.serve(
        book(target, steps, {"page": {"body": "${{ steps.one.state }}, ${{ steps.t.after.url }}"}})
    )
    await fire(rig)
    assert target.to("/page")[0].body["message"] == f"failed, {target.url}/fix2"


async def test_an_output_over_the_limit_reaches_a_message_cut_and_no_change(rig, target):
    uses = "${{ steps.a.output }}"
    spec = book(
        target,
        [{"id": "a", "do": "say"}, "fix"],
        {"fix": {"json": uses}, "page": {"body": uses}},
        on_failure="page",
    )
    spec["act"]["actions"]["say"] = printing(f"print('x' * {limits.OUTPUT_BYTES} + 'the end')")
    await rig.serve(spec)
    run = await fire(rig)
    assert "over the limit of 64 kB" in step(run, "2")["reason"]
    assert (calls(target), step(run, "1")["output"][-8:]) == (["page"], "xthe end")


async def test_each_does_its_items_in_order_and_stops_at_the_first_failure(rig, target):
    target.answer = lambda call: 400 if call.body == {"pod": "c"} else 200
    each = {"do": "fix", "each": '["a", "x", "b", "c", "d"]', "max": 5, "when": 'item != "x"'}
    await rig.serve(book(target, [each, "fix2"], {"fix": ITEM}))
    run = await fire(rig)
    assert [call.body["pod"] for call in target.to("/fix")] == ["a", "b", "c"]
    assert list(path(run).values()) == ["applied", "skipped", "applied", "failed", "skipped", "skipped"]
    assert [each["target"] for each in run["actions"] if each["left_in_place"]] == ["a", "b"]


async def test_at_once_is_reached_and_never_passed(rig, target):
    under_way, most, lock = set(), [], threading.Lock()

    def answer(call):
        with lock:
            under_way.add(call.body["pod"])
            most.append(len(under_way))
        time.sleep(0.3)
        under_way.discard(call.body["pod"])
        return 200

    target.answer = answer
    await rig.serve(
        book(target, [{"do": "fix", "each": "[1, 2, 3, 4, 5, 6, 7]", "max": 9, "at_once": 3}], {"fix": ITEM})
    )
    assert ((await fire(rig))["status"], len(most), max(most)) == ("completed", 7, 3)


async def test_more_items_than_max_block_the_step_and_the_changes_that_lead_up_to_it(rig, target):
    steps = ["fix1", {"do": "fix", "each": "[1, 2, 3]", "max": 2}]
    await rig.serve(book(target, steps, {"fix": ITEM}, on_failure="page"))
    run = await fire(rig)
    assert (path(run), calls(target)) == ({"1": "skipped", "2": "blocked", "F1": "applied"}, ["page"])
    assert (step(run, "2")["reason"], titles(target)) == (
        "each gave 3 items, and max is 2",
        ["a change was not made"],
    )


@pytest.mark.parametrize(("found", "state", "made"), [([], "skipped", ["fix2"]), ({"a": 1}, "failed", [])])
async def test_each_needs_a_list_which_may_be_empty(rig, target, found, state, made):
    target.readings["/read"] = {"pods": found}
    steps = [{"id": "r", "do": "read"}, {"do": "fix", "each": "steps.r.output.pods", "max": 2}, "fix2"]
    await rig.serve(book(target, steps, {"fix": ITEM}))
    assert (step(await fire(rig), "2")["state"], calls(target)) == (state, made)


async def test_items_that_a_read_found_are_shown_before_the_approval(rig, target):
    target.readings["/read"] = ["x", "y"]
    steps = [
        {"id": "r", "do": "read"},
        "fix1",
        {"id": "all", "do": "fix", "each": "steps.r.output", "max": 2},
        "page",
    ]
    page = {"body": '${{ steps.all.after.map(each, each.json.pod).join(" ") }}'}
    await rig.serve(book(target, steps, {"fix": ITEM, "page": page}, mode="manual"))
    run = await fire(rig)
    shown = [
        (each["runbook"]["number"], each["after"].get("json"))
        for each in run["actions"]
        if each["expires_at"]
    ]
    assert shown == [("2", None), ("3.1", {"pod": "x"}), ("3.2", {"pod": "y"})]
    assert (await rig.decide(run))["status"] == "completed"
    assert (calls(target), target.to("/page")[0].body["message"]) == (["fix1", "fix", "fix", "page"], "x y")


async def test_a_called_runbook_has_its_own_params_ids_and_undo_for_each_item(rig, target):
    target.answer = lambda call: 400 if (call.path, call.body) == ("/fix2", "n2 applied") else 200
    drain = {
        "params": {"node": {"type": "string"}},
        "undo": True,
        "steps": [{"id": "a", "do": "fix1"}, "fix2"],
    }
    actions = {
        "fix1": {"json": "${{ params.node }}"},
        "fix2": {"json": "${{ params.node }} ${{ steps.a.state }}"},
    }
    each = {"id": "a", "do": "drain", "each": '["n1", "n2", "n3"]', "max": 3, "with": {"node": "${{ item }}"}}
    await rig.serve(book(target, [each], actions, more={"drain": drain}, on_failure="page"))
    run = await fire(rig)
    assert calls(target) == ["fix1", "fix2", "fix1", "fix2", "undo-fix1", "page"]
    assert path(run) == {
        "1.1.1": "applied",
        "1.1.2": "applied",
        "1.2.1": "rolled_back",
        "1.2.2": "failed",
        "1.3.1": "skipped",
        "1.3.2": "skipped",
        "F1": "applied",
    }


async def test_a_model_proposes_a_runbook_with_params_and_it_waits(rig, target):
    spec = book(
        target,
        ["read", "fix"],
        {"fix": {"json": "${{ params.n }}"}},
        mode="manual",
        params={"n": {"type": "integer"}},
    )
    spec["decide"] = {"llm": {"model": "gpt-4o", "provider": "openai", "may_propose": ["book"]}}
    target.readings["/read"] = 1
    await rig.serve(spec)
    [offer] = offers(rig.spec)
    assert (offer.name, offer.parameters["required"]) == ("book", ["n"])
    with pytest.raises(ValueError, match="bad arguments"):
        await decide.propose(rig.engine, rig.spec, [ModelProposal("book", {"n": "all"})], by="ana")
    run = await rig.wait(
        0, await decide.propose(rig.engine, rig.spec, [ModelProposal("book", {"n": 3})], by="ana")
    )
    assert path(run) == {"1": "applied", "2": "awaiting_approval"}
    await rig.decide(run)
    assert target.to("/fix")[0].body == 3
