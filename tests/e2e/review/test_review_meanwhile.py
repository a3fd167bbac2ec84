"""What the guest writes while a discard or an apply is under way is not dropped."""

import re
import subprocess

import pytest

from reviewing import Workspace, write_files
from stepping import STEPPER, Stepper
from support import wait_until

# Takes the lock, and goes on once a task waits for it.
HOLD_STORE = (
    'exec 9<"$(echo /var/lib/esq/cow/*)"; flock 9; echo locked;'
    "until grep -q -e '-> FLOCK' /proc/locks; do sleep 0.05; done"
)


@pytest.fixture(scope="module")
def stepper(tmp_path_factory):
    return Stepper(tmp_path_factory.mktemp("stepper") / "state")


@pytest.fixture(scope="module")
def shared(module_esq, stepper):
    env = {"LD_PRELOAD": STEPPER, "ESQ_TEST_STEPPER": stepper.path}
    module_esq.run("create", "box", "--image", "alpine", "--mount-cow", ".", env=env)
    return Workspace(module_esq, "box")


@pytest.fixture
def box(shared):
    shared.reset({"a": "a\n", "d/b": "b\n"})
    return shared


def test_a_discard_leaves_what_its_patch_lacks(box, stepper):
    box.sh("echo kept >a; echo kept >d/b; echo kept >one; ln one two; ln one d/three")
    # The first step gives the patch its name.
    stepper.set(1)
    discard = box.esq.start("discard", "box")
    wait_until(stepper.held, "the patch")
    # No time tells this file from those in the patch.
    box.sh("echo later >>a; date -s 2001-01-01; echo later >d/new")
    stepper.set(0)
    said = discard.communicate()[1]
    assert sorted(re.findall("not discarded: (.*)", said)) == ["a", "d/new"]
    assert discard.returncode == 1 and box.names() == ["M a", "A d/new"]
    assert box.sh("cat a d/b d/new") == "kept\nlater\nb\nlater\n"
    box.run("discard")
    assert box.names() == []


@pytest.mark.parametrize("verb", ["discard", "apply"])
def test_a_file_that_is_opened_as_the_guest_drops_it_stays(box, stepper, verb):
    """The guest has looked for open files by the time that it waits for the lock on its store."""
    box.sh("echo first >d/b; echo first >a")
    stepper.set(1)
    command = box.esq.start(verb, "box")
    wait_until(stepper.held, "the host's copy")
    script = f"{HOLD_STORE}; exec >>d/b 9<&-; read over; echo later"
    writer = box.esq.start("exec", "box", "--", "sh", "-ec", script, stdin=subprocess.PIPE)
    assert writer.stdout.readline() == "locked\n"
    stepper.set(0)
    assert command.wait() == (verb == "discard")
    writer.communicate("over\n")
    assert box.sh("cat d/b") == "first\nlater\n" and box.names() == ["M d/b"]


def test_an_apply_leaves_what_is_written_as_the_guest_drops_its_copies(box, stepper):
    """The guest has compared its copies by the time that it waits for the lock on its store."""
    box.sh("echo first >a; echo first >one; ln one two")
    stepper.set(1)
    apply = box.esq.start("apply", "box")
    wait_until(stepper.held, "the journal")
    writer = box.esq.start("exec", "box", "--", "sh", "-ec", f"{HOLD_STORE}; echo later >>a")
    assert writer.stdout.readline() == "locked\n"
    stepper.set(0)
    assert writer.wait() == 0 and apply.wait() == 0
    assert box.sh("cat a; ls /var/lib/esq/cow/*/upper") == "first\nlater\na\n"
    box.run("apply")
    assert (box.top / "a").read_text() == "first\nlater\n"


def test_a_diff_works_again_once_no_program_is_in_a_directory_that_both_sides_moved(esq):
    box = Workspace(esq, "box")
    write_files(box.top, {"a/x": "1\n", "c/y": "2\n"})
    esq.run("create", "box", "--image", "alpine", "--mount-cow", ".")
    pid = box.sh("mv a b; cat b/x >/dev/null; cd b; sleep 1000 >/dev/null 2>&1 & echo $!").strip()
    for old, new in ("at", "ca", "tc"):
        (box.top / old).rename(box.top / new)
    result = box.run("diff", check=False)
    assert result.returncode == 0 or "end the programs that are in it" in result.stderr
    box.sh(f"kill {pid}; while test -e /proc/{pid}/cwd; do :; done")
    box.run("diff")
    box.run("apply", check=False)
    assert (box.top / "c/x").read_text() == "1\n"
    assert "2\n" in [path.read_text() for path in box.top.glob("*/y")]
