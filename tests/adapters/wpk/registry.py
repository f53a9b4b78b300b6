"""A stand-in for a WPK registry, with the one route that `wpk.run` uses, and packages to put in it."""

import contextlib
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml


def package(*handlers, rollback=(), **safety):
    spec = {
        "runtime": {"type": "k8s"},
        "safety": {"mode": "auto", "approval_required": False, "rollback_enabled": True, **safety},
        "handlers": list(handlers),
        "rollback": {"enabled": bool(rollback), "handlers": list(rollback)},
        "monitoring": {"metrics_enabled": True},
    }
    metadata = {"name": "fix", "version": "1.0.0", "description": "A fix → for a test", "author": "tests"}
    return yaml.safe_dump({"apiVersion": "v1", "kind": "WorkflowPackage", "metadata": metadata, "spec": spec})


def k8s(action, **config):
    return {"name": action, "type": "k8s", "config": {"action": action, **config}}


def shell(name, command):
    return {"name": name, "type": "shell", "config": {"command": command}}


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


class _Routes(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.authorizations.append(self.headers["Authorization"])
        content = self.server.packages.get(self.path.removeprefix("/workflows/"))
        body = json.dumps({"wpk_content": content} if content else {"detail": "Workflow not found"}).encode()
        self.send_response(200 if content else 404)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def run_registry(packages):
    """`packages` maps an id to its text, or to the parsed document that some registries serve."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Routes) as server:
        server.packages, server.authorizations = packages, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
