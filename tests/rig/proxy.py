"""A proxy on loopback in front of the real API server, at which a test can fail or watch requests."""

import http.client
import http.server
import json
import ssl
import threading
from contextlib import contextmanager, suppress


@contextmanager
def proxied(fleet, before=lambda method, path: None, after=lambda method, path: None):
    """`before` may give a status to answer with, or 0 to hang up. `after` is called once the API server has acted."""
    folder, upstream = fleet.plane.folder, fleet.plane.server.removeprefix("https://")
    trust = ssl.create_default_context(cafile=folder / "server.crt")

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def relay(self):
            body, path = self.rfile.read(int(self.headers.get("Content-Length", 0))), self.path.partition("?")[0]
            status = before(self.command, path)
            headers = {"Content-Type": "application/json"}
            answer = json.dumps({"kind": "Status", "apiVersion": "v1", "code": status, "message": "injected"}).encode()
            if status == 0:
                self.close_connection = True
                return
            if status is None:
                connection = http.client.HTTPSConnection(upstream, context=trust)
                connection.request(self.command, self.path, body, dict(self.headers))
                reply = connection.getresponse()
                status, answer = reply.status, reply.read()
                headers = {
                    name: reply.headers[name] for name in ("Content-Type", "Content-Encoding") if name in reply.headers
                }
                connection.close()
                after(self.command, path)
            with suppress(OSError):
                self.send_response(status)
                for header in (headers | {"Content-Length": len(answer)}).items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(answer)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

        def log_message(self, *_):
            pass

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "server.crt", folder / "server.key")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.handle_error = lambda *_: None
        direct, config = fleet.environment["KUBECONFIG"], folder / "proxy.kubeconfig"
        config.touch(mode=0o600)
        config.write_text((folder / "user.kubeconfig").read_text().replace(upstream, f"127.0.0.1:{server.server_port}"))
        fleet.environment["KUBECONFIG"] = str(config)
        threading.Thread(target=server.serve_forever).start()
        try:
            yield
        finally:
            fleet.environment["KUBECONFIG"] = direct
            server.shutdown()
