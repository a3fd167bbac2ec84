"""File locks between a guest, the host and a second sandbox."""

import json
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import locker
from sandboxes import Box, kill_and_wait
from support import wait_until

PROGRAM = Path(locker.__file__).read_text()
KINDS = ("flock", "posix", "ofd")
LOCKED = "database is locked"


class Locker:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin and process.stdout
        self.stdin, self.stdout = process.stdin, process.stdout

    def start(self, expression: str) -> None:
        print(expression, file=self.stdin, flush=True)

    def finish(self) -> object:
        return json.loads(self.stdout.readline())

    def __call__(self, expression: str) -> object:
        self.start(expression)
        return self.finish()

    def is_busy(self, seconds: float) -> bool:
        return not select.select([self.stdout], [], [], seconds)[0]


def in_guest(box: Box, directory: str) -> Locker:
    words = ("exec", box.name, "-C", directory, "--", "python3", "-Sc", PROGRAM)
    return Locker(box.esq.start(*words, stdin=subprocess.PIPE))


@pytest.fixture(scope="module")
def box(module_esq, debian):
    for name in ("rw", "ro"):
        (module_esq.cwd / name).mkdir()
    mounts = ("--mount-rw", "rw", "--mount-ro", "ro")
    return Box.create(module_esq, "box", "--image", debian(module_esq), *mounts)


@pytest.fixture(scope="module")
def folder(box):
    return box.esq.cwd / "rw"


@pytest.fixture(scope="module")
def host(folder):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", PROGRAM], cwd=folder, text=True, **pipes) as child:
        yield Locker(child)
        child.kill()


@pytest.fixture(scope="module")
def guest(box):
    return in_guest(box, "/mnt/rw")


@pytest.fixture(scope="module")
def neighbour(box):
    return in_guest(box, "/mnt/rw")


def hold(box: Box, name: str) -> None:
    """The program that takes the lock ends, and leaves it to the shell."""
    script = f"exec 9>>/mnt/rw/{name}; flock 9; echo $$ >/run/pid; exec sleep 1000"
    box.do("exec", "-d", "--", "sh", "-ec", script)
    box.sh("until [ -s /run/pid ]; do sleep 0.01; done")


def await_lock(side: Locker, call: str) -> None:
    wait_until(lambda: side(call) == "ok", "the lock to be free")


def await_waiting(box: Box, pid: object) -> None:
    wait_until(lambda: "request_wait" in box.sh(f"cat /proc/{pid}/wchan"), "the program to wait")


@pytest.mark.parametrize("kind", KINDS)
def test_a_lock_keeps_out_the_other_side_until_its_file_is_closed(host, guest, neighbour, kind):
    for first, second in (host, guest), (guest, host), (guest, neighbour):
        for side in first, second:
            side(f"(fd := use('{kind}'))")
        assert first(f"lock(fd, '{kind}', 'write')") == "ok"
        assert second(f"lock(fd, '{kind}', 'read')") == "EAGAIN"
        assert first(f"lock(fd, '{kind}', 'read')") == "ok"
        assert second(f"lock(fd, '{kind}', 'read')") == "ok"
        assert second(f"lock(fd, '{kind}', 'write')") == "EAGAIN"

        # The new one is likely to have the old one's number, and its address in the kernel.
        first(f"os.close(fd), (fd := use('{kind}'))")
        await_lock(second, f"lock(fd, '{kind}', 'write')")
        assert second(f"lock(fd, '{kind}', 'none')") == "ok"
        assert first(f"lock(fd, '{kind}', 'write'), lock(fd, '{kind}', 'none')") == ["ok", "ok"]
        for side in first, second:
            side("os.close(fd)")


def test_ranges_are_exact_and_can_be_asked_about(host, guest, neighbour):
    for side in host, guest, neighbour:
        side("(fd := use('ranges'))")
    guest("lock(fd, 'posix', 'write', 10, 30), lock(fd, 'posix', 'none', 20, 10)")
    assert host("lock(fd, 'posix', 'read', 20, 10)") == "ok"
    assert host("blocker(fd, 25, 10)") == ["write", 30, 10, -1]
    assert guest("blocker(fd)") == ["read", 20, 10, 0]
    assert neighbour("blocker(fd, 0, 15)") == ["write", 10, 10, guest("os.getpid()")]
    assert neighbour("blocker(fd, 40)[0]") == "none"


def test_a_lock_lasts_as_long_as_its_holder(box, folder, host):
    host("(fd := use('held'))")
    hold(box, "held")
    assert host("lock(fd, 'flock', 'read')") == "EAGAIN"
    box.sh("kill -9 $(cat /run/pid); while [ -e /proc/$(cat /run/pid) ]; do :; done")
    assert host("lock(fd, 'flock', 'read'), lock(fd, 'flock', 'none')") == ["ok", "ok"]
    box.sh("flock /mnt/rw/held true")
    assert host("lock(fd, 'flock', 'write')") == "ok"


def test_a_wait_ends_with_a_signal_or_with_the_lock_and_outlasts_a_checkpoint(box, host, guest):
    assert host("lock(fd := use('awaited'), 'flock', 'write')") == "ok"
    script = "timeout -s $0 0.2 flock /mnt/rw/awaited true || echo $?"
    for name, status in ("TERM", "124\n"), ("KILL", f"{128 + signal.SIGKILL}\n"):
        assert box.do("exec", "--", "sh", "-c", script, name).stdout == status
    pid = guest("os.getpid()")
    guest.start("lock(fd := use('awaited'), 'flock', 'write', wait=True), os.read(fd, 9).decode()")
    await_waiting(box, pid)
    box.do("checkpoint", "waiting")
    host("os.write(fd, b'mine'), os.close(fd)")
    assert guest.finish() == ["ok", "mine"]


@pytest.mark.slow
def test_only_so_many_programs_wait(host, guest):
    assert host("lock(fd := use('crowded'), 'posix', 'write')") == "ok"
    guest("(fd := use('crowded'))")
    assert guest("start_waiting(fd, 1025)") == "ENOLCK"
    host("os.close(fd)")
    assert guest("[results.get() for _ in range(1024)]") == ["ok"] * 1024


def test_a_deadlock_in_the_guest_is_refused(box, guest, neighbour):
    pid = guest("os.getpid()")
    guest("lock(fd := use('crossed'), 'posix', 'write', 0, 1)")
    neighbour("lock(fd := use('crossed'), 'posix', 'write', 1, 1)")
    guest.start("lock(fd, 'posix', 'write', 1, 1, wait=True)")
    await_waiting(box, pid)
    assert neighbour("lock(fd, 'posix', 'write', 0, 1, wait=True)") == "EDEADLK"
    neighbour("os.close(fd)")
    assert guest.finish() == "ok"


def test_writes_through_a_mapping_go_with_the_lock(folder, host, guest):
    (folder / "mapped").write_bytes(b"0")
    for side in host, guest:
        side("(shared := __import__('mmap').mmap(fd := use('mapped'), 0))")
    for turn in range(6):
        step = f"shared[0], shared.__setitem__(0, {49 + turn})"
        locked = f"lock(fd, 'ofd', 'write'), {step}, lock(fd, 'ofd', 'none')"
        assert (host, guest)[turn % 2](locked) == ["ok", 48 + turn, None, "ok"]


@pytest.mark.parametrize("kind", KINDS)
def test_no_update_under_a_lock_is_lost(folder, host, guest, neighbour, kind):
    (folder / "count").write_text("0")
    for side in guest, neighbour:
        side.start(f"count_under_lock('{kind}', 15)")
    turns = 0
    while turns < 200 and guest.is_busy(0.01):
        assert host(f"count_under_lock('{kind}', 1)") is None
        turns += 1
    assert [guest.finish(), neighbour.finish()] == [None, None]
    assert (folder / "count").read_text() == str(30 + turns)


@pytest.mark.parametrize("kind", ["file", "directory"])
def test_no_update_under_a_lock_file_is_lost(folder, host, guest, kind):
    (folder / "count").write_text("0")
    guest.start(f"count_under_lock_file('{kind}', 20)")
    turns = 0
    while turns < 60 and guest.is_busy(0.02):
        assert host(f"count_under_lock_file('{kind}', 1)") is None
        turns += 1
    assert guest.finish() is None
    assert (folder / "count").read_text() == str(20 + turns)


def test_a_lock_file_that_is_free_can_be_had_at_once(box, folder):
    (folder / "free.lock").touch()
    box.sh("ls /mnt/rw/free.lock")
    (folder / "free.lock").unlink()
    box.sh("set -Ce; cd /mnt/rw; for i in 1 2 3 4 5; do : >free.lock; mv free.lock free; done")


@pytest.mark.parametrize("mode", ["delete", "wal"])
def test_sqlite_loses_no_row_of_writers_on_both_sides(host, guest, neighbour, mode):
    host(f"query('{mode}.db', 'pragma journal_mode={mode}')")
    host(f"query('{mode}.db', 'create table t(n unique, filler)')")
    for side in guest, neighbour:
        side.start(f"insert_rows('{mode}.db', 10)")
    turns = 0
    # SQLite is not fair, so a host that never stopped could starve the slower guest.
    while turns < 30 and guest.is_busy(0.1):
        assert host(f"insert_rows('{mode}.db', 1)") is None
        turns += 1
    assert [guest.finish(), neighbour.finish()] == [None, None]
    for side in host, guest:
        assert side(f"query('{mode}.db', 'pragma integrity_check')") == "ok"
        assert side(f"query('{mode}.db', 'select count(*) from t')") == 20 + turns


def test_sqlite_in_wal_mode_belongs_to_the_side_that_came_first(host, guest, neighbour):
    insert = "db.execute('insert into t values(1)').rowcount"
    for number, (first, second) in enumerate([(host, guest), (guest, host)]):
        first(f"(db := connect('wal{number}.db'))")
        first("db.executescript('pragma journal_mode=wal; create table t(n)')")
        second(f"(db := connect('wal{number}.db'))")
        for _ in range(2):
            assert [first(insert), second(insert)] == [1, LOCKED]
        first("db.close()")
        assert second(insert) == 1
        assert first(f"(db := connect('wal{number}.db')) and {insert}") == LOCKED
        assert second("db.execute('pragma integrity_check').fetchall()") == [["ok"]]
        assert second("db.execute('select count(*) from t').fetchall(), db.close()") == [
            [[3]],
            None,
        ]
    for side in guest, neighbour:
        assert side(f"(db := connect('wal1.db')) and {insert}") == 1


@pytest.mark.parametrize(("name", "byte"), [("secret.db-shm", 128), ("lock.mdb", 0)])
def test_a_file_of_shared_memory_is_for_one_side(host, guest, neighbour, name, byte):
    join = f"lock(fd := use('{name}'), 'posix', 'read', {byte}, 1)"
    assert [host(join), guest(join), host("os.close(fd)")] == ["ok", "EAGAIN", None]
    assert [guest(join), neighbour(join), host(join)] == ["ok", "ok", "EAGAIN"]


def test_locks_in_a_read_only_mount_stay_in_the_guest(box, host, guest, neighbour):
    (box.esq.cwd / "ro/file").touch()
    take = "lock(fd := os.open('../ro/file', os.O_RDONLY), 'flock', 'write')"
    box.sh("true")
    assert [guest(take), neighbour(take), host(take)] == ["ok", "EAGAIN", "ok"]


def test_an_unmount_lets_go(box, tmp_path, host, guest):
    box.do("mount", f"extra={tmp_path}")
    assert guest("lock(fd := use('/mnt/extra/file'), 'ofd', 'write')") == "ok"
    assert host(f"lock(fd := use('{tmp_path}/file'), 'ofd', 'write')") == "EAGAIN"
    box.do("unmount", "extra")
    assert host("lock(fd, 'ofd', 'write')") == "ok"
    assert guest("os.write(fd, b'late')") == "ESTALE"


def test_sandboxes_contend_and_a_dead_owner_lets_go(box):
    other = Box.create(box.esq, "other", "--mount-rw", "rw")
    hold(other, "both")
    assert box.sh("flock -n /mnt/rw/both true || echo busy") == "busy\n"
    kill_and_wait(other.pid)
    assert box.sh("flock -n /mnt/rw/both echo free") == "free\n"


@pytest.mark.slow
def test_a_lock_in_a_checkpoint_is_taken_again_or_fences_its_holder(box, folder, host):
    def holder(sandbox: Box, expression: str) -> object:
        script = 'echo "$0" >/run/ask; head -n1 /run/answer'
        return json.loads(sandbox.do("exec", "--", "sh", "-c", script, expression).stdout)

    box.sh("mkfifo /run/ask /run/answer")
    script = 'exec python3 -Sc "$0" <>/run/ask 1<>/run/answer'
    box.do("exec", "-d", "--", "sh", "-c", script, PROGRAM)
    assert holder(box, "lock(fd := use('kept'), 'posix', 'write'), os.write(fd, b'a')") == ["ok", 1]
    box.do("checkpoint", "held")
    box.do("revert", "held")
    box.sh("true")
    assert host("lock(fd := use('kept'), 'posix', 'write')") == "EAGAIN"

    box.do("fork", "twin", "--from", "held")
    assert holder(Box(box.esq, "twin"), "os.write(fd, b'twin')") == "EIO"
    assert holder(box, "os.write(fd, b'b'), lock(fd, 'posix', 'none')") == [1, "ok"]
    assert host("lock(fd, 'posix', 'write', wait=True), os.pwrite(fd, b'c', 2), os.close(fd)")

    box.do("revert", "held")
    for call in "os.write(fd, b'x')", "lock(fd, 'posix', 'read')", "use('kept-journal')":
        assert holder(box, call) == "EIO"
    assert (folder / "kept").read_text() == "abc"
    holder(box, "os.close(fd)")
    assert holder(box, "lock(fd := use('kept'), 'posix', 'write'), os.write(fd, b'A')") == ["ok", 1]
