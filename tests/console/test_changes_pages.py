"""Changes, Runs, a run, Agents and Explain in Chromium."""

import re

from playwright.sync_api import expect

from standwatch.engine import decide
from standwatch.engine.advice import ModelProposal
from standwatch.llm.text import cut
from standwatch.people import controls
from standwatch.rehearsal import spec_tests
from tests.console import hostile
from tests.console.history import live_through
from tests.console.pages import DESKTOP, PHONE, check_page
from tests.console.test_approving import button, go
from tests.harness.specs import agent, alert


def fold(page, text):
    return page.locator("summary").filter(has_text=text)


def test_what_was_done_to_a_target_is_found_on_a_phone_and_every_state_has_an_address(console, site, target):
    site.do(live_through(site.rig, target))
    console.set_viewport_size(PHONE)
    console.goto(f"{site.url}/changes")
    rows, trail = console.locator(".change-row"), console.get_by_role("region", name="Audit trail")
    expect(rows.locator(".badges")).to_have_text(
        [
            "Waits for approval",
            "Changed, checking",
            "Nothing changed Rejected",
            "Not known",
            "Failed",
            "Changed, not checked Applied",
            "Nothing changed Blocked by its cooldown",
            "Changed, did not help Problem came back",
            "Changed, did not help Rolled back",
            "Changed, helped Verified",
        ]
    )
    expect(rows.locator(".good")).to_have_count(1)
    check_page(console, "changes")

    console.get_by_role("searchbox").fill("DB-")
    expect(rows).to_have_text([re.compile("fix on db-7.*approved by night")])
    console.get_by_label("Whole words only").click()
    expect(console.get_by_text("No action matches")).to_be_visible()
    console.go_back()
    console.get_by_role("link", name="Audit trail").click()
    console.reload()
    expect(trail.get_by_role("listitem")).to_have_count(7)
    check_page(console, "changes-trail")
    console.go_back()
    console.go_back()
    expect(console.get_by_role("searchbox")).to_have_value("")
    fold(console, "More filters").click()
    for label, choice, count in (("Outcome", "Any change", 6), ("Person", "day", 5), ("Rule", "hot", 4)):
        console.get_by_label(label, exact=True).select_option(label=choice)
        expect(rows).to_have_count(count)
    console.get_by_label("Period").select_option("between")
    console.get_by_label("To", exact=True).fill("2026-12-01T00:00")
    expect(console.get_by_text("No action matches")).to_be_visible()
    check_page(console, "changes-filters")
    console.reload()
    expect(console.get_by_label("To", exact=True)).to_have_value("2026-12-01T00:00")
    console.go_back()

    fold(console, "fix on rolled-back").focus()
    console.keyboard.press("Enter")
    console.reload()
    opened = console.locator(".change-list details[open]")
    told = ["Applied", "Verification failed", "Rollback started", "Rolled back"]
    expect(opened.locator(".timeline li")).to_contain_text(told)
    assert opened.inner_text().count("after 1m") == 1
    expect(opened).to_contain_text(
        re.compile("The rollback’s request.*/undo.*The answer to the rollback.*200")
    )
    check_page(console, "changes-open")


def test_changes_are_live_and_paged_and_an_open_row_stays_where_it_is(console, site, target):
    site.do(site.rig.serve(agent(target, mode="manual")))
    console.goto(f"{site.url}/changes")
    expect(console.get_by_text("No action yet")).to_be_visible()
    site.do(site.rig.submit(alert(*(f"web-{n}" for n in range(41)))))
    rows = console.locator(".change-row")
    expect(rows).to_have_count(40)
    fold(console, "fix on web-40").click()
    console.get_by_role("link", name="Answer it in its run").click()
    expect(console.get_by_text("This is one of the run’s 41 proposals.")).to_be_visible()
    expect(console.get_by_role("article")).to_contain_text("fix on web-40")  # and there is no other card
    check_page(console, "run-one-proposal")
    address = console.url
    console.evaluate("address => location.replace(address)", address[:-28])
    console.wait_for_url(address[:-28])
    expect(console.get_by_role("article")).to_contain_text("fix on web-40")
    console.goto(f"{address}0")
    expect(console.get_by_role("alert")).to_contain_text("no single proposal of this run")
    console.go_back()
    console.get_by_role("link", name="Show them all").click()
    expect(console.get_by_role("article")).to_have_count(3)
    console.go_back()
    console.go_back()
    site.do(site.rig.submit(alert(hostile.STRINGS[0])))
    expect(console.get_by_role("region", name="Audit trail")).to_contain_text(hostile.STRINGS[0])
    expect(rows.first).to_contain_text("web-40")
    console.get_by_role("link", name="Older actions").click()
    expect(rows).to_have_text([re.compile("web-0")])
    console.get_by_role("searchbox").fill(hostile.STRINGS[0])  # a search starts at the newest again
    expect(rows).to_contain_text([hostile.STRINGS[0]])


def test_runs_show_outcomes_open_by_a_short_id_and_are_exported_as_tests(console, site, target, tmp_path):
    runs = site.do(live_through(site.rig, target))
    console.goto(f"{site.url}/changes")
    go(console, "Runs")
    expect(console.locator(".runs li")).to_have_count(10)
    expect(console.locator(".runs .good")).to_have_text(["Changed, helped"])
    check_page(console, "runs")

    console.goto(f"{site.url}/runs/{runs['rejected']['id'][:8]}")
    expect(console).to_have_url(f"{site.url}/runs/{runs['rejected']['id']}")
    expect(console.locator(".timeline")).to_contain_text("Rejected by day")
    expect(console.locator("main .good")).to_have_count(0)
    fold(console, "Export as a test").click()
    console.reload()
    with console.expect_download() as download:
        button(console, "Download").click()
    download.value.save_as(saved := tmp_path / download.value.suggested_filename)
    check_page(console, "run")
    assert "fix" in saved.read_text() and spec_tests.run_file(saved).passed


def test_a_run_says_what_it_could_not_see_and_prints_a_report_once(console, site, target, model_server):
    spec = agent(
        target,
        polled=True,
        action={"params": {"pod": {"type": "string"}}, "json": {"pod": "${{ params.pod }}"}},
    )
    spec["observe"]["sources"]["cpu"]["retries"] = 0
    spec["decide"]["rules"], spec["safety"] = [], {"mode": "manual"}
    site.do(site.rig.serve(spec))
    console.goto(f"{site.url}/runs/{site.do(site.rig.run())['id']}")
    expect(console.get_by_text("No source could be read")).to_be_visible()
    expect(console.locator("main")).not_to_contain_text("No action needed")

    spec["decide"]["llm"] = model_server.llm(may_propose=["fix"])
    site.do(site.rig.serve(spec))
    report = "The whole market fell.\n\n" + "And then some more. " * 50
    wishes = [ModelProposal("fix", {"pod": f"web-{n}"}, cut(report, 600)) for n in range(13)]
    run_id = site.do(decide.propose(site.rig.engine, site.rig.spec, wishes, by="day", text=report))
    console.goto(f"{site.url}/runs/{run_id}")
    expect(console.get_by_text("See the model’s report on this page")).to_have_count(
        6
    )  # 3 cards, 3 open actions
    assert console.locator("main").inner_text().count("The whole market fell") == 1
    check_page(console, "run-report")


def test_agents_show_their_worth_and_follow_a_reset_and_start_one_run(console, site, target):
    site.do(live_through(site.rig, target, budgets=[{"max": 1, "per": "1h", "scope": "target"}]))
    spec = agent(target, budgets=[{"max": 1, "per": "1h", "scope": "target"}], break_after=1)
    site.do(site.rig.serve(spec))
    console.goto(f"{site.url}/agents")
    console.get_by_label("Period").select_option("24h")
    console.reload()
    expect(console.get_by_label("Period")).to_have_value("24h")
    expect(console.locator(".worth .headline")).to_have_text(["1", "20 s", "0"])
    expect(console.locator(".worth")).to_contain_text("of 7 tried: 2 did not help, 1 failed, 1 not checked")
    expect(console.get_by_role("article")).to_contain_text(re.compile("1 for each target.*db-70 of 1 left"))
    expect(console.get_by_text("Stopped by its breaker")).to_be_visible()
    check_page(console, "agents")
    site.do(controls.reset_breaker(site.rig.engine, site.rig.spec, "hot", by="day"))
    expect(console.get_by_text("Stopped by its breaker")).to_have_count(0, timeout=15_000)  # before any poll

    console.get_by_role("link", name="Changed, did not help × 2").click()
    expect(console.locator(".change-row")).to_have_count(2)
    console.go_back()
    started = []
    console.on("request", lambda request: "/agent/run?" in request.url and started.append(request))
    button(console, "Run now").evaluate("button => { button.click(); button.click() }")
    expect(console.get_by_role("list", name="Stages")).to_be_visible()
    assert len(started) == 1


def test_explain_takes_a_signal_keeps_its_agent_and_names_new_signals(console, site, target):
    site.do(site.rig.serve(agent(target) | {"agent": {"name": "billing"}}))
    spec = agent(target, polled=True)
    spec["decide"]["rules"].append({"name": "asked", "condition": 'name == "disk-check"', "action": "fix"})
    site.do(site.rig.serve(spec))
    console.goto(f"{site.url}/explain")
    console.get_by_label("Agent", exact=True).select_option("shop")
    console.get_by_label("Sample signal").fill('{"signal": "disk-check"}')
    button(console, "Explain").click()
    console.reload()
    expect(console.get_by_role("region", name="Explanation")).to_contain_text("The rule asked matched")
    site.do(site.rig.submit({"signal": "disk-chekc", "labels": {"host": "db-7"}}))
    fold(console, "disk-chekc (host=db-7)").click()
    console.reload()
    expect(console.get_by_text("It started no run")).to_be_visible()
    check_page(console, "explain")


def test_a_refused_reload_shows_on_every_page_until_one_succeeds(console, browser, serve, target):
    served = serve(agent(target))
    [file] = served.specs
    sound, other = file.read_text(), browser.new_page(viewport=DESKTOP)
    other.goto(f"{served.url}/console/changes")
    expect(other.get_by_text("Live")).to_be_visible()
    console.goto(f"{served.url}/console/agents")

    def reload(text):
        file.write_text(text)
        button(console, "Reload specs").press("Enter")
        button(console.get_by_role("dialog"), "Reload specs").press("Enter")

    reload(sound.replace("condition", "conditoin"))
    other.get_by_role("link", name="A reload was refused").click(timeout=15_000)  # before any poll
    expect(other.locator(".banners")).to_contain_text('Did you mean "condition"')
    check_page(console, "agents-refused")
    console.reload()
    expect(console.locator(".banners")).to_contain_text(re.compile(r"A reload was refused.*\.yaml:\d+:\d+"))
    reload(sound.replace("HighCPU", "HigherCPU"))
    expect(console.get_by_text("Reloaded. Changed: shop.")).to_be_visible()
    for tab in (console, other):
        expect(tab.locator(".banners")).to_be_empty()
