"""Real servers on loopback. Each module has a context manager, for any script, and its fixtures."""
