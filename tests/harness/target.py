"""A small HTTP service that counts what reaches it, and serves readings."""

import json
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.servers.process import wait_until


@dataclass
class Call:
    method: str
    path: str
    headers: dict
    body: object
    at: float


class _Server(ThreadingHTTPServer):
    request_queue_size = 512
    daemon_threads = True

    def handle_error(self, request, client_address):
        pass  # callers are killed on purpose


class Target:
    """Any method but GET is an effect, kept in `calls`. GET gives `readings[path]`, or 503 if there is none.

    `answer(call)` may be replaced: it gives the status, or that and a body, and may block.
    """

    def __init__(self):
        self.calls = []
        self.reads = []
        self.readings = {}
        self.answer = lambda call: 200
        target = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self):
                target.reads.append(self.path)
                reading = target.readings.get(self.path)
                self._reply(503 if reading is None else 200, reading)

            def do_POST(self):
                raw = self.rfile.read(length := int(self.headers.get("content-length", 0)))
                if len(raw) < length or "host" not in self.headers:  # its sender was killed in mid-request
                    return
                try:
                    body = json.loads(raw)
                except ValueError:
                    body = raw.decode(errors="replace")
                headers = {name.lower(): value for name, value in self.headers.items()}
                call = Call(self.command, self.path, headers, body, time.time())
                target.calls.append(call)
                answer = target.answer(call)
                self._reply(*answer if isinstance(answer, tuple) else (answer, {}))

            do_PUT = do_PATCH = do_DELETE = do_POST

            def _reply(self, status, value):
                body = json.dumps(value).encode()
                self.send_response(status)
                self.send_header("content-type", "application/json")
                self.send_header("content-length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = _Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def to(self, path):
        return [call for call in self.calls if call.path == path]

    def wait_for(self, count, path=None, timeout=90):
        def enough():
            found = self.to(path) if path else list(self.calls)
            return found if len(found) >= count else None

        return wait_until(enough, f"{count} calls to {path or 'the target'}", timeout, every=0.01)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()
