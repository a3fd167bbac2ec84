"""Checkpoints and reverts, checked against a model of the guest's memory, disk and mount."""

import hashlib
import random

from ready import await_ready
from serving import Server

BLOCK = 4096
BLOCKS = 32
KEPT_CHECKPOINTS = 8
MEMORY, DISK = "/dev/shm/soak", "/root/soak"
# The disk is read past the page cache, which a revert restores as part of the memory.
SHOW = f"""md5sum <{MEMORY}; dd if={DISK} iflag=direct bs={BLOCK * BLOCKS} status=none | md5sum
read -r line <from-host; echo $line; echo $line >from-guest"""


class Cycles:
    def __init__(self, server: Server, chance: random.Random) -> None:
        self.server = server
        self.random = chance
        self.blocks = (bytes(BLOCK),) * BLOCKS
        self.kept: dict[str, tuple[bytes, ...]] = {}
        server.sh(f"head -c {BLOCK * BLOCKS} /dev/zero | tee {MEMORY} >{DISK}")
        # From its first revert on it keeps a VM ready, which every reading then counts.
        self.checkpoint("start")
        self.revert("start")

    def run(self, numbers: range) -> None:
        for number in numbers:
            self.change()
            self.checkpoint(f"c{number}")
            self.change()
            tags = list(self.kept)
            # Otherwise a revert meets a VM that is not ready yet, or none.
            if self.random.random() < 0.5:
                await_ready(self.server.esq, "a revert", ending=f" to c{number}")
            self.revert(tags[-1] if self.random.random() < 0.8 else self.random.choice(tags))

    def control(self, method: str, path: str, **body: str) -> None:
        reply = self.server.control(method, f"/esq/v1/{path}", *filter(None, [body]))
        assert reply.status < 300, f"{path} {body}: {reply.body!r}"

    def change(self) -> None:
        """One block, so that the others must come from older layers and page files."""
        at, text = self.random.randrange(BLOCKS), self.random.randbytes(BLOCK // 2).hex()
        write = f'printf {text} | dd of="$file" bs={BLOCK} seek={at} conv=notrunc status=none'
        self.server.sh(f"for file in {MEMORY} {DISK}; do {write}; done")
        self.blocks = (*self.blocks[:at], text.encode(), *self.blocks[at + 1 :])

    def checkpoint(self, tag: str) -> None:
        self.control("POST", "checkpoints", tag=tag)
        self.kept[tag] = self.blocks
        if len(self.kept) > KEPT_CHECKPOINTS:
            doomed = self.random.choice(list(self.kept)[:-1])
            self.control("DELETE", f"checkpoints/{doomed}")
            del self.kept[doomed]

    def revert(self, tag: str) -> None:
        """The checkpoint has an older from-host in its caches, and the guest must see the new."""
        folder, line = self.server.esq.cwd, self.random.randbytes(8).hex()
        (folder / "from-host").write_text(f"{line}\n")
        self.control("POST", "revert", tag=tag)
        self.blocks = self.kept[tag]
        digest = hashlib.md5(b"".join(self.blocks)).hexdigest()
        found = self.server.sh(SHOW).split()
        assert found == [digest, "-", digest, "-", line], f"{tag}: {found}, not {digest} {line}"
        assert (folder / "from-guest").read_text() == f"{line}\n", tag
