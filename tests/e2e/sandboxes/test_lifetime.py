"""Sandboxes that stop by themselves, and commands on several of them."""

import json
import os
import re
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from images import refusal
from sandboxes import Box, qemus_of
from support import REPOSITORY, wait_until


def running(esq, *options):
    return esq.run("ls", "-q", *options).stdout.split()


def wait_for_stop(box):
    """`esq inspect` asks the owner, and that must not count as use."""
    wait_until(lambda: box.report("inspect")["status"] == "stopped", "the sandbox to stop")


def outlives(box, seconds):
    """Only time can show that a limit has passed without effect."""
    time.sleep(seconds)
    return box.name in running(box.esq)


def test_each_limit_stops_a_sandbox(esq):
    for box in [Box.create(esq, limit, f"--{limit}", "0.5") for limit in ("ttl", "idle-timeout")]:
        wait_for_stop(box)
        assert f"its --{box.name} has run out" in box.do("logs").stdout


@pytest.mark.slow
def test_a_ttl_cuts_a_command_short_and_a_job_is_not_idle(esq):
    box = Box.create(esq, "box", "--ttl", "5s")
    assert box.report("inspect")["spec"]["lifetime"] == {"ttlMs": 5000}
    said = refusal(esq, "exec", "box", "--", "sh", "-c", "echo kept >/f; sleep 600", status=125)
    assert "its --ttl has run out" in said
    wait_for_stop(box)
    box.do("update", "--reset", "ttl", "--idle-timeout", "2")
    box.do("start")
    box.do("exec", "-d", "--", "sh", "-c", "sleep 6; cp /f /g")
    wait_for_stop(box)
    esq.run("cp", "box:/g", ".")
    assert (esq.cwd / "g").read_text() == "kept\n"


@pytest.mark.slow
def test_the_idle_time_counts_from_the_end_of_a_job(esq):
    box = Box.create(esq, "box", "--idle-timeout", "8")
    box.do("exec", "-d", "--", "sleep", "6")
    assert outlives(box, 12)
    wait_for_stop(box)


@pytest.mark.slow
def test_a_browser_shell_is_in_use_only_while_attached(esq):
    page = (REPOSITORY / "serve/web/static/assets/shell.js").read_text()
    script = re.search("const SCRIPT = '(.*)';", page)[1]
    box = Box.create(esq, "box", "--idle-timeout", "2")
    job = box.do("exec", "-dit", "--", "sh", "-c", script).stdout.strip()
    tab = esq.start("job", "attach", "box", job, stdin=subprocess.PIPE)
    assert outlives(box, 4)
    tab.kill()
    wait_for_stop(box)


@pytest.mark.slow
def test_a_guest_that_does_not_answer_is_not_idle(esq):
    box = Box.create(esq, "box", "--idle-timeout", "2", "--ttl", "8")
    (qemu,) = qemus_of(box.pid)
    os.kill(qemu, signal.SIGSTOP)
    wait_until(lambda: "has run out" in box.do("logs").stdout, "a limit")
    os.kill(qemu, signal.SIGCONT)
    assert "its --ttl has run out" in box.do("logs").stdout


@pytest.mark.slow
def test_a_sandbox_with_a_client_is_not_idle(esq, free_port):
    port = free_port()
    box = Box.create(esq, "box", "--idle-timeout", "3", "--publish", f"{port}:80")
    box.sh("sleep 5; (nc -lk -p 80 -e cat >/dev/null 2>&1 &); sleep 1")
    with socket.create_connection(("127.0.0.1", port)):
        assert outlives(box, 5)
        silent = esq.start("mcp", "box", stdin=subprocess.PIPE)
    assert outlives(box, 5)
    silent.stdin.close()
    wait_for_stop(box)


@pytest.mark.slow
def test_an_idle_server_ends_though_its_health_is_polled(esq, serve):
    server = serve("--idle-timeout", "2", "--mount-cow", ".")
    server.sh("sleep 3; echo work >file")

    def has_ended():
        esq.run("inspect", check=False)
        return server.process.poll() is not None

    wait_until(has_ended, "the server to end")
    assert server.process.returncode == 0 and "git apply" in server.log()


def test_ls_stop_and_rm_take_several(esq, serve):
    Box.create(esq, "a", "--label", "run=1").do("fork", "b", "--count", "2")
    esq.run("update", "b-2", "--label", "run=2")
    serve()
    assert f"{esq.cwd}" in esq.run("ls").stdout.partition("(server)")[2]
    assert len(json.loads(esq.run("ls", "--json", "--servers").stdout)) == 1
    assert len(json.loads(esq.run("ls", "--json").stdout)) == 3
    esq.run("stop", "--all")
    assert running(esq) == ["a", "b-1", "b-2"]
    assert "'absent'" in refusal(esq, "stop", "a", "absent", "Bad_Name", "b-1", "Bad")
    assert running(esq) == ["b-2"]
    esq.run("stop", "--label", "run")
    assert running(esq) == []
    assert "either" in refusal(esq, "rm", "-f", "a", "--label", "run", status=2)
    esq.run("rm", "-f", "--label", "none", env={"ESQ_SANDBOX": "b-2"})
    esq.run("rm", "-f", "--label", "run=1")
    assert running(esq, "-a") == ["b-2"]


@pytest.mark.parametrize("rounds", [1, pytest.param(12, marks=pytest.mark.slow)])
def test_racing_create_and_rm_all_succeed(esq, rounds):
    create, remove = ("create", "box", "--image", "alpine"), ("rm", "--force", "box")
    with ThreadPoolExecutor(4) as pool:
        for lines in [[create] * 3, [remove, create, remove, remove]] * rounds:
            list(pool.map(lambda line: esq.run(*line), lines))
            assert running(esq) == running(esq, "-a")
