"""Debian 13 guests, since the tests cannot rely on Alpine's mirror. Each is built once."""

import fcntl
import hashlib
import json
import os
import subprocess
import tarfile
import tempfile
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


def export_of_disk(archive: Path, folder: Path) -> Path:
    """An export is how an image with a kernel of its own gets imported."""
    subprocess.run(["tar", "-C", folder, "--no-same-owner", "-xf", archive], check=True)
    manifest = dict.fromkeys(("id", "name", "label", "diskSha256"), "debian")
    more = {"version": 1, "distribution": "13", "arch": os.uname().machine, "diskBytes": 1}
    (folder / "image.json").write_text(json.dumps(manifest | more))
    paths = {f"base/{path.name}": path for path in sorted(folder.iterdir())}
    files = [
        {
            "path": name,
            "size": path.stat().st_size,
            "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
        }
        for name, path in paths.items()
    ]
    index = folder / "esq-export.json"
    index.write_text(json.dumps({"version": 1, "name": "debian", "files": files}))
    with tarfile.open(folder / "export.tar", "w") as tar:
        for name, path in {index.name: index, **paths}.items():
            tar.add(path, name)
    return folder / "export.tar"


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
                with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
                    if variant.endswith("-disk"):
                        archive = export_of_disk(archive, Path(scratch))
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


@pytest.fixture(scope="session")
def debian_systemd() -> Debian:
    """The base with systemd, udev, dbus and a user quicksand, on Debian's own cloud kernel."""
    return Debian("systemd-disk", "debian-systemd")
