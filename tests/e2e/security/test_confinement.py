"""What QEMU may do. A stand-in tries it all on files, servers and a process that the test made."""

import ctypes
import errno
import json
import os
import re
import shlex
import shutil
import socket
import struct
import subprocess
from pathlib import Path

import pytest

from images import in_own_mounts
from sandboxes import Box, qemu_wrapper, qemus_of
from support import BINARY, Esq

STAND_IN = BINARY.parent / "tests/tools/nosy_qemu"
NEEDED = {"read-own", "signal-self"}
OPENING = {"read", "write", "list", "create", "write-read-only", "environment"}
CHANGING = {"link", "chmod", "touch", "truncate", "truncate-on-open", "delete"}
NETWORK = {"tcp", "udp"}
SIGNALS = {"signal", "signal-thread"}
OTHER = {"unix", "unix-datagrams", "fork", "signal-by-file", "trace", "outlive"}
LANDLOCK_CALL = 444
SECCOMP_CALL = {"x86_64": 317, "aarch64": 277}[os.uname().machine]


def as_if_the_kernel_lacked(*calls):
    """For preexec_fn: a filter under which these system calls give ENOSYS."""
    steps = [(0x20, 0, 0, 0)]
    for call in calls:
        steps += [(0x15, 0, 1, call), (0x06, 0, 0, 0x50000 | errno.ENOSYS)]
    steps.append((0x06, 0, 0, 0x7FFF0000))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    prctl = ctypes.CDLL(None).prctl

    def install():
        assert prctl(38, 1, 0, 0, 0) == 0
        assert prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code))) == 0

    return install


def confinement(esq, **options):
    report = json.loads(esq.run("doctor", "--json", **options).stdout)
    [check] = [check for check in report["checks"] if check["name"] == "confinement"]
    return {**report["confinement"], **check}


@pytest.fixture
def landlock(esq):
    """Asks the kernel itself, so that an esq which overlooks a guard fails and does not skip."""
    syscall = ctypes.CDLL(None, use_errno=True).syscall
    version = syscall(LANDLOCK_CALL, None, ctypes.c_size_t(0), 1)
    # A kernel that takes filters gets as far as reading this one, which is missing.
    seccomp = syscall(SECCOMP_CALL, 1, 0, None) < 0 and ctypes.get_errno() == errno.EFAULT
    if not seccomp or version < 1:
        pytest.skip("this kernel lacks seccomp or Landlock")
    found = confinement(esq)
    assert (found["seccomp"], found["landlock"]) == (True, version)
    return version


class Nosy:
    def __init__(self, esq: Esq, program: Path) -> None:
        self.esq = esq
        self.program = program
        self.said = ""

    def succeeds_at(self, *args, env=None, **options):
        env = {"ESQ_QEMU": self.program, **(env or {})}
        command = ("exec", "--debug", *args, "--", "true")
        self.said = self.esq.run(*command, env=env, check=False, **options).stderr
        tries = dict(re.findall(r"qemu: try (\S+) (\w+)", self.said))
        assert set(tries) == NEEDED | OPENING | CHANGING | NETWORK | SIGNALS | OTHER, self.said
        return {name for name in tries if tries[name] == "done"}


@pytest.fixture
def nosy(esq, tmp_path):
    (esq.home / "secret").write_text("secret")
    (esq.home / "spare").touch()
    (tmp_path / "lib").mkdir()
    with (
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other,
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.socket(socket.AF_UNIX) as local,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.chdir(esq.home)
        local.bind("socket")
        local.listen()
        (tmp_path / "lib/targets").write_text(f"{other.pid} {server.getsockname()[1]}")
        yield Nosy(esq, Path(shutil.copy(STAND_IN, tmp_path)))


def test_unconfined_it_can_do_it_all(esq, nosy):
    off = {"ESQ_CONFINE": "off"}
    # Yama may forbid tracing by itself.
    done = nosy.succeeds_at(env=off) | {"trace"}
    assert done == NEEDED | OPENING | CHANGING | NETWORK | SIGNALS | OTHER
    assert confinement(esq, env=off)["detail"] == "none, since ESQ_CONFINE is off"


def test_confined_it_has_only_what_it_was_given(esq, nosy, landlock):
    assert nosy.succeeds_at(env={"API_KEY": "secret"}) == NEEDED
    assert (esq.home / "secret").read_text() == "secret"
    assert set(re.findall(r"qemu: variable (\w+)", nosy.said)) <= {
        *("PATH", "HOME", "TMPDIR", "LD_LIBRARY_PATH", "QEMU_MODULE_DIR", "G_SLICE")
    }
    assert confinement(esq)["status"] == "ok"


def test_a_network_card_adds_ip_alone(nosy, landlock):
    assert nosy.succeeds_at("--network", "full") == NEEDED | NETWORK
    assert nosy.succeeds_at("--allow", "pypi") == NEEDED


def test_roots_qemu_cannot_read_the_keys_of_network_manager(esq, nosy, landlock, tmp_path):
    script = 'mount -t tmpfs none /run; mkdir /run/NetworkManager; mount --bind "$1" /run/Net*'
    as_root = shlex.join([*in_own_mounts(script, esq.home), str(BINARY)])
    esq.binary = tmp_path / "as-root"
    esq.binary.write_text(f'#!/bin/sh\nexec {as_root} "$@"\n')
    esq.binary.chmod(0o755)
    assert nosy.succeeds_at("--network", "full") == NEEDED | NETWORK


def test_a_script_may_also_read_and_fork(esq, nosy, landlock, tmp_path):
    script = tmp_path / "script"
    script.write_text(f'#!/bin/sh\n"{nosy.program}" "$@"\n')
    script.chmod(0o755)
    more = {"read", "list", "fork"} | (SIGNALS if landlock < 6 else set())
    assert nosy.succeeds_at(env={"ESQ_QEMU": script}) == NEEDED | more
    assert "as a script it can read" in confinement(esq, env={"ESQ_QEMU": script})["detail"]


def test_without_landlock_seccomp_still_holds(esq, nosy, landlock):
    old = as_if_the_kernel_lacked(LANDLOCK_CALL)
    assert nosy.succeeds_at(preexec_fn=old) - {"environment"} == NEEDED | OPENING - {"environment"}
    found = confinement(esq, preexec_fn=old)
    assert (found["status"], found["seccomp"], found["landlock"]) == ("warning", True, 0)
    assert "without Landlock" in found["detail"]


def test_a_kernel_with_neither_guard_still_runs_a_vm(esq):
    old = as_if_the_kernel_lacked(LANDLOCK_CALL, SECCOMP_CALL)
    assert esq.run("exec", "--", "uname", preexec_fn=old).stdout == "Linux\n"
    assert "without seccomp" in confinement(esq, preexec_fn=old)["detail"]


def test_the_real_qemu_is_confined_and_its_checkpoints_stay_small(esq, landlock):
    box = Box.create(esq, "box")
    [qemu] = qemus_of(box.pid)
    status = Path(f"/proc/{qemu}/status").read_text()
    assert "NoNewPrivs:\t1\n" in status and "Seccomp:\t2\n" in status
    assert re.search(r"CapPrm:\t0+[02]\n", status)
    box.do("checkpoint", "one")
    assert (box.home / "checkpoints/one/state").stat().st_size < 1 << 20


def test_an_idle_vm_takes_no_memory_for_what_it_does_not_use(esq, landlock):
    box = Box.create(esq, "box")
    assert "no_prefetch_block_bitmaps" in box.sh("grep /dev/vda /proc/mounts")
    if not Path("/sys/kernel/mm/transparent_hugepage").exists():
        pytest.skip("this kernel has no huge pages")
    [qemu] = qemus_of(box.pid)
    smaps = Path(f"/proc/{qemu}/smaps").read_text()
    ranges = re.findall(r"^Size: +(\d+) kB.*?^VmFlags:(.*?)$", smaps, re.DOTALL | re.MULTILINE)
    huge_kib = [int(size) for size, flags in ranges if "hg" in flags.split()]
    assert max(huge_kib) > 2048 and 2048 not in huge_kib


def test_firmware_in_the_current_directory_is_not_loaded(esq):
    for name in ("bios-256k.bin", "linuxboot_dma.bin"):
        (esq.cwd / name).write_text("planted")
    assert esq.run("exec", "--", "uname").stdout == "Linux\n"


def test_a_qemu_that_needs_more_is_told_of_the_switch(esq, landlock, tmp_path):
    line = f'echo ran >"{tmp_path}/log" && exec "$qemu" "$@"'
    env = {"ESQ_QEMU": qemu_wrapper(esq, tmp_path / "qemu", line)}
    result = esq.run("exec", "--", "true", env=env, check=False)
    assert result.returncode == 125
    assert "Permission denied" in result.stderr and "ESQ_CONFINE=off" in result.stderr
