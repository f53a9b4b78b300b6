"""A stand-in for the VTuber's `POST /process_text`."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.servers.process import free_port


class Vtuber:
    def __init__(self):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.heard = []
        self.window_open = True
        self.on_prompt = lambda text: None

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), _Handler)
        self._server.vtuber = self
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()

    @contextlib.contextmanager
    def stopped(self):
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        vtuber, body = self.server.vtuber, json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path != "/process_text":
            status, reply = 404, {"error": "not found"}
        elif not vtuber.window_open:
            status, reply = 403, {"error": "no window is open"}
        elif not body.get("text"):
            status, reply = 400, {"error": "text is empty"}
        else:
            vtuber.heard.append(body)
            vtuber.on_prompt(body["text"])
            status, reply = 200, {"status": "processing"}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())
