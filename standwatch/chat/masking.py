"""Masks a stream of text, in which a secret may be split across any number of pieces."""

import re

from standwatch.llm.text import clean
from standwatch.spec import secrets

# the start of a URL, whose password may follow
_OPEN_URL = re.compile(r":(?:/|//[^/\s:@]{0,200}(?::[^/\s]{0,501})?)?\Z")


class StreamMask:
    """Withholds the end of the text for as long as it could be the start of a secret."""

    def __init__(self) -> None:
        self._held = ""

    def feed(self, piece: str) -> str:
        text = self._held + piece
        end = len(text)
        # masked again, so that the cut cannot fall inside a complete secret
        while (start := _unfinished(text[:end])) < end:
            end = start
        self._held = text[end:]
        return clean(text[:end])

    def flush(self) -> str:
        """Call it only when the text is complete. After an interruption, the withheld text may be half a secret."""
        held, self._held = self._held, ""
        return clean(held)


def _unfinished(text: str) -> int:
    """The index of the longest suffix that more text could turn into a secret."""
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
