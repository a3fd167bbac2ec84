"""Mounts that hold very many files."""

from collections.abc import Iterator
from functools import partial

from harness import Bench, Row, typical
from mount_work import DROP_CACHES, MOUNT, Guest, Work, make_tree, searches


def growth(bench: Bench, guest: Guest, few: int) -> Row:
    def reading(count: int) -> Work:
        make_tree(guest.share / f"tree{count}", count)
        command = f"find tree{count} -type f -exec cat {{}} + >/dev/null"
        return Work(f"Read {count:,} files", DROP_CACHES, command, 11)

    small, large = reading(few), reading(10 * few)
    short, long = bench.interleave(
        1, typical(partial(small.time, guest.sh, MOUNT), 3), partial(large.time, guest.sh, MOUNT)
    )
    return Row(large.measure, "s", long, short, f"{few:,} files", times_worse=large.times_worse)


def rows(bench: Bench) -> Iterator[Row]:
    count = 400 if bench.quick else 50_000
    guest = Guest(bench)
    yield growth(bench, guest, count // 5)
    guest.add_repository(count)
    for work in searches(count):
        yield guest.compare(work, 1)
