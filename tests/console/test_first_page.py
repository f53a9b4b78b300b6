"""The first page in Chromium, on a night with many alerts."""

import re

import pytest
from playwright.sync_api import expect

from standwatch.people import controls
from tests.console.pages import PHONE, check_page
from tests.console.test_approving import APPROVER, TOKENS, button, sign_in
from tests.harness.specs import agent, alert
from tests.incidents.night import cluster, node, pod, send, waiting, webhook
from tests.runbooks.book import book, calls, fire, refusing
from tests.servers.process import wait_until


def row(page, title):
    return page.locator("a.opens").filter(has=page.get_by_text(title, exact=True))


def posted(target, path):
    return sorted(next(iter(call.body.values())) for call in target.to(path))


def test_the_critical_one_of_sixty_is_on_the_first_screen_and_the_rest_take_one_decision(
    console, site, target
):
    site.do(site.rig.serve(cluster(target, mode="manual")))
    site.do(send(site.rig, *(pod(f"{name}-{n}", on="node-1") for n in range(30) for name in ("web", "cron"))))
    site.do(site.rig.wait(30))
    console.set_viewport_size(PHONE)
    console.goto(site.url)
    expect(console.locator("a.opens")).to_have_count(30)
    critical = webhook(node(), pod("db-7"))
    critical["alerts"][0]["annotations"] = {
        "runbook_url": "https://wiki.example/node",
        "link": "javascript:alert(1)",
    }
    site.do(site.rig.submit(critical))
    expect(row(console, "drain on node-3")).to_be_in_viewport(ratio=1)
    expect(console.locator("nav .count")).to_have_text("61")
    check_page(console, "now")

    row(console, "drain on node-3").click()
    card = console.get_by_role("article")
    expect(card.locator("dd a")).to_have_text(["https://wiki.example/node"])
    expect(card.locator("header")).to_contain_text(
        "Critical Cause: NodeDown (node=node-3) · 2 alerts, 1 held"
    )
    card.get_by_label("Reason").fill("it is dead")
    check_page(console, "now-card")
    button(card, "Approve").scroll_into_view_if_needed()
    expect(card.locator(".subject")).to_be_in_viewport()
    console.get_by_role("link", name="View run").click()
    expect(console.get_by_role("heading", level=1)).to_contain_text("Run")
    console.go_back()
    console.reload()
    expect(card.get_by_label("Reason")).to_have_value("it is dead")
    button(card, "Approve").click()
    expect(card.locator(".outcome")).to_contain_text("Approved by local just now: it is dead")
    expect(card.get_by_role("link", name="Next: restart on")).to_be_visible()
    expect(card.get_by_role("alert")).to_have_count(0)
    button(console, "List").click()

    last = console.locator("a.opens").last
    last.scroll_into_view_if_needed()
    left_at = console.evaluate("scrollY")
    last.click()
    expect(card).to_be_visible()
    console.go_back()
    wait_until(lambda: console.evaluate("scrollY") == left_at > 0, "the place in the list")
    expect(last).to_be_focused()

    console.get_by_role("searchbox").fill("cron-1")
    button(console, "Select all 11").click()
    console.get_by_label("Select restart on cron-1", exact=True).uncheck()
    console.reload()
    button(console, "Approve…").click()
    question = console.get_by_role("dialog")
    expect(question.locator(".covered strong")).to_have_count(10)
    question.get_by_label("restart on cron-10").uncheck()
    check_page(console, "now-bulk")
    [lost] = [each for each in site.do(waiting(site.rig)) if each["target"] == "cron-11"]
    site.do(site.rig.decide({"id": lost["run_id"]}, False, only=[lost["id"]]))
    site.do(send(site.rig, pod("cron-100", on="node-1")))  # it matches the search, but was not listed
    site.do(site.rig.wait(30))
    target.answer = lambda call: 400 if call.body["service"] == "cron-19" else 200
    button(question, "Approve 9").click()
    expect(question).to_contain_text("8 proposals approved")
    expect(question).to_contain_text(
        "restart on cron-11: The proposal is not waiting for approval: it is rejected, by ana"
    )
    button(question, "Done").click()
    expect(console.locator("a.opens").first).to_contain_text("restart on cron-19Not fixed")
    expect(console.locator("a.opens")).to_have_count(4)
    site.do(site.rig.wait(1))
    assert (posted(target, "/drain"), posted(target, "/restart")) == (
        ["node-3"],
        [f"cron-{n}" for n in range(12, 20)],
    )


@pytest.mark.parametrize("site", [TOKENS], indirect=True)
def test_whoever_is_too_late_is_told_and_keeps_their_reason(console, site, target):
    site.do(site.rig.serve(agent(target, mode="manual", approvers=2)))
    run = site.do(site.rig.run(alert("web")))
    console.goto(site.url)
    sign_in(console, APPROVER)
    card = console.get_by_role("article")
    site.do(site.rig.decide(run, by="first"))
    expect(card).to_contain_text("1 of 2 approvals: first")
    card.get_by_label("Reason").fill("looks right")
    site.do(site.rig.decide(run, False, by="second", reason="wrong pod"))
    expect(card.locator(".outcome")).to_contain_text("Rejected by second just now: wrong pod")
    expect(card.get_by_role("alert")).to_contain_text("yours was not taken. Your reason was: looks right")

    target.answer = lambda call: 504
    run = site.do(site.rig.run(alert("db")))
    for name in ("first", "second"):
        site.do(site.rig.decide(run, by=name))
    row(console, "fix on db").click()
    expect(card).to_contain_text("approved by first and second")
    check_page(console, "now-unknown")
    button(card, "It landed").click()
    question = console.get_by_role("dialog")
    question.get_by_label("Reason").fill("I saw it")
    site.do(
        controls.settle(site.rig.engine, run["actions"][0]["id"], landed=False, by="first", reason="no trace")
    )
    expect(question.get_by_role("alert")).to_contain_text("settled by first: no trace")
    expect(question.get_by_label("Reason")).to_have_value("I saw it")
    expect(button(question, "It landed")).to_be_disabled()
    console.keyboard.press("Escape")
    expect(card.locator(".outcome")).to_contain_text("Settled by first: no trace")


def test_what_was_left_behind_comes_first_and_is_dealt_with_by_keyboard(console, site, target):
    site.do(site.rig.serve(book(target, ["fix-a", "fix-b"], mode="manual")))
    refusing(target, "fix-b")
    site.do(site.rig.decide(site.do(fire(site.rig, "half-done"))))
    site.do(fire(site.rig, "web"))
    console.goto(site.url)
    expect(console.locator("a.opens strong")).to_have_text(["fix-a on half-done", "book for web"])

    def press(part):
        for _ in range(40):
            if part.evaluate("part => part === document.activeElement"):
                return console.keyboard.press("Enter")
            console.keyboard.press("Tab")
        pytest.fail("Tab does not reach it")

    press(row(console, "fix-a on half-done"))
    expect(button(console, "Keep it")).to_be_visible()
    check_page(console, "now-left")
    press(button(console, "Keep it"))
    press(console.get_by_role("dialog").get_by_label("Reason"))
    expect(console.get_by_role("article")).to_contain_text("local has kept it")
    press(console.get_by_role("link", name="Next: book for web"))
    press(button(console, "Reject"))
    expect(console.locator("a.opens")).to_have_text([re.compile("book for half-doneNot fixed")])
    assert calls(target) == ["fix-a", "fix-b"]

    refusing(target)
    press(row(console, "book for half-done"))
    press(button(console, "Retry from fix-b"))
    expect(console.get_by_role("dialog")).to_contain_text("Try again from fix-b on half-done?")
    press(console.get_by_role("dialog").get_by_label("Reason"))
    expect(console.get_by_role("article")).to_contain_text("Not repeated From an earlier run")
    press(button(console, "Approve"))
    expect(console.locator("nav .count")).to_have_count(0)
    wait_until(lambda: calls(target) == ["fix-a", "fix-b", "fix-b"], "the retry")


def test_a_failure_shows_above_the_tabs_and_a_phone_on_its_side_has_them_at_the_left(console, site, target):
    site.do(site.rig.serve(agent(target, mode="manual")))
    site.do(site.rig.run(alert("web", "db", "cart")))
    target.answer = lambda call: (400, "the disk is read-only. " * 8)
    console.set_viewport_size(PHONE)
    console.goto(site.url)
    row(console, "fix on web").click()
    button(console, "Approve").click()
    outcome, tabs = console.locator(".outcome"), console.get_by_role("navigation", name="Main")
    expect(outcome).to_contain_text("read-only")
    wait_until(
        lambda: sum(outcome.bounding_box()[each] for each in ("y", "height")) <= tabs.bounding_box()["y"],
        "the scroll",
    )

    console.set_viewport_size({"width": 740, "height": 360})
    console.goto(site.url)
    button(console, "Select all 2").click()
    expect(console.locator("a.opens").first).to_be_in_viewport()
    assert tabs.bounding_box() == {"x": 0, "y": 0, "width": 72, "height": 360}


def test_a_pages_code_does_not_wait_for_the_server_and_shows_progress_if_it_is_slow(console, site, target):
    site.do(site.rig.serve(agent(target)))
    held = []
    console.route(re.compile("/agent/me|AgentsPage"), lambda route: held.append(route))
    with console.expect_response(re.compile("NowPage")):
        console.goto(site.url)
    expect(console.get_by_text("Loading the console")).to_be_visible()
    held.pop().continue_()
    expect(console.get_by_text("Nothing needs you")).to_be_visible()

    console.get_by_role("navigation").get_by_role("link", name="Agents").click()
    expect(console.get_by_role("progressbar")).to_be_visible()
    check_page(console, "opening")
    for route in held:
        route.continue_()
    expect(console.get_by_role("heading", level=1)).to_have_text("Agents")
    expect(console.get_by_role("progressbar")).to_have_count(0)


def test_a_page_that_was_first_opened_in_an_outage_loads_once_that_is_over(console, site, target):
    site.do(site.rig.serve(agent(target)))
    console.goto(site.url)
    expect(console.get_by_text("Nothing needs you")).to_be_visible()
    console.context.set_offline(True)
    console.get_by_role("navigation").get_by_role("link", name="Agents").click()
    expect(console.get_by_text("It opens as soon as Standwatch answers")).to_be_visible()
    console.context.set_offline(False)
    expect(button(console, "Run now")).to_be_visible()

    loads = []
    console.on("load", lambda page: loads.append(page.url))
    console.route(re.compile("ExplainPage"), lambda route: route.abort())
    console.get_by_role("navigation").get_by_role("link", name="Explain").click()
    expect(console.locator(".empty")).to_have_text("This page could not be loadedReload")
    expect(console.get_by_text("Live")).to_be_visible()
    assert loads == [f"{site.url}/explain"]
