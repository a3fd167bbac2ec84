"""Guest and host change one tree at the same time. Afterwards they must see the same."""

import ctypes
import hashlib
import json
import os
import random
import select
import shutil
import struct
import subprocess
from pathlib import Path
from typing import Any

import pytest

import file_operations
from sandboxes import Box, kill_and_wait

SEED = int(os.environ.get("ESQ_TEST_SEED", 1))
IN_MODIFY, IN_MOVED_TO, IN_DELETE = 0x2, 0x80, 0x200
PROGRAM = Path(file_operations.__file__).read_text()


def random_edit(chance: random.Random) -> list[Any]:
    if chance.random() < 0.1:
        return ["swap", file_operations.random_path(chance), file_operations.random_path(chance)]
    edit = file_operations.random_operation(chance)
    # A program dies if the other side shortens a file that it has mapped, as on any disk.
    return ["read", edit[1]] if edit[0] == "map" else edit


class Guest:
    def __init__(self, box: Box) -> None:
        words = ("exec", box.name, "--", "python3", "-Sc", PROGRAM)
        self.process = box.esq.start(*words, stdin=subprocess.PIPE)

    def start(self, *call: Any) -> None:
        print(json.dumps(call), file=self.process.stdin, flush=True)

    def finish(self) -> Any:
        assert self.process.stdout
        return json.loads(self.process.stdout.readline())

    def is_busy(self, seconds: float) -> bool:
        return not select.select([self.process.stdout], [], [], seconds)[0]


def race(guest: Guest, top: Path, chance: random.Random) -> None:
    """The host mostly does what the guest does, which is the hardest to tell apart."""
    edits = [random_edit(chance) for _ in range(chance.randint(5, 25))]
    count, pause = chance.choice([(30, 0.003)] * 3 + [(100, 0.0005)] * 3 + [(1000, 0)])
    theirs = [
        chance.choice(edits) if chance.random() < 0.7 else random_edit(chance) for _ in range(count)
    ]
    guest.start("apply", ".", edits)
    for edit in theirs:
        if guest.is_busy(pause):
            file_operations.apply(str(top), [edit])
    guest.finish()


def prune(directory: Path, depth: int) -> None:
    """Moves and swaps would make the tree ever deeper."""
    for path in directory.iterdir():
        if not path.is_symlink() and path.is_dir():
            prune(path, depth - 1) if depth else shutil.rmtree(path)


def interrupt(box: Box, how: str) -> None:
    if how == "revert":
        box.do("revert", "last")
    elif how == "kill":
        kill_and_wait(box.pid)
    else:
        box.do("stop")
    box.do("start")


@pytest.mark.parametrize(
    ("rounds", "breaks"),
    [
        (30, ["revert"]),
        pytest.param(600, ["revert", "revert", "kill", "stop"] * 3, marks=pytest.mark.slow),
    ],
)
def test_random_edits_at_the_same_time_leave_one_view(esq, debian, rounds, breaks):
    box = Box.create(esq, "box", "--image", debian(esq), "--mount-rw", ".")
    box.do("checkpoint", "last")
    chance = random.Random(SEED)
    planned = dict(zip(chance.sample(range(rounds), len(breaks)), breaks, strict=True))
    guest = Guest(box)
    for number in range(rounds):
        race(guest, esq.cwd, chance)
        prune(esq.cwd, 2)
        if number + 2 in planned:
            box.do("checkpoint", "--delete", "last")
            box.do("checkpoint", "last")
        if number in planned:
            guest.process.communicate()
            interrupt(box, planned[number])
            guest = Guest(box)
        box.sh(":")
        guest.start("describe", ".", True)
        assert guest.finish() == file_operations.describe(str(esq.cwd), True), number


def test_appends_on_both_sides_lose_no_byte(esq):
    box = Box.create(esq, "box", "--mount-rw", ".")
    count = 0
    with open(esq.cwd / "log", "ab", buffering=0) as log:
        script = "for i in $(seq 500); do printf g; done >>log; printf G 1<>log"
        log.write(b"?")
        guest = esq.start("exec", "box", "--", "sh", "-ec", script)
        while guest.poll() is None:
            count += log.write(b"h")
    written = (esq.cwd / "log").read_text()
    assert (written[0], written.count("g"), written.count("h")) == ("G", 500, count)
    assert box.sh("md5sum <log").split()[0] == hashlib.md5(written.encode()).hexdigest()


def test_the_host_may_undo_each_change_of_the_guests_at_once(esq):
    """Its event then comes together with that of the guest's own request."""
    count = 100
    for number in range(count):
        for prefix in "written", "removed", "from":
            (esq.cwd / f"{prefix}{number}").write_text("old\n")
    box = Box.create(esq, "box", "--mount-rw", ".")
    look = f"for i in $(seq 0 {count - 1}); do [ ! -e to$i ] || echo to$i; done; cat w* r*"
    writers = {path: os.open(path, os.O_WRONLY) for path in esq.cwd.glob("w*")}
    box.sh(look)
    undo = {
        IN_MODIFY: lambda path: os.pwrite(writers[path], b"new", 0),
        IN_DELETE: lambda path: path.write_text("new\n"),
        IN_MOVED_TO: Path.unlink,
    }
    libc, seen = ctypes.CDLL(None), set()
    with open(libc.inotify_init(), "rb") as events:
        libc.inotify_add_watch(events.fileno(), bytes(esq.cwd), sum(undo))
        script = (
            "for f in w*; do echo our 1<>$f; done; rm r*; for f in f*; do mv $f to${f#from}; done"
        )
        guest = esq.start("exec", "box", "--", "sh", "-ec", script)
        while len(seen) < 3 * count:
            _, kind, _, size = struct.unpack("iIII", events.read(16))
            name = events.read(size).rstrip(b"\0").decode()
            if name not in seen:
                seen.add(name)
                undo[kind](esq.cwd / name)
    assert guest.wait() == 0
    assert box.sh(look) == "new\n" * 2 * count
    for writer in writers.values():
        os.close(writer)
