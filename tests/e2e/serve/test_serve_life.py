"""Starting and stopping servers, and how `esq exec` finds one."""

import json
import os
import signal
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from websockets.exceptions import ConnectionClosed

from sandboxes import is_running, qemus_of, wait_for_rest
from serving import PATIENCE, Server, read_reply
from support import wait_until

SERVE = ("serve", "--image", "alpine", "--port", 0)
WHICH = ("cat", "/tmp/which")


@pytest.fixture
def detach(esq):
    def start(*args, **options):
        return Server(esq, json.loads(esq.run(*SERVE, "--detach", *args, **options).stdout))

    yield start
    esq.run("stop", "--all")


@pytest.fixture
def stalled_start(esq, tmp_path):
    """Options with which a start waits on a package index, and an event that makes it fail."""
    give_up = threading.Event()

    def answer(index):
        with suppress(OSError):
            while True:
                with index.accept()[0] as connection:
                    give_up.wait(PATIENCE)
                    connection.recv(65_536)
                    connection.sendall(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as index:
        threading.Thread(target=answer, args=(index,), daemon=True).start()
        esq.env.pop("ESQ_WHEEL_DIR", None)
        esq.env["no_proxy"] = "127.0.0.1"
        url = f"http://127.0.0.1:{index.getsockname()[1]}/simple"
        yield ("--cache-dir", tmp_path, "--index-url", url), give_up
        give_up.set()


def owners(esq):
    return sorted((esq.state / "esq/servers").glob("*"))


def wait_for_socket(esq):
    wait_until(lambda: any((owner / "socket").exists() for owner in owners(esq)), "the socket")


def qemu_of(server):
    (pid,) = qemus_of(server.listening["pid"])
    return pid


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_it_with_status_0_and_tells_clients(esq, serve, number):
    server = serve(preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    qemu = qemu_of(server)
    client = esq.start("exec", "--", "sleep", 300)
    with server.websocket("/exec/ws") as ws, server.connect() as http, server.connect():
        ws.send(json.dumps({"type": "start", "command": "sleep 300"}))
        http.sendall(server.encode("POST", "/exec", {"command": "sleep 300"}))
        server.wait_for_commands(3)
        server.process.send_signal(number)
        assert "stopping" in read_reply(http).json()["error"]
        with pytest.raises(ConnectionClosed) as closed:
            while True:
                ws.recv(PATIENCE)
        assert closed.value.rcvd.code == 1001
        assert server.process.wait(PATIENCE) == 0
    assert client.wait(PATIENCE) == 125
    assert "stopping" in client.stderr.read()
    assert server.process.stdout.read() == ""
    assert not is_running(qemu)
    assert owners(esq) == []


def test_a_client_that_reads_nothing_cannot_delay_the_end(serve):
    server = serve()
    with server.websocket("/esq/v1/process", unix=True, max_queue=1) as ws:
        ws.send(json.dumps({"type": "start", "argv": ["cat", "/dev/zero"]}))
        ws.recv(PATIENCE)
        server.sh("sleep 0.3")
        server.stop()


def test_losing_the_guest_is_status_1(esq, serve):
    server = serve()
    with server.connect() as http:
        http.sendall(server.encode("POST", "/exec", {"command": "sleep 300"}))
        server.wait_for_commands(1)
        os.kill(qemu_of(server), signal.SIGKILL)
        assert read_reply(http).status == 500
    assert server.process.wait(PATIENCE) == 1
    assert "QEMU" in server.log()
    assert owners(esq) == []


@pytest.mark.parametrize(
    "args, status, named",
    [
        (["--prot", "1"], 2, "--port"),
        (["--port"], 2, "--port"),
        (["--port", "65536"], 1, "--port"),
        (["--port", "x"], 1, "--port"),
        (["--max-processes", "0"], 1, "--max-processes"),
        (["--cpus", "0"], 1, "--cpus"),
        (["--port", "0", "--image", "no-such-image"], 1, "no-such-image"),
        (["--port", "0", "--image", "no-such-image", "--detach"], 1, "no-such-image"),
    ],
)
def test_bad_arguments(esq, args, status, named):
    result = esq.run("serve", *args, check=False)
    assert (result.returncode, result.stdout) == (status, "")
    assert named in result.stderr
    assert len(set(result.stderr.splitlines())) == len(result.stderr.splitlines())
    assert owners(esq) == []


@pytest.mark.parametrize("more", [[], ["--detach"]])
def test_a_port_in_use_is_named(esq, more):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = esq.run(*SERVE, "--port", port, *more, check=False)
    assert result.returncode == 1
    assert f"127.0.0.1:{port}" in result.stderr and "--port 0" in result.stderr


def test_detach_exec_stop_and_the_port_is_free_again(esq, detach, free_port):
    server = detach("--port", free_port())
    server.sh("echo shared > /tmp/which")
    assert esq.run("exec", "--", *WHICH).stdout == "shared\n"
    assert os.getsid(server.listening["pid"]) != os.getsid(0)
    assert Path(server.listening["log"]).exists()
    qemu = qemu_of(server)
    assert esq.run("stop").stdout == ""
    assert not is_running(qemu)
    assert owners(esq) == []
    assert detach("--port", server.port).url == server.url


def test_stop_says_why_a_detached_server_failed_at_its_end(esq, detach):
    detach("--save", "./saved")
    (esq.cwd / "saved").write_text("in the way")
    result = esq.run("stop", check=False)
    assert result.returncode == 1 and "is not a save" in result.stderr
    assert result.stderr.count("cannot save to") == 1


def test_an_image_without_bash_says_so(esq, detach):
    result = esq.run(*SERVE, "--detach")
    server = Server(esq, json.loads(result.stdout))
    has_bash = server.exec("test -x /bin/bash")["exitCode"] == 0
    assert server.health()["shell"] == ("/bin/bash" if has_bash else "/bin/sh")
    assert ("no bash" in result.stderr) != has_bash


def test_exec_uses_the_server_only_when_it_is_meant(esq, serve, tmp_path):
    serve().sh("echo here > /tmp/which")
    link = tmp_path / "link"
    link.symlink_to(esq.cwd)
    assert esq.run("exec", "--", *WHICH, cwd=link).stdout == "here\n"
    assert esq.run("exec", "--", *WHICH, cwd=tmp_path, check=False).returncode == 1
    assert esq.run("exec", "--fresh", "--", *WHICH, check=False).returncode == 1
    assert esq.run("exec", "--image", "alpine", "--", *WHICH, check=False).returncode == 1
    named = esq.run("exec", "--", "true", env={"ESQ_SANDBOX": "absent"}, check=False)
    assert named.returncode == 125 and "absent" in named.stderr


def test_a_client_loads_no_large_library(esq, serve):
    serve()
    trace = esq.run("exec", "--", "true", env={"LD_DEBUG": "files"}).stderr
    assert "libcjson" in trace
    for library in ("libcurl", "libarchive", "libmicrohttpd", "libcrypto", "libssl"):
        assert library not in trace


def test_of_several_servers_the_oldest_is_meant(esq, serve):
    first, second, third = servers = [serve() for _ in range(3)]
    for server in servers:
        server.sh(f"echo {server.port} > /tmp/which")
    assert int(esq.run("exec", "--", *WHICH).stdout) == first.port
    assert "--all" in esq.run("stop").stderr
    assert first.process.wait(PATIENCE) == 0
    serve()
    assert int(esq.run("exec", "--", *WHICH).stdout) == second.port
    esq.run("stop", "--port", third.port)
    assert third.process.wait(PATIENCE) == 0
    assert esq.run("stop", "--port", third.port, check=False).returncode == 1
    assert second.process.poll() is None
    esq.run("stop", "--all")
    assert owners(esq) == []


def test_servers_may_start_at_the_same_moment(esq):
    processes = [esq.start(*SERVE) for _ in range(3)]
    assert len({json.loads(process.stdout.readline())["url"] for process in processes}) == 3


def test_stop_with_nothing_running(esq):
    result = esq.run("stop", check=False)
    assert result.returncode == 1 and "no sandbox is running" in result.stderr
    esq.run("stop", "--all")


def test_what_kill_9_leaves_is_ignored_and_swept(esq, serve, tmp_path):
    server = serve()
    qemu = qemu_of(server)
    client = esq.start("exec", "--", "sleep", 300)
    server.wait_for_commands(1)
    server.process.kill()
    server.process.wait(PATIENCE)
    assert client.wait(PATIENCE) == 125
    wait_until(lambda: not is_running(qemu), "QEMU to die")
    assert esq.run("exec", "--", "echo", "fresh").stdout == "fresh\n"
    other = serve(cwd=tmp_path)
    assert owners(esq) == [other.socket_path.parent]


def test_long_and_odd_paths(esq, detach):
    esq.cwd = esq.cwd / ("é, 'x' " * 25)
    esq.cwd.mkdir()
    esq.env["XDG_STATE_HOME"] = str(esq.cwd / ("s" * 200))
    detach().sh("echo long > /tmp/which")
    assert esq.run("exec", "--", *WHICH).stdout == "long\n"


@pytest.mark.slow
def test_a_client_waits_for_a_server_that_is_starting(esq):
    esq.start(*SERVE, "--memory", 320)
    wait_for_socket(esq)
    memory = esq.run("exec", "--", "head", "-1", "/proc/meminfo").stdout
    assert int(memory.split()[1]) < 320 * 1024


def test_a_waiting_client_learns_why_the_start_failed(esq, stalled_start):
    options, give_up = stalled_start
    server = esq.start(*SERVE, *options)
    wait_for_socket(esq)
    # The socket's file is there a moment before it takes connections.
    wait_for_rest(server.pid)
    waiting = Server(esq, {"url": "http://localhost:1", "socket": owners(esq)[0] / "socket"})
    with waiting.connect(unix=True) as connection:
        connection.sendall(waiting.encode("GET", "/health"))
        status = waiting.control("GET", "/esq/v1/status").json()
        assert status["ready"] is False and "url" not in status
        # The request has a thread of its own, which may not have read it yet.
        wait_for_rest(server.pid)
        give_up.set()
        reply = read_reply(connection)
    assert server.wait(PATIENCE) == 1
    assert reply.status == 503 and reply.json()["error"] in server.stderr.read()


def test_the_port_stays_shut_during_a_start_which_stop_can_end(esq, stalled_start, free_port):
    port = free_port()
    server = esq.start(*SERVE, *stalled_start[0], "--port", port, stderr=subprocess.DEVNULL)
    wait_for_socket(esq)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
    esq.run("stop")
    assert server.wait(PATIENCE) == 0
