"""Masks a stream of text, in which a secret may be split across any number of pieces."""

import re

from standwatch.llm.text import clean
from standwatch.spec import secrets

_OPEN_URL = re.compile(r":(?:/|//[^/\s:@]{0,200}(?::[^/\s]{0,501})?)?\Z")  # it may yet get a password


class StreamMask:
    """Holds back an ending for as long as it could be the start of a secret."""

    def __init__(self) -> None:
        self._held = ""

    def feed(self, piece: str) -> str:
        text = self._held + piece
        end = len(text)
        while (start := _unfinished(text[:end])) < end:  # again, or the cut could fall inside a whole secret
            end = start
        self._held = text[end:]
        return clean(text[:end])

    def flush(self) -> str:
        """Only when the text is complete. After a break, what is held may be half a secret."""
        held, self._held = self._held, ""
        return clean(held)


def _unfinished(text: str) -> int:
    """Where the longest ending starts that more text could make into a secret."""
    blanked = text
    for secret in secrets.known():  # as in `mask`, a secret inside a URL's password does not end it
        blanked = blanked.replace(secret, "*" * len(secret))
    url = _OPEN_URL.search(blanked)
    earliest = url.start() if url else len(text)
    for secret in secrets.known():
        start = text.find(secret[0], max(len(text) - len(secret) + 1, 0), earliest)
        while start >= 0 and not secret.startswith(text[start:]):
            start = text.find(secret[0], start + 1, earliest)
        if start >= 0:
            earliest = start
    return earliest
