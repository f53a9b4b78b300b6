"""`undo`, and a person's retry."""

import pytest

from standwatch.people import approvals, controls
from tests.harness.rig import states
from tests.harness.specs import agent, told, with_steps
from tests.runbooks.book import VERIFY, book, calls, fire, path, refusing, resolve, step

THREE = ["fix1", "fix2", "fix3"]


async def retry(rig, wanted):
    return await rig.wait(0, await controls.retry(rig.engine, wanted, by="ana"))


async def test_changes_are_taken_back_last_first_and_then_on_failure_runs(rig, target):
    refusing(target, "fix3")
    await rig.serve(book(target, THREE, undo=True, on_failure="page"))
    run = await fire(rig)
    assert calls(target) == [*THREE, "undo-fix2", "undo-fix1", "page"]
    assert (run["status"], [each for each in run["actions"] if each["left_in_place"]]) == ("failed", [])


async def test_verified_and_ineffective_changes_are_taken_back_too(rig, target):
    await rig.serve(
        book(target, ["fix0", {"try": ["fix1", "fix2"]}], {"fix1": VERIFY, "fix2": VERIFY}, undo=True)
    )
    run = await rig.wait(61, await rig.wait(61, await fire(rig)))
    assert calls(target) == ["fix0", "fix1", "fix2", "undo-fix2", "undo-fix1", "undo-fix0"]
    assert set(path(run).values()) == {"rolled_back"}


async def test_a_change_without_an_undo_is_passed_over_and_reported(rig, target):
    refusing(target, "fix3")
    await rig.serve(book(target, THREE, {"fix2": {"undo": None}}, undo=True))
    await fire(rig)
    assert calls(target) == [*THREE, "undo-fix1"]
    [message] = told(target, "left in place")
    assert ("fix2 on" in message, "fix1 on" in message) == (True, False)


async def test_an_undo_that_fails_holds_up_the_earlier_ones_until_it_is_tried_again(rig, target):
    refusing(target, "fix3", "undo-fix2")
    await rig.serve(book(target, THREE, undo=True, on_failure="page"))
    run = await fire(rig)
    assert calls(target) == [*THREE, "undo-fix2", "page"]
    assert [each["left_in_place"] for each in run["actions"]] == [True, True, False, False]
    refusing(target)
    await controls.roll_back(rig.engine, step(run, "2")["id"], by="ana")
    assert states(await rig.wait(3, run))[:2] == ["rolled_back"] * 2
    assert calls(target)[5:] == ["undo-fix2", "undo-fix1"]


@pytest.mark.parametrize(("landed", "then"), [(False, ["undo-fix1"]), (True, [])])
async def test_nothing_is_taken_back_while_an_outcome_is_unknown(rig, target, landed, then):
    refusing(target, "fix2", status=504)
    await rig.serve(book(target, THREE, undo=True, on_failure=["fix4", "page"]))
    run = await fire(rig)
    assert calls(target) == ["fix1", "fix2", "page"]
    await controls.settle(rig.engine, step(run, "2")["id"], landed=landed, by="ana")
    await rig.wait(0)
    assert calls(target)[3:] == then


async def test_a_message_that_does_not_get_through_takes_nothing_back(rig, target):
    refusing(target, "page")
    await rig.serve(book(target, ["fix1", "page"], undo=True))
    assert (path(await fire(rig)), calls(target)) == ({"1": "applied", "2": "failed"}, ["fix1", "page"])


async def test_a_fallback_that_failed_half_way_is_reported_although_the_next_one_helped(rig, target):
    refusing(target, "fix2")
    await rig.serve(book(target, [{"try": ["gently", "fix3"]}], more={"gently": {"steps": ["fix1", "fix2"]}}))
    run = await fire(rig)
    assert (run["status"], calls(target)) == ("completed", THREE)
    assert "fix1 on" in told(target, "left in place")[0]


async def test_a_retry_goes_on_from_the_failed_step_with_earlier_outputs_and_a_new_approval(rig, target):
    refusing(target, "fix2")
    target.readings["/read"] = "first"
    steps = [{"id": "r", "do": "read"}, *THREE]
    await rig.serve(book(target, steps, {"fix3": {"json": "${{ steps.r.output }}"}}))
    failed = await fire(rig)
    assert [each["can_retry"] for each in failed["actions"]] == [False, False, True, False]

    target.readings["/read"] = "second"
    mended = {"fix2": {"url": f"{target.url}/mended"}, "fix3": {"json": "${{ steps.r.output }}"}}
    await rig.serve(book(target, steps, mended))
    run = await retry(rig, failed["id"])
    assert states(run) == ["skipped", "skipped", "awaiting_approval", "awaiting_approval"]
    assert (step(run, "3")["code"], step(run, "3")["retry_of"]) == ("retry", failed["id"])
    with pytest.raises(approvals.Conflict, match="tried again already"):
        await retry(rig, failed["id"])
    assert (await rig.decide(run))["status"] == "completed"
    assert (calls(target), target.to("/fix3")[0].body) == (["fix1", "fix2", "mended", "fix3"], "first")


async def test_a_retry_does_again_what_was_taken_back(rig, target):
    refusing(target, "fix3")
    await rig.serve(book(target, THREE, {"fix1": {"undo": None}}, undo=True))
    failed = await fire(rig)
    refusing(target)
    await rig.decide(await retry(rig, step(failed, "3")["id"]))
    assert calls(target) == [*THREE, "undo-fix2", "fix2", "fix3"]


async def test_a_retry_repeats_no_item_that_landed(rig, target):
    target.answer = lambda call: 400 if call.body == 2 else 200
    each = {"do": "fix", "each": "[1, 2, 3]", "max": 3, "at_once": 3}
    await rig.serve(book(target, [each], {"fix": {"json": "${{ item }}", "target": "${{ item }}"}}))
    failed = await fire(rig)
    refusing(target)
    await rig.decide(await retry(rig, failed["id"]))
    assert sorted(call.body for call in target.to("/fix")) == [1, 2, 2, 3]


@pytest.mark.parametrize(("number", "again"), [("1a", ["fix1"]), ("1b", ["fix2"])])
async def test_a_retry_can_start_at_any_fallback(rig, target, number, again):
    refusing(target, "fix1", "fix2")
    await rig.serve(book(target, [{"try": ["fix1", "fix2"]}]))
    failed = await fire(rig)
    refusing(target)
    assert (await rig.decide(await retry(rig, step(failed, number)["id"])))["status"] == "completed"
    assert calls(target)[2:] == again


async def test_a_retry_changes_nothing_for_a_problem_that_has_gone(rig, target):
    refusing(target, "fix1")
    await rig.serve(book(target, ["fix1"]))
    failed = await resolve(rig, await fire(rig))
    assert (states(await retry(rig, failed["id"])), calls(target)) == (["stale"], ["fix1"])


async def test_a_list_and_a_lone_action_can_be_retried_too(rig, target):
    for pod, spec, ended in (
        ("a", agent(target), ["applied"]),
        ("b", with_steps(agent(target), target, then={}), ["skipped", "applied"]),
    ):
        refusing(target, "fix" if pod == "a" else "then")
        await rig.serve(spec)
        failed = await fire(rig, pod)
        refusing(target)
        assert states(await rig.decide(await retry(rig, failed["id"]))) == ended


@pytest.mark.parametrize(
    ("obstacle", "words"),
    [
        ("unknown", "Settle it"),
        ("halt", "halted by"),
        ("edit", "have been edited"),
        ("success", "only a runbook"),
    ],
)
async def test_a_retry_is_refused_with_the_reason(rig, target, obstacle, words):
    refusing(target, *["fix2"] * (obstacle != "success"), status=504 if obstacle == "unknown" else 400)
    await rig.serve(book(target, THREE))
    run = await fire(rig)
    await controls.set_halt(rig.engine, None, on=obstacle == "halt", by="ana")
    await rig.serve(book(target, THREE[::-1] if obstacle == "edit" else THREE))
    with pytest.raises(approvals.Conflict, match=words):
        await retry(rig, run["id"])
