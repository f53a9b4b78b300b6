"""HTTP: the client that all HTTP adapters share, the `http` and `probe` sources and the `http` action."""
