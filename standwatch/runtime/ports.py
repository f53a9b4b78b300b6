"""Listening sockets, opened before anything slow so that a busy port is reported at once."""

import errno
import socket

from standwatch.spec.faults import StartupError


def listen(host: str, port: int, flag: str) -> socket.socket:
    try:
        family = (
            socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0] if ":" in host else socket.AF_INET
        )
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise StartupError(
                f"port {port} is in use. Stop what is using it, or choose another with {flag}"
            ) from None
        raise StartupError(f"cannot listen on {host}:{port}: {error}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
