"""esq doctor. Every run here has a TCG accelerator, so that none reaches /dev/kvm."""

import json
import re
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from sandboxes import qemu_wrapper
from support import wait_until


def doctor(esq, *args, env=None):
    result = esq.run("doctor", "--json", *args, env=env, check=False)
    report = json.loads(result.stdout)
    assert report["ok"] == (result.returncode == 0)
    return result.returncode, {check["name"]: check for check in report["checks"]}


def test_a_first_run_passes_and_downloads_nothing(esq, tmp_path):
    cache = tmp_path / "new" / "cache"
    status, checks = doctor(esq, "--cache-dir", cache, "--index-url", "http://127.0.0.1:1/")
    assert status == 0
    names = "host libraries cache state qemu accelerator confinement image config sandboxes"
    assert " ".join(checks) == names
    assert checks["cache"]["detail"].startswith(f"{cache}, ")
    assert checks["accelerator"]["detail"].startswith("tcg")
    assert checks["image"]["detail"] == "alpine will be downloaded on first use"


def test_it_sees_what_a_run_left_in_the_cache(esq):
    esq.run("exec", "--", "true")
    _, checks = doctor(esq, "--accel", "tcg-single")
    assert checks["image"]["detail"] == "alpine is in the cache"
    assert "qemu-system-" in checks["qemu"]["detail"]
    assert checks["accelerator"]["detail"] == "tcg-single"


def test_each_failure_is_named_and_the_other_checks_still_run(esq, tmp_path):
    (tmp_path / "file").touch()
    env = {"ESQ_QEMU": tmp_path / "no-qemu", "XDG_STATE_HOME": tmp_path / "file"}
    status, checks = doctor(esq, env=env)
    assert status == 1
    assert [name for name in checks if checks[name]["status"] == "failed"] == ["state", "qemu"]
    assert "no-qemu" in checks["qemu"]["detail"]

    table = esq.run("doctor", env=env, check=False).stdout
    assert f"cannot write in {tmp_path}/file: Not a directory\n" in table
    assert "hint: set XDG_STATE_HOME to a directory of your own\n" in table


def test_a_bad_accelerator_stops_before_any_check(esq):
    result = esq.run("doctor", "--accel", "warp", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert "warp" in result.stderr


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_under_tcg_the_hardware_is_not_even_looked_at(esq, tmp_path):
    trace = tmp_path / "trace"
    # LeakSanitizer cannot work in a traced process.
    env = esq.environment({"ASAN_OPTIONS": esq.env["ASAN_OPTIONS"] + ":detect_leaks=0"})
    command = ["strace", "-f", "-e", "trace=%file", "-o", trace, *esq.argv("doctor")]
    subprocess.run(command, env=env, check=True, capture_output=True)
    assert "libcurl" in trace.read_text()
    assert "/dev/kvm" not in trace.read_text()


def findings(esq, *args):
    checks = json.loads(esq.run("doctor", "--json", *args, check=False).stdout)["checks"]
    ours = [check for check in checks if check["name"] in ("config", "sandboxes")]
    return [f"{check['status']}: {check['detail']}" for check in ours if check["status"] != "ok"]


def test_it_compares_the_config_with_its_sandbox_and_repairs_records(esq, tmp_path):
    config = esq.cwd / ".esq.toml"
    (esq.cwd / "data").mkdir()
    config.write_text('name = "box"\nmount_ro = "data"\nenv = "LANG"\n')
    esq.run("create", "--trust-config")
    try:
        esq.run("exec", "--", "sh", "-c", "echo kept >/file")
    finally:
        esq.run("stop")
    assert findings(esq) == []

    config.write_text('name = "box"\nmemory = "1G"\ncpus = 3\ndisk_size = 2\nenv = "TZ"\n')
    (esq.cwd / "data").rmdir()
    cpus, disk, too_small, unapproved, mount = findings(esq)
    assert cpus == "warning: 'box' does not have cpus 3" and "disk-size 2" in disk
    assert "disk_size is below" in too_small and "not approved" in unapproved
    assert mount.startswith(f"warning: 'box': cannot mount {esq.cwd}/data")

    config.write_text("\ncpus = 0")
    assert findings(esq)[0].startswith("failed: .esq.toml:2: cpus: ")

    config.unlink()
    sandboxes = esq.state / "esq/sandboxes"
    (sandboxes / "half-made").mkdir()
    (sandboxes / "box/sandbox.json").write_text('{"version": 3}')
    assert findings(esq, "--fix")[1].startswith("failed: ")
    assert not (sandboxes / "half-made").exists() and not list(esq.state.glob("esq/approvals/*"))

    (sandboxes / "box/sandbox.json").write_text('{"vers')
    assert doctor(esq)[0] == 1
    assert findings(esq, "--fix")[0].startswith("fixed: 'box' keeps its disk")
    assert findings(esq) == []
    assert esq.run("shell", "box", "--", "-c", "cat /file").stdout == "kept\n"


JOBS = (
    "first start,warm start,create,exec,mount-rw,mount-ro,mount-cow,proxy,ports,jobs,"
    "checkpoint,revert,fork,stop and start"
).split(",")


def processes_of(scratch):
    """Those that got that TMPDIR, which QEMU does too."""
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if b"TMPDIR=" + bytes(scratch) + b"\0" in path.read_bytes():
                found.append(path.parent.name)
    return found


def test_the_self_test_passes_and_leaves_the_users_things_alone(esq, tmp_path):
    (esq.home / ".config/esq").mkdir(parents=True, exist_ok=True)
    (esq.home / ".config/esq/config.toml").write_text('image = "absent"\n')
    (esq.cwd / ".esq.toml").write_text('name = "mine"\n')
    env = {"TMPDIR": tmp_path, "ESQ_SANDBOX": "mine", "XDG_STATE_HOME": esq.home / "state"}
    status, checks = doctor(esq, "--self-test", env=env)
    assert {name: checks[name]["status"] for name in JOBS} == dict.fromkeys(JOBS, "ok"), checks
    assert status == 0 and checks["state"]["detail"].startswith("~/state/esq, ")
    assert "mine" not in str(checks) and str(esq.home) not in str(checks)
    assert not list(tmp_path.iterdir()) and not processes_of(tmp_path)
    assert not list(esq.home.glob("state/esq/sandboxes/*"))


def test_the_self_test_shows_why_a_job_failed(esq, tmp_path):
    line = (
        'case "$*" in *-nodefaults*) echo "no luck in $HOME/x" >&2; exit 1;; esac; exec $qemu "$@"'
    )
    qemu_wrapper(esq, esq.cwd / "qemu", line)
    env = {"TMPDIR": tmp_path, "ESQ_QEMU": "./qemu"}
    result = esq.run("doctor", "--self-test", env=env, check=False)
    assert result.returncode == 1
    assert re.search(r"^failed +first start +`esq exec` exited with 125$", result.stdout, re.M)
    assert len(re.findall("^skipped ", result.stdout, re.M)) == len(JOBS) - 1
    assert "no luck in ~/x" in result.stdout
    assert not list(tmp_path.iterdir())
    assert esq.run("doctor", "--self-test", "--fix", check=False).returncode == 2


@pytest.mark.parametrize(
    "sign", ["box", pytest.param("box/checkpoints/marked", marks=pytest.mark.slow)]
)
def test_ctrl_c_ends_the_self_test_and_all_that_it_started(esq, tmp_path, sign):
    process = esq.start("doctor", "--self-test", env={"TMPDIR": tmp_path})
    wait_until(lambda: list(tmp_path.glob(f"*/esq/sandboxes/{sign}")), "the sandbox")
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == -signal.SIGINT
    assert not list(tmp_path.iterdir())
    wait_until(lambda: not processes_of(tmp_path), "its processes to end", 10)
