"""From nothing to the end of a first command."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import CPUS, MACHINE, MEMORY_MIB, Bench, Row, seconds, typical
from peer import Quicksand, use_qemu
from support import TEST_CACHE


def qemu_alone(bench: Bench) -> float:
    """From its start to its first answer on QMP, with no disk, device or running CPU."""
    program = Path(bench.qemu["program"])
    machine = {"x86_64": "q35", "aarch64": "virt"}[os.uname().machine]
    words = f"-nodefaults -no-user-config -display none -S -qmp stdio -accel tcg -machine {machine}"
    words += f" -smp {CPUS} -m {MEMORY_MIB}"
    argv = [str(program), *use_qemu(program), *words.split()]
    start = time.perf_counter()
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as qemu:
        assert qemu.stdin and qemu.stdout
        qemu.stdin.write(b'{"execute": "qmp_capabilities"}\n')
        assert any(b'"return"' in line for line in qemu.stdout)
        took = time.perf_counter() - start
        qemu.kill()
    return took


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
    warm, cold, peer = bench.interleave(5, typical(esq, 9), esq_without_snapshot, peers=[quicksand])
    yield Row("`esq exec -- true`, whole process, warm", "s", warm, peer, times_better=60)
    yield Row("The same with no snapshot yet", "s", cold, peer, times_better=3)

    with_policy = partial(esq, "--allow", "example.org")
    with_policy()
    ours, plain = bench.interleave(5, typical(with_policy, 9), peers=[typical(esq, 9)])
    yield Row("Warm, with a network policy", "s", ours, plain, "no policy")

    for accel in ("tcg-single", "tcg-multi"):
        # Before QEMU 8.1, a boot on several threads can panic. The median leaves out another.
        boot = ("exec", "--image", "alpine", *MACHINE, "--accel", accel, "--", "true")
        bench.esq.run(*boot, check=False)
        warm, floor = bench.interleave(
            21, partial(esq, "--accel", accel), peers=[partial(qemu_alone, bench)]
        )
        measure = f"Warm, with `--accel {accel}`"
        yield Row(measure, "s", warm, floor, "QEMU's own start", times_worse=3)
