"""The real agents, installed from npm in a VM. Their images stay in the test cache."""

import json
import re
from contextlib import closing

import pytest

from agents import Model
from file_server import FileServer
from images import refusal, use_own_cache
from running import KEY, dead_end, holds, isolate
from sandboxes import Box
from terminal import Terminal

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]


@pytest.fixture
def install(esq, debian):
    """Only the install reaches the registry. No agent runs until nothing can leave loopback."""

    def with_agent(agent):
        debian(esq)
        esq.run("run", "box", "--agent", agent, "--project-path", ".", "--no-attach")
        esq.run("stop")
        isolate(esq, proxy)
        return Box(esq, "box")

    with dead_end() as proxy:
        yield with_agent
        esq.run("rm", "--force", "box")


def test_codex_finishes_a_turn_and_never_has_the_key(esq, install):
    box = install("codex")
    command = {"cmd": "env; cat ~/.codex/auth.json; echo hello >made", "yield_time_ms": 30_000}
    call = {"type": "function_call", "name": "exec_command", "arguments": json.dumps(command)}
    turn = ("exec", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox")
    quiet = ("-c", "analytics.enabled=false", "-c", "features.plugins=false", "-m", "gpt-5.5")
    with Model([call]) as model:
        env = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{model.url}/v1"}
        env["ANTHROPIC_API_KEY"] = KEY
        words = ("run", "--no-auth-port", "--keep-running", "--", *quiet, *turn, "go")
        with closing(Terminal(esq, *words, env=env)) as terminal:
            terminal.expect("done")
            assert terminal.status() == 0
    assert {headers["authorization"] for headers, _ in model.requests} == {f"Bearer {KEY}"}
    assert "sk-esq-placeholder" in model.results[0] and KEY not in model.results[0]
    assert "ANTHROPIC" not in model.results[0]
    assert (esq.cwd / "made").read_text() == "hello\n"

    # A checkpoint puts the guest's memory beside its disk.
    box.do("checkpoint", "after")
    assert holds(box, "sk-esq-placeholder") and not holds(box, KEY)


@pytest.mark.parametrize("agent", ["claude", "pi"])
def test_the_agent_starts(esq, install, agent):
    install(agent)
    with closing(Terminal(esq, "run", "--no-auth-port", "--", "--version")) as terminal:
        assert re.search(r"\d+\.\d+\.\d+", terminal.expect("stopping"))
        assert terminal.status() == 0


def test_the_install_asks_the_hosts_own_registry(esq, debian):
    use_own_cache(esq, warm=True)
    with FileServer(esq.cwd) as registry:
        env = {"npm_config_registry": f"{registry.url}/npm/"}
        words = ("create", "--agent", "codex", "--image", debian(esq))
        assert "404" in refusal(esq, *words, env=env)
    assert "/npm/@openai%2fcodex" in [target for _, target, _ in registry.requests]
