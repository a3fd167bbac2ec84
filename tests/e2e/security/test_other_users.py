"""Who may use the TCP ports that esq opens. Sockets and servers are made as made-up users."""

import json
import os
import signal
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from puppets import PRELOADS
from sandboxes import Box
from serving import HANDSHAKE, PATIENCE, Reply, Server, read_reply
from support import BINARY, wait_until

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")

STRANGER, FRIEND, NOBODY = 54321, 54322, 65534
FIN_WAIT2 = "05"


@contextmanager
def connect_as(user: int, port: int, host: str = "127.0.0.1") -> Iterator[socket.socket]:
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as connection:
        # The kernel keeps one user for a socket, and this sets it as its making would.
        os.fchown(connection.fileno(), user, user)
        connection.settimeout(PATIENCE)
        connection.connect((host, port))
        yield connection


def ask_as(user: int, port: int, request: bytes = b"", host: str = "127.0.0.1") -> Reply:
    with connect_as(user, port, host) as connection:
        connection.sendall(request or b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
        return read_reply(connection)


def statuses(port: int, *users: int, host: str = "127.0.0.1") -> list[int]:
    return [ask_as(user, port, host=host).status for user in users]


@pytest.fixture(scope="module")
def server(module_serve):
    return module_serve("--mount-rw", ".", "--proxy", "--allow-user", FRIEND)


def test_every_route_refuses_another_user(server):
    key = {"X-Esq-Key": server.listening["pageUrl"].split("=")[1]}
    requests = [server.encode("POST", "/exec", {"command": "touch planted" + " " * 60_000})]
    requests += [server.encode("GET", path, headers=HANDSHAKE) for path in ("/exec/ws", "/codex")]
    for path in ("/", "/health", "/mounts", "/proxy", "/proxy/api", "/page/checkpoints", "/no"):
        requests.append(server.encode("GET", path, headers=key))
    for request in requests:
        reply = ask_as(STRANGER, server.port, request)
        assert reply.status == 403, request[:40]
        assert reply.json() == {
            "code": "forbidden",
            "error": "this port belongs to another user of this machine",
            "hint": f"its owner can let you in with --allow-user {STRANGER}",
        }
    assert not (server.esq.cwd / "planted").exists()


def check_clients(server: Server) -> None:
    for host in ("127.0.0.1", "::ffff:127.0.0.1"):
        assert statuses(server.port, 0, FRIEND, STRANGER, host=host) == [200, 200, 403]

    # The server sees this client only once it has closed, when the kernel may call it root's.
    policy = {"allow": [{"origin": "https://planted.example"}]}
    page = server.request("GET", "/proxy").body.decode()
    token = page.split('name="proxy-token" content="')[1].split('"')[0]
    edit = server.encode("PUT", "/proxy/api", policy, {"X-Proxy-Token": token})
    pid = server.listening["pid"]
    with held_still(pid):
        with connect_as(STRANGER, server.port) as gone:
            gone.sendall(edit)
            port = gone.getsockname()[1]
        wait_until(lambda: state_of(port) == FIN_WAIT2, "the close")
        own = socket.create_connection(("127.0.0.1", server.port), PATIENCE)
        own.sendall(server.encode("GET", "/"))
        own.shutdown(socket.SHUT_WR)
    with own:
        assert read_reply(own).status == 200
    assert server.control("GET", "/proxy/api").json()["policy"]["allow"] == []


def state_of(port: int) -> str | None:
    rows = [row.split() for row in Path("/proc/net/tcp").read_text().splitlines()]
    return next((row[3] for row in rows if row[1].endswith(f":{port:04X}")), None)


@contextmanager
def held_still(pid: int) -> Iterator[None]:
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_until(lambda: ") T " in Path(f"/proc/{pid}/stat").read_text(), "the stop")
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_clients_are_told_apart_however_they_connect(server):
    check_clients(server)


def test_the_same_without_netlink(serve):
    preload = {"LD_PRELOAD": PRELOADS / "no_netlink.so"}
    check_clients(serve("--proxy", "--allow-user", FRIEND, env=preload))


def test_refused_clients_take_no_room(server):
    threads = Path(f"/proc/{server.listening['pid']}/task")
    with ExitStack() as stack:
        for _ in range(200):
            stack.enter_context(connect_as(STRANGER, server.port))
        assert statuses(server.port, STRANGER, 0) == [403, 200]
        assert len(list(threads.iterdir())) < 30


def test_a_user_namespace_does_not_make_strangers_its_own(esq, serve):
    unshare = ["unshare", f"--map-user={NOBODY}", f"--map-group={NOBODY}"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this host has no user namespaces")
    esq.binary = esq.home / "in-namespace"
    esq.binary.write_text(f'#!/bin/sh\nexec {" ".join(unshare)} "{BINARY}" "$@"\n')
    esq.binary.chmod(0o755)
    reply = ask_as(STRANGER, serve().port)
    assert reply.status == 403 and "cannot tell which user" in reply.json()["error"]


def test_each_opening_of_a_named_sandboxs_port_says_who_may_use_it(esq):
    Box.create(esq, "box", "--display")

    def reopen(*options):
        line = json.loads(esq.run("serve", "box", "--detach", "--port", 0, *options).stdout)
        return Server(esq, line)

    server = reopen("--allow-user", "nobody", "--allow-user", FRIEND)
    assert statuses(server.port, NOBODY, FRIEND, STRANGER) == [200, 200, 403]
    assert statuses(reopen("--allow-user", "*").port, STRANGER) == [200]
    assert statuses(reopen().port, 0, NOBODY, FRIEND, STRANGER) == [200, 403, 403, 403]

    for users in ("*", ["*", 1], ["*", "no-such-user"], ["*", *map(str, range(65))]):
        refused = server.control("POST", "/esq/v1/port", {"port": 0, "allowUsers": users})
        assert refused.status == 400
    assert server.control("POST", "/esq/v1/port", {"port": 1, "allowUsers": ["*"]}).status != 200
    assert statuses(server.port, STRANGER) == [403]

    viewer = esq.start("desktop", "view", "box", "--json", "--allow-user", FRIEND)
    port = urlsplit(json.loads(viewer.stdout.readline())["url"]).port
    page = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"
    assert [ask_as(user, port, page).status for user in (0, FRIEND, STRANGER)] == [200, 200, 403]


def test_the_sign_in_port_is_private_and_a_published_one_is_not(server):
    def publish(auth):
        body = {"publish": ["0:7000"], "auth": auth}
        return server.control("POST", "/esq/v1/network/ports", body).json()["ports"][0]["hostPort"]

    def greeting(user, port):
        with connect_as(user, port) as connection:
            return connection.recv(5, socket.MSG_WAITALL)

    published, sign_in = publish(auth=False), publish(auth=True)
    server.esq.run("exec", "--detach", "--", *"nc -lk -p 7000 -e echo hello".split())
    wait_until(lambda: greeting(STRANGER, published) == b"hello", "the guest's server")
    assert [greeting(user, sign_in) for user in (0, STRANGER)] == [b"hello", b""]


def test_a_project_cannot_let_anyone_in(esq, serve):
    (esq.cwd / ".esq.toml").write_text('allow_user = "*"\n')
    server = serve("--trust-config")
    assert "allow_user" in server.log()
    assert statuses(server.port, STRANGER) == [403]


def test_an_unknown_user_is_refused_before_a_vm_starts(esq):
    result = esq.run("serve", "--port", 0, "--allow-user", "no-such-user", check=False)
    assert result.returncode == 1 and "cannot allow 'no-such-user'" in result.stderr
