"""Work in a mount, against the same guest's own disk, and `esq cp`."""

import itertools
import random
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import MACHINE, MIB, Bench, Row, seconds, typical
from mount_work import Guest, searches, transfers


def warm_start(bench: Bench) -> Row:
    def start(*options: str | Path) -> Callable[[], float]:
        words = ("exec", "--image", "alpine", *MACHINE, *options, "--", "true")
        bench.esq.run(*words)
        return typical(lambda: seconds(lambda: bench.esq.run(*words)), 5)

    one, none = bench.interleave(5, start("--mount-rw", bench.esq.cwd), peers=[start()])
    return Row("Warm start with one mount", "s", one, none, "no mount", times_worse=1.25)


def copies(bench: Bench, guest: Guest, mib: int) -> Row:
    def copy_in() -> float:
        guest.sh("rm -f /root/file; sync")
        return seconds(lambda: bench.esq.run("cp", original, ":/root/file"))

    def copy_out() -> float:
        guest.sh("sync")
        copy.unlink(missing_ok=True)
        return seconds(lambda: bench.esq.run("cp", ":/root/file", copy))

    original, copy = bench.scratch / "original", bench.scratch / "copy"
    original.write_bytes(random.Random(mib).randbytes(mib * MIB))
    inward, outward = bench.interleave(3, copy_in, copy_out)
    assert copy.read_bytes() == original.read_bytes()
    measure = f"`esq cp` of {mib} MiB into the guest"
    return Row(measure, "s", inward, outward, "out of it", times_worse=1.5)


def rows(bench: Bench) -> Iterator[Row]:
    yield warm_start(bench)
    count, mib = (200, 8) if bench.quick else (5_000, 256)
    guest = Guest(bench)
    guest.add_repository(count)
    for work in itertools.chain(searches(count), transfers(mib)):
        yield guest.compare(work, 3)
    yield copies(bench, guest, mib // 4)
