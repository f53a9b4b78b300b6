"""One threaded server that speaks every provider's API."""

import contextlib
import json
import re
import select
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.providers.completions import Completions, embeddings
from tests.providers.converse import Converse
from tests.providers.gemini import Gemini
from tests.providers.messages import Messages
from tests.providers.responses import Responses
from tests.providers.script import Failure, Malformed, Reply

KEY = "sk-test-0123456789abcdef"
PROVIDERS = ["anthropic", "openai", "openai-compatible"]
APIS = [*PROVIDERS, "google", "bedrock"]
"""One provider for each API."""
PATHS = {
    "anthropic": "",
    "azure": "",
    "bedrock": "",
    "google": "",
    "ollama": "/ollama/v1",
    "openrouter": "/api/v1",
}
MODELS = {
    "bedrock": "us.anthropic.claude-sonnet-4-6",
    "google": "gemini-3-flash-preview",
    "openrouter": "anthropic/claude-sonnet-4.6",
}


class ModelServer(ThreadingHTTPServer):
    """Use it in `with`. See `script` for its answers, and `requests` for what it was asked."""

    request_queue_size = 256

    def __init__(self, *steps, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.routes = {
            r"/v1/messages(\?beta=true)?": Messages(),
            "/v1/responses": Responses(),
            "/v1/chat/completions": Completions(),
            "/v1/embeddings": Completions(),
            "/openai/v1/responses": Responses(),
            "/api/v1/chat/completions": Completions("reasoning_details"),
            "/ollama/v1/chat/completions": Completions("reasoning"),
            r"/v1beta/models/[^/]+:(generateContent|streamGenerateContent\?alt=sse)": Gemini(),
            "/model/[^/]+/converse(-stream)?": Converse(KEY),
        }
        self.requests = []
        self.rejected = []
        """Why each malformed request got its 400."""
        self.embedded = []
        self.embeddings_down = False
        self.closing = threading.Event()
        self._lock = threading.Lock()
        self.script(*steps)

    def script(self, *steps):
        """One step a request; the last repeats. A str, Reply or Failure, or a function from Asked to one."""
        self._steps = list(steps) or ["Nothing to report."]

    def llm(self, provider="openai-compatible", **keys):
        """A `decide.llm` block for this server. Memory is searched by text unless `keys` say otherwise."""
        url, model = self.url + PATHS.get(provider, "/v1"), MODELS.get(provider, "stand-in")
        block = {"provider": provider, "model": model, "base_url": url, "api_key": KEY}
        if provider == "bedrock":
            block["region"] = "eu-west-1"
        return block | {"memory": {"embeddings": {"provider": "none"}}} | keys

    def answer(self, asked):
        with self._lock:
            self.requests.append(asked)
            step = self._steps.pop(0) if len(self._steps) > 1 else self._steps[0]
        step = step(asked) if callable(step) else step
        return Reply(step) if isinstance(step, str) else step

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        server, headers = self.server, {name.lower(): value for name, value in self.headers.items()}
        data = self.rfile.read(int(headers["content-length"]))
        body, headers[":path"], headers[":body"] = json.loads(data), self.path, data
        if not (
            route := next((r for path, r in server.routes.items() if re.fullmatch(path, self.path)), None)
        ):
            return self._json(404, {"error": {"message": f"no route {self.path}"}})
        try:
            if route.key(headers) != KEY:
                reply = Failure(
                    401, f"Incorrect API key provided: {route.key(headers)}", code="invalid_api_key"
                )
            elif self.path != "/v1/embeddings":
                asked = route.read(body, headers)
                asked.headers, asked.at = headers, time.monotonic()
                reply = server.answer(asked)
            elif server.embeddings_down:
                reply = Failure(503, retry_after="0")
            else:
                server.embedded += body["input"]
                return self._json(200, embeddings(body))
        except Malformed as fault:
            server.rejected.append(str(fault))
            reply = Failure(400, str(fault))
        streamed = body.get("stream") or "stream" in self.path
        if isinstance(reply, Failure) and reply.inside_200:
            error = route.error_inside_200(reply, streamed)
            return (
                self._send(200, route.frame(None, error), route.stream_type)
                if streamed
                else self._json(200, error)
            )
        if isinstance(reply, Failure):
            return self._json(reply.status, route.error(reply), reply.retry_after)
        try:
            if streamed:
                return self._stream(route, reply, asked)
            self._wait(reply.hold)
            self._json(200, route.whole(reply, asked))
        except ConnectionError:
            asked.hung_up = self.close_connection = True

    def _json(self, status, body, retry_after=None):
        self._send(status, json.dumps(body).encode(), "application/json", retry_after)

    def _send(self, status, data, kind, retry_after=None):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(data)))
        if retry_after:
            self.send_header("retry-after", retry_after)
        self.end_headers()
        self.wfile.write(data)

    def _stream(self, route, reply, asked):
        self.send_response(200)
        self.send_header("content-type", route.stream_type)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for name, data, is_word in route.stream(reply, asked):
            if is_word:
                time.sleep(reply.delay)
            self._chunk(route.frame(name, data))
            if is_word:
                self._wait(reply.hold)
            if reply.breaks and (is_word or not reply.text):
                if reply.breaks == "dropped":
                    self.close_connection = True
                    return
                self._chunk(route.frame(*route.stream_error()))
                break
        self.wfile.write(b"0\r\n\r\n")

    def _chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def _wait(self, event):
        while event and not event.wait(0.01):
            if self.server.closing.is_set() or select.select([self.connection], [], [], 0)[0]:
                raise ConnectionResetError
