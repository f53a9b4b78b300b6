"""What a model can call. Only `workbench` imports AutoGen."""
