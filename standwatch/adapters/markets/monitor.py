"""Keeps a released import working."""

from standwatch.markets.monitor import MonitorAgent

__all__ = ["MonitorAgent"]
