"""What the owner, QEMU and the guest hold while at rest, and whether that grows."""

import os
import re
from collections import defaultdict
from pathlib import Path

from ready import await_ready
from sandboxes import qemus_of, started, wait_for_rest
from serving import Server
from support import BINARY, wait_until

GUEST_KIB = 1024 * 1024
SIDE = 3
# How far the last readings may all lie above the first ones. The others may not at all.
SLACK = {
    "Owner's memory, MiB": 1,
    "QEMU's own memory, MiB": 16,
    "QEMU's threads": 64,  # its pool for disk requests, where an idle one stays for 10 s
    "Guest's memory in use, MiB": 16,
    "Agent's memory, MiB": 4,
    "Agent's threads": 2,  # a spare for each call on a pipe that was late at one time
    "Disk and checkpoints, MiB": 256,
}
# Each of the disk's layers is open, in QEMU twice, and up to 16 pile up before a merge. The owner
# has those of a ready VM too.
LAYER_DESCRIPTORS = 32
# Free pages wait in a list for each CPU, which MemAvailable does not count.
GUEST = """awk '$1 == "count:" { pages += $2 } END { print 4 * pages }' /proc/zoneinfo
awk '/^(MemTotal|MemAvailable|RssAnon)/ { print $2 }' /proc/meminfo /proc/1/status
ls /proc/1/fd | wc -l
ls /proc/1/task | wc -l
cat /proc/[0-9]*/comm 2>/dev/null | grep -cxE 'sleep|yes' || :"""


def count(pid: int, what: str) -> int:
    return len(os.listdir(f"/proc/{pid}/{what}"))


def own_mib(pid: int) -> float:
    """Without the guest's memory and its translated code, which fill up to fixed sizes."""
    smaps = Path(f"/proc/{pid}/smaps").read_text()
    pattern = r"^\S+-\S+ (\S{4}) .*?^Size: +(\d+).*?^Anonymous: +(\d+).*?^Swap: +(\d+)"
    return sum(
        (int(resident) + int(swapped)) / 1024
        for rights, size, resident, swapped in re.findall(pattern, smaps, re.M | re.S)
        if "x" not in rights and int(size) != GUEST_KIB
    )


def mib_on_disk(folder: Path) -> float:
    stats = [path.lstat() for path in folder.rglob("*")]
    return sum({stat.st_ino: stat.st_blocks for stat in stats}.values()) / 2048


class Gauges:
    HEADING = "| Part | Gauge | First | Most | Last | Flat |\n|---|---|---|---|---|---|"

    def __init__(self, server: Server, title: str) -> None:
        self.server = server
        self.title = title
        self.readings: dict[str, list[float]] = defaultdict(list)
        # A sanitizer holds on to freed memory.
        self.sanitized = re.search(rb"__[at]san_init", BINARY.read_bytes())

    def guest_at_rest(self) -> list[int] | None:
        *numbers, strays = map(int, self.server.sh(GUEST).split())
        return None if strays else numbers

    def read(self) -> None:
        owner = self.server.listening["pid"]
        self.server.wait_for_commands(0)
        listed, total, available, agent, descriptors, threads = wait_until(
            self.guest_at_rest, "rest"
        )
        if has_ready := self.title == "Cycles":
            await_ready(self.server.esq, "a revert")
        wait_until(lambda: len(qemus_of(owner)) == 1 + has_ready, "the old QEMU to end")
        qemu = min(qemus_of(owner), key=started)
        # The last request's thread and socket outlive its reply for a moment.
        wait_for_rest(owner)
        now = {
            **({} if self.sanitized else {"Owner's memory, MiB": own_mib(owner)}),
            "Owner's threads": count(owner, "task"),
            "Owner's descriptors": count(owner, "fd"),
            "QEMU's own memory, MiB": own_mib(qemu),
            "QEMU's threads": count(qemu, "task"),
            "QEMU's descriptors": count(qemu, "fd"),
            "Guest's memory in use, MiB": (total - available - listed) / 1024,
            "Agent's memory, MiB": agent / 1024,
            "Agent's threads": threads,
            "Agent's descriptors": descriptors,
            "Disk and checkpoints, MiB": mib_on_disk(self.server.esq.state),
        }
        for name, value in now.items():
            self.readings[name].append(value)

    def latest(self) -> str:
        return " ".join(f"{values[-1]:.4g}" for values in self.readings.values())

    def is_flat(self, name: str) -> bool:
        values = self.readings[name]
        layers = LAYER_DESCRIPTORS if self.title == "Cycles" and "descriptors" in name else 0
        return min(values[-SIDE:]) <= max(values[:SIDE]) + SLACK.get(name, 0) + layers

    def are_flat(self) -> bool:
        return all(map(self.is_flat, self.readings))

    def rows(self) -> list[str]:
        return [
            f"| {self.title} | {name} | {values[0]:.0f} | {max(values):.0f} | {values[-1]:.0f} "
            f"| {'yes' if self.is_flat(name) else 'NO'} |"
            for name, values in self.readings.items()
        ]
