"""The service that the demo breaks: a checkout with a pool of connections to a slow or fast payment provider."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from standwatch.model import Json


class Shop(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.provider_delay = 0.01
        self.release = 1
        """Release 2 gets every price wrong."""
        self.resize(4)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def resize(self, size: int) -> None:
        self.size, self.pool = size, threading.Semaphore(size)

    def leak_connections(self) -> None:
        while self.pool.acquire(blocking=False):
            pass

    def checkout(self) -> float | None:
        """The milliseconds that it took, or None if no connection came free."""
        started, pool = time.monotonic(), self.pool
        if not pool.acquire(timeout=0.2):
            return None
        time.sleep(self.provider_delay)
        pool.release()
        return round((time.monotonic() - started) * 1000)


class _Handler(BaseHTTPRequestHandler):
    server: Shop

    def do_GET(self) -> None:
        broken = self.server.release == 2
        if self.path == "/errors":
            self._reply(200, {"name": "wrong_prices_percent", "value": 100 * broken})
        elif self.path == "/log":
            self._reply(200, "release 2: KeyError: 'currency'" if broken else "ok")
        elif self.path == "/latency":
            self._reply(200, {"name": "latency_ms", "value": self.server.checkout()})
        else:
            self._reply(503 if self.server.checkout() is None else 200, {})

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("content-length", 0)))
        what, _, number = self.path.strip("/").partition("/")
        if what == "release":
            self.server.release = int(number)
        else:
            self.server.resize(int(number) if what == "pool" else self.server.size)
        self._reply(200, {"pool": self.server.size})

    def _reply(self, status: int, value: Json) -> None:
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass
