"""Keeps a released import working. Background agents are in `standwatch.watchers`."""
