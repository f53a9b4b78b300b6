"""Background agents (`agents:` in a spec): long-running watchers that submit signals."""
