"""esq on a terminal of its own, as a person at a keyboard has it."""

import fcntl
import os
import pty
import select
import termios
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from support import Esq, Variables, Word

PATIENCE = 600


@contextmanager
def pty_pair() -> Iterator[tuple[int, int]]:
    """Our end, and the program's."""
    ours, theirs = pty.openpty()
    try:
        yield ours, theirs
    finally:
        os.close(ours)
        os.close(theirs)


def shown_by(esq: Esq, *words: Word, check: bool = True, **env: str | None) -> str:
    """All that a short run writes to a terminal."""
    ours, theirs = pty.openpty()
    env = {"TERM": "xterm", "NO_COLOR": None, **env}
    esq.run(*words, stdout=theirs, stderr=theirs, env=env, check=check)
    os.close(theirs)
    shown = b""
    # A terminal's end is an error.
    with open(ours, "rb", buffering=0) as screen, suppress(OSError):
        while piece := screen.read(65_536):
            shown += piece
    return shown.decode()


class Terminal:
    """Use it with contextlib.closing."""

    def __init__(self, esq: Esq, *args: Word, env: Variables | None = None) -> None:
        self.ours, self.theirs = pty.openpty()
        termios.tcsetwinsize(self.theirs, (40, 120))
        self.unread = b""
        self.process = esq.start(
            *args,
            env={"TERM": "xterm", **(env or {})},
            stdin=self.theirs,
            stdout=self.theirs,
            stderr=self.theirs,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY),
        )

    def type(self, keys: str) -> None:
        os.write(self.ours, keys.encode())

    def expect(self, text: str) -> str:
        """Returns what was shown before the text."""
        for _ in range(PATIENCE * 10):
            before, found, after = self.unread.partition(text.encode())
            if found:
                self.unread = after
                return before.decode(errors="replace")
            ended = self.process.poll() is not None
            if select.select([self.ours], [], [], 0.1)[0]:
                self.unread += os.read(self.ours, 1 << 16)
            elif ended:
                break
        raise AssertionError(f"{text!r} was not shown: {self.unread!r}")

    def status(self) -> int:
        return self.process.wait(PATIENCE)

    def close(self) -> None:
        os.close(self.ours)
        os.close(self.theirs)
