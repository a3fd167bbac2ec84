"""What all commands share: help, usage errors, exit statuses and the standard streams."""

import os
import re
import subprocess

import pytest

from help_pages import help_pages, option_rows
from terminal import shown_by


def test_version(esq):
    assert re.fullmatch(r"esq \d+\.\d+\.\d+\n", esq.run("--version").stdout)
    assert esq.run("--debug", "-V").stdout == esq.run("--version").stdout


def test_no_command_shows_help_as_a_usage_error(esq):
    result = esq.run(check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr == esq.run("--help").stdout == esq.run("help").stdout


def test_every_command_has_help_that_fits_a_terminal(esq):
    for words, page in help_pages(esq).items():
        assert f"Usage: {' '.join(('esq', *words))} " in page
        assert page == esq.run("help", *words).stdout
        assert max(map(len, page.splitlines())) <= 80, words
        assert "(null)" not in page


def test_help_shows_a_command_s_other_name(esq):
    assert "\n   or: esq image list [OPTION...]\n" in esq.run("help", "image", "ls").stdout


def test_no_command_has_an_option_twice(esq):
    for words, page in help_pages(esq).items():
        spellings = [name for pair in option_rows(page) for name in pair if name]
        assert len(spellings) == len(set(spellings)), words


@pytest.mark.parametrize(
    ("words", "message", "hint"),
    [
        (["hlep"], "unknown command 'hlep'", "did you mean `esq help`?"),
        (["help", "hepl"], "unknown command 'hepl'", "did you mean `esq help`?"),
        (["zzzzzz"], "unknown command 'zzzzzz'", "see `esq --help`"),
        (["--verison"], "unknown option '--verison'", "did you mean --version?"),
        (["-version"], "unknown option '-version'", "did you mean --version?"),
        (["--debug=1"], "--debug takes no value", "see `esq --help`"),
        (["\x1b[2J\n"], "unknown command '\\x1b[2J\\n'", "see `esq --help`"),
    ],
)
def test_usage_errors_name_the_cause_and_the_next_step(esq, words, message, hint):
    result = esq.run(*words, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr == f"esq: {message}\nhint: {hint}\n"


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="this system has no /dev/full")
def test_a_failed_write_to_stdout_is_a_failure(esq):
    with open("/dev/full", "w") as full:
        result = esq.run("help", stdout=full, check=False)
    assert result.returncode == 1
    assert result.stderr == "esq: cannot write to stdout: No space left on device\n"


def test_a_reader_that_left_is_a_quiet_failure(esq):
    reader, writer = os.pipe()
    os.close(reader)
    result = esq.run("help", stdout=writer, check=False)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, "")


def test_closed_standard_streams_do_no_harm(esq):
    command = ["sh", "-c", 'exec "$0" help <&- >&- 2>&-', esq.binary]
    assert subprocess.run(command, env=esq.env).returncode == 0


@pytest.mark.parametrize(
    ("env", "coloured"),
    [({}, True), ({"NO_COLOR": ""}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)],
)
def test_colour_on_a_terminal(esq, env, coloured):
    shown = shown_by(esq, "zzzzzz", check=False, **env)
    assert "unknown command" in shown
    assert ("\x1b[" in shown) == coloured
