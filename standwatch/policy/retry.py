"""The one retry policy: how long to wait before the next try, and how to read `Retry-After`."""

import email.utils
import math
import random
import time
from collections.abc import Mapping


def delay(failures: int, *, first: float = 0.5, longest: float = 60, asked: float | None = None) -> float:
    """Seconds to wait after `failures` failed tries in a row: what the service `asked` for, if it did.

    Otherwise it doubles from `first`, plus a random part of up to half, so that callers that failed
    together do not retry together. It is never more than `longest`.
    """
    if asked is not None:
        return min(asked, longest)
    return min(first * 2.0 ** min(failures - 1, 64), longest / 1.5) * random.uniform(1, 1.5)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a reply asks for, as a number or as a date. `headers` must ignore letter case."""
    text = headers.get("retry-after", "")
    try:
        seconds = float(text)
    except ValueError:
        try:
            seconds = email.utils.parsedate_to_datetime(text).timestamp() - time.time()
        except (ValueError, OverflowError):
            return None
    return max(seconds, 0) if math.isfinite(seconds) else None
