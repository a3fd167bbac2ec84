"""Builds esq as it was at a commit of the repository's history."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from support import REPOSITORY, TEST_CACHE

PROGRAMS = ("esq", "tests/tools/bare_proxy")


def build_of(revision: str) -> Path | None:
    """Each commit is built once. None if this clone does not have it."""
    git = ["git", "-C", str(REPOSITORY)]
    lookup = [*git, "rev-parse", "--quiet", "--verify", f"{revision}^{{commit}}"]
    commit = subprocess.run(lookup, capture_output=True, text=True).stdout.strip()
    if not commit:
        return None
    folder = TEST_CACHE / "builds" / commit[:12]
    if not (folder / "esq").exists():
        (folder / "tests/tools").mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as top:
            sources = subprocess.check_output([*git, "archive", commit])
            subprocess.run(["tar", "-xC", top], input=sources, check=True)
            plain = {**os.environ, "MAKEFLAGS": "", "SANITIZE": ""}
            targets = [f"build/release/{program}" for program in PROGRAMS]
            subprocess.run(["make", "-sj2", "-C", top, *targets], env=plain, check=True)
            for program in reversed(PROGRAMS):
                shutil.move(f"{top}/build/release/{program}", folder / program)
    return folder / "esq"
