"""What the tests of images, saves and downloads share."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pytest

from support import TEST_CACHE, Esq, Word


def report(esq: Esq, *args: Word, **options: Any) -> Any:
    """The result of an `esq image` command."""
    return json.loads(esq.run("image", *args, "--json", **options).stdout)


def listed(esq: Esq) -> dict[str, dict[str, Any]]:
    return {row["name"]: row for row in report(esq, "ls")}


def refusal(esq: Esq, *args: Word, status: int = 1, **options: Any) -> str:
    result = esq.run(*args, check=False, **options)
    assert result.returncode == status, result.stderr
    return str(result.stderr)


@contextmanager
def held(entry: Path) -> Iterator[None]:
    """Marks a cache entry as in use, as esq does, so that no other esq evicts it."""
    descriptor = os.open(entry, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield
    finally:
        os.close(descriptor)


def use_own_cache(esq: Esq, warm: bool = False, both_cpus: bool = False) -> Path:
    """Gives esq a cache that it may ruin, with the downloads and perhaps Alpine's snapshots."""
    alpine = report(esq, "prepare", "--image", "alpine", cwd=esq.home)["id"]
    shared, own = Path(esq.env["ESQ_CACHE_DIR"]), esq.home / "cache with spaces é"
    cpu = "" if both_cpus else os.uname().machine

    def copy(entry: Path) -> None:
        shutil.copytree(entry, own / entry.relative_to(shared), copy_function=link_or_copy)

    for entry in filter(Path.is_dir, shared.glob(f"wheels/[!.]*{cpu}")):
        copy(entry)
    for entry in shared.glob("snapshots/[!.]*") if warm else []:
        with suppress(FileNotFoundError), held(entry):
            if json.loads((entry / "snapshot.json").read_text())["image"] == alpine:
                copy(entry)
    esq.env["ESQ_CACHE_DIR"] = str(own)
    return own


@pytest.fixture(scope="module")
def module_cache(module_esq: Esq) -> Iterator[Path]:
    """A cache for one module, so that the snapshots of its images do not fill the shared one."""
    cache = use_own_cache(module_esq, warm=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ESQ_CACHE_DIR", str(cache))
        yield cache
    shutil.rmtree(cache)


def link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def wheel_file(package: str, version: str, platform: str) -> Path:
    """One of Quicksand's wheels for this CPU, fetched by pip once."""
    tag = f"{platform}_{os.uname().machine}"
    name = f"{package.replace('-', '_')}-{version}-py3-none-{tag}.whl"
    folder = TEST_CACHE / "wheels"
    if not (folder / name).exists():
        partial = folder / f"partial-{os.getpid()}"
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--platform", tag]
        subprocess.run([*pip, "--dest", str(partial), f"{package}=={version}"], check=True)
        (partial / name).rename(folder / name)
        partial.rmdir()
    return folder / name


def leftovers(*folders: Path) -> list[Path]:
    """Whatever unfinished work is below these folders."""
    patterns = (".esq-*", "*.part")
    return [path for top in folders for pattern in patterns for path in top.rglob(pattern)]


def in_own_mounts(script: str, *args: str | Path) -> list[str]:
    """A command that runs the script, which may mount things, and then whatever words follow."""
    unshare = ["unshare", "--user", "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this host gives ordinary users no mount namespace")
    whole = f'{script}\nshift {len(args)}\nexec "$@"'
    return [*unshare, "sh", "-ec", whole, "sh", *map(str, args)]


def run_on_small_disk(esq: Esq, folder: Path, kib: int, *args: Word) -> tuple[str, list[str]]:
    """Runs esq with only that much room in folder. Gives its stderr and the files left there."""
    folder.mkdir(parents=True, exist_ok=True)
    mount = in_own_mounts(f'mount -t tmpfs -o size={kib}k none "$1"', folder)
    then_list = ["sh", "-c", '! "$@" && find "$0" -type f', str(folder)]
    result = subprocess.run(
        [*mount, *then_list, *esq.argv(*args)], env=esq.env, cwd=esq.cwd, capture_output=True
    )
    assert result.returncode == 0, "esq did not fail"
    return result.stderr.decode(), result.stdout.decode().splitlines()
