"""Turns a request's body into observations. Pure and fast, since it is on the intake path."""

from standwatch.intake.formats.decoding import size_at_most
from standwatch.intake.formats.delivery import Delivery, from_json, parse, parse_run, plain
from standwatch.intake.formats.errors import BadSignal
from standwatch.intake.formats.signatures import check_signature

__all__ = [
    "BadSignal",
    "Delivery",
    "check_signature",
    "from_json",
    "parse",
    "parse_run",
    "plain",
    "size_at_most",
]
