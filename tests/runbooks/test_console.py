"""Runbooks in Chromium, against the real process."""

import re

from playwright.sync_api import expect

from tests.console.conftest import console  # noqa: F401
from tests.console.test_approving import button, confirm, go
from tests.night.test_console import ask
from tests.runbooks.book import book, calls, refusing

# ruff: noqa: F811 (tests take the imported fixture as an argument)


def step(part, number):
    numbered = part.page.locator(".number").get_by_text(number, exact=True)
    return part.get_by_role("listitem").filter(has=numbered)


def test_the_card_shows_every_step_and_the_run_page_the_path_taken(console, serve, target):
    steps = ["read-logs", {"try": ["fix-a", "fix-b", "fix-c"]}, {"wait": "1h"}]
    served = serve(book(target, steps, mode="manual", on_failure=["page"]))
    target.readings["/read-logs"] = {"last": "<img src=x onerror=alert(1)> out of memory"}
    refusing(target, "fix-a")
    run_id = ask(served, "web")
    console.goto(f"{served.url}/console/runs/{run_id}")
    card, taken = console.get_by_role("article"), console.get_by_role("region", name="Runbook book")
    expect(card.locator(".number")).to_have_text(["1", "2a", "2b", "2c", "3", "F1"])
    expect(card.get_by_text("Fallback", exact=True)).to_have_count(2)
    expect(step(card, "F1")).to_contain_text("Only on failure")
    expect(step(card, "1")).to_contain_text("<img src=x onerror=alert(1)> out of memory")

    button(card, "Approve").click()
    for number, state in {"2a": "Failed", "2b": "Applied", "2c": "Skipped", "3": "Waiting"}.items():
        expect(step(taken, number).locator(".badges")).to_contain_text(state)
    assert calls(target) == ["fix-a", "fix-b"]

    served.post(f"/agent/cancel/{run_id}").raise_for_status()
    go(console, "Runs")
    expect(console.locator(".runs strong")).to_have_text(re.compile("^book for "))
    go(console, "Agents")
    expect(console.locator(".rules .facts > div")).to_have_text(
        ["fix-asucceeded 0 of 1 time", "fix-bsucceeded 1 of 1 time"]
    )


def test_a_second_request_says_why_and_can_be_approved_on_the_same_card(console, serve, target):
    actions = {"fix-b": {"json": {"after": "${{ steps.first.state }}"}}}
    served = serve(book(target, [{"id": "first", "do": "fix-a"}, "fix-b"], actions, mode="manual"))
    run_id = ask(served, "web")
    console.goto(served.url)
    card = console.get_by_role("article")
    expect(step(card, "2")).to_contain_text("Planned at its turn")
    button(card, "Approve").click()
    expect(card).to_contain_text("It asks again, because the plan of fix-b was not known")
    assert calls(target) == ["fix-a"]
    button(card, "Approve").click()
    served.wait(run_id, "completed")
    assert [call.body for call in target.to("/fix-b")] == [{"after": "applied"}]


def test_a_failed_runbook_is_retried_from_its_step_and_a_change_is_taken_back(console, serve, target):
    served = serve(book(target, ["fix-a", "fix-b", "fix-c"], mode="manual"))
    refusing(target, "fix-c")
    run_id = ask(served, "web")
    served.approve(run_id)
    served.wait(run_id, "failed")
    console.set_viewport_size({"width": 360, "height": 740})
    console.goto(f"{served.url}/console/runs/{run_id}")
    taken = console.get_by_role("region", name="Runbook book")
    expect(button(taken, "Retry from this step")).to_have_count(1)
    assert console.evaluate("document.documentElement.scrollWidth") == 360

    button(step(taken, "2"), "Take it back").click()
    button(console.get_by_role("dialog"), "Take it back").click()
    expect(step(taken, "2").locator(".badges")).to_contain_text("Rolled back")
    refusing(target)
    confirm(console, "Retry from this step")
    card = console.get_by_role("article")
    expect(card).to_contain_text(f"A retry of run {run_id[:8]}")
    button(card, "Approve").click()
    served.wait(served.status(run_id)["actions"][0]["retried_in"], "completed")
    assert calls(target) == ["fix-a", "fix-b", "fix-c", "undo-fix-b", "fix-b", "fix-c"]
