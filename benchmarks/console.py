"""The console in Chromium at phone width, with 1,000 proposals waiting and 100,000 actions stored.

A page's time runs from the navigation, with an empty cache, until its content is drawn.
"""

import contextlib
import statistics
import sys

from benchmarks import busy_store
from benchmarks.report import Report
from tests.console.pages import PHONE
from tests.harness.served import Served
from tests.harness.target import Target
from tests.servers.browser import run_browser
from tests.servers.postgres import run_postgres
from tests.servers.process import scratch_folder

TURNS, HANDFUL, QUIET_MS = 3, 8, 3000
# The time of the first frame in which the selector matches.
DRAWN = """selector => new Promise(drawn => {
    const look = () => document.querySelector(selector) ? drawn(performance.now()) : requestAnimationFrame(look);
    look();
})"""


def pages(served):
    """Each with its address, and what it shows once it is usable."""
    [group, *_] = served.get("/agent/attention").json()["groups"]
    first = group["rows"][0]["id"]
    [proposal] = served.get("/agent/proposals", params={"id": first}).json()["proposals"]
    return {
        "the first page": ("", "a.opens"),
        "searched": ("?q=lone-77", "a.opens"),
        "with a card open": (f"?open={first}", ".verdict"),
        "incidents": ("incidents", "a.opens"),
        "searched for an old one": ("incidents?q=db-7-7x", "a.opens"),
        "an incident": (f"incidents/{group['incident_id']}", ".verdict"),
        "a run": (f"runs/{proposal['run_id']}", ".verdict"),
        "changes": ("changes", ".change-row"),
        "searched for one target": ("changes?q=db-7-7x", ".change-row"),
        "searched in vain": ("changes?q=nowhere", ".empty"),
        "by person, rule and outcome": (
            "changes?by=bo&rule=crash&outcome=unchecked&period=30d",
            ".change-row",
        ),
        "the audit trail, searched in vain": (
            "changes?q=nowhere&view=trail",
            "section > p.muted",
        ),
        "runs": ("runs", ".change-row"),
        "agents, over 30 days": ("agents?period=30d", "article:has(.worth):has(.bars)"),
        "explain": ("explain", "section:has(h2):not(:has(.loading))"),
    }


def seconds_to_open(browser, url, selector):
    with browser.new_context(viewport=PHONE) as context:
        page = context.new_page()
        page.goto(url, wait_until="commit")
        return page.evaluate(DRAWN, selector) / 1000


def requests_of(page, press):
    """Calls of the API from a press until the page has been quiet for a while."""
    page.wait_for_timeout(QUIET_MS)
    sent = []

    def note(request):
        sent.extend([request.url] * ("/agent/" in request.url))

    page.on("request", note)
    press()
    known = None
    while known != len(sent):
        known = len(sent)
        page.wait_for_timeout(QUIET_MS)
    page.remove_listener("request", note)
    return len(sent)


def measure(report, browser, served):
    console = f"{served.url}/console/"
    for name, (address, selector) in pages(served).items():
        times = [seconds_to_open(browser, console + address, selector) for _ in range(TURNS)]
        report.seconds(name, statistics.median(times), 1)
    with browser.new_context(viewport=PHONE) as context:
        page = context.new_page()
        page.goto(console)
        page.locator("a.opens").first.click()
        count = requests_of(page, page.get_by_role("button", name="Approve").click)
        report.target(
            "requests for one approval, until it is applied",
            str(count),
            f"at most {HANDFUL}",
            count <= HANDFUL,
        )
        page.goto(f"{console}?q=lone-1")
        page.get_by_role("button", name="Select all").click()
        page.get_by_role("button", name="Reject…").click()
        confirm = page.get_by_role("dialog").get_by_role("button", name="Reject")
        report.figure(f"requests for “{confirm.inner_text()}”", requests_of(page, confirm.click))


def main(*databases):
    report = Report()
    for database in databases or ("sqlite", "postgresql"):
        with contextlib.ExitStack() as stack:
            folder, target = stack.enter_context(scratch_folder("bench")), stack.enter_context(Target())
            url = f"sqlite:///{folder / 'busy.db'}"
            if database == "postgresql":
                postgres = stack.enter_context(run_postgres())
                url = postgres.create_database()
            busy_store.fill(url, folder, target)
            if database == "postgresql":
                postgres.execute("ANALYZE", url.rpartition("/")[2])  # as autovacuum would have in those weeks
            served = stack.enter_context(Served([busy_store.spec(target)], folder, {"DATABASE_URL": url}))
            print(f"{database}: {served.get('/agent/attention/count').json()['needed']:,} proposals wait")
            measure(report, stack.enter_context(run_browser()), served)
    return bool(report.missed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
