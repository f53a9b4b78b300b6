"""`try`, `when`, `wait` and `on_failure`."""

import pytest

from standwatch.people import controls
from standwatch.store.ledger import StoredLedger
from tests.harness.specs import alert, told
from tests.runbooks.book import VERIFY, book, calls, fire, path, refusing, resolve, step, titles

ESCALATION = [{"id": "logs", "do": "read"}, {"try": ["fix1", "fix2"]}]
ACTIONS = {"fix1": VERIFY, "fix2": VERIFY, "page": {"body": "It said: ${{ steps.logs.output }}"}}


@pytest.fixture
async def escalation(rig, target):
    async def start(**keys):
        target.readings["/read"] = "out of memory"
        await rig.serve(
            book(target, ESCALATION, ACTIONS | keys.pop("actions", {}), on_failure=["page"], **keys)
        )
        return await fire(rig)

    return start


async def record(rig):
    return await rig.store.read(lambda tx: StoredLedger(tx, "shop").record("hot"))


async def test_a_fallback_that_helps_completes_the_run_and_nobody_is_told(rig, target, escalation):
    run = await escalation()
    assert path(run) == {"1": "applied", "2a": "verifying", "2b": "pending", "F1": "pending"}
    run = await resolve(rig, await rig.wait(61, run))
    assert path(run) == {"1": "applied", "2a": "ineffective", "2b": "verified", "F1": "skipped"}
    assert (run["status"], calls(target), titles(target)) == ("completed", ["fix1", "fix2"], [])
    counted = await record(rig)
    assert (counted.proposed, counted.verified, counted.ineffective, counted.bad_in_a_row) == (1, 1, 0, 0)
    assert counted.fallbacks == {"fix1": {"tried": 1, "helped": 0}, "fix2": {"tried": 1, "helped": 1}}


async def test_a_first_step_that_helps_needs_no_fallback(rig, target, escalation):
    run = await resolve(rig, await escalation())
    assert (run["status"], calls(target), step(run, "2b")["code"]) == ("completed", ["fix1"], "not_needed")


async def test_when_nothing_helps_the_page_holds_the_first_steps_output(rig, target, escalation):
    run = await rig.wait(61, await rig.wait(61, await escalation()))
    assert (run["status"], calls(target)) == ("failed", ["fix1", "fix2", "page"])
    assert target.to("/page")[0].body["message"] == "It said: out of memory"
    assert all(name in "".join(told(target, "did not help")) for name in ("fix1", "fix2"))
    counted = await record(rig)
    assert (counted.proposed, counted.ineffective, counted.bad_in_a_row) == (1, 1, 1)


async def test_a_problem_that_comes_back_takes_the_fallbacks_credit(rig, target, escalation):
    await resolve(rig, await escalation())
    await rig.submit(alert("a", starts="2026-12-25T12:00:30Z"))
    await rig.wait(1)
    assert (await record(rig)).fallbacks == {"fix1": {"tried": 1, "helped": 0}}


async def test_a_rolled_back_step_is_undone_before_its_fallback(rig, target, escalation):
    await rig.wait(61, await escalation(actions={"fix1": {"verify": {"within": "1m", "rollback": True}}}))
    assert calls(target) == ["fix1", "undo-fix1", "fix2"]


@pytest.mark.parametrize("cause", ["refused", "budget"])
async def test_a_refusal_or_a_limit_of_one_action_leads_to_the_fallback(rig, target, escalation, cause):
    refusing(target, "fix1")
    budgets = [{"max": 0, "per": "1h", "actions": "fix1"}] * (cause == "budget")
    run = await resolve(rig, await escalation(safety={"budgets": budgets}))
    assert (run["status"], calls(target)[-1], titles(target)) == ("completed", "fix2", [])


async def test_budgets_count_each_change(rig, target, escalation):
    run = await rig.wait(61, await escalation(safety={"budgets": [{"max": 1, "per": "1h"}]}))
    assert (step(run, "2b")["code"], run["status"], calls(target)) == ("budget", "failed", ["fix1", "page"])


@pytest.mark.parametrize("cause", ["unknown", "unverified", "halt"])
async def test_doubt_and_a_halt_try_no_fallback_and_still_page(rig, target, escalation, cause):
    refusing(target, *["fix1"] * (cause == "unknown"), status=504)
    run = await escalation(actions={"fix1": {"verify": {"source": None}}} if cause == "halt" else {})
    if cause == "halt":
        await controls.set_halt(rig.engine, None, on=True, by="ana")
    if cause == "unverified":
        rig.now += 3600
        await rig.restart()
    run = await rig.wait(400, run)
    assert calls(target) == ["fix1", "page"]
    assert step(run, "2b")["state"] == ("blocked" if cause == "halt" else "skipped")
    assert run["status"] == "failed"


async def test_a_problem_that_has_gone_ends_it_quietly_before_the_fallback(rig, target):
    target.answer = lambda call: target.readings.update({"/cpu": [{"pod": "a", "cpu": 5}]}) or 400
    spec = book(target, [{"try": ["fix1", "fix2"]}], on_failure=["page"])
    items = 'data.map(each, {"labels": dyn({"pod": each.pod}), "value": each.cpu})'
    spec["observe"] = {"sources": {"cpu": {"type": "http", "url": f"{target.url}/cpu", "items": items}}}
    spec["decide"]["rules"][0] |= {"source": "cpu", "condition": "value > 80"}
    target.readings["/cpu"] = [{"pod": "a", "cpu": 95}]
    await rig.serve(spec)
    run = await rig.run()
    assert (path(run), step(run, "1b")["code"]) == (
        {"1a": "failed", "1b": "stale", "F1": "skipped"},
        "problem_gone",
    )
    assert (run["status"], calls(target), titles(target)) == ("completed", ["fix1"], [])


async def test_a_repeat_that_a_guard_blocks_pages_nobody(rig, target, escalation):
    await escalation()
    await rig.submit(alert("a", starts="2026-12-25T11:30:00Z"))
    await rig.wait(1)
    assert [each["state"] for each in (await rig.actions())[4:]] == [
        "blocked",
        "skipped",
        "skipped",
        "skipped",
    ]
    assert calls(target) == ["fix1"]


async def test_when_skips_a_step_by_the_alert_or_by_an_earlier_output(rig, target):
    target.readings["/read"] = {"stuck": 3}
    steps = [
        {"id": "found", "do": "read"},
        {"do": "fix1", "when": 'labels.pod == "b"'},
        {"do": "fix2", "when": "steps.found.output.stuck > 2"},
        {"do": "fix3", "when": "steps.found.output.stuck > 5"},
        "fix4",
    ]
    await rig.serve(book(target, steps))
    run = await fire(rig)
    assert (run["status"], calls(target), step(run, "4")["code"]) == (
        "completed",
        ["fix2", "fix4"],
        "condition",
    )


@pytest.mark.parametrize(("name", "made"), [("fix2", ["fix1", "page"]), ("page2", ["fix1", "fix3"])])
async def test_a_when_without_data_skips_a_message_but_stops_at_a_change(rig, target, name, made):
    steps = [{"id": "a", "do": "fix1"}, {"do": name, "when": "steps.a.after.nothing == 1"}, "fix3"]
    await rig.serve(book(target, steps, undo=True, on_failure=["fix4", "page"]))
    await fire(rig)
    assert calls(target) == made


async def test_a_wait_holds_no_lease_and_outlives_a_restart(rig, target):
    await rig.serve(book(target, ["fix1", {"wait": "30s"}, "fix2"]))
    run = await fire(rig)
    assert step(run, "2")["runbook"]["wait_until"] == rig.now + 30
    await rig.restart()
    assert (path(await rig.wait(29, run))["2"], calls(target)) == ("applying", ["fix1"])
    assert ((await rig.wait(1, run))["status"], calls(target)) == ("completed", ["fix1", "fix2"])


async def test_a_cancel_ends_a_wait_and_starts_nothing(rig, target):
    await rig.serve(book(target, ["fix1", {"wait": "1h"}, "fix2"], undo=True, on_failure=["page"]))
    run = await fire(rig)
    await controls.cancel(rig.engine, run["id"], by="ana")
    run = await rig.wait(0, run)
    assert (run["status"], calls(target), titles(target)) == (
        "cancelled",
        ["fix1"],
        ["a change is left in place"],
    )


async def test_a_page_goes_out_although_the_clean_up_before_it_failed(rig, target):
    refusing(target, "fix2", "fix3")
    await rig.serve(book(target, ["fix1", "fix2"], on_failure=["fix3", "page"]))
    await fire(rig)
    assert calls(target) == ["fix1", "fix2", "fix3", "page"]


async def test_a_failure_before_any_change_pages_and_cleans_nothing_up(rig, target):
    refusing(target, "fix1")
    await rig.serve(book(target, ["fix1"], on_failure=["fix2", "page"]))
    await fire(rig)
    assert calls(target) == ["fix1", "page"]


async def test_in_simulation_nothing_is_called_and_a_missing_output_is_no_fault(rig, target):
    spec = book(
        target,
        [{"id": "a", "do": "read"}, {"wait": "1h"}, "fix1"],
        {"fix1": {"json": "${{ steps.a.output.id }}"}},
    )
    await rig.serve(spec | {"agent": {"name": "shop", "mode": "simulation"}})
    run = await fire(rig)
    assert (set(path(run).values()), run["status"], target.calls) == ({"simulated"}, "completed", [])
