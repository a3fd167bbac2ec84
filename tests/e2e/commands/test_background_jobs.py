"""What a command leaves running, by every way into a sandbox."""

import json
import signal
import subprocess
from contextlib import closing

import pytest

from codex_client import Codex
from mcp_client import receive, send_command
from sandboxes import Box
from serving import Server
from support import wait_until


@pytest.fixture(scope="module")
def box(module_esq):
    return Box.create(module_esq, "box")


@pytest.fixture(scope="module")
def server(box):
    return Server(box.esq, json.loads(box.do("serve", "--detach", "--port", 0).stdout))


def by_exec(server, script):
    Box(server.esq, "box").sh(script)


def by_http(server, script):
    server.sh(script)


def by_codex(server, script):
    with closing(Codex(server)) as codex:
        process = codex.start(script)
        assert codex.finish(process) == 0
        codex.call("process/terminate", processId=process)


def by_shell_prefix(server, script):
    settings = {"EXTERNAL_SANDBOX_API_URL": server.url, "EXTERNAL_SANDBOX_CWD": "/"}
    server.esq.run("shell-prefix", script, env=settings)


def by_mcp(server, script):
    with server.esq.start("mcp", "box", stdin=subprocess.PIPE) as process:
        send_command(process, 1, script)
        assert not receive(process)["result"]["isError"]


@pytest.mark.parametrize("run", [by_exec, by_http, by_codex, by_shell_prefix, by_mcp])
def test_a_job_outlives_its_command_and_may_go_on_writing(server, run):
    go, done = (f"/tmp/{name}-{run.__name__}" for name in ("go", "done"))
    job = f"cat {go}; head -c 200000 /dev/zero && echo >&2 && touch {done}"
    run(server, f"mkfifo {go}; nohup sh -c '{job}' &")
    server.wait_for_commands(0)
    server.sh(f"echo >{go}; until [ -e {done} ]; do sleep 0.02; done", timeoutMs=60_000)


def test_the_agent_closes_the_pipes_of_a_job_that_has_ended(server):
    count = "ls -l /proc/1/fd | grep -c pipe:"
    before = int(server.sh(count))
    job = server.sh("sleep 7101 & echo $!")
    server.sh(f"kill {job}")
    wait_until(lambda: int(server.sh(count)) <= before, "the job's pipes to be closed")


def test_an_interrupt_takes_the_jobs_with_it(box, server):
    process = box.esq.start("exec", "box", "--", "sh", "-c", "nohup sleep 7102 & echo up; wait")
    assert process.stdout.readline() == "up\n"
    wait_until(lambda: server.runs("sleep 7102"), "the job to start")
    process.send_signal(signal.SIGHUP)
    assert process.wait() == 129
    wait_until(lambda: not server.runs("sleep 7102"), "the job to die")
