"""A cursor for a list whose entries have no ids: they are added at one end, and trimmed off the other.

It holds the list's length and a digest of each of its newest entries. Entries may be equal, so it goes by their order.
"""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from standwatch.model import Json

_KEPT = 1000


class Advance(NamedTuple):
    new: list[bytes]
    """Oldest first."""
    cursor: Mapping[str, Json]
    gap: bool = False
    """Nothing that had been read is left, so there may have been more."""


def advance(cursor: Mapping[str, Json], lines: Sequence[bytes], length: int) -> Advance:
    """`lines` are the list's newest entries, newest first."""
    if not lines:  # the cursor stays, in case the list is restored
        return Advance([], cursor or {"length": 0, "digests": ""})
    known, now = cursor.get("digests", "").split(), list(map(_digest, lines))
    moved = {"length": length, "digests": " ".join(now[:_KEPT])}
    if not known:
        return Advance(list(reversed(lines)), moved, gap=length > len(lines))
    for count in range(max(length - cursor["length"], 0), len(now)):  # it has grown by no more than was added
        if now[count] == known[0] and now[count : count + len(known)] == known[: len(now) - count]:
            return Advance(list(reversed(lines[:count])), moved)
    # Entries were removed from its middle, or it was restored from a copy, or made anew.
    left, new = Counter(known), []
    end = max((place + 1 for place, each in enumerate(now) if each in left), default=0)
    for place in reversed(range(end or len(now))):
        if left[now[place]]:
            left[now[place]] -= 1
        else:
            new.append(lines[place])
    return Advance(new, moved, gap=not end)


def _digest(line: bytes) -> str:
    return hashlib.blake2b(line, digest_size=6).hexdigest()
