"""Leaving `esq shell` stops a sandbox only if that command started it and nobody else uses it."""

import json
import subprocess
from contextlib import closing, contextmanager

import pytest

from sandboxes import Box
from serving import PATIENCE
from support import wait_until
from terminal import Terminal

WAIT = ("-c", "echo in; read line")


@pytest.fixture(scope="module")
def made(module_esq, tmp_path_factory):
    programs = tmp_path_factory.mktemp("programs")
    (programs / "claude").write_text("#!/bin/sh\necho in; read line\n")
    (programs / "claude").chmod(0o755)
    module_esq.env["PATH"] = f"{programs}:{module_esq.env['PATH']}"
    return Box.create(module_esq, "box", "--mount-rw", ".", "--preserve-paths")


@pytest.fixture
def box(made):
    made.do("stop", "--force")
    return made


def status(box):
    return box.report("inspect")["status"]


@contextmanager
def staying(box, *words, greeting=""):
    """From the command's first line of output, until its input ends."""
    process = box.esq.start(*words, stdin=subprocess.PIPE)
    process.stdin.write(greeting)
    process.stdin.flush()
    assert process.stdout.readline(), process.stderr.read()
    yield process
    process.communicate("\n", PATIENCE)


def shell(box, *flags):
    return staying(box, "shell", "box", *flags, "--", *WAIT)


def test_a_shell_leaves_running_what_it_did_not_start(box):
    box.do("start")
    box.do("shell", "--", "-c", "true")
    assert status(box) == "running"
    assert "did not start it" in box.do("shell", "--stop-on-exit", "--", "-c", "true").stderr


def test_users_that_have_gone_do_not_count(box):
    with shell(box):
        box.do("exec", "-d", "--", "true")
        with shell(box) as killed:
            killed.kill()
        wait_until(lambda: not box.sh("pgrep -f 'read lin[e]' | tail -n +2"), "its shell to end")
    assert status(box) == "stopped"


def test_a_closed_terminal_stops_it(box):
    with closing(Terminal(box.esq, "shell", "box", "--", *WAIT)) as terminal:
        terminal.expect("in")
    wait_until(lambda: status(box) == "stopped", "the sandbox to stop")


@pytest.mark.parametrize(
    "words",
    [
        ("shell", "box", "--", *WAIT),
        ("exec", "box", "--", "sh", *WAIT),
        ("mcp", "box"),
        ("connect", "claude", "box"),
    ],
    ids=lambda words: words[0],
)
def test_another_client_keeps_it_running(box, words):
    ping = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}) + "\n"
    with shell(box) as first:
        with staying(box, *words, greeting=ping * (words[0] == "mcp")):
            first.stdin.write("\n")
            first.stdin.flush()
            assert first.wait(PATIENCE) == 0 and status(box) == "running"
    assert status(box) == "running"


@pytest.mark.parametrize(
    "words",
    [
        ("exec", "-d", "--", "sh", "-c", "env -i setsid sleep 1000 & sleep 1000"),
        ("start",),
        ("serve", "--detach", "--port", 0),
        ("shell", "--keep-running", "--", "-c", "true"),
    ],
    ids=lambda words: words[0],
)
def test_so_does_what_a_client_left_behind(box, words):
    with shell(box):
        box.do(*words)
    assert status(box) == "running"
    box.do("stop", "--force")
    box.do("shell", "--", "-c", "true")
    assert status(box) == "stopped"


def test_a_shell_that_a_revert_cuts_off_leaves_it_running(box):
    with shell(box) as first:
        box.do("checkpoint", "idle")
        box.do("revert", "idle")
        assert first.wait(PATIENCE) != 0
    assert status(box) == "running"


def test_a_diff_under_way_keeps_it_running(esq):
    box = Box.create(esq, "box", "--mount-cow", ".")
    box.sh("seq 100000 >more-than-a-pipe-holds")
    box.do("stop")
    with shell(box) as first, staying(box, "diff", "box"):
        first.stdin.write("\n")
        first.stdin.flush()
        assert first.wait(PATIENCE) == 0 and status(box) == "running"
