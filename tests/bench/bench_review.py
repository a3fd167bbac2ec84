"""--mount-cow: writing against the guest's own disk, and a diff in two sizes of project."""

import io
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import MACHINE, Bench, Row, seconds, typical
from serving import Server, start_server

FILES_PER_DIRECTORY = 25
CHANGED = ("0/0.txt", "1/25.txt", "2/50.txt")


def files(count: int) -> Iterator[tuple[str, bytes]]:
    for number in range(count):
        text = f"line of file {number}\n" * (25 + number % 175)
        yield f"{number // FILES_PER_DIRECTORY}/{number}.txt", text.encode()


def make_project(top: Path, count: int) -> None:
    for name, content in files(count):
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(content)


def make_archive(path: Path, count: int) -> None:
    with tarfile.open(path, "w") as archive:
        for name, content in files(count):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def unpacking(server: Server, parent: str) -> Callable[[], float]:
    def run() -> float:
        server.sh(f"mkdir {parent}/out; sync")
        taken = seconds(lambda: server.sh(f"tar -xf /var/files.tar -C {parent}/out"))
        server.sh(f"rm -r {parent}/out")
        return taken

    return run


def diffing(bench: Bench, mount: str) -> Callable[[], float]:
    def diff() -> None:
        assert bench.esq.run("diff", "--mount", mount).stdout.count("\n+more\n") == len(CHANGED)

    return typical(lambda: seconds(diff), 5)


def rows(bench: Bench) -> Iterator[Row]:
    make_project(bench.esq.cwd / "small", 5_000)
    make_project(bench.esq.cwd / "large", 6_000 if bench.quick else 50_000)
    make_archive(bench.esq.cwd / "small/files.tar", 1_000)
    server = start_server(bench.esq, *MACHINE, "--mount-cow", "small", "--mount-cow", "large")
    server.sh("cp files.tar /var")
    cow, disk = bench.interleave(
        7, unpacking(server, "/mnt/small"), peers=[unpacking(server, "/var")]
    )
    yield Row("Unpack 1,000 files in --mount-cow", "s", cow, disk, "guest disk", times_worse=2)

    for mount in ("small", "large"):
        server.sh(f"cd /mnt/{mount}; for f in {' '.join(CHANGED)}; do echo more >>$f; done")
    large, small = bench.interleave(7, diffing(bench, "large"), peers=[diffing(bench, "small")])
    yield Row("Diff of 3 files among 50,000", "s", large, small, "among 5,000", times_worse=1.5)
