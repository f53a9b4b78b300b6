"""Pure rules and guards, shared by the engine and by rehearsal. The time is always an argument."""
