"""One command over HTTP, a WebSocket or the command line. Its seed decides all that it does."""

import base64
import json
import random
import socket
import struct
import subprocess
import threading
from collections import Counter
from dataclasses import dataclass
from typing import Any

from serving import Server

LEAVING_SHARE = 0.05
BULK_SHARE = 0.02
CHUNK = 32_768
PATIENCE = 300
# One that waits, one that reads and one that floods.
ENDLESS = ["echo up; exec sleep 9999", "echo up; exec cat", "exec yes"]


class Tally:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._lock = threading.Lock()

    def add(self, kind: str) -> None:
        with self._lock:
            self._counts[kind] += 1

    def __str__(self) -> str:
        return ", ".join(f"{count:,} {kind}" for kind, count in self._counts.most_common())


@dataclass
class Outcome:
    stdout: bytes
    stderr: bytes
    status: int


class Client:
    def __init__(self, server: Server, seed: str, tally: Tally) -> None:
        self.server = server
        self.seed = seed
        self.tally = tally
        self.random = random.Random(seed)
        self.unix = self.random.random() < 0.5

    def run(self) -> None:
        ways = [
            ("by HTTP", self.by_http, self.leave_http),
            ("by WebSocket", self.by_websocket, self.leave_websocket),
            ("by esq exec", self.by_program, self.leave_program),
        ]
        [(way, finish, leave)] = self.random.choices(ways, [9, 9, 2])
        if self.random.random() < LEAVING_SHARE:
            leave(self.random.choice(ENDLESS))
            self.tally.add("cut off")
            return
        command, stdin, expected = self.choose(binary=way != "by HTTP")
        found = finish(command, stdin)
        assert found == expected, f"{self.seed} {way}: {command}: {found!r:.500}"
        self.tally.add(way)

    def choose(self, binary: bool) -> tuple[str, bytes, Outcome]:
        """Most need only the shell, which keeps them cheap."""
        status = self.random.randrange(124)
        end = f"printf {self.seed} >&2; exit {status}"
        if self.random.random() < BULK_SHARE:
            data = self.random.randbytes(self.random.randrange(1, 8 * CHUNK))
            data = data if binary else data.hex().encode()[:CHUNK]
            return f"cat; {end}", data, Outcome(data, self.seed.encode(), status)
        line = f"é{self.random.randbytes(8).hex()}".encode()
        command = f'read -r line; printf "<%s>" "$line"; {end}'
        return command, line + b"\n", Outcome(b"<%s>" % line, self.seed.encode(), status)

    def by_http(self, command: str, stdin: bytes) -> Outcome:
        fields = {"command": command, "stdin": stdin.decode(), "timeoutMs": PATIENCE * 1000}
        reply = self.server.request("POST", "/exec", fields, unix=self.unix)
        assert reply.status == 200, f"{self.seed}: {reply.body!r}"
        result = reply.json()
        return Outcome(result["stdout"].encode(), result["stderr"].encode(), result["exitCode"])

    def by_websocket(self, command: str, stdin: bytes) -> Outcome:
        chunks = [stdin[at : at + CHUNK] for at in range(0, len(stdin), CHUNK)]
        unsent: list[dict[str, Any]] = [
            {"type": "stdin", "id": number + 1, "data": base64.b64encode(chunk).decode()}
            for number, chunk in enumerate(chunks)
        ] + [{"type": "stdin_eof"}] * command.startswith("cat")
        output = {"stdout": b"", "stderr": b""}
        with self.server.websocket("/exec/ws", self.unix, compression=None) as ws:
            ws.send(json.dumps({"type": "start", "command": command, "timeoutMs": PATIENCE * 1000}))
            while (event := json.loads(ws.recv(PATIENCE)))["type"] != "exit":
                assert event["type"] != "error", f"{self.seed}: {event}"
                if event["type"] in output:
                    output[event["type"]] += base64.b64decode(event["data"])
                elif event["type"] in ("started", "stdin_ack") and unsent:
                    ws.send(json.dumps(unsent.pop(0)))
        return Outcome(output["stdout"], output["stderr"], event["exitCode"])

    def by_program(self, command: str, stdin: bytes) -> Outcome:
        words = ("exec", "--", "sh", "-c", command)
        result = self.server.esq.run(*words, input=stdin, text=False, check=False, timeout=PATIENCE)
        return Outcome(result.stdout, result.stderr, result.returncode)

    def perhaps_reset(self, connection: socket.socket) -> None:
        if self.random.random() < 0.5:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def leave_http(self, command: str) -> None:
        request = self.server.encode("POST", "/exec", {"command": command, "timeoutMs": 300_000})
        whole = self.random.random() < 0.7
        with self.server.connect(self.unix) as connection:
            self.perhaps_reset(connection)
            connection.sendall(request if whole else request[: self.random.randrange(len(request))])
            threading.Event().wait(self.random.random() / 5)

    def leave_websocket(self, command: str) -> None:
        with self.server.websocket("/exec/ws", self.unix, compression=None) as ws:
            self.perhaps_reset(ws.socket)
            ws.send(json.dumps({"type": "start", "command": command, "timeoutMs": 300_000}))
            for _ in range(self.random.randrange(3)):
                ws.recv(PATIENCE)
            ws.socket.shutdown(socket.SHUT_RDWR)

    def leave_program(self, command: str) -> None:
        esq = self.server.esq
        argv, pipe = esq.argv("exec", "--", "sh", "-c", command), subprocess.PIPE
        with subprocess.Popen(argv, env=esq.env, cwd=esq.cwd, stdin=pipe, stdout=pipe) as process:
            assert process.stdout
            process.stdout.read(self.random.randrange(3))
            process.kill()
