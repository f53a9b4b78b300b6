"""Fixtures that run Standwatch itself."""
