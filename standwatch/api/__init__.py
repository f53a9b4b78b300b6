"""The HTTP API and its sockets."""
