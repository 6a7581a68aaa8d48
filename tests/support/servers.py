"""A loopback HTTP server whose replies a test writes."""

import json
import ssl
import threading
from contextlib import AbstractContextManager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from berth.sandbox.process import LOOPBACK


class Server(AbstractContextManager):
    """`respond(path, body)` gives JSON or bytes, with a status first if that is not 200.

    With a control plane as `identity`, it serves HTTPS with the API server's certificate.
    """

    def __init__(self, respond, identity=None, *, client_ca=None):
        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                reply = respond(self.path, json.loads(body or "null"))
                status, reply = reply if isinstance(reply, tuple) else (200, reply)
                data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
                with suppress(OSError):  # The caller has given up.
                    self.send_response(status)
                    is_text = data.startswith(b"#")
                    self.send_header(
                        "Content-Type", "text/plain" if is_text else "application/json"
                    )
                    self.send_header("Content-Length", str(len(data)))
                    self.end_headers()
                    self.wfile.write(data)

            def do_GET(self):
                self.do_POST()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer((LOOPBACK, 0), Handler)
        self._server.handle_error = lambda *_: None
        if identity is not None:
            tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=client_ca)
            tls.verify_mode = ssl.CERT_REQUIRED if client_ca else ssl.CERT_NONE
            tls.load_cert_chain(identity.ca_file, identity.key_file)
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_address[1]
        self.url = f"http{'s' * bool(identity)}://{LOOPBACK}:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
