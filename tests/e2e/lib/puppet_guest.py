"""
Stands in for QEMU and the agent in it, and lets a test say what each greeting and command answers,
and when. It asks at the loopback port in its first argument; puppets.py has that end.
"""

import json
import socket
import struct
import sys
import threading
from collections import defaultdict

from hostile_guest import (
    CREDIT,
    DATA,
    HELLO,
    KIB,
    STARTED,
    STDOUT_BYTES,
    STOP,
    VERSION,
    Guest,
    fields_of,
    frame,
    main,
    record,
    words_of,
)

TIMEOUT_MS, OWN_INIT = 14, 28
WINDOW, MAX_PAYLOAD = 512 * KIB, 128 * KIB


def number_in(data: bytes, tag: int) -> int:
    return int.from_bytes(dict(fields_of(data)).get(tag, b""), "big")


def ask_test(words: list[str], timeout_ms: int = 0) -> tuple[bytes, int]:
    """The output, and how many zeros follow it."""
    with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as test:
        test.sendall(json.dumps([words, timeout_ms]).encode() + b"\n")
        answer = test.makefile("rb")
        zeros = int(answer.readline() or 0)
        return answer.read(), zeros


class PuppetGuest(Guest):
    def __init__(self) -> None:
        super().__init__()
        self.credit: dict[int, int] = defaultdict(lambda: WINDOW)
        self.stopped: set[int] = set()
        self.changed = threading.Condition()

    def take_frame(self, kind: int, stream: int, payload: bytes) -> None:
        if kind == HELLO:
            ask_test(["hello"])
            facts = {VERSION: 1, OWN_INIT: number_in(payload, OWN_INIT)}
            self.mux.send(frame(HELLO, 0, record(1, facts)))
        elif kind in (CREDIT, STOP):
            with self.changed:
                if kind == STOP:
                    self.stopped.add(stream)
                else:
                    self.credit[stream] += struct.unpack(">I", payload)[0]
                self.changed.notify_all()
        else:
            super().take_frame(kind, stream, payload)

    def send_output(self, stream: int, data: bytes) -> None:
        with self.changed:
            self.changed.wait_for(
                lambda: self.credit[stream] >= len(data) or stream in self.stopped
            )
            if stream in self.stopped:
                return
            self.credit[stream] -= len(data)
        self.mux.send(frame(DATA, stream, data))

    def run(self, stream: int, spawn: bytes) -> None:
        self.mux.send(frame(DATA, stream, record(STARTED)))
        output, zeros = ask_test(words_of(spawn), number_in(spawn, TIMEOUT_MS))
        for at in range(0, len(output), MAX_PAYLOAD):
            self.send_output(stream + 2, output[at : at + MAX_PAYLOAD])
        full = bytes(MAX_PAYLOAD)
        for left in range(zeros, 0, -MAX_PAYLOAD):
            self.send_output(stream + 2, full[:left])
        self.report_exit(stream, {STDOUT_BYTES: len(output) + zeros})


if __name__ == "__main__":
    main(PuppetGuest)
