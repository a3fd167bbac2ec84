"""The environment that every end-to-end test runs in."""

import os
import shutil
import signal
import socket
import tempfile
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from origins import Authority, Listener, Origin, shout_back
from support import BINARY, Esq, isolate_environment

pytest_plugins = [
    "browsing",
    "debian",
    "gateway",
    "images",
    "puppets",
    "reading",
    "serving",
    "small_disks",
    "wheel_host",
]

REPORTS = pytest.StashKey[Path]()


def pytest_configure(config: pytest.Config) -> None:
    if not BINARY.exists():
        raise pytest.UsageError(f"there is no {BINARY}: run make first")
    isolate_environment()
    # A shell starts a background job with these ignored, as nohup does the last.
    # esq would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    scratch = config.stash[REPORTS] = Path(tempfile.mkdtemp(prefix="esq-test-"))
    # A test may run esq as another user, whose reports count too.
    scratch.chmod(0o1777)
    log = f"log_path='{scratch}/report'"
    os.environ.update(
        XDG_STATE_HOME=str(scratch / "state"),
        ASAN_OPTIONS=f"{log}:handle_abort=1",
        UBSAN_OPTIONS=f"{log}:print_stacktrace=1",
        TSAN_OPTIONS=log,
    )


def pytest_unconfigure(config: pytest.Config) -> None:
    if REPORTS in config.stash:
        shutil.rmtree(config.stash[REPORTS])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, None, None]:
    """Fails the test if any esq process, in the background too, left a sanitizer report."""
    try:
        return (yield)
    finally:
        reports = []
        for path in sorted(item.config.stash[REPORTS].glob("report.*")):
            reports.append(path.read_text(errors="replace"))
            path.unlink()
        if reports:
            pytest.fail("a sanitizer reported:\n" + "\n".join(reports), pytrace=False)


@pytest.fixture
def esq(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Esq]:
    with closing(Esq(tmp_path_factory.mktemp("esq"))) as runner:
        yield runner


@pytest.fixture(scope="module")
def module_esq(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Esq]:
    """For fixtures that share one VM among a module's tests."""
    with closing(Esq(tmp_path_factory.mktemp("esq"))) as runner:
        yield runner


@pytest.fixture(scope="module")
def authority(tmp_path_factory: pytest.TempPathFactory) -> Authority:
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="module")
def origin(authority: Authority) -> Iterator[Origin]:
    with Origin(authority, host="localhost") as server:
        yield server


@pytest.fixture(scope="module")
def service() -> Iterator[Listener]:
    """A port of the host that shouts back."""
    with Listener(shout_back) as listener:
        yield listener


@pytest.fixture(scope="module")
def free_port() -> Iterator[Callable[[], int]]:
    """Gives ports that nothing listens on. They stay bound, so only who names one can get it."""
    with ExitStack() as stack:

        def reserve() -> int:
            holder = stack.enter_context(socket.socket())
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind(("127.0.0.1", 0))
            return int(holder.getsockname()[1])

        yield reserve
