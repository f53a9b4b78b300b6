"""What the monitor knows of a market, and the alerts and scans that it evaluates on it."""
