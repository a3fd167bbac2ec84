"""A loopback web server for a folder, which a test can make misbehave."""

import re
import socket
import ssl
import struct
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit


@dataclass
class Answer:
    """What a fault may change before it is sent."""

    target: str
    request_fields: dict[str, str]
    path: str
    status: int
    body: bytes
    fields: dict[str, str]
    cut_after: int | None = None
    # With cut_after: keep the connection open until this is set.
    stall: threading.Event | None = None
    # Reset the connection after the status line.
    reset: bool = False
    posted: bytes = b""


class Handler(BaseHTTPRequestHandler):
    server: "FileServer"

    def do_GET(self) -> None:
        path = unquote(urlsplit(self.path).path)
        file = self.server.root / path.lstrip("/")
        file = file / "index.html" if file.is_dir() else file
        found = file.is_file()
        body = file.read_bytes() if found else b""
        answer = Answer(self.path, dict(self.headers), path, 200 if found else 404, body, {})
        answer.posted = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path, dict(self.headers)))
        wanted = re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", ""))
        if found and wanted and self.server.ranges:
            size = len(answer.body)
            answer.status, answer.body = 206, answer.body[int(wanted[1]) :]
            answer.fields["Content-Range"] = f"bytes {wanted[1]}-{size - 1}/{size}"
        self.server.fault(answer)
        self.send_response(answer.status)
        if answer.reset:
            self.flush_headers()
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            return
        for name, value in {"Content-Length": str(len(answer.body)), **answer.fields}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(answer.body[: answer.cut_after])
        if answer.stall:
            answer.stall.wait()

    do_HEAD = do_POST = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        pass


class FileServer(ThreadingHTTPServer):
    block_on_close = False

    def __init__(self, root: Path, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.root = root
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_address[1]}"
        self.requests: list[tuple[str, str, dict[str, str]]] = []
        self.ranges = True
        self.fault: Callable[[Answer], object] = lambda answer: None
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Clients that give up in the middle are what these tests are about."""

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()
