"""The soak test: `make soak`. It fails on a wrong byte, or on anything that keeps growing."""

import argparse
import logging
import random
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from clients import Client, Tally
from cycles import Cycles
from gauges import Gauges
from serving import Server, start_server
from support import Esq, isolate_environment

ROUNDS = 10


def soak(server: Server, title: str, count: int, work: Callable[[range], None]) -> Gauges:
    """Does the work in rounds, and reads the gauges at rest after each."""
    gauges = Gauges(server, title)
    for done in range(ROUNDS):
        work(range(count * done // ROUNDS, count * (done + 1) // ROUNDS))
        gauges.read()
        print(f"{title}: round {done + 1} of {ROUNDS}: {gauges.latest()}", file=sys.stderr)
    return gauges


def soak_commands(server: Server, options: argparse.Namespace) -> tuple[Gauges, str]:
    tally = Tally()

    def run_one(number: int) -> None:
        Client(server, f"{options.seed}-{number}", tally).run()

    def run_round(numbers: range) -> None:
        with ThreadPoolExecutor(options.clients) as pool:
            list(pool.map(run_one, numbers))

    gauges = soak(server, "Commands", options.commands, run_round)
    return gauges, f"{options.commands:,} commands from {options.clients} clients ({tally})"


def soak_cycles(server: Server, options: argparse.Namespace) -> tuple[Gauges, str]:
    cycles = Cycles(server, random.Random(options.seed))
    gauges = soak(server, "Cycles", options.cycles, cycles.run)
    return gauges, f"{options.cycles:,} checkpoint and revert cycles"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in ("commands", 100_000), ("clients", 64), ("cycles", 1000), ("seed", 1):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    isolate_environment()
    # It would report the sockets that the clients cut on purpose.
    logging.getLogger("websockets").setLevel(logging.CRITICAL)
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    results = []
    with tempfile.TemporaryDirectory(prefix="esq-soak-") as root, closing(Esq(Path(root))) as esq:
        # A command outlives its client's leaving for a moment.
        server = start_server(esq, "--mount-rw", ".", "--max-processes", 256)
        for part, count in (soak_commands, options.commands), (soak_cycles, options.cycles):
            if count:
                began = time.monotonic()
                gauges, summary = part(server, options)
                print(f"{summary} took {time.monotonic() - began:,.0f} s, with no wrong byte.")
                results.append(gauges)
        server.stop()
    print(f"\n{Gauges.HEADING}", *(row for each in results for row in each.rows()), sep="\n")
    return 0 if all(each.are_flat() for each in results) else 1


if __name__ == "__main__":
    sys.exit(main())
