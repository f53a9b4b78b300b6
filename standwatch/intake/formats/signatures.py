"""The HMAC signatures of PagerDuty and Grafana, and those that a format of the spec asks for."""

import hmac
import itertools
import time
from collections.abc import Mapping, Sequence
from typing import Any

from standwatch.intake.formats import decoding
from standwatch.intake.formats.delivery import Delivery, Formats
from standwatch.plugin import BadSignal, Format
from standwatch.spec.jsonvalues import as_number

_PAGERDUTY = "x-pagerduty-signature"
_GRAFANA = "x-grafana-alerting-signature"
# Grafana leaves this header's name to its user. These are the two in common use.
_GRAFANA_TIMESTAMPS = ("x-grafana-alerting-timestamp", "x-grafana-alerting-signature-timestamp")
_SKEW = 300


def check_signature(
    delivery: Delivery,
    body: bytes,
    headers: Mapping[str, str],
    *,
    pagerduty_secret: str | Sequence[str] | None,
    grafana_secret: str | None,
    now: float | None = None,
) -> None:
    """Where a sender has a secret, whatever has its shape or bears its header must be signed with it."""
    listed = [pagerduty_secret] if isinstance(pagerduty_secret, str) else pagerduty_secret or ()
    pagerduty_secrets = [secret for secret in listed if secret]  # anyone can sign with an empty one
    if pagerduty_secrets and ("pagerduty" in delivery.shapes or _PAGERDUTY in headers):
        offered = [part.strip() for part in headers.get(_PAGERDUTY, "").split(",")]  # several, in a rotation
        signatures = [part.removeprefix("v1=") for part in offered if part.startswith("v1=")]
        _verify("X-PagerDuty-Signature", signatures, pagerduty_secrets, b"", body, headers)
    if grafana_secret and ("grafana" in delivery.shapes or _GRAFANA in headers):
        stamp = next((headers[name] for name in _GRAFANA_TIMESTAMPS if name in headers), None)
        prefix = b"" if stamp is None else f"{stamp}:".encode(errors="replace")
        _verify(
            "X-Grafana-Alerting-Signature",
            [headers.get(_GRAFANA, "")],
            [grafana_secret],
            prefix,
            body,
            headers,
        )
        if stamp is not None and not abs((now or time.time()) - (as_number(stamp) or 0)) <= _SKEW:
            raise BadSignal(f"the signature's timestamp is more than {_SKEW} s from this server's clock", 401)


def check_formats(delivery: Delivery, body: bytes, headers: Mapping[str, str], formats: Formats) -> None:
    """Each format that has read a part of the body, and has a secret, must find the body signed."""
    for name, each in formats.items():
        if name in delivery.shapes and (header := each.signature_header):
            _require(header, headers)
            if not any(is_signed(each, signed, headers) for signed in _as_signed(body, headers)):
                raise _mismatch(header)


def is_signed(by: Format[Any], body: bytes, headers: Mapping[str, str]) -> bool:
    header = by.signature_header
    try:
        return header is not None and header.lower() in headers and by.is_signed(body, headers) is True
    except Exception:  # a stranger chooses the header, and a plug-in may not expect what is in it
        return False


def _verify(
    header: str,
    signatures: Sequence[str],
    secrets: Sequence[str],
    prefix: bytes,
    body: bytes,
    headers: Mapping[str, str],
) -> None:
    _require(header, headers)
    for secret, signed in itertools.product(secrets, _as_signed(body, headers)):
        expected = hmac.new(secret.encode(), prefix + signed, "sha256").hexdigest().encode()
        if any(hmac.compare_digest(expected, s.strip().lower().encode(errors="replace")) for s in signatures):
            return
    raise _mismatch(header)


def _as_signed(body: bytes, headers: Mapping[str, str]) -> set[bytes]:
    return {body, decoding.inflate(body, headers)}  # a relay may have compressed it after signing


def _require(header: str, headers: Mapping[str, str]) -> None:
    if header.lower() not in headers:
        raise BadSignal(f"the header {header} is missing, and a signing secret is configured", 401)


def _mismatch(header: str) -> BadSignal:
    return BadSignal(f"the header {header} does not match the body. Check the signing secret", 401)
