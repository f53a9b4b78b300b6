"""Bounds the replies that Apprise reads.

Its plug-ins call `requests` themselves, which reads any reply whole, and neither has a setting or a global hook for
that. So one method of `requests` is wrapped, and it does something only within `bounded`.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import requests

from standwatch.spec import limits

_active = ContextVar("bounded_replies", default=False)  # Apprise copies the context to its threads
_iter_content = requests.Response.iter_content


@contextlib.contextmanager
def bounded() -> Iterator[None]:
    """A long reply is cut, so that its status still tells whether the message was taken."""
    token = _active.set(True)
    try:
        yield
    finally:
        _active.reset(token)


def _iter_bounded(response: requests.Response, *args: Any, **options: Any) -> Iterator[Any]:
    parts = _iter_content(response, *args, **options)
    return _cut(response, parts) if _active.get() else parts


def _cut(response: requests.Response, parts: Iterator[Any]) -> Iterator[Any]:
    size = 0
    for part in parts:
        yield part
        if (size := size + len(part)) > limits.REPLY_BYTES:
            response.close()
            return


requests.Response.iter_content = _iter_bounded  # type: ignore[method-assign, assignment]
