"""Conflicts go by content: the host's file against the version that the guest started from."""

import json
import os
import subprocess

import pytest

from reviewing import Workspace, write_files

FILES = {"f": "one\ntwo\n", "g": "g\n", "empty": "", "d/x": "dx\n", "d/y": "dy\n", "e/x": "ex\n"}
SWAP = "mv d swapped; mv e d; mv swapped e"
EDIT_AND_RESTORE = "cp -p f ../saved; echo other >f; cat ../saved >f"

# Steps that start with a colon are the host's. The last item is what is in conflict then.
STORIES = {
    "a stale write": ["cat f", ":echo host >>f", "echo stale >f", "f"],
    "a stale write in place": ["cat f", ":echo host >>f", "echo stale 1<>f", "f"],
    "a stale save by rename": ["cat f", ":echo host >>f", "echo stale >t; mv t f", "f"],
    "a stale removal": ["cat f", ":echo host >>f", "rm f", "f"],
    "a stale rename": ["cat f", ":echo host >>f", "mv f h", "f"],
    "a stale write after a replacement": ["cat f", ":sed -i s/one/1/ f", "echo stale >f", "f"],
    "a stale write after a removal": ["cat f", ":rm f", "echo stale >f", "f"],
    "the same with its directory": ["cat d/x", ":rm -r d", "mkdir d; echo x >d/x", "d/x"],
    "a stale write after a shortening": [
        "cat f",
        ":echo one >f",
        r"printf 'one\ntwo\n3\n' 1<>f",
        "f",
    ],
    "a stale write to what was empty": ["cat empty", ":echo host >empty", "echo x >empty", "empty"],
    "empty while nobody looked": ["true", ":touch n", "true", ":echo host >n", "rm n", ""],
    "a stale link": [":ln -s f l", "readlink l", ":ln -sfn g l", "ln -sfn d l", "l"],
    "a stale write by another name": [
        ":ln f h",
        "cat f; cat h",
        ":echo host >>f",
        "echo x >h",
        "h",
    ],
    "a fresh read": ["cat f", ":echo host >>f", "sed -i s/one/1/ f", ""],
    "an append": ["cat f", ":echo host >f", "echo guest >>f", ""],
    "a new mode": ["cat f", ":echo host >>f", "chmod +x f", ""],
    "a write with no read": ["ls -l", ":echo host >>f", "echo guest >f", ""],
    "a removal with no read": ["ls -lR", ":echo host >>d/x; echo z >d/z", "rm -r d", ""],
    "the host's mode before the change": ["cat f", ":chmod +x f", "echo guest >>f", ""],
    "the host's mode after the change": ["echo guest >f", ":chmod +x f", "f"],
    "a later edit": ["echo guest >f", ":echo host >>f", "sed -i s/guest/again/ f", "f"],
    "a later edit that hides its time": [
        "echo guest >f",
        r":cp -p f ../saved; printf 'one\nTWO\n' >f; touch -r ../saved f",
        "f",
    ],
    "the same edit on both sides": ["echo same >f; rm g", ":echo same >f; rm g", ""],
    "a touch": ["cat f", "echo guest >f; rm g", ":touch f g", ""],
    "restored after the change": ["echo guest >f", f":{EDIT_AND_RESTORE}", ""],
    "restored before the change": ["cat f", f":{EDIT_AND_RESTORE}", "echo guest >f", ""],
    "restored after a removal": ["rm -r d", ":cp -r d t; rm -r d; mv t d", ""],
    "restored after a rename": ["mv d n", ":cp -r d t; rm -r d; mv t d", ""],
    "made on both sides": [
        "echo guest >n; mkdir m; echo guest >m/x",
        ":echo h >n; cp -r d m",
        "m/x m/y n",
    ],
    "a file against a directory": ["echo guest >n", ":mkdir n", "n"],
    "a directory that became a file": ["echo guest >d/new", ":rm -r d; echo host >d", "d"],
    "a name that came and went": ["echo t >n", "rm n", ":echo host >n", "echo guest >>n", ""],
    "edits in a removed directory": ["rm -r d", ":echo host >>d/x; echo z >d/z", "d/x d/z"],
    "edits in a renamed directory": ["mv d n", ":echo host >>d/x; echo z >d/z", "d/x d/z"],
    "a file older than its removed directory": [
        "echo guest >d/x",
        ":echo host >>d/x",
        "rm -r d",
        "d/x",
    ],
    "the host swaps after the change": ["echo guest >d/x", f":{SWAP}; touch d/t; rm d/t", "d/x"],
    "the host swaps after the read": ["cat d/x", f":{SWAP}", "echo stale >d/x", "d/x"],
    "the host swaps before the read": ["cat d/x e/x", f":{SWAP}", "sed -i s/x/X/ d/x", ""],
    "a read of moved pages": [
        "cat d/x",
        ":mv d n",
        "cat n/x",
        ":echo host >>n/x",
        "echo stale >n/x",
        "n/x",
    ],
    "the guest swaps": [SWAP, ":echo host >>e/x", "e/x"],
    "the guest alone swaps": [SWAP, ""],
    "the guest's clock is ahead": ["date -s 2090-01-01; echo guest >f", ":echo host >>f", "f"],
    "the guest's clock is behind": [":echo host >>f", "date -s 2001-01-01; echo guest >>f", ""],
}


class Story:
    """One directory of the sandbox's mount, which no other test uses."""

    def __init__(self, box, name):
        self.box, self.name, self.top = box, name, box.top / name
        write_files(self.top, FILES)

    def play(self, *steps):
        for step in steps:
            if step.startswith(":"):
                subprocess.run(["sh", "-ec", step[1:]], cwd=self.top, check=True)
            else:
                self.box.sh(f'cd "{self.name}"; {step}')

    def conflicts(self, box=None):
        said = (box or self.box).run("diff", "--json", "--", self.name).stdout
        found = [change["path"] for change in json.loads(said)["changes"] if change.get("conflict")]
        return " ".join(os.path.relpath(path, self.name) for path in found)


@pytest.fixture(scope="module")
def box(module_esq):
    module_esq.run("create", "box", "--image", "alpine", "--mount-cow", "app=.")
    return Workspace(module_esq, "box")


@pytest.fixture
def story(box, request):
    return Story(box, request.node.originalname)


@pytest.mark.parametrize("name", STORIES)
def test_what_is_a_conflict(box, name):
    *steps, expected = STORIES[name]
    story = Story(box, name)
    story.play(*steps)
    assert story.conflicts() == expected
    assert box.run("apply", "--", name, check=False).returncode == bool(expected)
    box.run("discard", "--", name)


def test_an_apply_is_the_base_of_the_next_change(box, story):
    story.play("cat f; echo 1 >f; echo 1 >new")
    box.run("apply", "--", story.name)
    story.play("echo 2 >f; echo 2 >new; cat f new")
    box.run("apply", "--", story.name)
    story.play(":echo host >>f; echo host >>new", "echo 3 >f; echo 3 >new")
    assert story.conflicts() == "f new"


def test_the_guest_may_make_again_what_the_host_cleared_away(box, story):
    build = "mkdir -p dist; echo built | tee lock dist/out f"
    story.play("cat f", build)
    box.run("apply", "--", story.name)
    story.play(":rm -r lock dist f", build)
    assert story.conflicts() == "f"


def test_a_discard_and_a_fresh_read_end_a_conflict(box, story):
    story.play("cat f", ":echo host >>f", "mv f h")
    box.run("discard", "--", story.name)
    story.play("echo stale >f")
    assert story.conflicts() == "f"
    box.run("discard", "--", story.name)
    story.play("sed -i s/one/1/ f")
    box.run("apply", "--", story.name)
    assert (story.top / "f").read_text() == "1\ntwo\nhost\n"


def test_applying_part_of_a_removed_directory_keeps_the_other_bases(box, story):
    story.play("rm -r d", ":echo host >>d/y")
    box.run("apply", "--", f"{story.name}/d/x")
    story.play("mkdir d; echo again >d/x")
    assert story.conflicts() == "d/y"


def test_a_rename_that_took_other_files_removes_none(box, story):
    """A diff gives the renamed directory its own copy of what the host has at the time."""
    story.play("cat d/y; mv d n", f":{SWAP}")
    story.conflicts()
    story.play(f":{SWAP}")
    assert story.conflicts() == "d/x d/y"
    box.run("discard", "--", story.name)


def test_a_change_while_a_command_runs_has_its_base(box, story):
    script = "echo guest >f; until test -e go; do sleep 0.05; done; echo guest >g"
    command = box.esq.start("exec", "box", "-C", story.name, "--", "sh", "-ec", script)
    box.sh(f"until grep -q guest {story.name}/f; do sleep 0.05; done")
    story.play(":echo host >>f; touch go")
    assert command.wait() == 0 and story.conflicts() == "f"


def test_a_large_file_goes_by_its_inode(box, story):
    for name in ("edited", "left"):
        with (story.top / name).open("wb") as file:
            file.truncate(64 * 2**20 + 1)
    with (story.top / "largest").open("wb") as file:
        file.truncate(64 * 2**20)
    story.play("rm edited left largest", ":touch edited largest")
    assert story.conflicts() == "edited"
    box.run("discard", "--", story.name)


def test_the_bases_name_no_hidden_file(esq):
    write_files(esq.cwd, {"d/x": "x\n", "d/secret.pem": "s\n"})
    script = "mv d e; cd /var/lib/esq/cow/*; until grep -qs d/x shadows; do :; done; cat shadows"
    words = ("--image", "alpine", "--mount-cow", ".", "--hide", "*.pem", "--", "sh", "-ec", script)
    stored = esq.run("exec", *words, text=False).stdout
    assert b"d/x" in stored and b"secret" not in stored


def stop_and_start(box):
    box.run("stop")
    return lambda: box.run("start") and box


def kill_and_start(box):
    box.sh("sync")
    box.kill()
    return lambda: box.run("start") and box


def revert(box):
    box.run("checkpoint", "back")
    return lambda: box.run("revert", "back") and box


def revert_the_disk(box):
    box.run("checkpoint", "disk")
    return lambda: box.run("revert", "--disk-only", "disk") and box


def fork(box):
    box.run("checkpoint", "twin")
    return lambda: box.run("fork", "twin", "--from", "twin") and Workspace(box.esq, "twin")


@pytest.mark.parametrize("leave", [stop_and_start, kill_and_start, revert, revert_the_disk, fork])
def test_bases_and_reads_last(box, leave):
    story = Story(box, leave.__name__)
    story.play("cat f d/y; echo guest >g; rm -r e; echo guest >d/x")
    come_back = leave(box)
    story.play(":echo host >>f; echo host >>e/x; touch g d/y; cp d/x t; mv t d/x")
    story.box = come_back()
    story.play("echo stale >f; echo guest >d/y")
    assert story.conflicts() == "e/x f"
