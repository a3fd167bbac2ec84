"""What the README and docs/ say of commands, options, targets and each other is true."""

import ast
import json
import re

import pytest

from help_pages import help_pages, option_rows
from manual import PAGES, all_blocks, code_spans, find_block, text_of
from support import REPOSITORY

# Options of other programs, and words of stored formats, that a page names by themselves.
FOREIGN_OPTIONS = {
    "docs/agents.md": {
        *("--settings", "--allowedTools", "--bare", "--safe-mode"),
        *("--no-daemon", "-c"),
    },
    "docs/containerfiles.md": {
        *("--chown", "--chmod", "--link", "--exclude", "--parents", "--from"),
        *("--checksum", "--unpack", "--platform", "--security", "--device"),
    },
    "docs/development.md": {"--seed", "--commands", "--clients", "--cycles"},
    "docs/formats.md": {"--launch"},
    "docs/migrating.md": {"--log-level", "--extra-args"},
    "docs/network.md": {"-E"},
}
OPTION = re.compile(r"(?<![\w/-])(--[a-z][\w-]*|-[a-zA-Z]\b)")


@pytest.fixture(scope="module")
def options(module_esq):
    """The spellings of each command's options, by the words that name the command."""
    table = {}
    for words, page in help_pages(module_esq).items():
        table[words] = {name for row in option_rows(page) for name in row if name}
    for words, page in help_pages(module_esq).items():
        for name, alias in re.findall(r"^  (\w[\w-]*), (\w[\w-]*)  ", page, re.MULTILINE):
            table[(*words, alias)] = table[(*words, name)]
    return table


def faults_of_call(call, options):
    """call is what follows `esq`, with placeholders and brackets as in a synopsis."""
    own = re.split(r"(?:^|[ \[])--(?:[ \]]|$)| [|>#]", call)[0]
    words, command = own.split(), ()
    while words and (*command, words[0]) in options:
        command += (words.pop(0),)
    is_group = any(other[:-1] == command for other in options if other)
    if is_group and words and re.match("[a-z]", words[0]):
        yield f"`esq {call}`: there is no command {words[0]!r}"
    for option in OPTION.findall(" ".join(words)):
        if option not in options[command]:
            yield f"`esq {call}`: it takes no {option}"


def faults_of_span(span, options, foreign=()):
    first = span.split()[0]
    if first == "esq":
        yield from faults_of_call(span[4:], options)
    elif first.startswith("-"):
        known = set().union(*options.values(), foreign)
        yield from (f"no command has {name}" for name in OPTION.findall(span) if name not in known)
    elif (first,) in options and OPTION.search(span) and first not in ("rm", "cp", "ls", "diff"):
        yield from faults_of_call(span, options)


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_options_exist(page, options):
    synopses = [block.text.splitlines() for block in all_blocks(page) if not block.language]
    spans = code_spans(page) + [line for lines in synopses for line in lines if line[:4] == "esq "]
    foreign = FOREIGN_OPTIONS.get(page, ())
    assert [fault for span in spans for fault in faults_of_span(span, options, foreign)] == []


def test_the_examples_in_help_exist(module_esq, options):
    for page in help_pages(module_esq).values():
        text = " ".join(page.split())
        spans = re.findall(r"`(esq [^`]*)`", text) + re.findall(r"^  (esq .*)", page, re.MULTILINE)
        assert [fault for span in spans for fault in faults_of_span(span, options)] == []


@pytest.mark.parametrize(
    "span", ["esq exce", "esq image lss", "esq ls [--bogus]", "--bogus N", "stop --memory", "-Z"]
)
def test_a_mistake_is_noticed(span, options):
    assert len(list(faults_of_span(span, options))) == 1


@pytest.mark.parametrize("page", PAGES)
def test_make_targets_exist(page):
    included = re.findall(r"^include (.+)", text_of("Makefile"), re.MULTILINE)
    makefiles = ["Makefile", *included]
    rules = re.findall(r"^([a-z][\w -]*):", "".join(map(text_of, makefiles)), re.MULTILINE)
    named = {span.split()[1] for span in code_spans(page) if re.match(r"make [a-z]", span)}
    assert named <= set(" ".join(rules).split())


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = (REPOSITORY / page).parent / path if path else REPOSITORY / page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            names = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
            assert anchor in names, f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"]({page})" not in text_of("README.md")] == []


def followed_blocks():
    """Read from the tests' source, so that slow ones count also when they are left out."""
    for file in REPOSITORY.glob("tests/e2e/*/test_*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "pytest.mark.follows":
                page, *starts = map(ast.literal_eval, node.args)
                yield from (find_block(page, "sh", start) for start in starts)


def test_every_shell_block_is_run_by_a_test():
    followed = set(followed_blocks())
    blocks = [(page, block) for page in PAGES for block in all_blocks(page)]
    assert {block.language for _, block in blocks} <= {"sh", "json", "toml", "python", ""}
    unrun = [(page, b.text) for page, b in blocks if b.language == "sh" and b not in followed]
    assert not unrun, "add a test with @pytest.mark.follows: see docs/development.md"


def test_json_blocks_parse():
    for block in (block for page in PAGES for block in all_blocks(page)):
        if block.language == "json":
            assert json.loads(block.text)


def test_the_config_file_is_accepted(esq):
    (esq.cwd / ".esq.toml").write_text(find_block("docs/config.md", "toml").text)
    result = esq.run("image", "key", "--json", "--trust-config")
    assert "postgresql-client" in result.stdout and result.stderr == ""
