"""Quicksand as the peer: on esq's QEMU, always under TCG, and with a deadline on every call."""

import asyncio
import logging
import os
from collections.abc import Awaitable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from quicksand import Sandbox

from harness import CPUS, MEMORY_MIB, Bench, RunLost, note, process_tree

DEADLINE = 120
T = TypeVar("T")


def use_qemu(program: Path) -> list[str]:
    """Puts that QEMU where Quicksand looks, and returns the arguments that it needs."""
    if not os.environ["PATH"].startswith(f"{program.parent}:"):
        os.environ["PATH"] = f"{program.parent}:{os.environ['PATH']}"
    modules = program.parent / "lib/qemu"
    if not modules.exists():
        return []
    os.environ["QEMU_MODULE_DIR"] = str(modules)
    return ["-L", str(program.parent / "share/qemu")]


class Quicksand:
    """One VM, stopped at the end of a `with`. A call that fails or hangs raises RunLost.

    In a run without peers there is no VM, and the calls that prepare one do nothing.
    image is a name or the path of a save. The other options are those of Quicksand's Sandbox.
    """

    def __init__(self, bench: Bench, image: str | Path = "alpine", **options: Any) -> None:
        os.environ["QUICKSAND_AUTO_INSTALL"] = "0"
        logging.getLogger("quicksand").setLevel(logging.ERROR)
        self._options = {
            "image": str(image),
            "cpus": CPUS,
            "memory": f"{MEMORY_MIB}M",
            "extra_qemu_args": use_qemu(Path(bench.qemu["program"])),
            **options,
            # Its default would probe /dev/kvm.
            "accel": "tcg",
        }
        self._wanted = bench.with_peers
        self._saves = bench.scratch / "quicksand-saves"
        self._loop = asyncio.new_event_loop()
        self._sandbox: Any = None

    def __enter__(self) -> "Quicksand":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._loop.close()

    def _call(self, what: str, work: Awaitable[T], deadline: float = DEADLINE) -> T:
        try:
            return self._loop.run_until_complete(asyncio.wait_for(work, deadline))
        except (TimeoutError, RuntimeError, OSError) as error:
            raise RunLost(f"Quicksand's {what}: {error!r}") from error

    def start(self, tries: int = 1) -> None:
        """Boots a new VM. Give more tries where the start is not what is timed."""
        for left in reversed(range(tries if self._wanted else 0)):
            self.stop()
            self._sandbox = Sandbox(**self._options)
            try:
                self._call("start", self._sandbox.start())
                return
            except RunLost as lost:
                if not left:
                    raise
                note(f"trying again after {lost}")

    def execute(self, command: str, deadline: float = DEADLINE, **options: Any) -> str:
        """The output of a shell command that must succeed."""
        if not self._wanted:
            return ""
        work = self._sandbox.execute(command, timeout=deadline, **options)
        result = self._call("execute", work, deadline + 10)
        if result.exit_code == -1:
            raise RunLost(f"Quicksand's execute: {result.stderr}")
        assert result.exit_code == 0, f"{command}: {result.stderr}"
        return str(result.stdout)

    def checkpoint(self, tag: str) -> None:
        self._call("checkpoint", self._sandbox.checkpoint(tag))

    def revert(self, tag: str) -> None:
        """Quicksand does not report a failed revert, so check with a marker file."""
        self._call("revert", self._sandbox.revert(tag))

    def save(self, name: str, **options: Any) -> Path:
        self._call("save", self._sandbox.save(name, workspace=self._saves, **options))
        return self._saves / name

    def qemu_pid(self) -> int:
        """Quicksand starts QEMU through a script. Only one of its VMs may be running."""
        (pid,) = (
            pid
            for reaper in process_tree(os.getpid())
            if b"_reaper.py" in Path(f"/proc/{reaper}/cmdline").read_bytes()
            for pid in process_tree(reaper)[1:2]
        )
        return pid

    def stop(self) -> None:
        if self._sandbox:
            # A QEMU that outlives this still ends with the benchmark, through Quicksand's reaper.
            with suppress(RunLost):
                self._call("stop", self._sandbox.stop(), 30)
        self._sandbox = None
