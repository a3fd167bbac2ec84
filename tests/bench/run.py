"""Runs benchmark topics under TCG and prints a Markdown table for each."""

import argparse
import importlib
import os
import platform
import re
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "e2e/lib"))

import compare  # noqa: E402
from harness import Bench, Row, note  # noqa: E402
from releases import build_of  # noqa: E402
from support import BINARY, isolate_environment  # noqa: E402
from table import markdown, shortfalls  # noqa: E402

TOPICS = sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py"))


@contextmanager
def fresh_bench(quick: bool, await_turn: Callable[[], None] | None = None) -> Iterator[Bench]:
    # Not /tmp, which may be in memory.
    with tempfile.TemporaryDirectory(prefix="esq-bench-", dir="/var/tmp") as scratch:
        with closing((bench := Bench(Path(scratch), quick, await_turn)).esq):
            yield bench


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    with fresh_bench(quick=True) as bench:
        return (
            f"{bench.esq.run('--version').stdout.strip()}, QEMU {bench.qemu['version']} under TCG, "
            f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
            f"load average {os.getloadavg()[0]:.1f} at the start."
        )


def measure(
    topic: str, quick: bool, rows: list[Row], await_turn: Callable[[], None] | None = None
) -> bool:
    """Keeps the rows that were finished, even if a later one fails."""
    try:
        with fresh_bench(quick, await_turn) as bench:
            for row in importlib.import_module(f"bench_{topic}").rows(bench):
                note(f"{topic}: measured {row.measure}")
                rows.append(row)
    except Exception:
        traceback.print_exc()
        return False
    return True


def run_topic(topic: str, quick: bool, before: Path | None) -> bool:
    if before:
        ours, theirs = compare.measure(partial(measure, topic, quick), (BINARY, before))
        print(f"\n### {topic}\n\n{compare.comparison(ours[1], theirs[1])}", flush=True)
        return ours[0] and theirs[0]
    rows: list[Row] = []
    finished = measure(topic, quick, rows)
    print(f"\n### {topic}\n\n{markdown(rows)}", flush=True)
    if lines := shortfalls(rows):
        print("\nTargets not met:", *lines, sep="\n", flush=True)
    return finished


def find_build(name: str) -> Path:
    if found := Path(name).resolve() if Path(name).is_file() else build_of(name):
        return found
    raise argparse.ArgumentTypeError(f"'{name}' is neither a program nor a commit")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=", ".join(TOPICS))
    parser.add_argument("--quick", action="store_true", help="one round, to check that it runs")
    parser.add_argument("--before", type=find_build, help="a commit or an esq to compare with")
    arguments = parser.parse_args()
    for topic in arguments.topics:
        if topic not in TOPICS:
            parser.error(f"there is no topic '{topic}'; there are: {', '.join(TOPICS)}")
    isolate_environment()
    print(describe_machine(), flush=True)
    topics = arguments.topics or TOPICS
    finished = [run_topic(topic, arguments.quick, arguments.before) for topic in topics]
    return 0 if all(finished) else 1


if __name__ == "__main__":
    sys.exit(main())
