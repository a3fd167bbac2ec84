"""`esq connect` with stand-ins for the agents, and `esq serve --write-setup`."""

import json
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from serving import PATIENCE
from support import BINARY, has_thread_sanitizer, wait_until

ALPINE = ("--image", "alpine")
# Like Claude Code, it runs each argument after its own through the prefix.
CLAUDE = """until [ "$1" = --settings ]; do shift; done
shift 2
for command; do
    case $command in
    wait) echo waiting; read line ;;
    *) "$CLAUDE_CODE_SHELL_PREFIX" "$command" </dev/null || exit ;;
    esac
done"""


@pytest.fixture(autouse=True)
def install(esq, tmp_path):
    def install(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    esq.env["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    install("claude", CLAUDE)
    install("pi", 'printf "%s\\n" "$@"')
    yield install
    esq.run("stop", "--all")


def servers(esq):
    return list((esq.state / "esq/servers").glob("*"))


def waiting_agent(esq, *args):
    agent = esq.start("connect", "claude", *args, stdin=subprocess.PIPE)
    assert agent.stdout.readline() == "waiting\n", agent.stderr.read()
    return agent


def test_a_sandbox_is_shared_and_ends_with_its_last_agent(esq):
    first = waiting_agent(esq, *ALPINE, "--", "echo kept > /tmp/note", "wait", "exit 9")
    second = waiting_agent(esq, "--", "wait", "cat /tmp/note; pwd")
    first.communicate("\n", PATIENCE)
    assert first.returncode == 9 and len(servers(esq)) == 1
    assert second.communicate("\n", PATIENCE)[0] == f"kept\n{esq.cwd}\n"
    assert second.returncode == 0 and servers(esq) == []
    assert list(esq.cwd.iterdir()) == list(esq.home.iterdir()) == []


def test_a_signal_reaches_the_agent_and_the_sandbox_still_ends(esq):
    if has_thread_sanitizer():
        pytest.skip("TSan holds a signal back until waitpid returns")
    agent = waiting_agent(esq, *ALPINE, "--", "wait")
    agent.send_signal(signal.SIGTERM)
    assert agent.wait(PATIENCE) == 128 + signal.SIGTERM
    assert servers(esq) == []


def test_the_next_agent_ends_what_a_killed_one_left(esq):
    agent = waiting_agent(esq, *ALPINE, "--", "touch /tmp/left", "wait")
    agent.kill()
    agent.communicate("\n")
    esq.run("connect", "claude", "--", "test -e /tmp/left")
    assert servers(esq) == []


def test_print_shows_settings_that_work_and_keeps_the_sandbox(esq):
    script = esq.run("connect", "claude", *ALPINE, "--print", "--", 'echo "it\'s" $HOME').stdout
    shell = subprocess.check_output(["sh", "-c", script], env=esq.env, cwd=esq.cwd, text=True)
    assert shell == "it's /root\n"
    codex = json.loads(esq.run("connect", "codex", "--json", "--", "exec", "go").stdout)
    assert codex["env"].keys() == {"CODEX_EXEC_SERVER_URL"} and codex["argv"][-2:] == ["exec", "go"]
    esq.run("connect", "claude", "--", "true")
    assert len(servers(esq)) == 1


def test_a_project_may_have_an_odd_path(esq):
    esq.cwd = esq.cwd / "notes 12:30, a=é"
    esq.cwd.mkdir()
    assert esq.run("connect", "claude", *ALPINE, "--", "pwd").stdout == f"{esq.cwd}\n"


def test_a_prefix_that_the_guest_could_replace_draws_a_warning(esq):
    assert "on the host" not in esq.run("connect", "claude", *ALPINE, "--keep").stderr
    inside = shutil.copy(BINARY, esq.cwd)
    result = subprocess.run(
        [inside, "connect", "claude"], env=esq.env, cwd=esq.cwd, capture_output=True, check=True
    )
    assert b"esq's own program is in a folder that the guest can write" in result.stderr
    result = esq.run("connect", "claude", *ALPINE, "--mount-rw", esq.state)
    assert "set XDG_STATE_HOME" in result.stderr


def test_keep_and_a_mount_of_the_users_own(esq):
    esq.run("connect", "claude", *ALPINE, "--keep", "--mount-ro", ".", "--", "! touch file")
    assert esq.run("exec", "--", "ls", "-d", esq.cwd).stdout == f"{esq.cwd}\n"


def test_claude_is_refused_a_server_that_it_cannot_write_to(esq, serve):
    serve("--mount-ro", ".", "--preserve-paths")
    result = esq.run("connect", "claude", check=False)
    assert result.returncode == 1 and "can write" in result.stderr
    assert list(esq.cwd.iterdir()) == []


def test_a_copy_on_write_project_takes_the_place_of_the_usual_mount(esq, install):
    install("claude", '"$CLAUDE_CODE_SHELL_PREFIX" "echo new > file" </dev/null')
    said = esq.run("connect", "claude", *ALPINE, "--mount-cow", ".").stderr
    assert not (esq.cwd / "file").exists()
    (patch,) = esq.state.glob("esq/unapplied/**/*.patch")
    assert "+new" in patch.read_text() and patch.name in said


def test_a_server_of_the_users_own_is_reused_if_it_has_the_project(esq, serve):
    serve("--mount-rw", ".")
    server = serve("--mount-rw", ".", "--preserve-paths")
    esq.run("connect", "claude", "--", "touch /tmp/here")
    server.sh("test -e /tmp/here")
    assert (esq.cwd / ".esq-tmp/.gitignore").read_text() == "*\n"
    words = esq.run("connect", "pi", "--extension", esq.home, "--", "-p", "a b").stdout
    assert words.splitlines() == [
        *("--no-extensions", "--no-builtin-tools", "-e", str(esq.home)),
        *("--sandbox-url", server.url, "--sandbox-cwd", str(esq.cwd), "-p", "a b"),
    ]
    assert len(servers(esq)) == 2


def test_a_named_sandbox_is_started_and_has_a_port_only_while_one_is_needed(esq, install, tmp_path):
    install("pi", 'curl -sS --noproxy "*" "$6/health"; echo "$6"')
    esq.run("create", "box", *ALPINE, "--mount-rw", ".", "--preserve-paths")
    try:
        esq.run("stop", "box")
        assert esq.run("connect", "claude", "box", "--", "hostname").stdout == "box\n"
        env = {"ESQ_SANDBOX": "box", "ESQ_PI_EXTENSION": tmp_path}
        health, url = esq.run("connect", "pi", env=env).stdout.splitlines()
        assert json.loads(health)["status"] == "ready"
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])))
        elsewhere = esq.run("connect", "claude", "box", cwd=tmp_path, check=False)
        assert elsewhere.returncode == 1 and str(tmp_path) in elsewhere.stderr
        esq.run("exec", "box", "--", "true")
    finally:
        esq.run("rm", "--force", "box")


def test_refusals_name_the_cause_and_leave_no_sandbox(esq, install):
    install("codex", "echo codex-cli 0.99.0")
    for args, options, status, named in [
        (["emacs"], {}, 2, "claude, codex or pi"),
        (["claude"], {"env": {"PATH": "/nowhere"}}, 1, "npm install -g @anthropic-ai/claude-code"),
        (["claude", *ALPINE], {"cwd": esq.home}, 1, "all of your home"),
        (["claude", "--image", "no-such-image"], {}, 1, "no-such-image"),
        (["claude", "absent"], {}, 1, "absent"),
        (["claude", "absent", *ALPINE], {}, 2, "--image"),
        (["codex", *ALPINE], {}, 1, "older than 0.169"),
        (["pi", *ALPINE], {}, 1, "--extension"),
        (["pi", *ALPINE], {"env": {"ESQ_PI_EXTENSION": "/no/such"}}, 1, "/no/such"),
    ]:
        result = esq.run("connect", *args, check=False, **options)
        assert (result.returncode, named in result.stderr) == (status, True), result.stderr
        wait_until(lambda: not servers(esq), "no sandbox to be left")


def write_setup(esq, *args, **options):
    return esq.run("serve", "--write-setup", "my setup", *args, **options)


def test_a_setup_is_written_once_and_accepted_again(esq):
    files = [Path(name) for name in json.loads(write_setup(esq, "--port", 9).stdout)["files"]]
    setup = esq.cwd / "my setup"
    assert sorted(files) == sorted(path for path in setup.rglob("*") if path.is_file())
    env = json.loads((setup / "claude-settings.json").read_text())["env"]
    assert env["EXTERNAL_SANDBOX_API_URL"] == "http://127.0.0.1:9"
    assert Path(env["CLAUDE_CODE_SHELL_PREFIX"]).resolve() == esq.binary
    assert 'url = "ws://127.0.0.1:9/codex"' in (setup / "codex/environments.toml").read_text()
    words = subprocess.check_output(
        [setup / "pi.sh", "a b"], env={**esq.env, "ESQ_PI_EXTENSION": "x"}
    )
    assert words.endswith(b"-e\nx\n--sandbox-url\nhttp://127.0.0.1:9\na b\n")
    files[0].write_bytes(files[0].read_bytes().replace(b"\n", b"\r\n"))
    inodes = [path.stat().st_ino for path in files]
    files[-1].unlink()
    write_setup(esq, "--port", 9)
    assert [path.stat().st_ino for path in files[:-1]] == inodes[:-1] and files[-1].exists()
    assert write_setup(esq, "--port", 0, check=False).returncode == 1


OBSTACLES = {
    "an edited file": ("pi.sh", lambda path: path.write_text("mine")),
    "a directory": ("pi.sh", Path.mkdir),
    "a broken symlink": ("pi.sh", lambda path: path.symlink_to("../elsewhere")),
    "a linked directory": ("codex", lambda path: path.symlink_to("..")),
    "a file for a directory": ("codex", Path.touch),
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_anything_in_the_way_is_refused_before_anything_is_written(esq, obstacle):
    name, make = OBSTACLES[obstacle]
    setup = esq.cwd / "my setup"
    setup.mkdir()
    make(setup / name)
    result = write_setup(esq, check=False)
    assert result.returncode == 1 and str(setup / name) in result.stderr
    assert os.listdir(setup) == [name] and os.listdir(esq.cwd) == [setup.name]


def test_an_empty_name_is_not_the_current_directory(esq):
    assert esq.run("serve", "--write-setup", "", check=False).returncode == 2
    assert list(esq.cwd.iterdir()) == []
