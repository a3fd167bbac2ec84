"""The manual's shell blocks that start a coding agent. No agent can reach its vendor."""

import json
import time

import pytest

from agents import Model, agent_environment, claude_environment, codex_config, exec_command

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]


def leave(greeting):
    """Ctrl-C has to come twice, and soon, to end an agent. One that is still loading gives 130."""

    def act(reader):
        reader.expect(greeting)
        while not reader.is_done():
            if reader.is_raw():
                reader.type("\3")
            time.sleep(0.2)
        return {0, 130}

    return act


def use(esq, variables):
    path = variables.pop("PATH").partition(":")[0]
    esq.env = esq.environment({**variables, "PATH": f"{path}:{esq.env['PATH']}"})


@pytest.fixture
def model(reader):
    """Claude Code and Codex are installed, and their owner has been through the first run."""
    esq = reader.esq
    known = {"hasTrustDialogAccepted": True}
    past = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": ["the-login"]},
        "projects": {str(esq.cwd): known, str(esq.cwd / "my-project"): known},
    }
    with Model([exec_command("echo fixed >test.txt")]) as model:
        reader.write(esq.home / ".claude.json", json.dumps(past))
        reader.write(esq.home / ".codex/config.toml", codex_config(model))
        reader.write(esq.home / ".codex/auth.json", '{"OPENAI_API_KEY": "the-login"}')
        use(esq, agent_environment("codex", "pinned"))
        use(esq, claude_environment(model, "pinned"))
        yield model


@pytest.mark.follows("README.md", "esq exec -t")
def test_the_readme(reader, model, alpine_mirror):
    def shell(reader):
        reader.expect("# ")
        reader.type("exit\n")

    reader.configure(alpine_mirror)
    shown = reader.follow({"-t --": shell, "connect": leave("Claude")})
    assert shown["x.js"].endswith("v24\n")
    assert reader.run("esq exec twin -- sh -c 'hostname'") == "twin\n"


@pytest.mark.follows("docs/agents.md", "cd my-project")
def test_connect(reader, model, debian):
    esq = reader.esq
    reader.configure(f'image = "{debian(esq)}"')
    reader.write(esq.home / "src/external-sandbox-pi/src/index.ts", "")
    reader.stand_in("pi", 'echo "$@"')
    reader.run("git init -q my-project")
    shown = reader.follow({"claude": leave("Claude")})
    assert (esq.cwd / "my-project/test.txt").read_text() == "fixed\n"
    assert "index.ts" in shown["connect pi"]


@pytest.mark.follows("docs/agents-in-vm.md", "export OPENAI_API_KEY")
def test_run(reader, debian):
    def shell(reader):
        reader.expect("# ")
        reader.type("echo $OPENAI_API_KEY; exit\n")

    # Only the install reaches the registry, so it comes before any agent runs.
    esq = reader.esq
    debian(esq)
    online = {"ESQ_UPSTREAM_PROXY": None}
    esq.run("create", "first", "--agent", "codex", "--no-write-config", env=online)
    esq.run("rm", "--force", "first")
    agent = leave("Codex")
    actions = {"--agent": agent, "again": agent, "resume": agent, "esq shell": shell}
    assert "sk-esq-placeholder" in reader.follow(actions)["esq shell"]
    assert 'agent = "codex"' in (esq.cwd / ".esq.toml").read_text()
