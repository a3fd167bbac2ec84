"""Ports between the host and the guest's loopback, with no NIC."""

import json
import random
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from queue import Queue

import pytest

from origins import PATIENCE, Listener
from support import wait_until

SHOUT, SHOUT_V6, NOBODY = 7000, 7006, 7009


def ask(port, data=b"hello", address="127.0.0.1"):
    with socket.create_connection((address, port), PATIENCE) as connection:
        with ThreadPoolExecutor() as pool:
            answer = pool.submit(connection.makefile("rb").read)
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)
            return answer.result()


def is_closed(port, address="127.0.0.1"):
    with socket.socket() as probe:
        return probe.connect_ex((address, port)) != 0


def report(server, *words):
    return json.loads(server.esq.run("network", *words, "--json").stdout)


@pytest.fixture(scope="module")
def server(module_serve, service, free_port):
    ports = ["-p", f"0:{SHOUT}", "--publish", f"127.0.0.2:0:{SHOUT_V6}", "-p", f"0:{NOBODY}"]
    ports += ["-g", f"80:{service.port}", "--guest-port", f"81:localhost:{service.port}"]
    started = module_serve(*ports, "-g", f"82:{free_port()}")
    for address, port in (("127.0.0.1", SHOUT), ("::1", SHOUT_V6)):
        listen = f"busybox nc -lk -s {address} -p {port} -e tr a-z A-Z"
        started.sh(f"busybox setsid {listen} >/dev/null 2>&1 & {wait_for(port)}")
    return started


def wait_for(port):
    return f"until grep -q ':{port:04X} ' /proc/net/tcp*; do sleep 0.05; done"


@pytest.fixture(scope="module")
def published(server):
    return {port["guestPort"]: port["hostPort"] for port in report(server, "status")["ports"]}


def test_a_published_port_carries_any_bytes_and_a_half_close(published):
    data = random.Random(1).randbytes(3 << 20)
    assert ask(published[SHOUT], data) == data.upper()


def test_clients_past_the_limit_wait_their_turn(server):
    """Into the guest and out again through its port 80, since nc has next to no backlog."""
    port = report(server, "forward", "--detach", "0:80")["ports"][0]["hostPort"]
    with ExitStack() as stack:
        address = ("127.0.0.1", port)
        clients = [
            stack.enter_context(socket.create_connection(address, PATIENCE)) for _ in range(150)
        ]
        for number, client in enumerate(clients):
            client.sendall(b"client %d" % number)
        for number, client in enumerate(clients):
            client.shutdown(socket.SHUT_WR)
            assert client.makefile("rb").read() == b"CLIENT %d" % number


@pytest.mark.slow
def test_the_guests_129th_connection_waits(serve):
    held = Queue()
    with Listener(lambda connection: held.put(connection.dup())) as host, ExitStack() as stack:
        host.shutdown_request = socket.socket.close
        guest = serve("-g", f"80:{host.port}")
        talk = "sleep 600 | busybox nc 127.0.0.1 80"
        guest.sh(f"busybox setsid sh -c 'for n in $(seq 129); do {talk} & done' >/dev/null 2>&1")
        first, *_ = [stack.enter_context(held.get(timeout=PATIENCE)) for _ in range(128)]
        waiting = "grep -Eq ':0050 0+:0000 0A 0+:0+1 ' /proc/net/tcp"
        wait_until(lambda: held.qsize() or guest.exec(waiting)["exitCode"] == 0, "the 129th")
        assert held.empty()
        first.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        first.close()
        held.get(timeout=PATIENCE).close()


def test_a_bind_address_and_a_guest_server_on_ipv6_alone(published):
    assert ask(published[SHOUT_V6], address="127.0.0.2") == b"HELLO"
    # On 127.0.0.1, another listener may have got the same number.
    assert is_closed(published[SHOUT_V6], address="127.0.0.3")


def test_a_client_is_hung_up_on_if_nothing_listens(published):
    with socket.create_connection(("127.0.0.1", published[NOBODY]), PATIENCE) as connection:
        assert connection.recv(1) == b""


def test_a_guest_port_reaches_one_service(server):
    talk = "printf hello | busybox nc 127.0.0.1"
    assert server.sh(f"{talk} 80; {talk} 81; ls /sys/class/net") == "HELLOHELLOlo\n"
    assert server.sh(f"{talk} 82; {talk} 82; true") == ""
    assert server.log().count("guest port 82: cannot connect") == 1


def test_status(server, published, service, free_port):
    lines = server.esq.run("network", "status", "--host-port", free_port()).stdout.splitlines()
    assert lines[:2] == ["network card: off", "proxy: off"] and lines[2].endswith(": inactive")
    assert f"127.0.0.1:{published[SHOUT]} -> guest port {SHOUT}" in lines
    assert f"guest port 81 -> localhost:{service.port}" in lines
    assert f"is on port {published[SHOUT]} here" in server.log()


def test_forward_lasts_as_long_as_its_command(server):
    forward = server.esq.start("network", "forward", "--json", f"0:{SHOUT}", f"0:{SHOUT_V6}")
    ports = [port["hostPort"] for port in json.loads(forward.stdout.readline())["ports"]]
    assert [ask(port) for port in ports] == [b"HELLO"] * 2
    forward.kill()
    wait_until(lambda: all(map(is_closed, ports)), "the ports to close")


def test_a_detached_forward_lasts_until_it_is_closed(server):
    port = report(server, "forward", "--detach", f"0:{SHOUT}")["ports"][0]["hostPort"]
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as held:
        assert ask(port) == b"HELLO"
        server.esq.run("network", "forward", "--close", port)
        assert is_closed(port) and held.recv(1) == b""
    again = server.esq.run("network", "forward", "--close", port, check=False)
    assert again.returncode == 1 and f"nothing on port {port}" in again.stderr


@pytest.mark.parametrize("mode", [[], ["--detach"]])
def test_one_taken_port_opens_none(server, service, mode):
    before = report(server, "status", "--host-port", service.port)
    result = server.esq.run("network", "forward", *mode, f"0:{SHOUT}", service.port, check=False)
    assert result.returncode == 1 and f"cannot listen on 127.0.0.1:{service.port}" in result.stderr
    assert report(server, "status", "--host-port", service.port) == before
    assert before["authPort"]["state"] == "busy/untracked"


def test_ports_stay_open_across_a_revert(server, published):
    forward = server.esq.start("network", "forward", "--json", f"0:{SHOUT}")
    held = json.loads(forward.stdout.readline())["ports"][0]["hostPort"]
    server.esq.run("checkpoint", "listening")
    server.esq.run("revert", "listening")
    assert ask(published[SHOUT]) == ask(held) == b"HELLO"
    assert server.sh("printf hello | busybox nc 127.0.0.1 80") == "HELLO"
    forward.terminate()
    wait_until(lambda: is_closed(held), "the port to close")


def test_the_auth_port_moves_only_from_another_sandbox(server, service, free_port, request):
    port = free_port()

    def auth_port(host_port, *words):
        ports = ["--host-port", host_port, "--guest-port", SHOUT]
        return server.esq.run("network", "auth-port", *ports, *words, check=False)

    server.esq.run("create", "other", "--image", "alpine")
    request.addfinalizer(lambda: server.esq.run("rm", "--force", "other"))
    assert auth_port(port, "other").returncode == 0
    assert "--replace" in auth_port(port).stderr
    assert auth_port(port, "--replace").returncode == auth_port(port).returncode == 0
    assert report(server, "status", "other", "--host-port", port)["ports"] == []
    assert auth_port(port, "other", "--replace").returncode == 0
    server.esq.run("network", "close-auth-port", "other")
    assert auth_port(port).returncode == 0
    assert "no sandbox's auth port" in auth_port(service.port, "--replace").stderr
    assert report(server, "status")["authPort"] == {"hostPort": port, "state": "active"}
    assert ask(port) == b"HELLO"
    for _ in range(2):
        server.esq.run("network", "close-auth-port")
    assert is_closed(port)


def test_the_routes_are_not_on_tcp(server):
    body = {"publish": [f"0:{SHOUT}"]}
    assert server.request("POST", "/esq/v1/network/ports", body).status == 404
    assert server.control("POST", "/esq/v1/network/ports", {"publish": 1}).status == 400


def test_exec_takes_ports_and_refuses_bad_ones_before_it_starts(esq, service):
    talk = ("--", "busybox", "nc", "127.0.0.1", "80")
    result = esq.run("exec", "--image", "alpine", "-g", f"80:{service.port}", *talk, input="hi")
    assert result.stdout == "HI"
    for option, value, cause in [
        ("-p", service.port, "already in use"),
        ("-p", "example.test:1:2", "cannot publish"),
        ("-g", "1:65536", "cannot forward"),
    ]:
        assert cause in esq.run("exec", "--image", "none", option, value, *talk, check=False).stderr
