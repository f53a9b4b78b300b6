"""The Prefect flow, its tasks, its approval gate and its deployments."""
