"""What the pages point to exists."""

import re
from urllib.parse import urlsplit

import pytest

from standwatch.policy import machine
from tests.docs.pages import PAGES, ROOT, defined_tests, prose, runs


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    parts = urlsplit(link)
    path = ((ROOT / page).parent / parts.path if parts.path else ROOT / page).resolve()
    if not path.exists() or not path.is_relative_to(ROOT.resolve()):
        return False
    return not parts.fragment or parts.fragment in anchors(path.relative_to(ROOT.resolve()).as_posix())


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_and_their_anchors_resolve(page):
    links = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page)))
    assert [link for link in links if not urlsplit(link).scheme and not resolves(page, link)] == []


@pytest.mark.parametrize("page", PAGES)
def test_the_files_that_a_page_names_exist(page):
    named = re.findall(
        r"`((?:standwatch|tests|docs|examples|deployments|benchmarks)/[\w/-]*(?:/|\.\w+))`", prose(page)
    )
    assert [path for path in named if not (ROOT / path).exists()] == []


@runs(diagram=("docs/architecture.md", "flowchart"))
def test_the_architecture_page_names_real_modules_and_events(diagram):
    paths = re.findall(
        r"(?<![\w/])(?!tests|standwatch/|agent/)(\w+/[\w/]*\.py)", PAGES["docs/architecture.md"]
    )
    assert paths and [path for path in paths if not (ROOT / "standwatch" / path).exists()] == []
    assert set(re.findall(r"-- ([A-Z]\w+) -->", diagram)) <= {event.__name__ for event in machine.STAGES}


def test_every_test_that_a_promise_names_exists():
    named = set(re.findall(r"`(test_\w+)`", PAGES["docs/promises.md"]))
    defined = {name for path in (ROOT / "tests").rglob("*.py") for name in defined_tests(path)}
    assert named
    assert named - defined == set()


def test_the_readme_links_to_every_page_of_the_manual():
    assert [page for page in PAGES if page.startswith("docs/") and f"({page}" not in PAGES["README.md"]] == []
