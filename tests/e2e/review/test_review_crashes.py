"""What reaches the guest's disk before a crash, and what an apply then holds back."""

import json
import re

import pytest

from reviewing import Workspace, tree, write_files
from sandboxes import Box
from support import wait_until

FILES = dict.fromkeys(["rewritten", "edited", "open", "moved", "late", "gone/x"], "precious\n")
# Another file's fsync commits the journal, which then has the truncation but not the new text.
COMMIT = "dd if=/dev/null of=/commit conv=fsync 2>/dev/null"
# The agent's next sync stops at this FIFO. The name is taken while a sync is under way.
HOLD_SYNCS = "draft=$(echo /var/lib/esq/cow/*)/synced.new; until mkfifo $draft; do :; done"


@pytest.fixture
def box(esq):
    write_files(esq.cwd, FILES)
    esq.run("create", "box", "--image", "alpine", "--mount-cow", ".")
    return Workspace(esq, "box")


def contents(top):
    return {name: text.decode() for name, (_, text) in tree(top, True).items()}


def await_mark(path):
    """A script that waits for the mark of a sync that began after the path's last change."""
    marked, changed = "$(stat -c %y /var/lib/esq/cow/*/synced)", f"$(stat -c %z {path})"
    return f'until test "{marked}" \\> "{changed}"; do sleep 0.1; done; sync'


def finish(box, script):
    """Waits for a sync that began after the script had closed its last file."""
    box.sh(f"{script}; touch /finished")
    box.sh(await_mark("/finished"))


def test_a_commands_writes_reach_the_disk_by_themselves(esq):
    """The guest's kernel is told never to write them."""
    box = Box.create(esq, "box")
    box.sh("echo 0 >/proc/sys/vm/dirty_writeback_centisecs; echo written-$((6 * 7)) >/kept")
    layers = list((box.home / "disk").glob("*.qcow2"))
    wait_until(lambda: any(b"written-42" in path.read_bytes() for path in layers), "a sync")


@pytest.mark.parametrize("end", [Workspace.kill, lambda box: box.run("stop", "--force")])
def test_finished_work_is_applied_whole_after_a_crash(box, end):
    finish(box, "echo guest >rewritten; sed -i s/precious/edited/ edited; rm -r gone")
    end(box)
    assert box.run("apply").stderr.count("held back") == 0
    expected = {**FILES, "rewritten": "guest\n", "edited": "edited\n"}
    assert contents(box.top) == {name: expected[name] for name in FILES if name != "gone/x"}


@pytest.mark.slow
def test_a_write_during_a_sync_gets_a_later_mark(box):
    """The FIFO holds a sync just after it has taken the time for its mark."""
    box.sh(
        f"{HOLD_SYNCS}; ln $draft /fifo;"
        "until grep -qs wait_for_partner /proc/1/task/*/wchan; do sleep 0.1; done;"
        f"echo whole >edited; rm $draft; cat /fifo; {await_mark('edited')}"
    )


@pytest.mark.slow
def test_an_idle_guest_leaves_its_disk_alone(box):
    """No rest between two turns of the agent is as long as this."""
    written = "$(awk '{print $7}' /sys/block/vda/stat)"
    box.sh(f'echo new >late; until was={written}; sleep 12; test "$was" = {written}; do :; done')


def test_what_a_crash_may_have_cut_short_is_held_back(box):
    box.run("exec", "-d", "--", "sh", "-c", "exec >open; echo half; sleep 1000")
    finish(box, "until grep -q half open; do sleep 0.05; done; echo whole >edited")
    script = "echo new >late; echo new >rewritten; cp moved copy; rm -r moved gone"
    box.sh(f"{HOLD_SYNCS}; {script}; {COMMIT}")
    box.kill()

    held = ["copy", "gone/x", "late", "moved", "open", "rewritten"]
    applied = box.run("apply", "--force", "--held")
    assert re.findall("cut it short: (.*)", applied.stderr) == held
    assert contents(box.top) == {**FILES, "edited": "whole\n"}

    # A clean stop does not make them whole, nor does a new name. Writing one again does.
    box.sh("rm /var/lib/esq/cow/*/synced.new; echo again >rewritten; mv copy renamed")
    box.run("stop")
    changes = json.loads(box.run("diff", "--json").stdout)["changes"]
    assert [change["path"] for change in changes if not change.get("incomplete")] == ["rewritten"]
    box.run("apply", "--force", "--incomplete", "--", "open")
    assert (box.top / "open").read_text() == "half\n"
    assert "cut this short, in the patch too: gone/x, and more" in box.run("rm", "--force").stderr
