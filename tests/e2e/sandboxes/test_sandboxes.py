"""Named sandboxes, and the saves that they and other VMs write."""

import json
import os
import re
import shutil
import signal
import subprocess

import pytest

from images import leftovers, refusal, use_own_cache
from sandboxes import Box, kill_and_wait, qemus_of
from serving import Server
from support import wait_until
from terminal import pty_pair


def statuses(esq, *options):
    rows = json.loads(esq.run("ls", "--json", *options).stdout)
    return {row["name"]: row["status"] for row in rows}


def file_in(esq, save, path):
    return esq.run("exec", "--image", save, "--", "cat", path).stdout


def test_a_sandbox_keeps_its_disk_and_options(esq):
    (esq.cwd / "project").mkdir()
    created = esq.run("create", "box", "--image", "alpine", "--mount-rw", "project", "--json")
    assert json.loads(created.stdout) == {"vm": {"name": "box", "status": "running"}}
    box = Box(esq, "box")
    assert box.sh("echo unsynced >/root/file; hostname; pwd") == "box\n/mnt/project\n"
    service = "trap 'echo told >/root/end; exit' TERM; touch /run/up; while :; do sleep 0.1; done"
    box.do("exec", "-d", "--", "sh", "-c", service)
    box.sh("until [ -e /run/up ]; do sleep 0.1; done")

    box.do("stop")
    box.do("stop")
    assert (statuses(esq), statuses(esq, "-a")) == ({}, {"box": "stopped"})
    assert "esq start box" in refusal(esq, "exec", "box", "--", "true", status=125)

    starts = [esq.start("start", "box", cwd="/") for _ in range(3)]
    assert [start.wait() for start in starts] == [0, 0, 0]
    assert box.sh("cat /root/file /root/end; pwd") == "unsynced\ntold\n/mnt/project\n"
    assert esq.run("exec", "--", "hostname", env={"ESQ_SANDBOX": "box"}).stdout == "box\n"
    assert "box" in esq.run("ls").stdout and "--mount-rw=project" in box.do("inspect").stdout

    box.do("stop")
    shutil.rmtree(esq.cwd)
    esq.cwd.mkdir()
    assert "project" in refusal(esq, "start", "box")


@pytest.mark.parametrize("victim", ["owner", "qemu"])
def test_a_crash_keeps_what_was_synced(esq, victim):
    box = Box.create(esq, "box")
    box.sh("echo synced >/root/file; sync; echo '<2>last words' >/dev/kmsg")
    wait_until(lambda: re.search("console: .*last words", box.do("logs").stdout), "the console")
    follower = esq.start("logs", "--follow", "box")
    kill_and_wait(*([box.pid] if victim == "owner" else qemus_of(box.pid)))
    log = follower.stdout.read()
    assert "last words" in log and ("signal 9" in log) == (victim == "qemu")
    box.do("start")
    assert box.sh("cat /root/file") == "synced\n"


def test_sbxs_force_start_starts_a_sandbox_that_crashed(esq):
    box = Box.create(esq, "box")
    kill_and_wait(box.pid)
    assert box.do("shell", "--force-start", "--", "-c", "hostname").stdout == "box\n"


def test_a_file_system_that_has_met_errors_still_starts(esq):
    box = Box.create(esq, "box")
    box.sh("echo kept >/root/file; sync; echo test >/sys/fs/ext4/vda/trigger_fs_error")
    box.do("stop")
    box.do("start")
    assert box.sh("cat /root/file /sys/fs/ext4/vda/errors_count") == "kept\n1\n"


def test_a_stop_that_cannot_close_the_disk_says_so(esq):
    box = Box.create(esq, "box")
    box.sh("mount -o remount,errors=remount-ro /; echo test >/sys/fs/ext4/vda/trigger_fs_error")
    assert "cannot freeze the disk" in box.do("stop").stderr
    assert box.do("stop").stderr == ""


def test_a_low_soft_limit_of_open_files_does_not_limit_commands(esq):
    create = esq.argv("create", "box", "--image", "alpine")
    script = 'ulimit -Sn 64; exec "$@"'
    subprocess.run(["sh", "-ec", script, "sh", *create], env=esq.env, cwd=esq.cwd, check=True)
    command = ("exec", "box", "--", "sh", "-c", "echo up; cat")
    running = [esq.start(*command, stdin=subprocess.PIPE) for _ in range(12)]
    assert [process.stdout.readline() for process in running] == ["up\n"] * 12


def test_ps_shows_a_background_owner_as_esq(esq):
    with open(f"/proc/{Box.create(esq, 'box').pid}/comm") as name:
        assert name.read() == "esq\n"


def test_a_sandbox_outlives_its_terminal(esq):
    script = ["setsid", "--ctty", "--wait", "sh", "-c", '"$@" && kill -HUP 0', "sh"]
    create = esq.argv("create", "box", "--image", "alpine")
    with pty_pair() as (_, theirs):
        subprocess.run([*script, *create], env=esq.env, cwd=esq.cwd, stdin=theirs, stdout=theirs)
    assert Box(esq, "box").sh("echo alive") == "alive\n"


def answer(esq, text, *args):
    with pty_pair() as (ours, theirs):
        os.write(ours, text)
        return esq.run(*args, stdin=theirs, check=False).returncode


def test_removal_needs_a_yes(esq):
    name = esq.run("create", "--image", "alpine").stdout.strip()
    qemus = qemus_of(Box(esq, name).pid)
    assert "--force" in refusal(esq, "rm", name, status=2)
    assert "--force" in refusal(esq, "recreate", name, status=2)
    assert answer(esq, b"n\n", "rm", name) == 2
    assert statuses(esq) == {name: "running"}
    assert answer(esq, b"yes\n", "remove", name) == 0
    assert not list(esq.state.glob("esq/sandboxes/*"))
    wait_until(lambda: not any(os.path.exists(f"/proc/{pid}/exe") for pid in qemus), "QEMU's end")
    esq.run("rm", name)


def test_recreate_keeps_the_options_and_a_mistake_loses_nothing(esq, free_port):
    port = free_port()
    box = Box.create(esq, "box", "--max-processes", 3, "--publish", f"{port}:80")
    box.sh("touch /root/old")
    for mistake in (("--image", "missing"), ("--mount-ro", "missing"), ("--cpus", "many")):
        assert mistake[1] in refusal(esq, "recreate", "box", "--force", *mistake)
    assert "esq update" in box.do("create", "--max-processes", 5).stderr
    assert box.sh("ls /root") == "old\n"

    box.do("recreate", "--force", "--max-processes", 5)
    assert box.sh("ls /root") == ""
    options = {"--image=alpine", f"--publish={port}:80", "--max-processes=5"}
    assert set(box.report("inspect")["options"]) == options


@pytest.mark.parametrize("name", ["Box", "-", "a_b", "../up", "a" * 64, ""])
def test_a_bad_name_is_refused(esq, name):
    assert "cannot name a sandbox" in refusal(esq, "create", "--", name, status=2)


def test_a_failed_creation_leaves_no_sandbox(esq):
    assert "--disk-size" in refusal(esq, "create", "box", "--image", "alpine", "--disk-size", 10)
    assert not list(esq.state.glob("esq/sandboxes/*"))


def test_a_format_from_the_future_is_refused_but_can_be_removed(esq):
    box = Box.create(esq, "box")
    box.do("stop")
    (box.home / "sandbox.json").write_text('{"version": 3}')
    assert "later esq" in refusal(esq, "start", "box")
    assert "later esq" in json.loads(esq.run("ls", "-a", "--json").stdout)[0]["problem"]
    assert "may have unapplied changes" in refusal(esq, "rm", "box", "--force")
    box.do("rm", "--force", "--discard")


def test_serving_a_sandbox_and_reaching_it_by_name(esq):
    box = Box.create(esq, "box")
    assert "--cpus is for a new VM" in refusal(esq, "serve", "box", "--cpus", 1, status=2)
    process = esq.start("serve", "box", "--port", 0)
    server = Server(esq, json.loads(process.stdout.readline()), process)
    assert server.sh("hostname") == "box\n"

    (esq.cwd / "file").write_text("copied\n")
    esq.run("cp", "file", "box:/root/file")
    box.do("mount", f"here={esq.cwd}")
    assert server.sh("cat /root/file /mnt/here/file") == "copied\ncopied\n"

    with server.websocket("/exec/ws") as client:
        client.send(json.dumps({"type": "start", "command": "sleep 600", "timeoutMs": 300_000}))
        client.recv()
        process.send_signal(signal.SIGTERM)
        assert process.wait(120) == 0
    with pytest.raises(ConnectionRefusedError):
        server.connect()
    assert box.sh("echo alive") == "alive\n"


@pytest.mark.slow
def test_saving_while_running_and_while_stopped(esq):
    box = Box.create(esq, "box")
    box.sh("dd if=/dev/urandom of=/root/junk bs=1M count=24; sync; rm /root/junk")
    box.sh("echo one >/root/file; seq 500000 >/root/text")
    running = esq.start("exec", "box", "--", "cat", stdin=subprocess.PIPE)
    plain, small = box.report("save", "plain"), box.report("save", "--compress", "small")
    assert plain["path"] == str(esq.cwd / ".quicksand/sandboxes/plain")
    assert small["bytes"] < plain["bytes"] / 2 and plain["bytes"] < 20 << 20
    assert running.communicate("still here") == ("still here", "")

    box.sh("echo two >>/root/file")
    box.do("stop")
    box.do("save", "plain")
    box.do("rm", "--force")
    assert file_in(esq, "small", "/root/file") == "one\n"
    assert file_in(esq, "plain", "/root/file") == "one\ntwo\n"
    assert not leftovers(esq.cwd)


@pytest.mark.slow
def test_saving_at_the_end_over_the_save_that_it_came_from(esq, serve):
    script = "echo exec >/root/file; exit 3"
    refusal(esq, "exec", "--image", "alpine", "-o", "work", "--", "sh", "-c", script, status=3)
    server = serve("--image", "work", "--save", "work", "--compress")
    server.sh("echo running >>/root/file")
    esq.run("save", "work")
    esq.run("fork", "twin")
    assert Box(esq, "twin").sh("cat /root/file") == "exec\nrunning\n"
    server.sh("echo end >>/root/file")
    esq.run("stop")
    assert file_in(esq, "work", "/root/file") == "exec\nrunning\nend\n"


def test_work_is_kept_beside_a_save_that_another_vm_runs_from(esq, serve):
    esq.run("exec", "--image", "alpine", "-o", "work", "--", "touch", "/root/file")
    serve("--image", "work")
    command = ("exec", "--image", "work", "-o", "work", "--", "sh", "-c", "echo new >/root/file")
    said = refusal(esq, *command, status=125)
    (spare,) = esq.cwd.glob(".quicksand/sandboxes/work-*")
    assert "in use" in said and str(spare) in said
    assert file_in(esq, spare, "/root/file") == "new\n"


def test_a_place_that_is_no_save_is_refused_before_any_work(esq):
    (esq.cwd / "precious").mkdir()
    (esq.cwd / "precious/file").touch()
    said = refusal(esq, "exec", "--save", "./precious", "--", "echo", "ran", status=125)
    assert "precious" in said and os.listdir(esq.cwd / "precious") == ["file"]
    (esq.cwd / "precious/manifest.json").touch()
    (esq.cwd / "precious/overlays").mkdir()
    said = refusal(esq, "exec", "--save", "./precious", "--", "echo", "ran", status=125)
    assert "would delete its file" in said and (esq.cwd / "precious/file").exists()


@pytest.mark.slow
def test_a_sandbox_needs_neither_the_cache_nor_its_save(esq):
    shared = esq.env["ESQ_CACHE_DIR"]
    cache = use_own_cache(esq, warm=True)
    esq.run("exec", "--image", "alpine", "-o", "start", "--", "sh", "-c", "echo saved >/root/file")
    box = Box.create(esq, "box", "--image", "start")
    box.sh("echo memory >/run/file")
    box.do("checkpoint", "one")
    esq.run("image", "rm", "start")
    esq.run("image", "gc", "--all")
    shutil.rmtree(cache)
    box.do("checkpoint", "two")
    box.do("stop")

    # Where QEMU is Quicksand's wheel, it would now be downloaded again.
    esq.env["ESQ_CACHE_DIR"] = shared
    for tag in ("one", "two"):
        box.do("revert", tag)
        assert box.sh("cat /root/file /run/file") == "saved\nmemory\n"
    box.do("stop")
    box.do("start")
    assert box.sh("cat /root/file") == "saved\n"


def test_a_stopped_sandbox_is_saved_with_its_own_cache(esq):
    (esq.cwd / "cache").symlink_to(esq.env["ESQ_CACHE_DIR"])
    box = Box.create(esq, "box", "--cache-dir", "cache")
    box.do("stop")
    box.do("save", esq.home / "saved", env={"ESQ_CACHE_DIR": esq.home / "other"}, cwd="/")
    assert not (esq.home / "other").exists()
