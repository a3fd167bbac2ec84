"""Runs the esq under test as a user would, away from that user's own files."""

import os
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

REPOSITORY = Path(__file__).resolve().parents[3]
BINARY = Path(os.environ.get("ESQ_TEST_BINARY") or REPOSITORY / "esq").resolve()
TEST_CACHE = Path(os.environ.get("ESQ_TEST_CACHE") or Path.home() / ".cache/esq-test").resolve()
# These choose what the tests run on; any other ESQ_ variable would change what they mean.
KEPT_VARIABLES = ("ESQ_TEST_", "ESQ_QEMU", "ESQ_WHEEL_DIR")
# Through these esq would find the images of a developer's own Quicksand.
PYTHON_PLACES = ("VIRTUAL_ENV", "CONDA_PREFIX", "PIPX_HOME", "UV_TOOL_DIR", "PYTHONUSERBASE")

Word = str | bytes | int | Path
# None unsets a variable.
Variables = Mapping[str, str | Path | None]
T = TypeVar("T")


def has_thread_sanitizer() -> bool:
    return b"__tsan_init" in BINARY.read_bytes()


def isolate_environment() -> None:
    """Sets the variables that every esq started from this process gets."""
    for name in list(os.environ):
        if name.startswith(("ESQ_", "EXTERNAL_SANDBOX_", "XDG_", *PYTHON_PLACES)):
            if not name.startswith(KEPT_VARIABLES):
                del os.environ[name]
    os.environ.update(
        # Opening /dev/kvm can take down a host whose nested virtualisation is broken.
        ESQ_ACCEL="tcg",
        ESQ_CACHE_DIR=str(TEST_CACHE / "cache"),
        # No test may reach the real one, and esq refuses this before it opens anything.
        ESQ_QUICKSAND_INDEX="file:///no-index",
        ESQ_TEST_BINARY=str(BINARY),
        ESQ_TEST_CACHE=str(TEST_CACHE),
    )


class Esq:
    """One user's esq: a fresh home, state and current directory, and the shared cache."""

    def __init__(self, root: Path) -> None:
        self.binary = BINARY
        self.home = root / "home"
        self.state = root / "state"
        self.cwd = root / "work"
        for directory in (self.home, self.state, self.cwd):
            directory.mkdir()
        self.env = {**os.environ, "HOME": str(self.home), "XDG_STATE_HOME": str(self.state)}
        if arch := os.environ.get("ESQ_TEST_ARCH"):
            (self.home / ".config/esq").mkdir(parents=True)
            (self.home / ".config/esq/config.toml").write_text(f'arch = "{arch}"\n')
        self._started: list[subprocess.Popen[Any]] = []

    def argv(self, *args: Word) -> list[str]:
        words = (self.binary, *args)
        return [str(word) if isinstance(word, int) else os.fsdecode(word) for word in words]

    def environment(self, changes: Variables | None = None) -> dict[str, str]:
        merged = {**self.env, **(changes or {})}
        return {name: str(value) for name, value in merged.items() if value is not None}

    def run(
        self,
        *args: Word,
        check: bool = True,
        env: Variables | None = None,
        text: bool = True,
        **options: Any,
    ) -> subprocess.CompletedProcess[Any]:
        """Runs esq to its end and captures its output. The options are subprocess.run's."""
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        result = subprocess.run(
            self.argv(*args), env=self.environment(env), text=text, **self._defaults(options)
        )
        assert not check or result.returncode == 0, (
            f"{result.args} exited with {result.returncode}:\n{result.stderr}"
        )
        return result

    def start(
        self, *args: Word, env: Variables | None = None, text: bool = True, **options: Any
    ) -> subprocess.Popen[Any]:
        """Starts esq with piped output. It is ended with the fixture, if it still runs then."""
        options.setdefault("stdin", subprocess.DEVNULL)
        process = subprocess.Popen(
            self.argv(*args), env=self.environment(env), text=text, **self._defaults(options)
        )
        self._started.append(process)
        return process

    def close(self) -> None:
        for process in self._started:
            # SIGTERM first, so that LeakSanitizer gets its turn.
            process.terminate()
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        for sandbox in Path(self.env["XDG_STATE_HOME"]).glob("esq/sandboxes/*/sandbox.json"):
            self.run("stop", sandbox.parent.name, check=False, cwd="/")

    def _defaults(self, options: dict[str, Any]) -> dict[str, Any]:
        return {"cwd": self.cwd, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}


def wait_until(condition: Callable[[], T | None], what: str, seconds: float = 120) -> T:
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result
