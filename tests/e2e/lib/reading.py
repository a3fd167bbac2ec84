"""A reader of the manual, who types its shell blocks into bash on a terminal."""

import copy
import os
import re
import select
import shutil
import socket
import termios
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from pathlib import Path

import pytest

from alpine_mirror import AlpineMirror
from file_server import FileServer
from manual import Block, find_block
from running import dead_end, isolate
from support import BINARY, Esq, wait_until
from terminal import Terminal

PROMPT = re.compile(rb"<<status (\d+)>>")
SETUP = "stty -echo; set +H -o pipefail; unset HISTFILE; PS2=; PS1='<<status $?>>'"
ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\r")
# What a person does while a command runs. It returns the exit statuses to accept, if not just 0.
Action = Callable[["Reader"], int | set[int] | None]


class Shown(dict[str, str]):
    """What each command printed. A part of the command is enough to look it up."""

    def __missing__(self, part: str) -> str:
        (output,) = (output for command, output in self.items() if part in command)
        return output


class Reader:
    """Change esq.env and esq.cwd before the first command, which starts the shell."""

    def __init__(self, esq: Esq, blocks: list[Block]) -> None:
        self.esq = esq
        self.unread_blocks = blocks
        self.programs = esq.home / "bin"
        self.programs.mkdir()
        (self.programs / "esq").symlink_to(BINARY)
        self._terminal: Terminal | None = None
        self._screen = b""

    def write(self, path: str | Path, text: str) -> None:
        """A file that the page takes for granted. One that starts with #! is a program."""
        file = self.esq.cwd / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        file.chmod(0o755 if text.startswith("#!") else 0o644)

    def stand_in(self, program: str, script: str) -> None:
        self.write(self.programs / program, f"#!/bin/sh\nset -e\n{script}\n")

    def configure(self, settings: str) -> None:
        self.write(self.esq.home / ".config/esq/config.toml", settings)

    def follow(self, actions: Mapping[str, Action] | None = None) -> Shown:
        """Runs the next block. An action is for the command that holds its key."""
        shown, unused = Shown(), dict(actions or {})
        for command in self.unread_blocks.pop(0).commands():
            part = next((part for part in unused if part in command), None)
            shown[command] = self.run(command, unused.pop(part) if part else None)
        assert not unused, f"the block has no {list(unused)}"
        return shown

    def run(self, command: str, action: Action | None = None) -> str:
        """Also for a step that the page gives in words, and to look at the outcome."""
        if not self._terminal:
            self._start()
        self.type(f"{command}\n")
        expected = (action(self) if action else None) or 0
        prompt = wait_until(lambda: PROMPT.search(self._read()), command, 3600)
        output = ESCAPES.sub("", self._screen[: prompt.start()].decode(errors="replace"))
        self._screen = b""
        print(f"$ {command}\n{output[-2000:]}")
        accepted = expected if isinstance(expected, set) else {expected}
        assert int(prompt[1]) in accepted, f"`{command}` exited with {int(prompt[1])}:\n{output}"
        return output

    def type(self, keys: str) -> None:
        assert self._terminal
        self._terminal.type(keys)

    def expect(self, text: str) -> None:
        wait_until(lambda: text.encode() in self._read() or self.is_done(), repr(text), 3600)
        assert text.encode() in self._screen, f"{text!r} was not shown: {self._screen[-2000:]!r}"

    def is_done(self, seconds: float = 0.1) -> bool:
        return bool(PROMPT.search(self._read(seconds)))

    def is_raw(self) -> bool:
        """Whether a program takes Ctrl-C as a key."""
        assert self._terminal
        return not termios.tcgetattr(self._terminal.theirs)[3] & termios.ISIG

    def close(self) -> None:
        if self._terminal:
            self._terminal.close()
            self._terminal = None

    def _start(self) -> None:
        shell = copy.copy(self.esq)
        shell.binary = Path(shutil.which("bash") or "bash")
        env = {"PATH": f"{self.programs}:{self.esq.env['PATH']}", "PAGER": "cat"}
        self._terminal = Terminal(shell, "--norc", "--noediting", env=env)
        self.run(SETUP)

    def _read(self, seconds: float = 0.1) -> bytes:
        assert self._terminal
        if select.select([self._terminal.ours], [], [], seconds)[0]:
            self._screen += (more := os.read(self._terminal.ours, 1 << 16))
            # Full-screen programs ask where the cursor is.
            self.type("\33[1;1R" * more.count(b"\33[6n") if b"\33[?" in self._screen else "")
        return self._screen


def typing(prompt: str, keys: str, status: int = 0) -> Action:
    def act(reader: Reader) -> int:
        reader.expect(prompt)
        reader.type(keys)
        return status

    return act


def wait_for_ports(*ports: int) -> None:
    """A page names fixed ports, which another run of these tests may hold just now."""

    def is_free(port: int) -> bool:
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            return False
        return True

    wait_until(lambda: all(map(is_free, ports)), f"the ports {ports} to be free")


@pytest.fixture
def reader(request: pytest.FixtureRequest, esq: Esq) -> Iterator[Reader]:
    """For a test marked follows(PAGE, START...): the sh blocks that start with those words."""
    marks = reversed(list(request.node.iter_markers("follows")))
    blocks = [find_block(mark.args[0], "sh", start) for mark in marks for start in mark.args[1:]]
    failures = request.session.testsfailed
    with dead_end() as proxy, closing(Reader(esq, blocks)) as reader:
        isolate(esq, proxy)
        yield reader
    esq.run("stop", "--all", check=False)
    assert not blocks or request.session.testsfailed > failures, f"nobody ran {blocks}"


@pytest.fixture(scope="module")
def module_mirror(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    root = tmp_path_factory.mktemp("mirror")
    with FileServer(root) as server:
        yield f'mirror = "{server.url}/alpine"\nmirror_key = "{AlpineMirror(root).key}"\n'


@pytest.fixture
def alpine_mirror(esq: Esq, module_cache: Path, module_mirror: str) -> str:
    """Settings for Reader.configure. What is prepared from them stays out of the shared cache."""
    esq.env["ESQ_CACHE_DIR"] = str(module_cache)
    return module_mirror
