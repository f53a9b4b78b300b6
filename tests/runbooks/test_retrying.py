"""A person's retry."""

import pytest

from standwatch.people import approvals, controls
from tests.harness.rig import states
from tests.harness.specs import agent, told, with_steps
from tests.runbooks.book import book, calls, fire, path, refusing, resolve, step

THREE = ["fix1", "fix2", "fix3"]


async def retry(rig, wanted):
    return await rig.wait(0, await controls.retry(rig.engine, wanted, by="ana"))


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


def left(run):
    return [each["name"] for each in run["actions"] if each["left_in_place"]]


async def cancelled_after_the_first_change(rig, target):
    await rig.serve(book(target, ["fix1", {"wait": "1s"}, "fix2", "fix3"], undo=True))
    run = await fire(rig)
    await controls.cancel(rig.engine, run["id"], by="ana")
    run = await rig.wait(0, run)
    assert left(run) == ["fix1"]
    return run


@pytest.mark.parametrize(
    ("fails", "then"), [("fix2", ["fix2", "undo-fix1"]), ("fix3", ["fix2", "fix3", "undo-fix2", "undo-fix1"])]
)
async def test_a_retry_that_fails_takes_back_what_it_took_over(rig, target, fails, then):
    cancelled = await cancelled_after_the_first_change(rig, target)
    refusing(target, fails)
    run = await rig.wait(1, await retry(rig, cancelled["id"]))
    asked = told(target, "approval needed")[0]
    assert "1. fix1 on a" in asked and "applied in an earlier run" in asked
    run = await rig.decide(run)
    assert (calls(target), path(run)["1"], left(run)) == (["fix1", *then], "rolled_back", [])


async def test_a_retry_that_is_rejected_changes_nothing_and_what_stands_can_be_taken_back_there(rig, target):
    cancelled = await cancelled_after_the_first_change(rig, target)
    run = await rig.decide(await rig.wait(1, await retry(rig, cancelled["id"])), approve=False)
    assert (calls(target), left(run), left(await rig.view(cancelled))) == (["fix1"], ["fix1"], [])
    await controls.roll_back(rig.engine, step(run, "1")["id"], by="ana")
    assert (left(await rig.wait(3, run)), calls(target)) == ([], ["fix1", "undo-fix1"])
    await rig.decide(await retry(rig, run["id"]))
    await rig.wait(1)
    assert calls(target) == ["fix1", "undo-fix1", *THREE]


async def test_a_change_that_a_retry_took_over_is_not_rolled_back_if_another_run_made_it_again(rig, target):
    cancelled = await cancelled_after_the_first_change(rig, target)
    await rig.wait(301)
    newer = await rig.wait(1, await fire(rig))
    await rig.wait(301)
    run = await rig.decide(await rig.wait(1, await retry(rig, cancelled["id"])), approve=False)
    with pytest.raises(approvals.Conflict, match=f"changed again since, in the run {newer['id']}"):
        await controls.roll_back(rig.engine, step(run, "1")["id"], by="ana")


async def test_a_change_that_a_retry_builds_on_cannot_be_rolled_back_under_it(rig, target):
    refusing(target, "fix3")
    await rig.serve(book(target, THREE))
    failed = await fire(rig)
    run = await retry(rig, failed["id"])
    with pytest.raises(approvals.Conflict, match=f"the run {run['id']} has taken it over"):
        await controls.roll_back(rig.engine, step(failed, "2")["id"], by="ana")
    refusing(target)
    assert (left(await rig.decide(run)), left(await rig.view(failed))) == ([], [])


async def test_a_retry_does_not_repeat_a_change_whose_undo_was_refused(rig, target):
    refusing(target, "fix3", "undo-fix2")
    await rig.serve(book(target, THREE, undo=True))
    failed = await fire(rig)
    refusing(target)
    run = await rig.decide(await retry(rig, failed["id"]))
    assert (calls(target), run["status"]) == ([*THREE, "undo-fix2", "fix3"], "completed")
