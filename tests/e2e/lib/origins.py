"""Loopback servers for the proxy to reach, and the certificates that they present."""

import copy
import hashlib
import json
import socket
import socketserver
import ssl
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

PATIENCE = 120
NAMES = "DNS:localhost,DNS:host.esq.internal,DNS:origin.test,DNS:*.origin.test,IP:127.0.0.1"


class Authority:
    """A CA with one certificate, for those names."""

    def __init__(
        self, directory: Path, name: str = "Example Corp Root", names: str = NAMES
    ) -> None:
        directory.mkdir(exist_ok=True)
        self.file = directory / "ca.pem"
        new = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        for options in (
            ["-subj", f"/CN={name}", "-keyout", "ca.key", "-out", "ca.pem"]
            + ["-addext", "keyUsage=critical,keyCertSign"],
            ["-subj", "/CN=origin", "-keyout", "leaf.key", "-out", "leaf.pem"]
            + ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", f"subjectAltName={names}"]
            + ["-addext", "basicConstraints=CA:FALSE"],
        ):
            subprocess.run(
                [*new, "-nodes", *options], cwd=directory, check=True, capture_output=True
            )
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(directory / "leaf.pem", directory / "leaf.key")


class Request(BaseHTTPRequestHandler):
    """Unless its path has a handler, a request is answered with a description of itself."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Origin"

    def __getattr__(self, name: str) -> Callable[[], None]:
        if not name.startswith("do_"):
            raise AttributeError(name)
        return self.dispatch

    def dispatch(self) -> None:
        self.server.requests.append(copy.copy(self))
        self.server.handlers.get(self.path.split("?")[0], Request.echo)(self)

    def pieces(self) -> Iterator[bytes]:
        if self.headers["Transfer-Encoding"]:
            while size := int(self.rfile.readline(), 16):
                yield self.rfile.read(size)
                self.rfile.readline()
            self.rfile.readline()
        left = int(self.headers["Content-Length"] or 0)
        while left and (piece := self.rfile.read(min(left, 1 << 20))):
            left -= len(piece)
            yield piece

    def echo(self) -> None:
        digest = hashlib.sha256()
        for piece in self.pieces():
            digest.update(piece)
        description = {
            "line": self.requestline,
            "headers": {name.lower(): value for name, value in self.headers.items()},
            "sha256": digest.hexdigest(),
            "peer": self.client_address[1],
        }
        self.answer(json.dumps(description).encode())

    def answer(self, body: bytes, *fields: str, status: int = 200) -> None:
        lines = [f"HTTP/1.1 {status} Fine", f"Content-Length: {len(body)}", *fields, "", ""]
        self.wfile.write("\r\n".join(lines).encode() + (b"" if self.command == "HEAD" else body))

    def chunk(self, data: bytes) -> None:
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Listener(socketserver.ThreadingTCPServer):
    """Serves each connection to a loopback port with a function. Use it in a `with`."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, serve: Callable[[socket.socket], object], address: str = "127.0.0.1"):
        self.serve = serve
        self.connections = 0
        super().__init__((address, 0), socketserver.BaseRequestHandler)
        self.port = self.server_address[1]
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def finish_request(self, request: Any, client_address: Any) -> None:
        self.connections += 1
        with suppress(OSError):
            self.serve(request)

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()


class Origin(Listener):
    """An HTTP server, or with an authority an HTTPS one."""

    def __init__(self, authority: Authority | None = None, host: str = "origin.test") -> None:
        self.tls = authority
        self.handlers: dict[str, Callable[[Request], object]] = {}
        self.requests: list[Request] = []
        super().__init__(self.serve_http)
        self.authority = f"{host}:{self.port}"
        self.url = f"{'https' if authority else 'http'}://{self.authority}"

    def serve_http(self, connection: socket.socket) -> None:
        if self.tls:
            connection = self.tls.context.wrap_socket(connection, server_side=True)
        with connection:
            Request(connection, connection.getpeername(), self)

    def rule(self, **keys: Any) -> dict[str, Any]:
        return {"origin": self.url, "allowCidrs": ["127.0.0.1/32"], **keys}

    def send_raw(self, path: str, response: bytes) -> None:
        """Has the path answered with these very bytes, and the connection then closed."""

        def send(request: Request) -> None:
            request.close_connection = True
            request.wfile.write(response)

        self.handlers[path] = send


def shout_back(connection: socket.socket) -> None:
    """Reads to the end, then answers in upper case: it needs a half-close to be carried."""
    connection.sendall(connection.makefile("rb").read().upper())
