"""A client that writes HTTP by hand, so that it can leave a request unfinished."""

import contextlib
import http.client
import json
import socket


def head(request="POST /agent/signals", **headers):
    """Without the empty line that would end it."""
    lines = [f"{request} HTTP/1.1", "Host: localhost"]
    lines += [f"{name.replace('_', '-')}: {value}" for name, value in headers.items()]
    return "".join(f"{line}\r\n" for line in lines).encode()


class Connection(socket.socket):
    def __init__(self, port):
        super().__init__()
        self.settimeout(60)
        self.connect(("127.0.0.1", port))

    def offer(self, data):
        """False if the server has closed the connection."""
        with contextlib.suppress(ConnectionError):
            self.sendall(data)
            return True
        return False

    def answer(self):
        """The status, and the `detail` of a refusal."""
        with http.client.HTTPResponse(self) as response:
            response.begin()
            return response.status, json.loads(response.read()).get("detail")
