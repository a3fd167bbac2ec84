"""Debian 13 guests, since the tests cannot rely on Alpine's mirror. Each is built once."""

import fcntl
import os
import subprocess
from pathlib import Path

import pytest

from support import BINARY, REPOSITORY, TEST_CACHE, Esq

FOLDER = TEST_CACHE / "debian"


def debian_archive(variant: str) -> Path:
    """The root file system: "base" has bash and python3, and "tools" much more."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    with open(FOLDER / "archives.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        script = ["sh", str(REPOSITORY / "tests/debian-rootfs.sh"), variant, str(FOLDER)]
        return Path(subprocess.check_output(script, text=True).strip())


class Debian:
    """Call it with an Esq to give that user the image. It returns the name for --image."""

    def __init__(self, variant: str, name: str) -> None:
        archive = debian_archive(variant)
        state = FOLDER / archive.name.partition(".")[0]
        self.name = name
        self.entry = state / "esq/images" / name
        with open(FOLDER / f"{variant}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self.entry.exists():
                env = {**os.environ, "XDG_STATE_HOME": str(state)}
                subprocess.run(
                    [BINARY, "image", "import", archive, "--name", name], env=env, check=True
                )

    def __call__(self, esq: Esq) -> str:
        link = esq.state / "esq/images" / self.name
        if not link.is_symlink():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(self.entry)
        return self.name


@pytest.fixture(scope="session")
def debian() -> Debian:
    """With python3, pip, git, ripgrep, curl, nodejs, npm, sqlite3, gcc, make and vi."""
    return Debian("tools", "debian")


@pytest.fixture(scope="session")
def debian_base() -> Debian:
    return Debian("base", "debian-base")
