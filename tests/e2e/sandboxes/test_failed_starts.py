"""What a revert or a start that fails leaves as it was."""

import json
import subprocess

import pytest

from images import refusal, use_own_cache
from sandboxes import Box, qemu_wrapper


def test_a_revert_that_fails_leaves_commands_running(esq):
    box = Box.create(esq, "box", "--mount-rw", ".")
    box.do("checkpoint", "one")
    script = 'echo ready; while read -r line; do echo "$line" | tee note; done'
    running = esq.start("exec", "box", "--", "sh", "-c", script, stdin=subprocess.PIPE)
    assert running.stdout.readline() == "ready\n"

    for name in ("mounts", "state"):
        path = box.home / "checkpoints/one" / name
        whole = path.read_bytes()
        path.write_bytes(whole[: len(whole) // 2])
        assert "cannot load" in refusal(esq, "revert", "box", "one")
        path.write_bytes(whole)
        print(name, file=running.stdin, flush=True)
        assert running.stdout.readline() == f"{name}\n"

    box.do("revert", "one")
    assert running.wait(120) == 125
    assert "reverted to the checkpoint 'one'" in running.stderr.read()


@pytest.mark.slow
def test_a_passing_failure_leaves_the_warm_snapshot(esq, tmp_path):
    def snapshots():
        records = cache.glob("snapshots/*/snapshot.json")
        return {path: (path.stat().st_mtime_ns, json.loads(path.read_text())) for path in records}

    cache = use_own_cache(esq)
    failures = tmp_path / "failures"
    failures.mkdir()
    line = f"""case "$*" in *-nodefaults*) rmdir '{failures}'/once 2>/dev/null && exit 1
        [ -e '{failures}'/always ] && exit 1;; esac; exec "$qemu" "$@" """
    esq.env["ESQ_QEMU"] = str(qemu_wrapper(esq, tmp_path / "qemu", line))
    esq.env["ESQ_CONFINE"] = "off"  # The wrapper removes a folder.
    command = ("exec", "--image", "alpine", "--memory", 256, "--", "echo", "fine")
    esq.run(*command)
    before = snapshots()
    assert len(before) == 2

    (failures / "once").mkdir()
    assert esq.run(*command).stdout == "fine\n"
    assert not (failures / "once").exists() and snapshots() == before

    (failures / "always").mkdir()
    refusal(esq, *command, status=125)
    assert snapshots() == before
