"""A guest's ports through the gateway."""

import hashlib
import http.client
import json
import random
from contextlib import ExitStack, closing

import pytest
from websockets.sync.client import connect as open_websocket

from cluster import FOLDER, one_new_gateway
from guest_site import PORT, await_file, connect, run_in, start_site, visit
from support import wait_until

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"


@pytest.fixture(scope="module")
def box(gateway):
    sandbox = gateway.create(timeout=3000)
    start_site(gateway, sandbox.sandbox_id)
    return sandbox


@pytest.fixture
def host(box):
    return box.get_host(PORT)


@pytest.fixture
def one_process(box):
    """A gateway's peak of memory and its count of requests are those of its process."""
    with one_new_gateway():
        yield


def said(gateway, host, reply):
    return visit(gateway, host, "POST", "/say", reply)


def assert_small(gateway):
    with open(f"/proc/{gateway.pid}/status") as status:
        peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    # On a cluster it has loaded libcurl and its TLS as well.
    most = (44 if FOLDER else 32) << 10
    assert peak < most or b"san_init" in gateway.esq.binary.read_bytes(), "with no sanitizer"


def test_any_method_reaches_a_port_by_host_name_or_by_header(gateway, box, host):
    seen = json.load(visit(gateway, host, "PROPFIND", "/a%2Fb?c=%26+d", b"body"))
    assert seen["line"] == "PROPFIND /a%2Fb?c=%26+d HTTP/1.1\r\n"
    assert seen["sha256"] == hashlib.sha256(b"body").hexdigest()
    assert seen["fields"]["host"] == host
    headers = {"E2b-Sandbox-Id": box.sandbox_id, "E2b-Sandbox-Port": str(PORT)}
    assert gateway.call("GET", "/metrics", headers=headers)[1]["line"].startswith("GET /metrics")
    status = gateway.esq.run("network", "status", "--json", box.sandbox_id)
    assert json.loads(status.stdout)["ports"] == []


def test_a_closed_port_is_502(gateway, box):
    reply = visit(gateway, box.get_host(81))
    assert reply.status == 502
    assert "port is not open" in json.load(reply)["message"]


def test_the_gateways_secrets_stay_out_and_the_guests_own_pass(gateway, box, host):
    ours = {
        "X-API-Key": gateway.key,
        "Authorization": f"Bearer {gateway.key}",
        "X-Access-Token": box._envd_access_token,
        "E2B-Traffic-Access-Token": box.traffic_access_token,
        "Upgrade": "h2c",
        "HTTP2-Settings": "x",
        "Connection": "close, Upgrade, HTTP2-Settings",
    }
    seen = json.load(visit(gateway, host, headers=ours))["fields"]
    assert not {name.lower() for name in ours} & set(seen) - {"connection"}
    theirs = {"x-api-key": "a", "authorization": "Bearer b", "x-access-token": "c"}
    assert theirs.items() <= json.load(visit(gateway, host, headers=theirs))["fields"].items()


def test_the_guests_headers_arrive_as_they_are(gateway, host):
    fields = b"Cache-Control: max-age=9\r\nSet-Cookie: a=1\r\nSet-Cookie: b=2\r\n"
    reply = said(gateway, host, b"HTTP/1.1 103 X\r\n\r\nHTTP/1.0 418 Tea\r\n" + fields + b"\r\nend")
    assert (reply.status, reply.read()) == (418, b"end")
    assert reply.headers.get_all("Cache-Control") == ["max-age=9"]
    assert reply.headers.get_all("Set-Cookie") == ["a=1", "b=2"]
    assert "X-Content-Type-Options" not in reply.headers


def test_one_connection_carries_replies_of_every_framing(gateway, host):
    with closing(http.client.HTTPConnection("127.0.0.1", gateway.port)) as connection:
        for method, reply, body in [
            ("POST", CHUNKED + b"1\r\na\r\n1;x\r\nb\r\n0\r\nTrailer: 1\r\n\r\n", b"ab"),
            ("POST", OK + b"Content-Length: 1\r\n\r\na" + OK + b"\r\nsmuggled", b"a"),
            ("POST", OK + b"Content-Length: 0\r\n\r\n", b""),
            ("HEAD", OK + b"Content-Length: 9\r\n\r\nsmuggled!", b""),
            ("POST", b"HTTP/1.1 204 None\r\nContent-Length: 1\r\n\r\nx", b""),
            ("POST", OK + b"\r\nlast", b"last"),
        ]:
            connection.request(method, "/say", reply, {"Host": host})
            assert connection.getresponse().read() == body, reply
            assert connection.sock, reply
        for method, reply in [("HEAD", CHUNKED), ("POST", b"HTTP/1.1 304 Same\r\n\r\nx")]:
            connection.request(method, "/say", reply, {"Host": host})
            with connection.getresponse() as answer:
                assert answer.will_close and answer.read() == b""


def test_a_bad_reply_is_502_and_a_short_one_is_cut(gateway, host):
    for reply, words in [
        (b"", "no reply"),
        (b"SSH-2.0\r\n\r\n", "HTTP/1"),
        (OK + b"A: 1\rB: 2\r\n\r\n", "HTTP/1"),
        (OK + b"A: " + b"a" * 33000 + b"\r\n\r\n", "too long"),
        (OK + b"A: 1\r\n" * 101 + b"\r\n", "too many"),
        (OK + b"Content-Length: -1\r\n\r\n", "Content-Length"),
        (b"HTTP/1.1 100 More\r\n\r\n" * 18, "interim"),
        (b"HTTP/1.1 101 Now\r\nUpgrade: websocket\r\n\r\n", "not offered"),
    ]:
        answer = said(gateway, host, reply)
        assert answer.status == 502 and words in json.load(answer)["message"], reply[:50]
    long = b"a" * 32000
    assert said(gateway, host, OK + b"A: " + long + b"\r\n\r\n").headers["A"] == long.decode()
    for reply in (
        OK + b"Content-Length: 9\r\n\r\nab",
        CHUNKED + b"2\r\nab\r\n",
        CHUNKED + b"z\r\n",
    ):
        with pytest.raises(http.client.IncompleteRead):
            said(gateway, host, reply).read()


def test_a_websocket_passes(gateway, host):
    with open_websocket(f"ws://{host}/socket", sock=connect(gateway)) as socket:
        socket.send("there")
        assert [socket.recv(), socket.recv()] == ["hi", "there"]
    assert socket.close_code == 1000


@pytest.mark.parametrize("name", ["streaming", "silent"])
def test_the_guest_hears_of_a_hang_up(gateway, box, host, name):
    reply = CHUNKED + b"5\r\nfirst\r\n" if name == "streaming" else b""
    with closing(http.client.HTTPConnection("127.0.0.1", gateway.port)) as connection:
        connection.request("POST", f"/hold/{name}", reply, {"Host": host})
        if reply:
            assert connection.getresponse().read(5) == b"first"
        await_file(gateway, box.sandbox_id, f"/tmp/came-{name}")
    await_file(gateway, box.sandbox_id, f"/tmp/left-{name}")


@pytest.mark.slow
def test_large_bodies_stream_in_little_memory(gateway, host, one_process):
    data = random.Random(1).randbytes(48 << 20)
    pieces = (data[at : at + 100_003] for at in range(0, len(data), 100_003))
    seen = json.load(visit(gateway, host, "PUT", "/", pieces))
    assert seen["sha256"] == hashlib.sha256(data).hexdigest()
    assert said(gateway, host, OK + b"\r\n" + data).read() == data
    assert_small(gateway)


@pytest.mark.slow
def test_a_reply_that_comes_before_the_end_of_the_request(gateway, host):
    refusal = visit(gateway, host, "POST", "/refuse", bytes(8 << 20))
    assert (refusal.status, refusal.read()) == (413, b"no")
    assert visit(gateway, host, "POST", "/mirror", bytes(1_000_000)).read() == bytes(1_000_000)
    stuck = visit(gateway, host, "POST", "/mirror", bytes(24 << 20))
    assert stuck.status == 502 and "before it had read" in json.load(stuck)["message"]


@pytest.mark.slow
def test_the_257th_request_to_one_sandbox_is_429(gateway, box, host, one_process):
    with ExitStack() as stack:
        for _ in range(256):
            reply = visit(gateway, host, "POST", "/hold/many", OK + b"\r\n.")
            assert stack.enter_context(reply).status == 200
        refusal = visit(gateway, host)
        assert refusal.status == 429 and "256 requests" in json.load(refusal)["message"]
        assert (
            run_in(gateway, box.sandbox_id, "echo still") == box.commands.run("echo still").stdout
        )
        assert_small(gateway)
    wait_until(lambda: visit(gateway, host).status == 200, "room")


@pytest.mark.slow
def test_a_private_port_with_a_masked_host_that_wakes_its_sandbox(gateway):
    box = gateway.create(
        network={"allow_public_traffic": False, "mask_request_host": "app-${PORT}.test:${PORT}"},
        lifecycle={"on_timeout": "pause", "auto_resume": True},
    )
    start_site(gateway, box.sandbox_id)
    host, token = box.get_host(PORT), {"E2B-Traffic-Access-Token": box.traffic_access_token}
    assert visit(gateway, host).status == 403
    box.pause()
    seen = json.load(visit(gateway, host, headers=token))["fields"]
    assert (seen["host"], seen["x-forwarded-host"]) == ("app-8000.test:8000", host)
    stream = visit(gateway, host, "POST", "/hold/kill", CHUNKED + b"1\r\na\r\n", token)
    box.kill()
    with pytest.raises(http.client.IncompleteRead):
        stream.read()
    assert "was not found" in json.load(visit(gateway, host, headers=token))["message"]
