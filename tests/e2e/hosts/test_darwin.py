"""Ways in which macOS differs, imitated. esq copes with each, and release 8e3b364 did not."""

import os
import random
import socket
import subprocess
from pathlib import Path
from select import select

import pytest

from images import refusal, use_own_cache
from puppets import PRELOADS
from releases import build_of
from sandboxes import Box
from support import BINARY

DARWIN_ESQ = BINARY if BINARY.parent.name == "darwin" else BINARY.parent / "darwin/esq"
DATA = random.Random(1).randbytes(1 << 20)
PATIENCE = 60
# Each check that passes takes a small part of this, which the release then spends hanging.
RELEASE_PATIENCE = 8


def create(esq):
    esq.env["ESQ_TEST_FOLDING"] = str(esq.cwd)
    (esq.cwd / "secrets").write_text("host")
    return Box.create(esq, "box", "--mount-rw", ".", "--hide", "secrets", "--proxy")


def output_follows_the_end_of_input(box, seconds):
    script = "cat >/tmp/in; sleep 0.1; cat /tmp/in"
    result = box.do("exec", "--", "sh", "-c", script, input=DATA, text=False, timeout=seconds)
    assert result.stdout == DATA


def a_copy_goes_in_and_out(box, seconds):
    (box.esq.cwd / "in").write_bytes(DATA)
    box.esq.run("cp", "in", "box:/tmp/copy", timeout=seconds)
    box.esq.run("cp", "box:/tmp/copy", "out", timeout=seconds)
    assert (box.esq.cwd / "out").read_bytes() == DATA


def a_named_pipe_ends(box, seconds):
    os.mkfifo(fifo := box.esq.home / "fifo")
    with subprocess.Popen(["sh", "-c", 'echo piped >"$0"', fifo]), open(fifo) as reader:
        assert box.do("exec", "--", "cat", stdin=reader, timeout=seconds).stdout == "piped\n"


def a_reader_that_leaves_ends_the_command(box, seconds):
    process = box.esq.start("exec", "box", "--", "yes")
    assert process.stdout.readline() == "y\n"
    process.stdout.close()
    assert process.wait(seconds) == 141


def a_follower_ends_with_its_reader(box, seconds):
    box.sh("wget -q http://denied.invalid/ || :")
    process = box.esq.start("network", "log", "box", "--follow")
    assert process.stdout.readline()
    process.stdout.close()
    assert process.wait(seconds) == 0


def a_full_socket_holds_back_no_other_stream(box, seconds):
    """Node gives its children sockets for pipes."""
    unread, stdout = socket.socketpair()
    with unread, stdout:
        script = "yes & sleep 0.5; echo later >&2; wait"
        process = box.esq.start("exec", "box", "--", "sh", "-c", script, stdout=stdout)
        assert select([process.stderr], [], [], seconds)[0]
        assert process.stderr.readline() == "later\n"


def no_spelling_reaches_a_hidden_name(box, seconds):
    script = "echo shown >plains; cat plain\u017f \u017fecrets 2>/dev/null || :"
    assert box.do("exec", "--", "sh", "-c", script, timeout=seconds).stdout == "shown\n"


def a_copy_loses_no_file_to_another_spelling(box, seconds):
    box.sh(
        "mkdir -p /tmp/two /tmp/one; cd /tmp; echo a >two/Name; echo b >two/name; touch one/NAME"
    )
    for _ in range(2):
        box.esq.run("cp", "box:/tmp/one", ".", timeout=seconds)
    assert "another name" in refusal(box.esq, "cp", "box:/tmp/two", ".", timeout=seconds)
    assert len(os.listdir(box.esq.cwd / "two")) == 1


# Each check, and the trait under which the release fails it.
CHECKS = {
    output_follows_the_end_of_input: "poll",
    a_named_pipe_ends: "poll",
    a_follower_ends_with_its_reader: "poll",
    a_reader_that_leaves_ends_the_command: "shutdown",
    a_full_socket_holds_back_no_other_stream: "dontwait",
    no_spelling_reaches_a_hidden_name: "folding",
    a_copy_loses_no_file_to_another_spelling: "folding",
}


@pytest.fixture(scope="module")
def box(module_esq):
    module_esq.binary = DARWIN_ESQ
    return create(module_esq)


@pytest.mark.parametrize("check", [*CHECKS, a_copy_goes_in_and_out])
def test_today(box, check):
    check(box, PATIENCE)


def test_a_checkpoint_without_access_to_qemus_memory(box):
    box.sh("echo before >/dev/shm/note")
    box.do("checkpoint", "one")
    box.sh("echo after >/dev/shm/note")
    box.do("revert", "one")
    assert box.sh("cat /dev/shm/note") == "before\n"


def boot_afresh(esq, seconds):
    cache = Path(esq.env["ESQ_CACHE_DIR"])
    assert esq.run("exec", "--image", "alpine", "--", "uname", timeout=seconds).stdout == "Linux\n"
    stored = [path.stat().st_blocks for path in cache.glob("snapshots/*/memory")]
    assert stored and all(stored)


@pytest.mark.slow
def test_a_warm_snapshot_has_the_pages_that_were_not_written_back(esq):
    use_own_cache(esq)
    esq.binary = DARWIN_ESQ
    boot_afresh(esq, None)


@pytest.fixture
def release(esq):
    esq.binary = build_of("8e3b3645bdd1") or pytest.skip("this clone lacks the release's commit")
    return esq


def imitate(esq, trait):
    library = "folding.so" if trait == "folding" else "darwin.so"
    esq.env.update(LD_PRELOAD=str(PRELOADS / library), ESQ_TEST_DARWIN=trait)


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_the_release_passes_where_nothing_is_imitated(release):
    use_own_cache(release, warm=True)
    box = create(release)
    for check, trait in CHECKS.items():
        if trait != "folding":
            check(box, PATIENCE)


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("check", CHECKS)
def test_the_release_fails(release, check):
    use_own_cache(release, warm=True)
    imitate(release, CHECKS[check])
    box = create(release)
    with pytest.raises((AssertionError, subprocess.TimeoutExpired)):
        check(box, RELEASE_PATIENCE)


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_the_release_loses_pages(release):
    use_own_cache(release)
    imitate(release, "holes")
    with pytest.raises((AssertionError, subprocess.TimeoutExpired)):
        boot_afresh(release, PATIENCE)
