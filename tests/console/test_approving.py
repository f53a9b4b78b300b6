"""Approvals, runs and agents in Chromium, against the real process."""

import re

from playwright.sync_api import expect

from tests.console import hostile
from tests.harness.specs import agent, alert
from tests.providers.script import call

APPROVER, VIEWER = "approver-secret-1", "viewer-secret-1"
TOKENS = f"oncall:approver:{APPROVER},wall:viewer:{VIEWER}"


def button(part, name):
    return part.get_by_role("button", name=name, exact=True)


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def confirm(page, label, reason=""):
    button(page, label).click()
    page.get_by_role("dialog").get_by_label("Reason").fill(reason)
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)


def go(page, name):
    if name == "Runs":
        go(page, "Changes")
    links = page.locator(".page-head") if name == "Runs" else page.get_by_role("navigation", name="Main")
    links.get_by_role("link", name=name).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(name)


def test_an_approval_from_a_phone_scales_a_real_deployment(console, serve, target, kubernetes, namespace):
    kubernetes.make_deployment(namespace, replicas=2)
    spec = agent(target, polled=True, mode="manual")
    spec["act"]["actions"]["fix"] = {
        "type": "kubernetes.scale",
        "kubeconfig": str(kubernetes.kubeconfig),
        "namespace": namespace,
        "deployment": "${{ labels.pod }}",
        "by": 1,
    }
    served = serve(spec, env={"STANDWATCH_TOKENS": TOKENS}, token=APPROVER)
    addresses = []
    console.on("request", lambda request: addresses.append(request.url))
    console.on("websocket", lambda socket: addresses.append(socket.url))
    console.set_viewport_size({"width": 360, "height": 740})
    console.goto(served.url)
    sign_in(console, "a guess")
    expect(console.get_by_role("alert")).to_contain_text("does not know that token")
    sign_in(console, VIEWER)
    expect(console.get_by_text("Nothing needs you")).to_be_visible()

    for cpu in (40, 95):
        target.readings["/cpu"] = [{"pod": "web", "cpu": cpu}]
        run = served.wait(served.run(), "completed", "awaiting_approval")
    card = console.get_by_role("article")
    expect(card).to_contain_text("replicas 2 → 3")
    expect(card).to_contain_text("min left")
    expect(card.get_by_role("img", name="2 readings, last 95, against a threshold of 80")).to_be_visible()
    for name in ("Now", "Agents", "Runs"):
        go(console, name)
        expect(console.locator("main .card:visible").first).to_be_visible()
        expect(console.locator("main button").filter(has_not_text="List")).to_have_count(0)
        assert console.evaluate("document.documentElement.scrollWidth") <= 360
    expect(console.get_by_role("link", name="Chat")).to_have_count(0)

    button(console, "Sign out").click()
    expect(console.get_by_label("Token")).to_be_visible()
    console.goto(f"{served.url}/console/runs/{run['id']}")  # the link in a message
    sign_in(console, APPROVER)
    card.get_by_label("Reason").fill("the sale has begun")
    assert kubernetes.replicas(namespace) == 2
    with console.expect_request("**/agent/decisions") as sent:
        for key in ("Tab", "Tab", "Enter"):
            console.keyboard.press(key)
    expect(card.locator(".outcome")).to_contain_text("Applied")

    assert kubernetes.replicas(namespace) == 3
    assert sent.value.post_data_json["proposals"][0]["plan_hash"] == run["plan_hash"]
    expect(console.locator(".timeline").first).to_contain_text("Approved by oncallthe sale has begun")
    assert console.evaluate("document.documentElement.scrollWidth") <= 360
    assert all(re.match(rf"(http|ws)://127.0.0.1:{served.port}/", each) for each in addresses)
    assert not [each for each in addresses if APPROVER in each or VIEWER in each]


def test_markup_in_an_alert_and_in_a_report_shows_as_text(console, serve, target, model_server):
    spec = agent(target, mode="manual", action={"json": {"title": "${{ annotations.summary }}"}})
    spec["decide"]["llm"] = model_server.llm(tools=[{"type": "runs"}])
    model_server.script(call("past_runs"), hostile.TEXT)
    served = serve(spec)
    console.goto(served.url)
    served.signal(alert(" ".join(hostile.STRINGS), annotations={"summary": hostile.TEXT}))
    hostile.expect_as_text(console.get_by_role("article"))
    console.get_by_role("link", name="View run").click()
    hostile.expect_as_text(console.locator(".markdown"))
    expect(console.get_by_text("past_runs")).to_be_visible()
    console.get_by_text("What was submitted").click()
    console.get_by_text("Explain: what each rule saw").click()
    hostile.expect_as_text(console.locator(".seen"))
    hostile.expect_as_text(console.locator("main"))
    assert spec["decide"]["llm"]["api_key"] not in served.get("/agent/agents").text


def test_a_person_rejects_cancels_halts_settles_resets_and_revokes(console, serve, target):
    action = {"approval": "earned", "verify": {"every": "0.2s"}}
    spec = agent(target, polled=True, rule={"cooldown": 0}, action=action, break_after=1, earn_after=1)
    served = serve(spec)
    target.readings["/cpu"] = [{"pod": "web", "cpu": 95}]
    card = console.get_by_role("article")

    def run_now():
        go(console, "Agents")
        button(console, "Run now").click()
        expect(button(card, "Approve")).to_be_visible()
        return console.url.rpartition("/")[2]

    console.goto(served.url)
    run_id = run_now()
    card.get_by_label("Reason").fill("not now")
    button(card, "Reject").click()
    assert served.wait(run_id)["actions"][0]["reason"] == "not now"

    run_id = run_now()
    confirm(console, "Cancel run")
    assert served.wait(run_id)["status"] == "cancelled"

    run_id = run_now()
    go(console, "Agents")
    confirm(console, "Halt", "an incident")
    assert served.get("/agent/halt").json()["reason"] == "an incident"
    go(console, "Now")
    expect(button(card, "Approve")).to_be_disabled()
    go(console, "Agents")
    confirm(console, "Lift halt")
    assert target.calls == []

    target.answer = lambda call: 504
    go(console, "Now")
    button(card, "Approve").click()
    confirm(console, "It did not land")
    assert served.wait(run_id)["actions"][0]["state"] == "failed"
    go(console, "Agents")
    confirm(console, "Reset breaker")

    def recover(call):
        target.readings["/cpu"] = [{"pod": "web", "cpu": 20}]
        return 200

    target.answer = recover
    run_now()
    button(card, "Approve").click()
    expect(card.locator(".outcome")).to_contain_text("Verified")
    go(console, "Agents")
    expect(card).to_contain_text("Acts alone")
    confirm(console, "Revoke autonomy")
    expect(card).to_contain_text("0 of the 1 verified approvals")
    assert len(target.calls) == 2

    go(console, "Runs")
    expect(console.locator(".runs li")).to_have_count(4)
    console.get_by_label("Status").select_option("cancelled")
    expect(console.locator(".runs li")).to_have_count(1)

    go(console, "Explain")
    console.get_by_label("Sample signal").fill('{"labels": {"pod": "web"}, "value": 12}')
    button(console, "Explain").click()
    expect(console.get_by_role("region", name="Explanation")).to_contain_text("Not matched")

    go(console, "Chat")
    expect(console.get_by_text("shop has no model")).to_be_visible()
    console.get_by_label("Message").fill("hello")
    console.keyboard.press("Enter")
    expect(console.get_by_role("alert")).to_contain_text("provider")
    expect(console.get_by_label("Message")).to_have_value("hello")
