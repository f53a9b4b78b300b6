"""Keeps a released import working."""

from standwatch.watchers.sandbox import Sandbox

__all__ = ["Sandbox"]
