"""Tells the engine when a request is about to leave and when it has left, through httpx's `trace` extension."""

from collections.abc import Callable, Mapping
from typing import Any

from standwatch.plugin import Context

# A write that fails part of the way has left too, as far as anyone can know.
_LEFT = ("send_request_body.complete", "send_request_body.failed", "send_request_headers.failed")


class Withheld(Exception):
    """Carries an error of `Context.sending` past the handlers that would take it for a network error."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class Departure:
    """For one request."""

    def __init__(self, context: Context) -> None:
        self.begun = False
        """True once a byte of the request may have been written."""
        self._context = context
        self._sent: Callable[[], None] | None = None

    async def trace(self, event: str, info: Mapping[str, Any]) -> None:
        # A proxy's CONNECT is traced with the same events, before TLS to the target is set up.
        if event.endswith("send_request_headers.started") and info["request"].method != b"CONNECT":
            try:
                self._sent = await self._context.sending()
            except Exception as error:
                raise Withheld(error) from error
            self.begun = True
        elif self._sent and event.endswith(_LEFT):
            self._sent()
