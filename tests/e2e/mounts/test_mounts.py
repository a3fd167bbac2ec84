"""What programs find in a mount. esq runs as an ordinary user here, with one Debian VM."""

import json
import mmap
import os
import random
import shlex
import socket
import sqlite3
import stat
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

import file_operations
from serving import start_server

GIT = "git -c user.name=esq -c user.email=esq@localhost -c init.defaultBranch=main"
SEED = int(os.environ.get("ESQ_TEST_SEED", 1))


def run_through(esq, *command):
    wrapper = esq.home / "esq"
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.join([*command, str(esq.binary)])} "$@"\n')
    wrapper.chmod(0o755)
    esq.binary = wrapper


def has_user_namespaces():
    return subprocess.run(["unshare", "-Ur", "true"], capture_output=True).returncode == 0


def become_ordinary(esq):
    """Takes root's powers away, but leaves esq the owner of the test's files and caches."""
    if os.geteuid() == 0 and has_user_namespaces():
        run_through(esq, "unshare", "--map-user=1000", "--map-group=1000")
    elif os.geteuid() == 0:
        run_through(esq, "setpriv", "--bounding-set=-all", "--inh-caps=-all")


class Place:
    """A directory of a mount, from both sides."""

    def __init__(self, server, host, guest):
        self.server, self.host, self.guest = server, host, guest
        host.mkdir()

    def sh(self, command):
        return self.server.sh(f"set -e; {command}", cwd=self.guest)

    def python(self, program):
        return self.server.sh("python3 -S -", cwd=self.guest, stdin=program)

    def host_sh(self, command):
        return subprocess.check_output(["sh", "-ec", command], cwd=self.host, text=True)

    def start_python(self, program):
        words = ("exec", "-C", self.guest, "--", "python3", "-Suc", program)
        return self.server.esq.start(*words, stdin=subprocess.PIPE)


@pytest.fixture(scope="module")
def server(module_esq, debian):
    become_ordinary(module_esq)
    project = module_esq.home / "my project, é"
    project.mkdir()
    options = ("--preserve-paths", "--hide", ".env", "--hide", "*.pem", "--guest-only", "cache")
    return start_server(module_esq, f"project={project}", *options, image=debian(module_esq))


@pytest.fixture
def place(server, request):
    name = request.node.name
    top = Path(server.health()["mounts"][0]["hostPath"])
    return Place(server, top / name, f"/mnt/project/{name}")


def test_git_agrees_on_both_sides(place):
    place.host_sh(
        "mkdir origin; cd origin; echo one >text; echo true >tool; chmod +x tool; ln -s text link;"
        f"{GIT} init -q; git add .; {GIT} commit -qm first"
    )
    place.sh(
        "git clone -q origin clone; cd clone; git checkout -qb topic; echo two >>text;"
        f"chmod -x tool; mkdir dir; echo new >dir/new; git add .; {GIT} commit -qm second;"
        "git checkout -q main; git gc -q; rm text; chmod -x tool; git reset -q --hard"
    )
    assert os.access(place.host / "clone/tool", os.X_OK)
    assert os.readlink(place.host / "clone/link") == "text"
    assert place.host_sh("cd clone; git fsck --strict; git status --porcelain") == ""
    assert place.host_sh("git -C clone show topic:text") == "one\ntwo\n"
    place.host_sh("git -C clone checkout -q topic")
    assert place.sh("cd clone; git status --porcelain; cat dir/new") == "new\n"


def test_git_trusts_a_repository_for_every_user(place):
    place.host_sh(f"{GIT} init -q repo; cd repo; {GIT} commit -qm x --allow-empty")
    place.host_sh("git -C repo worktree add -q ../tree")
    other = "setpriv --reuid=4321 --regid=4321 --clear-groups"
    for user in ("", other, ""):
        output = place.sh(f"for dir in repo tree; do {user} git -C $dir log --format=%s; done")
        assert output == "x\nx\n"


@pytest.mark.slow
def test_npm_installs_a_package(place):
    package = place.host / "package"
    package.mkdir()
    manifest = {"name": "greet", "version": "1.0.0", "bin": {"greet": "cli.js"}}
    (package / "package.json").write_text(json.dumps(manifest))
    (package / "cli.js").write_text("#!/usr/bin/env node\nconsole.log('hello')\n")
    for number in range(100):
        (package / f"part{number}.js").write_text(f"module.exports = {number}\n")
    with tarfile.open(place.host / "greet.tgz", "w:gz") as archive:
        archive.add(package, "package")
    (place.host / "package.json").write_text("{}")
    output = place.sh("npm install -s --offline --no-audit ./greet.tgz; node_modules/.bin/greet")
    assert output == "hello\n"
    assert place.host_sh("diff -r package node_modules/greet; node_modules/.bin/greet") == "hello\n"


def test_a_c_build_follows_host_edits(place):
    (place.host / "Makefile").write_text("LDFLAGS = -static -nostdlib\nprogram: program.o\n")
    for number in (1, 2):
        (place.host / "program.c").write_text(
            f'const char text[] = "edition {number}"; void _start(void) {{}}\n'
        )
        assert place.sh("make -s; make -q; grep -ao 'edition .' program") == f"edition {number}\n"
        assert f"edition {number}".encode() in (place.host / "program").read_bytes()


def test_sqlite_in_wal_mode(place):
    place.sh(
        "sqlite3 db 'pragma journal_mode=wal; create table t(n)';"
        "for writer in 1 2; do"
        "  seq 20 | sed 's/.*/insert into t values(&);/' | sqlite3 -cmd '.timeout 60000' db &"
        "done; wait"
    )
    with closing(sqlite3.connect(place.host / "db")) as db, db:
        assert db.execute("pragma journal_mode").fetchone() == ("wal",)
        assert db.execute("pragma integrity_check").fetchone() == ("ok",)
        assert db.execute("select count(*), sum(n) from t").fetchone() == (40, 420)
        db.execute("delete from t where n > 1")
    assert place.sh("sqlite3 db 'select count(*) from t'") == "2\n"


def test_modes_and_links_cross_both_ways(place):
    place.host_sh("echo host >theirs; chmod 640 theirs; ln -s /etc/passwd absolute")
    output = place.sh(
        "umask 0; echo guest >ours; mkdir dir; ln -s ../nowhere dangling; ln ours twin;"
        "mkfifo fifo; stat -c %a theirs; readlink absolute; cmp absolute /etc/passwd;"
        "chmod 751 theirs"
    )
    assert output == "640\n/etc/passwd\n"
    modes = [stat.filemode((place.host / name).stat().st_mode) for name in ("ours", "dir", "fifo")]
    assert modes == ["-rw-rw-rw-", "drwxrwxrwx", "prw-rw-rw-"]
    assert stat.S_IMODE((place.host / "theirs").stat().st_mode) == 0o751
    assert os.readlink(place.host / "dangling") == "../nowhere"
    assert (place.host / "ours").samefile(place.host / "twin")


def test_setting_owners_succeeds_and_files_stay_the_users(place):
    place.sh(
        "mkdir /tmp/owned; echo x >/tmp/owned/file; chmod 444 /tmp/owned/file;"
        "touch -d '2001-02-03 04:05:06.123456789Z' /tmp/owned/file; chown -R 77:88 /tmp/owned;"
        "cp -a /tmp/owned copied; tar -C /tmp --format=pax -c owned | tar -x; chown 5:5 owned"
    )
    for name in ("copied", "owned"):
        info = (place.host / name / "file").stat()
        assert (info.st_uid, stat.S_IMODE(info.st_mode)) == (os.geteuid(), 0o444)
        assert info.st_mtime_ns == 981173106_123456789


def test_a_guest_user_owns_what_it_makes_and_chown_holds(place):
    user = "setpriv --reuid=4321 --regid=4322 --clear-groups"
    place.sh(
        f"{user} sh -ec 'mkdir -m 500 sealed; mkdir dir; umask 222; touch dir/file';"
        f"{user} ln -s x dir/link;"
        "touch given back; chown 7:8 given back; chgrp 9 given; mv given moved; ln moved twin;"
        f"touch plain; chown --reference=plain back; if {user} chown 0 dir; then exit 1; fi"
    )
    look = "stat -c %u:%g sealed dir dir/file dir/link moved twin"
    for forget in ("true", "echo 2 >/proc/sys/vm/drop_caches"):
        assert place.sh(f"{forget}; {look}").split() == ["4321:4322"] * 4 + ["7:9"] * 2
    assert {path.lstat().st_uid for path in place.host.rglob("*")} == {os.geteuid()}
    assert stat.S_IMODE((place.host / "dir/file").stat().st_mode) == 0o444
    assert os.listxattr(place.host / "plain") == os.listxattr(place.host / "back") == []


def test_user_attributes_cross_both_ways_and_no_others(place):
    (place.host / "file").touch()
    os.setxattr(place.host / "file", "user.host", b"\0one")
    (place.host / "file").chmod(0o444)
    place.python("""
import errno, os
def error_of(call, *words):
    try:
        call("file", *words)
    except OSError as error:
        return error.errno
os.chown("file", 5, 5)
assert os.listxattr("file") == ["user.host"]
assert os.getxattr("file", "user.host") == b"\\0one"
os.setxattr("file", "user.guest", b"x" * 1000)
os.setxattr(".", "user.empty", b"")
assert os.getxattr("file", "user.guest") == b"x" * 1000
assert error_of(os.setxattr, "user.guest", b"", os.XATTR_CREATE) == errno.EEXIST
os.removexattr("file", "user.host")
assert error_of(os.getxattr, "user.host") == errno.ENODATA
for key in "trusted.a", "security.selinux", "user.esq.owner":
    assert error_of(os.setxattr, key, b"0:0") == error_of(os.getxattr, key) == errno.ENOTSUP
""")
    assert sorted(os.listxattr(place.host / "file")) == ["user.esq.owner", "user.guest"]
    assert os.getxattr(place.host, "user.empty") == b""


def test_no_device_or_set_id_file_can_be_made(place):
    place.sh("if mknod null c 1 3; then exit 1; fi; cp /bin/true tool; chmod 6755 tool")
    assert os.listdir(place.host) == ["tool"]
    assert stat.S_IMODE((place.host / "tool").stat().st_mode) == 0o755


def test_both_paths_of_a_file_share_inode_cache_and_locks(place):
    place.python(f"""
import fcntl, mmap, os
one, other = open("file", "w+b", 0), open({str(place.host / "file")!r}, "r+b", 0)
assert os.path.sameopenfile(one.fileno(), other.fileno())
one.write(b"old")
mapping = mmap.mmap(one.fileno(), 0)
mapping[:] = b"new"
assert other.read() == b"new"
fcntl.flock(one, fcntl.LOCK_EX)
fcntl.lockf(one, fcntl.LOCK_EX)
for lock in fcntl.flock, fcntl.lockf:
    if not os.fork():
        try:
            lock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os._exit(0)
        os._exit(1)
    assert os.wait()[1] == 0
os._exit(0)
""")
    assert (place.host / "file").read_text() == "new"


# Every other page, so that each is a request of its own. No close follows, which would wait.
WRITE_THROUGH_A_MAPPING = """
import ctypes, os, sys
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
fd = os.open({path!r}, os.O_RDWR)
start = libc.mmap(None, 400 * 8192, 3, 1, fd, ctypes.c_long(0))
os.close(fd)
for page in range(400):
    ctypes.memset(start + page * 8192, ord("x"), 1)
"""


@pytest.mark.slow
def test_writes_through_a_mapping_are_on_the_host_when_the_command_returns(esq, debian_systemd):
    """On Debian's own kernel, whose munmap and exit do not wait for them."""
    (esq.cwd / "file").write_bytes(bytes(400 * 8192))
    program = WRITE_THROUGH_A_MAPPING.format(path="file") + "os._exit(0)"
    image = debian_systemd(esq)
    esq.run("exec", "--image", image, "--mount-rw", ".", "--", "python3", "-Sc", program)
    assert (esq.cwd / "file").read_bytes().count(b"x") == 400


def test_an_unmount_waits_for_the_writes_through_a_mapping(place, tmp_path):
    (tmp_path / "file").write_bytes(bytes(400 * 8192))
    place.server.esq.run("mount", f"mapped={tmp_path}")
    program = WRITE_THROUGH_A_MAPPING.format(path="/mnt/mapped/file")
    writer = place.start_python(program + "print('written'); sys.stdin.read()")
    assert writer.stdout.readline() == "written\n"
    place.server.esq.run("unmount", "mapped")
    writer.communicate()
    assert (tmp_path / "file").read_bytes().count(b"x") == 400


def test_the_next_command_sees_each_kind_of_host_change(place):
    file = place.host / "file"
    look = "ls; cat file 2>/dev/null || true"
    assert place.sh(look) == ""
    with file.open("w", buffering=1) as writer:
        for count in range(1, 6):
            writer.write("line\n")
            assert place.sh(look) == "file\n" + "line\n" * count
    for text in ("aaa", "bbb"):
        (place.host / "new").write_text(text)
        (place.host / "new").replace(file)
        assert place.sh(look) == f"file\n{text}"
    before = file.stat()
    file.write_text("ccc")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert place.sh(look) == "file\nccc"
    file.unlink()
    assert place.sh(look) == ""


def test_a_hosts_writes_through_a_mapping_are_seen_once_it_is_closed(place):
    (place.host / "file").write_text("old")
    with open(place.host / "file", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        mapping[:] = b"mid"
        assert place.sh("cat file") == "mid"
        mapping[:] = b"new"
    assert place.sh("cat file") == "new"


def test_a_program_that_the_host_overwrites_runs_as_the_new_one(place):
    place.sh("cp /bin/true small; cp /bin/bash large; cp small program")
    words = ("exec", "-C", place.guest, "--", "./program", "-c", "echo ran")
    assert place.server.esq.run(*words).stdout == ""
    (place.host / "program").write_bytes((place.host / "large").read_bytes())
    assert place.server.esq.run(*words).stdout == "ran\n"


def test_a_write_through_a_link_outside_the_mount_is_seen(place, tmp_path):
    (tmp_path / "outside").write_text("old")
    os.link(tmp_path / "outside", place.host / "inside")
    assert place.sh("cat inside") == "old"
    (tmp_path / "outside").write_text("new")
    assert place.sh("cat inside") == "new"


def test_so_is_one_through_a_link_made_after_the_guest_read_the_file(place, tmp_path):
    (place.host / "inside").write_text("old")
    for text, stays in ("mid", False), ("new", True):
        # A read has the guest ask for the attributes once more.
        place.sh("cat inside; stat inside")
        os.link(place.host / "inside", tmp_path / "outside")
        (tmp_path / "outside").write_text(text)
        if not stays:
            (tmp_path / "outside").unlink()
        assert place.sh("cat inside") == text


@pytest.mark.slow
def test_commands_keep_up_with_a_directory_that_never_rests(place):
    churn = """
import itertools, os
for turn in itertools.count():
    with open("log", "a") as log:
        log.write("x")
    open(f"passing{turn}", "w").close()
    os.unlink(f"passing{turn}")
"""
    (place.host / "log").touch()
    churner = subprocess.Popen([sys.executable, "-c", churn], cwd=place.host)
    try:
        for turn in range(10, 30):
            assert place.sh(f"cat log >/dev/null; test -e new{turn} || echo absent") == "absent\n"
            (place.host / "same-size").write_text(str(turn))
            (place.host / f"new{turn}").write_text("!")
            assert place.sh(f"cat same-size new{turn}") == f"{turn}!"
    finally:
        churner.kill()
        churner.wait()
    assert int(place.sh("wc -c <log")) == (place.host / "log").stat().st_size


def test_a_deleted_file_works_until_it_is_closed(place):
    (place.host / "hosts").write_text("from the host")
    place.python("""
import os
for name in "hosts", "ours":
    file = open(name, "a+b", 0)
    os.unlink(name)
    assert not os.path.exists(name)
    file.write(b"x" * 10000)
    file.truncate(5000)
    os.fsync(file.fileno())
    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    assert os.pread(file.fileno(), 100, 4990) == b"x" * 10
    assert (os.fstat(file.fileno()).st_size, os.fstat(file.fileno()).st_nlink) == (5000, 0)
""")
    assert os.listdir(place.host) == []


def test_inode_numbers_and_statfs_are_the_hosts(place):
    (place.host / "file").touch()
    output = place.sh(
        "stat -c %i file; mv file moved; echo 2 >/proc/sys/vm/drop_caches; stat -c %i moved;"
        "stat -fc '%b %S' ."
    )
    inode, disk = (place.host / "moved").stat().st_ino, os.statvfs(place.host)
    assert output == f"{inode}\n{inode}\n{disk.f_blocks} {disk.f_frsize}\n"


def test_large_files_and_directories_arrive_whole(place):
    data = random.Random(SEED).randbytes(5_000_001)
    (place.host / "data").write_bytes(data)
    names = {f"{'n' * (number % 200)}{number}" for number in range(1500)}
    for name in names:
        (place.host / name).touch()
    assert set(place.sh("dd if=data of=copy bs=2M; ls -U").split()) == names | {"data", "copy"}
    assert (place.host / "copy").read_bytes() == data


def test_a_host_socket_in_a_mount_leads_nowhere(place, monkeypatch):
    monkeypatch.chdir(place.host)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
        listener.listen()
        program = "import socket; print(socket.socket(socket.AF_UNIX).connect_ex('socket'))"
        assert place.python(program) == "111\n"


def test_hidden_files_are_not_there_for_the_guest(place):
    place.host_sh("mkdir deep; echo secret >.env; echo secret >deep/key.pem; echo x >plain")
    assert place.sh("find . | sort") == ".\n./deep\n./plain\n"
    for attempt in (
        "cat .env",
        "cat deep/key.pem",
        "mv .env shown",
        "ln .env shown",
        "ln -s .env pointer && cat pointer",
        "mv plain .env",
        "ln plain new.pem",
        "echo x >.env",
        "rm -r deep",
    ):
        assert place.server.exec(attempt, cwd=place.guest)["exitCode"] != 0, attempt
    assert place.host_sh("cat .env deep/key.pem") == "secret\nsecret\n"


def test_a_guest_only_directory_stays_on_the_guests_disk(place):
    place.host_sh("mkdir cache; echo host >cache/theirs")
    output = place.sh("ls; mkdir -p cache/a sub/cache; echo guest >cache/a/ours; stat -fc %T cache")
    assert output == "ext2/ext3\n"
    place.host_sh("echo more >cache/more; touch other")
    listing = place.sh(f"cd {shlex.quote(str(place.host))}; ls . cache; cat cache/a/ours")
    assert listing == ".:\ncache\nother\nsub\n\ncache:\na\nguest\n"
    assert place.host_sh("ls cache sub") == "cache:\nmore\ntheirs\n\nsub:\n"


@pytest.mark.slow
def test_a_guest_only_directory_can_be_entered_at_once(place):
    place.sh("for i in $(seq 100); do mkdir -p $i/cache/a; done")


def test_a_guest_only_directory_can_be_removed_renamed_and_made_again(place):
    place.host_sh("mkdir cache; echo host >cache/theirs; mkdir full; touch full/file")
    place.python(f"""
import errno, os, pathlib, shutil
def error_of(call, *words):
    try:
        call(*words)
    except OSError as error:
        return error.errno
def fill(text):
    os.makedirs("cache/deep")
    pathlib.Path("cache/deep/file").write_text(text)
os.mkdir("cache")
os.rmdir("cache/")
fill("first")
assert error_of(os.rmdir, "cache") == errno.ENOTEMPTY
shutil.rmtree("cache")
assert os.listdir() == ["full"]
fill("second")
os.rename("cache", "old")
fill("third")
for taken, error in ("cache", errno.ENOTEMPTY), ("full", errno.ENOTEMPTY), (".env", errno.EACCES):
    assert error_of(os.rename, "old", taken) == error
assert error_of(os.rename, "full", "cache") == errno.EXDEV
os.chdir({str(place.host)!r})
assert sorted(os.listdir()) == ["cache", "full", "old"]
assert pathlib.Path("old/deep/file").read_text() == "second"
os.mkdir("full/cache")
os.rename("old", "full/cache")
""")
    script = "cat cache/deep/file; mv full moved; cat moved/cache/deep/file; rm -r cache moved; ls"
    assert place.sh(script) == "thirdsecond"
    assert place.host_sh("find . | sort") == ".\n./cache\n./cache/theirs\n"


def test_mounts_outlive_a_signal_to_every_process(place):
    assert place.sh("kill -9 -1 || true; echo alive >file; cat file") == "alive\n"


def compare_with_a_plain_directory(place, plain, rounds):
    guest = place.start_python(Path(file_operations.__file__).read_text())

    def in_guest(*call):
        print(json.dumps(call), file=guest.stdin, flush=True)
        return json.loads(guest.stdout.readline())

    chance = random.Random(SEED)
    for number in range(rounds):
        operations = [
            file_operations.random_operation(chance) for _ in range(chance.randint(1, 12))
        ]
        expected = file_operations.apply(str(plain), operations)
        if chance.random() < 0.5:
            assert in_guest("apply", ".", operations) == expected, (number, operations)
        else:
            assert file_operations.apply(str(place.host), operations) == expected
            place.server.sh("true")
        trees = [file_operations.describe(str(top), False) for top in (place.host, plain)]
        assert trees[0] == trees[1], (number, operations)
        if chance.random() < 0.7:
            exact = file_operations.describe(str(place.host), True)
            assert in_guest("describe", ".", True) == exact, (number, operations)
    guest.stdin.close()


@pytest.mark.parametrize("rounds", [60, pytest.param(500, marks=pytest.mark.slow)])
def test_random_operations_from_both_sides(place, tmp_path, rounds):
    compare_with_a_plain_directory(place, tmp_path, rounds)


@pytest.mark.slow
@pytest.mark.parametrize("watches", [0, 3])
def test_random_operations_with_too_few_watches(esq, debian, tmp_path, watches):
    if not has_user_namespaces():
        pytest.skip("lowering the inotify limit needs a user namespace")
    script = f'echo {watches} >/proc/sys/user/max_inotify_watches && exec "$@"'
    run_through(esq, "unshare", "-Ur", "sh", "-c", script, "sh")
    server = start_server(esq, ".", image=debian(esq))
    compare_with_a_plain_directory(Place(server, esq.cwd / "a", "/mnt/work/a"), tmp_path, 150)


@pytest.mark.slow
def test_half_a_million_files_within_default_limits(esq):
    for number in range(10_000):
        directory = esq.cwd / f"{number // 100}/{number}"
        directory.mkdir(parents=True)
        descriptor = os.open(directory, os.O_RDONLY)
        for name in range(50):
            os.mknod(str(name), dir_fd=descriptor)
        os.close(descriptor)
    script = "ulimit -n 1024; "
    if has_user_namespaces():
        script += "echo 8192 >/proc/sys/user/max_inotify_watches; "
    prefix = ["unshare", "-Ur"] if has_user_namespaces() else []
    run_through(esq, *prefix, "sh", "-ec", script + 'exec "$@"', "sh")
    server = start_server(esq, ".")
    assert esq.run("exec", "--", "sh", "-c", "find . -type f | wc -l").stdout == "500000\n"
    changed = [f"{number // 100}/{number}/7" for number in range(0, 10_000, 500)]
    assert server.sh(f"cat {' '.join(changed)}") == ""
    for path in changed:
        (esq.cwd / path).write_text("x")
    assert server.sh(f"cat {' '.join(changed)}") == "x" * len(changed)
