"""The README and docs/, taken apart into blocks and code spans."""

import re
import subprocess
from dataclasses import dataclass

from support import REPOSITORY

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in REPOSITORY.glob("docs/*.md"))]
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    language: str
    text: str

    def commands(self) -> list[str]:
        """A command takes as many lines as the shell would ask for."""
        commands, pending = [], ""
        for line in self.text.splitlines(keepends=True):
            pending += line
            check = subprocess.run(["bash", "-n"], input=pending, text=True, capture_output=True)
            if not (check.returncode or check.stderr or line.endswith("\\\n")):
                commands.append(pending.strip())
                pending = ""
        assert not pending, f"this is no shell command: {pending}"
        return [command for command in commands if command and not command.startswith("#")]


def text_of(page: str) -> str:
    return (REPOSITORY / page).read_text()


def all_blocks(page: str) -> list[Block]:
    return [Block(*found) for found in FENCED.findall(text_of(page))]


def find_block(page: str, language: str, start: str = "") -> Block:
    blocks = [block for block in all_blocks(page) if block.language == language]
    found = [block for block in blocks if block.text.lstrip().startswith(start)]
    assert len(found) == 1, f"{page} has {len(found)} {language} blocks that start with {start!r}"
    return found[0]


def code_spans(page: str) -> list[str]:
    """What stands between backticks in prose and tables."""
    spans = re.findall(r"`([^`]+)`", FENCED.sub("", text_of(page)))
    return [" ".join(span.replace("\\|", "|").split()) for span in spans]
