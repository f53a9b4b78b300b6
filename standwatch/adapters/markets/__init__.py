"""Keeps a released import working. The trading domain is in `standwatch.markets`."""
