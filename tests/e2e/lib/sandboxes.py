"""Named sandboxes and host processes, as tests look at them."""

import json
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from support import Esq, Word, wait_until


def children(pid: int) -> list[int]:
    found: list[int] = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            found += map(int, listing.read_text().split())
    return found


def is_running(pid: int) -> bool:
    """The first thread may be a zombie while others still hold the process's files."""
    with suppress(OSError):
        tasks = Path(f"/proc/{pid}/task")
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
        return state != "Z" or len(list(tasks.iterdir())) > 1
    return False


def stat_of(pid: int) -> list[str]:
    """The fields of /proc/PID/stat from the third on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()


def started(pid: int) -> tuple[int, int]:
    """Sorts processes by age."""
    return int(stat_of(pid)[19]), pid


def is_at_rest(pid: int) -> bool:
    with suppress(OSError):
        threads = Path(f"/proc/{pid}/task").iterdir()
        return all((path / "stat").read_text().rpartition(") ")[2][0] in "SZ" for path in threads)
    return False


def wait_for_rest(pid: int) -> None:
    """Looks more than once, since a thread may wake one that was already seen asleep."""
    wait_until(lambda: all(is_at_rest(pid) for _ in range(3)), "the process to wait")


def qemus_of(pid: int) -> list[int]:
    def is_qemu(child: int) -> bool:
        with suppress(OSError):
            return b"-nodefaults" in Path(f"/proc/{child}/cmdline").read_bytes()
        return False

    return [child for child in children(pid) if is_qemu(child)]


def kill_and_wait(*pids: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not any(map(is_running, pids)), "killed processes to end")


def qemu_wrapper(esq: Esq, path: Path, line: str) -> Path:
    """A script for ESQ_QEMU. In its one line, $qemu is the real program."""
    program = json.loads(esq.run("doctor", "--json", check=False).stdout)["qemu"]["program"]
    bundled = Path(program).parent / "lib/qemu"
    if bundled.exists():
        firmware = bundled.parents[1] / "share/qemu"
        line = f"export QEMU_MODULE_DIR='{bundled}'; set -- -L '{firmware}' \"$@\"\n{line}"
    path.write_text(f"#!/bin/sh\nqemu='{program}'\n{line}\n")
    path.chmod(0o755)
    return path


class Box:
    """A named sandbox of one esq."""

    def __init__(self, esq: Esq, name: str) -> None:
        self.esq = esq
        self.name = name

    @classmethod
    def create(cls, esq: Esq, name: str, *options: Word, **run_options: Any) -> "Box":
        image = () if "--image" in options else ("--image", "alpine")
        esq.run("create", name, *image, *options, **run_options)
        return cls(esq, name)

    def do(self, command: str, *args: Word, **options: Any) -> subprocess.CompletedProcess[Any]:
        return self.esq.run(command, self.name, *args, **options)

    def report(self, command: str, *args: Word) -> Any:
        return json.loads(self.do(command, "--json", *args).stdout)

    def sh(self, script: str) -> str:
        return str(self.do("exec", "--", "sh", "-ec", script).stdout)

    def tags(self) -> list[str]:
        return [row["tag"] for row in self.report("checkpoint", "--list")["checkpoints"]]

    @property
    def pid(self) -> int:
        return int(self.report("inspect")["pid"])

    @property
    def home(self) -> Path:
        return Path(self.esq.env["XDG_STATE_HOME"], "esq/sandboxes", self.name)

    def mib_on_disk(self) -> float:
        """Counts a file with several links once."""
        stats = [path.lstat() for path in self.home.rglob("*")]
        return sum({stat.st_ino: stat.st_blocks for stat in stats}.values()) / 2048
