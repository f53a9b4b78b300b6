"""In Chromium: a click does only what it was aimed at, and the console says how things stand."""

from playwright.sync_api import expect

from tests.console.conftest import console, site  # noqa: F401
from tests.console.test_approving import APPROVER, TOKENS, button, confirm, go, sign_in
from tests.harness.specs import agent, alert
from tests.servers.process import wait_until

# ruff: noqa: F811 (tests take the imported fixture as an argument)

# Clicks in the first frame in which the element has moved, as a hand that was already on its way would.
CLICK_ONCE_MOVED = """element => {
    const top = () => element.getBoundingClientRect().top, before = top();
    const look = () => {
        if (top() === before) return requestAnimationFrame(look);
        element.dispatchEvent(new MouseEvent("click", {bubbles: true, detail: 1}));
        window.clicked = true;
    };
    look();
}"""

# Clicks Approve in the first frame in which there is one.
CLICK_ONCE_SHOWN = """() => {
    const look = () => {
        const button = document.querySelector("button.primary");
        if (!button) return requestAnimationFrame(look);
        button.dispatchEvent(new MouseEvent("click", {bubbles: true, detail: 1}));
        window.clicked = true;
    };
    look();
}"""


def card_of(page, pod):
    return page.get_by_role("article").filter(has_text=pod)


def ask(served, pod):
    """Gives the id of a run that waits for approval."""
    known = {run["id"] for run in served.runs()}
    served.signal(alert(pod))
    [run_id] = wait_until(lambda: {run["id"] for run in served.runs()} - known, "a new run")
    served.wait(run_id, "awaiting_approval")
    return run_id


def centre(part):
    box = part.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def approvals_sent(page):
    sent = []
    page.on("request", lambda request: "/agent/decisions" in request.url and sent.append(request.url))
    return sent


def fixed(target):
    return [call.body["pod"] for call in target.to("/fix")]


def test_a_double_click_on_next_does_not_decide_the_card_that_it_opens(console, site, target):
    site.do(site.rig.serve(agent(target, mode="manual")))
    site.do(site.rig.run(alert("pod-a", "pod-b")))
    sent = approvals_sent(console)
    console.goto(site.url)
    console.locator("a.opens").first.click()
    button(console, "Approve").click()
    next_one = console.get_by_role("link", name="Next: fix on pod-b")
    expect(next_one).to_be_visible()
    console.evaluate(CLICK_ONCE_SHOWN)
    next_one.click()
    wait_until(lambda: console.evaluate("window.clicked"), "the click")
    button(card_of(console, "pod-b"), "Approve").click(trial=True)
    target.wait_for(1)
    assert (fixed(target), len(sent)) == (["pod-a"], 1)


def test_a_button_that_a_banner_has_pushed_takes_no_click_but_takes_a_key(console, serve, target):
    other = agent(target) | {"agent": {"name": "billing"}}
    served = serve(agent(target, mode="manual"), other)
    served.signal(alert("pod-a"), agent="shop")
    sent = approvals_sent(console)
    console.set_viewport_size(
        {"width": 1280, "height": 1200}
    )  # once scrolled, Chromium keeps the button in place
    console.goto(served.url)
    expect(console.get_by_text("nothing to plot")).to_be_visible()
    approve = button(console, "Approve")
    approve.click(trial=True)

    approve.evaluate(CLICK_ONCE_MOVED)
    served.put("/agent/halt", params={"agent": "billing"}).raise_for_status()
    wait_until(lambda: console.evaluate("window.clicked"), "the click")
    approve.click(trial=True)
    assert (sent, target.calls) == ([], [])

    approve.focus()
    served.delete("/agent/halt").raise_for_status()
    expect(console.get_by_text("Halted")).to_have_count(0)
    console.keyboard.press("Enter")
    target.wait_for(1)
    assert fixed(target) == ["pod-a"]


def test_a_button_that_was_scrolled_to_takes_a_click_at_once(console, serve, target):
    served = serve(agent(target, mode="manual"))
    run_id = ask(served, "pod-a")
    console.set_viewport_size({"width": 360, "height": 500})
    console.goto(served.url)
    expect(console.get_by_text("nothing to plot")).to_be_visible()
    approve = button(console, "Approve")
    expect(approve).to_be_enabled()
    console.mouse.move(180, 250)
    console.mouse.wheel(0, 5000)
    at_the_end = "scrollY > 0 && scrollY + innerHeight >= document.documentElement.scrollHeight - 1"
    wait_until(lambda: console.evaluate(at_the_end), "the end of the page")
    console.mouse.click(*centre(approve))
    served.wait(run_id)
    assert fixed(target) == ["pod-a"]


def test_signing_out_in_one_tab_signs_out_the_others(console, browser, serve, target):
    served = serve(agent(target, mode="manual"), env={"STANDWATCH_TOKENS": TOKENS}, token=APPROVER)
    run_id = ask(served, "pod-a")
    context = browser.new_context()
    first, second, away = tabs = [context.new_page() for _ in range(3)]
    sockets = []
    second.on("websocket", lambda socket: sockets.append(socket))
    for tab in tabs:
        tab.goto(served.url)
        sign_in(tab, APPROVER)
        expect(button(tab, "Approve")).to_be_visible()
        expect(tab.get_by_text("Live")).to_be_visible()
    away.goto("about:blank")
    [socket] = sockets

    button(first, "Sign out").click()
    expect(second.get_by_label("Token")).to_be_visible()
    away.go_back()
    for tab in tabs:
        expect(tab.get_by_label("Token")).to_be_visible()
        expect(button(tab, "Approve")).to_have_count(0)
        assert APPROVER not in tab.evaluate("JSON.stringify([{...localStorage}, {...sessionStorage}])")
    assert (sockets, target.calls) == ([socket], [])

    sign_in(second, APPROVER)
    expect(button(second, "Approve")).to_be_visible()
    second.reload()
    button(second, "Approve").click()
    served.wait(run_id)
    assert fixed(target) == ["pod-a"]


def test_lifting_the_halt_on_every_agent_leaves_an_agents_own_halt_on(console, serve, target):
    billing = agent(target) | {"agent": {"name": "billing"}}
    served = serve(agent(target), billing)
    served.put("/agent/halt", params={"agent": "billing"}, json={"reason": "an audit"}).raise_for_status()
    console.goto(f"{served.url}/console/agents")
    confirm(console, "Halt all", "an incident")
    expect(console.get_by_text("an incident").first).to_be_visible()

    button(console, "Lift halt").first.click()
    question = console.get_by_role("dialog")
    expect(question).to_contain_text("Lift the halt on every agent?")
    asked = question.inner_text()
    button(question, "Lift halt").click()
    expect(question).to_have_count(0)
    for name in ("billing", "shop"):
        served.signal(alert(name), agent=name)
    for run in served.runs():
        served.wait(run["id"])
    assert fixed(target) == ["shop"]
    assert "billing" in asked
    expect(console.locator(".banners")).to_contain_text("an audit")
    expect(console.locator(".banners")).not_to_contain_text("an incident")

    served.put("/agent/halt", json={"reason": "another incident"}).raise_for_status()
    expect(button(console, "Lift halt")).to_have_count(2)
    button(console.get_by_role("alert").filter(has_text="an audit"), "Lift halt").click()
    expect(question).to_contain_text("One remains: on every agent")
    button(question, "Lift halt").click()
    expect(console.locator(".banners")).not_to_contain_text("an audit")
    assert [halt["agent"] for halt in served.get("/agent/halt").json()["halts"]] == [None]


def test_a_failed_rollback_is_shown_as_still_in_place_and_can_be_tried_again(console, serve, target):
    verify = {"within": "1s", "every": "0.2s", "rollback": True}
    action = {"undo": {"url": f"{target.url}/undo"}, "verify": verify}
    served = serve(agent(target, polled=True, mode="manual", action=action))
    target.readings["/cpu"] = [{"pod": "web", "cpu": 95}]
    target.answer = lambda call: 400 if call.path == "/undo" else 200
    run_id, page = served.run(), console.locator("main")
    console.goto(served.url)
    expect(page).to_contain_text("can be taken back")
    button(console, "Approve").click()
    served.wait(run_id)

    def expect_left_in_place():
        expect(page).to_contain_text("The change is still in place")
        expect(page).not_to_contain_text("can be taken back")

    expect_left_in_place()
    console.get_by_role("link", name="View run").click()
    expect(console.locator(".timeline").first).to_be_visible()
    expect_left_in_place()
    assert len(target.to("/undo")) == 1

    target.answer = lambda call: 200
    confirm(console, "Try the rollback again")
    expect(console.locator("summary").first).to_contain_text("Rolled back")
    expect(page).not_to_contain_text("The change is still in place")
    expect(button(console, "Try the rollback again")).to_have_count(0)
    assert (len(target.to("/fix")), len(target.to("/undo"))) == (1, 2)


def test_a_problem_that_came_back_is_not_shown_as_a_success(console, serve, target):
    served = serve(agent(target, mode="manual", action={"verify": {"every": "0.2s"}}))
    run_id = ask(served, "pod-a")
    served.post(f"/agent/approve/{run_id}").raise_for_status()
    wait_until(lambda: served.status(run_id)["actions"][0]["state"] == "verifying", "the change")
    served.signal(alert("pod-a", status="resolved"))
    assert served.wait(run_id)["actions"][0]["state"] == "verified"
    served.signal(alert("pod-a", starts="2026-12-25T12:00:00Z"))
    wait_until(lambda: served.status(run_id)["actions"][0].get("code") == "recurred", "the recurrence")

    console.goto(f"{served.url}/console/runs/{run_id}")
    expect(console.get_by_role("alert")).to_contain_text("The problem came back")
    expect(console.locator("summary .badges")).to_have_text("Changed, did not help Problem came back")
    go(console, "Agents")
    expect(console.locator(".rules")).to_contain_text("1 proposed: 1 ineffective.")
    assert fixed(target) == ["pod-a"]


def test_a_proposal_leaves_the_queue_with_its_problem_and_returns_with_it(console, serve, target):
    served = serve(agent(target, mode="manual"))
    run_id = ask(served, "pod-a")
    card, count = console.get_by_role("article"), console.locator("nav .count")
    console.goto(served.url)
    expect(count).to_have_text("1")
    expect(card).to_be_visible()

    served.signal(alert("pod-a", status="resolved"))
    expect(console.get_by_text("Nothing needs you")).to_be_visible()
    expect(count).to_have_count(0)
    served.signal(alert("pod-a"))
    expect(button(card, "Approve")).to_be_visible()
    expect(count).to_have_text("1")

    console.get_by_role("link", name="View run").click()
    expect(console.get_by_role("heading", level=1)).to_contain_text("Run")
    expect(button(card, "Approve")).to_be_visible()
    served.signal(alert("pod-a", status="resolved"))
    expect(card.get_by_text("The problem has gone.")).to_be_visible()
    expect(button(card, "Approve")).to_have_count(0)
    expect(console.locator("main")).not_to_contain_text("waits for approval")
    assert target.calls == []

    served.signal(alert("pod-a"))
    button(card, "Approve").click()
    served.wait(run_id)
    assert fixed(target) == ["pod-a"]
