"""Which problems an alert belongs to, and which of its messages count."""

import contextlib
from typing import NamedTuple

from standwatch.model import Observation
from standwatch.policy import rules
from standwatch.spec.expressions import ExpressionError
from standwatch.spec.spec import Spec

FORGOTTEN_AFTER = 25 * 3600
"""Senders repeat a firing alert every few hours. One that has been silent for this many seconds leaves its
problem when another joins, so that one lost resolution does not fail every later verification."""


class Alert(NamedTuple):
    """An alert's latest known state."""

    status: str
    started: float | None


def after(known: Alert | None, message: Observation) -> Alert | None:
    """The alert's state after this message. None if the message is about an earlier episode."""
    if (
        known
        and known.started is not None
        and message.started is not None
        and message.started < known.started
    ):
        return None
    return Alert(message.status, message.started)


def joined_by(spec: Spec, source: str, alert: Observation) -> list[tuple[str, str]]:
    """The rule and key of each problem that a firing alert joins as it arrives.

    A rule that looks at other sources cannot be evaluated yet. Its problem is joined when the run decides.
    """
    found = []
    for rule in spec.rules_by_source.get(source, ()) if alert.alert and alert.status == "firing" else ():
        with contextlib.suppress(ExpressionError):
            if not rules.looks_at_sources(rule) and (key := rules.match(rule, alert)) is not None:
                found.append((rule.name, key))
    return found
