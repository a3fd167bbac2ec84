"""Ready VMs for reverts, forks and `esq exec`: like fresh ones, and gone with what they serve."""

import json
import time
from pathlib import Path

import pytest

from ready import FACTS, await_ready, check_facts, processes_of, ready_for
from sandboxes import Box, children, is_running, kill_and_wait, qemus_of, started, stat_of
from support import wait_until

# Counts on, and leaves its mark on the host whenever it can.
COUNTER = "n=0; while :; do n=$((n + 1)); echo $n >/run/count; sleep 0.1; done"
PLANTER = "while :; do true >/mnt/private/planted; sleep 0.02; done"


def all_qemus(pid):
    return {qemu for owner in (pid, *children(pid)) for qemu in qemus_of(owner)}


class Looks:
    def __init__(self):
        self.lines, self.names, self.times = [], [], []

    def add(self, name, run):
        before = int(time.time())
        self.lines.append(run(FACTS))
        self.names.append(name)
        self.times.append(range(before - 1, int(time.time()) + 2))

    def check(self):
        check_facts(self.lines, self.names, self.times)


@pytest.mark.slow
def test_ready_reverts_and_forks_are_like_fresh_ones(esq):
    for name in ("project", "private", "later"):
        (esq.cwd / name).mkdir()
        (esq.cwd / name / "file").write_text(f"{name}\n")
    box = Box.create(esq, "box", "--mount-rw=project", "--mount-rw=private", "--allow=example.org")
    box.do("exec", "-d", "--", "sh", "-c", COUNTER)
    box.do("exec", "-d", "--", "sh", "-c", PLANTER)
    box.sh("cat file; echo kept >/root/file; until test -e /run/count; do sleep 0.1; done")
    box.do("checkpoint", "one")
    box.do("unmount", "private")
    box.do("mount", "later")
    (esq.cwd / "private/planted").unlink(missing_ok=True)
    assert ready_for(esq) == []
    looks = Looks()

    def look(sandbox):
        looks.add(sandbox.name, sandbox.sh)
        assert sandbox.sh("cat /root/file /mnt/*/file").split() == ["kept", "later", text]
        sandbox.sh("echo changed >/root/file; touch /tmp/mark /run/mark; sync")

    text = "project"
    box.do("revert", "one")
    box.do("fork", "fresh", "--from", "one")
    look(box)
    look(Box(esq, "fresh"))
    await_ready(esq, "a ", 2)
    assert ready_for(esq) == ["a fork of box from one", "a revert of box to one"]

    # The grants and the host's files are those of the moment at which it is taken.
    (esq.cwd / "project/file").write_text(f"{(text := 'edited')}\n")
    esq.run("network", "deny", "box", "example.org")
    waiting = all_qemus(box.pid)
    time.sleep(3)
    box.do("revert", "one")
    box.do("fork", "twin", "--from", "one")
    twin = Box(esq, "twin")
    assert {*qemus_of(twin.pid)} <= waiting and len({*qemus_of(box.pid)} & waiting) >= 1
    for sandbox in (box, twin):
        look(sandbox)
        assert "403" in sandbox.sh("wget -O- http://example.org 2>&1 || :")
    looks.check()
    assert not (esq.cwd / "private/planted").exists()

    # Its disk is a sandbox's like any other.
    for sandbox in (box, twin):
        sandbox.do("stop")
        sandbox.do("start")
        assert sandbox.sh("cat /root/file") == "changed\n"
        assert not list(sandbox.home.glob("ready-*"))
    assert twin.report("inspect")["forkedFrom"] == "box" and twin.tags() == ["one"]
    assert ready_for(esq) == []


def test_a_ready_vm_stands_still_and_goes_with_what_it_serves(esq):
    box = Box.create(esq, "box", "--keep-ready", "always")
    box.sh("echo first >/run/mark")
    box.do("checkpoint", "one")
    await_ready(esq, "a revert of box to one")
    spare = max(qemus_of(box.pid), key=started)

    def rests_for_a_second():
        used = cpu_ticks(spare)
        box.sh("sleep 1")
        return cpu_ticks(spare) == used

    # QEMU may still be busy just after the pause.
    wait_until(rests_for_a_second, "the ready VM to stand still", 10)

    # Another checkpoint under the same tag is another source.
    box.do("checkpoint", "--delete", "one")
    box.sh("echo second >/run/mark")
    box.do("checkpoint", "one")
    box.do("revert", "one")
    assert box.sh("cat /run/mark") == "second\n"

    # One that has died costs only its speed.
    box.do("fork", "twin", "--from", "one")
    esq.run("rm", "--force", "twin")
    await_ready(esq, "a ", 2)
    wait_until(lambda: len(all_qemus(box.pid)) == 3, "the old QEMU to end")
    kill_and_wait(*sorted(all_qemus(box.pid), key=started)[1:])
    box.sh("echo lost >/run/mark")
    box.do("revert", "one")
    box.do("fork", "twin", "--from", "one")
    assert box.sh("cat /run/mark") == Box(esq, "twin").sh("cat /run/mark") == "second\n"
    esq.run("rm", "--force", "twin")

    await_ready(esq, "a ", 2)
    qemus = all_qemus(box.pid)
    kill_and_wait(box.pid)
    wait_until(lambda: not processes_of(esq) and not any(map(is_running, qemus)), "all to end")
    assert ready_for(esq) == [] and not list(esq.state.glob("esq/ready/*"))


def cpu_ticks(pid):
    return sum(map(int, stat_of(pid)[11:13]))


@pytest.mark.slow
@pytest.mark.parametrize("option", ["--keep-ready=never", "--network=full"])
def test_some_sandboxes_keep_none(esq, option):
    box = Box.create(esq, "box", option)
    box.do("checkpoint", "one")
    box.do("revert", "one")
    box.do("fork", "twin", "--from", "one")
    box.sh("sleep 2")
    assert ready_for(esq) == [] and len(all_qemus(box.pid)) == 2


def test_exec_keeps_one_only_if_the_config_asks(esq):
    def run(script, *options, **more):
        return esq.run("exec", "--image=alpine", *options, "--", "sh", "-c", script, **more)

    looks = Looks()
    looks.add("esq", lambda script: run(script + "; touch /tmp/mark").stdout)
    assert not processes_of(esq)

    (esq.home / ".config/esq").mkdir(parents=True, exist_ok=True)
    with (esq.home / ".config/esq/config.toml").open("a") as config:
        config.write('keep_ready = "always"\n')
    try:
        run("true")
        for _ in range(2):
            await_ready(esq, "esq exec")
            looks.add(
                "esq", lambda script: took_ready(run(script + "; touch /tmp/mark", "--debug"))
            )
        looks.check()

        # It was made before this folder was granted, and gets this command's variables.
        (esq.cwd / "folder").mkdir()
        script = "cat >file; echo $GIVEN >&2; exit 3"
        options = ("--debug", "--mount-rw=folder", "--env=GIVEN")
        result = run(script, *options, input="in\n", env={"GIVEN": "given"}, check=False)
        took_ready(result)
        assert result.returncode == 3 and "given" in result.stderr.splitlines()
        assert (esq.cwd / "folder/file").read_text() == "in\n"

        # A client that is killed takes its VM along.
        await_ready(esq, "esq exec")
        [row] = json.loads(esq.run("ls", "--ready", "--json").stdout)
        client = esq.start("exec", "--image=alpine", "--", "sh", "-c", "echo up; sleep 1000")
        assert client.stdout.readline() == "up\n"
        client.kill()
        wait_until(lambda: not Path(row["path"]).exists(), "its VM to end")
    finally:
        kill_and_wait(*processes_of(esq))


def took_ready(result):
    assert "took a ready VM" in result.stderr
    return result.stdout


@pytest.mark.slow
def test_exec_tells_of_a_refusal_and_reads_a_secret_from_its_own_variables(esq):
    rule = {
        "origin": "https://example.com",
        "credential": {"header": "X-Key", "placeholder": "fake", "secretEnv": "KEY"},
    }
    (esq.cwd / "policy.json").write_text(json.dumps({"allow": [rule]}))
    options = ("--image=alpine", "--keep-ready=always", "--proxy-config=policy.json", "--debug")
    try:
        esq.run("exec", *options, "--", "true", env={"KEY": "first-made-up-secret"})
        await_ready(esq, "esq exec")
        words = ("exec", *options, "--", "wget", "-qO-", "http://example.org")
        result = esq.run(*words, env={"KEY": "second-made-up-secret"}, check=False)
        took_ready(result)
        assert "proxy: " in result.stderr and "example.org" in result.stderr
        await_ready(esq, "esq exec")
        result = esq.run(*words, check=False)
        assert result.returncode == 125 and "is missing or blank" in result.stderr
    finally:
        kill_and_wait(*processes_of(esq))


@pytest.mark.slow
def test_exec_leaves_four_at_most(esq):
    try:
        for number in range(5):
            (folder := esq.cwd / str(number)).mkdir()
            esq.run("exec", "--image=alpine", "--keep-ready=always", "--", "true", cwd=folder)
        await_ready(esq, "esq exec", 4)
        assert len(list(esq.state.glob("esq/ready/*"))) == 4
    finally:
        kill_and_wait(*processes_of(esq))


@pytest.mark.slow
def test_the_time_for_which_a_ready_vm_waits(esq, clock):
    def are_made():
        # Making one has a few short waits.
        clock.shared[0] += 10**7
        return len(ready_for(esq)) == 2

    began = clock.shared[0]
    try:
        esq.run("exec", "--image=alpine", "--keep-ready=always", "--", "true", env=clock.env)
        box = Box.create(esq, "box", "--keep-ready=always", env=clock.env)
        box.do("checkpoint", "one")
        wait_until(are_made, "both to be made")
        spent = (clock.shared[0] - began) // 10**9 + 1
        clock.advance(box.pid, 599 - spent)
        assert len(ready_for(esq)) == 2
        clock.advance(box.pid, spent + 2)
        wait_until(lambda: ready_for(esq) == [] and len(qemus_of(box.pid)) == 1, "both to end")
    finally:
        kill_and_wait(*processes_of(esq))


@pytest.mark.slow
@pytest.mark.follows("docs/ready-vms.md", "esq exec")
def test_the_manual(reader):
    try:
        reader.follow()
        await_ready(reader.esq, "esq exec")
        assert "esq exec" in reader.esq.run("ls", "--ready").stdout
    finally:
        kill_and_wait(*processes_of(reader.esq))
