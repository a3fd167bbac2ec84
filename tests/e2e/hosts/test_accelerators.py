"""A QEMU that stops its VM, and hardware that cannot run a guest. Nothing here uses KVM."""

import json
import os
from pathlib import Path

import pytest

from images import refusal, use_own_cache
from proxying import BUILD
from puppets import next_call
from sandboxes import Box, kill_and_wait, qemu_wrapper, qemus_of


@pytest.fixture
def hopeful(esq):
    """An esq that believes in HVF, which QEMU then refuses. Its `auto` opens no device."""
    esq.binary = BUILD / "tests/tools/hopeful_esq"
    esq.env["ESQ_ACCEL"] = "auto"
    return esq


def accelerator_check(esq):
    checks = json.loads(esq.run("doctor", "--json").stdout)["checks"]
    return next(check for check in checks if check["name"] == "accelerator")


def test_auto_falls_back_to_emulation_and_says_so_once(hopeful):
    esq = hopeful
    esq.run("exec", "--accel", "tcg", "--", "true")
    use_own_cache(esq, warm=True)
    assert accelerator_check(esq)["detail"] == "hvf"
    assert "invalid accelerator" in refusal(esq, "exec", "--accel", "hvf", "--", "true", status=125)

    said = esq.run("create", "box").stderr
    assert said.count("runs under emulation") == 1
    assert "hvf failed" in said and "invalid accelerator" in said
    assert Box(esq, "box").report("inspect")["accelerator"] == "tcg"
    again = esq.run("exec", "--fresh", "--", "echo", "hello")
    assert (again.stdout, again.stderr) == ("hello\n", "")
    check = accelerator_check(esq)
    assert check["status"] == "warning" and ", since hvf failed" in check["detail"]

    # As if the host had restarted.
    (note,) = Path(esq.env["ESQ_CACHE_DIR"]).glob("qemu/*.failed")
    os.utime(note, (1, 1))
    assert "runs under emulation" in esq.run("exec", "--fresh", "--", "true").stderr


def test_a_boot_that_fails_under_emulation_too_blames_no_accelerator(hopeful):
    use_own_cache(hopeful)
    line = 'case "$*" in *-nodefaults*) echo "cannot $*" | grep -o "accel ..." >&2; exit 1;; esac'
    program = qemu_wrapper(hopeful, hopeful.home / "qemu", line + '; exec $qemu "$@"')
    said = refusal(hopeful, "exec", "--", "true", status=125, env={"ESQ_QEMU": program})
    assert "accel hvf" in said and "emulation" not in said
    assert not list(Path(hopeful.env["ESQ_CACHE_DIR"]).glob("qemu/*.failed"))


def test_a_program_in_the_guest_cannot_bring_a_fallback_about(hopeful, puppet):
    """The puppet takes any accelerator. Its kernel boots, and then it dies during a command."""
    calls = puppet.hold("env true")
    process = hopeful.start("exec", "--debug", "--", "true")
    with next_call(calls).connection:
        puppet.held.clear()
        kill_and_wait(*qemus_of(process.pid))
    said = process.communicate()[1]
    assert process.returncode == 125 and "-accel hvf" in said and "-accel tcg" not in said


@pytest.mark.slow
def test_an_io_error_that_stops_the_vm_ends_the_command(esq):
    """esq has QEMU pass such errors to the guest, so this one is made to stop instead."""
    line = """trap '' XFSZ; ulimit -f 40000
for word; do shift; set -- "$@" "$(printf %s "$word" | sed s/werror=report/werror=stop/)"; done
exec $qemu "$@" """
    use_own_cache(esq)
    env = {"ESQ_QEMU": qemu_wrapper(esq, esq.home / "qemu", line)}
    fill = "dd if=/dev/zero of=/big bs=1M count=100 conv=fsync"
    said = refusal(esq, "exec", "--", *fill.split(), status=125, env=env)
    assert "QEMU stopped the VM after an I/O error (File too large)" in said
