"""`standwatch demo`: a small service to break, and an agent that looks after it."""
