"""Those of docs/limits.md that need a VM, on one that has as much of everything as it may."""

import base64
import json
import resource
import subprocess
from contextlib import ExitStack, closing

import pytest
from websockets.exceptions import ConnectionClosed

from codex_client import Codex
from images import refusal
from serving import read_reply
from support import wait_until

KIB, MIB = 1 << 10, 1 << 20
LONG_NAME = "m" * 64
META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


@pytest.fixture(scope="module")
def server(module_esq, module_serve):
    for number in range(64):
        (module_esq.cwd / str(number)).mkdir()
    options = ["--mount-cow=cow=0", f"--mount={LONG_NAME}=1", "--max-processes=256"]
    options += [f"--mount=m{number}={number}" for number in range(2, 64)]
    options += [f"--{kind}={kind}-{n}" for kind in ("hide", "guest-only") for n in range(128)]
    return module_serve(*options, *(f"--publish=0:{port}" for port in range(1000, 1064)))


def refused_start(esq, *options):
    return refusal(esq, "exec", "--image", "alpine", *options, "--", "true", status=125)


def test_mounts(server, esq):
    script = f"ls /mnt | wc -l; cd /mnt/{LONG_NAME}; touch /mnt/m63/last; ! touch hide-127"
    assert server.sh(script) == "64\n" and (server.esq.cwd / "63/last").exists()
    assert "64 mounts at most" in refusal(server.esq, "mount", esq.cwd)
    assert "up to 64 letters" in refused_start(esq, f"--mount={LONG_NAME}m=.")
    for kind in ("hide", "guest-only"):
        assert "128 times at most" in refused_start(esq, *(f"--{kind}={n}" for n in range(129)))


def test_ports(server):
    assert len(server.control("GET", "/esq/v1/network").json()["ports"]) == 64
    assert "at most 64 ports" in refusal(server.esq, "network", "forward", "--detach", "0:80")


def test_names(server):
    esq = server.esq
    esq.run("checkpoint", "t" * 64)
    assert "up to 64 letters" in refusal(esq, "checkpoint", "t" * 65)
    esq.run("user", "add", "u" * 32)
    assert esq.run("exec", "-u", "u" * 32, "--", "id", "-un").stdout == "u" * 32 + "\n"
    assert "cannot be a user's name" in refusal(esq, "user", "add", "u" * 33)


def test_forks(server):
    def attempt(count):
        order = {"names": [f"f{number}" for number in range(count)], "from": "missing"}
        return server.control("POST", "/esq/v1/fork", order).json()["error"]

    assert "missing" in attempt(100) and "from 1 to 100 forks" in attempt(101)


def test_cp_depth(server, esq):
    for depth in (200, 201):
        top = esq.cwd / f"top-{depth}"
        top.joinpath(*"d" * (depth - 1)).mkdir(parents=True)
        top.joinpath(*"d" * (depth - 1), "file").touch()
    server.esq.run("cp", esq.cwd / "top-200", ":/tmp")
    server.esq.run("cp", ":/tmp/top-200", esq.cwd / "back")
    assert esq.cwd.joinpath("back", *"d" * 199, "file").exists()
    assert "over 200 deep" in refusal(server.esq, "cp", esq.cwd / "top-201", ":/tmp")
    server.sh("mkdir /tmp/deeper; mv /tmp/top-200 /tmp/deeper/d")
    assert "over 200 deep" in refusal(server.esq, "cp", ":/tmp/deeper", esq.cwd)


def test_a_patch_in_a_reply(server):
    sizes = (8 * MIB, 8 * MIB + 1)
    replies = [server.control("POST", "/esq/v1/diff", {"maxPatchBytes": size}) for size in sizes]
    assert [reply.status for reply in replies] == [200, 400]


@pytest.mark.slow
def test_large_changes(server):
    esq = server.esq
    server.sh(f"yes {'x' * 63} | head -c {16 * MIB} >text; cp text more; echo >>more")
    changes = json.loads(esq.run("diff", "--json").stdout)["changes"]
    assert {row["path"]: "binary" in row for row in changes} == {"text": False, "more": True}
    server.sh(f"rm text more; truncate -s {512 * MIB + 1} big")
    assert "a patch takes files of up to 512" in refusal(esq, "diff")
    server.sh(f"truncate -s {8 * KIB * MIB + 1} big")
    assert "8.0 GiB" in refusal(esq, "apply")
    assert "--no-keep" in refusal(esq, "discard")
    esq.run("discard", "--no-keep")


def test_headers(server):
    def status(count):
        headers = {f"X-{number}": "1" for number in range(count - 1)}
        return server.request("GET", "/health", headers=headers).status

    assert (status(100), status(101)) == (200, 431)


def test_a_working_directory(server):
    def attempt(length):
        return server.request("POST", "/exec", {"command": "pwd", "cwd": "/" * length})

    assert attempt(4095).json()["stdout"] == "/\n" and attempt(4097).status == 400
    assert "File name too long" in attempt(4096).json()["error"]


def test_a_commands_words(server):
    def first_answer(words, size=0):
        with server.websocket("/esq/v1/process", unix=True) as process:
            process.send(json.dumps({"type": "start", "argv": ["true", *words]}).ljust(size))
            return json.loads(process.recv())

    word = "x" * (128 * KIB - 1)
    assert first_answer([word] * 15)["type"] == "started"
    for words in ([word + "x"], [word] * 16, [word] * 63):
        assert "Argument list too long" in first_answer(words)["error"]
    assert "over 8 MiB" in first_answer([word] * 64)["error"]
    assert first_answer([], 16 * MIB)["type"] == "started"
    with pytest.raises(ConnectionClosed, match="1009"):
        first_answer([], 16 * MIB + 1)


@pytest.mark.slow
def test_256_commands_at_once(server, esq):
    assert "from 1 to 256" in refusal(esq, "serve", "--max-processes", 257)
    request = server.encode("POST", "/exec", {"command": "exec sleep 300", "timeoutMs": 300_000})
    with ExitStack() as stack:
        for _ in range(256):
            stack.enter_context(server.connect()).sendall(request)
        server.wait_for_commands(256)
        assert server.request("POST", "/exec", {"command": "true"}).status == 429
    server.wait_for_commands(0)
    assert server.sh("echo well") == "well\n"


@pytest.mark.slow
def test_1024_connections(server):
    def is_answered(connection):
        try:
            connection.sendall(server.encode("GET", "/health"))
            return read_reply(connection).status == 200
        except ConnectionError:
            return False

    def has_room():
        with server.connect() as connection:
            return is_answered(connection)

    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with ExitStack() as stack:
        answered = [is_answered(stack.enter_context(server.connect())) for _ in range(1025)]
        assert answered == [True] * 1024 + [False]
        assert server.esq.run("exec", "--", "echo", "well").stdout == "well\n"
    wait_until(has_room, "room for a client")


def test_codex_patterns(server):
    with closing(Codex(server)) as codex:
        policy = {"inherit": "all", "exclude": ["a"] * 128, "includeOnly": ["*"] * 128}
        assert codex.run("echo well", envPolicy=policy) == "well\n"


def mcp_call(number, tool, **arguments):
    params = {"name": tool, "arguments": arguments, "_meta": META}
    return json.dumps({"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params})


@pytest.fixture
def mcp(server):
    """Sends lines, and gives the next answer."""

    def ask(*lines):
        print(*lines, sep="\n", file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    process = server.esq.start("mcp", stdin=subprocess.PIPE)
    yield ask
    process.communicate()
    server.wait_for_commands(0)


def test_mcp_messages(mcp):
    call = mcp_call(1, "list_checkpoints")
    assert "result" in mcp(call.ljust(16 * MIB)) and "error" in mcp(call.ljust(16 * MIB + 1))


@pytest.mark.slow
def test_mcp_calls(mcp):
    answer = mcp(*(mcp_call(number, "run_command", command="sleep 300") for number in range(257)))
    assert answer["id"] == 256 and "256 calls are running" in json.dumps(answer)


def test_mcp_tools(mcp, server):
    def call(tool, **arguments):
        return mcp(mcp_call(1, tool, **arguments))["result"]

    for seconds, fails in ((3600, False), (3601, True)):
        assert call("run_command", command=":", timeout_seconds=seconds).get("isError") == fails
    for size, cut in ((48 * KIB, False), (48 * KIB + 1, True)):
        result = call("run_command", command=f"yes | head -c {size}")
        assert ("left out" in result["content"][0]["text"]) == cut
    server.sh(rf"printf '\211PNG\r\n' >/tmp/a.png; truncate -s {3 * MIB} /tmp/a.png")
    (image,) = call("read_file", path="/tmp/a.png")["content"]
    assert len(base64.b64decode(image["data"])) == 3 * MIB
    server.sh("echo >>/tmp/a.png")
    (text,) = call("read_file", path="/tmp/a.png")["content"]
    assert "3.0 MiB" in text["text"]
