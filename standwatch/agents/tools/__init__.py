"""What a model can call. Only `bench` imports AutoGen."""
