"""A sandbox with a display, and what its screenshots hold."""

import struct
import zlib
from dataclasses import dataclass

from sandboxes import Box
from support import Word

WIDTH, HEIGHT = 1280, 800


@dataclass
class Picture:
    width: int
    height: int
    rgb: bytes

    def at(self, x: int, y: int) -> tuple[int, ...]:
        start = 3 * (y * self.width + x)
        return tuple(self.rgb[start : start + 3])

    def __repr__(self) -> str:
        return f"<{self.width}x{self.height} picture {zlib.crc32(self.rgb):08x}>"


def decode_png(data: bytes) -> Picture:
    """Knows only the layout that esq writes. The page's test has Chromium decode it too."""
    assert data[:8] == b"\x89PNG\r\n\x1a\n"
    width, height = struct.unpack_from(">II", data, 16)
    filtered = zlib.decompress(data[data.index(b"IDAT") + 4 : -16])
    stride = 3 * width
    low, high = (int.from_bytes(bytes([bits]) * stride, "big") for bits in (0x7F, 0x80))
    rows, above = [], 0
    for start in range(0, len(filtered), stride + 1):
        assert filtered[start] == 2
        row = int.from_bytes(filtered[start + 1 : start + 1 + stride], "big")
        # Adds all the bytes of two rows at once, with no carry between them.
        above = ((row & low) + (above & low)) ^ ((row ^ above) & high)
        rows.append(above.to_bytes(stride, "big"))
    return Picture(width, height, b"".join(rows))


class Desktop(Box):
    def act(self, action: str, *args: Word) -> str:
        return str(self.esq.run("desktop", action, self.name, *args).stdout)

    def picture(self) -> Picture:
        return decode_png(self.esq.run("desktop", "screenshot", self.name, "-", text=False).stdout)
