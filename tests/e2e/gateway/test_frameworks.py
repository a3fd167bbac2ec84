"""Agent frameworks, unmodified, on a gateway."""

import json
import subprocess
from pathlib import Path

import pytest
from e2b import Template

from agents import Model, exec_command
from debian import Debian
from manual import find_block
from support import REPOSITORY
from templates import build, gateway_over

pytestmark = pytest.mark.slow
HERE = Path(__file__).parent


def python_with(requirements):
    script = "import sys; print(sys.executable)"
    venv = [REPOSITORY / "tests/venv.sh", HERE / requirements, "-c", script]
    return Path(subprocess.check_output(venv, text=True).strip())


class WholeResponses(Model):
    """The Agents SDK takes the output from the last event."""

    def answer_codex(self, request):
        created, done, completed = super().answer_codex(request)
        completed["response"] = completed["response"] | {"output": [done["item"]]}
        return [created, done, completed]


PATCH = """*** Begin Patch
*** Update File: add.py
@@
-print(2 - 2)
+print(2 + 2)
*** End Patch
"""


@pytest.mark.follows("docs/openai-agents.md", "python3 -m venv", "eval", "venv/bin/python agent")
def test_the_openai_agents_sdk_finishes_a_task(reader):
    calls = [
        exec_command("echo before $(python3 add.py) as $(id -un) in $PWD"),
        {"type": "custom_tool_call", "name": "apply_patch", "input": PATCH},
        exec_command("echo after $(python3 add.py) on $(tty); exit", tty=True),
    ]
    # In place of the Debian that esq would build, one that has all the packages already.
    (images := reader.esq.state / "esq/images").mkdir(parents=True)
    (images / "debian").symlink_to(Debian("sdk", "debian-sdk").entry)
    reader.stand_in("python3", f"ln -s {python_with('openai-agents.txt').parents[1]} venv")
    reader.write("agent.py", find_block("docs/openai-agents.md", "python").text)
    with WholeResponses(calls) as model:
        reader.esq.env |= {
            "OPENAI_API_KEY": "sk-none",
            "OPENAI_BASE_URL": f"{model.url}/v1",
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
            "PIP_NO_INDEX": "1",
        }
        reader.follow()
        try:
            reader.follow()
            shown = reader.follow()["agent.py"]
        finally:
            reader.esq.run("gateway", "stop", check=False)
    assert "before 0 as user in /workspace" in model.results[0]
    assert "after 4 on /dev/pts/" in model.results[2] and shown.endswith("done\n")
    assert json.loads(reader.esq.run("ls", "--all", "--json").stdout) == []


SELF_CHECKS = """
import asyncio, json
from inspect_ai.util._sandbox import self_check
from inspect_sandboxes.e2b._e2b import E2BSandboxEnvironment as Provider

async def main():
    await Provider.task_init("checks", None)
    sandboxes = await Provider.sample_init("checks", None, {})
    outcomes = {}
    for name in self_check.__all__:
        try:
            await getattr(self_check, name)(sandboxes["default"])
            outcomes[name] = None
        except Exception as error:
            outcomes[name] = repr(error)[:300]
    await Provider.sample_cleanup("checks", None, sandboxes, False)
    print(json.dumps(outcomes))

asyncio.run(main())
"""

# docs/e2b.md says why. Each has the words with which it fails.
CANNOT_BE_MET = {
    "test_read_file_not_allowed": "PermissionError but no exception",
    "test_write_text_file_without_permissions": "PermissionError but no exception",
    "test_write_binary_file_without_permissions": "PermissionError but no exception",
    "test_read_file_as_user": "unexpected keyword argument 'user'",
    "test_write_file_as_user": "unexpected keyword argument 'user'",
    "test_exec_permission_error": "PermissionError but no exception",
    "test_exec_as_nonexistent_user": "AuthenticationException",
}


def test_inspects_self_checks_pass(esq, tmp_path):
    # It asks for Python 3.12 and other vendors' SDKs, but its part for E2B needs neither.
    python = python_with("inspect.txt")
    install = [python, "-m", "pip", "install", "--quiet", "--no-deps", "--ignore-requires-python"]
    subprocess.run([*install, "--target", tmp_path, "inspect-sandboxes==0.6.1"], check=True)
    with gateway_over(esq, "sdk") as gateway:
        build(Template().from_base_image(), "waits-for-base")
        shown = gateway.run_client(python, "-c", SELF_CHECKS, env={"PYTHONPATH": str(tmp_path)})
    outcomes = json.loads(shown)
    failures = {name: error for name, error in outcomes.items() if error}
    assert len(outcomes) == 50 and failures.keys() == CANNOT_BE_MET.keys(), failures
    for name, words in CANNOT_BE_MET.items():
        assert words in failures[name]
