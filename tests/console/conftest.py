import shutil

import pytest

from standwatch.api.routes.console import BUNDLE
from tests.console.site import run_site


@pytest.fixture
def console(page):
    """A tab. The test fails if a script throws or raises a dialog, or if the content security policy has to step in."""
    if not (BUNDLE / "index.html").exists() and shutil.which("npm") is None:
        pytest.skip("Node.js is not installed, so the console is not built")
    assert (BUNDLE / "index.html").exists(), "build the console first: cd frontend && npm ci && npm run build"
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    faults = []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("dialog", lambda dialog: (faults.append(f"a dialog: {dialog.message}"), dialog.dismiss()))
    page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
    yield page
    assert faults == []


@pytest.fixture
def site(request, sqlite_template, tmp_path):
    """The console on a rig, which starts in a fraction of the real process's time. Its parameter is its tokens."""
    shutil.copyfile(sqlite_template, tmp_path / "site.db")
    with run_site(f"sqlite:///{tmp_path / 'site.db'}", tmp_path, getattr(request, "param", "")) as made:
        yield made
