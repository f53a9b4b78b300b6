"""Finds its way through Prefect's UI."""


def resume_form(page, run):
    page.goto(run["flow_run_url"])
    page.get_by_text("Suspended").first.wait_for()
    page.locator("button[aria-haspopup=menu]").last.click()
    page.get_by_role("menuitem", name="Resume").click()
    return page.get_by_role("dialog")
