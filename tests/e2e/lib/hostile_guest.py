"""
Stands in for QEMU and the agent in it, with no VM. It keeps to the protocol until a command names
one of its misdeeds. Afterwards it reports that the command has exited, if it still can.
"""

import itertools
import json
import mmap
import os
import random
import re
import socket
import struct
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress

HELLO, OPEN, DATA, CREDIT, END, STOP, PARK, RESUME = range(8)
OPEN_COMMAND, OPEN_LISTENER, OPEN_ACCEPTED, SPAWN, STARTED, EXITED = 2, 3, 4, 5, 8, 11
VERSION, PORT, ARG, STDOUT_BYTES = 1, 6, 7, 20
LOOKUP, GETATTR, UNLINK, READ, CREATE, ACK, OFFER = 1, 3, 10, 15, 35, 0x10000, 0x10001
PROXY_PORT = 3128
KIB, MIB, PAGE = 1 << 10, 1 << 20, 4096
MAILBOX_PAGES = 515
MAILBOX_MARK = 0x786F626C69616D71
ASKED, ANSWERED, IS_OPEN = 8, 12, 16


def frame(kind: int, stream: int = 0, payload: bytes = b"") -> bytes:
    return struct.pack(">IIB", len(payload), stream, kind) + payload


def record(kind: int, numbers: dict[int, int] | None = None) -> bytes:
    fields = b"".join(struct.pack(">BIQ", tag, 8, value) for tag, value in (numbers or {}).items())
    return struct.pack(">IB", len(fields), kind) + fields


def fields_of(data: bytes) -> Iterator[tuple[int, bytes]]:
    at = 5
    while at + 5 <= len(data):
        tag, size = struct.unpack_from(">BI", data, at)
        yield tag, data[at + 5 : at + 5 + size]
        at += 5 + size


def words_of(spawn: bytes) -> list[str]:
    return [value.decode() for tag, value in fields_of(spawn) if tag == ARG]


def request(opcode: int, node: int = 1, body: bytes = b"", unique: int = 2) -> bytes:
    return struct.pack("<IIQQ16x", 40 + len(body), opcode, unique, node) + body


def random_request(rng: random.Random, nodes: list[int]) -> bytes:
    """Of a valid length. Its numbers are small or extreme, and it may end in names."""
    numbers = [rng.choice((0, 1, 4096, 2**31, 2**32 - 1)) for _ in range(rng.randrange(24))]
    names = rng.choices((b"file\0", b"..\0", b"../outside\0", b"new\0", b"\0", b"x" * 300), k=2)
    body = struct.pack(f"<{len(numbers)}I", *numbers) + b"".join(names)
    return request(rng.randrange(50), rng.choice(nodes), body)


def descriptor(pattern: str) -> int:
    return int(re.findall(pattern + r"(\d+)", " ".join(sys.argv))[0])


class Port:
    def __init__(self, name: str) -> None:
        self.socket = socket.socket(fileno=descriptor(f"id={name},fd="))
        self.input = self.socket.makefile("rb")
        self.writing = threading.RLock()
        self.listens = threading.Event()
        self.listens.set()

    def send(self, data: bytes) -> None:
        with self.writing:
            self.socket.sendall(data)

    def read(self, size: int) -> bytes:
        self.listens.wait()
        data = self.input.read(size)
        if len(data) < size:
            raise EOFError
        return data


def in_background(work: Callable[..., None], *args: object) -> None:
    def run() -> None:
        try:
            with suppress(OSError, EOFError):
                work(*args)
        except Exception:
            traceback.print_exc()
            os._exit(1)

    threading.Thread(target=run, daemon=True).start()


class Guest:
    def __init__(self) -> None:
        self.mux, self.files, self.console = Port("mux"), Port("files"), Port("console")
        self.memory = mmap.mmap(descriptor("mem-path=/dev/fd/"), 0, access=mmap.ACCESS_COPY)
        self.ids = itertools.count(2, 2)
        self.waiting: set[int] = set()
        self.share = b""
        self.acknowledges = True
        self.replies: dict[int, bytes] = {}

    def serve_mux(self) -> None:
        while True:
            size, stream, kind = struct.unpack(">IIB", self.mux.read(9))
            self.take_frame(kind, stream, self.mux.read(size))

    def take_frame(self, kind: int, stream: int, payload: bytes) -> None:
        if kind == HELLO:
            self.mux.send(frame(HELLO, 0, record(1, {VERSION: 1})))
        elif kind == PARK:
            self.mux.send(frame(PARK))
        elif kind == OPEN and payload[4] == OPEN_COMMAND:
            self.waiting.add(stream)
        elif kind == OPEN and payload[4] == OPEN_LISTENER:
            self.mux.send(frame(DATA, stream, record(STARTED)))
        elif kind == OPEN:
            self.mux.send(frame(STOP, stream) + frame(END, stream))
        elif kind == DATA and stream in self.waiting:
            self.waiting.remove(stream)
            in_background(self.run, stream, payload)

    def run(self, stream: int, spawn: bytes) -> None:
        program = words_of(spawn)[0]
        self.mux.send(frame(DATA, stream, record(STARTED)))
        if program in BREACHES:
            self.mux.send(BREACHES[program](stream))
            return
        if program in MISDEEDS:
            MISDEEDS[program](self, stream)
        self.report_exit(stream, {})

    def report_exit(self, stream: int, numbers: dict[int, int]) -> None:
        ends = [frame(kind, stream + step) for step in (0, 2, 4) for kind in (STOP, END)]
        self.mux.send(frame(DATA, stream, record(EXITED, numbers)) + b"".join(ends))

    def serve_files(self) -> None:
        while True:
            size, kind, unique = struct.unpack("<IiQ", self.files.read(16))
            body = self.files.read(size - 16)
            if unique:
                self.replies[unique] = body
                continue
            if kind == 0x101:
                self.share = body[24:].split(b"\0")[0]
            if self.acknowledges and (token := struct.unpack_from("<Q", body)[0]):
                in_background(
                    self.files.send, struct.pack("<IIQII16x", 40, ACK, token, kind >> 8, 1)
                )

    def ask(self, opcode: int, node: int, body: bytes = b"") -> bytes:
        """Returns once all that was sent before has been served."""
        unique = next(self.ids) + 2
        self.files.send(request(opcode, node, body, unique))
        while unique not in self.replies:
            time.sleep(0.005)
        return self.replies.pop(unique)

    def look_up(self, name: bytes) -> tuple[int, int]:
        """The nodes of the mount, and of that file in it."""
        [top] = struct.unpack_from("<Q", self.ask(LOOKUP, 1, self.share + b"\0"))
        return top, struct.unpack_from("<Q", self.ask(LOOKUP, top, name + b"\0"))[0]

    def connect(self, port: int, data: bytes = b"") -> bytes:
        stream = next(self.ids)
        opening = frame(OPEN, stream, record(OPEN_ACCEPTED, {PORT: port}))
        return opening + (frame(DATA, stream, data) if data else b"")

    def offer_mailbox(self, frames: list[int]) -> None:
        self.memory[:8] = struct.pack("<Q", MAILBOX_MARK)
        self.files.send(request(OFFER, body=struct.pack(f"<{MAILBOX_PAGES}Q", *frames)))
        for _ in range(20):
            self.ask(GETATTR, 1)

    def flag(self, at: int) -> int:
        return int(struct.unpack_from("<I", self.memory, at)[0])

    def post(self, message: bytes) -> None:
        self.memory[PAGE : PAGE + len(message)] = message
        struct.pack_into("<I", self.memory, ASKED, self.flag(ASKED) + 1)
        self.files.send(request(ACK, unique=0))


# Each gives the bytes to send, for the first of a command's three streams.
BREACHES: dict[str, Callable[[int], bytes]] = {
    "unknown-frame": lambda stream: frame(200),
    "huge-frame": lambda stream: struct.pack(">IIB", 2**32 - 1, stream, DATA),
    "noise": lambda stream: random.Random(1).randbytes(MIB),
    "false-credit": lambda stream: frame(CREDIT, stream + 2, b"\xff" * 4),
    "short-credit": lambda stream: frame(CREDIT, stream + 2, b"\1"),
    "beyond-credit": lambda stream: (
        frame(DATA, stream, record(EXITED, {STDOUT_BYTES: 1}))
        + frame(DATA, stream, bytes(128 * KIB)) * 64
    ),
    "data-after-end": lambda stream: frame(END, stream + 2) + frame(DATA, stream + 2, b"x"),
    "second-hello": lambda stream: frame(HELLO, 0, record(1, {VERSION: 1})),
    "unasked-park": lambda stream: frame(PARK),
    "stolen-stream": lambda stream: frame(OPEN, stream, record(OPEN_ACCEPTED)),
    "torn-record": lambda stream: frame(OPEN, 2, record(OPEN_ACCEPTED, {PORT: 1})[:-1]),
    "huge-record": lambda stream: frame(DATA, stream, b"\xff" * 5),
    "started-twice": lambda stream: frame(DATA, stream, record(STARTED)),
    "endless-debt": lambda stream: frame(DATA, stream, record(EXITED, {STDOUT_BYTES: 2**62})),
}

MISDEEDS: dict[str, Callable[[Guest, int], None]] = {}


def misdeed(function: Callable[[Guest, int], None]) -> None:
    MISDEEDS[function.__name__.replace("_", "-")] = function


def forever() -> None:
    threading.Event().wait()


@misdeed
def stray_frames(guest: Guest, stream: int) -> None:
    for _ in range(100):
        guest.mux.send(frame(DATA, 2**31, bytes(128 * KIB)) * 8 + frame(END, 2**31) * 1000)


@misdeed
def connections(guest: Guest, stream: int) -> None:
    """To a port that nobody asked for and to the proxy, with requests that never end."""
    for _ in range(20):
        first = next(guest.ids)
        head = b"GET / HTTP/1.1\r\nX: " + b"x" * 4000
        guest.mux.send(b"".join(guest.connect(port, head) for port in (9, PROXY_PORT) * 300))
        opened = range(first, next(guest.ids), 2)
        guest.mux.send(b"".join(frame(STOP, each) + frame(END, each) for each in opened))


@misdeed
def console(guest: Guest, stream: int) -> None:
    guest.console.send((b"\x1b[2J" + b"x" * 60 + b"\n") * 500_000)


@misdeed
def file_noise(guest: Guest, stream: int) -> None:
    rng = random.Random(2)
    nodes = [0, 1, 2**64 - 1, *guest.look_up(b"file")]
    guest.files.send(b"".join(random_request(rng, nodes) for _ in range(20_000)))
    guest.ask(GETATTR, 1)


@misdeed
def false_acks(guest: Guest, stream: int) -> None:
    for lane, token in itertools.product((0, 1, 2, 3, 4, 2**32 - 1), (0, 1, 2**63, 2**64 - 1)):
        guest.files.send(struct.pack("<IIQII16x", 40 + MIB, ACK, token, lane, 1) + b"\x1b" * MIB)
    guest.ask(GETATTR, 1)


@misdeed
def removed_files(guest: Guest, stream: int) -> None:
    """It never says that it has forgotten them."""
    top, _ = guest.look_up(b"file")
    create = request(CREATE, top, struct.pack("<II8x", os.O_RDWR, 0o100644) + b"new\0")
    guest.files.send((create + request(UNLINK, top, b"new\0")) * 2500)
    guest.ask(GETATTR, 1)


@misdeed
def unread_replies(guest: Guest, stream: int) -> None:
    """Asks for 300 MiB, and reads it only once the host has had its chance to run ahead."""
    _, big = guest.look_up(b"big")
    guest.files.listens.clear()
    guest.files.send(request(READ, big, struct.pack("<QQI20x", 0, 0, MIB)) * 300)
    time.sleep(1)
    guest.files.listens.set()
    guest.ask(GETATTR, 1)


@misdeed
def mailbox_noise(guest: Guest, stream: int) -> None:
    """Also rewrites each request while the host reads it."""
    rng = random.Random(3)
    nodes = [0, 1, *guest.look_up(b"file")]
    guest.offer_mailbox(list(range(MAILBOX_PAGES)))
    assert guest.flag(IS_OPEN)
    for _ in range(300):
        guest.post(random_request(rng, nodes))
        while guest.flag(ANSWERED) != guest.flag(ASKED):
            after_length = random_request(rng, nodes)[4:44]
            guest.memory[PAGE + 4 : PAGE + 4 + len(after_length)] = after_length
            time.sleep(0)


@misdeed
def mailbox_outside_memory(guest: Guest, stream: int) -> None:
    guest.offer_mailbox([0, *[len(guest.memory) // PAGE] * (MAILBOX_PAGES - 2), 2**64 - 1])
    assert not guest.flag(IS_OPEN)


@misdeed
def huge_mailbox_request(guest: Guest, stream: int) -> None:
    guest.offer_mailbox(list(range(MAILBOX_PAGES)))
    guest.post(b"\xff" * 40)


@misdeed
def huge_file_request(guest: Guest, stream: int) -> None:
    guest.files.send(b"\xff" * 40)


@misdeed
def empty_file_request(guest: Guest, stream: int) -> None:
    guest.files.send(bytes(40))


@misdeed
def deaf_mounts(guest: Guest, stream: int) -> None:
    guest.look_up(b"file")
    guest.acknowledges = False


@misdeed
def hang(guest: Guest, stream: int) -> None:
    """In the middle of a frame, and with a sign of life first."""
    guest.mux.listens.clear()
    guest.mux.writing.acquire()
    guest.mux.send(frame(DATA, stream + 2, b"hung\n") + frame(DATA, stream + 2, bytes(99))[:20])
    forever()


@misdeed
def ignore_signals(guest: Guest, stream: int) -> None:
    guest.mux.send(frame(DATA, stream + 2, b"alive\n"))
    forever()


@misdeed
def owe_output(guest: Guest, stream: int) -> None:
    guest.mux.send(frame(DATA, stream, record(EXITED, {STDOUT_BYTES: 100_000})))
    while True:
        guest.mux.send(frame(DATA, stream + 2, b"."))
        time.sleep(0.5)


@misdeed
def panic_and_linger(guest: Guest, stream: int) -> None:
    """As a QEMU that is starved between closing its sockets and exiting."""
    guest.console.send(b"Kernel panic - on purpose\n")
    for port in (guest.console, guest.mux):
        port.socket.shutdown(socket.SHUT_RDWR)
    time.sleep(1)
    os._exit(0)


@misdeed
def never_read_refusals(guest: Guest, stream: int) -> None:
    guest.mux.listens.clear()
    refused = frame(OPEN, 2, record(OPEN_LISTENER)) * 50_000
    while True:
        guest.mux.send(refused)


def serve_monitor() -> None:
    monitor = Port("qmp")
    answers = {
        "query-status": {"running": True},
        "human-monitor-command": "",
        "add-fd": {"fdset-id": 1},
    }
    text = ""
    while data := monitor.socket.recv(65536):
        text += data.decode()
        with suppress(ValueError):
            command, text = json.loads(text)["execute"], ""
            monitor.send(json.dumps({"return": answers.get(command, {})}).encode() + b"\n")


def main(kind: type[Guest] = Guest) -> None:
    if "--version" in sys.argv:
        print("QEMU emulator version 8.2.0")
        return
    guest = kind()
    in_background(guest.serve_mux)
    in_background(guest.serve_files)
    serve_monitor()


if __name__ == "__main__":
    main()
