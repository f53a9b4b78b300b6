"""Chat sessions: stored transcripts, open rooms, and the model's answer to each turn."""
