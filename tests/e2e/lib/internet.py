"""A loopback proxy that poses as the public hosts which the manual names."""

import socket
from pathlib import Path

from origins import Authority, Listener, Origin

HOSTS = ("pypi.org", "registry-1.docker.io")


class Internet(Listener):
    """One origin answers for all of HOSTS. Of a tunnel elsewhere, the first line is kept."""

    def __init__(self, directory: Path) -> None:
        self.ca = Authority(directory, names=",".join(f"DNS:{host}" for host in HOSTS))
        self.origin = Origin(self.ca)
        self.first_lines: dict[str, bytes] = {}
        super().__init__(self._connect)
        url = f"http://127.0.0.1:{self.port}"
        self.variables = {
            **dict.fromkeys(["ESQ_UPSTREAM_PROXY", "https_proxy"], url),
            **dict.fromkeys(["ESQ_UPSTREAM_CA", "SSL_CERT_FILE"], str(self.ca.file)),
        }

    def publish(self, path: str, body: bytes) -> None:
        self.origin.handlers[path] = lambda request: request.answer(body)

    def server_close(self) -> None:
        self.origin.server_close()
        super().server_close()

    def _connect(self, connection: socket.socket) -> None:
        with connection.makefile("rb", buffering=0) as stream:
            target = stream.readline().decode().split()[1]
            while stream.readline().strip():
                pass
            connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            if target.removesuffix(":443") in HOSTS:
                self.origin.serve_http(connection)
            else:
                self.first_lines[target] = stream.readline()
                connection.sendall(b"SSH-1.5-too-old-to-talk-to\r\n")
