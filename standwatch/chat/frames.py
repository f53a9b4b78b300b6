"""A chat socket's frames: the queue of outgoing ones, and the validation of incoming ones."""

import asyncio
import contextlib
import json
from dataclasses import dataclass
from typing import Literal

from fastapi import WebSocket, WebSocketDisconnect

from standwatch.chat.transcripts import Entry
from standwatch.spec import jsonvalues, limits, secrets

NOT_FOUND = 4404
_TRY_AGAIN = 1013
_BACKLOG = 4 * 1024 * 1024
_FRAME_CHARS = 12 * limits.CHAT_CHARS + 2000  # JSON may spell one character as two \u escapes
_KEY_CHARS = 100
_SHAPES = 'send {"type": "message", "text": "…"}, {"type": "cancel"} or {"type": "ping"}'


class Outlet:
    """A client that falls too far behind is closed. It loses nothing: resuming gives it the transcript."""

    def __init__(self, socket: WebSocket, *, echo: bool) -> None:
        self._socket, self._echo = socket, echo
        self._frames: asyncio.Queue[str | int] = asyncio.Queue()
        self._queued = 0
        self._closed = False
        self._chat_id = ""
        self.sending = asyncio.create_task(self._send_all())

    def send(self, frame: Entry) -> None:
        if frame["type"] == "session":
            self._chat_id = frame["id"]
        elif frame["type"] in ("message", "reply", "retry"):  # a plain client knows and needs none of them
            if not self._echo:
                return
            news = {"entries": [frame]} if "seq" in frame else {"entries": [], "retry": frame}
            frame = {"type": "session", "id": self._chat_id, **news}
        if self._queued > _BACKLOG:
            self.close(_TRY_AGAIN)
        if not self._closed:
            text = json.dumps(frame)
            self._queued += len(text)
            self._frames.put_nowait(text)

    def refuse(self, code: str, text: str, key: str | None = None) -> None:
        self.send({"type": "error", "code": code, "text": secrets.mask(text), "id": key})

    def gone(self) -> None:
        self.refuse("not_found", "this chat was deleted")
        self.close(NOT_FOUND)

    def close(self, code: int = _TRY_AGAIN) -> None:
        if not self._closed:
            self._closed = True
            self._frames.put_nowait(code)

    async def _send_all(self) -> None:
        with contextlib.suppress(
            WebSocketDisconnect, RuntimeError
        ):  # uvicorn's, for a socket that has closed
            while isinstance(frame := await self._frames.get(), str):
                await self._socket.send_text(frame)
                self._queued -= len(frame)
            await self._socket.close(frame)


@dataclass(frozen=True, slots=True)
class Message:
    text: str
    key: str | None


class BadFrame(Exception):
    def __init__(self, code: str, text: str, key: str | None = None) -> None:
        super().__init__(text)
        self.code, self.key = code, key


def read_frame(text: str | None) -> Message | Literal["cancel", "ping"]:
    too_large = f"a message holds at most {limits.CHAT_CHARS:,} characters"
    if text is None:
        raise BadFrame("bad_message", f"the frame is binary. As text, {_SHAPES}")
    if len(text) > _FRAME_CHARS:
        raise BadFrame("too_large", too_large)
    try:
        frame = jsonvalues.loads(text)
    except ValueError as error:
        raise BadFrame("bad_message", f"the frame is not JSON: {error}") from None
    if not isinstance(frame, dict) or frame.get("type") not in ("message", "cancel", "ping"):
        raise BadFrame("bad_message", _SHAPES)
    if frame["type"] != "message":
        return "cancel" if frame["type"] == "cancel" else "ping"
    said, key = frame.get("text"), frame.get("id")
    if key is not None and not (isinstance(key, str) and 0 < len(key) <= _KEY_CHARS):
        raise BadFrame("bad_message", f"id must be a string of 1 to {_KEY_CHARS} characters")
    if not isinstance(said, str) or not said.strip():
        raise BadFrame("bad_message", "text must be a string that is not blank", key)
    if len(said) > limits.CHAT_CHARS:
        raise BadFrame("too_large", too_large, key)
    return Message(said, key)
