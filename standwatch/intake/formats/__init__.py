"""Turns a request's body into observations. Pure and fast, since it is on the intake path."""

from standwatch.intake.formats.decoding import size_at_most
from standwatch.intake.formats.delivery import Delivery, decode, from_json, parse, parse_run, plain, read
from standwatch.intake.formats.signatures import check_signature
from standwatch.plugin import BadSignal

__all__ = [
    "BadSignal",
    "Delivery",
    "check_signature",
    "decode",
    "from_json",
    "parse",
    "parse_run",
    "plain",
    "read",
    "size_at_most",
]
