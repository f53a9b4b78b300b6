"""All that uses Prefect to run us: the flow, its approval gate, the executor and the embedded server."""
