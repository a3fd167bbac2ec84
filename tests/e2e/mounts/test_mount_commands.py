"""The mount options, esq mount, esq unmount and esq cp, on Alpine."""

import json
import os
import random
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from images import refusal
from serving import start_server
from support import wait_until


@pytest.fixture(scope="module")
def server(module_esq):
    for name in ("first", "docs", "last, é", "real"):
        (module_esq.cwd / name).mkdir()
    (module_esq.cwd / "docs/page").write_text("text")
    (module_esq.cwd / "alias").symlink_to("real")
    mounts = ("last, é", "--mount", "app=first", "--mount-ro", "docs", "-v", "alias:/opt/tool")
    return start_server(module_esq, *mounts, "--preserve-paths")


def test_mounts_are_described_in_the_order_given(server):
    def row(name, host, guest, mode, *aliases):
        paths = [str(server.esq.cwd / path) for path in (*aliases, host)]
        keys = ("name", "hostPath", "guestPath", "mode", "preservedPaths")
        return dict(zip(keys, (name, paths[-1], guest, mode, paths), strict=True))

    expected = [
        row("app", "first", "/mnt/app", "rw"),
        row("docs", "docs", "/mnt/docs", "ro"),
        row("tool", "real", "/opt/tool", "rw", "alias"),
        row("last", "last, é", "/mnt/last", "rw"),
    ]
    assert server.request("GET", "/mounts").json() == {"mounts": expected}
    assert server.health()["mounts"] == expected
    assert json.loads(server.esq.run("mount", "--json").stdout) == {"mounts": expected}
    assert server.esq.run("mount").stdout.splitlines()[2].split()[:3] == ["docs", "ro", "/mnt/docs"]
    assert (server.health()["defaultCwd"], server.sh("pwd")) == ("/mnt/app", "/mnt/app\n")
    server.sh(f"echo here >/opt/tool/file; cmp /opt/tool/file {server.esq.cwd}/alias/file")


def test_the_guests_root_cannot_lift_read_only(server):
    server.sh("mount -o remount,rw,bind /mnt/docs")
    for attempt in ("echo x >page", "touch new", "rm page", "chmod 777 page", "mkdir dir"):
        result = server.exec(attempt, cwd="/mnt/docs")
        assert "Read-only file system" in result["stderr"], attempt
    assert server.exec("ln /mnt/docs/page /mnt/app/page")["exitCode"] != 0
    assert [path.read_text() for path in (server.esq.cwd / "docs").iterdir()] == ["text"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-v", "missing"], "No such file or directory"),
        (["-v", "file"], "it is not a directory"),
        (["-v", "=a"], "is not a mount name"),
        (["-v", "x="], "names no directory"),
        (["-v", "x=a", "-v", "x=a/b"], "the name 'x' is taken"),
        (["-v", "a", "--mount-ro", "a/b"], "only one of them is read-only"),
        (["-v", "a:/usr"], "the guest needs its own"),
        (["-v", "x=a:/srv", "-v", "y=a/b:/srv/"], "'x' is mounted there"),
        (["-v", "a", "--hide", "../x"], "has a '..' in it"),
        (["-v", "a", "-v", "a/b", "--hide", "b/secret"], "one holds the other"),
        (["-v", "a"] * 65, "64 mounts at most"),
    ],
)
def test_a_bad_mount_is_refused(esq, options, message):
    (esq.cwd / "a/b").mkdir(parents=True)
    (esq.cwd / "file").touch()
    assert message in refusal(esq, "exec", "--image", "alpine", *options, "--", "true", status=125)


def test_sendfile_sees_files_that_the_host_has_grown(server):
    """BusyBox's cat uses it, and the kernel then trusts the size that it has cached."""
    files = [server.esq.cwd / f"first/grown{number}" for number in range(150)]
    # Backwards, so that it meets the files whose modify events are still to come.
    names = " ".join(sorted((file.name for file in files), reverse=True))
    for text in ("", "x", "yy", "z"):
        for file in files:
            file.write_text(text)
        assert server.sh(f"cat {names}") == text * len(files)


def test_mount_and_unmount_while_running(server, tmp_path):
    (tmp_path / "file").write_text("shared")
    (tmp_path / "token.key").write_text("secret")
    (server.esq.cwd / "first/old.key").write_text("secret")
    assert server.sh("cat old.key") == "secret"
    server.esq.run("mount", f"extra={tmp_path}", "--hide", "*.key")
    assert server.sh("cat /mnt/extra/*; ! cat old.key") == "shared"
    assert "is taken" in refusal(server.esq, "mount", f"extra={tmp_path}:/other")

    script = "exec 3>>file; echo open; read line; echo late >&3"
    user = server.esq.start("exec", "-C", "/mnt/extra", "--", "sh", "-c", script, stdin=-1)
    assert user.stdout.readline() == "open\n"
    server.esq.run("unmount", tmp_path)
    assert "Stale file handle" in user.communicate("\n")[1]
    assert (tmp_path / "file").read_text() == "shared"
    assert "extra" not in server.sh("ls /mnt")
    assert "there is no mount 'extra'" in refusal(server.esq, "unmount", "extra")

    server.esq.run("mount", "--read-only", f"{tmp_path}:/srv/again")
    assert server.sh("cat /srv/again/file; ! touch /srv/again/new") == "shared"
    assert "lies inside" in refusal(server.esq, "mount", "-r", f"{tmp_path}:/srv")
    server.esq.run("unmount", "/srv/again")


def test_a_mount_that_fails_in_the_guest_leaves_nothing(server, tmp_path):
    before = server.health()["mounts"]
    assert "Not a directory" in refusal(server.esq, "mount", f"{tmp_path}:/etc/passwd/x")
    assert server.health()["mounts"] == before


@pytest.mark.parametrize("route", ["mount", "unmount", "copy"])
def test_the_routes_are_on_the_unix_socket_only_and_check_their_fields(server, route):
    assert server.request("POST", f"/esq/v1/{route}", {}).status == 404
    for body in ({}, {"other": 1}, {"hostPath": "relative"}, {"hostPath": "/", "mode": 1}):
        assert server.control("POST", f"/esq/v1/{route}", body).status == 400


def test_guest_only_directories_come_back_with_their_mount(server, tmp_path):
    server.esq.run("mount", f"kept={tmp_path}", "--guest-only", "built")
    server.sh("mkdir -p /mnt/kept/a/built; echo kept >/mnt/kept/a/built/file")
    server.sh("cd /mnt/kept; mkdir built; touch built/old; mv built a/b; mkdir built; rmdir built")
    server.esq.run("unmount", "kept")
    server.esq.run("mount", f"kept={tmp_path}")
    assert server.sh("cd /mnt/kept; cat a/built/file; ls . a/b") == "kept\n.:\na\n\na/b:\nold\n"
    assert os.listdir(tmp_path / "a") == []
    server.esq.run("unmount", "kept")


def test_the_store_of_pnpm_stays_in_the_guest_unless_the_host_has_one(server):
    (server.esq.cwd / "real/.pnpm-store").mkdir()
    server.sh("for top in /mnt/app /opt/tool; do mkdir -p $top/.pnpm-store/v10; done")
    assert server.sh("ls /mnt/app/.pnpm-store; ls -A /mnt/app | grep pnpm || :") == "v10\n"
    assert not (server.esq.cwd / "first/.pnpm-store").exists()
    assert (server.esq.cwd / "real/.pnpm-store/v10").exists()


def describe(top):
    tree = {}
    for path in top.rglob("*"):
        info = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.is_dir() or path.read_bytes()
        tree[path.relative_to(top)] = (info.st_mode, info.st_mtime_ns, content)
    return tree


def test_cp_takes_a_tree_there_and_back(server, tmp_path):
    tree = tmp_path / "tree: é"
    (tree / "dir/empty").mkdir(parents=True)
    (tree / "dir/large").write_bytes(random.Random(1).randbytes(3_000_000))
    (tree / "not utf-8 \udcff\n").touch(0o751)
    (tree / "link").symlink_to("/nowhere")
    expected = describe(tree)
    os.mkfifo(tree / "fifo")
    result = server.esq.run("cp", "--json", tree, ":/tmp")
    counts = {"files": 3, "directories": 3, "bytes": 3_000_000, "skipped": 1}
    assert json.loads(result.stdout) == counts
    assert "left out 1 special file" in result.stderr
    server.esq.run("cp", ":/tmp/tree: é", tmp_path / "back")
    assert describe(tmp_path / "back") == expected


def test_cp_names_its_target_as_cp_does(server, tmp_path):
    server.sh("mkdir -p /tmp/from; echo x >/tmp/from/file; chmod 4755 /tmp/from/file")
    (tmp_path / "inside").mkdir()
    (tmp_path / "renamed").write_text("old")
    for source, target in (("file", "renamed"), ("file", "."), ("", "inside"), (".", "inside")):
        server.esq.run("cp", f":/tmp/from/{source}", f"{tmp_path}/{target}")
    files = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file()}
    assert files == {"renamed", "file", "inside/from/file", "inside/file"}
    assert (tmp_path / "renamed").read_text() == "x\n"
    assert stat.S_IMODE((tmp_path / "file").stat().st_mode) == 0o755
    server.esq.run("cp", "docs/page", ":copied")
    assert (server.esq.cwd / "first/copied").read_text() == "text"


def test_cp_follows_no_symlink_of_the_guests_out_of_a_mount(server, tmp_path):
    esq = server.esq
    (tmp_path / "private").mkdir()
    (tmp_path / "private/key").write_text("secret")
    (tmp_path / "mine").symlink_to("private")
    (tmp_path / "chain").symlink_to(esq.cwd / "first/out")
    server.sh(f"ln -s '{tmp_path}/private' out; ln -s out/key key; mkdir sub; ln -s sub within")
    for operands in (
        (":/etc/hosts", "first/out"),
        (":/etc/hosts", "first/out/key"),
        (":/etc/hosts", tmp_path / "chain"),
        ("first/key", ":/tmp"),
    ):
        assert "the guest can set that symlink" in refusal(esq, "cp", *operands)
    assert os.listdir(tmp_path / "private") == ["key"]
    esq.run("cp", tmp_path / "mine/key", ":/tmp/given")
    esq.run("cp", ":/tmp/given", "first/within")
    assert server.sh("cat sub/given; rm -r out key sub within") == "secret"


def test_cp_stays_in_a_mount_while_a_directory_turns_into_a_link(server, tmp_path):
    (tmp_path / "key").write_text("secret")
    place, spare = server.esq.cwd / "first/place", server.esq.cwd / "first/spare"
    place.mkdir()
    (place / "key").write_text("public")
    spare.symlink_to(tmp_path)
    swap = f"""import ctypes
while True: ctypes.CDLL(None).renameat2(-100, {bytes(place)}, -100, {bytes(spare)}, 2)"""
    inward, outward = [], []

    def copy(*operands):
        return server.esq.run("cp", *operands, check=False).returncode

    def both_went_both_ways():
        inward.append(copy(place / "key", f":/tmp/raced{len(inward)}"))
        outward.append(copy(":/etc/hosts", place))
        return all(ends.count(0) >= 6 and 1 in ends for ends in (inward, outward))

    swapper = subprocess.Popen([sys.executable, "-c", swap])
    try:
        wait_until(place.is_symlink, "the first swap")
        wait_until(both_went_both_ways, "copies that are made and others that are refused")
    finally:
        swapper.kill()
        swapper.wait()
    assert os.listdir(tmp_path) == ["key"]
    assert sorted(os.listdir(spare if place.is_symlink() else place)) == ["hosts", "key"]
    assert server.sh("rm -r place spare; cat /tmp/raced*") == "public" * inward.count(0)


def test_brief_commands_end_well_while_a_mount_is_busy(server):
    """Their ends wait for the mount, and the agent often learns of a start and an end at once."""
    script = "echo; while :; do echo >busy; done"
    writer = server.esq.start("exec", "--", "sh", "-c", script)
    assert writer.stdout.readline() == "\n"
    try:
        with ThreadPoolExecutor(8) as pool:
            assert set(pool.map(server.sh, ["echo well"] * 100)) == {"well\n"}
    finally:
        writer.kill()
    server.wait_for_commands(0)
    server.sh("rm busy")


def test_cp_says_what_is_wrong(server, tmp_path):
    esq = server.esq
    (tmp_path / "large").write_bytes(bytes(3_000_000))
    (tmp_path / "link").symlink_to("large")
    server.sh("mkdir /tmp/full; mount -t tmpfs -o size=64k tmpfs /tmp/full")
    assert "one in the sandbox" in refusal(esq, "cp", "a", "b", status=2)
    assert "one in the sandbox" in refusal(esq, "cp", ":a", ":b", status=2)
    assert "cannot read /missing: No such file" in refusal(esq, "cp", ":/missing", ".")
    assert f"cannot read {esq.cwd}/missing" in refusal(esq, "cp", "missing", ":")
    assert "Not a directory" in refusal(esq, "cp", ":/etc/hosts", f"{tmp_path}/large/")
    assert "in the way" in refusal(esq, "cp", ":/etc/hosts", tmp_path / "link")
    assert "No space left" in refusal(esq, "cp", tmp_path / "large", ":/tmp/full")
    assert server.sh("ls /tmp/full") == ""


@pytest.mark.slow
def test_a_guest_with_memory_above_4_gib_uses_its_mailbox(esq):
    data = random.Random(2).randbytes(3_000_000)
    (esq.cwd / "data").write_bytes(data)
    script = "for i in $(seq 40); do : >$i; done; dd if=data of=copy bs=1M"
    options = ("--debug", "--image", "alpine", "--memory", "4G", "-v", ".")
    log = esq.run("exec", *options, "--", "sh", "-c", script).stderr
    assert (esq.cwd / "copy").read_bytes() == data
    if "cannot read the guest's memory" in log or os.uname().machine != "x86_64":
        pytest.skip("this host gives no way into QEMU's memory")
    assert "file requests now come through the guest's memory" in log


@pytest.mark.slow
def test_a_busy_mount_survives_checkpoints_and_a_revert_sees_the_hosts_changes(esq, serve):
    (esq.cwd / "data").write_bytes(random.Random(3).randbytes(200_000))
    for name in ("changed", "removed"):
        (esq.cwd / name).write_text("old")
    server = serve(".")
    look = "ls | grep -v copy; cat changed"
    assert server.sh(f"cat removed; ! cat added; {look}") == "oldchanged\ndata\nremoved\nold"
    # Each turn makes requests of many kinds, and a torn one would end the loop.
    busy = "while dd if=data of=copy bs=1M && cmp data copy; do echo >>/tmp/turns; done"
    esq.run("exec", "--detach", "--", "sh", "-c", busy)

    def wait_for_a_turn():
        server.sh(
            "rm -f /tmp/turns; until [ -e /tmp/turns ]; do sleep 0.05; done", timeoutMs=60_000
        )

    for tag in ("one", "two"):
        wait_for_a_turn()
        esq.run("checkpoint", tag)
    wait_for_a_turn()
    (esq.cwd / "changed").write_text("new")
    (esq.cwd / "removed").rename(esq.cwd / "added")
    for tag in ("one", "two"):
        esq.run("revert", tag)
        assert server.sh(look) == "added\nchanged\ndata\nnew"
        server.sh(
            "for i in $(seq 20); do dd if=data of=copy2 bs=1M && cmp data copy2 || exit; done"
        )
