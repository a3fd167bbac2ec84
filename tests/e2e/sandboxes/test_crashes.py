"""Damage at each step of a save, checkpoint, revert, fork and delete loses nothing earlier."""

import itertools
import json
import mmap
import shutil
import subprocess

import pytest

from images import leftovers
from ready import processes_of
from sandboxes import Box, kill_and_wait, qemus_of
from stepping import STEPPER
from support import wait_until

STEPS_LEFT, HELD = 0, 1
OPERATIONS = {
    "save": lambda place: ("save", "box", place / "save"),
    "checkpoint": lambda _: ("checkpoint", "box", "new"),
    "revert": lambda _: ("revert", "box", "earlier"),
    "fork": lambda _: ("fork", "box", "twin"),
    "delete": lambda _: ("checkpoint", "box", "--delete", "new"),
}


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
            # A layer that grows while qemu-img reads it looks damaged.
            self.esq.run("stop", "--force", "twin", check=False)
            wait_until(lambda: not processes_of(self.esq), "a fork that was starting to give up")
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
def test_damage_at_one_step(esq, small_disk, operation, damage, step):
    assert try_steps(esq, small_disk, operation, damage, [step]) == [step]


def test_a_host_disk_that_fills_under_the_guest_is_named(esq, small_disk):
    box = Box.create(esq, "box")
    box.sh("echo synced >/root/file; sync")
    small_disk.fill()
    write = ("dd", "if=/dev/urandom", "of=/root/big", "bs=1M", "count=2", "conv=fsync")
    assert "the host's disk is full" in box.do("exec", "--", *write, check=False).stderr
    small_disk.empty()
    box.do("stop")
    box.do("start")
    assert box.sh("cat /root/file") == "synced\n"


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("damage", ["owner", "qemu", "disk"])
@pytest.mark.parametrize("operation", OPERATIONS)
def test_damage_at_each_step(esq, small_disk, operation, damage):
    tried = try_steps(esq, small_disk, operation, damage, itertools.count(1))
    print(f"{operation} has {len(tried)} steps")
    assert len(tried) >= 3
    assert not leftovers(small_disk.outside)
