"""Reads the reply to an outgoing request without inflating more of it than its limit allows."""

import contextlib
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable
from typing import Any

import httpx2

from standwatch.spec import limits


class TooLarge(httpx2.ReadError):
    def __init__(self, most: int) -> None:
        super().__init__(f"the reply is larger than {most >> 20} MiB")


async def inflated(raw: AsyncIterable[bytes], encoding: str, most: int) -> AsyncGenerator[bytes, None]:
    """Raises TooLarge after the part that passes `most`, and httpx2's DecodingError for bad compression.

    httpx2 inflates a megabyte at a time. httpx inflates all that it has received, through every layer.
    """
    if (
        encoding.count(",") >= limits.REPLY_ENCODINGS
    ):  # inner layers could take hours, and give no byte to count
        raise httpx2.DecodingError(f"the reply is compressed more than {limits.REPLY_ENCODINGS} times")
    size, decoding = 0, httpx2.Response(200, headers={b"content-encoding": encoding.encode()}, content=raw)
    async with contextlib.aclosing(decoding.aiter_bytes()) as parts:
        async for part in parts:
            yield part
            if (size := size + len(part)) > most:
                raise TooLarge(most)


def hooks(most: int = limits.MODEL_REPLY_BYTES) -> dict[str, list[Callable[..., Any]]]:
    """`event_hooks` for an httpx2 client whose replies are read whole, or by a library."""

    async def bound(response: httpx2.Response) -> None:
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Stream(response.stream, response.headers.pop("content-encoding", ""), most)

    return {"response": [bound]}


class _Stream(httpx2.AsyncByteStream):
    def __init__(self, raw: httpx2.AsyncByteStream, encoding: str, most: int) -> None:
        self._raw, self._encoding, self._most = raw, encoding, most

    def __aiter__(self) -> AsyncIterator[bytes]:
        return inflated(self._raw, self._encoding, self._most)

    async def aclose(self) -> None:
        await self._raw.aclose()
