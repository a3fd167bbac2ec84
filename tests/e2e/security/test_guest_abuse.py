"""A real guest that runs out of something, or is shot at: a clear result, and then work goes on."""

import signal
import subprocess

import pytest

from sandboxes import Box, is_running
from support import wait_until


@pytest.fixture(scope="module")
def box(module_esq):
    (module_esq.cwd / "file").write_text("shared")
    return Box.create(module_esq, "box", "--memory", 256, "--mount-rw", ".", "--proxy")


@pytest.fixture(autouse=True)
def afterwards_commands_mounts_and_the_proxy_work(box):
    yield
    (box.esq.cwd / "file").write_text("changed")
    script = "cat file; echo kept >/root/file; wget -qO- http://refused.invalid/ 2>&1 || true"
    said = box.sh(script)
    assert said.startswith("changed") and "403" in said
    (box.esq.cwd / "file").write_text("shared")


def run(box, script, *options):
    return box.do("exec", *options, "--", "sh", "-c", script, check=False)


def command_names(box):
    return box.do("exec", "--", "ps", "-o", "comm").stdout.split()


@pytest.mark.slow
def test_killing_every_process(box):
    sleeper = box.esq.start("exec", "box", "--", "sh", "-c", "echo; exec sleep 1000")
    sleeper.stdout.readline()
    assert run(box, "kill -9 -1; kill -9 1; echo alive").stdout == "alive\n"
    assert sleeper.wait() == 128 + signal.SIGKILL


@pytest.mark.slow
def test_running_out_of_memory(box):
    hog = "{ dd if=/dev/zero bs=120M count=1; echo status $? >&2; }"
    # The first of each pair blocks on its pipe, with all its memory in use.
    result = run(box, f"{hog} | {{ head -c 1; {hog} | wc -c; }} >/dev/null")
    assert f"status {128 + signal.SIGKILL}" in result.stderr
    assert "Out of memory: Killed process" in box.sh("dmesg")


@pytest.mark.slow
def test_a_full_disk(box):
    fill = """
    mkdir /root/fill && cd /root/fill
    for size in 8G 1G 128M 16M 1M; do while fallocate -l $size $((n += 1)); do :; done; done 2>&-
    cat /dev/zero >rest
    """
    result = run(box, fill)
    assert result.returncode == 1 and "No space left on device" in result.stderr
    box.do("stop")
    box.do("start")
    box.sh("rm -r /root/fill")


@pytest.mark.slow
def test_a_fork_bomb(box):
    result = run(box, "bomb() { bomb | bomb & }; bomb; sleep 1000", "--timeout", 2)
    # A quick guest runs out of memory or processes first.
    said = {124: "", 128 + signal.SIGKILL: "", 2: "can't fork"}
    assert said[result.returncode] in result.stderr
    # By name, since the kernel keeps its own idle workers for minutes.
    wait_until(lambda: "sh" not in command_names(box), "the bomb to be gone")


@pytest.mark.slow
def test_a_stop_with_no_process_left_keeps_what_was_written(box):
    box.sh("sync; echo unsynced >/root/last; echo 400 >/proc/sys/kernel/pid_max")
    # The shell ends at the first fork that fails, and the last sleep takes its place.
    fill = "trap 'echo >full; exec sleep 1000' EXIT; while :; do sleep 1000 & done"
    box.do("exec", "--detach", "--", "sh", "-c", fill)
    wait_until((box.esq.cwd / "full").exists, "no process to be left")
    assert "cannot run sh in the guest: Resource temporarily unavailable" in run(box, ":").stderr
    assert box.do("stop").stderr == ""
    box.do("start")
    assert box.sh("cat /root/last") == "unsynced\n"


def test_only_the_agent_runs_before_other_programs(box):
    assert box.sh("cut -d ' ' -f 19 /proc/$PPID/stat /proc/self/stat").split() == ["-20", "0"]


def test_a_kernel_panic(box):
    pid = box.pid
    result = run(box, "echo synced >/root/before; sync; echo c >/proc/sysrq-trigger")
    assert result.returncode == 125
    assert "the guest kernel panicked: Kernel panic - not syncing: sysrq" in result.stderr
    wait_until(lambda: not is_running(pid), "the owner to end")
    box.do("start")
    assert box.sh("cat /root/before") == "synced\n"


@pytest.mark.slow
def test_ctrl_c_ends_the_wait_for_a_frozen_guest_alone(box):
    box.do("checkpoint", "well")
    script = "trap '' INT; echo; sleep 12; echo done"
    stubborn = box.esq.start("exec", "box", "--", "sh", "-c", script)
    stubborn.stdout.readline()
    stubborn.send_signal(signal.SIGINT)
    assert (stubborn.stdout.read(), stubborn.wait()) == ("done\n", 0)

    # Without its reboot, a panic leaves the kernel spinning.
    script = "echo 0 >/proc/sys/kernel/panic; echo; read go; echo c >/proc/sysrq-trigger"
    frozen = box.esq.start("exec", "box", "--", "sh", "-c", script, stdin=subprocess.PIPE)
    frozen.stdout.readline()
    frozen.stdin.close()
    wait_until(lambda: "Kernel panic" in box.do("logs").stdout.rpartition("well")[2], "the panic")
    frozen.send_signal(signal.SIGINT)
    assert frozen.wait() == 125
    assert "the guest does not answer" in frozen.stderr.read()
    box.do("revert", "well")
