"""From nothing to the end of a first command."""

import shutil
from collections.abc import Iterator

from harness import MACHINE, Bench, Row, seconds, typical
from peer import Quicksand
from support import TEST_CACHE


def rows(bench: Bench) -> Iterator[Row]:
    def esq(*options: str) -> float:
        words = ("exec", "--image", "alpine", *MACHINE, *options, "--", "true")
        return seconds(lambda: bench.esq.run(*words))

    def esq_without_snapshot() -> float:
        cache = bench.scratch / "cache"
        shutil.copytree(TEST_CACHE / "cache/wheels", cache / "wheels")
        try:
            return esq("--cache-dir", str(cache))
        finally:
            shutil.rmtree(cache)

    def quicksand() -> float:
        with Quicksand(bench) as vm:
            return seconds(vm.start) + seconds(lambda: vm.execute("true"))

    esq()
    warm, cold, peer = bench.interleave(5, typical(esq, 9), esq_without_snapshot, quicksand)
    yield Row("`esq exec -- true`, whole process, warm", "s", warm, peer, times_better=60)
    yield Row("The same with no snapshot yet", "s", cold, peer, times_better=3)
