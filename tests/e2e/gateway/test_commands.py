"""Commands and terminals, through E2B's SDKs and by hand."""

import base64
import hashlib
import http.client
import json
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from e2b import (
    AuthenticationException,
    CommandExitException,
    InvalidArgumentException,
    NotFoundException,
    PtySize,
    RateLimitException,
    Sandbox,
    SandboxException,
    TimeoutException,
)

from gateway import OLD_SDK
from support import wait_until

KIB, MIB = 1 << 10, 1 << 20
SH = ["/bin/sh", "-c"]


@pytest.fixture(scope="module")
def sandbox(gateway):
    return gateway.create(timeout=3000, envs={"OF_SANDBOX": "one", "OF_BOTH": "sandbox"})


def sh(sandbox, script, **options):
    """A login bash takes much longer under emulation."""
    return sandbox.commands.run(script, shell=SH, **options)


def failure_of(call, *args, **options):
    with pytest.raises(CommandExitException) as raised:
        call(*args, **options)
    return raised.value


def read_until(handle, text):
    seen = ""
    for out, _, typed in handle:
        seen += out or (typed or b"").decode()
        if text in seen:
            return seen
    raise AssertionError(f"{text!r} is not in {seen!r}")


def jobs_of(gateway, sandbox):
    return json.loads(gateway.esq.run("job", "ls", sandbox.sandbox_id, "--json").stdout)["jobs"]


def frame(message):
    text = json.dumps(message).encode()
    return struct.pack(">BI", 0, len(text)) + text


@contextmanager
def post(gateway, sandbox, method, body, headers=None):
    """Bytes are sent as a stream."""
    is_stream = isinstance(body, bytes)
    with closing(http.client.HTTPConnection("127.0.0.1", gateway.port)) as connection:
        connection.request(
            "POST",
            f"/process.Process/{method}",
            body if is_stream else json.dumps(body),
            {
                **sandbox.connection_config.sandbox_headers,
                "Content-Type": "application/connect+json" if is_stream else "application/json",
                **(headers or {}),
            },
        )
        with connection.getresponse() as reply:
            yield reply


def frames_of(reply):
    assert reply.status == 200
    while head := reply.read(5):
        yield json.loads(reply.read(struct.unpack(">BI", head)[1]))


def test_a_command_gives_its_output_and_status(sandbox):
    result = sandbox.commands.run("echo é $OF_SANDBOX $OF_BOTH; cat", envs={"OF_BOTH": "call"})
    assert (result.stdout, result.stderr, result.error) == ("é one call\n", "", None)
    failed = failure_of(sh, sandbox, "echo out; echo trouble >&2; exit 3")
    assert (failed.exit_code, failed.stdout, failed.stderr) == (3, "out\n", "trouble\n")
    assert failure_of(sh, sandbox, "kill -TERM $$").exit_code == 143


def test_users_and_directories(sandbox):
    sh(sandbox, "echo ann:x:1234:1234::/tmp/ann:/bin/sh >>/etc/passwd; mkdir -p /tmp/ann/a ~/b")
    script = "echo $USER $HOME $PWD"
    assert sh(sandbox, script, user="ann").stdout == "ann /tmp/ann /tmp/ann\n"
    for cwd in ("a", "~/a", "/tmp/ann/a"):
        assert sh(sandbox, script, user="ann", cwd=cwd).stdout == "ann /tmp/ann /tmp/ann/a\n"
    assert sh(sandbox, script).stdout == "root /root /root\n"
    assert sh(sandbox, script, cwd="b").stdout == "root /root /root/b\n"
    with pytest.raises(AuthenticationException, match="no user 'bob'"):
        sh(sandbox, ":", user="bob")
    with pytest.raises(InvalidArgumentException, match="cannot enter /nowhere"):
        sh(sandbox, ":", cwd="/nowhere")
    with pytest.raises(InvalidArgumentException, match="cannot run /bin/nope"):
        sandbox.commands.run(":", shell=["/bin/nope"])


def test_a_background_command_is_a_job(gateway, sandbox):
    commands, script = sandbox.commands, "echo $$; cat; echo ended"
    first = sh(sandbox, script, background=True, stdin=True, envs={"A": "b"}, cwd="/tmp")
    assert read_until(first, "\n") == f"{first.pid}\n"
    first.disconnect()
    (info,) = commands.list()
    assert (info.pid, info.cmd, info.args) == (first.pid, "/bin/sh", ["-c", script])
    assert (info.envs, info.cwd, info.tag) == ({"A": "b"}, "/tmp", None)
    assert [job["pid"] for job in jobs_of(gateway, sandbox) if job["running"]] == [first.pid]

    # What nobody has had is kept for the next to connect, and nothing comes twice.
    commands.send_stdin(first.pid, "one\n")
    second = commands.connect(first.pid)
    commands.stream_input(first.pid, ["two\n", b"", b"three\n"])
    second.close_stdin()
    assert second.wait().stdout == "one\ntwo\nthree\nended\n"
    assert commands.connect(first.pid).wait().stdout == ""
    assert commands.list() == [] and not commands.kill(first.pid)
    with pytest.raises(NotFoundException, match=f"no process with the pid {first.pid}"):
        commands.send_stdin(first.pid, "late")
    with pytest.raises(NotFoundException):
        commands.connect(1)


def test_kill_ends_a_command_with_its_children(sandbox):
    handle = sh(sandbox, "sleep 999 & echo $!; wait", background=True)
    child = read_until(handle, "\n").strip()
    with pytest.raises(SandboxException, match="takes no input"):
        handle.send_stdin("x")
    handle.close_stdin()
    with pytest.raises(InvalidArgumentException, match="no terminal"):
        sandbox.pty.resize(handle.pid, PtySize(rows=1, cols=1))
    assert handle.kill() and sandbox.commands.list() == []
    assert failure_of(handle.wait).exit_code == 137
    sh(sandbox, f"while [ -e /proc/{child} ]; do :; done")


def test_a_terminal(sandbox):
    first = sandbox.pty.create(PtySize(rows=11, cols=77), envs={"MINE": "kept"})
    sandbox.pty.send_stdin(first.pid, b"echo $(stty size) $MINE $TERM\n")
    read_until(first, "11 77 kept xterm-256color")
    first.disconnect()
    sandbox.pty.resize(first.pid, PtySize(rows=33, cols=99))
    with pytest.raises(InvalidArgumentException, match="Ctrl-D"):
        sandbox.commands.close_stdin(first.pid)
    second = sandbox.pty.connect(first.pid)
    sandbox.pty.stream_input(first.pid, [b"stty size", b"; exit 7\n"])
    read_until(second, "33 99")
    assert failure_of(second.wait).exit_code == 7


def test_a_deadline_kills_the_tree_and_a_silent_stream_is_kept_alive(gateway, sandbox):
    start = {"process": {"cmd": "sh", "args": ["-c", "(setsid sleep 998 &); sleep 998"]}}
    timers = {"Connect-Timeout-Ms": "1500", "Keepalive-Ping-Interval": "1"}
    with post(gateway, sandbox, "Start", frame(start), timers) as reply:
        first, *idle, last = frames_of(reply)
    assert "start" in first["event"] and last["error"]["code"] == "deadline_exceeded"
    assert idle and all(each == {"event": {"keepalive": {}}} for each in idle)
    sh(sandbox, "while grep -qs '^sleep.998' /proc/*/cmdline; do :; done")


def test_tags_sigterm_and_bad_calls(gateway, sandbox):
    def call(method, body):
        with post(gateway, sandbox, method, body) as reply:
            return reply.status, json.loads(reply.read())

    def refusal(method, body):
        with post(gateway, sandbox, method, body) as reply:
            (only,) = frames_of(reply)
        assert only["error"]["code"] == "invalid_argument"
        return only["error"]["message"]

    named = {"process": {"tag": "mine"}}
    with post(gateway, sandbox, "Start", frame({"process": {"cmd": "cat"}, "tag": "mine"})) as cat:
        events = frames_of(cat)
        next(events)
        assert [info.tag for info in sandbox.commands.list()] == ["mine"]
        assert call("SendInput", named | {"input": {"stdin": "/wA="}}) == (200, {})
        assert base64.b64decode(next(events)["event"]["data"]["stdout"]) == b"\xff\0"
        with post(gateway, sandbox, "Connect", frame(named), {"Connect-Timeout-Ms": "50"}) as other:
            assert list(frames_of(other))[-1]["error"]["code"] == "deadline_exceeded"
        for method, more in (("SendInput", {"input": {"stdin": "?"}}), ("SendSignal", {})):
            status, error = call(method, named | more)
            assert (status, error["code"]) == (400, "invalid_argument")
        assert "within a frame" in refusal("StreamInput", frame({"start": named}) + b"\0")
        assert call("SendSignal", named | {"signal": "SIGNAL_SIGTERM"}) == (200, {})
        end, last = events
    assert (end["event"]["end"]["exitCode"], end["event"]["end"]["exited"]) == (143, False)
    assert last == {}
    assert "one whole" in refusal("Start", frame({})[:-1])
    assert "'nice'" in refusal("Start", frame({"process": {"cmd": "sh"}, "nice": 1}))
    assert "one start" in refusal("StreamInput", frame({"data": {}}))


@pytest.mark.slow
def test_a_slow_reader_loses_nothing(sandbox):
    lines = 2_000_000
    handle = sh(sandbox, f"seq {lines}; seq {lines} >&2; touch /tmp/all", background=True)
    time.sleep(3)  # For the buffers to fill: nothing tells when they have.
    sh(sandbox, "test ! -e /tmp/all")
    result, expected = handle.wait(), "".join(f"{n + 1}\n" for n in range(lines))
    assert (result.stdout == expected, result.stderr == expected) == (True, True)

    flood = sh(sandbox, "yes", background=True)
    time.sleep(1)
    assert flood.kill() and sandbox.commands.list() == []
    killed = failure_of(flood.wait)
    assert (killed.exit_code, killed.stderr) == (137, "")


@pytest.mark.slow
def test_long_commands_and_much_input(sandbox):
    word = 'é"$1\\' * 200_000
    assert sandbox.commands.run(f"printf %s '{word}' $# $0").stdout == word + "0/bin/bash"
    with pytest.raises(InvalidArgumentException, match="too long"):
        sandbox.commands.run("#" * 3 * MIB)

    data = bytes(range(256)) * 4 * KIB * 11
    handle = sh(sandbox, f"sha256sum #{'x' * 32 * KIB}", background=True, stdin=True)
    (info,) = sandbox.commands.list()
    assert info.args[1].startswith("sha256sum #x") and len(info.args[1]) < 2 * KIB
    with pytest.raises(SandboxException, match="16"):
        handle.send_stdin(bytes(12 * MIB))
    handle.send_stdin(data)
    sandbox.commands.stream_input(handle.pid, [data[:MIB]] * 20)
    handle.close_stdin()
    assert handle.wait().stdout[:64] == hashlib.sha256(data + data[:MIB] * 20).hexdigest()


@pytest.mark.slow
def test_short_commands_push_no_job_out(gateway):
    with gateway.create() as sandbox:
        unread = sh(sandbox, "read go; echo kept", background=True, stdin=True)
        unread.disconnect()
        unread.send_stdin("\n")
        with ThreadPoolExecutor(8) as pool:
            echoes = pool.map(lambda n: sh(sandbox, f"echo {n}").stdout, range(300))
            assert list(echoes) == [f"{n}\n" for n in range(300)]
        sh(sandbox, "seq 100000")
        jobs = jobs_of(gateway, sandbox)
        logs = gateway.esq.run("job", "logs", sandbox.sandbox_id).stdout
        assert len(jobs) in (64, 65) and 15 * KIB < len(logs) < 33 * KIB
        assert sandbox.commands.connect(unread.pid).wait().exit_code == 0

        for _ in range(128):
            sh(sandbox, "exec sleep 999", background=True, timeout=0).disconnect()
        with pytest.raises(RateLimitException, match="128 jobs"):
            sh(sandbox, ":")


@pytest.mark.slow
def test_commands_outlive_the_gateway_a_pause_and_a_fork(gateway):
    with gateway.create() as sandbox:
        echo = sh(sandbox, "cat", background=True, stdin=True, timeout=0)
        sh(sandbox, "sleep 999", background=True, timeout=2)
        gateway.kill()
        wait_until(
            lambda: any(job.get("timedOut") for job in jobs_of(gateway, sandbox)), "the deadline"
        )
        gateway.start()

        listener = sandbox.commands.connect(echo.pid)
        sandbox.pause()
        with pytest.raises(TimeoutException, match="paused"):
            listener.wait()
        sandbox = Sandbox.connect(sandbox.sandbox_id)
        (twin,) = sandbox.fork()
        for each in (sandbox, twin):
            listener = each.commands.connect(echo.pid)
            listener.send_stdin(each.sandbox_id)
            listener.close_stdin()
            assert listener.wait().stdout == each.sandbox_id
        doomed = sh(twin, "sleep 999", background=True)
        twin.kill()
        with pytest.raises(TimeoutException, match="was not found"):
            doomed.wait()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_git_module(sandbox):
    git, repository = sandbox.git, "/tmp/my repository"
    git.configure_user("Ann O'Nym", "ann@example.org")
    git.init("/tmp/origin", bare=True, initial_branch="main")
    git.init(repository, initial_branch="main")
    git.remote_add(repository, "origin", "/tmp/origin")
    sh(sandbox, "echo text >file", cwd=repository)
    assert git.status(repository).has_untracked
    git.add(repository)
    git.commit(repository, "Add a file")
    git.push(repository, "origin", "main")
    git.clone("/tmp/origin", "/tmp/clone")
    git.pull("/tmp/clone")
    git.create_branch("/tmp/clone", "topic")
    assert git.branches("/tmp/clone").branches == ["main", "topic"]
    assert sh(sandbox, "cat /tmp/clone/file").stdout == "text\n"


# It is run as it is, and without its `async` and `await` for the synchronous SDK.
EVERY_PYTHON_CALL = """
import asyncio, os, e2b

async def fails(error, call):
    try:
        await call()
    except error as raised:
        return raised
    raise AssertionError(f"no {error}")

async def stream(module, pid, *pieces):
    if not hasattr(module, "stream_input"):
        for piece in pieces:
            await module.send_stdin(pid, piece)
    elif asyncio.iscoroutinefunction(main):
        async with module.stream_input(pid) as handle:
            for piece in pieces:
                await handle.send(piece)
    else:
        module.stream_input(pid, pieces)

async def main():
    sandbox = await e2b.AsyncSandbox.connect(os.environ["SANDBOX"])
    commands, pty, seen = sandbox.commands, sandbox.pty, []
    result = await commands.run(
        "echo $A $USER $PWD; echo e >&2", envs={"A": "é"}, user="nobody", cwd="/tmp",
        on_stdout=seen.append, on_stderr=seen.append,
    )
    assert sorted(seen) == [result.stderr, result.stdout] == ["e\\n", "é nobody /tmp\\n"], seen
    assert (await fails(e2b.CommandExitException, lambda: commands.run("exit 3"))).exit_code == 3
    await fails(e2b.AuthenticationException, lambda: commands.run(":", user="bob"))
    await fails(e2b.InvalidArgumentException, lambda: commands.run(":", cwd="/nowhere"))
    await fails(e2b.NotFoundException, lambda: commands.connect(1))

    cat = await commands.run("cat", background=True, stdin=True)
    assert [(p.pid, p.args) for p in await commands.list()] == [(cat.pid, ["-l", "-c", "cat"])]
    await cat.disconnect()
    again = await commands.connect(cat.pid)
    await again.send_stdin("one")
    await stream(commands, cat.pid, "t", "wo")
    await fails(e2b.NotFoundException, lambda: stream(commands, 1, "x"))
    await commands.close_stdin(cat.pid)
    assert (await again.wait()).stdout == "onetwo"
    sleeper = await commands.run("sleep 999", background=True)
    assert await sleeper.kill() and not await commands.kill(sleeper.pid)
    assert (await fails(e2b.CommandExitException, sleeper.wait)).exit_code == 137

    screen = []
    early, late = {"on_data": screen.append}, {}
    if not asyncio.iscoroutinefunction(main):
        early, late = {}, {"on_pty": screen.append}
    shell = await pty.create(e2b.PtySize(rows=11, cols=77), **early)
    await shell.disconnect()
    await pty.resize(shell.pid, e2b.PtySize(rows=33, cols=99))
    shell = await pty.connect(shell.pid, **early)
    await stream(pty, shell.pid, b"stty ", b"size")
    await pty.send_stdin(shell.pid, b"; exit\\n")
    await shell.wait(**late)
    assert b"33 99" in b"".join(screen), screen
    shell = await pty.create(e2b.PtySize(rows=1, cols=1), **early)
    assert await pty.kill(shell.pid) and not await pty.kill(shell.pid)
    await fails(e2b.CommandExitException, shell.wait)
    await fails(e2b.TimeoutException, lambda: commands.run("sleep 999", timeout=1))
    while await commands.list():
        pass
    print("done")

asyncio.run(main())
"""


@pytest.mark.slow
@pytest.mark.parametrize("sdk", [None, OLD_SDK], ids=["current", "old"])
@pytest.mark.parametrize("form", ["async", "sync"])
def test_every_call_in_python(gateway, sandbox, monkeypatch, sdk, form):
    script = EVERY_PYTHON_CALL
    if form == "sync":
        for word in ("async ", "await ", "Async", "asyncio.run"):
            script = script.replace(word, "")
    monkeypatch.setenv("SANDBOX", sandbox.sandbox_id)
    assert gateway.run_python(script, sdk) == "done\n"


EVERY_JAVASCRIPT_CALL = """
import assert from "node:assert/strict";
import { Sandbox } from "e2b";

const { commands, pty } = await Sandbox.connect(process.env.SANDBOX);
const seen = [];
const result = await commands.run("echo $A $USER $PWD; echo e >&2", {
  envs: { A: "é" }, user: "nobody", cwd: "/tmp",
  onStdout: (text) => seen.push(text), onStderr: (text) => seen.push(text),
});
assert.deepEqual([result.stderr, result.stdout], ["e\\n", "é nobody /tmp\\n"]);
assert.deepEqual(seen.sort(), [result.stderr, result.stdout]);
await assert.rejects(commands.run("exit 3"), (error) => error.exitCode === 3);
await assert.rejects(commands.run(":", { user: "bob" }), { name: "AuthenticationError" });
await assert.rejects(commands.run(":", { cwd: "/nowhere" }), { name: "InvalidArgumentError" });
await assert.rejects(commands.connect(1), { name: "NotFoundError" });

const cat = await commands.run("cat", { background: true, stdin: true });
assert.deepEqual((await commands.list()).map((p) => [p.pid, p.args[2]]), [[cat.pid, "cat"]]);
await cat.disconnect();
const again = await commands.connect(cat.pid);
await commands.sendStdin(cat.pid, "one");
await again.sendStdin(Buffer.from("two"));
await commands.closeStdin(cat.pid);
assert.equal((await again.wait()).stdout, "onetwo");
const sleeper = await commands.run("sleep 999", { background: true });
assert.deepEqual([await sleeper.kill(), await commands.kill(sleeper.pid)], [true, false]);
await assert.rejects(sleeper.wait(), (error) => error.exitCode === 137);

let screen = "";
const onData = (bytes) => { screen += Buffer.from(bytes); };
let shell = await pty.create({ rows: 11, cols: 77, onData });
await shell.disconnect();
await pty.resize(shell.pid, { rows: 33, cols: 99 });
shell = await pty.connect(shell.pid, { onData });
await pty.sendInput(shell.pid, Buffer.from("stty size; exit\\n"));
await shell.wait();
assert.match(screen, /33 99/);
shell = await pty.create({ rows: 1, cols: 1, onData });
assert.deepEqual([await pty.kill(shell.pid), await pty.kill(shell.pid)], [true, false]);
await assert.rejects(commands.run("sleep 999", { timeoutMs: 1000 }), { name: "TimeoutError" });
while ((await commands.list()).length);
console.log("done");
"""


@pytest.mark.slow
def test_every_call_in_javascript(gateway, sandbox, monkeypatch):
    monkeypatch.setenv("SANDBOX", sandbox.sandbox_id)
    assert gateway.run_js(EVERY_JAVASCRIPT_CALL) == "done\n"
