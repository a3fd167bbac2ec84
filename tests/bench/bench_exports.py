"""Exports to a folder, and imports from it."""

import shutil
import subprocess
from collections.abc import Iterator

from harness import MACHINE, MIB, Bench, Row, Samples, seconds
from sandboxes import Box

FILL = "dd if=/dev/urandom of=/dev/shm/data bs=1M count=64"


def rows(bench: Bench) -> Iterator[Row]:
    box = Box.create(bench.esq, "box", *MACHINE)
    copy = Box(bench.esq, "copy")
    store, archive, unpacked = (bench.scratch / name for name in ("store", "tar", "unpacked"))
    sent: list[float] = []
    box.sh(FILL)
    box.do("checkpoint", "first")

    def export(*options: str) -> float:
        def run() -> None:
            sent.append(box.report("export", store, *options)["movedBytes"] / MIB)

        return seconds(run)

    def first_export() -> float:
        shutil.rmtree(store, ignore_errors=True)
        return export("--from", "first")

    def pack() -> float:
        script = 'tar --zstd -Scf "$1" image checkpoints/first && sync "$1"'
        return shell(script, str(archive))

    def shell(script: str, *words: str) -> float:
        command = ["sh", "-c", script, "sh", *words]
        return seconds(lambda: subprocess.run(command, cwd=box.home, check=True))

    mine, tar = bench.interleave(3, first_export, peers=[pack])
    yield Row("First export", "s", mine, tar, "tar --zstd")
    yield Row("What it sends", "MiB", Samples(sent.copy()))
    sent.clear()

    def next_export() -> float:
        box.sh(f"echo {len(sent)} | tee /run/marker /root/file")
        return export()

    (later,) = bench.interleave(3, next_export)
    yield Row("The next, after a small change", "s", later, mine, "the first")
    yield Row("What that one sends", "MiB", Samples(sent))

    def import_and_run() -> None:
        bench.esq.run("import", store, copy.name)
        assert int(copy.sh("cat /run/marker")) == len(sent) - 1, "it is another moment"

    def timed_import() -> float:
        took = seconds(import_and_run)
        copy.do("rm", "--force")
        return took

    def unpack() -> float:
        script = 'mkdir "$2" && tar --zstd -xf "$1" -C "$2" && find "$2" -exec sync {} +'
        took = shell(script, str(archive), str(unpacked))
        shutil.rmtree(unpacked)
        return took

    mine, tar = bench.interleave(3, timed_import, peers=[unpack])
    yield Row("Import, then one command", "s", mine, tar, "tar --zstd -x")
