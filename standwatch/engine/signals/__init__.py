"""Turns a request's body into observations. Pure and fast, since it is on the intake path."""

from standwatch.engine.signals.delivery import Delivery, from_json, parse, parse_run, plain
from standwatch.engine.signals.errors import BadSignal
from standwatch.engine.signals.signatures import check_signature

__all__ = ["BadSignal", "Delivery", "check_signature", "from_json", "parse", "parse_run", "plain"]
