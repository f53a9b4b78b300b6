"""Finding actions, through the API."""

import time
from datetime import datetime

from standwatch.cli import CommandError, client, output
from standwatch.fields import parse_duration


def actions(
    q: str | None = None,
    *,
    target: str | None = None,
    state: str | None = None,
    rule: str | None = None,
    by: str | None = None,
    since: str | None = None,
    until: str | None = None,
    agent: str | None = None,
    limit: int = 20,
    cursor: str | None = None,
    json: bool = False,
) -> None:
    """List actions, newest first.

    Args:
        q: Text in the target, the rule, the name or the labels.
        state: Only these, such as blocked or verified.
        by: Who sent, approved, rejected, cancelled or settled it.
        since: How long ago, such as 7d, or a local time, such as 2027-01-31T09:30.
        until: Like --since.
        cursor: Where the page before ended.
    """
    narrowed = {"q": q, "target": target, "state": state, "rule": rule, "by": by, "agent": agent}
    span = {"since": _moment("--since", since), "until": _moment("--until", until)}
    page = client.call("GET", "/agent/actions", **narrowed, **span, limit=limit, cursor=cursor)
    output.show_json(page) if json else output.show_actions(page["actions"], page["next"])


def _moment(flag: str, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        return datetime.fromisoformat(text).timestamp()
    except ValueError:
        try:
            return time.time() - parse_duration(text)
        except ValueError:
            raise CommandError(
                f'{flag}: "{text}" is neither a duration like 7d nor a time like 2027-01-31T09:30'
            ) from None


COMMANDS = (actions,)
