"""Learns esq's commands and options from its help."""

import re

from support import Esq


def subcommand_names(page: str) -> list[str]:
    section = page.partition("\nCommands:\n")[2].partition("\n\n")[0]
    return re.findall(r"^  ([\w-]+)", section, re.MULTILINE)


def option_rows(page: str) -> list[tuple[str, str]]:
    """Each option's short spelling, which may be empty, and its long one."""
    return re.findall(r"^  (?:(-\w),|   ) (--[\w-]+)", page, re.MULTILINE)


def help_pages(esq: Esq, *words: str) -> dict[tuple[str, ...], str]:
    """The help of a command and of all below it, by the words that name them."""
    pages = {words: esq.run(*words, "--help").stdout}
    for name in subcommand_names(pages[words]):
        pages.update(help_pages(esq, *words, name))
    return pages
