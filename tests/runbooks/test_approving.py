"""An approval is bound to the steps that were shown."""

import pytest

from standwatch.flows import gate
from standwatch.people import approvals
from standwatch.store import proposals
from standwatch.store.ledger import StoredLedger
from tests.console.api import serve_api
from tests.harness.specs import alert, told
from tests.runbooks.book import VERIFY, book, calls, fire, path, refusing, resolve, step, titles

ESCALATION = [{"id": "logs", "do": "read"}, {"try": ["fix1", "fix2"]}]
WAITS = "awaiting_approval"


async def test_reads_run_first_and_one_approval_covers_the_fallbacks(rig, target):
    target.readings["/read"] = "# not a [heading](http://x.test)\nline two"
    await rig.serve(book(target, ESCALATION, {"fix1": VERIFY}, mode="manual", on_failure="page", undo=True))
    run = await fire(rig)
    assert (path(run), calls(target)) == ({"1": "applied", "2a": WAITS, "2b": WAITS, "F1": "pending"}, [])
    [message] = told(target, "approval needed")
    assert [line.strip() for line in message.splitlines()[:6]] == [
        f"1. read on a: GET {target.url}/read (applied)",
        "# not a [heading](http://x.test)",
        "line two",
        f"2a. fix1 on a: POST {target.url}/fix1 (taken back on failure)",
        f"2b. fix2 on a: POST {target.url}/fix2 (fallback; taken back on failure)",
        "F1. page on a: notify json: page (only on failure)",
    ]
    form = await rig.store.read(
        lambda tx: gate.describe(proposals.of_run(tx, run["id"]), StoredLedger(tx, "shop"), "link", None)
    )
    assert [line[4:] for line in form.splitlines() if line.startswith("#")] == [
        *("1. read on a", "2a. fix1 on a", "2b. fix2 on a", "F1. page on a", "What read found")
    ]
    assert "\n\n    # not a [heading](http://x.test)\n    line two\n\n" in form
    async with serve_api(rig) as api:
        [card] = (await api.http.get("/agent/approvals")).json()["waiting"]
    assert [each["runbook"]["role"] for each in card["runbook"]] == ["step", "step", "fallback", "on_failure"]
    assert card["runbook"][0]["output"] == target.readings["/read"]

    run = await rig.wait(61, await rig.decide(run, plan_hash=card["plan_hash"]))
    assert (run["status"], calls(target), titles(target)) == (
        "completed",
        ["fix1", "fix2"],
        ["approval needed"],
    )


async def test_one_steps_hash_does_not_approve_the_others(rig, target):
    await rig.serve(book(target, ["fix1", "fix2"], mode="manual"))
    run = await fire(rig)
    with pytest.raises(approvals.Conflict, match="plan_hash"):
        await rig.decide(run, plan_hash=step(run, "2")["plan_hash"])


@pytest.mark.parametrize("safety", [{}, {"approval_required": True}])
async def test_a_notification_never_waits_by_itself(rig, target, safety):
    await rig.serve(book(target, ["page", {"wait": "1s"}, "page2"], mode="manual", safety=safety))
    assert ((await rig.wait(1, await fire(rig)))["status"], calls(target)) == ("completed", ["page", "page2"])


async def test_a_read_waits_if_the_spec_says_so(rig, target):
    await rig.serve(book(target, ["read", "fix"], {"read": {"approval": "required"}}))
    assert path(await fire(rig)) == {"1": WAITS, "2": WAITS}


@pytest.mark.parametrize("approves", [True, False])
async def test_a_step_whose_plan_was_not_known_asks_again(rig, target, approves):
    target.answer = lambda call: (200, {"id": 7})
    actions = {"fix2": {"url": target.url + "/fix2/${{ steps.made.output.id }}"}}
    steps = [{"id": "made", "do": "fix1"}, "fix2"]
    await rig.serve(book(target, steps, actions, mode="manual", undo=True, on_failure="page"))
    first = await fire(rig)
    assert step(first, "2")["runbook"]["conditions"] == ["planned at its turn, when it may ask again"]
    run = await rig.decide(first)
    assert (step(run, "2")["state"], step(run, "2")["code"], calls(target)) == (WAITS, "not_shown", ["fix1"])
    assert "the plan of fix2 was not known at the last approval" in told(target, "approval needed")[1]
    with pytest.raises(approvals.Conflict, match="plan_hash"):
        await rig.decide(run, plan_hash=first["plan_hash"])
    await rig.decide(run, approves)
    assert calls(target)[1:] == (["fix2/7"] if approves else ["undo-fix1", "page"])


async def test_a_when_on_an_earlier_change_needs_no_second_approval(rig, target):
    steps = [{"id": "a", "do": "fix1"}, {"do": "fix2", "when": 'steps.a.state == "applied"'}]
    await rig.serve(book(target, steps, mode="manual"))
    run = await fire(rig)
    assert step(run, "2")["runbook"]["conditions"] == ['only if steps.a.state == "applied"']
    assert ((await rig.decide(run))["status"], calls(target)) == ("completed", ["fix1", "fix2"])


async def test_a_later_step_that_needs_approval_asks_before_the_first_change_but_a_fallback_at_its_turn(
    rig, target
):
    refusing(target, "fix1")
    needs = {"fix2": {"approval": "required"}}
    await rig.serve(book(target, ["fix1", "fix2"], needs))
    assert (path(await fire(rig, "a")), calls(target)) == ({"1": WAITS, "2": WAITS}, [])
    await rig.serve(book(target, [{"try": ["fix1", "fix2"]}], needs))
    assert (path(await fire(rig, "b")), calls(target)) == ({"1a": "failed", "1b": WAITS}, ["fix1"])


async def test_a_rejection_before_any_change_ends_it_without_a_page(rig, target):
    target.readings["/read"] = 1
    await rig.serve(book(target, ESCALATION, mode="manual", on_failure="page"))
    run = await rig.decide(await fire(rig), approve=False)
    assert (run["status"], calls(target), path(run)["F1"]) == ("completed", [], "skipped")


@pytest.mark.parametrize(("late", "made"), [(0, ["fix1", "fix2"]), (3600, ["fix1"])])
async def test_an_approval_covers_a_wait_and_no_more(rig, target, late, made):
    await rig.serve(book(target, ["fix1", {"wait": "2h"}, "fix2"], mode="manual", safety={"expires": "10m"}))
    run = await rig.wait(7200 + late, await rig.decide(await fire(rig)))
    assert (calls(target), step(run, "3")["code"]) == (made, "approval_lapsed" if late else None)


async def test_a_runbook_that_has_only_read_leaves_the_queue_and_goes_stale_with_its_problem(rig, target):
    target.readings["/read"] = 1
    await rig.serve(book(target, ESCALATION, mode="manual", on_failure="page"))
    run = await resolve(rig, await fire(rig))
    assert await rig.store.read(lambda tx: proposals.queue(tx, None, None, 10)) == ([], 0)
    run = await rig.decide(run)
    assert (path(run)["2a"], run["status"], calls(target)) == ("stale", "completed", [])


async def test_a_second_request_stays_in_the_queue_once_a_change_has_solved_the_problem(rig, target):
    steps = [{"id": "a", "do": "fix1"}, "fix2"]
    await rig.serve(
        book(target, steps, {"fix1": VERIFY, "fix2": {"json": "${{ steps.a.state }}"}}, mode="manual")
    )
    run = await rig.decide(await fire(rig))
    await rig.submit(alert("a", status="resolved"))
    await rig.wait(2)
    assert (await rig.store.read(lambda tx: proposals.queue(tx, None, None, 10)))[1] == 1
    assert (await rig.decide(run))["status"] == "completed"


@pytest.mark.parametrize(("room", "warned"), [(2, True), (3, False)])
async def test_the_approver_is_told_if_a_budget_has_no_room_for_every_change(rig, target, room, warned):
    safety = {"budgets": [{"max": room, "per": "1h"}]}
    await rig.serve(book(target, ["fix1", "fix2", "fix3"], mode="manual", safety=safety))
    await fire(rig)
    assert ("room for only 2 of 3 changes" in told(target, "approval needed")[0]) is warned
