"""The gateway's TLS, and how it shares its connections out."""

import json
import os
import random
import resource
import select
import socket
import ssl
from contextlib import ExitStack, closing, suppress
from functools import partial
from http.client import HTTPConnection, HTTPSConnection

import pytest
from websockets.sync.client import connect as open_websocket

from gateway import OLD_SDK, Gateway, read_exports
from guest_site import PORT, await_file, connect, start_site, visit
from origins import Authority
from support import wait_until

SCRIPT = """
import os, e2b
box = e2b.Sandbox.connect(os.environ["BOX"])
box.files.write("/tmp/a", "x" * 300000)
print(box.commands.run("wc -c </tmp/a").stdout.strip(), len(box.files.read("/tmp/a")))
"""
ASYNC_SCRIPT = """
import asyncio, os, e2b
async def main():
    box = await e2b.AsyncSandbox.connect(os.environ["BOX"])
    print((await box.commands.run("echo async")).stdout, end="")
asyncio.run(main())
"""
JS_SCRIPT = """
import { Sandbox } from "e2b";
const box = await Sandbox.connect(process.env.BOX);
process.stdout.write((await box.commands.run("echo js")).stdout);
"""


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("ca"), names="DNS:*.box.localhost,IP:127.0.0.1")


@pytest.fixture(scope="module")
def secure(module_esq, debian, authority):
    folder = authority.file.parent
    options = ("--tls-cert", folder / "leaf.pem", "--tls-key", folder / "leaf.key")
    with closing(Gateway(module_esq, debian(module_esq), *options)) as running:
        with pytest.MonkeyPatch.context() as patch:
            for name in ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"):
                running.env[name] = str(authority.file)
            # Only urllib in this process may see it: pip and npm need the system's roots.
            context = ssl.create_default_context(cafile=authority.file)
            patch.setattr(ssl, "_create_default_https_context", lambda: context)
            yield running


@pytest.fixture(scope="module")
def box_id(secure):
    script = "import os, e2b; print(e2b.Sandbox.create(os.environ['TEMPLATE'], 3000).sandbox_id)"
    secure.env["BOX"] = secure.run_python(script).strip()
    start_site(secure, secure.env["BOX"])
    return secure.env["BOX"]


def threads_of(pid):
    return len(os.listdir(f"/proc/{pid}/task"))


def is_cut(connection):
    try:
        return bool(select.select([connection], [], [], 0)[0]) and not connection.recv(9999)
    except ConnectionError:
        return True


def test_tls_is_served_and_plain_http_is_not(secure):
    assert secure.url.startswith("https://")
    assert secure.call("GET", "/v2/sandboxes?state=paused") == (200, [])
    with pytest.raises(ConnectionError), closing(HTTPConnection("127.0.0.1", secure.port)) as plain:
        plain.request("GET", "/health")
        plain.getresponse()


@pytest.mark.parametrize(
    ("certificate", "key", "words"),
    [
        ("none.pem", "leaf.key", "cannot read"),
        ("leaf.key", "leaf.key", "as the TLS certificate"),
        ("leaf.pem", "ca.key", "that certificate's key"),
    ],
)
def test_a_bad_certificate_or_key_is_named(esq, authority, certificate, key, words):
    folder = authority.file.parent
    options = ("--port", 0, "--tls-cert", folder / certificate, "--tls-key", folder / key)
    refusal = esq.run("gateway", "--detach", *options, check=False)
    assert refusal.returncode == 1 and words in refusal.stderr


@pytest.mark.slow
def test_the_sdks_work_over_tls(secure, box_id):
    for requirements in (None, OLD_SDK):
        assert secure.run_python(SCRIPT, requirements) == "300000 300000\n"
    assert secure.run_python(ASYNC_SCRIPT) == "async\n"
    assert secure.run_js(JS_SCRIPT) == "js\n"


@pytest.mark.slow
def test_ports_websockets_and_hang_ups_over_tls(secure, authority, box_id):
    host = f"{PORT}-{box_id}.box.localhost"
    context = ssl.create_default_context(cafile=authority.file)
    with open_websocket(f"wss://{host}/socket", sock=connect(secure), ssl=context) as websocket:
        websocket.send("there")
        assert [websocket.recv(), websocket.recv()] == ["hi", "there"]
    assert websocket.close_code == 1000
    with closing(HTTPSConnection("127.0.0.1", secure.port, context=context)) as connection:
        data = random.Random(1).randbytes(8 << 20)
        connection.request("POST", "/say", b"HTTP/1.0 200 OK\r\n\r\n" + data, {"Host": host})
        assert connection.getresponse().read() == data
        connection.request("GET", "/", headers={"Host": host})
        assert json.load(connection.getresponse())["fields"]["x-forwarded-proto"] == "https"
        connection.request("GET", "/hold/tls", headers={"Host": host})
        await_file(secure, box_id, "/tmp/came-tls")
    await_file(secure, box_id, "/tmp/left-tls")


@pytest.mark.slow
def test_a_stranger_is_cut_however_much_it_sends(secure, authority):
    context = ssl.create_default_context(cafile=authority.file)
    with ExitStack() as stack:
        known, stranger = (
            stack.enter_context(closing(HTTPSConnection("127.0.0.1", secure.port, context=context)))
            for _ in range(2)
        )

        def ask(connection, key):
            connection.request("GET", "/v2/sandboxes", headers={"X-API-Key": key})
            with connection.getresponse() as reply:
                reply.read()
                return reply.status

        assert ask(known, secure.key) == 200
        threads = threads_of(secure.pid)
        silent, halfway = (stack.enter_context(connect(secure)) for _ in range(2))
        halfway.send(b"\x16\x03\x01\x02")
        with suppress(OSError):
            wait_until(lambda: ask(stranger, "wrong") != 401, "the cut", seconds=30)
        wait_until(lambda: is_cut(silent) and is_cut(halfway), "the cuts", seconds=30)
        wait_until(lambda: threads_of(secure.pid) <= threads, "the end of their threads")
        assert ask(known, secure.key) == 200


def hold_a_request(port, key):
    """Its body never comes. Gives the connection and the first reply."""
    connection = socket.create_connection(("127.0.0.1", port), timeout=120)
    fields = f"Host: a\r\nX-API-Key: {key}\r\nContent-Length: 2\r\nExpect: 100-continue"
    connection.sendall(f"POST /v2/sandboxes HTTP/1.1\r\n{fields}\r\n\r\n".encode())
    return connection, connection.recv(9999)


@pytest.mark.slow
@pytest.mark.parametrize(("hard_limit", "most"), [(16384, 2048), (256, 32)])
def test_requests_under_way_are_limited_and_strangers_make_room(esq, hard_limit, most):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < hard_limit:
        pytest.skip("the hard limit on open files is too low")
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    started = esq.run(
        "gateway",
        "--detach",
        "--port=0",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, hard_limit)),
    )
    env = read_exports(started.stdout)
    port, key = int(env["E2B_API_URL"].rpartition(":")[2]), env["E2B_API_KEY"]
    with ExitStack() as stack:
        stack.callback(esq.run, "gateway", "stop")
        for _ in range(most * 3 // 2):
            stack.enter_context(socket.create_connection(("127.0.0.1", port)))
        for _ in range(most):
            connection, reply = hold_a_request(port, key)
            stack.enter_context(connection)
            assert reply.startswith(b"HTTP/1.1 100 ")
        with closing(HTTPConnection("127.0.0.1", port)) as late:

            def ask():
                late.request("GET", "/v2/sandboxes", headers={"X-API-Key": key})
                return json.load(late.getresponse())

            refusal = ask()
            assert refusal["code"] == 503 and f"{most} requests" in refusal["message"]
            connection.close()
            wait_until(lambda: ask() == [], "room")


@pytest.mark.slow
def test_visitors_leave_room_for_callers(esq, debian):
    esq.run = partial(
        esq.run, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (512, 512))
    )
    with closing(Gateway(esq, debian(esq))) as gateway, gateway.in_use(), ExitStack() as stack:
        box = gateway.create(timeout=3000)
        start_site(gateway, box.sandbox_id)
        host = box.get_host(PORT)
        for _ in range(32):
            reply = visit(gateway, host, "POST", "/hold/many", b"HTTP/1.1 200 OK\r\n\r\n.")
            assert stack.enter_context(reply).status == 200
        refusal = visit(gateway, host)
        assert refusal.status == 503 and "32 requests" in json.load(refusal)["message"]
        assert box.commands.run("echo still").stdout == "still\n"
        assert gateway.call("GET", "/v2/sandboxes")[0] == 200
        stack.close()
        wait_until(lambda: visit(gateway, host).status == 200, "room")
