"""What the tests of the gateway's templates share."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from e2b import Sandbox, Template

from debian import Debian
from gateway import Gateway
from support import Esq, Word


@contextmanager
def gateway_over(esq: Esq, variant: str, *options: Word) -> Iterator[Gateway]:
    """Its `base` is built from a root file system that has all the packages already."""
    image = Debian(variant, f"debian-{variant}")(esq)
    with closing(Gateway(esq, "base", "--base-image", image, *options)) as running:
        with running.in_use():
            yield running


def build(template: Any, name: str, **options: Any) -> list[str]:
    """Gives the lines of the log."""
    lines: list[str] = []
    try:
        Template.build(
            template, name, on_build_logs=lambda entry: lines.append(entry.message), **options
        )
    finally:
        print(*lines, sep="\n")
    return lines


def cached_steps(lines: list[str]) -> list[int]:
    return [int(line.split(":")[1]) for line in lines if ": cached: " in line]


def output_of(template: str, command: str, **options: Any) -> str:
    """In a new sandbox."""
    with Sandbox.create(template, **{"request_timeout": 600, **options}) as sandbox:
        return str(sandbox.commands.run(command).stdout)
