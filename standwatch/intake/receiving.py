"""Decides which agents take a request's body, and how each reads it. The routes call this before they store it."""

import math
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import structlog

from standwatch.intake import formats
from standwatch.intake.formats import BadSignal, Delivery, signatures
from standwatch.spec.spec import Spec

log = structlog.get_logger()
_SECONDS_BETWEEN_LINES = 60
_logged: dict[tuple[str, str], float] = {}


class Taken(NamedTuple):
    spec: Spec
    delivery: Delivery
    signer: str | None = None
    """The format whose signature stood in for a token."""


def webhook(specs: Sequence[Spec], now: float, body: bytes, headers: Mapping[str, str]) -> list[Taken]:
    """The agents that can read the body, and whose signing secrets allow it. Raises BadSignal if there is none."""
    payload = formats.decode(body, headers)
    taken, refusals = [], []
    shared: Delivery | None = None  # agents without formats read it alike
    for spec in specs:
        try:
            if spec.formats:
                delivery = formats.read(payload, spec.formats, now=now)
            else:
                delivery = shared = shared or formats.read(payload, spec.formats, now=now)
            taken.append(Taken(spec, _admitted(spec, delivery, body, headers)))
        except BadSignal as refusal:
            refusals.append(refusal)
            # If another agent takes the body, the sender never hears of this.
            if refusal.status != 401 and _is_due(spec, "refused"):
                log.warning("a signal was refused", agent=spec.name, reason=str(refusal))
    if not taken:
        raise refusals[0]
    return taken


def by_signature(specs: Sequence[Spec], now: float, body: bytes, headers: Mapping[str, str]) -> list[Taken]:
    """As `webhook`, for a request without a token. Nothing is decoded until a signature has passed."""
    signers = {
        spec: names
        for spec in specs
        if (names := [name for name, by in spec.formats.items() if signatures.is_signed(by, body, headers)])
    }
    if not signers:
        raise BadSignal("there is no valid token, and the signature does not match the body", 401)
    taken = [
        Taken(spec, delivery, f"signed:{signers[spec][0]}")
        for spec, delivery, _ in webhook(list(signers), now, body, headers)
        if delivery.shapes.issubset(signers[spec])
    ]
    if not taken:
        raise BadSignal("a signature admits only its own sender's format. Anything else needs a token", 401)
    return taken


def run(spec: Spec, now: float, body: bytes, headers: Mapping[str, str]) -> Delivery:
    """The body of POST /agent/run."""
    return _admitted(spec, formats.parse_run(body, headers, spec.formats, now=now), body, headers)


def signature_headers(specs: Iterable[Spec]) -> set[str]:
    """Those that can stand in for a token, in lower case."""
    named = (each.signature_header for spec in specs for each in spec.formats.values())
    return {header.lower() for header in named if header}


def _admitted(spec: Spec, delivery: Delivery, body: bytes, headers: Mapping[str, str]) -> Delivery:
    block = spec.document.signals
    formats.check_signature(
        delivery, body, headers, pagerduty_secret=block.pagerduty_secret, grafana_secret=block.grafana_secret
    )
    signatures.check_formats(delivery, body, headers, spec.formats)
    for advice in delivery.advice:
        if _is_due(spec, advice):
            log.warning("a signal may have been misread", agent=spec.name, reason=advice)
    for notice in delivery.notices[:10]:  # the audit trail has them all
        write = log.warning if notice.needs_person else log.info
        write("a sender's notice", agent=spec.name, text=notice.text)
    return delivery


def _is_due(spec: Spec, topic: str) -> bool:
    """True once a minute. No sender can choose a topic, so they are few."""
    if time.monotonic() - _logged.get((spec.name, topic), -math.inf) < _SECONDS_BETWEEN_LINES:
        return False
    _logged[spec.name, topic] = time.monotonic()
    return True
