"""The code interpreter, made by the real recipe over an image that has its libraries."""

import asyncio
import base64
import json

import pytest
from e2b import NotFoundException, SandboxException, TimeoutException
from e2b_code_interpreter import AsyncSandbox, Sandbox

from support import REPOSITORY, wait_until
from templates import gateway_over

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def gateway(module_esq):
    with gateway_over(module_esq, "jupyter") as running:

        def is_built():
            status, reply = running.call(
                "POST", "/v2/sandboxes", {"templateID": "code-interpreter-v1"}
            )
            assert status == 201 or (status == 503 and "is being built" in reply["message"]), reply
            return status == 201 and Sandbox.kill(reply["sandboxID"])

        wait_until(is_built, "the template", 550)
        yield running


@pytest.fixture(scope="module")
def sandbox(gateway):
    with Sandbox.create(timeout=3000, envs={"OF_SANDBOX": "a\nb"}) as running:
        yield running


def test_cells_keep_their_state_and_give_output_results_and_errors(sandbox):
    heard = []
    code = "import sys; x = 6; print('é'); print('bad', file=sys.stderr); 'it\\'s'"
    first = sandbox.run_code(code, on_stdout=heard.append)
    assert (first.text, first.execution_count, first.error) == ("it's", 1, None)
    assert ("".join(first.logs.stdout), "".join(first.logs.stderr)) == ("é\n", "bad\n")
    assert heard[0].line.startswith("é")
    assert sandbox.run_code("x * 7").text == "42"
    [listed] = sandbox.run_code("['a', {'b': 1}]").results
    assert (listed.text, listed.json) == ("['a', {'b': 1}]", ["a", {"b": 1}])
    assert sandbox.run_code("[object]").results[0].formats() == ["text"]
    error = sandbox.run_code("raise ValueError('v' * 100000)").error
    assert (error.name, error.value) == ("ValueError", "v" * 100000)
    assert "Traceback" in error.traceback and "\x1b" not in error.traceback
    assert "".join(sandbox.run_code("!pwd").logs.stdout).strip() == "/home/user"
    assert sandbox.run_code("input()").error.name == "StdinNotImplementedError"


def test_images_and_tables(sandbox):
    code = "import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()"
    [plot] = sandbox.run_code(code).results
    assert base64.b64decode(plot.png).startswith(b"\x89PNG") and not plot.is_main_result
    assert sandbox.run_code("import PIL.Image; PIL.Image.new('RGB', (2, 2))").results[0].png
    code = "import pandas; pandas.DataFrame({'a': [1, None], 2: ['x', 'y']})"
    [table] = sandbox.run_code(code).results
    assert table.data == {"a": [1, None], "2": ["x", "y"]} and "<table" in table.html


def test_variables_of_the_sandbox_and_of_one_cell(sandbox):
    code = "import os; os.environ['OF_SANDBOX'] + os.environ.get('OF_CELL', '')"
    assert sandbox.run_code(code).text == "a\nb"
    assert sandbox.run_code(code, envs={"OF_SANDBOX": "'", "OF_CELL": "!"}).text == "'!"
    assert sandbox.run_code(code).text == "a\nb"


def test_a_client_that_leaves_interrupts_the_cell_and_a_dead_kernel_comes_back(sandbox):
    with pytest.raises(TimeoutException):
        sandbox.run_code("kept = 1\nwhile True: pass", timeout=3)
    assert sandbox.run_code("kept").text == "1"
    assert sandbox.run_code("import os; os._exit(1)").error.name == "KernelDied"
    assert sandbox.run_code("kept").error.name == "NameError"


def test_a_cell_that_outlasts_its_interrupt_keeps_its_state(sandbox):
    deaf = "import signal, time\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\n"
    sandbox.run_code("early = 1")
    with pytest.raises(TimeoutException):
        sandbox.run_code(deaf + "time.sleep(38); late = 2", timeout=3)
    assert sandbox.run_code("early + late").text == "3"


def test_contexts(sandbox):
    sandbox.run_code("where = 'default'")
    context = sandbox.create_code_context(cwd="/tmp", request_timeout=300)
    assert sandbox.run_code("where", context=context).error.name == "NameError"
    assert sandbox.run_code("import os; os.getcwd()", context=context).text == "/tmp"
    assert context.id in [each.id for each in sandbox.list_code_contexts()]
    sandbox.restart_code_context(context)
    assert sandbox.run_code("os", context=context).error.name == "NameError"
    sandbox.remove_code_context(context)
    with pytest.raises(NotFoundException):
        sandbox.run_code("1", context=context)
    with pytest.raises(SandboxException, match="'java' is not served"):
        sandbox.run_code("1", language="java")
    with pytest.raises(SandboxException, match="no directory /nowhere"):
        sandbox.create_code_context(cwd="/nowhere")


def test_bash(sandbox):
    def bash(code, **options):
        execution = sandbox.run_code(code, language="bash", **options)
        return "".join(execution.logs.stdout), execution.error and execution.error.value

    assert bash('cd /tmp; x=1; echo "$OF_SANDBOX$ONCE"', envs={"ONCE": "'"}) == ("a\nb'\n", None)
    assert bash("echo $PWD $x $ONCE; (exit 3)") == ("/tmp 1\n", "3")
    with pytest.raises(TimeoutException):
        bash("sleep 999; x=2", timeout=3)
    assert bash("echo $x; exit 5") == ("1\n", "5")
    assert bash("echo new$x") == ("new\n", None)


def test_the_other_sdks_and_fresh_seeds(gateway):
    draw = "import numpy, random; (random.random(), numpy.random.random())"

    async def use():
        async with await AsyncSandbox.create() as sandbox:
            assert [each.language for each in await sandbox.list_code_contexts()] == ["python"]
            return (await sandbox.run_code(draw)).text

    script = f"""
import {{ Sandbox }} from "@e2b/code-interpreter";
const sandbox = await Sandbox.create();
const {{ text }} = await sandbox.runCode({json.dumps(draw)});
const [context] = await sandbox.listCodeContexts();
const {{ error }} = await sandbox.runCode("1 / 0", {{ context }});
await sandbox.kill();
console.log(JSON.stringify([text, error.name]));
"""
    text, error = json.loads(gateway.run_js(script, "@e2b/code-interpreter@2.8.0"))
    assert error == "ZeroDivisionError"
    numbers = [*text.strip("()").split(", "), *asyncio.run(use()).strip("()").split(", ")]
    assert len(set(map(float, numbers))) == 4


def test_smolagents_finishes_a_task(gateway):
    script = """
from smolagents import ChatMessage, CodeAgent, Model

class Scripted(Model):
    steps = iter(["total = sum(range(10))\\nprint('total', total)", "final_answer(total + 1)"])

    def generate(self, messages, **options):
        self.seen = str(messages)
        return ChatMessage("assistant", f"<code>\\n{next(self.steps)}\\n</code>")

model = Scripted()
with CodeAgent([], model, executor_type="e2b", verbosity_level=-1) as agent:
    print(agent.run("Add up."), "total 45" in model.seen)
"""
    assert (
        gateway.run_python(script, REPOSITORY / "tests/e2e/gateway/smolagents.txt") == "46 True\n"
    )
