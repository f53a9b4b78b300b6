"""Sends requests over plain sockets, since an HTTP client would use more CPU than the servers under test."""

import asyncio
import json
import re
import time


def post_all(port, path, bodies, connections=32):
    """Each body as a request of its own. Gives the seconds until the last was acknowledged."""
    head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nContent-Type: application/json\r\nContent-Length: "
    waiting = iter([f"{head}{len(text)}\r\n\r\n{text}".encode() for text in map(json.dumps, bodies)])

    async def send():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for request in waiting:
            writer.write(request)
            reply = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", reply)[1]))
            assert reply.startswith(b"HTTP/1.1 200"), reply + body
        writer.close()

    async def send_all():
        started = time.perf_counter()
        await asyncio.gather(*(send() for _ in range(connections)))
        return time.perf_counter() - started

    return asyncio.run(send_all())
