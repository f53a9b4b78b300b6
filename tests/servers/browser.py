"""The installed Chromium, driven by Playwright."""

import contextlib

import pytest

from tests.servers.process import find_program


@contextlib.contextmanager
def run_browser():
    from playwright.sync_api import sync_playwright

    # The full browser spends over a second of CPU on each new window's address bar, even when headless.
    program = find_program("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    # No name resolves, so no page can reach beyond this machine.
    loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program, args=[loopback_only])
        with contextlib.closing(chromium):
            yield chromium


@pytest.fixture
def browser():
    """For one test: while Playwright's loop runs, no async test and no `asyncio.run` can."""
    with run_browser() as chromium:
        yield chromium


@pytest.fixture
def page(browser):
    tab = browser.new_page(viewport={"width": 1280, "height": 800})
    tab.set_default_timeout(60_000)
    return tab
