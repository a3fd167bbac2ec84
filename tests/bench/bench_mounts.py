"""Work in a mount, against the same guest's own disk. Quicksand's 9p is shown beside it."""

import itertools
import random
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from quicksand import Mount

from debian import Debian
from harness import MACHINE, Bench, Row, seconds, typical
from peer import Quicksand
from serving import Server, start_server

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
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add files"]):
        subprocess.run([*git, "-C", str(top), *words], check=True)


def searches(count: int) -> Iterator[Work]:
    for name, search in SEARCHES.items():
        command = f"cd repo{count} && {search}"
        yield Work(f"{name}, {count:,} files, first run", DROP_CACHES, command, 3)
        yield Work(f"{name}, {count:,} files, repeated", command, command, 1.5, repeats=3)


def transfers(mib: int) -> Iterator[Work]:
    yield Work(
        "Unpack 1,000 small files",
        "rm -rf small; mkdir small; sync",
        "tar -C small -xf /root/small.tar",
        5,
    )
    write = f"dd if=/dev/zero of=big bs=1M count={mib} conv=fsync 2>/dev/null"
    yield Work(f"Write {mib} MiB, with `fsync`", "rm -f big; sync", write, 4)
    yield Work(f"Read {mib} MiB", DROP_CACHES, "dd if=big of=/dev/null bs=1M 2>/dev/null", 4)


def add_repository(bench: Bench, server: Server, share: Path, count: int) -> None:
    make_repository(share / f"repo{count}", count)
    if bench.with_peers:
        bench.esq.run("cp", share / f"repo{count}", f":{DISK}")
    for place in (DISK, MOUNT) if bench.with_peers else (MOUNT,):
        assert server.sh(f"git -C {place}/repo{count} status --porcelain") == ""


def compare(bench: Bench, server: Server, work: Work, rounds: int) -> Row:
    ours, theirs = (partial(work.time, server.sh, place) for place in (MOUNT, DISK))
    mount, disk = bench.interleave(rounds, ours, peers=[theirs])
    return Row(work.measure, "s", mount, disk, "guest disk", times_worse=work.times_worse)


def beside_9p(
    bench: Bench, server: Server, share: Path, measured: list[tuple[Work, Row]]
) -> Iterator[Row]:
    """Quicksand's Alpine has neither git nor ripgrep, so it gets the other guest's."""
    server.sh(
        f"cd /usr/bin; tar -chf {MOUNT}/tools.tar /root/small.tar $PWD/git $PWD/rg "
        "$(ldd git rg | grep -o '/[^ ]*' | sort -u)"
    )
    with Quicksand(bench, mounts=[Mount(str(share), MOUNT, type="9p")]) as vm:
        vm.start(tries=3)
        vm.execute(f"tar -C / -xf {MOUNT}/tools.tar && git config --system safe.directory '*'")
        for work, row in measured:
            # Those options cache nothing, so a repeated run is a first run.
            if work.repeats == 1:
                (peer,) = bench.interleave(1, partial(work.time, vm.execute, MOUNT))
                yield Row(work.measure, "s", row.esq, peer, "Quicksand's 9p")


def warm_start(bench: Bench) -> Row:
    def start(*options: str | Path) -> Callable[[], float]:
        words = ("exec", "--image", "alpine", *MACHINE, *options, "--", "true")
        bench.esq.run(*words)
        return typical(lambda: seconds(lambda: bench.esq.run(*words)), 5)

    one, none = bench.interleave(5, start("--mount-rw", bench.esq.cwd), peers=[start()])
    return Row("Warm start with one mount", "s", one, none, "no mount", times_worse=1.25)


def rows(bench: Bench) -> Iterator[Row]:
    yield warm_start(bench)
    few, many, mib = (200, 400, 8) if bench.quick else (5_000, 50_000, 256)
    share = bench.scratch / "share"
    make_tree(share / "small", 1_000)
    image = Debian("tools", "debian")(bench.esq)
    server = start_server(bench.esq, *MACHINE, "--mount-rw", share, image=image)
    server.sh(f"mkdir {DISK}; tar -C {MOUNT}/small -cf /root/small.tar .")
    add_repository(bench, server, share, few)
    measured = []
    for work in itertools.chain(searches(few), transfers(mib)):
        measured.append((work, compare(bench, server, work, 3)))
        yield measured[-1][1]
    add_repository(bench, server, share, many)
    for work in searches(many):
        yield compare(bench, server, work, 1 if "`rg`" in work.measure else 3)
    if bench.with_peers:
        yield from beside_9p(bench, server, share, measured)
