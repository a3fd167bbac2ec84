"""The owner against a guest that breaks the protocol, floods and stalls. No VM is involved."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import hostile_guest
from images import use_own_cache
from sandboxes import Box, is_running, wait_for_rest
from support import has_thread_sanitizer, wait_until

FLOODS = (
    "stray-frames connections console file-noise false-acks removed-files unread-replies "
    "mailbox-outside-memory mailbox-noise"
).split()


@pytest.fixture(scope="module")
def hostile(module_esq):
    use_own_cache(module_esq)
    program = module_esq.home / "qemu"
    program.write_text(f"#!/bin/sh\nexec '{sys.executable}' -I '{hostile_guest.__file__}' \"$@\"\n")
    program.chmod(0o755)
    module_esq.env["ESQ_QEMU"] = str(program)
    # Or the memory that AddressSanitizer holds back would count as growth.
    module_esq.env["ASAN_OPTIONS"] += ":quarantine_size_mb=1"
    return module_esq


@pytest.fixture
def start(hostile, tmp_path):
    """Makes sandboxes that share tmp_path/shared."""
    shared = tmp_path / "shared"
    shared.mkdir()
    (shared / "file").write_text("shared")
    (shared / "big").write_bytes(bytes(1 << 20))
    (tmp_path / "outside").write_text("private")
    boxes = []

    def create(*options):
        name = f"box{len(boxes)}"
        boxes.append(Box.create(hostile, name, "--memory", 256, "--mount-rw", shared, *options))
        return boxes[-1]

    yield create
    for box in boxes:
        box.do("stop", "--force")
        box.do("rm", "--force")
    assert sorted(os.listdir(tmp_path)) == ["outside", "shared"]
    assert (tmp_path / "outside").read_text() == "private"


class Owner:
    def __init__(self, box: Box) -> None:
        self.pid = box.pid
        self.proc = Path(f"/proc/{self.pid}")

    def mib(self, field: str) -> float:
        kib = int((self.proc / "status").read_text().split(f"{field}:")[1].split()[0])
        # TSan keeps up to four more bytes for each one.
        return kib / 1024 / (5 if has_thread_sanitizer() else 1)

    def count(self, folder: str) -> int:
        return len(os.listdir(self.proc / folder))


def failure(box, *args):
    result = box.do("exec", *args, check=False)
    assert result.returncode == 125, result.stderr
    return result.stderr


@pytest.mark.parametrize("breach", hostile_guest.BREACHES)
def test_a_breach_fails_the_command_and_the_next_one_works(start, breach):
    box = start()
    pid = box.pid
    said = failure(box, "--", breach)
    assert "the guest's agent broke the protocol" in said

    # A bad record ends its command, and a bad frame the VM.
    if breach not in ("huge-record", "started-twice", "endless-debt"):
        wait_until(lambda: not is_running(pid), "the owner to end")
        box.do("start")
    box.do("exec", "--", "true")


@pytest.mark.parametrize("flood", FLOODS)
def test_a_flood_leaves_the_owner_as_it_was(start, flood):
    box = start("--proxy")
    owner = Owner(box)
    box.do("exec", "--", "true")
    threads, files, at_rest = owner.count("task"), owner.count("fd"), owner.mib("VmRSS")
    peaks = []
    for _ in range(1 if "mailbox" in flood else 3):
        box.do("exec", "--", flood)
        peaks.append(owner.mib("VmHWM"))
    box.do("exec", "--", "true")
    wait_until(lambda: owner.count("task") <= threads, "the flood's threads to end")
    # The server keeps files open for the next request, and removed ones until they are forgotten.
    kept = {"file-noise": 200, "removed-files": 4096 + 64}.get(flood, 8)
    wait_until(lambda: owner.count("fd") <= files + kept, "the flood's descriptors to close", 30)
    assert peaks[-1] < at_rest + 120
    assert peaks[-1] < peaks[0] + 40
    assert (box.home / "log").stat().st_size < 3 << 20


@pytest.mark.parametrize(
    "breach", ["huge-file-request", "empty-file-request", "huge-mailbox-request"]
)
def test_a_breach_on_the_file_port_cuts_the_mounts_off(start, breach):
    box = start()
    box.do("exec", "--", breach)

    def is_refused():
        result = box.do("checkpoint", "one", check=False)
        return "lost the connection to the guest's mounts" in result.stderr

    wait_until(is_refused, "the mounts to be cut off")
    box.do("stop")
    box.do("start")
    box.do("exec", "--", "true")


def test_a_qemu_that_is_slow_to_exit_still_gives_its_reason(start):
    said = failure(start(), "--", "panic-and-linger")
    assert "the guest kernel panicked: Kernel panic - on purpose" in said


def begin(box, *args, **options):
    """Starts a command, and returns once it has written a line."""
    process = box.esq.start("exec", box.name, *args, **options)
    assert process.stdout.readline()
    return process


def catches_ctrl_c(pid):
    caught = Path(f"/proc/{pid}/status").read_text().split("SigCgt:")[1].split()[0]
    return int(caught, 16) >> (signal.SIGINT - 1) & 1


@pytest.mark.slow
def test_a_stall_holds_neither_a_timeout_nor_ctrl_c(start, tmp_path):
    """Each takes the same grace period, so they wait it out together."""
    hung, hung_terminal, deaf, alive = start(), start(), start(), start()
    deaf.do("exec", "--", "deaf-mounts")
    # So that the next command has to wait for the guest's mounts.
    (tmp_path / "shared/file").write_text("changed")
    before_start = deaf.esq.start("exec", deaf.name, "--", "true")

    ignoring = begin(alive, "--", "ignore-signals")
    ignoring.send_signal(signal.SIGINT)
    interrupted = begin(hung, "--", "hang")
    throwaway = hung.esq.start("exec", "--memory", 256, "--", "hang")
    assert throwaway.stdout.readline()
    typed_at = begin(hung_terminal, "-t", "--", "hang", stdin=subprocess.PIPE)
    typed_at.stdin.write("\x03")
    typed_at.stdin.flush()
    timed = hung.esq.start("exec", hung.name, "--timeout", "0.1", "--", "true")
    dripping = alive.esq.start("exec", alive.name, "--timeout", "0.1", "--", "owe-output")
    wait_until(lambda: catches_ctrl_c(before_start.pid), "the client to relay signals", 30)
    for process in (interrupted, throwaway, before_start):
        process.send_signal(signal.SIGINT)

    for process, reason in (
        (interrupted, "the guest does not answer"),
        (throwaway, "the guest does not answer"),
        (typed_at, "the guest does not answer"),
        (before_start, "the guest does not answer"),
        (timed, "the guest did not end the command"),
        (dripping, "lost the command's output"),
    ):
        assert process.wait(50) == 125, reason
        assert reason in process.stderr.read()
    assert ignoring.poll() is None
    ignoring.kill()


@pytest.mark.slow
def test_clients_that_give_up_on_a_hung_guest_leave_a_bounded_trace(start):
    box = start()
    owner = Owner(box)
    begin(box, "--", "hang")
    files, threads, at_rest = owner.count("fd"), owner.count("task"), owner.mib("VmRSS")
    # Enough to fill the port's queue, after which nothing of any command is taken.
    large = [f"--env=V{number}={'x' * 100_000}" for number in range(10)]
    for _ in range(12):
        # The link closes its ends of the last round's sockets after their threads have gone.
        wait_for_rest(owner.pid)
        # A command takes a connection and three socket pairs.
        wanted = owner.count("fd") + 60
        clients = [box.esq.start("exec", box.name, *large, "--", "true") for _ in range(10)]
        wait_until(lambda: owner.count("fd") >= wanted, "the commands", 30)  # noqa: B023
        for client in clients:
            client.kill()
            client.communicate()
        wait_until(lambda: owner.count("task") <= threads, "them to be dropped")
    wait_until(lambda: owner.count("fd") <= files + 256, "streams to be dropped", 30)
    assert owner.mib("VmRSS") < at_rest + 60


def test_force_cuts_short_a_stop_that_waits_for_the_guest(start):
    box = start()
    pid = box.pid
    begin(box, "--", "hang")
    patient = box.esq.start("stop", box.name)
    wait_until((box.home / "stopping").exists, "the stop to begin")
    box.do("stop", "--force", timeout=25)
    # A killed process gives up its lock, which ends the stop, a moment before it is gone.
    wait_until(lambda: not is_running(pid), "the owner to end", 25)
    assert patient.wait() == 0
    box.do("start")
    box.do("exec", "--", "true")


@pytest.mark.slow
def test_a_guest_that_never_reads_what_it_provokes_is_ended(start):
    assert "broke the protocol" in failure(start(), "--", "never-read-refusals")
