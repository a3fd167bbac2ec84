"""No end of a sandbox loses the work in a copy-on-write mount."""

import json
import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import mcp_client
from reviewing import write_files
from sandboxes import Box, kill_and_wait, qemu_wrapper, qemus_of
from stepping import STEPPER
from support import Esq, Word, wait_until

COW = ("--image", "alpine", "--mount-cow", ".")
# An apply holds back what came after the mark of the agent's last sync.
MARKED = 'test "$(stat -c %y /var/lib/esq/cow/*/synced | tail -1)" \\> "$(stat -c %z /closed)"'
EDIT = f"echo guest >>a.txt; touch /closed; until {MARKED}; do sleep 0.1; done; sync"
INNER_COMMIT = "mkdir -p lib/.git/objects/ab; echo commit >lib/.git/objects/ab/cd"
NOTICE = "kept in the stopped sandbox"


@pytest.fixture(autouse=True)
def project(esq):
    write_files(esq.cwd, {"a.txt": "host\n", ".git/index": ""})
    yield esq.cwd
    esq.run("stop", "--all", "--force", check=False, cwd=esq.cwd if esq.cwd.exists() else "/")


def start_editing(esq: Esq, *options: Word) -> subprocess.Popen[str]:
    script = f"{EDIT}; echo done; read line; eval $line"
    process = esq.start("exec", *options, "--", "sh", "-c", script, stdin=subprocess.PIPE)
    assert process.stdout and process.stdout.readline() == "done\n", process.communicate()
    return process


def the_kept(esq: Esq) -> Box:
    """The next command names it, and the one after that does not."""
    first, second = (esq.run("ls", "-a", "--json") for _ in range(2))
    (row,) = json.loads(first.stdout)
    assert row["status"] == "stopped" and second.stderr == ""
    assert first.stderr.count(f"{NOTICE} '{row['name']}'") == 1
    return Box(esq, row["name"])


def assert_nothing_is_left(esq: Esq) -> None:
    assert esq.run("ls", "-a", "--json").stdout == "[]\n"
    assert not [*esq.state.glob("esq/servers/*"), *esq.state.glob("esq/sandboxes/*")]


def patches(esq: Esq) -> str:
    return "".join(path.read_text() for path in esq.state.glob("esq/unapplied/*.patch"))


@pytest.mark.slow
def test_a_killed_exec_needs_nothing_of_its_surroundings_to_be_applied(
    esq, project, tmp_path, free_port
):
    credential = {"header": "Authorization", "placeholder": "fake", "secretEnv": "KEY"}
    policy = {"allow": [{"origin": "https://localhost:1", "credential": credential}]}
    write_files(tmp_path, {"other/file": "", "policy.json": json.dumps(policy)})
    esq.env["KEY"] = "a-long-enough-secret"
    write_files(project, {"secret": "x"})
    write_files(esq.home, {".config/esq/config.toml": 'hide = ["secret"]\n'})
    options = ("--proxy-config", tmp_path / "policy.json", "--mount-rw", tmp_path / "other")
    kill_and_wait(start_editing(esq, *COW, *options, "-p", f"{free_port()}:80").pid)
    for gone in (tmp_path / "policy.json", esq.home / ".config/esq/config.toml"):
        gone.unlink()
    shutil.rmtree(tmp_path / "other")
    del esq.env["KEY"]
    for quiet in (("completion", "bash"), ("shell-prefix", "true"), ("mcp", "missing")):
        assert NOTICE not in esq.run(*quiet, check=False).stderr
    with ThreadPoolExecutor(6) as pool:
        racers = list(pool.map(lambda _: esq.run("ls", "-a", "--json"), range(6)))
    assert sum(racer.stderr.count(NOTICE) for racer in racers) == 1
    ((name,),) = {tuple(row["name"] for row in json.loads(each.stdout)) for each in racers}
    box = Box(esq, name)
    assert box.do("diff", cwd="/").stdout.endswith(" host\n+guest\n")
    assert box.sh("ls") == "a.txt\n" and not box.report("inspect")["proxyEnabled"]
    box.do("apply", "--force", cwd="/")
    assert (project / "a.txt").read_text() == "host\nguest\n"
    box.do("rm", "--force")
    assert_nothing_is_left(esq)


@pytest.mark.parametrize(
    "end", ["qemu", *(pytest.param(end, marks=pytest.mark.slow) for end in ("panic", "hang"))]
)
def test_the_loss_of_the_guest_keeps_the_disk_and_rm_keeps_a_patch(esq, end):
    process = start_editing(esq, *COW)
    (qemu,) = qemus_of(process.pid)
    assert b'"no-flush":false' in Path(f"/proc/{qemu}/cmdline").read_bytes()
    if end != "panic":
        os.kill(qemu, signal.SIGKILL if end == "qemu" else signal.SIGSTOP)
    if end == "hang":
        process.terminate()
    said = process.communicate("echo c >/proc/sysrq-trigger\n")[1]
    box = the_kept(esq)
    assert process.returncode == 125 and box.name in said
    box.do("rm", "--force")
    assert patches(esq).endswith(" host\n+guest\n")
    assert_nothing_is_left(esq)


def test_a_forced_stop_of_a_server_keeps_the_disk_with_todays_patterns(esq, project, tmp_path):
    write_files(project, {"secret": "x"})
    esq.run("serve", "-d", "--port", 0, *COW, "--allow", "npm")
    esq.run("exec", "--", "sh", "-c", EDIT)
    esq.run("mount", tmp_path, "--hide", "secret")
    said = esq.run("stop", "--force").stderr
    box = the_kept(esq)
    assert box.name in said and box.do("diff").stdout.endswith(" host\n+guest\n")
    assert not box.report("inspect")["proxyEnabled"]
    assert box.sh("ls") == "a.txt\n"


@pytest.mark.slow
def test_a_killed_mcp_server_keeps_the_disk_for_a_mount_of_the_config(esq):
    write_files(esq.cwd, {".esq.toml": 'mount_cow = ["."]\n'})
    server = esq.start("mcp", "--image", "alpine", stdin=subprocess.PIPE)
    mcp_client.send_command(server, 1, EDIT)
    mcp_client.receive(server)
    kill_and_wait(server.pid)
    assert the_kept(esq).do("diff").stdout.endswith(" host\n+guest\n")


@pytest.mark.parametrize(
    "how", ["diff", *(pytest.param(how, marks=pytest.mark.slow) for how in ("exec", "serve"))]
)
def test_what_no_patch_holds_keeps_the_disk_until_it_is_applied(esq, project, how):
    if how == "serve":
        esq.run("serve", "-d", "--port", 0, *COW)
        esq.run("exec", "--", "sh", "-c", INNER_COMMIT)
        said = esq.run("stop").stderr
    else:
        said = esq.run(
            "exec", *COW, *["--diff"] * (how == "diff"), "--", "sh", "-c", INNER_COMMIT
        ).stderr
    box = the_kept(esq)
    assert box.name in said
    refused = box.do("rm", "--force", check=False)
    assert refused.returncode == 1 and "--discard" in refused.stderr
    box.do("apply", "--held", "--", "lib/.git")
    assert (project / "lib/.git/objects/ab/cd").read_text() == "commit\n"
    box.do("rm", "--force")
    assert_nothing_is_left(esq)


@pytest.mark.slow
def test_a_file_too_large_for_a_patch_is_applied_with_a_new_cache(esq, project, tmp_path):
    cache = tmp_path / "cache"
    shared = Path(esq.env["ESQ_CACHE_DIR"])
    esq.run("exec", *COW, "--", "true")
    shutil.copytree(shared / "wheels", cache / "wheels", symlinks=True)
    esq.run("exec", *COW, "--cache-dir", cache, "--", "truncate", "-s", "513M", "large")
    for part in [*cache.glob("wheels/*alpine*"), cache / "snapshots"]:
        shutil.rmtree(part)
    the_kept(esq).do("apply")
    assert (project / "large").stat().st_size == 513 << 20


@pytest.mark.slow
def test_a_full_state_disk_loses_nothing(esq, small_disk):
    process = start_editing(esq, *COW)
    small_disk.fill()
    process.communicate("yes x | head -n 1000000 >later\n")
    box = the_kept(esq)
    small_disk.empty()
    assert box.do("diff", "--name-status").stdout == "M\ta.txt\nA\tlater\n"
    assert box.sh("grep -c x later") == "1000000\n"
    box.do("rm", "--force", "--discard")


def test_a_clean_end_and_harmless_leftovers_leave_nothing(esq):
    esq.run("exec", *COW, "--", "sh", "-c", f"{EDIT}; echo new >.git/index; mkdir empty")
    assert patches(esq).endswith("+guest\n")
    esq.run("exec", *COW, "--diff", "--", "sh", "-c", "echo x >shown; echo new >.git/index")
    assert "shown" not in patches(esq)
    assert esq.run("exec", *COW, "--mount-ro", "missing", "--", "true", check=False).returncode
    assert_nothing_is_left(esq)


def test_a_patch_that_cannot_be_printed_is_kept(esq):
    with open("/dev/full", "w") as full:
        failed = esq.run("exec", *COW, "--diff", "--", "sh", "-c", EDIT, stdout=full, check=False)
    assert failed.returncode == 125 and patches(esq).endswith("+guest\n")


def test_a_vm_that_is_killed_in_its_start_leaves_nothing(esq):
    hangs = 'case "$*" in *-nodefaults*-incoming*|*-kernel*) kill -STOP $$;; esac; exec $qemu "$@"'
    env = {"ESQ_QEMU": qemu_wrapper(esq, esq.home / "qemu", hangs)}
    process = esq.start("exec", *COW, "--", "true", env=env)
    wait_until(lambda: qemus_of(process.pid) and list(esq.state.glob("esq/servers/*/lock")), "QEMU")
    kill_and_wait(process.pid)
    assert_nothing_is_left(esq)


@pytest.mark.slow
def test_a_kill_at_each_step_of_the_rescue_loses_nothing(esq):
    kill_and_wait(start_editing(esq, *COW).pid)
    (home,) = esq.state.glob("esq/servers/*")
    stepper = esq.home / "stepper"
    steps = 0
    while home.exists():
        steps += 1
        stepper.write_bytes(steps.to_bytes(4, "little") + bytes(4))
        env = {"LD_PRELOAD": STEPPER, "ESQ_TEST_STEPPER": stepper}
        process = esq.start("ls", env=env)
        wait_until(lambda: any(stepper.read_bytes()[4:]) or process.poll() is not None, "a step")  # noqa: B023
        kill_and_wait(process.pid)
    (row,) = json.loads(esq.run("ls", "-a", "--json").stdout)
    assert steps > 2
    assert NOTICE not in esq.run("rm", "--force", row["name"]).stderr
    assert patches(esq).endswith(" host\n+guest\n")


@pytest.mark.slow
def test_work_over_a_folder_that_moved_is_neither_hidden_nor_dropped(esq, tmp_path):
    folder, moved = tmp_path / os.fsdecode(b"caf\xe9"), tmp_path / "moved"
    write_files(folder, {"a.txt": "host\n"})
    process = start_editing(esq, "--image", "alpine", "--mount-cow", f"app={folder}")
    kill_and_wait(process.pid)
    box = the_kept(esq)
    folder.rename(moved)
    assert "mkdir -p" in box.do("diff", check=False, errors="replace").stderr
    folder.symlink_to(moved)
    for command in (("diff",), ("rm", "--force")):
        refused = box.do(*command, check=False, errors="replace")
        assert refused.returncode == 1 and f"now leads to {moved}" in refused.stderr
    folder.unlink()
    folder.mkdir()
    box.do("rm", "--force", errors="replace")
    assert patches(esq).endswith("+host\n+guest\n")


@pytest.mark.slow
def test_rm_sees_the_work_in_a_mount_that_a_later_start_left_out(esq, project, tmp_path):
    box = Box.create(esq, "box", "--mount", ".")
    box.sh(f"{EDIT}; {INNER_COMMIT}")
    assert "--discard" in box.do("recreate", "--force", check=False).stderr
    box.do("stop")
    for patch in esq.state.glob("esq/unapplied/*"):
        patch.unlink()
    box.do("create", "--project-path", tmp_path)
    refused = box.do("rm", "--force", check=False)
    assert refused.returncode == 1 and patches(esq).endswith(" host\n+guest\n")
    assert f"a copy-on-write mount of {project} named work" in refused.stderr
    box.do("rm", "--force", "--discard")
    assert_nothing_is_left(esq)


@pytest.mark.slow
def test_a_moved_folder_stops_rm_after_a_revert_but_not_a_new_disk(esq, tmp_path):
    folder, moved = tmp_path / "folder", tmp_path / "moved"
    write_files(folder, {"a.txt": "host\n"})
    box = Box.create(esq, "box", "--mount-cow", folder)
    box.sh(EDIT)
    box.do("checkpoint", "edited")
    box.do("stop")
    folder.rename(moved)
    box.do("start", "--from", "edited")
    assert "which is gone" in box.do("rm", "--force", check=False).stderr
    folder.symlink_to(moved)
    assert "now leads to" in box.do("recreate", "--force", "--discard", check=False).stderr
    folder.unlink()
    moved.rename(folder)
    box.do("recreate", "--force", "--discard")
    box.do("stop")
    assert box.do("diff").stdout == "" and box.sh("cat a.txt") == "host\n"
