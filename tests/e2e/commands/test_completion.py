"""The completion scripts, driven by the real shells."""

import os
import pty
import re
import select
import shutil
import subprocess

import pytest

from help_pages import help_pages, option_rows, subcommand_names
from support import REPOSITORY

SCRIPTS = REPOSITORY / "completions"
SHELLS = ["bash", "zsh", "fish"]
PROMPT = b"ready> "
# A line is completed and then run, by a stand-in that shows what the shell made of it.
STAND_IN = """esq() { echo "<<$*>>"; }; PS1='ready''> '"""
START = {
    "bash": (["bash", "--norc", "--noprofile"], ". ./esq.bash"),
    "zsh": (["zsh", "-f"], "fpath+=$PWD; autoload compinit; compinit -uD"),
    "zsh-eval": (["zsh", "-f"], 'autoload compinit; compinit -uD; eval "$(<esq.zsh)"'),
}
LINES = {
    "compl": "completion",
    "--vers": "--version",
    "--debug compl": "--debug completion",
    "completion fi": "completion fish",
    "help doc": "help doctor",
    "doctor --js": "doctor --json",
    "doctor --accel tcg-s": "doctor --accel tcg-single",
    "doctor --accel=tcg-s": "doctor --accel=tcg-single",
    "doctor --accel tcg --js": "doctor --accel tcg --json",
    "doctor --cache-dir some": "doctor --cache-dir some folder",
    "doctor some": "doctor some",
    "image prep": "image prepare",
    "image ls --js": "image ls --json",
    "exec -- ls --he": "exec -- ls --he",
    "run --agent cod": "run --agent codex",
    "shell orc": "shell orchard",
    "rm orchard --force orc": "rm orchard --force orchard",
    "start orchard orc": "start orchard orc",
    "connect cod": "connect codex",
    "connect codex orc": "connect codex orchard",
    "revert orchard rip": "revert orchard ripe",
    "revert rip": "revert rip",
    "fork orchard new --from rip": "fork orchard new --from ripe",
    "exec --image harv": "exec --image harvest",
    "exec --image=harv": "exec --image=harvest",
    "exec --image some": "exec --image some folder",
    "image rm harv": "image rm harvest",
    "image rm orc": "image rm orc",
}


@pytest.fixture(scope="module")
def folder(module_esq):
    """Holds fresh scripts, and to complete: a file, a folder, a sandbox, a checkpoint, a save."""
    module_esq.env["PATH"] = f"{module_esq.binary.parent}:{module_esq.env['PATH']}"
    module_esq.run("create", "orchard")
    try:
        module_esq.run("checkpoint", "orchard", "ripe")
        module_esq.run("save", "orchard", "harvest")
    finally:
        module_esq.run("stop", "--force", "orchard")
    for shell in SHELLS:
        (module_esq.cwd / f"esq.{shell}").write_text(module_esq.run("completion", shell).stdout)
    shutil.copy(module_esq.cwd / "esq.zsh", module_esq.cwd / "_esq")
    (module_esq.cwd / "some folder").mkdir()
    (module_esq.cwd / "some file").touch()
    return module_esq.cwd


def type_line(terminal, keys):
    os.write(terminal, keys.encode() + b"\n")
    shown = b""
    while not re.search(b"\n.*" + PROMPT, shown, re.DOTALL):
        assert select.select([terminal], [], [], 60)[0], shown
        shown += os.read(terminal, 4096)
    return shown.decode()


def fish_offers(esq, folder, lines):
    script = "source esq.fish; for line in $argv; complete -C $line; echo .; end"
    command = ["fish", "--no-config", "-c", script, *(f"esq {line}" for line in lines)]
    output = subprocess.check_output(command, cwd=folder, env=esq.env, text=True)
    answers = re.split(r"^\.\n", output, flags=re.MULTILINE)[:-1]
    return [{row.split("\t")[0] for row in answer.splitlines()} for answer in answers]


@pytest.mark.parametrize("shell", SHELLS)
def test_the_committed_script_is_current(folder, shell):
    name = f"esq.{shell}"
    assert (SCRIPTS / name).read_text() == (folder / name).read_text(), "run `make completions`"


@pytest.mark.parametrize("shell", START)
def test_tab_completes(module_esq, folder, shell):
    command, load = START[shell]
    terminal, child_end = pty.openpty()
    process = subprocess.Popen(
        ["setsid", "--ctty", *command],
        stdin=child_end,
        stdout=child_end,
        stderr=child_end,
        cwd=folder,
        env=module_esq.environment({"TERM": "xterm", "COLUMNS": "500"}),
    )
    try:
        type_line(terminal, f"{load}; {STAND_IN}")
        for typed, expected in LINES.items():
            shown = type_line(terminal, f"esq {typed}\t")
            assert [line.rstrip("/") for line in re.findall("<<(.*)>>", shown)] == [expected]
    finally:
        process.kill()
        process.wait()
        os.close(terminal)
        os.close(child_end)


def test_fish_completes(module_esq, folder):
    offers = fish_offers(module_esq, folder, LINES)
    for (typed, expected), words in zip(LINES.items(), offers, strict=True):
        start, _, last = typed.rpartition(" ")
        lines = [f"{start} {word.rstrip('/')}".strip() for word in words if word.startswith(last)]
        assert (lines or [typed]) == [expected]


def test_fish_offers_all_that_help_lists(esq, folder):
    for words, page in help_pages(esq).items():
        line = " ".join(words)
        commands, options = fish_offers(esq, folder, [f"{line} ", f"{line} --"])
        assert commands >= set(subcommand_names(page))
        assert {word.rstrip("=") for word in options} == {name for _, name in option_rows(page)}


def test_an_unknown_shell_is_a_usage_error(esq):
    result = esq.run("completion", "csh", check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert "bash, zsh or fish" in result.stderr
