"""Starts `esq serve` and talks to it: the `serve` and `module_serve` fixtures."""

import http.client
import json
import os
import socket
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pytest
from websockets.sync.client import ClientConnection, connect, unix_connect

from support import Esq, Word, wait_until

PATIENCE = 120
NO_BODY = object()
HANDSHAKE = {
    "Connection": "keep-alive, Upgrade",
    "Upgrade": "WebSocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
}


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)


def read_reply(connection: socket.socket, method: str = "GET") -> Reply:
    response = http.client.HTTPResponse(connection, method=method)
    response.begin()
    with response:
        return Reply(response.status, response.headers, response.read())


class Server:
    """A running server, known by its `listening` line."""

    def __init__(
        self, esq: Esq, listening: dict[str, Any], process: subprocess.Popen[str] | None = None
    ) -> None:
        self.esq = esq
        self.listening = listening
        self.process = process
        self.url: str = listening["url"]
        self.host = self.url.removeprefix("http://")
        self.port = int(self.host.split(":")[1])
        self.socket_path = Path(listening["socket"])

    def connect(self, unix: bool = False) -> socket.socket:
        if not unix:
            return socket.create_connection(("127.0.0.1", self.port), PATIENCE)
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(PATIENCE)
        # The whole path may not fit a socket address.
        directory = os.open(self.socket_path.parent, os.O_RDONLY)
        try:
            connection.connect(f"/proc/self/fd/{directory}/{self.socket_path.name}")
        finally:
            os.close(directory)
        return connection

    def encode(
        self,
        method: str,
        path: str,
        body: Any = NO_BODY,
        headers: Mapping[str, str | None] | None = None,
    ) -> bytes:
        """A body of bytes goes as it is, any other as JSON. A header of None is left out."""
        fields: dict[str, str | None] = {"Host": self.host}
        data = b""
        if body is not NO_BODY:
            data = body if isinstance(body, bytes) else json.dumps(body).encode()
            fields |= {"Content-Type": "application/json", "Content-Length": str(len(data))}
        fields |= headers or {}
        lines = [f"{name}: {value}\r\n" for name, value in fields.items() if value is not None]
        return f"{method} {path} HTTP/1.1\r\n{''.join(lines)}\r\n".encode() + data

    def request(
        self,
        method: str,
        path: str,
        body: Any = NO_BODY,
        headers: Mapping[str, str | None] | None = None,
        unix: bool = False,
    ) -> Reply:
        with self.connect(unix) as connection:
            connection.sendall(self.encode(method, path, body, headers))
            return read_reply(connection, method)

    def control(self, method: str, path: str, body: Any = NO_BODY) -> Reply:
        """A request over the unix socket."""
        return self.request(method, path, body, unix=True)

    def websocket(self, path: str, unix: bool = False, **options: Any) -> ClientConnection:
        options = {"open_timeout": PATIENCE, "ping_interval": None, "close_timeout": 1, **options}
        opener: Callable[..., ClientConnection] = unix_connect if unix else connect
        connection = self.connect(unix)
        # With a timeout the reader waits in poll(), and sleeps on if the closed number is reused.
        connection.settimeout(None)
        return opener(uri=f"ws://{self.host}{path}", sock=connection, **options)

    def health(self) -> dict[str, Any]:
        return dict(self.request("GET", "/health").json())

    def exec(self, command: str, **fields: Any) -> dict[str, Any]:
        """The result of POST /exec, whatever the command's status."""
        fields = {"command": command, "timeoutMs": 300_000, **fields}
        with self.connect() as connection:
            connection.settimeout(None)
            connection.sendall(self.encode("POST", "/exec", fields))
            reply = read_reply(connection)
        assert reply.status == 200, reply.body
        return dict(reply.json())

    def sh(self, command: str, **fields: Any) -> str:
        """The output of a command that must succeed."""
        result = self.exec(command, **fields)
        assert result["exitCode"] == 0, result
        return str(result["stdout"])

    def wait_for_commands(self, count: int) -> None:
        wait_until(lambda: self.health()["activeCommands"] == count, f"{count} active commands")

    def runs(self, marker: str) -> bool:
        """Whether a process in the guest has the marker in its command line."""
        return marker in self.sh("cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' ' '")

    def log(self) -> str:
        """What a server from start_server has written to stderr so far."""
        return (self.esq.home / f"serve-{self.listening['pid']}.log").read_text()

    def stop(self) -> None:
        assert self.process
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.log()


def start_server(esq: Esq, *args: Word, image: Word | None = "alpine", **options: Any) -> Server:
    """Serves on a free port until esq is closed. image=None leaves the choice to esq."""
    if image and "--image" not in args:
        args = ("--image", image, *args)
    log = esq.home / "serve-starting.log"
    with log.open("w") as stderr:
        process = esq.start("serve", "--port", 0, *args, stderr=stderr, **options)
    log = log.rename(esq.home / f"serve-{process.pid}.log")
    assert process.stdout
    line = process.stdout.readline()
    assert line, f"esq serve exited with {process.wait()}:\n{log.read_text()}"
    return Server(esq, json.loads(line), process)


@pytest.fixture
def serve(esq: Esq) -> Callable[..., Server]:
    """serve(*args) starts a server in esq.cwd, so that esq.run("exec", ...) reaches it."""
    return partial(start_server, esq)


@pytest.fixture(scope="module")
def module_serve(module_esq: Esq) -> Callable[..., Server]:
    return partial(start_server, module_esq)
