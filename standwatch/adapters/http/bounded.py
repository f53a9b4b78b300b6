"""Reads the reply to an outgoing request without inflating more of it than its limit allows."""

from collections.abc import AsyncIterable, AsyncIterator, Callable
from typing import Any

import httpx2

from standwatch.spec import limits


class TooLarge(httpx2.ReadError):
    def __init__(self, most: int) -> None:
        super().__init__(f"the reply is larger than {most >> 20} MiB")


def inflated(raw: AsyncIterable[bytes], encoding: str) -> AsyncIterator[bytes]:
    """Raises httpx2's DecodingError for bad compression.

    httpx2 inflates a megabyte at a time. httpx inflates all that it has received, through every layer.
    """
    # Further layers could take hours to inflate, and give no byte to count.
    if encoding.count(",") >= limits.REPLY_ENCODINGS:
        raise httpx2.DecodingError(f"the reply is compressed more than {limits.REPLY_ENCODINGS} times")
    return httpx2.Response(200, headers={b"content-encoding": encoding.encode()}, content=raw).aiter_bytes()


def hooks(most: int = limits.MODEL_REPLY_BYTES) -> dict[str, list[Callable[..., Any]]]:
    """`event_hooks` for an httpx2 client whose replies are read whole, or by a library."""

    async def bound(response: httpx2.Response) -> None:
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Stream(response.stream, response.headers.pop("content-encoding", ""), most)

    return {"response": [bound]}


class _Stream(httpx2.AsyncByteStream):
    def __init__(self, raw: httpx2.AsyncByteStream, encoding: str, most: int) -> None:
        self._raw, self._encoding, self._most = raw, encoding, most

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for part in inflated(self._raw, self._encoding):
            if (size := size + len(part)) > self._most:
                raise TooLarge(self._most)
            yield part

    async def aclose(self) -> None:
        await self._raw.aclose()
