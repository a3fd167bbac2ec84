"""The test's end of tests/preload/stepper.c."""

import struct
from pathlib import Path

from puppets import PRELOADS

STEPPER = PRELOADS / "stepper.so"


class Stepper:
    """Holds a process before its nth rename, or run of writes or removals."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.write_bytes(bytes(8))

    def set(self, steps: int) -> None:
        with self.path.open("r+b") as file:
            file.write(struct.pack("ii", steps, 0))

    def held(self) -> int:
        return int(struct.unpack("ii", self.path.read_bytes())[1])
