"""What a release stored opens as before."""

import copy
import re

import pytest

from counting import count, start_counter
from images import listed, use_own_cache
from releases import build_of
from reviewing import tree, write_files
from sandboxes import Box

RELEASES = ["46976696a1aa", "a3c825d77a3d", "8e3b3645bdd1"]

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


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
    # These now run through the release's agent.
    box.do("checkpoint", "two")
    assert count(box) == ["3", "host"]
    box.do("revert", "two")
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
