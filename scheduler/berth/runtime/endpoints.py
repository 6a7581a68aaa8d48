"""The probes and /metrics, served from a thread so that a hung loop can still be reported."""

import socket
import socketserver
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple

from berth.model.meta import InputError


class Reply(NamedTuple):
    status: HTTPStatus
    body: bytes
    content_type: str = "text/plain; charset=utf-8"


Routes = Mapping[str, Callable[[], Reply]]


def probe(problems: list[str]) -> Reply:
    status = HTTPStatus.SERVICE_UNAVAILABLE if problems else HTTPStatus.OK
    return Reply(status, ("\n".join(problems) or "ok").encode())


def parse_address(address: str) -> tuple[str, int]:
    host, colon, port = address.rpartition(":")
    if not (colon and port.isdecimal() and len(port) <= 5 and int(port) < 65536):
        raise InputError(f"--listen {address!r} is not HOST:PORT. Try 127.0.0.1:10259 or :10259.")
    return host.strip("[]"), int(port)


@contextmanager
def serving(address: str, routes: Routes) -> Iterator[None]:
    """Listen on HOST:PORT. An empty host means every address, IPv4 and IPv6."""
    host, port = parse_address(address)
    try:
        server = _Server(host, port, routes)
    except (OSError, TypeError) as error:
        raise InputError(
            f"Cannot listen on {address}: {error}. Choose another address with --listen."
        ) from error
    threading.Thread(target=server.serve_forever, name="endpoints", daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, host: str, port: int, routes: Routes) -> None:
        ipv6 = ":" in host if host else socket.has_dualstack_ipv6()
        self.address_family = socket.AF_INET6 if ipv6 else socket.AF_INET
        self.routes = routes
        super().__init__((host, port), _Handler)

    def server_bind(self) -> None:
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        super().server_bind()


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        route = self.server.routes.get(self.path.partition("?")[0])
        known = "Try " + ", ".join(self.server.routes)
        reply = route() if route else Reply(HTTPStatus.NOT_FOUND, known.encode())
        self.send_response(reply.status)
        self.send_header("Content-Type", reply.content_type)
        self.send_header("Content-Length", str(len(reply.body)))
        self.end_headers()
        self.wfile.write(reply.body)

    def log_message(self, format: str, *args: Any) -> None:
        """Probes come every few seconds, so they are not logged."""
