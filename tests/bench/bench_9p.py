"""Work in a mount, against the same work in Quicksand's 9p share."""

import itertools
from collections.abc import Iterator
from functools import partial

from quicksand import Mount

from harness import Bench, Row
from mount_work import MOUNT, Guest, make_repository, searches, transfers
from peer import Quicksand


def rows(bench: Bench) -> Iterator[Row]:
    count, mib = (200, 8) if bench.quick else (1_000, 32)
    guest = Guest(bench)
    make_repository(guest.share / f"repo{count}", count)
    # Quicksand's Alpine has neither git nor ripgrep, so it gets the other guest's.
    guest.sh(
        f"cd /usr/bin; tar -chf {MOUNT}/tools.tar /root/small.tar $PWD/git $PWD/rg "
        "$(ldd git rg | grep -o '/[^ ]*' | sort -u)"
    )
    with Quicksand(bench, mounts=[Mount(str(guest.share), MOUNT, type="9p")]) as vm:
        vm.start(tries=3)
        vm.execute(f"tar -C / -xf {MOUNT}/tools.tar && git config --system safe.directory '*'")
        for work in itertools.chain(searches(count), transfers(mib)):
            # Those options cache nothing, so a repeated run is a first run.
            if work.repeats == 1:
                ours, theirs = (partial(work.time, sh, MOUNT) for sh in (guest.sh, vm.execute))
                mount, shared = bench.interleave(1, ours, peers=[theirs])
                yield Row(work.measure, "s", mount, shared, "Quicksand's 9p")
