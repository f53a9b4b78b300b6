"""A stand-in for the one route of a kubelet that the real API server forwards a request for logs to."""

import contextlib
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextlib.contextmanager
def serving_logs(kubernetes, namespace, log):
    """Puts the namespace's present pods on a new node, where each has the log `log(pod)`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            _, route, *names = self.path.partition("?")[0].split("/")
            known = route == "containerLogs" and len(names) == 3 and names[0] == namespace
            self.send_response(200 if known else 404)
            self.end_headers()
            self.wfile.write(log(names[1]).encode() if known else b"")

        def log_message(self, *_):
            pass

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(kubernetes.folder / "tls.crt", kubernetes.folder / "tls.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": server.server_port}},
        }
        kubernetes.create("/api/v1/nodes", {"metadata": {"name": namespace}, "status": status})
        for pod in kubernetes.get(f"/api/v1/namespaces/{namespace}/pods")["items"]:
            name = pod["metadata"]["name"]
            binding = {"metadata": {"name": name}, "target": {"kind": "Node", "name": namespace}}
            kubernetes.create(f"/api/v1/namespaces/{namespace}/pods/{name}/binding", binding)
        try:
            yield
        finally:
            kubernetes.api.delete(f"/api/v1/nodes/{namespace}")
            server.shutdown()
