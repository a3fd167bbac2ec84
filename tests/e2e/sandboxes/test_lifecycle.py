"""A VM's start and end: warm snapshots, failures, and what a kill leaves."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from images import leftovers, refusal, use_own_cache
from sandboxes import Box, is_running, kill_and_wait, qemu_wrapper, qemus_of
from support import wait_until

EXEC = ("exec", "--image", "alpine")
IDENTITY = "date +%s; head -c 16 /dev/urandom | od -An -tx1 | tr -d ' '"


def start_and_check_clock(esq):
    before = int(time.time())
    seconds, random_bytes = esq.run(*EXEC, "--", "sh", "-c", IDENTITY).stdout.split()
    assert before - 1 <= int(seconds) <= time.time() + 1
    return random_bytes


@pytest.mark.parametrize("count", [8, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.timeout(3600)
def test_warm_starts_differ_in_randomness_and_know_the_time(esq, count):
    assert len({start_and_check_clock(esq) for _ in range(count)}) == count


def test_a_warm_start_boots_nothing_and_loads_no_large_library(esq):
    esq.run(*EXEC, "--", "true")
    said = esq.run(*EXEC, "--debug", "--", "true", env={"LD_DEBUG": "files"}).stderr
    assert "-incoming" in said and "ready after" in said
    for absent in ("-kernel", "libcurl", "libarchive", "libmicrohttpd", "libcrypto"):
        assert absent not in said


def test_the_clock_is_right_after_the_host_slept(esq):
    box = Box.create(esq, "box")
    # To the guest, a host that slept is a clock that is far off.
    for wrong in ("2001-01-01", "2099-01-01"):
        box.sh(f"date -s {wrong}")
        before = int(time.time())
        assert before - 1 <= int(box.sh("date +%s")) <= time.time() + 1


@pytest.mark.slow
def test_a_clock_that_has_gained_a_little_is_slowed(esq, debian_base):
    box = Box.create(esq, "box", "--image", debian_base(esq))
    gain = "import time; time.clock_settime(time.CLOCK_REALTIME, time.time() + 0.5)"
    ask = "import ctypes as c; left = (2 * c.c_long)(); c.CDLL(None).adjtime(None, left);"
    ask += "print(left[0] + left[1] / 1e6)"

    def is_slowed():
        box.sh(f"python3 -c '{gain}'")
        box.sh("sleep 1")
        return float(box.sh(f"python3 -c '{ask}'")) < -0.4

    # A command that is over a second late makes the lead seem large, and that sets the clock.
    wait_until(is_slowed, "the clock to be slowed", 30)


@pytest.mark.slow
def test_the_machine_is_the_one_asked_for(esq):
    script = "nproc; free -m | awk 'NR==2{print $2}'; df -m / | awk 'NR==2{print $2}'"

    def measure(*options):
        return map(int, esq.run(*EXEC, *options, "--", "sh", "-c", script).stdout.split())

    cpus, memory, disk = measure()
    assert (cpus, 900 < memory <= 1024, disk > 30000) == (2, True, True)
    cpus, memory, disk = measure("--cpus", 1, "--memory", 256, "--disk-size", "1G")
    assert (cpus, 180 < memory <= 256, 900 < disk <= 1024) == (1, True, True)


def test_a_full_guest_disk_is_the_commands_error(esq):
    box = Box.create(esq, "box", "--cpus", 1, "--memory", 256, "--disk-size", "1G")
    box.sh("echo kept >/root/file; sync")
    said = refusal(esq, "exec", "box", "--", "fallocate", "-l", "2G", "/root/big")
    assert "No space left" in said
    assert box.sh("rm /root/big; echo more >>/root/file; cat /root/file") == "kept\nmore\n"


def test_a_panic_ends_the_call_and_shows_the_console(esq):
    said = refusal(esq, *EXEC, "--", "sh", "-c", "echo c >/proc/sysrq-trigger", status=125)
    assert "the guest kernel panicked" in said.splitlines()[0] and "sysrq_handle_crash" in said


def test_the_guest_survives_killing_everything(esq):
    box = Box.create(esq, "box")
    box.do("exec", "--", "sh", "-c", "kill -9 -1; kill -9 1; kill -9 $$", check=False)
    assert box.sh("echo alive") == "alive\n"


@pytest.mark.slow
def test_a_disk_that_does_not_boot_is_named_at_once(esq):
    # The failure makes esq discard the kernel's snapshot, which other tests may be reading.
    use_own_cache(esq, warm=True)
    box = Box.create(esq, "box")
    box.sh("sync; dd if=/dev/zero of=/dev/vda bs=1k count=4 conv=fsync")
    box.do("stop", "--force")
    said = refusal(esq, "start", "box")
    assert "cannot boot" in said and "cannot mount the image's disk as ext4" in said


def test_a_boot_that_takes_too_long_leaves_nothing(esq):
    cache = use_own_cache(esq)
    said = refusal(esq, *EXEC, "--boot-timeout", "0.2", "--", "true", status=125)
    assert "--boot-timeout" in said
    assert not list(cache.glob("snapshots/*"))


def test_a_qemu_that_fails_is_quoted(esq, tmp_path):
    line = 'case "$*" in *-kernel*) echo "no such device" >&2; exit 1;; esac; exec "$qemu" "$@"'
    broken = qemu_wrapper(esq, tmp_path / "qemu", line)
    assert "no such device" in refusal(
        esq, *EXEC, "--", "true", status=125, env={"ESQ_QEMU": broken}
    )


def kill_with_its_qemu(process):
    qemus = wait_until(lambda: qemus_of(process.pid), "QEMU to start")
    process.kill()
    process.wait()
    wait_until(lambda: not any(map(is_running, qemus)), "QEMU to end")


@pytest.mark.slow
def test_kill_9_and_first_runs_at_once(esq):
    cache = use_own_cache(esq)
    scratch = esq.home / "tmp"
    scratch.mkdir()
    esq.env["TMPDIR"] = str(scratch)
    kill_with_its_qemu(esq.start(*EXEC, "--", "true"))
    assert leftovers(cache)

    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: esq.run(*EXEC, "--debug", "--", "true"), range(4)))
    assert sum(" -kernel " in run.stderr for run in runs) == 1
    files = sorted([*cache.rglob("*"), *esq.state.rglob("*")])

    running = esq.start(*EXEC, "--", "sh", "-c", "seq 99999 >f; sync; echo ready; sleep 600")
    assert running.stdout.readline() == "ready\n"
    kill_with_its_qemu(running)
    assert sorted([*cache.rglob("*"), *esq.state.rglob("*")]) == files
    assert not leftovers(cache) and not list(scratch.iterdir())


def test_the_next_run_sweeps_what_a_killed_server_left(esq, serve):
    server = serve()
    kill_and_wait(server.listening["pid"])
    esq.run(*EXEC, "--", "true")
    assert not list(esq.state.glob("esq/servers/*"))


def test_a_killed_qemu_is_named(esq):
    process = esq.start(*EXEC, "--", "sh", "-c", "echo ready; sleep 600")
    assert process.stdout.readline() == "ready\n"
    os.kill(*qemus_of(process.pid), signal.SIGKILL)
    assert process.wait(120) == 125
    assert "signal 9" in process.stderr.read()


@pytest.mark.parametrize("name", ["state", "memory", "disk.qcow2"])
def test_a_damaged_snapshot_is_made_anew(esq, name):
    cache = use_own_cache(esq, warm=True)
    esq.run(*EXEC, "--", "true")
    for record in cache.glob("snapshots/*/snapshot.json"):
        if not json.loads(record.read_text()).get("kernelOnly"):
            # Not in place: the file is also the shared cache's.
            (record.parent / name).unlink()
            (record.parent / name).write_bytes(b"damaged")
    result = esq.run(*EXEC, "--debug", "--", "echo", "fine")
    assert result.stdout == "fine\n"
    assert "the warm snapshot did not load" in result.stderr


def test_a_full_cache_loses_old_snapshots_but_not_that_of_a_running_vm(esq):
    snapshots = use_own_cache(esq, warm=True) / "snapshots"
    esq.run(*EXEC, "--save", "other", "--", "true")
    for entry in snapshots.iterdir():
        os.utime(entry, (0, 0))
    box = Box.create(esq, "box", "--image", "alpine")
    [in_use] = [entry for entry in snapshots.iterdir() if entry.stat().st_mtime]
    os.utime(in_use, (0, 0))

    # Each link counts, so this is 8 GiB.
    large = snapshots / "large"
    large.mkdir()
    (large / "snapshot.json").write_text('{"version": 1, "image": "x"}')
    (large / "0").write_bytes(os.urandom(8 << 20))
    for number in range(1, 1024):
        os.link(large / "0", large / str(number))
    os.utime(large, (time.time() - 60,) * 2)

    esq.run("exec", "--image", "other", "--", "true")
    assert not large.exists() and in_use.exists()
    assert len(list(snapshots.iterdir())) == 3, "with the new one and its kernel's"
    assert box.sh("echo fine") == "fine\n"


def test_long_and_odd_paths(esq):
    odd = esq.home / ("a b,c=é'\"$x:" * 12)
    odd.mkdir()
    (odd / "cache").symlink_to(esq.env["ESQ_CACHE_DIR"])
    esq.env |= {name: str(odd) for name in ("HOME", "TMPDIR", "XDG_STATE_HOME")}
    esq.env["ESQ_CACHE_DIR"] = str(odd / "cache")
    assert esq.run(*EXEC, "--", "echo", "ok", cwd=odd).stdout == "ok\n"
    box = Box.create(esq, "b" * 63, cwd=odd)
    box.do("checkpoint", "one")
    box.do("revert", "one")
    box.do("save", odd / "save")
    assert box.sh("hostname") == box.name + "\n"
