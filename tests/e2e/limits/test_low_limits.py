"""An owner that runs out of threads or descriptors refuses connections, and then works again."""

import os
import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import pytest

from codex_client import Codex
from images import use_own_cache
from origins import Listener, Origin
from serving import PATIENCE, Server, read_reply, start_server
from support import BINARY, Esq, wait_until

# Root has no limit on processes.
USER = os.geteuid() or 40000 + os.getpid() % 10000


class Owner:
    """A server with a guest port, the proxy, a published port, and a shell that stays open."""

    def __init__(self, esq: Esq, stack: ExitStack) -> None:
        self.release = threading.Event()
        self.release.set()
        service = stack.enter_context(Listener(self.greet))
        web = stack.enter_context(Origin(host="localhost"))
        web.handlers["/"] = lambda request: request.answer(b"page")
        self.server: Server = start_server(esq, "-g", f"5000:{service.port}", "--allow", web.url)
        self.process = Path(f"/proc/{self.server.listening['pid']}")
        self.url = web.url
        self.shell = esq.start("exec", "--", "sh", stdin=subprocess.PIPE)
        self.ask("nc -lk -p 7000 -e echo hello >/dev/null 2>&1 & true")
        reply = self.server.control("POST", "/esq/v1/network/ports", {"publish": ["0:7000"]})
        self.published = ("127.0.0.1", reply.json()["ports"][0]["hostPort"])

    def greet(self, connection: socket.socket) -> None:
        connection.sendall(b"hello")
        self.release.wait(PATIENCE)

    def ask(self, script: str) -> str:
        """Takes no new thread or descriptor of the owner."""
        assert self.shell.stdin and self.shell.stdout
        print(f"{{ {script}; }} </dev/null 2>&1; echo", file=self.shell.stdin, flush=True)
        line: str = self.shell.stdout.readline()
        assert line, self.server.log()
        return line.strip()

    def guest_gets(self) -> list[str]:
        fetch = f"wget -qO- {self.url}/ 2>/dev/null"
        return [self.ask("nc 127.0.0.1 5000 2>/dev/null"), self.ask(fetch)]

    def client_gets(self) -> bytes:
        with socket.create_connection(self.published, PATIENCE) as connection:
            return connection.recv(5, socket.MSG_WAITALL)

    def answers(self, unix: bool = False) -> bool:
        with suppress(ConnectionError):
            return self.server.request("GET", "/health", unix=unix).status == 200
        return False

    def works(self) -> bool:
        served = self.guest_gets() == ["hello", "page"] and self.client_gets() == b"hello"
        return served and self.answers() and self.answers(unix=True)

    def descriptors(self) -> int:
        return len(os.listdir(self.process / "fd"))

    def cpu_seconds(self) -> float:
        ticks = (self.process / "stat").read_text().rpartition(")")[2].split()[11:13]
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

    @contextmanager
    def limited(self, kind: str, most: int) -> Iterator[None]:
        def prlimit(*words: str) -> str:
            command = ["prlimit", "--pid", self.process.name, *words]
            return subprocess.check_output(command, text=True, user=USER).strip()

        before = prlimit(f"--{kind}", "--output=SOFT", "--noheadings")
        prlimit(f"--{kind}={most}:")
        try:
            yield
        finally:
            prlimit(f"--{kind}={before}:")


@pytest.fixture(scope="module")
def owner(module_esq):
    esq = module_esq
    if os.geteuid() == 0:
        use_own_cache(esq, warm=True)
        # That user may still use root's files.
        caps = "+dac_override,+fowner"
        become = f"setpriv --reuid={USER} --inh-caps={caps} --ambient-caps={caps}"
        become += " --securebits=+no_setuid_fixup"
        esq.binary = esq.home / "as-user"
        esq.binary.write_text(f'#!/bin/sh\nexec {become} "{BINARY}" "$@"\n')
        esq.binary.chmod(0o755)
    with ExitStack() as stack:
        owner = Owner(esq, stack)
        wait_until(owner.works, "the guest's server")
        yield owner


def test_with_no_thread_left_each_connection_is_refused(owner):
    server = owner.server

    def post(path, body):
        control.sendall(server.encode("POST", f"/esq/v1/{path}", body))
        return read_reply(control)

    with server.connect(unix=True) as control:
        assert post("checkpoints", {"tag": "before"}).status == 200
        ports = server.control("GET", "/esq/v1/network").json()["ports"]
        with owner.limited("nproc", 8):
            assert owner.guest_gets() == ["", ""]
            assert owner.client_gets() == b""
            assert not owner.answers() and not owner.answers(unix=True)
            for path, body in [
                ("network/ports", {"publish": ["0:7001"]}),
                ("revert", {"tag": "before"}),
            ]:
                assert "cannot start a thread" in post(path, body).json()["error"]
    wait_until(owner.works, "the owner to work again")
    assert server.control("GET", "/esq/v1/network").json()["ports"] == ports


def test_with_no_descriptor_left_nothing_spins(owner):
    server, most = owner.server, owner.descriptors() + 20
    with owner.limited("nofile", most):
        with ExitStack() as stack:
            for _ in range(40):
                stack.enter_context(server.connect(unix=True))
            wait_until(lambda: owner.descriptors() >= most, "the last descriptor")
            waiting = [server.connect(), socket.create_connection(owner.published, PATIENCE)]
            for connection in waiting:
                stack.enter_context(connection)
            assert owner.guest_gets() == ["", ""]
            before = owner.cpu_seconds()
            owner.ask("sleep 2")
            assert owner.cpu_seconds() - before < 0.25
        wait_until(owner.works, "the owner to work again")


def test_each_step_of_a_connection_may_be_the_one_that_lacks_a_descriptor(owner):
    with closing(Codex(owner.server)) as codex:
        for spare in range(9):
            with owner.limited("nofile", owner.descriptors() + spare):
                service, page = owner.guest_gets()
                assert service in ("", "hello") and page in ("", "page")
                codex.reply(codex.send("process/start", **codex.start_params()))
                codex.reply(codex.send("fs/getMetadata", path="file:///etc"))
        assert codex.run("echo well") == "well\n"
    wait_until(owner.works, "the owner to work again")


@pytest.mark.parametrize(("kind", "most"), [("nofile", 128), ("nproc", 48)])
def test_a_guest_leaves_its_owner_enough_to_be_controlled(owner, kind, most):
    if kind == "nproc" and os.geteuid() != 0:
        pytest.skip("this user's other processes would count too")
    # Each connection writes five bytes, whether it is taken or refused.
    hold = "{ nc 127.0.0.1 5000; printf xxxxx; } >>/tmp/got 2>/dev/null &"
    with owner.limited(kind, most):
        owner.release.clear()
        owner.ask(f'held=; for i in $(seq 40); do {hold} held="$held $!"; done')
        wait_until(lambda: len(owner.ask("cat /tmp/got")) == 200, "the flood")
        assert 0 < owner.ask("cat /tmp/got").count("hello") <= 16
        assert owner.server.sh("echo well") == "well\n"
    owner.release.set()
    owner.ask("wait $held; rm /tmp/got")
