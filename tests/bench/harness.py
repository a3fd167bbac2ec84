"""What a benchmark topic works with. A topic is a bench_NAME.py with rows(bench) in it."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from support import REPOSITORY, Esq

MIB = 1 << 20
CPUS = 2
MEMORY_MIB = 1024
# Gives esq the machine that the peer gets.
MACHINE = ("--cpus", str(CPUS), "--memory", str(MEMORY_MIB))
# Two builds differ by less than esq and a peer do.
ROUNDS_TO_COMPARE = 5

Run = Callable[[], float]


class RunLost(Exception):
    """A peer hung or crashed. The run is counted, and left out of the median."""


@dataclass
class Samples:
    values: list[float] = field(default_factory=list)
    lost: int = 0

    @property
    def median(self) -> float:
        return statistics.median(self.values)


@dataclass
class Row:
    """One line of the table. In a unit that ends in /s more is better, in any other less."""

    measure: str
    unit: str  # seconds ("s") are shown as ms where that reads better
    esq: Samples
    peer: Samples | None = None
    peer_name: str = "Quicksand"
    times_better: float | None = None  # targets: at least this many times better than the peer,
    times_worse: float | None = None  # at most this many times worse,
    under: float | None = None  # or a median below this, in the row's unit


class Bench:
    """One topic's run. What its esq started is ended afterwards, and scratch is removed."""

    def __init__(self, scratch: Path, quick: bool, await_turn: Callable[[], None] | None) -> None:
        self.scratch = scratch
        self.quick = quick  # only check that it runs: one round, and small sizes if it matters
        self.with_peers = not await_turn  # otherwise another build of esq takes their turns
        self.await_turn = await_turn or (lambda: None)
        self.esq = Esq(scratch)

    def interleave(self, rounds: int, *runs: Run, peers: Sequence[Run] = ()) -> list[Samples]:
        """Takes turns among the runs, so that a change in the machine's speed hits all alike."""
        results = [Samples() for _ in (*runs, *peers)]
        turns = list(zip((*runs, *peers) if self.with_peers else runs, results, strict=False))
        if not self.with_peers and rounds > 1:
            rounds = max(rounds, ROUNDS_TO_COMPARE)
        for number in range(1 if self.quick else rounds):
            self.await_turn()
            for run, samples in reversed(turns) if number % 2 else turns:
                try:
                    samples.values.append(run())
                except RunLost as lost:
                    note(f"lost a run: {lost}")
                    samples.lost += 1
        # What the topic does next must not come just before the other build's last round.
        self.await_turn()
        return results

    @cached_property
    def qemu(self) -> Mapping[str, str]:
        """The program and version of the QEMU that esq runs."""
        self.esq.run("exec", "--image", "alpine", *MACHINE, "--", "true")
        return dict(json.loads(self.esq.run("doctor", "--json").stdout)["qemu"])


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def typical(run: Run, count: int) -> Run:
    """A run that gives the median of several, for work too short to judge by one."""
    return lambda: statistics.median(run() for _ in range(count))


def peer_programs(requirements: Path) -> Path:
    """The bin directory of a virtual environment with those requirements, made on first use."""
    command = [REPOSITORY / "tests/venv.sh", requirements, "-c", "import sys; print(sys.prefix)"]
    return Path(
        os.fsdecode(subprocess.check_output([str(word) for word in command])).strip(), "bin"
    )


def process_tree(pid: int) -> list[int]:
    children = [
        int(child)
        for listing in Path(f"/proc/{pid}/task").glob("*/children")
        for child in listing.read_text().split()
    ]
    return [pid, *(descendant for child in children for descendant in process_tree(child))]


def memory_mib(pid: int, counter: str) -> float:
    """A counter of /proc/PID/status, such as RssAnon or VmHWM."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{counter}:")) / 1024
