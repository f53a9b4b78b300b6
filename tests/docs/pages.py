"""The manual's pages and their fenced blocks, and which test runs each block."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for pattern in ("README.md", "docs/*.md", "examples/**/README.md", "deployments/**/README.md")
    for path in sorted(ROOT.glob(pattern))
}
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"


BLOCKS = [
    Block(page, text.count("\n", 0, match.start()) + 1, match[1], textwrap.dedent(match[2]))
    for page, text in PAGES.items()
    for match in FENCE.finditer(text)
]
CLAIMED = set()


def find(page, words):
    """The one block of the page that holds these words."""
    found = [block for block in BLOCKS if block.page == page and words in block.text]
    assert len(found) == 1, f"{page} has {len(found)} blocks with {words!r}"
    return found[0]


def runs(**places):
    """`@runs(script=(page, words))` gives the test that block's text as `script`, and counts it as run."""
    blocks = [find(*place) for place in places.values()]
    CLAIMED.update(blocks)
    texts = tuple(block.text for block in blocks)
    return pytest.mark.parametrize(tuple(places), [texts], ids=[blocks[0].page])


def prose(page):
    return FENCE.sub("", PAGES[page])


def defined_tests(path):
    return set(re.findall(r"^(?:async )?def (test_\w+)", path.read_text(encoding="utf-8"), re.M))
