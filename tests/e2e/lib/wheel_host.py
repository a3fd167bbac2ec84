"""A host that suits the QEMU in Quicksand's wheel, and has no other: the `newer_host` fixture."""

import os
import platform
import subprocess
from pathlib import Path

import pytest

from debian import debian_archive
from images import in_own_mounts

LIBRARIES = f"usr/lib/{os.uname().machine}-linux-gnu"
# The wheel's QEMU also looks in these, which would hide any file that it lacks.
HIDE_SYSTEM_QEMU = f"""
for folder in /usr/share/qemu /usr/share/seabios /usr/lib/ipxe /{LIBRARIES}/qemu; do
    [ ! -d $folder ] || mount -t tmpfs none $folder
done
"""
# Its files only work together, so mount itself must not run while some are swapped.
SWAP_C_LIBRARY = f"""
mount -t overlay -o "lowerdir=$1/{LIBRARIES}:/{LIBRARIES}" none /{LIBRARIES}
"""


@pytest.fixture
def newer_host(tmp_path: Path) -> list[str]:
    """The start of a command that runs where the wheel can, on Debian 13's libc if need be."""
    if [int(part) for part in platform.libc_ver()[1].split(".")] >= [2, 38]:
        return in_own_mounts(HIDE_SYSTEM_QEMU)
    names = ["ld-linux*", "libc.so.6", "libm.so.6", "libresolv.so.2"]
    members = [f"./{LIBRARIES}/{name}" for name in names]
    archive = debian_archive("base")
    subprocess.run(["tar", "-C", tmp_path, "-xf", archive, "--wildcards", *members], check=True)
    return in_own_mounts(SWAP_C_LIBRARY + HIDE_SYSTEM_QEMU, tmp_path)
