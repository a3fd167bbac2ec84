"""A state folder on a disk that a test can fill: the `small_disk` fixture."""

import errno
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from images import in_own_mounts
from support import BINARY, Esq


class SmallDisk:
    def __init__(self, inside: Path, holder: int) -> None:
        self.inside = inside
        self.outside = Path(f"/proc/{holder}/root{inside}")

    def fill(self) -> None:
        with (self.outside / "filler").open("wb") as filler:
            # In pieces, since the guest may take some of the room meanwhile.
            while (room := os.fstatvfs(filler.fileno())).f_bavail:
                piece = min(room.f_bavail * room.f_frsize, 8 << 20)
                try:
                    os.posix_fallocate(filler.fileno(), filler.seek(0, os.SEEK_END), piece)
                except OSError as error:
                    assert error.errno == errno.ENOSPC

    def empty(self) -> None:
        (self.outside / "filler").unlink(missing_ok=True)


@pytest.fixture
def small_disk(esq: Esq) -> Iterator[SmallDisk]:
    """A small file system in memory, for the state and the saves."""
    mount = in_own_mounts('mount -t tmpfs -o size=900m none "$1"', esq.state)
    wait = [sys.executable, "-c", "print(flush=True); input()"]
    with subprocess.Popen([*mount, *wait], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout
        holder.stdout.readline()
        enter = esq.home / "enter"
        enter.write_text(
            f"#!/bin/sh\nexec nsenter --target {holder.pid} --user --mount "
            f'--preserve-credentials --wd="$PWD" "{BINARY}" "$@"\n'
        )
        enter.chmod(0o755)
        esq.binary = enter
        yield SmallDisk(esq.state, holder.pid)
        esq.run("rm", "--force", "box", "twin")
        holder.communicate(b"\n")
