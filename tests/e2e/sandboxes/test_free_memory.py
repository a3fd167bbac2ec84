"""Checkpoints of a guest that writes and frees memory, and giving the host what was freed."""

import ctypes
import hashlib
import re
import struct
from pathlib import Path

import pytest

from churning import ASK_CHURN, CHURN, host_watches_writes
from sandboxes import Box, qemus_of
from support import wait_until

pytestmark = pytest.mark.skipif(
    not host_watches_writes(), reason="this takes Linux 6.7 with userfaultfd, on x86_64"
)

FALLBACK = "will compare all written memory"


def create(esq, *options, **run_options):
    return Box.create(esq, "box", "--debug", "--keep-ready", "never", *options, **run_options)


def copies(name, mib):
    return f"cat $(yes /run/{name}.part | head -n {mib})"


def fill(box, **files):
    """Makes files of so many MiB in memory, each of its own MiB over and over."""
    for name, mib in files.items():
        box.sh(f"dd if=/dev/urandom of=/run/{name}.part bs=1M count=1")
        box.sh(f"{copies(name, mib)} >/run/{name}")


def check(box, **files):
    for name, mib in files.items():
        assert box.sh(f"md5sum </run/{name}") == box.sh(f"{copies(name, mib)} | md5sum")


def start_churn(box):
    box.sh("mkfifo /run/answer")
    box.do("exec", "-d", "--", "sh", "-c", CHURN)
    assert box.sh(ASK_CHURN) == "right\n"


def private_mib(box):
    (qemu,) = qemus_of(box.pid)
    return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{qemu}/status").read_text())[1]) >> 10


def digest_of_mapped_file(box):
    (qemu,) = qemus_of(box.pid)
    path = re.search(r"(?m) (/.*/memory)$", Path(f"/proc/{qemu}/maps").read_text())[1]
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha1").digest()


def forbid_ptrace():
    """A seccomp filter, as systemd may set: load the call's number, and kill the caller of 101."""
    steps = [(0x20, 0, 0, 0), (0x15, 0, 1, 101), (6, 0, 0, 0x80000000), (6, 0, 0, 0x7FFF0000)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    prctl, zero = ctypes.CDLL(None).prctl, ctypes.c_long(0)
    assert prctl(38, ctypes.c_long(1), zero, zero, zero) == prctl(22, 2, program) == 0


@pytest.mark.slow
@pytest.mark.parametrize("watched", [True, False])
def test_checkpoints_of_a_busy_guest_hold_every_page_in_use(esq, watched):
    box = create(esq, preexec_fn=None if watched else forbid_ptrace)
    fill(box, kept=20, freed=100)
    start_churn(box)
    box.sh("rm /run/freed")
    stored = box.report("checkpoint", "whole")["bytes"] >> 20
    box.do("checkpoint", "changes")
    assert (FALLBACK not in box.do("logs").stdout) == watched == (stored < 170), stored
    for tag in ("whole", "changes"):
        box.do("revert", tag)
        assert box.sh(ASK_CHURN) == "right\n"
    check(box, kept=20)


@pytest.mark.slow
def test_freed_memory_and_disk_go_back_to_the_host(esq):
    # So large that its memory lies on both sides of the gap for devices.
    box = create(esq, "--memory", 3072)
    fill(box, kept=10, old=40)
    box.do("checkpoint", "start")
    box.do("revert", "start")
    mapped = digest_of_mapped_file(box)
    fill(box, freed=200)
    box.sh("dd if=/run/freed of=/root/freed bs=1M count=60; cp /run/kept /root/kept; sync")
    start_churn(box)
    memory, disk = private_mib(box), box.mib_on_disk()
    box.sh("rm /run/old /run/freed /root/freed")
    wait_until(lambda: private_mib(box) < memory - 220, "the memory")
    wait_until(lambda: box.mib_on_disk() < disk - 54, "the disk")

    # This takes the pages that were given back into use again.
    fill(box, new=40)
    box.do("checkpoint", "end")
    assert digest_of_mapped_file(box) == mapped
    assert box.sh(ASK_CHURN) == "right\n"
    assert FALLBACK not in box.do("logs").stdout
    box.do("export", "store", "--from", "end")
    box.do("rm", "--force")
    esq.run("import", esq.cwd / "store", "box")
    assert box.sh(ASK_CHURN) == "right\n"
    check(box, kept=10, new=40)
    box.sh("echo 3 >/proc/sys/vm/drop_caches")
    assert box.sh("md5sum </root/kept") == box.sh("md5sum </run/kept")


@pytest.mark.slow
def test_looks_for_freed_space_leave_a_commands_own_clock_alone(esq):
    box = create(esq)
    fill(box, kept=100)
    # The first look at a large guest may pause it.
    assert box.sh("sleep 17; date -s 2040-06-01 >/dev/null; sleep 17; date +%Y") == "2040\n"


@pytest.mark.slow
def test_a_guest_that_calls_all_its_pages_free_harms_only_itself(esq):
    box = create(esq)
    fill(box, kept=30)
    box.do("checkpoint", "honest")
    box.do("revert", "honest")
    mapped = digest_of_mapped_file(box)
    fill(box, more=30)

    # The flag of a free page, for each page of 1 GiB.
    box.sh(
        r"cd /run; printf '\0\4\0\0\0\0\0\0' >lie; "
        "for _ in 1 2 3; do cat $(yes lie | head -n 64) >next; mv next lie; done; "
        "mount --bind lie /proc/kpageflags"
    )
    assert box.report("checkpoint", "lying")["bytes"] < 20 << 20
    assert digest_of_mapped_file(box) == mapped
    box.do("revert", "honest")
    check(box, kept=30)
