"""The real Codex and Claude Code, launched by `esq connect` and driven by a scripted model."""

import json
import os
import select
import subprocess
import time
from contextlib import closing

import pytest

from agents import (
    CLAUDE_PRINT,
    CODEX_EXEC,
    Model,
    agent_environment,
    claude_environment,
    codex_config,
    codex_home,
    exec_command,
)
from serving import PATIENCE
from terminal import Terminal

RELEASES = ["pinned", pytest.param("newest", marks=pytest.mark.slow)]
# The guest has no such file, so a command that prints this ran there.
WHERE = 'test -e "{}" && echo on the host || echo in the guest'
PATCH = """*** Begin Patch
*** Add File: new/deep/a.txt
+one
*** Update File: kept.txt
@@
-before
+after
*** Delete File: gone.txt
*** End Patch"""


@pytest.fixture
def project(esq):
    """Deep enough for Codex's look at every ancestor to make a burst, and oddly named."""
    esq.cwd = esq.cwd.joinpath(*"abcdefghijkl", "my café, 100%")
    (esq.cwd / "sub").mkdir(parents=True)
    (esq.home / "host-only").touch()
    yield esq.cwd
    esq.run("stop", "--all")


def where(esq):
    return WHERE.format(esq.home / "host-only")


def assert_codex_kept_its_settings(esq, model, files):
    headers, request = model.requests[0]
    assert (headers["authorization"], request["model"]) == ("Bearer the-login", "gpt-5.5")
    assert {name: (esq.home / ".codex" / name).read_text() for name in files} == files


@pytest.mark.parametrize("release", RELEASES)
def test_codex_runs_commands_and_applies_a_patch(esq, debian, project, release):
    (project / "AGENTS.md").write_text("Always say marmalade.")
    (project / "kept.txt").write_text("before\n")
    (project / "gone.txt").write_text("gone\n")
    calls = [
        exec_command(f"{where(esq)}; pwd; exit 7"),
        {"type": "custom_tool_call", "name": "apply_patch", "input": PATCH},
        exec_command("cat new/deep/a.txt kept.txt", login=False),
    ]
    with Model(calls) as model:
        files = codex_home(esq, model)
        words = ("connect", "codex", "--image", debian(esq), "--", *CODEX_EXEC, "go")
        result = esq.run(*words, env=agent_environment("codex", release))
    command, patch, check = model.results
    assert f"in the guest\n{project}\n" in command and "exited with code 7" in command
    assert "Success" in patch and "one\nafter\n" in check and '"done"' in result.stdout
    assert (project / "new/deep/a.txt").read_text() == "one\n"
    assert (project / "kept.txt").read_text() == "after\n"
    assert not (project / "gone.txt").exists()
    assert "marmalade" in json.dumps(model.requests[0][1])
    assert_codex_kept_its_settings(esq, model, files)
    assert esq.run("stop", check=False).returncode == 1


@pytest.mark.parametrize("release", RELEASES)
def test_codex_with_its_own_environments_options_and_a_terminal(esq, project, release):
    with Model([exec_command(f"{where(esq)}; tty", tty=True)]) as model:
        files = codex_home(esq, model, {"environments.toml": 'default = "local"\n'})
        own = ("-c", 'developer_instructions="Always say marmalade."')
        words = ("connect", "codex", "--image", "alpine", "--codex-pty", "--", *CODEX_EXEC, *own)
        esq.run(*words, "go", env=agent_environment("codex", release))
    assert "in the guest" in model.results[0] and "/dev/pts/" in model.results[0]
    assert "marmalade" in json.dumps(model.requests[0][1])
    assert_codex_kept_its_settings(esq, model, files)


@pytest.mark.parametrize("release", RELEASES)
def test_claude_runs_commands_and_its_cd_carries_over(esq, debian, project, release):
    hook = {
        "type": "command",
        "command": 'cat > "$CLAUDE_PROJECT_DIR/hook"; ' + where(esq) + " >ran",
    }
    settings = {
        esq.home: {"model": "my-model", "hooks": {"Stop": [{"hooks": [hook]}]}},
        project: {"env": {"CLAUDE_CODE_SHELL_PREFIX": ""}},
    }
    for owner, content in settings.items():
        (owner / ".claude").mkdir()
        (owner / ".claude/settings.json").write_text(json.dumps(content))
    commands = [f"{where(esq)}; env", "cd sub", "pwd; echo made > file", "echo bad >&2; exit 3"]
    with Model([{"command": command} for command in commands]) as model:
        words = ("connect", "claude", "--image", debian(esq), "--", *CLAUDE_PRINT)
        result = esq.run(*words, env=claude_environment(model, release))
    first, _, third, failure = model.results
    assert "in the guest" in first and "HOME=/root" in first and "the-login" not in first
    assert third.strip() == str(project / "sub") and (project / "sub/file").read_text() == "made\n"
    assert "code 3" in failure and "bad" in failure and result.stdout == "done\n"
    assert json.loads((project / "hook").read_text())["hook_event_name"] == "Stop"
    assert (project / "sub/ran").read_text() == "in the guest\n"
    headers, request = model.requests[-1]
    assert (headers["x-api-key"], request["model"]) == ("the-login", "my-model")
    for owner, content in settings.items():
        assert json.loads((owner / ".claude/settings.json").read_text()) == content
    assert {path.name for path in project.iterdir()} == {".claude", "hook", "sub"}
    assert esq.run("stop", check=False).returncode == 1


def converse_in_a_terminal(esq, words, env, model):
    """Until the model has its results; then Ctrl-C, which is the agent's to act on."""
    screen = b""
    deadline = time.monotonic() + PATIENCE
    with closing(Terminal(esq, *words, env={**env, "TERM": "xterm"})) as terminal:
        agent = terminal.process
        while agent.poll() is None and time.monotonic() < deadline:
            if select.select([terminal.ours], [], [], 0.1)[0]:
                screen += (more := os.read(terminal.ours, 65_536))
                terminal.type("\33[1;1R" * more.count(b"\33[6n"))
            elif model.results:
                terminal.type("\3")
    assert model.results and agent.poll() is not None, screen[-3000:]
    assert "in the guest" in model.results[0]
    assert esq.run("stop", check=False).returncode == 1


@pytest.mark.slow
def test_codex_in_a_terminal(esq, project):
    with Model([exec_command(where(esq))]) as model:
        trust = f'projects."{project}".trust_level = "trusted"\n'
        codex_home(esq, model, {"config.toml": trust + codex_config(model)})
        # With a model that it knows, it would first offer a newer one.
        words = ("connect", "codex", "--image", "alpine", "--", "-m", "my-model", "go")
        converse_in_a_terminal(esq, words, agent_environment("codex", "pinned"), model)


@pytest.mark.slow
def test_claude_in_a_terminal(esq, debian, project):
    past = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": ["the-login"]},
        "projects": {str(project): {"hasTrustDialogAccepted": True}},
    }
    (esq.home / ".claude.json").write_text(json.dumps(past))
    with Model([{"command": where(esq)}]) as model:
        words = ("connect", "claude", "--image", debian(esq), "--", *CLAUDE_PRINT[1:])
        converse_in_a_terminal(esq, words, claude_environment(model, "pinned"), model)


@pytest.mark.slow
def test_the_written_setup_works_and_its_server_is_reused(
    esq, serve, debian, project, tmp_path, free_port
):
    options = ("--mount-rw", ".", "--preserve-paths", "--proxy-config", tmp_path / "proxy.json")
    port = free_port()
    esq.run("serve", "--write-setup", tmp_path, "--port", port)
    serve("--port", port, *options, image=debian(esq))

    def launch(argv, env):
        env = esq.environment(env)
        subprocess.run(argv, env=env, cwd=project, stdin=subprocess.DEVNULL, check=True)

    for argv in (
        ["claude", "--settings", tmp_path / "claude-settings.json"],
        esq.argv("connect", "claude", "--"),
    ):
        with Model([{"command": "cd sub"}, {"command": f"pwd; {where(esq)}"}]) as model:
            launch([*argv, *CLAUDE_PRINT], claude_environment(model, "pinned"))
        assert model.results[1].strip() == f"{project}/sub\nin the guest"
    with Model([exec_command(where(esq))]) as model:
        with (tmp_path / "codex/config.toml").open("a") as config:
            config.write(codex_config(model))
        (tmp_path / "codex/auth.json").write_text(json.dumps({"OPENAI_API_KEY": "the-login"}))
        env = {**agent_environment("codex", "pinned"), "CODEX_HOME": tmp_path / "codex"}
        launch(["codex", *CODEX_EXEC, "go"], env)
    assert "in the guest" in model.results[0]
