"""A web server in a gateway's sandbox, and plain connections to it."""

import http.client
import socket
from typing import Any

from gateway import Gateway
from support import wait_until

PORT = 8000

SERVER = r"""
import base64, hashlib, json, socketserver

class Visit(socketserver.StreamRequestHandler):
    def pieces(self):
        if "transfer-encoding" in self.fields:
            while size := int(self.rfile.readline(), 16):
                yield self.rfile.read(size)
                self.rfile.readline()
            self.rfile.readline()
        left = int(self.fields.get("content-length", 0))
        while left and (piece := self.rfile.read1(min(left, 1 << 16))):
            left -= len(piece)
            yield piece

    def handle(self):
        line = self.rfile.readline().decode()
        pairs = (each.decode().split(":", 1) for each in iter(self.rfile.readline, b"\r\n"))
        self.fields = {name.lower(): value.strip() for name, value in pairs}
        path, send = line.split()[1], self.wfile.write
        if path == "/say":  # The request's body is the whole reply.
            send(b"".join(self.pieces()))
        elif path == "/mirror":
            send(b"HTTP/1.0 200 OK\r\n\r\n")
            for piece in self.pieces():
                send(piece)
        elif path == "/refuse":
            send(b"HTTP/1.1 413 No\r\nContent-Length: 2\r\n\r\nno")
        elif path.startswith("/hold/"):  # Says the body, and notes the client's leaving.
            send(b"".join(self.pieces()))
            open(f"/tmp/came-{path[6:]}", "w").close()
            self.rfile.read()
            open(f"/tmp/left-{path[6:]}", "w").close()
        elif path == "/socket":  # Greets, and sends short frames back.
            key = self.fields["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
            accept = base64.b64encode(hashlib.sha1(key.encode()).digest())
            send(b"HTTP/1.1 101 Yes\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                 b"Sec-WebSocket-Accept: %s\r\n\r\n\x81\x02hi" % accept)
            while (head := self.rfile.read(6)):
                data = self.rfile.read(head[1] & 127)
                plain = bytes(byte ^ head[2 + i % 4] for i, byte in enumerate(data))
                send(bytes([head[0], len(plain)]) + plain)
                if head[0] == 0x88:
                    break
        else:
            digest = hashlib.sha256(b"".join(self.pieces())).hexdigest()
            body = json.dumps({"line": line, "fields": self.fields, "sha256": digest}).encode()
            send(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

socketserver.ThreadingTCPServer.request_queue_size = 512
socketserver.ThreadingTCPServer(("127.0.0.1", 8000), Visit).serve_forever()
"""


def run_in(gateway: Gateway, sandbox_id: str, command: str, **fields: Any) -> str:
    path = f"/esq/v1/sandboxes/{sandbox_id}/exec"
    status, reply = gateway.call("POST", path, {"command": command, "timeoutMs": 120000, **fields})
    assert status == 200 and reply["exitCode"] == 0, reply
    return str(reply["stdout"])


def start_site(gateway: Gateway, sandbox_id: str) -> None:
    script = "cat >/tmp/site.py; setsid python3 -S /tmp/site.py >/dev/null 2>&1 </dev/null &"
    listens = f"until grep -q ':{PORT:04X} .* 0A ' /proc/net/tcp; do sleep 0.1; done"
    run_in(gateway, sandbox_id, f"{script} {listens}", stdin=SERVER)


def await_file(gateway: Gateway, sandbox_id: str, path: str) -> None:
    wait_until(lambda: run_in(gateway, sandbox_id, f"ls {path} 2>/dev/null; true"), path)


def connect(gateway: Gateway) -> socket.socket:
    return socket.create_connection(("127.0.0.1", gateway.port), timeout=120)


def visit(
    gateway: Gateway,
    host: str,
    method: str = "GET",
    path: str = "/",
    body: Any = None,
    headers: dict[str, str] | None = None,
) -> http.client.HTTPResponse:
    """The connection ends with the reply."""
    connection = http.client.HTTPConnection("127.0.0.1", gateway.port, timeout=120)
    connection.request(method, path, body, {"Host": host, "Connection": "close", **(headers or {})})
    return connection.getresponse()
