"""Programs that hold a pipe's lock, or do other odd things with their input and output."""

import hashlib
import random
import signal
import subprocess
import time
from contextlib import closing

import pytest

from sandboxes import Box
from terminal import Terminal

# On one CPU, run_first keeps the agent from a pipe until the program waits, with the lock held.
PREAMBLE = """
import fcntl, os, select, signal, socket, time
def run_first():
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
"""


@pytest.fixture(scope="module")
def box(module_esq, debian):
    return Box.create(module_esq, "box", "--image", debian(module_esq), "--cpus", 1, "--mount", ".")


def start(box, code, *options, **more):
    return box.esq.start("exec", "box", *options, "--", "python3", "-c", PREAMBLE + code, **more)


def holder(box, name, *options):
    """Its line is stuck in the pipe until something is written to /tmp/NAME."""
    box.sh(f"mkfifo /tmp/{name}")
    code = f"""
near, far = socket.socketpair()
if not os.fork():
    far.send(open("/tmp/{name}", "rb").read())
    os._exit(0)
run_first()
os.write(2, b"holding\\n")
os.write(1, b"first\\n")
os.splice(near.fileno(), 1, 100)
"""
    process = start(box, code, *options)
    assert process.stderr.readline() == "holding\n"
    return process


@pytest.mark.slow
def test_locked_outputs_hold_up_nobody_else_and_lose_nothing(box):
    holders = {name: holder(box, name) for name in ("one", "two", "three")}
    for name, process in holders.items():
        box.sh(f"echo {name} >/tmp/{name}")
        assert (process.stdout.read(), process.wait()) == (f"first\n{name}\n", 0)


@pytest.mark.slow
def test_a_locked_output_ends_with_a_signal(box):
    process = holder(box, "never")
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 128 + signal.SIGTERM
    assert box.sh("echo next") == "next\n"


def test_a_lock_that_outlives_its_command(box):
    code = """
near, far = socket.socketpair()
run_first()
if os.fork():
    os.sched_yield()
    os._exit(3)
os.setsid()
os.splice(near.fileno(), 1, 100)
"""
    assert start(box, code).wait() == 3
    assert box.sh("echo next") == "next\n"


def test_a_signal_ends_the_wait_for_output_that_a_daemon_has_locked(box):
    code = """
near, far = socket.socketpair()
run_first()
os.write(1, b"first\\n")
if not os.fork():
    os.setsid()
    os.splice(near.fileno(), 1, 100)
os.sched_yield()
os.write(2, b"holding\\n")
signal.pause()
"""
    process = start(box, code)
    assert process.stderr.readline() == "holding\n"
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 128 + signal.SIGTERM


def test_a_command_that_starts_as_a_locked_pipe_is_closed(box):
    # The busy wait keeps the agent from running, so that it finds the exit and the start together.
    code = """
near, far = socket.socketpair()
open("/proc/sys/kernel/sched_rt_runtime_us", "w").write("-1")
os.write(2, b"holding\\n")
time.sleep(0.1)
run_first()
if not os.fork():
    os.setsid()
    os.splice(near.fileno(), 1, 100)
os.sched_yield()
until = time.time() + 0.8
while time.time() < until:
    pass
os._exit(3)
"""
    for _ in range(3):
        process = start(box, code)
        assert process.stderr.readline() == "holding\n"
        time.sleep(0.4)
        other = box.esq.start("exec", "box", "--timeout", 30, "--", "echo", "other")
        assert (process.wait(), other.stdout.read(), other.wait()) == (3, "other\n", 0)
    box.sh("echo 950000 >/proc/sys/kernel/sched_rt_runtime_us")


def test_a_locked_input(box):
    box.sh("mkfifo /tmp/drain")
    code = """
near, far = socket.socketpair()
if not os.fork():
    near.close()
    open("/tmp/drain").read()
    os.dup2(far.fileno(), 0)
    os.execvp("md5sum", ["md5sum"])
near.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1)
select.select([0], [], [])
run_first()
# This fills the socket, and leaves the agent room to write to the pipe.
near.send(os.read(0, 4096))
os.write(2, b"holding\\n")
while os.splice(0, near.fileno(), 1 << 20):
    pass
near.close()
os.wait()
"""
    data = random.randbytes(2 << 20)
    (box.esq.cwd / "input").write_bytes(data)
    with open(box.esq.cwd / "input", "rb") as file:
        process = start(box, code, stdin=file)
    assert process.stderr.readline() == "holding\n"
    box.sh("echo >/tmp/drain")
    assert process.stdout.read().split()[0] == hashlib.md5(data).hexdigest()


def test_all_that_is_left_in_a_very_large_pipe_arrives(box):
    code = f"""
open("/proc/sys/fs/pipe-max-size", "w").write("{32 << 20}")
fcntl.fcntl(1, fcntl.F_SETPIPE_SZ, {32 << 20})
run_first()
os.write(1, b"x" * {30 << 20})
os._exit(0)
"""
    process = start(box, code)
    assert (len(process.stdout.read()), process.wait()) == (30 << 20, 0)


def test_checkpoints_while_a_mounted_file_is_sent_to_the_output(box):
    (box.esq.cwd / "large").write_bytes(bytes(1 << 20))
    code = """
run_first()
while True:
    file = os.open("large", os.O_RDONLY | os.O_DIRECT)
    while os.sendfile(1, file, None, 4096):
        pass
    os.close(file)
    os.write(2, b"sent\\n")
"""
    process = start(box, code, stdout=subprocess.DEVNULL)
    assert process.stderr.readline() == "sent\n"
    for number in range(5):
        box.do("checkpoint", f"sending-{number}")
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 128 + signal.SIGTERM


def test_a_terminal_that_the_command_has_closed_still_works(box):
    script = "exec </dev/null >/dev/null 2>&1; sleep 0.5; echo again >/dev/tty; exec sleep 1000"
    with closing(Terminal(box.esq, "exec", "box", "-t", "--", "sh", "-c", script)) as terminal:
        terminal.expect("again")
        terminal.type("\x03")
        assert terminal.status() == 128 + signal.SIGINT
