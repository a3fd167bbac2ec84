"""Commands that outlive their client, timeouts, and commands that wait their turn."""

import json
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from manual import text_of
from sandboxes import Box
from support import wait_until

MIB = 1 << 20


@pytest.fixture(scope="module")
def box(module_esq):
    return Box.create(module_esq, "box", "--max-processes", 2)


def start(box, script, *options):
    return box.do("exec", "-d", *options, "--", "sh", "-c", script).stdout.strip()


def job(box, verb, *words, **options):
    return box.esq.run("job", verb, box.name, *words, check=False, **options)


def listed(box, job_id):
    (found,) = json.loads(job(box, "ls", job_id, "--json").stdout)["jobs"]
    return found


def await_output(box, job_id, text):
    wait_until(lambda: text in job(box, "logs", job_id).stdout, f"the job to write {text}")


def sleepers(box, number):
    return box.sh(f"pgrep -f '^sleep {number}' | wc -l").strip()


def test_a_job_keeps_its_output_and_status(box):
    job_id = start(box, "cat; echo out; echo trouble >&2; exit 3")
    assert job(box, "wait", job_id).returncode == 3
    logs = job(box, "logs")
    assert (logs.stdout, logs.stderr, logs.returncode) == ("out\n", "trouble\n", 0)
    assert re.search(f"{job_id} +exit 3 .* sh -c 'cat; echo out", job(box, "ls").stdout)
    alone = box.esq.run("job", "wait", job_id, env={"ESQ_SANDBOX": "box"}, check=False)
    assert alone.returncode == 3
    assert job_id in box.esq.run("job", "ls", job_id, env={"ESQ_SANDBOX": "box"}).stdout
    assert job(box, "attach", job_id).returncode == 3

    missing = job(box, "wait", "0badf00d", "--json")
    assert missing.returncode == 125 and json.loads(missing.stdout)["code"] == "not_found"
    assert box.do("exec", "-d", "--", "nope", check=False).returncode == 127
    assert "nope" not in job(box, "ls").stdout


def test_a_cut_is_marked_but_an_attached_reader_loses_nothing(box):
    job_id = start(box, f"echo ready; read go; yes | head -c {5 * MIB}; echo last", "-i")
    whole = "ready\n" + "y\n" * (5 * MIB // 2) + "last\n"
    assert job(box, "attach", job_id, input="go\n").stdout == whole
    logs = job(box, "logs", job_id)
    assert 0.99 * MIB < len(logs.stdout) < 1.1 * MIB and whole.endswith(logs.stdout)
    assert logs.stderr == f"[esq: {len(whole) - len(logs.stdout)} bytes of output were not kept]\n"


def test_a_client_that_goes_leaves_the_job_and_its_input(box):
    job_id = start(box, "cat; echo ended", "-i")
    for number, how in enumerate((signal.SIGKILL, signal.SIGHUP, signal.SIGTERM)):
        with box.esq.start("job", "attach", "box", job_id, stdin=subprocess.PIPE) as client:
            print(number, file=client.stdin, flush=True)
            assert [client.stdout.readline() for _ in range(number + 1)][-1] == f"{number}\n"
            client.send_signal(how)
            assert client.wait() == -how
    assert job(box, "attach", job_id, input="3\n").stdout == "0\n1\n2\n3\nended\n"


def test_a_terminal_is_left_and_taken_up_again(box):
    job_id = box.do("exec", "-dt", "--", "sh").stdout.strip()
    with box.esq.start("job", "attach", "box", job_id, stdin=subprocess.PIPE) as client:
        print("kept=7; tty", file=client.stdin, flush=True)
        await_output(box, job_id, "/dev/pts/")
        print("\x10\x11", file=client.stdin, flush=True)
        assert client.wait() == 0
    assert job(box, "attach", job_id, input="exit $kept\n").returncode == 7


def test_closing_ones_terminal_leaves_the_job(box):
    job_id = start(box, "echo up; cat; echo ended", "-i")
    ours, theirs = os.openpty()
    with box.esq.start("job", "attach", "box", job_id, stdin=theirs) as client:
        assert client.stdout.readline() == "up\n"
        os.close(theirs)
        os.close(ours)
        assert client.wait() == 128 + signal.SIGHUP
    assert job(box, "attach", job_id, input="still\n").stdout == "up\nstill\nended\n"


def test_kill_ends_the_tree_and_guesses_no_job(box):
    script = "trap 'echo hup' HUP; (setsid sleep 7201 &); echo up; while :; do sleep 1; done"
    one = start(box, script)
    other = start(box, "sleep 7202")
    await_output(box, one, "up")
    assert "2 jobs are running" in job(box, "kill").stderr
    assert "no signal 'HOP'" in job(box, "kill", one, "-s", "HOP").stderr
    job(box, "kill", one, "-s", "sighup")
    await_output(box, one, "hup")
    assert json.loads(job(box, "kill", one, "--json").stdout)["signal"] == signal.SIGTERM
    assert sleepers(box, 7201) == "0" and listed(box, other)["running"]
    assert job(box, "kill").returncode == 0
    assert job(box, "wait", other).returncode == 128 + signal.SIGTERM


def test_a_timeout_lets_the_whole_tree_clean_up(box):
    script = """
        (setsid sleep 7203 &)
        ulimit -S -x unlimited
        (setsid sleep 7203 & wait) &
        sh -c 'trap "sleep 0.3; echo cleaned; exit" TERM; sleep 7203 & wait' &
        wait"""
    result = box.do("exec", "--json", "--timeout", 2, "--", "sh", "-c", script, check=False)
    report = json.loads(result.stdout)
    assert (result.returncode, report["timedOut"], report["exitCode"]) == (124, True, None)
    assert (report["stdout"], report["stderr"]) == ("cleaned\n", "")
    assert sleepers(box, 7203) == "0"

    result = box.do("exec", "--json", "--", "sh", "-c", "echo no >&2; exit 124", check=False)
    report = json.loads(result.stdout)
    assert (report["timedOut"], report["exitCode"], report["stderr"]) == (False, 124, "no\n")
    assert json.loads(box.do("exec", "--json", "--", "nope", check=False).stdout)["error"]


@pytest.mark.slow
def test_what_ignores_the_end_of_its_time_is_killed(box):
    job_id = start(box, "trap '' TERM; (setsid sleep 7204 &); sleep 7204", "--timeout", 1)
    assert job(box, "wait", job_id).returncode == 124
    assert listed(box, job_id)["signal"] == signal.SIGKILL
    assert listed(box, job_id)["durationMs"] >= 6000
    wait_until(lambda: sleepers(box, 7204) == "0", "the tree to end")


def test_commands_past_the_limit_wait_their_turn(box):
    script = "cat; mkdir /tmp/a 2>&- && d=a || { mkdir /tmp/b; d=b; }; sleep 0.05; rmdir /tmp/$d"

    def run(number):
        return box.do("exec", "--", "sh", "-ec", script, input=str(number)).stdout

    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(run, range(12))) == list(map(str, range(12)))


def test_jobs_survive_a_checkpoint_a_revert_and_a_fork(box):
    job_id = start(box, 'echo before; read word; echo "$word"', "-i")
    await_output(box, job_id, "before")
    with box.esq.start("job", "wait", "box", job_id) as waiter:
        box.do("checkpoint", "waiting")
        assert job(box, "attach", job_id, input="one\n").stdout == "before\none\n"
        assert waiter.wait() == 0
    later = start(box, "true")
    box.do("revert", "waiting")
    assert "there is no job" in job(box, "logs", later).stderr
    box.do("fork", "twin")
    for each in (box, Box(box.esq, "twin")):
        line = f"{each.name}\n"
        assert job(each, "attach", job_id, input=line).stdout == f"before\n{line}"


@pytest.mark.slow
def test_the_table_of_jobs_is_bounded(esq):
    box = Box.create(esq, "full")
    server = start(box, "echo served; exec sleep 7206")
    oldest = start(box, "echo first")
    for _ in range(17):
        job(box, "wait", start(box, f"head -c {MIB} /dev/zero"))
    assert "6 bytes of output were not kept" in job(box, "logs", oldest).stderr
    for _ in range(256 - 18):
        start(box, ":")
    assert job(box, "wait", oldest).returncode == 0
    job(box, "wait", start(box, ":"))
    assert "there is no job" in job(box, "wait", oldest).stderr
    job(box, "kill", server)
    assert job(box, "logs", server).stdout == "served\n"
    for _ in range(128):
        start(box, "exec sleep 7205")
    assert "128 jobs are running" in box.do("exec", "-d", "--", "true", check=False).stderr
    assert sleepers(box, 7205) == "128"


@pytest.mark.slow
def test_the_script_in_the_manual(esq):
    (script,) = re.findall(r"```python\n(.*?)```", text_of("docs/jobs.md"), re.S)
    path = f"{Path(esq.argv()[0]).parent}:{os.environ['PATH']}"
    output = subprocess.check_output(
        [sys.executable, "-c", script], env={**esq.env, "PATH": path}, cwd=esq.cwd, text=True
    )
    assert output == "exit 0: one\nexit 2: two\nexit 0: three\nexit 0: Linux\ntimed out: slow\n"
    assert "batch" not in esq.run("ls", "-a").stdout
