"""`esq exec` behaves like a local process, in a VM of its own and in a running one."""

import hashlib
import json
import os
import random
import signal
import socket
import subprocess
import termios
from contextlib import closing

import pytest

from images import refusal
from sandboxes import Box
from support import wait_until
from terminal import Terminal, pty_pair

THROWAWAY = ("exec", "--image", "alpine")


@pytest.fixture(scope="module")
def box(module_esq):
    return Box.create(module_esq, "box")


@pytest.fixture(params=["throwaway", "running"])
def words(request, box):
    """The start of a command line, for each of the two ways to a VM."""
    return THROWAWAY if request.param == "throwaway" else ("exec", box.name)


def test_output_streams_and_status_are_the_commands(box, words):
    result = box.esq.run(*words, "--", "sh", "-c", "uname; echo no >&2; exit 3", check=False)
    assert (result.stdout, result.stderr, result.returncode) == ("Linux\n", "no\n", 3)


def test_arguments_arrive_untouched(box, words):
    args = [b"", b"a b", b"$HOME;*", b"-e", b"--", b"line\nbreak", b"\xff\xfe", "é".encode()]
    result = box.esq.run(*words, "--", "printf", "%s\\0", *args, text=False)
    assert result.stdout.split(b"\0")[:-1] == args


def test_input_is_binary_safe(box, words):
    data = random.Random(1).randbytes(3 << 20)
    assert box.esq.run(*words, "--", "cat", input=data, text=False).stdout == data


@pytest.mark.parametrize(
    ("command", "status", "said"),
    [
        (["sh", "-c", "kill -TERM $$"], 143, ""),
        (["no-such-program"], 127, "no-such-program"),
        (["ls | wc -l"], 127, "esq exec -- sh -c 'ls | wc -l'"),
        (["/etc/passwd"], 126, "Permission denied"),
        (["/etc"], 126, "Permission denied"),
        ([""], 127, "No such file"),
    ],
)
def test_statuses_are_a_shells(box, command, status, said):
    assert said in refusal(box.esq, "exec", "box", "--", *command, status=status)


def test_programs_are_found_as_a_shell_finds_them(box):
    box.sh("mkdir -p /a /b; touch /a/tool; echo 'echo ran $0 $1' >/b/tool; chmod +x /b/tool")
    assert box.do("exec", "-e", "PATH=/none:/a:/b", "--", "tool", "x").stdout == "ran /b/tool x\n"
    assert "apk-tools" in box.do("exec", "-e", "PATH=/bin", "--", "apk", "--version").stdout
    assert "apk-tools" in box.sh("apk --version")


def test_variables_and_directory(box, words):
    script = 'echo "$A|$B|${C-unset}|${SECRET-unset}|$HOME|$PWD"'
    options = ("-e", "A=1=2", "-e", "B", "-e", "C", "-C", "/usr")
    result = box.esq.run(*words, *options, "--", "sh", "-c", script, env={"B": "é", "SECRET": "x"})
    assert result.stdout == "1=2|é|unset|unset|/root|/usr\n"


def test_a_relative_directory_starts_at_the_default_one(box):
    box.sh("mkdir -p /workspace/sub")
    assert box.do("exec", "-C", "sub", "--", "pwd").stdout == "/workspace/sub\n"


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["ls"], "esq exec -- ls"),
        (["box", "-C", "/missing", "--", "true"], "cannot enter /missing"),
        (["box", "-e", "1=2", "--", "true"], "not a variable's name"),
        (["box", "--timeout", "0", "--", "true"], "--timeout"),
        (["box", "--cpus", "1", "--", "true"], "--cpus is for a new VM"),
        (["box", "--network", "none", "--", "true"], "--network is for a new VM"),
        (["box", "--allow", "npm", "--", "true"], "--allow is for a new VM"),
        (["bix", "--", "true"], "did you mean 'box'"),
        (["--memory", "1M", "--", "true"], "256"),
        (["--cpus", "0", "--", "true"], "--cpus"),
        (["--accel", "fast", "--", "true"], "tcg-single"),
        (["--disk-size", "100", "--", "true"], "--disk-size 1024"),
        (["--detach", "--", "true"], "esq create"),
    ],
)
def test_mistakes_are_125_and_named(box, args, said):
    assert said in refusal(box.esq, "exec", *args, status=125)


def test_a_timeout_is_124_and_keeps_the_output(box, words):
    script = "echo before; sleep 600"
    result = box.esq.run(*words, "--timeout", "3", "--", "sh", "-c", script, check=False)
    assert (result.returncode, result.stdout) == (124, "before\n")


def test_a_reader_that_leaves_ends_the_command(box, words):
    process = box.esq.start(*words, "--", "yes")
    assert process.stdout.readline() == "y\n"
    process.stdout.close()
    assert (process.wait(120), process.stderr.read()) == (141, "")


def test_output_that_cannot_be_written_is_a_failure(box):
    with open("/dev/full", "w") as full:
        said = refusal(box.esq, "exec", "box", "--", "echo", status=125, stdout=full)
    assert "No space left" in said


def test_one_destination_keeps_the_order_of_both_streams(box):
    script = "for i in $(seq 200); do echo $i; echo $i >&2; done"
    merged = box.do("exec", "--", "sh", "-c", script, stderr=subprocess.STDOUT).stdout
    assert merged.split() == [str(i) for i in range(1, 201) for _ in range(2)]


def test_50_mb_on_each_stream_reaches_a_slow_reader(box, words):
    copies = " /tmp/part" * 50
    script = f"seq 160000 >/tmp/part; cat {copies} & cat {copies} >&2; wait"
    process = box.esq.start(*words, "--", "sh", "-c", script, text=False)
    part = "".join(f"{number}\n" for number in range(1, 160001)).encode()
    expected = hashlib.sha256(part * 50).digest()

    # All of stderr first: stdout's reader is then as slow as one can be, and holds up nothing else.
    assert hashlib.sha256(process.stderr.read(len(part) * 50)).digest() == expected
    assert hashlib.sha256(process.stdout.read()).digest() == expected
    assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_background_child_does_not_hold_the_call(box, words):
    script = "setsid sleep 600 & sleep 600 & seq 30000"
    assert len(box.esq.run(*words, "--", "sh", "-c", script, timeout=300).stdout.split()) == 30000


def test_open_input_is_not_waited_for(box, words):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        assert box.esq.run(*words, "--", "echo", "done", stdin=theirs).stdout == "done\n"
        process = box.esq.start(*words, "--", "cat", stdin=theirs)
        ours.sendall(b"late\n")
        assert process.stdout.readline() == "late\n"
        ours.shutdown(socket.SHUT_WR)
        assert process.wait(120) == 0


def test_closed_input_is_its_end(box, words):
    result = box.esq.run(*words, "--", "wc", "-c", preexec_fn=lambda: os.close(0))
    assert result.stdout.strip() == "0"


def test_no_stdin_leaves_the_input_to_others(box, tmp_path):
    (tmp_path / "lines").write_text("kept\n")
    with (tmp_path / "lines").open() as lines:
        assert box.do("exec", "-n", "--", "cat", stdin=lines).stdout == ""
        assert lines.read() == "kept\n"


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "USR1"])
def test_a_signal_runs_the_commands_trap(box, words, name):
    number = getattr(signal, f"SIG{name}")
    script = f"trap 'echo got {name}; exit 7' {name}; echo ready; while :; do sleep 0.1; done"
    process = box.esq.start(
        *words, "--", "sh", "-c", script, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    )
    assert process.stdout.readline() == "ready\n"
    process.send_signal(number)
    assert (process.stdout.read(), process.wait()) == (f"got {name}\n", 7)


def test_a_signal_passes_output_that_nobody_reads(box):
    process = box.esq.start("exec", "box", "--", "sh", "-c", "echo $$ >/run/yes; exec yes")
    assert process.stdout.readline() == "y\n"
    process.terminate()
    wait_until(lambda: "gone" in box.sh("kill -0 $(cat /run/yes) || echo gone"), "its end")
    process.stdout.read()
    assert process.wait() == 143


def test_a_terminal_is_real_resizes_and_is_restored(box, words):
    script = (
        "trap 'stty size' WINCH; trap 'echo interrupted' INT; "
        "echo $TERM $(stty size); while :; do sleep 0.1; done"
    )
    with pty_pair() as (_, unused):
        before = termios.tcgetattr(unused)
    command = (*words, "-t", "--", "sh", "-c", script)
    with closing(Terminal(box.esq, *command, env={"TERM": "vt100"})) as terminal:
        terminal.expect("vt100 40 120\r\n")
        assert termios.tcgetattr(terminal.theirs) != before
        termios.tcsetwinsize(terminal.ours, (31, 101))
        terminal.expect("31 101\r\n")
        terminal.type("\x03")
        terminal.expect("interrupted")
        terminal.process.terminate()
        assert terminal.status() == 143
        assert termios.tcgetattr(terminal.theirs) == before


def test_piped_input_ends_on_a_terminal_too(box):
    assert "5" in box.do("exec", "-t", "--", "wc", "-c", input="ab\ncd", timeout=120).stdout


def test_a_detached_command_stays(box):
    box.do("exec", "-d", "--", "sh", "-c", "echo $$ >/run/service; exec sleep 600")
    box.sh("until [ -s /run/service ]; do sleep 0.1; done; kill $(cat /run/service)")
    assert "nope" in refusal(box.esq, "exec", "box", "-d", "--", "nope", status=127)


def test_a_throwaway_vm_keeps_and_shares_nothing(esq):
    (esq.cwd / "private").touch()
    esq.run(*THROWAWAY, "--", "touch", "/workspace/left")
    result = esq.run(*THROWAWAY, "--", "sh", "-c", "ls -A /workspace /mnt; ls /sys/class/net")
    assert result.stdout.split() == ["/mnt:", "/workspace:", "lo"]


def test_a_warm_start_on_several_threads_leaves_nothing_running(esq):
    """The snapshot holds a process that rehearses a command. It must end by itself."""
    version = json.loads(esq.run("doctor", "--json", check=False).stdout)["qemu"]["version"]
    if tuple(map(int, version.split(".")[:2])) < (8, 1):
        pytest.skip("before QEMU 8.1, a boot on several threads can panic: use make test-qemu10")
    programs = "for p in /proc/[0-9]*; do [ ! -e $p/exe ] || cat $p/comm; done 2>/dev/null"
    box = Box.create(esq, "multi", "--accel", "tcg-multi")
    wait_until(lambda: len(box.sh(programs).split()) == 2, "the agent and the shell to be alone")
