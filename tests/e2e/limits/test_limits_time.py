"""The time limits of docs/limits.md, each a second under and a second over, on a held clock."""

import json
import os
import signal
import socket
from contextlib import ExitStack, closing
from queue import Queue

import pytest

from codex_client import Codex
from hostile_guest import record
from origins import PATIENCE, Listener, Origin
from proxying import BUILD, BareProxy
from puppets import next_call
from sandboxes import Box, qemus_of, wait_for_rest
from serving import read_reply
from support import wait_until

pytestmark = pytest.mark.slow
either_side = pytest.mark.parametrize("late", [False, True], ids=["under", "over"])

# The agent keeps a command's time. The host waits this much longer for it to do so.
GRACE = 8
FILE_REPLY = 128


def beside(limit, late):
    return limit + 1 if late else limit - 1


def outcome(process):
    """The error, or "" for a success."""
    said = process.communicate(timeout=PATIENCE)[1]
    assert said or process.returncode == 0
    return said if process.returncode else ""


def check_outcome(process, late, failure):
    said = outcome(process)
    assert (failure in said) if late else said == "", said


@either_side
@pytest.mark.parametrize(("program", "limit"), [("esq", 300), ("tests/tools/hurried_esq", 60)])
def test_the_time_for_a_boot(esq, puppet, clock, program, limit, late):
    greetings = puppet.hold("^hello$")
    if program != "esq":
        esq.binary = BUILD / program
    process = esq.start("exec", "--image", "alpine", "--", "true", env=clock.env)
    greeting = next_call(greetings)
    puppet.held.clear()
    clock.advance(process.pid, beside(limit, late))
    if not late:
        greeting.answer()
    check_outcome(process, late, "allow more time with --boot-timeout")


@either_side
def test_the_time_for_a_file_call(puppet, clock, serve, late):
    server, tasks = serve(env=clock.env), puppet.hold("^files$")
    with closing(Codex(server)) as codex:
        request = codex.send("fs/createDirectory", path="file:///new")
        task = next_call(tasks)
        clock.advance(server.process.pid, beside(300, late))
        if late:
            assert "did not answer in time" in codex.reply(request)["error"]["message"]
        else:
            task.answer(record(FILE_REPLY))
            assert codex.result(request) == {}


def keep_agent_waiting(call, limit, clock, pid, late):
    """The agent is told the limit, and the host does not rely on that."""
    assert call.timeout_ms == limit * 1000
    clock.advance(pid, beside(limit + GRACE, late))
    if not late:
        call.answer()


@either_side
def test_the_time_for_a_review(esq, puppet, clock, serve, late):
    server, tasks = serve("--mount-cow", ".", env=clock.env), puppet.hold("^cow-list")
    process = esq.start("diff")
    keep_agent_waiting(next_call(tasks), 1800, clock, server.process.pid, late)
    check_outcome(process, late, "the guest did not end the command")


@either_side
@pytest.mark.parametrize("step", ["apk add", "/run/esq-setup"])
def test_the_time_for_a_script(esq, puppet, clock, step, late):
    puppet.outputs["command -v"] = b"apk\n"
    scripts, next_steps = puppet.hold(step), puppet.hold("bash --version")
    (esq.cwd / "script").write_text("true\n")
    process = esq.start("image", "prepare", "--image", "alpine", "--run", "script", env=clock.env)
    keep_agent_waiting(next_call(scripts), 3600, clock, process.pid, late)
    if late:
        assert "the guest did not end the command" in outcome(process)
    else:
        # Only a real QEMU could go on to store the image.
        next_call(next_steps)


@pytest.mark.parametrize(("boot", "grace"), [(598, 299), (600, 300), (602, 300)])
def test_the_time_for_an_init_to_stop(esq, puppet, boot, grace):
    tasks = puppet.hold("^init-stop")
    esq.run("create", "box", "--image", "alpine", "--init", "image", "--boot-timeout", boot)
    process = esq.start("stop", "box")
    task = next_call(tasks)
    task.answer()
    assert task.words == ["init-stop", str(grace * 1000)] and task.timeout_ms > grace * 1000
    assert outcome(process) == ""


def test_the_agent_is_told_the_default_time_for_a_command(puppet, serve):
    server, commands = serve(), puppet.hold("marker")
    with server.connect() as connection:
        connection.sendall(server.encode("POST", "/exec", {"command": "marker"}))
        command = next_call(commands)
        command.answer()
        assert command.timeout_ms == 30_000 and read_reply(connection).status == 200


def test_the_default_time_for_a_command(serve):
    """In real time, where a busy machine can make the end late, but not early."""
    result = serve().request("POST", "/exec", {"command": "sleep 40"}).json()
    assert result["timedOut"] and result["durationMs"] > 29_000, result


def test_the_time_for_an_idle_connection(puppet, clock, serve):
    server = serve(env=clock.env)
    with server.connect() as connection:
        for late in (False, False, True):
            connection.sendall(server.encode("GET", "/health"))
            assert read_reply(connection).status == 200
            clock.advance(server.process.pid, beside(120, late))
        assert connection.recv(1) == b""


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


class SlowServer(Listener):
    """Hands its connections to the test."""

    def __init__(self, authority):
        self.authority = authority
        self.arrivals = Queue()
        self.context = ExitStack()
        super().__init__(lambda connection: self.arrivals.put(connection.dup()))

    def shutdown_request(self, request):
        request.close()

    def server_close(self):
        super().server_close()
        self.context.close()

    def accept(self):
        connection = self.context.enter_context(self.arrivals.get(timeout=PATIENCE))
        connection.settimeout(PATIENCE)
        assert connection.recv(1, socket.MSG_PEEK)
        return connection

    def take_request(self, connection):
        secure = self.authority.context.wrap_socket(connection, server_side=True)
        with self.context.enter_context(secure).makefile("rb") as stream:
            while stream.readline().strip():
                pass
        return secure

    def keep_waiting(self, stage, wait, late):
        """Waits before the handshake or before the answer. If that is in time, it goes on."""
        connection = self.accept()
        if stage == "connection":
            wait()
            if late:
                return
        secure = self.take_request(connection)
        if stage == "silence":
            wait()
        if not late:
            secure.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")


@pytest.fixture
def slow(authority):
    with SlowServer(authority) as server:
        yield server


@either_side
@pytest.mark.parametrize(("stage", "limit"), [("connection", 15), ("silence", 60)])
def test_the_times_of_a_download(esq, clock, slow, tmp_path, stage, limit, late):
    where = ("--index-url", f"https://127.0.0.1:{slow.port}", "--cache-dir", tmp_path / "cache")
    env = {"ESQ_WHEEL_DIR": None, "SSL_CERT_FILE": slow.authority.file, "no_proxy": "127.0.0.1"}
    process = esq.start("image", "prepare", *where, env=env | clock.env)
    slow.keep_waiting(stage, lambda: clock.advance(process.pid, beside(limit, late)), late)
    if late:
        slow.keep_waiting(None, None, late=False)
    said = outcome(process)
    # The page that arrives in the end lists nothing.
    assert "does not list" in said and ("trying again" in said) == late


@either_side
@pytest.mark.parametrize(("stage", "limit"), [("connection", 15), ("silence", 300)])
def test_the_times_of_the_proxy(clock, slow, stack, tmp_path, stage, limit, late):
    authority = f"origin.test:{slow.port}"
    rule = {"origin": f"https://{authority}", "allowCidrs": ["127.0.0.1/32"]}
    env = {"ESQ_UPSTREAM_CA": slow.authority.file, **clock.env}
    proxy = stack.enter_context(closing(BareProxy(tmp_path, [rule], env)))
    client = stack.enter_context(proxy.intercepted(authority))
    client.sendall(f"GET / HTTP/1.1\r\nHost: {authority}\r\n\r\n".encode())
    slow.keep_waiting(stage, lambda: clock.advance(proxy.process.pid, beside(limit, late)), late)
    assert read_reply(client).status == (504 if late else 200)


@either_side
def test_the_time_for_a_lookup(clock, stack, tmp_path, late):
    origin = stack.enter_context(Origin())
    proxy = stack.enter_context(closing(BareProxy(tmp_path, [origin.rule()], clock.env)))
    proxy.hosts.unlink()
    os.mkfifo(proxy.hosts)
    client = stack.enter_context(proxy.connect())
    client.sendall(f"GET {origin.url}/ HTTP/1.1\r\nHost: {origin.authority}\r\n\r\n".encode())
    with proxy.hosts.open("w") as hosts:
        clock.advance(proxy.process.pid, beside(15, late))
        if late:
            assert read_reply(client).status == 504
        json.dump({"origin.test": ["127.0.0.1"]}, hosts)
    assert late or read_reply(client).status == 200


@either_side
def test_the_time_for_a_task(esq, puppet, clock, serve, late):
    server, tasks = serve(env=clock.env), puppet.hold("^user-list")
    process = esq.start("user", "ls")
    keep_agent_waiting(next_call(tasks), 120, clock, server.process.pid, late)
    check_outcome(process, late, "the guest did not end the command")


@either_side
def test_the_time_for_a_hung_guest(esq, puppet, clock, late):
    box = Box.create(esq, "box", env=clock.env)
    owner = box.pid
    (qemu,) = qemus_of(owner)
    wait_for_rest(owner)
    threads = len(os.listdir(f"/proc/{owner}/task"))
    os.kill(qemu, signal.SIGSTOP)
    stop = esq.start("stop", "box")
    wait_until((box.home / "stopping").exists, "the stop")
    wait_until(lambda: len(os.listdir(f"/proc/{owner}/task")) < threads, "its server to close")
    clock.advance(owner, beside(30, late))
    if not late:
        os.kill(qemu, signal.SIGCONT)
    said = stop.communicate(timeout=PATIENCE)[1]
    assert stop.returncode == 0 and ("has not answered for 30 s" in said if late else said == "")


def test_a_hung_guest_keeps_its_work_and_holds_up_nothing(esq):
    box = Box.create(esq, "box", "--mount-cow", "app=.")
    box.sh("echo work >/mnt/app/file; sync")
    (qemu,) = qemus_of(box.pid)
    os.kill(qemu, signal.SIGSTOP)
    diff = esq.start("diff", "box")
    said = box.do("rm", "--force", check=False, timeout=60).stderr
    assert "'box' stays" in said and "has not answered for 30 s" in said
    assert "is lost" in box.do("stop", timeout=60).stderr
    assert outcome(diff)
    assert "kept for `git apply`" in box.do("rm", "--force").stderr
