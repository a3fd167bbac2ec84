"""What the tests of `esq image build` share."""

import re
import subprocess
from collections.abc import Mapping

from support import Esq


def write(esq: Esq, files: Mapping[str, str | bytes]) -> None:
    for name, content in files.items():
        path = esq.cwd / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def cached_lines(build: subprocess.CompletedProcess[str]) -> list[int]:
    """The lines of the Containerfile whose steps came from the cache."""
    return [int(line) for line in re.findall(r":(\d+): cached: ", build.stderr)]
