"""uvicorn's HTTP protocol, with bounds on headers, slow clients and the number of connections.

uvicorn has no time-out for a request that has begun, and its fast parser no size limit. Its `limit_concurrency`
counts idle connections and closes none, so whoever holds enough of them locks out everyone else.
"""

import asyncio
import resource
import socket
from collections import OrderedDict
from typing import Any, ClassVar

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle

from standwatch.api.errors import problem
from standwatch.spec import limits

# A connection can have a static file open besides its socket. The rest are for databases and targets.
_FILES_PER_CONNECTION = 3


def protocol_for(listener: socket.socket) -> type[asyncio.Protocol]:
    """For uvicorn's `http` option. Also raises the process's limit of open files, as far as that is allowed."""
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # Linux then drops a client that has stopped reading
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(limits.STALL_SECONDS * 1000))

    class Protocol(_Bounded):
        most = _allow_files(limits.CONNECTIONS * _FILES_PER_CONNECTION) // _FILES_PER_CONNECTION
        by_last_activity: ClassVar = OrderedDict()

    return Protocol


def _allow_files(wanted: int) -> int:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if soft != resource.RLIM_INFINITY and soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return allowed


class _Refused(Exception):
    """Stops the parser from inside one of its callbacks."""


class _Bounded(HttpToolsProtocol):
    most: ClassVar[int]
    by_last_activity: ClassVar["OrderedDict[_Bounded, None]"]
    """The server's HTTP connections, the one that has been silent longest first. A WebSocket is not among them."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._header_bytes = 0  # since the last byte of a body, or the end of the last headers
        self._in_request = False
        self._due = 0.0  # when the client must have sent more
        self._timer: asyncio.TimerHandle | None = None
        self._running: RequestResponseCycle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if len(self.connections) > self.most:
            waiting = next((each for each in self.by_last_activity if each._waits_for_client), self)
            waiting._refuse(503, f"the server has {self.most:,} connections open. Connect again")
            waiting._stop_watching()
            waiting.transport.abort()
        if not transport.is_closing():
            self.by_last_activity[self] = None
            self._allow(limits.STALL_SECONDS)
            self._check_progress()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_watching()
        self._disconnect_route()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self in self.by_last_activity:
            self.by_last_activity.move_to_end(self)
        earned = self._due + len(data) / limits.SLOWEST_BYTES_A_SECOND
        self._due = min(earned, self.loop.time() + limits.STALL_SECONDS)
        # The parser collects a whole header before it calls back, so it is given no more than may still fit.
        while data and self in self.by_last_activity and not self.transport.is_closing():
            room = limits.HEADER_BYTES - self._header_bytes
            part, data = data[:room], data[room:]
            self._header_bytes += len(part)
            super().data_received(part)
            if self._header_bytes >= limits.HEADER_BYTES:
                self._refuse(431, f"the URL and headers are larger than {limits.HEADER_BYTES >> 10} kB")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._in_request = True
        self._allow(limits.STALL_SECONDS)
        if len(self.pipeline) >= limits.PIPELINED:
            self._refuse(503, f"{limits.PIPELINED} requests of this connection wait for their answers")
            raise _Refused

    def on_header(self, name: bytes, value: bytes) -> None:
        if len(self.headers) >= limits.HEADER_FIELDS:
            self._refuse(431, f"the request has more than {limits.HEADER_FIELDS} headers")
            raise _Refused
        super().on_header(name, value)

    def on_headers_complete(self) -> None:
        self._header_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._in_request = False
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._allow(limits.STALL_SECONDS if self._in_request else self.timeout_keep_alive)
        super().on_response_complete()

    def send_400_response(self, msg: str) -> None:
        self._refuse(400, "the request is not valid HTTP")

    def handle_websocket_upgrade(self) -> None:
        """uvicorn's pings time a WebSocket out. It is never closed to make room, so they may take only half."""
        most = min(limits.SOCKETS, self.most // 2)
        if sum(not isinstance(each, _Bounded) for each in self.connections) >= most:
            self._refuse(503, f"the server has {most:,} WebSockets open. Connect again later")
        else:
            self._stop_watching()
            super().handle_websocket_upgrade()

    @property
    def _is_answering(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    @property
    def _waits_for_client(self) -> bool:
        return not self._is_answering or self.cycle.more_body or self.flow.write_paused

    @property
    def _is_due_an_answer(self) -> bool:
        if self.cycle is None:
            return True
        if self.cycle.scope is self.scope:  # the latest request's headers are complete
            return not (self.cycle.response_started or self.pipeline)
        return self.cycle.response_complete

    def _allow(self, seconds: float) -> None:
        self._due = self.loop.time() + seconds

    def _check_progress(self) -> None:
        if self._is_answering and (not self.cycle.more_body or self.flow.read_paused):
            self._allow(limits.STALL_SECONDS)  # it is the server's turn
        if (left := self._due - self.loop.time()) > 0:
            self._timer = self.loop.call_later(min(left, limits.STALL_SECONDS), self._check_progress)
        else:
            slowest = limits.SLOWEST_BYTES_A_SECOND >> 10
            self._refuse(
                408, f"the request stalled for {limits.STALL_SECONDS} s, or came at under {slowest} kB/s"
            )

    def _refuse(self, status: int, detail: str) -> None:
        """Closes the connection. Says why, unless the client would take that for the answer to something else."""
        if not self.transport.is_closing() and self._is_due_an_answer:
            reply = problem(status, detail, {"Connection": "close"})
            headers = b"".join(b"%s: %s\r\n" % each for each in reply.raw_headers)
            self.transport.write(b"".join([STATUS_LINE[status], headers, b"\r\n", reply.body]))
        self._disconnect_route()  # or it could write before `connection_lost` is called
        self.transport.close()

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._running = cycle
        super()._start_asgi_task(cycle, app)

    def _disconnect_route(self) -> None:
        """uvicorn tells only the latest request, so an earlier one would write to a closed transport."""
        if self._running and not self._running.response_complete:
            self._running.disconnected = True
            self._running.message_event.set()

    def _stop_watching(self) -> None:
        self.by_last_activity.pop(self, None)
        if self._timer:
            self._timer.cancel()
