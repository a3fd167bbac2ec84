"""What a release stored opens as before."""

import copy
import itertools
import json
import os
import re
import shutil
import socket
import subprocess

import pytest

from counting import count, start_counter
from images import listed, refusal, use_own_cache
from origins import PATIENCE, Origin
from releases import build_of
from reviewing import tree, write_files
from sandboxes import Box, kill_and_wait
from serving import Server
from stepping import STEPPER, Stepper
from support import wait_until

RELEASES = ["46976696a1aa", "a3c825d77a3d", "8e3b3645bdd1"]

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]
latest_only = pytest.mark.parametrize("released_binary", RELEASES[-1:], indirect=True)


def refusal_to_run_a_job(box):
    """As the gateway starts a command."""
    server = Server(box.esq, {"url": "http://localhost:1", "socket": box.home / "socket"})
    with server.websocket("/esq/v1/process", unix=True) as ws:
        ws.send(json.dumps({"type": "start", "action": "run", "argv": ["true"]}))
        return json.loads(ws.recv())["error"]


@pytest.fixture(scope="module", params=RELEASES)
def released_binary(request):
    return build_of(request.param) or pytest.skip("this is no clone that has the release's commit")


@pytest.fixture
def release(esq, released_binary):
    """The same user, before the upgrade."""
    earlier = copy.copy(esq)
    earlier.binary = released_binary
    use_own_cache(earlier, warm=True)
    return earlier


def test_a_sandbox_and_its_checkpoint(esq, release):
    (esq.cwd / "marker").write_text("host")
    (esq.home / "copied").mkdir()
    mounts = ("--mount-rw", f"project={esq.cwd}", "--mount-cow", f"copy={esq.home}/copied")
    old = Box.create(release, "box", *mounts, "--allow", "npm")
    old.sh("echo disk >/kept; echo unapplied >/mnt/copy/new")
    start_counter(old)
    assert count(old) == ["1", "host"]
    old.do("checkpoint", "one")
    old.do("stop")

    box = Box(esq, "box")
    box.do("start")
    assert box.sh("cat /kept").split() == ["disk"]
    assert "+unapplied" in box.do("diff").stdout
    box.do("revert", "one")
    assert count(box) == ["2", "host"]
    # These now run through the release's agent, which cannot say which pages are free.
    digest = box.sh("dd if=/dev/urandom bs=1M count=20 | tee /run/large | md5sum")
    box.do("checkpoint", "two")
    assert count(box) == ["3", "host"]
    box.do("revert", "two")
    assert box.sh("md5sum </run/large") == digest
    assert count(box) == ["3", "host"]
    esq.run("cp", "box:/kept", "fetched")
    assert (esq.cwd / "fetched").read_text() == "disk\n"
    box.do("stop")


@pytest.mark.parametrize("way", [("start",), ("revert", "one")])
def test_unapplied_changes_and_their_conflicts(esq, release, way):
    write_files(esq.cwd, dict.fromkeys(["edited", "both", "removed", "dir/moved"], "host\n"))
    old = Box.create(release, "box", "--mount-cow", ".")
    old.sh("for f in edited both new; do echo guest >>$f; done; rm removed; mv dir renamed")
    old.do("checkpoint", "one")
    old.do("stop")
    write_files(esq.cwd, {"both": "later\n"})

    box = Box(esq, "box")
    box.do(*way)
    assert re.findall("conflict: (.*)", box.do("apply", check=False).stderr) == ["both"]
    box.do("discard", "--", "both")
    box.do("apply")
    assert {name: text for name, (_, text) in tree(esq.cwd, True).items()} == {
        "both": b"later\n",
        "edited": b"host\nguest\n",
        "new": b"guest\n",
        "renamed/moved": b"host\n",
    }


def test_an_import_that_has_a_name_of_quicksands(esq, release):
    release.run("image", "export", "alpine", "base.tar")
    release.run("image", "import", "base.tar", "--name", "ubuntu")
    release.run("exec", "--image", "ubuntu", "--save", "saved", "--", "sh", "-c", "echo x >/kept")
    release.run("image", "export", "saved", "saved.tar")
    assert listed(esq) == listed(release)
    assert esq.run("exec", "--image", "saved", "--", "cat", "/kept").stdout == "x\n"
    esq.run("image", "rm", "saved", "ubuntu")
    esq.run("image", "import", "saved.tar")
    assert esq.run("exec", "--image", "saved", "--", "cat", "/kept").stdout == "x\n"


SECRET = "made-up-secret-1234"


def shared_files(state):
    """The groups of memory files and layers that are one file, below the checkpoints."""
    groups = {}
    for pattern in ("memory", "pages-*", "layer-*"):
        for path in state.glob(f"esq/sandboxes/*/checkpoints/*/{pattern}"):
            groups.setdefault(path.stat().st_ino, set()).add(path.relative_to(state))
    return sorted(map(sorted, groups.values()))


def stored_versions(box):
    records = box.home.glob("checkpoints/*/checkpoint.json")
    return {json.loads(path.read_text())["version"] for path in records}


@latest_only
def test_many_options_and_forks_in_a_state_folder_that_moved(
    esq, release, authority, service, free_port
):
    def check(box):
        files = "cat /mnt/docs/file /copy/file /copy/new file /mnt/project/build/own"
        assert box.sh(files).split() == ["docs", "copy", "unapplied", "plain", "own"]
        box.sh("test ! -e /mnt/project/.env; touch new; ! touch /mnt/docs/new")
        assert not (esq.cwd / "plain/new").exists() and not (esq.cwd / "project/build/own").exists()
        assert "+unapplied" in box.do("diff", "--mount", "copy").stdout
        assert box.sh("echo $(pwd) $(nproc)") == f"{esq.cwd}/plain 1\n"
        assert box.do("shell", "--", "-c", "id -un").stdout == "dev\n"
        assert box.sh("echo hello | busybox nc 127.0.0.1 81") == "HELLO\n"
        box.sh(f"curl -fsS --noproxy '' -H 'Authorization: stand-in' {origin.url}/{box.name}")
        assert origin.requests[-1].path == f"/{box.name}"
        assert origin.requests[-1].headers["authorization"] == SECRET
        assert "403" in box.sh("curl -sS https://denied.test/ 2>&1 || true")
        assert "allowed.test" in box_policy(box)
        memory_kib, disk_kib = box.sh("free -k | grep Mem; df -Pk / | tail -1").splitlines()
        assert 400 << 10 < int(memory_kib.split()[1]) < 512 << 10
        assert 7 << 20 < int(disk_kib.split()[1]) < 8 << 20

    def box_policy(box):
        server = Server(esq, {"url": "http://localhost:1", "socket": box.home / "socket"})
        return json.dumps(server.control("GET", "/proxy/api").json()["policy"])

    def greeting():
        with socket.create_connection(("127.0.0.1", port), PATIENCE) as connection:
            return connection.recv(100)

    write_files(esq.cwd, {f"{name}/file": f"{name}\n" for name in ("docs", "copy", "plain")})
    write_files(esq.cwd, {"plain/marker": "host", "project/.env": "hidden", "token": SECRET})
    port = free_port()
    with Origin(authority, "localhost") as origin:
        credential = {"header": "Authorization", "placeholder": "stand-in", "secretFile": "token"}
        policy = {"allow": [origin.rule(credential=credential)]}
        (esq.cwd / "policy.json").write_text(json.dumps(policy))
        options = """
            --mount-rw project --mount-ro docs --mount-cow copy:/copy --mount plain
            --hide .env --guest-only build --proxy-config policy.json --allow allowed.test
            --cpus 1 --memory 512 --disk-size 8G --max-processes 5 --boot-timeout 600
            --run-user dev --keep-running --no-git-config --no-write-config -e SET=once
        """.split()
        ports = ("--publish", f"{port}:80", "--guest-port", f"81:{service.port}")
        old = Box.create(release, "box", *options, *ports, "--upstream-ca", authority.file)
        old.sh("echo unapplied >/copy/new; cd /mnt/project; mkdir build; echo own >build/own")
        old.do("exec", "-d", "--", "busybox", "nc", "-lk", "-p", "80", "-e", "echo", "hi")
        wait_until(greeting, "the guest's server")
        start_counter(old)
        for number, tag in enumerate(("one", "two"), 1):
            assert count(old) == [str(number), "host"]
            old.do("checkpoint", tag)
        old.do("fork", "twin", "--from", "one")
        history = old.report("checkpoint", "--list")
        for name in ("box", "twin"):
            release.run("stop", name)
        shared = shared_files(esq.state)
        assert any(len({path.parts[2] for path in group}) == 2 for group in shared)

        state = esq.state.rename(esq.home / "moved")
        esq.env["XDG_STATE_HOME"] = str(state)
        box, twin = Box(esq, "box"), Box(esq, "twin")
        assert box.report("checkpoint", "--list") == history
        assert twin.report("inspect")["forkedFrom"] == "box"
        for sandbox, tag, number in ((box, "two", "3"), (twin, "one", "2")):
            sandbox.do("revert", tag)
            assert count(sandbox) == [number, "host"]
            check(sandbox)
        assert greeting() == b"hi\n"
        assert "jobs are not supported" in refusal(esq, "job", "ls", "box")
        assert "jobs are not supported" in refusal_to_run_a_job(box)
        assert "runs with no id" in box.do("exec", "-d", "--", "true").stderr
        assert box.report("checkpoint", "--list") == history
        assert shared_files(state) == shared

        box.do("stop")
        box.do("fork", "third", "--from", "one")
        assert count(Box(esq, "third")) == ["2", "host"]
        box.do("start")
        for sandbox in (Box(esq, "third"), box):
            check(sandbox)
    stored = (path for path in state.rglob("*.json") if path.is_file())
    assert not any(SECRET in path.read_text() for path in stored)


@latest_only
@pytest.mark.parametrize("options", [("--network", "full"), ("--display",), ("--arch", "arm64")])
def test_other_machines(esq, released_binary, options):
    release = copy.copy(esq)
    release.binary = released_binary
    old = Box.create(release, "box", *options)
    old.sh("echo memory >/run/file")
    old.do("checkpoint", "one")
    old.do("stop", "--force")
    box = Box(esq, "box")
    box.do("revert", "one")
    assert box.sh("cat /run/file") == "memory\n"


@latest_only
def test_an_owner_that_runs_through_the_upgrade(esq, release):
    (esq.cwd / "marker").write_text("host")
    start_counter(Box.create(release, "box", "--mount-rw", "."))
    box, twin = Box(esq, "box"), Box(esq, "twin")
    box.do("checkpoint", "one")
    assert count(box) == ["1", "host"]
    box.do("checkpoint", "two")
    box.do("revert", "one")
    box.do("fork", "twin", "--from", "two")
    assert box.tags() == ["one", "two"] and stored_versions(box) == {1}
    assert [count(box), count(twin)] == [["1", "host"], ["2", "host"]]

    box.do("revert", "--disk-only", "one")
    twin.do("stop")
    for sandbox in (box, twin):
        sandbox.do("revert", "two")
        assert count(sandbox) == ["2", "host"]


@latest_only
def test_damaged_checkpoints_hold_up_no_other(esq, release):
    old = Box.create(release, "box", "--mount-rw", ".")
    tags = ["no-record", "no-machine", "no-layer", "no-state", "bad-mounts", "whole"]
    for tag in tags:
        old.sh(f"echo {tag} | tee /run/file >/root/file")
        old.do("checkpoint", tag)
    old.do("stop")
    top = old.home / "checkpoints"
    (top / "no-record/checkpoint.json").write_text("{")
    record = top / "no-machine/checkpoint.json"
    record.write_text(json.dumps({**json.loads(record.read_text()), "machine": {"args": 1}}))
    max(top.glob("no-layer/layer-*")).unlink()
    (top / "no-state/state").unlink()
    os.truncate(top / "bad-mounts/mounts", 20)

    box = Box(esq, "box")
    box.do("revert", "whole")
    assert sorted(box.tags()) == sorted(tags)
    assert "checkpoint.json" in refusal(esq, "revert", "box", "no-record")
    assert "is missing" in refusal(esq, "revert", "box", "no-layer")
    for tag in ("no-machine", "no-state", "bad-mounts"):
        assert f"--disk-only box {tag}" in refusal(esq, "revert", "box", tag)
    assert box.sh("cat /run/file") == "whole\n"
    box.do("revert", "--disk-only", "no-machine")
    assert box.sh("cat /root/file") == "no-machine\n"
    box.do("checkpoint", *(f"--delete={tag}" for tag in tags))


@latest_only
def test_a_kill_at_each_step_of_the_migration(esq, release):
    (esq.cwd / "marker").write_text("host")
    old = Box.create(release, "box", "--mount-rw", ".", "--hide", "token")
    (esq.cwd / "token").touch()
    start_counter(old)
    for tag in ("one", "two"):
        count(old)
        old.do("checkpoint", tag)
    old.do("stop")
    stored = esq.state.rename(esq.home / "stored")

    box = Box(esq, "box")
    stepper = Stepper(esq.home / "stepper")
    preload = {"LD_PRELOAD": STEPPER, "ESQ_TEST_STEPPER": stepper.path}
    for step in itertools.count(1):
        subprocess.run(["cp", "-a", stored, esq.state], check=True)
        stepper.set(step)
        process = esq.start("revert", "box", "one", env=preload)
        wait_until(lambda p=process: stepper.held() or p.poll() is not None, "the step")
        held = stepper.held()
        assert held, process.stderr.read()
        kill_and_wait(held)
        process.communicate()
        assert box.tags() == ["one", "two"]
        for tag, number in (("two", "3"), ("one", "2")):
            box.do("revert", tag)
            assert count(box) == [number, "host"]
        assert box.sh("ls").split() == ["counts", "marker"]
        assert stored_versions(box) == {2}
        box.do("stop", "--force")
        shutil.rmtree(esq.state)

        # The command migrates, and then starts the owner.
        if held != process.pid:
            break
    assert step > 4
