"""Wiring: settings, the embedded Prefect server, the executor, and the process that holds them."""
