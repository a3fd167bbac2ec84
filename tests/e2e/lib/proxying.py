"""Runs the proxy with no VM (tests/tools/bare_proxy.c), and talks to it as a guest would."""

import json
import os
import socket
import ssl
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from support import BINARY

BUILD = next(path for path in (BINARY.parent / "build/release", BINARY.parent) if path.exists())
PATIENCE = 120


class BareProxy:
    def __init__(
        self,
        directory: Path,
        rules: list[dict[str, Any]],
        env: Mapping[str, str | Path] | None = None,
        timeout_ms: int = 0,
    ) -> None:
        policy = directory / "policy.json"
        policy.write_text(json.dumps({"allow": rules}))
        self.hosts = directory / "hosts.json"
        self.resolve({"origin.test": ["127.0.0.1"], "localhost": ["127.0.0.1"]})
        self.process = subprocess.Popen(
            [BUILD / "tests/tools/bare_proxy", policy, self.hosts, str(timeout_ms)],
            env={**os.environ, **(env or {})},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        ready = self._read()
        self.port: int = ready["port"]
        self.url = f"http://127.0.0.1:{self.port}"
        self.ca_file = directory / "proxy-ca.pem"
        self.ca_file.write_text(ready["ca"])
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.context.load_verify_locations(self.ca_file)
        self.context.verify_flags |= ssl.VERIFY_X509_STRICT

    def _read(self) -> Any:
        assert self.process.stdout
        return json.loads(self.process.stdout.readline())

    def resolve(self, hosts: dict[str, list[str]]) -> None:
        self.hosts.write_text(json.dumps(hosts))

    def events(self) -> list[dict[str, Any]]:
        print(file=self.process.stdin, flush=True)
        return list(self._read())

    def connect(self) -> socket.socket:
        connection = socket.create_connection(("127.0.0.1", self.port), PATIENCE)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    def tunnel(self, authority: str) -> socket.socket:
        connection = self.connect()
        connection.sendall(f"CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n\r\n".encode())
        established = b"HTTP/1.1 200 Connection Established\r\n\r\n"
        assert connection.recv(len(established), socket.MSG_WAITALL) == established
        return connection

    def intercepted(self, authority: str) -> ssl.SSLSocket:
        host = authority.split(":")[0]
        return self.context.wrap_socket(self.tunnel(authority), server_hostname=host)

    def peak_memory(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024

    def close(self) -> None:
        self.process.communicate(timeout=PATIENCE)
        assert self.process.returncode == 0
