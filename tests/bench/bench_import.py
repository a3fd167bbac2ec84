"""`esq image import`, against the host's own tools making a disk of the same archive."""

import shutil
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from debian import debian_archive
from harness import Bench, Row, seconds, typical
from rootfs_archives import archive, member

ON_THE_HOST = """
PATH=$PATH:/usr/sbin:/sbin
mkdir root
tar -C root --no-same-owner --exclude='./dev/*' -xf "$1"
mke2fs -q -t ext4 -d root disk 2G
sync disk
"""


def importing(bench: Bench, source: Path) -> float:
    taken = seconds(lambda: bench.esq.run("image", "import", source, "--name", "new", timeout=600))
    bench.esq.run("image", "rm", "new")
    return taken


def on_the_host(bench: Bench, source: Path) -> float:
    folder = bench.scratch / "peer"
    folder.mkdir()
    argv = ["sh", "-ec", ON_THE_HOST, "sh", str(source)]
    taken = seconds(lambda: subprocess.run(argv, cwd=folder, check=True, stdout=subprocess.PIPE))
    shutil.rmtree(folder)
    return taken


def rows(bench: Bench) -> Iterator[Row]:
    small = bench.scratch / "small.tar"
    small.write_bytes(archive(member("bin/sh", b"#!/bin/sh\n")))
    importing(bench, small)
    (ours,) = bench.interleave(1, typical(partial(importing, bench, small), 3))
    yield Row("Import an archive of one file", "s", ours)

    # One round, because an earlier build takes most of a minute.
    large = debian_archive("base" if bench.quick else "tools")
    ours, peer = bench.interleave(
        1, partial(importing, bench, large), peers=[partial(on_the_host, bench, large)]
    )
    measure = "Import a 600 MiB root file system"
    yield Row(measure, "s", ours, peer, "`tar` and `mke2fs -d` on the host")
