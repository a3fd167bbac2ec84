"""esq as Claude Code's shell prefix: on a port, on the unix socket, and with a faulty server."""

import json
import random
import signal
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve as serve_websockets

from serving import PATIENCE
from support import wait_until


@pytest.fixture(scope="module")
def server(module_serve, module_esq):
    (module_esq.cwd / "inner/deep").mkdir(parents=True)
    return module_serve("--mount-rw", "outer=.", "--mount-rw", "inner")


@pytest.fixture(params=["tcp", "unix"])
def prefix(request, server, esq, tmp_path):
    """An Esq whose program is the link, in a directory that the guest has as /mnt/outer."""
    (tmp_path / "esq-shell-prefix").symlink_to(esq.binary)
    esq.binary = tmp_path / "esq-shell-prefix"
    esq.cwd = server.esq.cwd
    url = server.url if request.param == "tcp" else f"unix:{server.socket_path}"
    esq.env["EXTERNAL_SANDBOX_API_URL"] = url
    return esq


def settings(**values):
    return {f"EXTERNAL_SANDBOX_{name}": value for name, value in values.items()}


def test_output_status_and_no_variable_of_the_hosts(prefix):
    env = {"ANTHROPIC_API_KEY": "secret", "CLAUDE_PROJECT_DIR": prefix.cwd}
    command = 'echo "[$ANTHROPIC_API_KEY] $CLAUDE_PROJECT_DIR"; echo é >&2; exit 3'
    result = prefix.run(command, env=env, check=False)
    assert (result.stdout, result.stderr, result.returncode) == ("[] /mnt/outer\n", "é\n", 3)
    assert prefix.run("kill -TERM $$", check=False).returncode == 143


def test_the_directory_is_mapped_by_the_deepest_mount(prefix):
    assert prefix.run("pwd", cwd=prefix.cwd / "inner/deep").stdout == "/mnt/inner/deep\n"
    assert prefix.run("pwd", cwd="/", env=settings(CWD="/etc")).stdout == "/etc\n"
    assert prefix.run("pwd", env={"V86_CWD": "/tmp"}).stdout == "/tmp\n"
    assert prefix.run("pwd", env={"V86_CWD": "/tmp", **settings(CWD="/etc")}).stdout == "/etc\n"
    outside = prefix.run("pwd", cwd=prefix.home, check=False)
    assert outside.returncode == 125 and str(prefix.home) in outside.stderr


def test_input_is_passed_on_unless_turned_off(prefix):
    data = random.Random(1).randbytes(300_000)
    assert prefix.run("cat", input=data, text=False).stdout == data
    assert prefix.run("head -c 1", input=data, text=False).stdout == data[:1]
    assert prefix.run("--no-stdin", "cat", input="unread").stdout == ""
    assert prefix.run("cat", input="unread", env=settings(FORWARD_STDIN="0")).stdout == ""


def test_claudes_own_descriptors(prefix, tmp_path):
    """Stdin is a socket that stays open, and both outputs are one file."""
    ours, theirs = socket.socketpair()
    with ours, theirs, (tmp_path / "output").open("a") as output:
        prefix.run("echo a; echo b >&2", stdin=theirs, stdout=output, stderr=output)
    assert sorted((tmp_path / "output").read_text().split()) == ["a", "b"]


def test_limits_have_their_statuses(prefix):
    assert prefix.run("sleep 300", env=settings(TIMEOUT_MS="100"), check=False).returncode == 124
    capped = prefix.run("echo 123456", env=settings(MAX_OUTPUT_BYTES="3"), check=False)
    assert (capped.returncode, capped.stdout) == (125, "123")
    large = prefix.run("head -c 4194305 /dev/zero", stdout=subprocess.DEVNULL, check=False)
    assert large.returncode == (0 if "unix:" in prefix.env["EXTERNAL_SANDBOX_API_URL"] else 125)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_cancels_the_command(prefix, server, number):
    command = "trap '' INT TERM HUP; echo up; sleep 7006"
    process = prefix.start(command, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    assert process.stdout.readline() == "up\n"
    process.send_signal(number)
    assert process.wait(PATIENCE) == 128 + number
    wait_until(lambda: not server.runs("sleep 7006"), "the command to die")


def test_mistakes_are_125(esq, server):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for args, values, named in [
            ([], {}, "COMMAND"),
            (["a", "b"], {}, "b"),
            (["true"], {"API_URL": f"{server.url}/exec"}, "API_URL"),
            (["true"], {"API_URL": f"http://127.0.0.1:{unused.getsockname()[1]}"}, "refused"),
            (["true"], {"API_URL": f"unix:{esq.home}/socket"}, "not running"),
            (["true"], {"TIMEOUT_MS": "300001"}, "TIMEOUT_MS"),
            (["true"], {"MAX_OUTPUT_BYTES": "0"}, "MAX_OUTPUT_BYTES"),
            (["true"], {"CWD": "tmp"}, "CWD"),
            (["true"], {"CWD": "/no/such"}, "/no/such"),
        ]:
            env = settings(**{"API_URL": server.url, **values})
            result = esq.run("shell-prefix", *args, env=env, check=False)
            assert (result.returncode, named in result.stderr) == (125, True), result.stderr


@contextmanager
def other_server(messages, starts):
    """Another External Sandbox server, which answers every start with these messages."""

    def answer_mounts(connection, request):
        return connection.respond(200, '{"mounts": []}') if request.path == "/mounts" else None

    def converse(ws):
        starts.append(json.loads(ws.recv()))
        with suppress(ConnectionClosed):
            for message in messages:
                ws.send(json.dumps(message) if isinstance(message, dict) else message)

    with serve_websockets(converse, "127.0.0.1", 0, process_request=answer_mounts) as mock:
        threading.Thread(target=mock.serve_forever, daemon=True).start()
        yield settings(API_URL=f"ws://127.0.0.1:{mock.socket.getsockname()[1]}", CWD="/")


EXIT = {"type": "exit", "exitCode": 0, "signal": None}
ENDINGS = {
    "success": ([EXIT], 0),
    "timeout first": ([{**EXIT, "timedOut": True, "outputLimitExceeded": True}], 124),
    "unknown type": ([{"type": "progress"}, EXIT], 125),
    "unexpected ack": ([{"type": "stdin_ack", "id": 0}, EXIT], 125),
    "large message": ([{"type": "stdout", "data": "A" * 262_144}, EXIT], 125),
    "bad base64": ([{"type": "stdout", "data": "YQ"}, EXIT], 125),
    "binary frame": ([json.dumps(EXIT).encode()], 125),
    "no status": ([{"type": "exit"}], 125),
    "no exit": ([], 125),
}


@pytest.mark.parametrize("name", ENDINGS)
def test_with_another_server(esq, name):
    messages, status = ENDINGS[name]
    starts = []
    with other_server([{"type": "started", "processId": "1"}, *messages], starts) as env:
        assert esq.run("shell-prefix", "a 'b'", env=env, check=False).returncode == status
    start = {"type": "start", "command": "a 'b'", "cwd": "/", "stdin": True, "timeoutMs": 120_000}
    assert starts == [start]
