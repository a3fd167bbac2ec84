"""Runs a topic for two builds of esq, each in a process of its own. They take turns."""

import multiprocessing
import os
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from pathlib import Path

from harness import Row
from table import advantage, in_words, layout, summary

MOST_TIMES_WORSE = 1.1
HEADINGS = ["Measure", "Now", "Before", "Ratio", "Turns worse", ""]

# Fills the list, calls the function between its turns, and tells whether it finished.
Topic = Callable[[list[Row], Callable[[], None]], bool]


def take_part(topic: Topic, parent: Connection) -> None:
    def await_turn() -> None:
        parent.send(None)
        parent.recv()

    rows: list[Row] = []
    parent.recv()
    parent.send((topic(rows, await_turn), rows))


def measure(topic: Topic, binaries: Sequence[Path]) -> list[tuple[bool, list[Row]]]:
    """A new process, because the tests' helpers choose their esq when they are imported."""
    context = multiprocessing.get_context("spawn")
    parts = {}
    for index, binary in enumerate(binaries):
        os.environ["ESQ_TEST_BINARY"] = str(binary)
        parts[index], theirs = context.Pipe()
        context.Process(target=take_part, args=(topic, theirs)).start()
        theirs.close()
    results = {}
    while parts:
        for index, part in list(parts.items()):
            part.send(None)
            if result := part.recv():
                results[index] = result
                del parts[index]
        parts = dict(reversed(parts.items()))
    return [results[index] for index in sorted(results)]


def cells(now: Row, before: Row | None) -> list[str]:
    if not before:
        return [now.measure, summary(now.esq, now.unit), "no result", "", "", ""]
    ratio = advantage(Row(now.measure, now.unit, now.esq, before.esq))
    pairs = list(zip(now.esq.values, before.esq.values, strict=False))
    worse = sum(a < b if now.unit.endswith("/s") else a > b for a, b in pairs)
    return [
        now.measure,
        *(summary(row.esq, row.unit) for row in (now, before)),
        in_words(ratio),
        f"{worse} of {len(pairs)}",
        "OVER 10% WORSE" if ratio and 1 / ratio > MOST_TIMES_WORSE else "",
    ]


def comparison(now: Sequence[Row], before: Sequence[Row]) -> str:
    """Rows that differ only in their peer are shown once."""
    ours, theirs = ({(row.measure, row.unit): row for row in rows} for rows in (now, before))
    return layout([HEADINGS, *(cells(row, theirs.get(key)) for key, row in ours.items())])
