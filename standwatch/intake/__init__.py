"""Takes signals in: reads their formats, drops duplicates, and keeps the state of problems up to date."""
