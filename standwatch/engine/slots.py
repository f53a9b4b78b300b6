"""A limit on calls at once, under which the waiting callers' groups take turns."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator, Hashable


class Slots:
    def __init__(self, count: int) -> None:
        self._free = count
        self._waiting: dict[Hashable, deque[asyncio.Future[None]]] = {}

    @contextlib.asynccontextmanager
    async def one_for(self, group: Hashable) -> AsyncIterator[None]:
        turn = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(group, deque()).append(turn)
        self._hand_out()
        try:
            await turn
            yield
        finally:
            if not turn.cancel() and not turn.cancelled():
                self._free += 1
                self._hand_out()

    def _hand_out(self) -> None:
        while self._free and self._waiting:
            group = next(iter(self._waiting))
            turns = self._waiting.pop(group)
            if not (turn := turns.popleft()).cancelled():
                turn.set_result(None)
                self._free -= 1
            if turns:
                self._waiting[group] = turns
