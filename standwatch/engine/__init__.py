"""Observes, decides, plans, applies, verifies and recovers. It imports no framework and no adapter."""
