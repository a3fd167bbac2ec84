"""Damage at each step of a save, checkpoint, revert, fork and delete loses nothing earlier."""

import errno
import itertools
import json
import mmap
import os
import shutil
import subprocess
import sys

import pytest

from images import in_own_mounts, leftovers
from sandboxes import Box, kill_and_wait, qemus_of
from support import BINARY, REPOSITORY, wait_until

STEPPER = REPOSITORY / "build/preload/stepper.so"
STEPS_LEFT, HELD = 0, 1
OPERATIONS = {
    "save": lambda place: ("save", "box", place / "save"),
    "checkpoint": lambda _: ("checkpoint", "box", "new"),
    "revert": lambda _: ("revert", "box", "earlier"),
    "fork": lambda _: ("fork", "box", "twin"),
    "delete": lambda _: ("checkpoint", "box", "--delete", "new"),
}


@pytest.fixture
def place(esq):
    """A small file system in memory, for the state and the saves."""
    mount = in_own_mounts('mount -t tmpfs -o size=900m none "$1"', esq.state)
    wait = [sys.executable, "-c", "print(flush=True); input()"]
    with subprocess.Popen([*mount, *wait], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        enter = esq.home / "enter"
        enter.write_text(
            f"#!/bin/sh\nexec nsenter --target {holder.pid} --user --mount "
            f'--preserve-credentials --wd="$PWD" "{BINARY}" "$@"\n'
        )
        enter.chmod(0o755)
        esq.binary = enter
        yield Place(esq.state, holder.pid)
        esq.run("rm", "--force", "box", "twin")
        holder.communicate(b"\n")


class Place:
    def __init__(self, inside, holder):
        self.inside = inside
        self.outside = type(inside)(f"/proc/{holder}/root{inside}")

    def fill(self):
        with (self.outside / "filler").open("wb") as filler:
            # In pieces, since the guest may take some of the room meanwhile.
            while (room := os.fstatvfs(filler.fileno())).f_bavail:
                piece = min(room.f_bavail * room.f_frsize, 8 << 20)
                try:
                    os.posix_fallocate(filler.fileno(), filler.seek(0, os.SEEK_END), piece)
                except OSError as error:
                    assert error.errno == errno.ENOSPC

    def empty(self):
        (self.outside / "filler").unlink(missing_ok=True)


def check_layers(place):
    seen = set()
    for layer in place.outside.rglob("*.qcow2"):
        inode = layer.stat().st_ino
        if ".esq-staging" in str(layer) or layer.parent.name == "image" or inode in seen:
            continue
        seen.add(inode)
        options = {"driver": "qcow2", "backing": None, "file": {"filename": str(layer)}}
        command = ["qemu-img", "check", "--force-share", f"json:{json.dumps(options)}"]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, f"{layer}: {result.stdout}{result.stderr}"


class Trial:
    def __init__(self, esq, place, operation):
        self.esq, self.place, self.operation = esq, place, operation
        path = esq.home / "stepper"
        path.write_bytes(bytes(8))
        with path.open("r+b") as file:
            self.shared = memoryview(mmap.mmap(file.fileno(), 8)).cast("i")
        self.preload = {"LD_PRELOAD": STEPPER, "ESQ_TEST_STEPPER": path}
        self.box = Box.create(esq, "box", env=self.preload)
        self.box.sh("echo earlier | tee /run/file >/root/file")
        self.box.do("checkpoint", "earlier")
        self.box.do("save", place.inside / "save")

    def run(self, step, damage):
        """False if the operation has fewer steps."""
        self.box.sh("echo synced >/root/file; sync")
        if self.operation == "delete":
            self.box.do("checkpoint", "new")
        owner = self.box.pid
        self.shared[STEPS_LEFT] = step
        process = self.esq.start(*OPERATIONS[self.operation](self.place.inside))
        wait_until(lambda: self.shared[HELD] or process.poll() is not None, "the step")
        held, self.shared[STEPS_LEFT] = self.shared[HELD], 0
        if held and damage == "owner":
            kill_and_wait(held)
        if held and damage == "qemu":
            kill_and_wait(*qemus_of(held), *qemus_of(owner))
        if held and damage == "disk":
            self.place.fill()
        self.shared[HELD] = 0
        _, said = process.communicate(timeout=300)
        assert process.returncode == 0 or (held and process.returncode == 1 and "esq: " in said)
        if damage == "disk" and process.returncode:
            assert "No space left" in said
        self.place.empty()
        self.check(succeeded=process.returncode == 0, kills=damage != "disk")
        return bool(held)

    def check(self, succeeded, kills):
        box = self.box
        if kills:
            box.do("stop", "--force")
            check_layers(self.place)
        box.do("start", env=self.preload)
        assert not leftovers(self.place.outside / "esq/sandboxes/box")
        allowed = {"synced\n"}
        if self.operation == "revert":
            allowed = {"earlier\n"} if succeeded else {"earlier\n", "synced\n"}
        assert box.sh("echo 3 >/proc/sys/vm/drop_caches; cat /root/file") in allowed

        for tag in box.tags():
            if tag != "earlier":
                box.do("revert", tag)
                assert box.sh("cat /root/file") == "synced\n"
                box.do("checkpoint", "--delete", tag)
        box.do("revert", "earlier")
        assert box.sh("cat /run/file /root/file") == "earlier\nearlier\n"
        if not kills:
            check_layers(self.place)
        if self.operation == "fork":
            self.check_fork(succeeded)
        if self.operation == "save":
            assert self.saved() in ({"synced\n"} if succeeded else {"earlier\n", "synced\n"})

    def check_fork(self, succeeded):
        twin = Box(self.esq, "twin")
        if succeeded or (self.place.outside / "esq/sandboxes/twin/sandbox.json").exists():
            twin.do("start")
            assert twin.sh("cat /root/file") == "synced\n"
            twin.do("rm", "--force")

    def saved(self):
        save = self.place.inside / "save"
        return self.esq.run("exec", "--image", save, "--", "cat", "/root/file").stdout


def try_steps(esq, place, operation, damage, steps):
    if not shutil.which("qemu-img"):
        pytest.skip("there is no qemu-img to check the layers with")
    trial = Trial(esq, place, operation)
    tried = list(itertools.takewhile(lambda step: trial.run(step, damage), steps))
    assert operation == "save" or trial.saved() == "earlier\n"
    return tried


@pytest.mark.parametrize(
    ("operation", "damage", "step"),
    [("checkpoint", "owner", 7), ("save", "disk", 8), ("revert", "qemu", 4)],
)
def test_damage_at_one_step(esq, place, operation, damage, step):
    assert try_steps(esq, place, operation, damage, [step]) == [step]


def test_a_host_disk_that_fills_under_the_guest_is_named(esq, place):
    box = Box.create(esq, "box")
    box.sh("echo synced >/root/file; sync")
    place.fill()
    write = ("dd", "if=/dev/urandom", "of=/root/big", "bs=1M", "count=2", "conv=fsync")
    assert "the host's disk is full" in box.do("exec", "--", *write, check=False).stderr
    place.empty()
    box.do("stop")
    box.do("start")
    assert box.sh("cat /root/file") == "synced\n"


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("damage", ["owner", "qemu", "disk"])
@pytest.mark.parametrize("operation", OPERATIONS)
def test_damage_at_each_step(esq, place, operation, damage):
    tried = try_steps(esq, place, operation, damage, itertools.count(1))
    print(f"{operation} has {len(tried)} steps")
    assert len(tried) >= 3
    assert not leftovers(place.outside)
