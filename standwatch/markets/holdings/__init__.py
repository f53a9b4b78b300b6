"""Positions as brokers export them, and their import into a paper account."""
