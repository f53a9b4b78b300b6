"""The refusals that several formats share."""

from standwatch.model import Json
from standwatch.plugin import BadSignal
from standwatch.spec import limits
from standwatch.spec.jsonvalues import as_text


def wrong(key: str, expected: str, found: Json) -> BadSignal:
    if found is None:
        return BadSignal(f'"{key}" is missing. It must be {expected}')
    return BadSignal(f'"{key}" must be {expected}, not {excerpt(found)}')


def too_large(cause: object) -> BadSignal:
    return BadSignal(f"{cause}. Send it in parts", 413)


def check_signal_count(count: int) -> None:
    if count > limits.BODY_SIGNALS:
        raise too_large(f"the body holds more than {limits.BODY_SIGNALS:,} signals")


def excerpt(value: Json) -> str:
    text = f'"{value}"' if isinstance(value, str) else as_text(value)
    return text if len(text) <= 60 else f"{text[:59]}…"
