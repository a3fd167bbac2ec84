"""The trees, the guest and the commands that the topics about mounts share."""

import random
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from debian import Debian
from harness import MACHINE, Bench, Row, seconds, typical
from serving import start_server

MOUNT = "/mnt/share"
DISK = "/root/share"
FILES_PER_DIRECTORY = 25
SEARCHES = {"`git status`": "git status --porcelain", "`rg`": "! rg -q absent"}
# The programs are read again, so that only the tree is cold.
DROP_CACHES = "sync; echo 3 >/proc/sys/vm/drop_caches; git --version; rg --version"

Shell = Callable[[str], object]


@dataclass
class Work:
    measure: str
    prepare: str
    command: str
    times_worse: float
    repeats: int = 1

    def time(self, sh: Shell, place: str) -> float:
        sh(f"cd {place}; {self.prepare}")
        return typical(lambda: seconds(lambda: sh(f"cd {place}; {self.command}")), self.repeats)()


def make_tree(top: Path, count: int) -> None:
    """Text files of 0.5 to 4 KiB, two directories deep."""
    chance = random.Random(count)
    for number in range(count):
        group = number // FILES_PER_DIRECTORY
        path = top / f"part{group // 20}/module{group}/file{number}.c"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"int value_{number} = {chance.random()};\n" * chance.randint(14, 110))


def make_repository(top: Path, count: int) -> None:
    make_tree(top, count)
    git = ["git", "-c", "user.name=esq", "-c", "user.email=esq@localhost", "-c", "gc.auto=0"]
    # The files' content then goes into one pack, which is quick to make and to copy.
    git += ["-c", "core.bigFileThreshold=1"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add files"]):
        subprocess.run([*git, "-C", str(top), *words], check=True)


def searches(count: int) -> Iterator[Work]:
    for (name, search), bound in zip(SEARCHES.items(), (1.5, 3), strict=True):
        command = f"cd repo{count} && {search}"
        yield Work(f"{name}, {count:,} files, first run", DROP_CACHES, command, bound)
        yield Work(f"{name}, {count:,} files, repeated", command, command, 1.5, repeats=3)


def transfers(mib: int) -> Iterator[Work]:
    yield Work(
        "Unpack 1,000 small files",
        "rm -rf small; mkdir small; sync",
        "tar -C small -xf /root/small.tar",
        2.5,
    )
    write = f"dd if=/dev/zero of=big bs=1M count={mib} conv=fsync 2>/dev/null"
    yield Work(f"Write {mib} MiB, with `fsync`", "rm -f big; sync", write, 4)
    yield Work(f"Read {mib} MiB", DROP_CACHES, "dd if=big of=/dev/null bs=1M 2>/dev/null", 2)


class Guest:
    """A Debian guest that has the folder `share` at MOUNT, and an empty folder at DISK."""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.share = bench.scratch / "share"
        make_tree(self.share / "small", 1_000)
        image = Debian("tools", "debian")(bench.esq)
        self.sh = start_server(bench.esq, *MACHINE, "--mount-rw", self.share, image=image).sh
        self.sh(f"mkdir {DISK}; tar -C {MOUNT}/small -cf /root/small.tar .")

    def add_repository(self, count: int) -> None:
        """To both places."""
        make_repository(self.share / f"repo{count}", count)
        if self.bench.with_peers:
            self.bench.esq.run("cp", self.share / f"repo{count}", f":{DISK}")
            # Otherwise git would read each file once, since the copies have other inodes.
            self.sh(f"git -C {DISK}/repo{count} config core.checkStat minimal")
            self.sh(f"git -C {DISK}/repo{count} config core.trustctime false")
        for place in (DISK, MOUNT) if self.bench.with_peers else (MOUNT,):
            assert self.sh(f"git -C {place}/repo{count} status --porcelain") == ""

    def compare(self, work: Work, rounds: int) -> Row:
        ours, theirs = (partial(work.time, self.sh, place) for place in (MOUNT, DISK))
        mount, disk = self.bench.interleave(rounds, ours, peers=[theirs])
        return Row(work.measure, "s", mount, disk, "guest disk", times_worse=work.times_worse)
