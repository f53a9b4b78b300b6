"""An incident's page in Chromium."""

import re
from datetime import UTC, datetime
from pathlib import Path

from playwright.sync_api import expect

from standwatch.adapters.diagnosis import files
from standwatch.adapters.diagnosis.enricher import Diagnose
from standwatch.incidents.diagnosis.diagnose import diagnose
from tests.console import hostile
from tests.console.pages import check_page
from tests.console.test_approving import button, confirm
from tests.incidents.night import cluster, listed, node, pod, send, webhook
from tests.providers.script import Failure, Reply
from tests.runbooks.book import book, calls, refusing

EXAMPLE = Path(__file__).parents[2] / "examples/diagnosis"
NO_POLLING = "{ const set = setInterval; setInterval = (call, ms) => ms < 20_000 ? set(call, ms) : 0 }"


def test_an_incident_shows_its_cause_diagnosis_path_timeline_and_postmortem(
    console, site, target, monkeypatch
):
    async def from_the_example(self, service, symptom):
        at = datetime(2026, 12, 25, 12, tzinfo=UTC).timestamp()
        return diagnose(
            service,
            symptom,
            at,
            files.calls_in(EXAMPLE / "calls.yaml"),
            files.metrics_in(EXAMPLE / "metrics.json"),
        )

    monkeypatch.setattr(Diagnose, "_diagnose", from_the_example)
    spec = book(target, ["read-logs", {"try": ["fix-a", "fix-b"]}], mode="manual")
    spec["observe"] = {"enrich": [{"type": "diagnose", "url": target.url}]}
    spec["decide"]["rules"][0]["condition"] = 'name in ["SlowWeb", "PodDown"]'
    spec["incidents"] = {
        "causes": [{"when": 'name == "SlowWeb"', "explains": 'name == "PodDown"', "equal": ["node"]}]
    }
    site.do(site.rig.serve(spec))
    target.readings["/read-logs"] = {"last": "timeout"}
    refusing(target, "fix-a")
    cause = pod("web") | {"alertname": "SlowWeb", "severity": "critical"}
    body = webhook(cause, *(pod("cart", n) for n in range(8)))
    body["alerts"][0]["annotations"] = {"description": hostile.TEXT}
    site.do(site.rig.submit(body))
    console.context.grant_permissions(["clipboard-read", "clipboard-write"])
    console.goto(f"{site.url}/incidents?q=cart-7&status=open")
    expect(console.locator("a.opens")).to_contain_text("9 alerts")
    check_page(console, "incidents")
    console.locator("a.opens").click()

    alerts, done, timeline, diagnosis = (
        console.get_by_role("region", name=name)
        for name in ("Cause and symptoms", "What was done", "Timeline", "Diagnosis")
    )
    expect(diagnosis).to_contain_text("Likely cause: db")
    expect(diagnosis.get_by_role("img").first).to_contain_text(re.compile(r"began \d\d:\d\d \w"))
    alerts.locator("summary").first.click()
    hostile.expect_as_text(alerts)
    button(alerts, "Show 3 more").click()
    button(console, "Approve").click()
    expect(done.locator(".number")).to_have_text(["1", "2a", "2b"])
    expect(timeline).to_contain_text("Applied fix-b on web-1")
    expect(timeline.get_by_text("6 more like this")).to_have_count(2)
    timeline.get_by_role("button").click()
    expect(timeline.get_by_text("as a symptom")).to_have_count(8)
    button(console, "Draft the postmortem").click()
    console.reload()
    expect(alerts.get_by_text("Held", exact=True)).to_have_count(8)
    button(console, "Copy").click()
    expect(console.get_by_text("Copied")).to_be_visible()
    copied = console.evaluate("navigator.clipboard.readText()")
    assert copied.startswith("# Postmortem: SlowWeb")
    assert "- Diagnosis: the likely cause is db\n  - Score " in copied
    check_page(console, "incident")

    confirm(console, "Release 8 held")
    expect(console.get_by_role("link", name="5 more need a person")).to_be_visible()
    assert calls(target) == ["fix-a", "fix-b"]


def test_an_incident_shows_what_its_model_reported_or_why_it_could_not(console, site, target, model_server):
    spec = cluster(target, mode="manual")
    spec["decide"]["llm"] = model_server.llm(memory={"enabled": False})
    model_server.script(Reply("The **kubelet** has\n```sh\nrm -r /var", cut_off=True), Failure(400))
    site.do(site.rig.serve(spec))
    site.do(send(site.rig, node(), pod("web")))
    [incident] = site.do(listed(site.rig))
    console.goto(f"{site.url}/incidents/{incident['id']}")
    expect(button(console, "Approve")).to_be_visible()
    site.do(site.rig.wait(30))
    expect(console.locator(".markdown strong")).to_have_text("kubelet")
    expect(console.get_by_role("alert")).to_contain_text("This report was cut off")
    expect(console.locator("figure.cut code")).to_have_text("rm -r /var")
    check_page(console, "incident-report")

    site.do(send(site.rig, node("node-4")))
    site.do(site.rig.wait(30))
    console.goto(f"{site.url}/incidents/{site.do(listed(site.rig))[-1]['id']}")
    expect(console.get_by_role("status").filter(has_text="View run")).to_contain_text("400")


def open_the_incident(console, site, query=""):
    console.goto(f"{site.url}/incidents/{site.do(listed(site.rig))[-1]['id']}{query}")


def test_the_postmortem_follows_what_is_done_without_waiting_for_a_poll(console, site, target):
    site.do(site.rig.serve(cluster(target, mode="manual")))
    site.do(send(site.rig, node()))
    console.add_init_script(NO_POLLING)
    open_the_incident(console, site, "?postmortem=shown")
    draft = console.get_by_label("Postmortem, in Markdown")
    expect(draft).to_have_value(re.compile("Standwatch changed nothing"))
    button(console, "Approve").click()
    expect(draft).to_have_value(re.compile("- Applied"))


def test_a_failed_diagnosis_shows_on_the_incident_and_under_agents(console, site, target):
    spec = cluster(target, mode="manual")
    spec["observe"] = {"enrich": [{"type": "diagnose", "url": target.url}]}
    site.do(site.rig.serve(spec))
    site.do(send(site.rig, node() | {"service": "web", "symptom": "errors"}))
    open_the_incident(console, site)
    expect(console.get_by_text("This agent’s last diagnosis failed")).to_be_visible()
    check_page(console, "incident-no-diagnosis")
    console.goto(f"{site.url}/agents")
    expect(console.get_by_text("Down", exact=True)).to_be_visible()


def test_what_a_halt_blocked_is_listed_with_what_it_needs(console, site, target):
    site.do(site.rig.serve(cluster(target, mode="manual")))
    console.goto(f"{site.url}/agents")
    confirm(console, "Halt")
    expect(button(console, "Lift halt")).to_be_visible()
    for _ in range(2):
        site.do(send(site.rig, node()))
    open_the_incident(console, site)
    done = console.get_by_role("region", name="What was done")
    expect(done.get_by_text("Once the halt is lifted, it needs another signal")).to_have_count(1)
    check_page(console, "incident-blocked")
    button(console, "Lift halt").click()
    expect(console.get_by_role("dialog")).to_contain_text("proposed again only when its signal is sent again")
    button(console, "Go back").click()
    done.get_by_role("link", name="Actions on this target").click()
    expect(console.locator(".change-row")).to_contain_text(["node-3"])
