"""What crosses the proxy, byte for byte, with no VM. test_network.py has it behind a guest."""

import asyncio
import gzip
import hashlib
import http.client
import json
import os
import random
import re
import signal
import socket
import ssl
import subprocess
import threading
from base64 import b64encode, urlsafe_b64encode
from contextlib import ExitStack, closing, suppress
from itertools import product
from urllib.parse import quote, quote_plus

import pytest
from websockets.asyncio.client import connect as websocket_connect
from websockets.asyncio.server import serve as websocket_serve
from websockets.exceptions import InvalidStatus

from origins import PATIENCE, Listener, Origin, shout_back
from proxying import BareProxy
from serving import read_reply
from support import wait_until

SECRET = "sk-real-0123456789"
PLACEHOLDER = "Authorization: Bearer fake"
CREDENTIAL = {
    "header": "Authorization",
    "placeholder": "Bearer fake",
    "secretEnv": "REAL_KEY",
    "prefix": "Bearer ",
}
LOOPBACK = {"allowCidrs": ["127.0.0.1/32"]}
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
MIB = 1 << 20


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


@pytest.fixture
def start(stack, tmp_path, authority):
    def start_proxy(*rules, env=None, **options):
        trusting = {"ESQ_UPSTREAM_CA": authority.file, "REAL_KEY": SECRET, **(env or {})}
        env = {name: value for name, value in trusting.items() if value is not None}
        return stack.enter_context(closing(BareProxy(tmp_path, list(rules), env, **options)))

    return start_proxy


@pytest.fixture
def plain(stack):
    return stack.enter_context(Origin())


@pytest.fixture
def secure(stack, authority):
    return stack.enter_context(Origin(authority))


def open_to(proxy, origin):
    return proxy.intercepted(origin.authority) if origin.tls else proxy.connect()


def head(origin, path="/", *fields, method="GET"):
    target = path if origin.tls else origin.url + path
    lines = [f"{method} {target} HTTP/1.1", f"Host: {origin.authority}", *fields, "", ""]
    return "\r\n".join(lines).encode()


def fetch(proxy, origin, path="/", *fields, method="GET", body=b""):
    with open_to(proxy, origin) as connection:
        connection.sendall(head(origin, path, *fields, method=method) + body)
        return read_reply(connection, method)


def send(proxy, text):
    with proxy.connect() as connection:
        connection.sendall(text.encode("latin-1"))
        return read_reply(connection)


def last_event(proxy):
    event = proxy.events()[-1]
    return event["status"], event["decision"], event["reason"]


def read_until(connection, marker):
    data = b""
    while marker not in data:
        data += (piece := connection.recv(65536))
        assert piece, data
    return data


def test_refused_requests_have_their_status_and_reason(start, plain):
    proxy = start(plain.rule(), {"origin": "https://origin.test", **LOOPBACK})
    get = f"GET {plain.url}/ HTTP/1.1\r\nHost: {plain.authority}\r\n"
    chunked = get + "Transfer-Encoding: chunked\r\n\r\n"
    connect = "CONNECT origin.test:443 HTTP/1.1\r\nHost: origin.test:443\r\n"
    refusals = {
        (400, "invalid_http"): [
            "nonsense\r\n\r\n",
            "\x16\x03\x01\x02\x00\x01",
            get + "Name : value\r\n\r\n",
            get + "A: b\r\n folded\r\n\r\n",
            get + "A: b\n\n",
            get + "A: \0\r\n\r\n",
            get + "Host: other\r\n\r\n",
            get + "Content-Length: 1\r\nContent-Length: 2\r\n\r\n",
        ],
        (400, "invalid_request"): [
            f"GET {plain.url}/ HTTP/1.1\r\n\r\n",
            get + "Content-Length: -1\r\n\r\n",
            get + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
            get + "Transfer-Encoding: gzip, chunked\r\n\r\n",
        ],
        (400, "invalid_request_body"): [chunked + "z\r\n", chunked + "1\r\nab\r\n"],
        (400, "http_version_not_supported"): ["PRI * HTTP/2.0\r\n\r\n"],
        (400, "connect_body_not_supported"): [connect + "Content-Length: 1\r\n\r\nx"],
        (400, "invalid_connect"): [connect + "\r\nearly"],
        (400, "request_trailers_not_supported"): [
            get + "Trailer: A\r\n\r\n",
            chunked + "0\r\nA: b\r\n\r\n",
        ],
        (400, "upgrades_not_supported"): [
            get + "Connection: upgrade\r\nUpgrade: websocket\r\n\r\n",
            get + "Upgrade: TLS/1.2\r\n\r\n",
        ],
        (400, "invalid_connection_header"): [
            get + "Connection: host\r\n\r\n",
            get + "Connection: a, Content-Length\r\n\r\n",
        ],
        (417, "expectation_not_supported"): [get + "Expect: more\r\n\r\n"],
        (431, "headers_too_large"): [
            get + f"A: {'x' * 65536}\r\n\r\n",
            get + "".join(f"A{n}: b\r\n" for n in range(100)) + "\r\n",
        ],
        (403, "policy_denied"): [
            get + "Range: bytes=0-1\r\nrange: bytes=2-3\r\n\r\n",
            get + "Authorization: a\r\nAuthorization: b\r\n\r\n",
            get + "A: \x01\r\n\r\n",
            get.replace(f"Host: {plain.authority}", "Host: other.test") + "\r\n",
            get.replace("http://origin", "http://ORIGIN") + "\r\n",
            get.replace("http://origin", "http://user@origin") + "\r\n",
            get.replace("http://origin", "https://origin") + "\r\n",
            get.replace(plain.url, "") + "\r\n",
            *(get.replace("/ ", f"{path} ") + "\r\n" for path in ("//a", "/a\\b", "/#a", "/\xe9")),
            connect.replace("Host: origin", "Host: other") + "\r\n",
            connect.replace(":443", ":80") + "\r\n",
            connect.replace("origin.test", "origin.test.") + "\r\n",
        ],
    }
    for (status, reason), requests in refusals.items():
        for request in requests:
            reply = send(proxy, request)
            decision = "denied" if status == 403 else "error"
            assert (reply.status, last_event(proxy)) == (status, (status, decision, reason)), (
                request
            )
            assert re.match(rf"{status} [A-Za-z ]+\nesq: \w", reply.body.decode()), request
    assert not plain.requests


def test_a_denial_names_the_origin_and_how_to_allow_it(start):
    with start().connect() as connection:
        connection.sendall(b"CONNECT other.test:443 HTTP/1.0\r\n\r\n")
        status_line = read_until(connection, b"\r\n").split(b"\r\n")[0]
    assert status_line.startswith(b"HTTP/1.1 403 Forbidden (esq: https://other.test is not allowed")
    assert b"esq network allow https://other.test" in status_line


@pytest.mark.parametrize("kind", ["plain", "secure"])
def test_methods_and_paths(start, request, kind):
    origin = request.getfixturevalue(kind)
    proxy = start(
        origin.rule(methods=["GET", "PURGE"], paths=["/a", "/b%20c"], pathPrefixes=["/v1"])
    )
    allowed = ["/a", "/a?x=/../y", "/b%20c", "/v1", "/v1/", "/v1/x%2Fy%zz"]
    denied = [
        "/",
        "/a/",
        "/A",
        "/%61",
        "/v10",
        "/v1/../x",
        "/v1/%2E%2e/x",
        "/v1/..%2fx",
        "/v1/..;/x",
    ]
    for path in allowed:
        assert fetch(proxy, origin, path).json()["line"] == f"GET {path} HTTP/1.1"
    assert [fetch(proxy, origin, path).status for path in denied] == [403] * len(denied)
    statuses = [fetch(proxy, origin, "/a", method=name).status for name in ("PURGE", "HEAD", "get")]
    assert statuses == [200, 403, 403]


def test_an_intercepted_connection_is_for_one_origin(start, secure, plain):
    proxy = start(secure.rule(), plain.rule())
    for origin, status in ((secure, 200), (plain, 403)):
        with proxy.intercepted(secure.authority) as connection:
            connection.sendall(
                f"GET {origin.url}/ HTTP/1.1\r\nHost: {origin.authority}\r\n\r\n".encode()
            )
            assert read_reply(connection).status == status
    assert not plain.requests


def test_subdomains(start, secure):
    port = secure.port
    proxy = start(
        secure.rule(subdomains=True, methods=["GET"]),
        {"origin": f"https://post.origin.test:{port}", "methods": ["POST"], **LOOPBACK},
    )
    names = ["origin.test", "a.origin.test", "post.origin.test", "xorigin.test"]
    proxy.resolve({name: ["127.0.0.1"] for name in names})
    replies = [send(proxy, f"GET https://{name}:{port}/ HTTP/1.0\r\n\r\n") for name in names]
    assert [reply.status for reply in replies] == [200, 200, 403, 403]


def test_only_a_permitted_address_is_contacted(start, plain):
    proxy = start({"origin": plain.url}, {"origin": f"http://127.0.0.1:{plain.port}"})
    assert b"no address that its rule permits" in fetch(proxy, plain).body
    assert send(proxy, f"GET http://127.0.0.1:{plain.port}/ HTTP/1.0\r\n\r\n").status == 403
    proxy.resolve({})
    assert b"cannot resolve origin.test" in fetch(proxy, plain).body
    assert last_event(proxy) == (403, "denied", "policy_denied")
    assert plain.connections == 0


def test_a_name_that_moves_never_leads_to_an_unchecked_address(start, plain, stack):
    elsewhere = stack.enter_context(socket.create_server(("127.0.0.2", plain.port)))
    elsewhere.setblocking(False)
    plain.send_raw("/", b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
    plain.send_raw("/broken", b"")
    proxy = start(plain.rule())
    proxy.resolve({"origin.test": ["127.0.0.2", "127.0.0.1"]})
    assert fetch(proxy, plain).status == 204
    proxy.resolve({"origin.test": ["127.0.0.2"]})
    # The checked address stays pinned until a failure has the name looked up again.
    assert [fetch(proxy, plain, path).status for path in ("/", "/broken", "/")] == [204, 502, 403]
    with pytest.raises(BlockingIOError):
        elsewhere.accept()


def test_hop_headers_stop_at_the_proxy_and_redirects_go_back(start, plain):
    proxy = start(plain.rule())
    hops = ["Connection: X-Hop", "X-Hop: 1", "Keep-Alive: 1", "Proxy-Connection: a", "TE: trailers"]
    sent = fetch(proxy, plain, "/", *hops, "Proxy-Authorization: a", "X-Empty:", "X-Kept: a: b")
    assert sent.json()["headers"] == {"host": plain.authority, "x-empty": "", "x-kept": "a: b"}
    kept = ["Location: /", "Set-Cookie: a", "Set-Cookie: b"]
    plain.handlers["/moved"] = lambda request: request.answer(
        b"", *hops, "Proxy-Authenticate: a", *kept, status=302
    )
    reply = fetch(proxy, plain, "/moved")
    assert reply.status == 302
    own = ["Content-Length: 0", "Connection: keep-alive"]
    assert [": ".join(field) for field in reply.headers.items()] == kept + own


def test_a_list_may_come_in_several_headers_but_a_credential_may_not(start, secure):
    proxy = start(secure.rule(credential={**CREDENTIAL, "header": "X-Key", "optional": True}))
    lists = ["Accept: a/b", "X-Tag: 1", "accept: c/d", "X-Tag: 2"]
    assert fetch(proxy, secure, "/", *lists).status == 200
    received = secure.requests[0].headers
    assert (received.get_all("Accept"), received.get_all("X-Tag")) == (["a/b", "c/d"], ["1", "2"])
    for keys in product(["X-Key: Bearer fake", "x-key: other"], repeat=2):
        reply = fetch(proxy, secure, "/", *keys)
        assert reply.status == 403 and b"only once" in reply.body
    assert len(secure.requests) == 1


def test_plain_http_inside_a_connect_is_judged_like_any_other(start, plain):
    proxy = start(plain.rule(methods=["GET"]))

    def ask(connection, start):
        connection.sendall(f"{start} HTTP/1.1\r\nHost: {plain.authority}\r\n\r\n".encode())
        return read_reply(connection).status

    with proxy.tunnel(plain.authority) as connection:
        assert [ask(connection, start) for start in ("GET /", "GET /", "PUT /")] == [200, 200, 403]
    with proxy.tunnel(plain.authority) as connection:
        assert [ask(connection, f"GET {url}") for url in ("/", "http://other.test/")] == [200, 403]
    with proxy.intercepted(plain.authority) as connection:
        assert ask(connection, "GET /") == 403
    with proxy.tunnel(plain.authority) as connection:
        connection.sendall(b"\0 no HTTP\n")
        assert connection.recv(1) == b""
    assert (len(plain.requests), plain.connections) == (3, 1)


def test_a_connect_to_port_80_is_for_the_http_origin(start):
    """As undici sends it, with no port in the Host header."""
    proxy = start({"origin": "http://origin.test"})
    connect = "CONNECT {0}:80 HTTP/1.1\r\nhost: {0}\r\nconnection: close\r\n\r\n"
    assert b"use --allow http://other.test," in send(proxy, connect.format("other.test")).body
    with proxy.connect() as connection:
        connection.sendall(connect.format("origin.test").encode())
        assert read_until(connection, b"\r\n\r\n").startswith(b"HTTP/1.1 200")


def test_connections_are_kept_on_both_sides(start, secure):
    proxy = start(secure.rule())
    secure.handlers["/same"] = lambda request: request.answer(b"", status=304)
    with open_to(proxy, secure) as connection:
        for path, method in (("/", "GET"), ("/", "HEAD"), ("/same", "GET"), ("/", "DELETE")):
            connection.sendall(head(secure, path, method=method))
            assert read_reply(connection, method).status == (304 if path == "/same" else 200)
        connection.sendall(head(secure, "/one") + head(secure, "/two", "Connection: close"))
        assert re.findall(rb"GET (/\w+)", connection.makefile("rb").read()) == [b"/one", b"/two"]
    assert fetch(proxy, secure).status == 200
    assert secure.connections == 1


def test_a_server_may_close_a_kept_connection(start, secure):
    proxy = start(secure.rule())
    secure.send_raw("/", b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
    assert [fetch(proxy, secure).body for _ in range(5)] == [b"ok"] * 5


def test_http_1_0_clients(start, secure):
    proxy = start(secure.rule())
    secure.send_raw("/", CHUNKED + b"2\r\nab\r\n1\r\nc\r\n0\r\nA: trailer\r\n\r\n")
    with proxy.connect() as connection:
        connection.sendall(f"CONNECT {secure.authority} HTTP/1.0\r\n\r\n".encode())
        assert read_until(connection, b"\r\n\r\n").startswith(b"HTTP/1.1 200")
        with proxy.context.wrap_socket(connection, server_hostname="origin.test") as tls:
            tls.sendall(b"GET / HTTP/1.0\r\n\r\n")
            assert tls.makefile("rb").read() == b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nabc"


@pytest.mark.parametrize("size", [0, 1000, 3 * MIB])
@pytest.mark.parametrize("chunked", [False, True])
def test_uploads_arrive_whole_with_the_credential(start, secure, size, chunked):
    proxy = start(secure.rule(credential=CREDENTIAL))
    body = gzip.compress(random.Random(size).randbytes(size), 1) if size else b""
    framing = "Transfer-Encoding: chunked" if chunked else f"Content-Length: {len(body)}"
    pieces = [body[at : at + 70001] for at in range(0, len(body), 70001)] + [b""]
    framed = b"".join(b"%X;x=y\r\n%s\r\n" % (len(piece), piece) for piece in pieces)
    fields = [PLACEHOLDER, framing, "Content-Encoding: gzip"]
    reply = fetch(proxy, secure, "/", *fields, method="PUT", body=framed if chunked else body)
    assert reply.json()["sha256"] == hashlib.sha256(body).hexdigest()
    received = secure.requests[0].headers
    assert received["Authorization"] == f"Bearer {SECRET}"
    assert (received["Content-Encoding"], received["Content-Type"]) == ("gzip", None)


def test_100_continue_is_answered(start, plain):
    with start(plain.rule()).connect() as connection:
        connection.sendall(
            head(plain, "/", "Expect: 100-continue", "Content-Length: 2", method="POST")
        )
        assert read_until(connection, b"\r\n\r\n") == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(b"hi")
        assert "expect" not in read_reply(connection).json()["headers"]


def test_large_bodies_pass_both_ways_in_flat_memory(start, plain, secure):
    """Both are past what the Python server takes: 16 MiB up and 256 MiB down."""
    no_quarantine = {"ASAN_OPTIONS": os.environ["ASAN_OPTIONS"] + ":quarantine_size_mb=0"}
    proxy = start(plain.rule(), secure.rule(credential=CREDENTIAL), env=no_quarantine)
    block = random.Random(1).randbytes(MIB)

    def download(request):
        request.wfile.write(CHUNKED)
        for piece in [block] * 260 + [b""]:
            request.chunk(piece)

    plain.handlers["/"] = download
    fetch(proxy, secure, "/", PLACEHOLDER)
    before = proxy.peak_memory()
    fields = [PLACEHOLDER, f"Content-Length: {65 * MIB}"]
    reply = fetch(proxy, secure, "/", *fields, method="POST", body=block * 65)
    assert reply.json()["sha256"] == hashlib.sha256(block * 65).hexdigest()
    with proxy.connect() as connection:
        connection.sendall(head(plain))
        response = http.client.HTTPResponse(connection)
        response.begin()
        assert all(response.read(MIB) == block for _ in range(260)) and not response.read()
    assert proxy.peak_memory() - before < 24 * MIB


def test_an_early_answer_to_an_upload_reaches_the_client(start, plain):
    def refuse(request):
        # Once the proxy has nothing more to send.
        request.rfile.read(2 * MIB)
        request.answer(b"too large", "Connection: close", status=413)
        request.rfile.read()

    plain.handlers["/"] = refuse
    fields = [f"Content-Length: {1000 * MIB}"]
    reply = fetch(start(plain.rule()), plain, "/", *fields, method="POST", body=bytes(2 * MIB))
    assert (reply.status, reply.body) == (413, b"too large")


def test_a_credential_needs_its_exact_placeholder(start, secure):
    proxy = start(secure.rule(credential=CREDENTIAL))
    for fields in ([], [PLACEHOLDER + "r"], [PLACEHOLDER, "Connection: Authorization"]):
        assert fetch(proxy, secure, "/", *fields).status == 403
    assert not secure.requests
    reply = fetch(proxy, secure, "/p?q=private", PLACEHOLDER, "Accept-Encoding: br")
    assert reply.json()["headers"]["authorization"] == "Bearer [REDACTED]"
    assert secure.requests[0].headers.get_all("Accept-Encoding") == ["identity"]
    event = proxy.events()[-1]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}\+00:00", event.pop("timestamp"))
    assert event.pop("durationMs") >= 0
    assert event == {
        "id": 4,
        "method": "GET",
        "origin": secure.url,
        "path": "/p",
        "status": 200,
        "decision": "allowed",
        "reason": "completed",
        "credentialInjected": True,
    }


def test_secrets_are_redacted_from_every_origin(start, secure, plain):
    proxy = start(secure.rule(credential=CREDENTIAL), plain.rule())
    body = f"<{SECRET}>".encode()
    fields = [f"X-Key: a{SECRET}b", f"X-{SECRET}: 1"]
    plain.handlers["/"] = lambda request: request.answer(body, *fields)
    plain.handlers["/gzip"] = lambda request: request.answer(
        gzip.compress(body), *fields, "Content-Encoding: gzip"
    )
    for path in ("/", "/gzip"):
        reply = fetch(proxy, plain, path)
        assert reply.body == b"<[REDACTED]>"
        own = {"Transfer-Encoding": "chunked", "Connection": "keep-alive"}
    assert dict(reply.headers) == {"X-Key": "a[REDACTED]b", **own}
    fetch(proxy, plain, f"/{SECRET}/{'x' * 3000}", method="M" * 40)
    event = proxy.events()[-1]
    assert (event["method"], event["path"]) == ("M" * 32, ("/[REDACTED]/" + "x" * 3000)[:2048])


def test_a_secret_pasted_with_spaces_is_redacted_without_them(start, secure):
    secure.handlers["/"] = lambda request: request.answer(f"<{SECRET}>".encode())
    proxy = start(secure.rule(credential=CREDENTIAL), env={"REAL_KEY": f" {SECRET} "})
    assert fetch(proxy, secure, "/", PLACEHOLDER).body == b"<[REDACTED]>"


def test_compression_passes_when_there_is_no_secret(start, plain):
    plain.handlers["/"] = lambda request: request.answer(b"opaque", "Content-Encoding: br")
    reply = fetch(start(plain.rule()), plain, "/", "Accept-Encoding: br")
    assert (reply.body, reply.headers["Content-Encoding"]) == (b"opaque", "br")
    assert plain.requests[0].headers["Accept-Encoding"] == "br"


def test_events_stream_at_once_and_a_split_secret_is_redacted(start, secure):
    seen = threading.Semaphore(0)

    def stream(request):
        request.wfile.write(CHUNKED)
        split = (f"id: 2\ndata: {SECRET[:5]}", f"{SECRET[5:]} sk\n\n")
        for piece in ("data: one\n\n", *split, "sk-", ""):
            request.chunk(piece.encode())
            if "data" in piece:
                assert seen.acquire(timeout=PATIENCE)

    secure.handlers["/"] = stream
    with open_to(start(secure.rule(credential=CREDENTIAL)), secure) as connection:
        connection.sendall(head(secure, "/", PLACEHOLDER))
        response = http.client.HTTPResponse(connection)
        response.begin()
        for expected in (b"data: one\n\n", b"id: 2\n"):
            assert response.read(len(expected)) == expected
            seen.release()
        assert response.read() == b"data: [REDACTED] sk\n\nsk-"


def test_a_secret_file_is_read_again_when_it_changes(start, secure, tmp_path):
    file = tmp_path / "clé secrète"
    file.write_bytes(b"\xef\xbb\xbffirst-secret\r\n")
    credential = {"header": "X-Key", "placeholder": "fake", "secretFile": str(file)}
    proxy = start(secure.rule(credential=credential))
    secure.handlers["/"] = lambda request: request.answer(b"first-secret second-secret")
    assert fetch(proxy, secure, "/", "X-Key: fake").body == b"[REDACTED] second-secret"
    file.write_text("second-secret")
    assert fetch(proxy, secure, "/", "X-Key: fake").body == b"[REDACTED] [REDACTED]"
    file.unlink()
    assert b"secret file" in fetch(proxy, secure, "/", "X-Key: fake").body
    assert last_event(proxy) == (502, "error", "proxy_error")
    assert [seen.headers["X-Key"] for seen in secure.requests] == ["first-secret", "second-secret"]


def test_bad_answers_have_their_reason(start, plain, secure):
    proxy = start(plain.rule(), secure.rule(credential=CREDENTIAL))
    ok = b"HTTP/1.1 200 OK\r\n"
    for response, reason in [
        (b"", "upstream_or_transport_error"),
        (b"not HTTP\r\n\r\n", "upstream_or_transport_error"),
        (ok + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab", "upstream_or_transport_error"),
        (b"HTTP/1.1 101 Switching\r\nUpgrade: other\r\n\r\n", "upstream_upgrade_not_supported"),
        (ok + b"A: %s\r\n\r\n" % (b"x" * 66000), "upstream_headers_too_large"),
        (ok + b"A: %s\r\n\r\n" % (b"x" * 200000), "upstream_headers_too_large"),
        (ok + b"A: b\r\n" * 101 + b"\r\n", "upstream_headers_too_large"),
        (ok + b"Content-Encoding: br\r\n\r\nx", "upstream_compression_not_supported"),
        (ok + b"Content-Encoding: new\r\n\r\nx", "upstream_compression_not_supported"),
    ]:
        plain.send_raw("/", response)
        assert fetch(proxy, plain).status == 502, response[:60]
        assert last_event(proxy) == (502, "error", reason), response[:60]


def test_lax_answers_are_mended(start, plain):
    plain.send_raw(
        "/", b"HTTP/1.1 103 Early\r\nLink: a\r\n\r\nHTTP/1.0 200\nA: b\n c\n\nto the end"
    )
    reply = fetch(start(plain.rule()), plain)
    assert (reply.status, reply.headers["A"], reply.body) == (200, "b c", b"to the end")


def test_a_cut_answer_stays_cut(start, plain):
    plain.send_raw("/", CHUNKED + b"5\r\nhello\r\n")
    with pytest.raises(http.client.IncompleteRead):
        fetch(start(plain.rule()), plain)


def test_silence_times_out(start, plain):
    plain.handlers["/"] = lambda request: request.rfile.read()
    proxy = start(plain.rule(), timeout_ms=400)
    for request in (head(plain), b"GET http://"):
        # A connection whose first byte is as late as that is closed with no answer.
        proxy.process.send_signal(signal.SIGSTOP)
        with proxy.connect() as connection:
            connection.sendall(request)
            proxy.process.send_signal(signal.SIGCONT)
            assert read_reply(connection).status == 504
        assert last_event(proxy) == (504, "error", "timeout")
    assert len(proxy.events()) == 2


def test_a_client_that_leaves_ends_the_request(start, secure):
    ended = threading.Event()
    secure.handlers["/"] = lambda request: (request.rfile.read(), ended.set())
    proxy = start(secure.rule())
    with open_to(proxy, secure) as connection:
        connection.sendall(head(secure))
        wait_until(lambda: secure.requests, "the request")
    assert ended.wait(PATIENCE)
    assert wait_until(proxy.events, "its event")[0]["reason"] == "client_disconnected"


def test_the_65th_connection_is_refused_unless_one_is_idle(start, plain, stack):
    proxy = start(plain.rule())
    held = [stack.enter_context(proxy.connect()) for _ in range(64)]
    with proxy.connect() as connection:
        assert read_reply(connection).status == 503
    assert not proxy.events()
    held[0].sendall(head(plain))
    assert read_reply(held[0]).status == 200

    def served():
        with suppress(ConnectionError):
            return fetch(proxy, plain).status == 200

    wait_until(served, "the idle connection to make room")
    assert held[0].recv(1) == b""


def test_the_last_500_events_are_kept(start, plain):
    proxy = start(plain.rule())
    with proxy.connect() as connection:
        for number in range(503):
            connection.sendall(head(plain, f"/{number}"))
            read_reply(connection)
    assert [event["path"] for event in proxy.events()] == [f"/{n}" for n in range(3, 503)]


@pytest.mark.parametrize("host", ["origin.test", "127.0.0.1", f"{'a' * 63}.origin.test"])
def test_certificates_pass_strict_checks(start, host):
    proxy = start({"origin": f"https://{host}", **LOOPBACK})
    proxy.context.set_alpn_protocols(["h2", "http/1.1"])
    with proxy.intercepted(f"{host}:443") as connection:
        assert connection.selected_alpn_protocol() == "http/1.1"
        kind = "IP Address" if host[0].isdigit() else "DNS"
        assert connection.getpeercert()["subjectAltName"] == ((kind, host),)
        leaf = ssl.DER_cert_to_PEM_cert(connection.getpeercert(True))
    for pem, parts in (
        (leaf, ["CA:FALSE", "TLS Web Server Authentication"]),
        (proxy.ca_file.read_text(), ["CA:TRUE, pathlen:0", "Certificate Sign, CRL Sign"]),
    ):
        text = subprocess.check_output(["openssl", "x509", "-text"], input=pem, text=True)
        for part in [*parts, "P-256", "ecdsa-with-SHA256", "Subject Key Id", "Authority Key Id"]:
            assert part in text


def test_a_client_that_distrusts_the_ca_is_logged(start, secure):
    proxy = start(secure.rule())
    with pytest.raises(ssl.SSLCertVerificationError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_socket(
            proxy.tunnel(secure.authority), server_hostname="origin.test"
        )
    assert "SSL_CERT_FILE" in wait_until(proxy.events, "its event")[0]["cause"]
    assert last_event(proxy) == (400, "error", "client_tls_failed")


def test_an_unknown_issuer_is_named(start, secure):
    proxy = start(secure.rule(credential=CREDENTIAL), env={"ESQ_UPSTREAM_CA": None})
    body = fetch(proxy, secure, "/", PLACEHOLDER).body
    assert b"Example Corp Root" in body and b"--upstream-ca" in body
    assert last_event(proxy) == (502, "error", "upstream_certificate_not_verified")
    assert not secure.requests


def test_the_hosts_own_roots_count(start, secure, authority):
    proxy = start(secure.rule(), env={"ESQ_UPSTREAM_CA": None, "SSL_CERT_FILE": authority.file})
    assert fetch(proxy, secure).status == 200


def test_a_certificate_for_another_name_is_refused(start, stack, authority):
    impostor = stack.enter_context(Origin(authority, host="other.test"))
    proxy = start(impostor.rule())
    proxy.resolve({"other.test": ["127.0.0.1"]})
    assert fetch(proxy, impostor).status == 502
    assert last_event(proxy) == (502, "error", "upstream_certificate_not_verified")


def pour(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


@pytest.fixture
def company(stack, secure):
    """A company's proxy, behind which every CONNECT leads to the secure origin."""
    server = stack.enter_context(Origin(host="127.0.0.1"))

    def tunnel(request):
        request.close_connection = True
        with socket.create_connection(("127.0.0.1", secure.port)) as onward:
            request.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=pour, args=(onward, request.connection), daemon=True).start()
            pour(request.connection, onward)

    server.handlers[secure.authority] = tunnel
    return server


def test_a_company_proxy_is_used_only_when_asked_for(start, company, secure, plain):
    with_user = company.url.replace("//", "//user:word@")
    variables = {"http_proxy": with_user, "https_proxy": with_user, "no_proxy": "", "NO_PROXY": ""}
    rules = [{"origin": secure.url, "credential": CREDENTIAL}, {"origin": plain.url}]
    assert fetch(start(plain.rule(), env=variables), plain).status == 200
    assert company.connections == 0
    for setting in (with_user, "env"):
        proxy = start(*rules, env={**variables, "ESQ_UPSTREAM_PROXY": setting})
        proxy.resolve({})
        assert fetch(proxy, plain, "/a?b").json()["line"] == f"GET {plain.url}/a?b HTTP/1.1"
        assert "proxy-authorization" not in fetch(proxy, secure, "/", PLACEHOLDER).json()["headers"]
        assert company.requests[-1].headers["Proxy-Authorization"] == "Basic dXNlcjp3b3Jk"
        assert secure.requests[-1].headers["Authorization"] == f"Bearer {SECRET}"


def test_the_guest_never_learns_the_company_proxys_password(start, plain):
    mistyped = {"ESQ_UPSTREAM_PROXY": "http://me:hunter2@127.0.0.1:port"}
    proxy = start({"origin": plain.url}, env=mistyped | {"no_proxy": "", "NO_PROXY": ""})
    reply = fetch(proxy, plain)
    assert reply.status == 502 and b"URL is malformed" in reply.body
    assert "hunter2" not in f"{reply.body} {proxy.events()}"


def test_a_tunnel_carries_any_bytes_and_a_half_close(start, stack):
    server = stack.enter_context(Listener(shout_back))
    proxy = start({"tunnel": f"origin.test:{server.port}", **LOOPBACK})
    data = random.Random(2).randbytes(5 * MIB)
    with proxy.tunnel(f"origin.test:{server.port}") as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        assert connection.makefile("rb").read() == data.upper()
    assert wait_until(proxy.events, "its event")[0]["origin"] == f"tcp://origin.test:{server.port}"
    assert send(proxy, f"GET http://origin.test:{server.port}/ HTTP/1.0\r\n\r\n").status == 403


def test_a_tunnel_shows_the_servers_own_certificate(start, secure, authority):
    proxy = start({"tunnel": secure.authority, **LOOPBACK})
    proxy.context = ssl.create_default_context(cafile=authority.file)
    assert fetch(proxy, secure).status == 200


@pytest.mark.parametrize("with_credential", [False, True])
def test_websocket(start, authority, with_credential):
    """Under asyncio, since the threaded client shares a TLS socket between threads unsafely."""

    async def echo(peer):
        await peer.send(list(peer.request.headers["Authorization"]))
        async for message in peer:
            await peer.send(message)

    async def talk(name):
        rule = {"origin": f"https://{name}", "websocket": True, "paths": ["/ws"], **LOOPBACK}
        proxy = start(rule | ({"credential": CREDENTIAL} if with_credential else {}))

        def dial(path):
            return websocket_connect(
                f"wss://{name}{path}",
                sock=proxy.tunnel(name),
                ssl=proxy.context,
                additional_headers={"Authorization": "Bearer fake"},
                open_timeout=PATIENCE,
            )

        async with dial("/ws") as client:
            assert await client.recv() == f"Bearer {'[REDACTED]' if with_credential else 'fake'}"
            for message in ("", "héllo sk-", random.Random(3).randbytes(700_000)):
                await client.send(message)
                assert await client.recv() == message
            await (await client.ping())
        assert client.close_code == 1000
        with pytest.raises(InvalidStatus, match="403"):
            await dial("/other")

    async def main():
        async with websocket_serve(echo, "127.0.0.1", 0, ssl=authority.context) as server:
            await talk(f"origin.test:{server.sockets[0].getsockname()[1]}")

    asyncio.run(main())


GUESSES = ["sk-real-0", "sk-real-1", "sk-r", "sk-x", SECRET[:-1], SECRET[:-2] + "x"]


@pytest.mark.parametrize("with_credential", [False, True])
def test_a_cut_answer_does_not_tell_a_right_guess_from_a_wrong_one(start, secure, with_credential):
    other = {"origin": "https://api.example.invalid", "credential": CREDENTIAL}
    proxy = start(secure.rule(credential=CREDENTIAL) if with_credential else secure.rule(), other)
    for filler in ("=", "line\n=", "=" * 5000):
        received = set()
        for guess in GUESSES:
            piece = (filler + guess.rjust(20, "=")).encode()
            secure.send_raw("/", CHUNKED + b"%x\r\n%s\r\n" % (len(piece), piece))
            with pytest.raises(http.client.IncompleteRead) as cut:
                fetch(proxy, secure, "/", PLACEHOLDER)
            received.add(cut.value.partial)
        assert len(received) == 1, received


def test_websocket_fragments_do_not_tell_either(start, secure):
    def talk(request):
        request.close_connection = True
        text = request.path.partition("?")[2].rjust(20, "=").encode()
        request.wfile.write(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\n\r\n\x01\x14" + text)

    secure.handlers["/"] = talk
    proxy = start(secure.rule(credential=CREDENTIAL, websocket=True))
    received = set()
    for guess in GUESSES:
        with open_to(proxy, secure) as connection:
            upgrade = ("Connection: Upgrade", "Upgrade: websocket")
            connection.sendall(head(secure, f"/?{guess}", PLACEHOLDER, *upgrade))
            received.add(connection.makefile("rb").read())
    [answer] = received
    assert answer.startswith(b"HTTP/1.1 101 ")


def test_an_origin_that_gets_no_secret_streams_without_line_ends(start, secure, plain):
    seen = threading.Event()

    def stream(request):
        request.wfile.write(CHUNKED)
        for piece in ("working ", SECRET[:9], SECRET[9:], " sk-"):
            request.chunk(piece.encode())
        assert seen.wait(PATIENCE)
        request.chunk(b"")

    plain.handlers["/"] = stream
    with start(secure.rule(credential=CREDENTIAL), plain.rule()).connect() as connection:
        connection.sendall(head(plain))
        response = http.client.HTTPResponse(connection)
        response.begin()
        assert response.read(22) == b"working [REDACTED] sk-"
        seen.set()
        assert response.read() == b""


def test_an_encoded_secret_is_redacted(start, secure):
    secret = 'sk/real+0123?>>456~789 "\\=='
    proxy = start(secure.rule(credential=CREDENTIAL), env={"REAL_KEY": secret})
    escaped = json.dumps(secret)[1:-1]
    spellings = [escaped, escaped.replace("/", "\\/"), quote(secret), quote(secret, safe="")]
    spellings += [quote_plus(secret), quote(secret, safe="").lower()]
    for spelling in spellings:
        secure.handlers["/"] = lambda request, text=spelling: request.answer(
            f"<{text}>".encode(), f"A: {text}"
        )
        reply = fetch(proxy, secure, "/", PLACEHOLDER)
        assert (reply.body, reply.headers["A"]) == (b"<[REDACTED]>", "[REDACTED]"), spelling
    for encode, lead in product((b64encode, urlsafe_b64encode), ("key", "key:", "key: ")):
        body = encode(f"{lead}{secret}, and more".encode())
        secure.handlers["/"] = lambda request, body=body: request.answer(body)
        reply = fetch(proxy, secure, "/", PLACEHOLDER)
        assert re.fullmatch(rb"a2V5.{0,3}\[REDACTED\].{13,17}", reply.body), body


def test_a_secret_cannot_be_fetched_in_ranges(start, secure):
    whole = b"a" * 1000 + SECRET.encode() + b"z" * 1000
    masked = whole.replace(SECRET.encode(), b"*" * len(SECRET))

    def serve_range(request):
        if not (asked := re.fullmatch(r"bytes=(\d*)-(\d*)", request.headers["Range"] or "")):
            return request.answer(whole)
        first = int(asked[1]) if asked[1] else max(len(whole) - int(asked[2]), 0)
        part = whole[first : int(asked[2]) + 1 if asked[1] and asked[2] else None]
        where = f"Content-Range: bytes {first}-{first + len(part) - 1}/{len(whole)}"
        return request.answer(part, where, status=206)

    def get(ranges):
        reply = fetch(proxy, secure, "/", PLACEHOLDER, f"Range: bytes={ranges}")
        return reply.status, reply.headers["Content-Range"], reply.body

    secure.handlers["/"] = serve_range
    proxy = start(secure.rule(credential=CREDENTIAL))
    assert get("995-1004") == (206, "bytes 995-1004/2018", b"aaaaa*****")
    assert get("1010-") == (206, "bytes 1010-2017/2018", masked[1010:])
    assert get("-1003") == (206, "bytes 1015-2017/2018", masked[-1003:])
    assert get("0-0") == (206, "bytes 0-0/2018", b"a")
    assert get("2018-") == (416, "bytes */2018", b"")
    assert get("1000-1004,1005-1020") == (200, None, whole.replace(SECRET.encode(), b"[REDACTED]"))
    assert secure.requests[-1].headers["Range"] is None

    writing = fetch(proxy, secure, "/", PLACEHOLDER, "Range: bytes=1000-1004", method="PUT")
    assert secure.requests[-1].headers["Range"] == "bytes=1000-1004" and writing.status == 502
