"""A writer's queue, and which of its writes share the next commit."""

import contextlib
import queue
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from standwatch.spec import limits
from standwatch.store.commits import Commit
from standwatch.store.transaction import Tx

_MOST = 500
_LINGER, _FOR_INTENTS, _LONGEST_WAIT = 0.003, 0.015, 0.1  # seconds
_MAY_WAIT = frozenset([Commit.INTAKE, Commit.PLAN, Commit.RECEIPT, Commit.INTENT])


@dataclass
class Write:
    name: Commit
    work: Callable[[Tx], Any]
    agent: str | None
    proposal: str | None
    done: Future[Any]


class Batches:
    """Only a few calls at once may be between their intent and the wire, so a storm needs a commit for each few.

    Those commits hold nothing else, and its other writes gather meanwhile. A person's write never waits for that.
    """

    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[Write | None] = queue.SimpleQueue()
        self._taken: list[Write] = []
        self._closed = False

    def put(self, write: Write) -> None:
        self._queue.put(write)

    def close(self) -> None:
        self._queue.put(None)

    def __iter__(self) -> Iterator[list[Write]]:
        batch, since = list[Write](), 0.0
        while not self._closed:
            crowded = len(batch) + len(self._taken) + self._queue.qsize() > 2
            if not self._taken:
                self._take(None)
                since = time.monotonic()
            if len(_intents(batch)) >= limits.SENDING_AT_ONCE:
                self._wait_for_intents()
            elif crowded:  # a moment's wait lets many more share the commit
                time.sleep(_LINGER)
            while len(self._taken) < _MOST and not self._queue.empty():
                self._take(None)
            batch = _intents(self._taken)
            if len(batch) > 1 and self._may_wait() and time.monotonic() - since < _LONGEST_WAIT:
                self._taken = [write for write in self._taken if write.name is not Commit.INTENT]
            else:
                batch, self._taken = self._taken, []
            if batch:  # any other write may end what `Tx.known` holds, so those go first
                yield sorted(batch, key=lambda write: write.proposal is not None)

    def _take(self, timeout: float | None) -> None:
        if (write := self._queue.get(timeout=timeout)) is None:
            self._closed = True
        else:
            self._taken.append(write)

    def _wait_for_intents(self) -> None:
        end = time.monotonic() + _FOR_INTENTS
        with contextlib.suppress(queue.Empty):
            while len(_intents(self._taken)) < limits.SENDING_AT_ONCE and self._may_wait():
                self._take(max(end - time.monotonic(), 0))

    def _may_wait(self) -> bool:
        room = not self._closed and len(self._taken) < _MOST
        return room and all(write.name in _MAY_WAIT for write in self._taken)


def _intents(writes: list[Write]) -> list[Write]:
    return [write for write in writes if write.name is Commit.INTENT]
