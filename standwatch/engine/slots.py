"""A limit on calls at once, under which the waiting callers' groups take turns."""

import asyncio
import contextlib
import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Hashable


class Slots:
    def __init__(self, count: int, spare: int = 0) -> None:
        """The `spare` ones are for groups that hold none, one each."""
        self._count, self._most = count, count + spare
        self._held: Counter[Hashable] = Counter()
        self._waiting: dict[tuple[bool, Hashable], deque[asyncio.Future[None]]] = {}

    @contextlib.asynccontextmanager
    async def one_for(self, group: Hashable, *, first: bool = False) -> AsyncIterator[None]:
        turn = asyncio.get_running_loop().create_future()
        self._waiting.setdefault((first, group), deque()).append(turn)
        self._hand_out()
        try:
            await turn
            yield
        finally:
            if not turn.cancel() and not turn.cancelled():
                self._held -= Counter([group])
                self._hand_out()

    def _hand_out(self) -> None:
        while (held := self._held.total()) < self._most:
            allowed = (key for key in self._waiting if held < self._count or key[1] not in self._held)
            if (key := max(allowed, key=lambda each: each[0], default=None)) is None:
                return
            turns = self._waiting.pop(key)
            if not (turn := turns.popleft()).cancelled():
                turn.set_result(None)
                self._held[key[1]] += 1
            if turns:
                self._waiting[key] = turns


class TargetLock(Slots):
    """Changes to one target take turns. Other processes only look now and then, so a long queue leaves gaps."""

    _GAP, _GAP_EVERY = 0.7, 10  # seconds

    def __init__(self) -> None:
        super().__init__(1)
        self._last_gap = time.monotonic()

    async def leave_a_gap(self) -> None:
        if self._waiting and time.monotonic() - self._last_gap > self._GAP_EVERY:
            await asyncio.sleep(self._GAP)
            self._last_gap = time.monotonic()
