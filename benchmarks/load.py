"""Sends requests over plain sockets, since an HTTP client would use more CPU than the servers under test."""

import asyncio
import json
import re
import time


def post_all(port, path, bodies, *, rate=None, connections=32):
    """Each body as a request of its own: as fast as they are answered, or `rate` a second.

    Gives the seconds until the last was answered, and the bodies that were refused with 503.
    """
    head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nContent-Type: application/json\r\nContent-Length: "
    texts = [json.dumps(body) for body in bodies]
    waiting, refused = enumerate([f"{head}{len(text)}\r\n\r\n{text}".encode() for text in texts]), []

    async def send(started):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for number, request in waiting:
            if rate:
                await asyncio.sleep(started + number / rate - time.perf_counter())
            writer.write(request)
            reply = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", reply)[1]))
            assert reply.startswith((b"HTTP/1.1 200", b"HTTP/1.1 503")), reply + body
            if reply.startswith(b"HTTP/1.1 503"):
                refused.append(json.loads(texts[number]))
        writer.close()

    async def send_all():
        started = time.perf_counter()
        await asyncio.gather(*(send(started) for _ in range(connections)))
        return time.perf_counter() - started

    return asyncio.run(send_all()), refused
