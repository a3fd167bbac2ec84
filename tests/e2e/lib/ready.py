"""Ready VMs, as tests and benchmarks wait for them and judge them."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from support import Esq, wait_until

# One line: randomness, the time, the host name, and then whatever else a guest could tell apart.
FACTS = (
    "echo $(od -An -N16 -tx8 /dev/urandom | tr -d ' ') $(date +%s) $(hostname)"
    " $(ls -A / /run /tmp /root /dev/shm | md5sum) $(grep -c . /proc/mounts)"
    " $(grep -v -e box -e $(hostname) /etc/hosts | md5sum)"
    " $(cat /proc/[0-9]*/comm | grep -cxE 'env|true')"
)


def check_facts(lines: Sequence[str], names: Sequence[str], times: Sequence[range]) -> None:
    """Of restores of one snapshot, fresh and ready ones."""
    facts = [line.split(maxsplit=3) for line in lines]
    assert len({random for random, *_ in facts}) == len(lines), lines
    assert all(int(each[1]) in span for each, span in zip(facts, times, strict=True)), lines
    assert [each[2] for each in facts] == list(names)
    assert len({each[3] for each in facts}) == 1, lines


def ready_for(esq: Esq) -> list[str]:
    return sorted(row["for"] for row in json.loads(esq.run("ls", "--ready", "--json").stdout))


def await_ready(esq: Esq, purpose: str, count: int = 1, ending: str = "") -> None:
    """Reads the notes itself, since a process each time would slow the VM that is being made."""

    def found() -> bool:
        with suppress(OSError):
            notes = Path(esq.env["XDG_STATE_HOME"]).glob("esq/*/*/ready-vm")
            texts = [note.read_text() for note in notes]
            return (
                sum(text.startswith(purpose) and text.endswith(ending) for text in texts) >= count
            )
        return False

    wait_until(found, f"a VM ready for {purpose}")


def processes_of(esq: Esq) -> set[int]:
    """Every process that was started with that state folder."""
    mark = f"XDG_STATE_HOME={esq.env['XDG_STATE_HOME']}".encode()
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if mark in (process / "environ").read_bytes().split(b"\0"):
                found.add(int(process.name))
    return found - {os.getpid()}
