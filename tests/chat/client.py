"""A plain client of /ws/chat, and one that sits on a room in this process."""

import asyncio
import json
from urllib.parse import urlencode

from websockets.sync.client import connect

ENDINGS = ("done", "error", "question")


class Chat:
    def __init__(self, served, token=None, options=None, **query):
        token = token or served.token
        self.socket = connect(
            f"ws://127.0.0.1:{served.port}/ws/chat?{urlencode(query)}",
            additional_headers={"Authorization": f"Bearer {token}"} if token else {},
            proxy=None,
            open_timeout=60,
            **options or {},
        ).__enter__()
        self.first = self.next()
        self.id = self.first.get("id")

    def next(self):
        return json.loads(self.socket.recv(60))

    def send(self, text, **more):
        self.socket.send(json.dumps({"type": "message", "text": text, **more}))

    def cancel(self):
        self.socket.send('{"type": "cancel"}')

    def until(self, *types):
        frames = [self.next()]
        while frames[-1]["type"] not in (types or ENDINGS):
            frames.append(self.next())
        return frames

    def ask(self, text):
        self.send(text)
        return self.until()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.socket.close()


class Ear:
    """A `Listener`. Set `room` once it has joined."""

    def __init__(self):
        self.frames, self.deleted, self._unread = [], False, asyncio.Queue()

    def send(self, frame):
        self.frames.append(frame)
        self._unread.put_nowait(frame)

    def gone(self):
        self.deleted = True
        self._unread.put_nowait({"type": "gone"})

    async def until(self, *types):
        async with asyncio.timeout(60):
            while (frame := await self._unread.get())["type"] not in (types or ENDINGS):
                pass
        return frame

    async def ask(self, text):
        await self.room.post(text, None)
        return await self.until()


def of(kind, frames):
    return [frame for frame in frames if frame["type"] == kind]


def streamed(frames):
    return "".join(frame["text"] for frame in of("token", frames))


def outline(entries):
    return [(entry["type"], entry.get("text", "").strip()) for entry in entries if entry["type"] != "done"]


def echo(asked):
    return f"You said: {asked.said[-1][1].splitlines()[-1]}"
