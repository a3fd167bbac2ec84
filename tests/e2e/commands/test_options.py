"""No option is accepted and ignored: it takes effect, is refused, or draws a warning."""

import json
import re
import socket
from collections import defaultdict

import pytest

from help_pages import help_pages, option_rows
from images import refusal
from support import REPOSITORY

STRING = r'"(?:[^"\\]|\\.)*"'
# These handle any option alike, so a name in them is no sign that a command reads it.
GENERIC_FILES = ("config", "option_rules", "args", "command", "table")
# What main reads; what mount_options.c finds by ruling out the others; what is always so.
NEVER_NAMED = {
    *("config", "trust-config", "debug", "help", "env-file"),
    *("mount", "mount-rw", "preserve-paths", "guest-only"),
    *("force-start", "interactive"),
}


def definitions():
    """The text of each function and table of cmd/, by its name and then its file."""
    found = defaultdict(dict)
    for path in (REPOSITORY / "cmd").rglob("*.c"):
        if path.name.startswith(GENERIC_FILES):
            continue
        source = re.sub(r"^/\*.*?\*/|^#.*?$", "", path.read_text(), flags=re.M | re.S)
        for text in re.findall(r"^\w.*?(?:^};?$|^(?=\n\w))", source, re.M | re.S):
            if name := re.search(r"(\w+)(?:\(|(?:\[\w*\])* =)", text):
                found[name[1]][path] = text
    return found


def strings_in_reach(code, name, path):
    """The string literals in a function, and in all that it uses but for lists of options."""
    seen, strings, waiting = set(), set(), [(name, path)]
    while waiting:
        name, path = waiting.pop()
        places = code.get(name, {})
        public = [each for each, text in places.items() if not text.startswith("static")]
        for place in [path] if path in places else public:
            text = places[place]
            if (name, place) in seen or re.match(r"[\w ]*struct (opt|command)[^(]*=", text):
                continue
            seen.add((name, place))
            strings.update(literal[1:-1] for literal in re.findall(STRING, text))
            waiting += [(word, place) for word in re.findall(r"\w+", re.sub(STRING, "", text))]
    return strings


def test_every_command_reads_each_of_its_options(esq):
    code = definitions()
    pages = help_pages(esq)
    unread, checked = {}, set()
    for path, text in (place for places in code.values() for place in places.items()):
        if not (run := re.search(r"\.run = (\w+)", text)):
            continue
        summary = re.search(rf"\.summary =\s*({STRING})", text)[1][1:-1]
        name = re.search(r'\.name = "(.*?)"', text)[1]
        (words,) = (w for w, page in pages.items() if w[-1:] == (name,) and summary in page)
        read = strings_in_reach(code, run[1], path) | NEVER_NAMED
        if name == "connect":
            read |= strings_in_reach(code, "serve_run", REPOSITORY / "cmd/serve.c")
        checked.add(words)
        if missing := {option[2:] for _, option in option_rows(pages[words])} - read:
            unread[words] = missing
    assert checked == {words for words, page in pages.items() if " COMMAND [OPTION" not in page}
    assert unread == {}


@pytest.mark.parametrize(
    "line, named",
    [
        ("--version ls", "--version"),
        ("ls --config absent", "absent"),
        ("ls --all --running", "--all"),
        ("help exec --man-pages pages", "exec"),
        ("completion bash --names sandboxes", "bash"),
        ("serve --write-setup setup --memory 2G", "--memory"),
        ("serve --write-setup setup box", "box"),
        ("desktop click --double --count 3", "--double"),
        ("network forward --close --json 80", "--json"),
        ("image import absent.tar --disk-size 9G", "--disk-size"),
        ("image build-debian --containerfile a --dockerfile b", "--dockerfile"),
        ("image prepare --image absent --allow npm", "--allow"),
        ("image prepare --run a --run b", "--run"),
        ("mcp --image absent --cow-owner 1000", "--cow-owner"),
        ("create box --image absent --cow-owner 1000 --mount-rw .", "--cow-owner"),
        ("create box --image absent --name other", "--name"),
        ("run --image absent --no-attach -- resume", "--no-attach"),
        ("shell box --root --run-user dev", "--run-user"),
        ("connect claude absent --print --codex-pty", "--codex-pty"),
        ("connect codex absent --print --extension x", "--extension"),
    ],
)
def test_an_option_that_cannot_take_effect_is_refused(esq, line, named):
    assert named in refusal(esq, *line.split(), status=2).splitlines()[0]
    assert not list(esq.cwd.iterdir())


@pytest.mark.parametrize(
    "line, option",
    [
        ("image ls --wheel-dir wheels", "--wheel-dir"),
        ("serve --prepare-image --image absent --port 1", "--port"),
        ("exec --image absent --upstream-proxy env -- true", "--upstream-proxy"),
        ("mcp --image absent --upstream-ca ca.pem", "--upstream-ca"),
        ("create --image absent --upstream-proxy env", "--upstream-proxy"),
        ("exec --image absent --hide .env -- true", "--hide"),
        ("exec --image absent --guest-only build -- true", "--guest-only"),
        ("create --image absent --os alpine", "--os"),
        ("create --image absent --writable-mounts", "--writable-mounts"),
        ("create --image absent --install-timeout 9", "--install-timeout"),
    ],
)
def test_one_that_scripts_may_pass_draws_a_warning(esq, line, option):
    assert f"warning: {option} has no effect: " in esq.run(*line.split(), check=False).stderr


def test_a_detached_command_has_no_diff(esq):
    assert "--diff has no effect" in refusal(esq, "exec", "-d", "--diff", "--", "true", status=125)


def test_options_that_have_what_they_need_draw_none(esq):
    line = "exec --image absent -v . --hide .env --allow npm --upstream-proxy env -- true"
    assert "warning" not in refusal(esq, *line.split(), status=125)


def test_patterns_wait_for_a_later_mount(esq, serve):
    (esq.cwd / ".env").touch()
    server = serve("--hide", ".env", "--guest-only", "built")
    esq.run("mount", "app=.")
    server.sh("cd /mnt/app && test ! -e .env && mkdir built")
    assert not (esq.cwd / "built").exists()


def test_a_release_that_the_image_s_name_outranks_draws_a_warning(esq):
    esq.run("exec", "--image", "alpine", "--save", "mine", "--", "true")
    said = esq.run("image", "export", "mine", "out", "--base-version", "0.9.12").stderr
    assert said.count("warning: --base-version has no effect: ") == 1


def test_the_image_commands_and_doctor_use_the_config_s_cache(esq, tmp_path):
    config = tmp_path / "config.toml"
    config.write_text(f'cache_dir = "{tmp_path}/cache"\naccel = "tcg-single"')
    assert json.loads(esq.run("--config", config, "image", "ls", "--json").stdout) == []
    assert f"{tmp_path}/cache" in esq.run("--config", config, "doctor").stdout
    config.rename(esq.cwd / ".esq.toml")
    assert "--trust-config" in refusal(esq, "image", "gc", "--dry-run", status=2)
    assert f"{tmp_path}/cache" not in esq.run("doctor").stdout


def test_a_flag_for_the_system_outranks_the_config_s_image(esq):
    (esq.cwd / ".esq.toml").write_text('image = "absent"')
    assert "named 'other'" in refusal(esq, "create", "--os", "other")


def test_options_on_a_server_that_runs_already(esq, serve, free_port):
    serve("--mount-rw", ".", "--preserve-paths")
    assert "esq mount" in refusal(esq, "shell", "--mount-ro", esq.home, status=2)
    port = free_port()
    esq.run("shell", "--auth-host-port", port, "--", "-c", "true")
    socket.create_connection(("127.0.0.1", port)).close()
    (esq.cwd / ".esq.toml").write_text("codex_pty = true\nhide = '.env'")
    printed = esq.run("connect", "codex", "--print")
    assert "?pty=1" in printed.stdout and "the config hides .env, but" in printed.stderr


def test_a_policy_s_variables_and_the_fields_of_routes(esq, serve):
    variables = {"no_proxy": "localhost", "HTTPS_PROXY": "http://other.test"}
    (esq.home / "policy.json").write_text(json.dumps({"allow": [], "guestEnv": variables}))
    options = ("--proxy-config", esq.home / "policy.json")
    shown = esq.run("exec", *options, "--", "sh", "-c", "echo $no_proxy $NO_PROXY")
    assert shown.stdout == "localhost localhost\n"
    assert "guestEnv.HTTPS_PROXY has no effect" in shown.stderr

    server = serve(*options)
    for route, body in {
        "users": {"name": "dev", "uid": 7},
        "port": {"port": 0, "host": "::"},
        "network/ports": {"publish": ["0:80"], "auth": "yes"},
        "network/allow": {"origins": "npm", "methods": ["GET"]},
        "stop?force=0": {},
    }.items():
        assert server.control("POST", f"/esq/v1/{route}", body).status == 400, route
