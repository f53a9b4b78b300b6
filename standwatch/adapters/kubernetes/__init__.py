"""Kubernetes: a source, actions and read-only tools, all through `api.Api`."""
