"""A program for either side of a mount. It evaluates each line, and prints the result as JSON."""

import errno
import fcntl
import json
import os
import queue
import sqlite3
import struct
import sys
import threading
import time
from contextlib import closing
from typing import Any

RANGE = "hhqqi4x"
TYPES = {"read": fcntl.F_RDLCK, "write": fcntl.F_WRLCK, "none": fcntl.F_UNLCK}
OPERATIONS = {"read": fcntl.LOCK_SH, "write": fcntl.LOCK_EX, "none": fcntl.LOCK_UN}
VERBS = {
    "posix": (fcntl.F_SETLK, fcntl.F_SETLKW),
    "ofd": (fcntl.F_OFD_SETLK, fcntl.F_OFD_SETLKW),
}
results: queue.Queue[Any] = queue.Queue()


def use(path: str) -> int:
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o644)


def lock(fd: int, kind: str, to: str, start: int = 0, size: int = 0, wait: bool = False) -> str:
    if kind == "flock":
        fcntl.flock(fd, OPERATIONS[to] | (0 if wait else fcntl.LOCK_NB))
    else:
        fcntl.fcntl(fd, VERBS[kind][wait], struct.pack(RANGE, TYPES[to], 0, start, size, 0))
    return "ok"


def blocker(fd: int, start: int = 0, size: int = 0) -> list[Any]:
    asked = struct.pack(RANGE, fcntl.F_WRLCK, 0, start, size, 0)
    found, _, *rest = struct.unpack(RANGE, fcntl.fcntl(fd, fcntl.F_GETLK, asked))
    return [next(name for name in TYPES if TYPES[name] == found), *rest]


def count_under_lock(kind: str, times: int) -> None:
    """Each turn replaces another file than the one that is locked."""
    for _ in range(times):
        fd = use("guard")
        lock(fd, kind, "write", wait=True)
        with open("count") as old, open("count.new", "w") as new:
            new.write(str(int(old.read()) + 1))
        os.replace("count.new", "count")
        os.close(fd)


def count_under_lock_file(kind: str, times: int) -> None:
    """As git does it, or with a directory."""
    give_up = time.monotonic() + 60
    while times:
        try:
            os.mkdir("count.lock") if kind == "directory" else open("count.lock", "x").close()
        except FileExistsError:
            if time.monotonic() > give_up:
                raise
            time.sleep(0.001)
            continue
        draft = "count.new" if kind == "directory" else "count.lock"
        with open("count") as old, open(draft, "w") as new:
            new.write(str(int(old.read()) + 1))
        os.replace(draft, "count")
        if kind == "directory":
            os.rmdir("count.lock")
        times -= 1


def connect(path: str, timeout: float = 0) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout, isolation_level=None)


def query(path: str, statement: str) -> Any:
    with closing(connect(path, 120)) as db:
        return (db.execute(statement).fetchone() or [None])[0]


def insert_rows(path: str, times: int) -> None:
    """Each row is numbered by what its writer saw."""
    for _ in range(times):
        query(path, "insert into t select count(*), randomblob(3000) from t")


def start_waiting(fd: int, count: int) -> Any:
    """Returns what the first to give up got."""
    call = f"lock({fd}, 'posix', 'read', wait=True)"
    for _ in range(count):
        threading.Thread(target=lambda: results.put(evaluate(call))).start()
    return results.get()


def evaluate(line: str) -> Any:
    try:
        return eval(line, globals())
    except OSError as error:
        return errno.errorcode[error.errno or 0].replace("EDEADLOCK", "EDEADLK")
    except sqlite3.Error as error:
        return str(error)


if __name__ == "__main__":
    for request in sys.stdin:
        print(json.dumps(evaluate(request), default=repr), flush=True)
