"""Reads request bodies, and bounds the memory that all of them take together.

A body is counted twice: its bytes while they are held, and its inflated size while it is decoded and stored,
which takes many times that size. Small bodies never compete with large ones, so that alerts and halts go on.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Mapping
from typing import TypeVar

from fastapi import HTTPException, Request

from standwatch.intake import formats
from standwatch.spec import limits

_SECONDS_IN_QUEUE = 20
T = TypeVar("T")


class _WeightedSemaphore:
    def __init__(self, size: int) -> None:
        self._free = size
        self._released = asyncio.Event()

    @contextlib.asynccontextmanager
    async def holding(self, size: int) -> AsyncIterator[None]:
        if size > self._free:
            await self._wait_for(size)
        self._free -= size
        try:
            yield
        finally:
            self._free += size
            self._released.set()

    async def _wait_for(self, size: int) -> None:
        try:
            async with asyncio.timeout(_SECONDS_IN_QUEUE):
                while size > self._free:
                    self._released.clear()
                    await self._released.wait()
        except TimeoutError:
            raise HTTPException(503, "too many bodies wait to be stored. Send it again shortly") from None


class Bodies:
    """One for an app, used on its event loop only."""

    def __init__(self) -> None:
        self._in_flight = 0
        self._decoding_small = _WeightedSemaphore(64 * limits.SMALL_BODY_BYTES)
        self._decoding_large = _WeightedSemaphore(limits.BODY_BYTES)

    @contextlib.asynccontextmanager
    async def received(self, request: Request) -> AsyncIterator[bytes]:
        """The body as it was sent. It counts as in flight until the block ends."""
        declared = request.headers.get("content-length", "")
        _check_size(int(declared[:20]) if declared.isdecimal() else 0)
        buffer, counted = bytearray(), 0
        try:
            async for chunk in request.stream():
                buffer += chunk
                _check_size(len(buffer))
                if len(buffer) > limits.SMALL_BODY_BYTES:
                    self._in_flight += len(buffer) - counted
                    counted = len(buffer)
                    self._check_in_flight()
            body = bytes(buffer)
            buffer.clear()
            yield body
        finally:
            self._in_flight -= counted
            buffer.clear()  # an error's traceback can keep this frame until the next garbage collection

    @contextlib.asynccontextmanager
    async def signals(
        self, request: Request, parse: Callable[[bytes, Mapping[str, str]], T]
    ) -> AsyncIterator[T]:
        """What `parse` finds in the body. The block is where that is stored."""
        async with self.received(request) as body:
            headers = dict(request.headers.items())
            size = formats.size_at_most(body, headers)
            small = size <= limits.SMALL_BODY_BYTES
            async with (self._decoding_small if small else self._decoding_large).holding(size):
                yield parse(body, headers) if small else await asyncio.to_thread(parse, body, headers)

    def _check_in_flight(self) -> None:
        if self._in_flight > limits.BYTES_IN_FLIGHT:
            most = limits.BYTES_IN_FLIGHT >> 20
            raise HTTPException(
                503, f"{most} MB of large bodies are already in flight. Send it again shortly"
            )


def _check_size(size: int) -> None:
    if size > limits.BODY_BYTES:
        raise HTTPException(413, f"the body is larger than {limits.BODY_BYTES >> 20} MB")
