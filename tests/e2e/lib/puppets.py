"""A guest and a clock that do as the test says: the `puppet` and `clock` fixtures."""

import json
import mmap
import re
import socket
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from queue import Queue

import pytest

from images import use_own_cache
from origins import PATIENCE, Listener
from sandboxes import wait_for_rest
from support import REPOSITORY, Esq

PRELOADS = REPOSITORY / "build/preload"


@dataclass
class Call:
    """A command that runs in the guest, or a greeting, until it is answered."""

    words: list[str]
    timeout_ms: int
    connection: socket.socket

    def answer(self, output: bytes = b"", zeros: int = 0) -> None:
        with self.connection:
            self.connection.sendall(b"%d\n%s" % (zeros, output))


class Puppet(Listener):
    """The test's end of puppet_guest.py. What it does not hold succeeds at once."""

    def __init__(self) -> None:
        self.held: dict[str, Queue[Call]] = {}
        self.outputs: dict[str, bytes] = {}
        super().__init__(self.take_call)

    def hold(self, pattern: str) -> Queue[Call]:
        """From now on, each call whose words match waits in this queue."""
        return self.held.setdefault(pattern, Queue())

    def take_call(self, connection: socket.socket) -> None:
        words, timeout_ms = json.loads(connection.makefile().readline())
        call, line = Call(words, timeout_ms, connection.dup()), " ".join(words)
        for pattern, queue in list(self.held.items()):
            if re.search(pattern, line):
                return queue.put(call)
        outputs = [text for pattern, text in self.outputs.items() if re.search(pattern, line)]
        return call.answer(b"".join(outputs))

    def shutdown_request(self, request: socket.socket) -> None:  # type: ignore[override]
        """A call that is held keeps its copy of the connection."""
        request.close()


def next_call(calls: Queue[Call]) -> Call:
    return calls.get(timeout=PATIENCE)


@pytest.fixture
def puppet(esq: Esq) -> Iterator[Puppet]:
    use_own_cache(esq)
    with Puppet() as guest:
        program, script = esq.home / "qemu", Path(__file__).with_name("puppet_guest.py")
        program.write_text(
            f"#!/bin/sh\nexec '{sys.executable}' -S '{script}' {guest.port} \"$@\"\n"
        )
        program.chmod(0o755)
        # A confined QEMU could not reach the test.
        esq.env.update(ESQ_QEMU=str(program), ESQ_CONFINE="off")
        yield guest
        guest.held.clear()
        # A sandbox that stops still has commands to run.
        esq.close()


class Clock:
    """The monotonic clock of processes that start with env. It stands still until it is moved."""

    def __init__(self, path: Path) -> None:
        path.write_bytes(bytes(8))
        with path.open("r+b") as file:
            self.shared = memoryview(mmap.mmap(file.fileno(), 8)).cast("q")
        self.shared[0] = time.monotonic_ns()
        self.env = {"LD_PRELOAD": PRELOADS / "held_clock.so", "ESQ_TEST_CLOCK": path}

    def advance(self, pid: int, seconds: int) -> None:
        """Once that process has begun its wait, and so has read the time."""
        wait_for_rest(pid)
        self.shared[0] += seconds * 10**9
        # Several of its looks at the clock, so that a limit that is too short can show.
        time.sleep(0.06)


@pytest.fixture
def clock(tmp_path: Path) -> Clock:
    return Clock(tmp_path / "clock")
