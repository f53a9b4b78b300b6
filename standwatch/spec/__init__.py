"""The agentspec: its models, its expressions and its loader."""
