"""For tests of --mount-cow: trees on the host, and a sandbox to review."""

import os
import shutil
import stat
import subprocess
from collections.abc import Mapping
from pathlib import Path

from sandboxes import Box, kill_and_wait, qemus_of
from support import Esq, Word

GIT = ("git", "-c", "user.name=Tester", "-c", "user.email=tester@example.com")


def write_files(top: Path, files: Mapping[str, str | bytes]) -> None:
    for name, content in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(content.encode() if isinstance(content, str) else content)


def tree(top: Path, as_git_sees_it: bool = False) -> dict[str, tuple[str, bytes]]:
    """Each path's mode and content. Git knows no directory, and of a mode only one bit."""
    found = {}
    for path in top.rglob("*"):
        mode = stat.filemode(path.lstat().st_mode)
        content = b""
        if mode[0] != "d":
            content = os.fsencode(os.readlink(path)) if mode[0] == "l" else path.read_bytes()
        if not as_git_sees_it:
            found[str(path.relative_to(top))] = (mode, content)
        elif mode[0] != "d":
            found[str(path.relative_to(top))] = (mode[0] + mode[3], content)
    return found


def git(top: Path, *args: str | Path, patch: bytes | None = None) -> str:
    env = {"PATH": os.environ["PATH"], "GIT_CEILING_DIRECTORIES": str(top.parent)}
    return subprocess.check_output([*GIT, *args], cwd=top, env=env, input=patch).decode()


class Workspace:
    """The running sandbox `name`, which has esq's current directory as a copy-on-write mount."""

    def __init__(self, esq: Esq, name: str) -> None:
        self.esq, self.name, self.top = esq, name, esq.cwd
        self.has_clean_start = False

    def reset(self, files: Mapping[str, str | bytes]) -> None:
        """Goes back to the first call, so that the guest has not read what other tests left."""
        self.run("revert" if self.has_clean_start else "checkpoint", "clean")
        self.has_clean_start = True
        for path in self.top.iterdir():
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        write_files(self.top, files)

    def run(self, verb: str, *args: Word, check: bool = True) -> subprocess.CompletedProcess[str]:
        return self.esq.run(verb, self.name, *args, check=check)

    def sh(self, script: str) -> str:
        return self.run("exec", "--", "sh", "-ec", script).stdout

    def kill(self) -> None:
        """Ends the owner and its QEMU as a crash would."""
        pid = Box(self.esq, self.name).pid
        kill_and_wait(pid, *qemus_of(pid))

    def names(self, *args: Word) -> list[str]:
        return self.run("diff", "--name-status", *args).stdout.replace("\t", " ").splitlines()

    def patch(self) -> bytes:
        return bytes(self.esq.run("diff", self.name, text=False).stdout)
