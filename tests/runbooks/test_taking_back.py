"""`undo`, and what is left in place."""

import re

import pytest

from standwatch.people import controls
from tests.harness.rig import states
from tests.harness.specs import told
from tests.runbooks.book import VERIFY, book, calls, fire, path, refusing, step

THREE = ["fix1", "fix2", "fix3"]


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


async def test_a_step_that_is_settled_as_applied_is_verified_and_nothing_goes_on_by_itself(rig, target):
    refusing(target, "fix1", status=504)
    await rig.serve(book(target, [{"try": ["fix1", "fix2"]}], {"fix1": VERIFY}))
    run = await fire(rig)
    await controls.settle(rig.engine, step(run, "1a")["id"], landed=True, by="ana")
    assert path(await rig.wait(0, run)) == {"1a": "verifying", "1b": "skipped"}
    assert (path(await rig.wait(61, run))["1a"], calls(target)) == ("ineffective", ["fix1"])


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


async def test_what_an_undo_left_is_listed_in_the_order_in_which_to_take_it_back(rig, target):
    refusing(target, "fix3", "undo-fix2")
    await rig.serve(book(target, THREE, undo=True))
    await fire(rig)
    (text,) = told(target, "left in place")
    assert re.findall(r"(fix\d) on .*standwatch rollback", text) == ["fix2", "fix1"]
