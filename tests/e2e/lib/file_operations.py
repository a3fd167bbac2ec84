"""File operations as data, so that the same ones run on the host and, as a program, in a guest."""

import ctypes
import errno
import json
import mmap
import os
import random
import stat
import sys
from typing import Any

NAMES = ("a", "b", "c", "é \udcff")
RENAME_EXCHANGE = 2


def random_path(chance: random.Random) -> str:
    return "/".join(chance.choices(NAMES, k=chance.choice((1, 1, 2, 2, 2, 3))))


def random_operation(chance: random.Random) -> list[Any]:
    path, other = random_path(chance), random_path(chance)
    text = chance.choice("xyz") * chance.choice((1, 1, 100, 5000))
    choices: list[list[Any]] = [
        ["write", path, os.O_CREAT | os.O_TRUNC, 0, text],
        ["write", path, os.O_CREAT | os.O_EXCL, 0, text],
        ["write", path, os.O_APPEND, 0, text],
        ["write", path, 0, chance.randrange(6000), text],
        ["map", path, text[0]],
        ["truncate", path, chance.randrange(9000)],
        ["mkdir", path],
        ["mkdir", path],
        ["rmdir", path],
        ["unlink", path],
        ["rename", path, other],
        ["rename", path, other],
        ["link", path, other],
        ["symlink", chance.choice(NAMES), path],
        ["chmod", path, chance.choice((0o700, 0o755, 0o777))],
        ["utime", path, chance.randrange(1 << 60)],
    ]
    return chance.choice(choices)


def carry_out(top: int, verb: str, path: str, *rest: Any) -> None:
    if verb in ("write", "map", "truncate"):
        fd = os.open(path, os.O_RDWR | (rest[0] if verb == "write" else 0), 0o600, dir_fd=top)
        with open(fd, "r+b", buffering=0) as file:
            if verb == "write":
                file.seek(rest[1])
                file.write(rest[2].encode())
            elif verb == "truncate":
                file.truncate(rest[0])
            elif os.fstat(fd).st_size:
                with mmap.mmap(fd, 0) as mapping:
                    mapping[-1] = ord(rest[0])
    elif verb in ("rename", "link"):
        options = {"follow_symlinks": False} if verb == "link" else {}
        getattr(os, verb)(path, rest[0], src_dir_fd=top, dst_dir_fd=top, **options)
    elif verb == "swap":
        libc = ctypes.CDLL(None, use_errno=True)
        if libc.renameat2(top, os.fsencode(path), top, os.fsencode(rest[0]), RENAME_EXCHANGE):
            raise OSError(ctypes.get_errno(), verb)
    elif verb == "read":
        fd = os.open(path, os.O_RDONLY, dir_fd=top)
        try:
            os.listdir(fd) if stat.S_ISDIR(os.fstat(fd).st_mode) else os.read(fd, 1 << 20)
        finally:
            os.close(fd)
    elif verb == "utime":
        os.utime(path, ns=(rest[0], rest[0]), dir_fd=top, follow_symlinks=False)
    elif verb == "mkdir":
        os.mkdir(path, 0o700, dir_fd=top)
    else:
        getattr(os, verb)(path, *rest, dir_fd=top)


def apply(directory: str, operations: list[list[Any]]) -> list[str]:
    """What each operation gave: "ok", or the name of its error."""
    top = os.open(directory, os.O_RDONLY)
    results = []
    for operation in operations:
        try:
            carry_out(top, *operation)
            results.append("ok")
        except OSError as error:
            results.append(errno.errorcode[error.errno or 0])
    os.close(top)
    return results


def describe(top: str, exactly: bool, below: str = "") -> dict[str, Any]:
    """A tree's content. Only views of one and the same tree are exactly alike."""
    listed = sorted(os.listdir(f"{top}{below}"))
    tree: dict[str, Any] = {f"{below}/": listed}
    for name in NAMES:
        path = f"{below}/{name}"
        if not os.path.lexists(top + path):
            continue
        info = os.lstat(top + path)
        tree[path] = [oct(info.st_mode), info.st_nlink]
        if exactly:
            tree[path] += [info.st_ino, info.st_mtime_ns, info.st_size]
        if stat.S_ISDIR(info.st_mode):
            tree |= describe(top, exactly, path)
        elif stat.S_ISLNK(info.st_mode):
            tree[path].append(os.readlink(top + path))
        else:
            with open(top + path) as file:
                tree[path].append(file.read())
    return tree


if __name__ == "__main__":
    for line in sys.stdin:
        function, *arguments = json.loads(line)
        print(json.dumps(globals()[function](*arguments)), flush=True)
