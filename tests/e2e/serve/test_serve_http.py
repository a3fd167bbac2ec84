"""HTTP itself, the access checks, discovery and POST /exec."""

import json
import platform
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from serving import read_reply
from support import wait_until


@pytest.fixture(scope="module")
def server(module_serve):
    return module_serve()


def assert_refused(reply, status):
    assert reply.status == status, reply.body
    assert reply.json()["error"]
    assert reply.headers["Content-Type"].startswith("application/json")
    assert reply.headers["Cache-Control"] == "no-store"
    assert reply.headers["X-Content-Type-Options"] == "nosniff"


def raw(server, text):
    with server.connect() as connection:
        connection.sendall(text.encode())
        return read_reply(connection)


def curl(*args, **options):
    command = ["curl", "-sS", "--fail-with-body", "--noproxy", "*", *args]
    return json.loads(subprocess.run(command, check=True, capture_output=True, **options).stdout)


def test_health_and_the_listening_line_agree(server):
    health = server.health()
    assert health.items() <= server.listening.items()
    assert server.listening["event"] == "listening"
    assert health["status"] == "ready"
    assert health["backend"] == "quicksand"
    assert health["architecture"] == platform.machine().replace("arm64", "aarch64")
    assert health["defaultCwd"] == "/workspace"
    assert health["activeCommands"] == 0
    assert health["accelerator"] == "tcg"
    assert health["network"] is False and health["proxyEnabled"] is False
    assert "alpine" in health["image"]
    assert server.sh('echo "$0"').strip() == health["shell"]


def test_mounts_has_a_length_and_is_not_chunked(server):
    reply = server.request("GET", "/mounts")
    assert reply.json() == {"mounts": []}
    assert server.health()["mounts"] == []
    assert int(reply.headers["Content-Length"]) == len(reply.body)
    assert "Transfer-Encoding" not in reply.headers
    assert reply.headers["Cache-Control"] == "no-store"
    assert reply.headers["X-Content-Type-Options"] == "nosniff"


def test_curl_runs_a_command(server):
    body = '{"command": "echo hi; echo no >&2; exit 3"}'
    result = curl(f"{server.url}/exec", "-H", "Content-Type: application/json", "-d", body)
    assert isinstance(result.pop("durationMs"), int)
    assert result == {
        "stdout": "hi\n",
        "stderr": "no\n",
        "exitCode": 3,
        "signal": None,
        "timedOut": False,
        "outputLimitExceeded": False,
    }


@pytest.mark.parametrize("header", ["Transfer-Encoding: chunked", "Expect: 100-continue"])
def test_curl_may_frame_the_body_otherwise(server, header):
    headers = ["-H", "Content-Type: application/json", "-H", header]
    assert curl(f"{server.url}/exec", *headers, "-d", '{"command":"echo a"}')["stdout"] == "a\n"


def test_curl_reaches_the_unix_socket(server):
    path = server.socket_path
    status = curl("--unix-socket", path.name, "http://localhost/esq/v1/status", cwd=path.parent)
    assert status.items() >= {
        ("url", server.url),
        ("ready", True),
        ("pid", server.process.pid),
        ("socket", str(path)),
    }
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "route",
    ["GET /esq/v1/status", "POST /esq/v1/stop", "GET /esq/v1/process", "POST /esq/v1/fs/readFile"],
)
def test_control_routes_do_not_exist_on_tcp(server, route):
    assert_refused(server.request(*route.split()), 404)


def test_a_connection_is_kept_alive_across_refusals(server):
    with server.connect() as connection:
        for path, body, status in [
            ("/exec", {"command": "true"}, 200),
            ("/exec", {}, 400),
            ("/nothing", {}, 404),
            ("/exec", {"command": "true"}, 200),
        ]:
            connection.sendall(server.encode("POST", path, body))
            assert read_reply(connection).status == status


@pytest.mark.parametrize("path", ["/nothing", "/health/", "/health%00x", "//health", "/exec/"])
def test_other_paths_are_404(server, path):
    assert_refused(server.request("GET", path), 404)


def test_a_query_is_ignored(server):
    assert server.request("GET", "/health?a=1&b").status == 200


@pytest.mark.parametrize(
    "method, path, allowed",
    [
        ("POST", "/health", "GET"),
        ("HEAD", "/health", "GET"),
        ("DELETE", "/mounts", "GET"),
        ("GET", "/exec", "POST"),
        ("OPTIONS", "/exec", "POST"),
        ("POST", "/exec/ws", "GET"),
    ],
)
def test_other_methods_are_405(server, method, path, allowed):
    reply = server.request(method, path)
    assert (reply.status, reply.headers["Allow"]) == (405, allowed)


@pytest.mark.parametrize(
    "host", ["localhost", "LocalHost:1", "127.0.0.1", "127.0.0.1:65535", "[::1]", "[::1]:80 "]
)
def test_loopback_hosts_pass(server, host):
    assert server.request("GET", "/health", headers={"Host": host}).status == 200


@pytest.mark.parametrize(
    "host",
    [None, "", "example.test", "localhost.example.test", "localhost:", "localhost:0", "127.1"]
    + ["localhost:65536", "localhost:+1", "127.0.0.10", "a@localhost", "::1", "localhost."],
)
def test_other_hosts_are_403_before_404_and_405(server, host):
    for method, path in [("GET", "/health"), ("GET", "/nothing"), ("PUT", "/exec"), ("GET", "/")]:
        assert_refused(server.request(method, path, headers={"Host": host}), 403)


@pytest.mark.parametrize("path", ["/health", "/mounts", "/exec", "/codex", "/nothing"])
def test_routes_for_programs_refuse_any_origin(server, path):
    for origin in (server.url, "http://example.test", "null", ""):
        assert_refused(server.request("GET", path, headers={"Origin": origin}), 403)


@pytest.mark.parametrize("path", ["/", "/terminal.js", "/proxy"])
def test_pages_take_only_their_own_origin(server, path):
    for headers in ({}, {"Origin": server.url}, {"Sec-Fetch-Site": "none"}):
        assert server.request("GET", path, headers=headers).status in (200, 404)
    for origin in ("http://example.test", f"http://localhost:{server.port}", server.url + "/"):
        assert_refused(server.request("GET", path, headers={"Origin": origin}), 403)


@pytest.mark.parametrize("path", ["/health", "/", "/exec/ws"])
@pytest.mark.parametrize("site", ["cross-site", "same-site", "Same-Origin", ""])
def test_fetches_from_other_sites_are_403(server, path, site):
    assert_refused(server.request("GET", path, headers={"Sec-Fetch-Site": site}), 403)


@pytest.mark.parametrize("token", [None, "", "A" * 43])
def test_the_proxy_api_needs_its_token(server, token):
    assert_refused(server.request("GET", "/proxy/api", headers={"X-Proxy-Token": token}), 403)


def test_the_proxy_api_is_404_with_no_proxy(server):
    assert_refused(server.control("GET", "/proxy/api"), 404)


@pytest.mark.parametrize(
    "lines",
    [
        "Host: localhost",
        "Origin: http://localhost\r\nOrigin: http://localhost",
        "Sec-Fetch-Site: same-origin\r\nSec-Fetch-Site: same-origin",
    ],
)
def test_repeated_access_headers_are_403(server, lines):
    assert_refused(raw(server, f"GET / HTTP/1.1\r\nHost: localhost\r\n{lines}\r\n\r\n"), 403)


@pytest.mark.parametrize(
    "lines",
    [
        "Content-Length: 2\r\nContent-Length: 3",
        "Content-Length: 2\r\nContent-Length: 2",
        "Content-Length: 2\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding: gzip, chunked",
        "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked",
        "Origin : http://example.test",
        "X-Note: a\rOrigin: http://example.test",
        "Origin: http://example.test\r\n folded",
    ],
)
def test_ambiguous_heads_are_400_and_close_the_connection(server, lines):
    with server.connect() as connection:
        connection.sendall(f"GET /health HTTP/1.1\r\nHost: localhost\r\n{lines}\r\n\r\n".encode())
        reply = read_reply(connection)
        assert reply.status == 400
        assert reply.headers["Connection"].lower() == "close"
        assert connection.recv(1) == b""


@pytest.mark.parametrize("target", ["*", "http://localhost/health", "health", "/health?a=%00"])
def test_a_target_must_be_a_path(server, target):
    assert_refused(server.request("GET", target), 400)


def test_too_many_headers_are_431(server):
    headers = {f"X-{n}": "1" for n in range(100)}
    assert_refused(server.request("GET", "/health", headers=headers), 431)


@pytest.mark.parametrize(
    "headers",
    [
        {"Content-Type": None},
        {"Content-Type": "text/plain"},
        {"Content-Type": "application/jsonp"},
        {"Content-Encoding": "gzip"},
    ],
)
def test_other_media_are_415_before_413(server, headers):
    assert_refused(server.request("POST", "/exec", b" " * 300_000, headers), 415)


def test_media_type_parameters_and_identity_pass(server):
    headers = {"Content-Type": "Application/JSON ; charset=utf-8", "Content-Encoding": "identity"}
    assert server.request("POST", "/exec", {"command": "true"}, headers).status == 200


def test_the_body_limit(server):
    body = b'{"command":"true"}'.ljust(262_144)
    assert server.request("POST", "/exec", body).status == 200
    assert_refused(server.request("POST", "/exec", body + b" "), 413)
    assert_refused(server.request("POST", "/exec", body * 40), 413)
    chunked = {"Content-Length": None, "Transfer-Encoding": "chunked"}
    chunks = b"%x\r\n%s\r\n" % (len(body), body) * 2 + b"0\r\n\r\n"
    assert_refused(server.request("POST", "/exec", chunks, chunked), 413)
    assert_refused(server.request("POST", "/exec", b"", {"Content-Length": str(10**12)}), 413)


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"[]", b'"true"', b"{}", b'{"command":"\xff"}', b'{"command":"\\ud800"}']
    + [b'{"command":"true"}x', b'{"command":"true","timeoutMs":NaN}']
    + [b'{"command":"true","command":"false"}'],
)
def test_bad_json_is_400(server, body):
    assert_refused(server.request("POST", "/exec", body), 400)


BAD_FIELDS = {
    "command": [None, 1, "", " \n\t", "a\0b", "#" * 65_537, "é" * 32_769],
    "cwd": [None, 1, "", "tmp", "/a\0", "/" * 4097],
    "env": [None, [], {"A": 1}, {"A": None}, {"1A": ""}, {"A=B": ""}, {"": ""}, {"A": "\0"}]
    + [{"A\0": ""}, {f"V{n}": "" for n in range(129)}, {"A": "x" * 32_766}],
    "stdin": [None, True, 1, "x" * 32_769, "é" * 16_385],
    "timeoutMs": [None, 0, -1, 300_001, 1.5, True, "5"],
    "maxOutputBytes": [None, 0, 16_777_217, 1.5, True],
    "type": ["start"],
    "shell": ["/bin/sh"],
}


@pytest.mark.parametrize("field", BAD_FIELDS)
def test_bad_values_are_400_and_named(server, field):
    for value in BAD_FIELDS[field]:
        reply = server.request("POST", "/exec", {"command": "true", field: value})
        assert_refused(reply, 400)
        assert field in reply.json()["error"]


def test_values_at_their_limits_pass(server):
    assert server.sh("echo ok #".ljust(65_536, "x")) == "ok\n"
    assert server.sh("pwd -P", cwd="/" * 4095).strip("/") == "\n"
    assert server.sh("echo ${#A}", env={"A": "x" * 32_765}) == "32765\n"
    assert server.sh("echo $V127", env={f"V{n}": str(n) for n in range(128)}) == "127\n"
    assert server.sh("wc -c", stdin="x" * 32_768, maxOutputBytes=16_777_216).strip() == "32768"


def test_integers_may_be_spelled_as_floats(server):
    body = b'{"command":"echo 1234","timeoutMs":3e5,"maxOutputBytes":5.0}'
    assert server.request("POST", "/exec", body).json()["stdout"] == "1234\n"


def test_nul_passes_through_and_bad_utf8_is_replaced(server):
    assert server.sh("cat", stdin="a\0é😀") == "a\0é😀"
    assert server.sh(r"printf 'a\377b\300\200'") == "a\ufffdb\ufffd\ufffd"


def test_stdin_is_empty_by_default_and_need_not_be_read(server):
    assert server.sh("cat") == ""
    assert server.sh("echo done", stdin="x" * 32_768) == "done\n"


def test_the_environment_is_the_guests_with_the_request_on_top(server):
    lines = server.sh("env", env={"LANG": "C", "EXTRA": "a=b c"}).splitlines()
    env = dict(line.split("=", 1) for line in lines)
    assert env.items() >= {
        ("HOME", "/root"),
        ("USER", "root"),
        ("LOGNAME", "root"),
        ("LC_ALL", "C.UTF-8"),
        ("LANG", "C"),
        ("EXTRA", "a=b c"),
    }
    assert not {"ESQ_ACCEL", "XDG_STATE_HOME"} & env.keys()


def test_files_persist_and_shell_state_does_not(server):
    server.sh("echo kept > /tmp/kept; export GONE=1; cd /tmp")
    assert server.sh('cat /tmp/kept; echo "[$GONE]"; pwd') == "kept\n[]\n/workspace\n"


@pytest.mark.parametrize("name, number", [("INT", 2), ("TERM", 15), ("PIPE", 13)])
def test_a_signal_is_reported_and_at_its_default(server, name, number):
    result = server.exec(f"kill -{name} $$; sleep 100")
    assert (result["exitCode"], result["signal"], result["timedOut"]) == (None, number, False)


def test_a_timeout_kills_the_group(server):
    result = server.exec("sleep 7001 & sleep 7001", timeoutMs=300)
    assert (result["exitCode"], result["signal"], result["timedOut"]) == (None, 9, True)
    assert not result["outputLimitExceeded"]
    wait_until(lambda: not server.runs("sleep 7001"), "the group to die")


def test_output_is_cut_exactly_at_the_cap(server):
    assert server.sh("printf 12345", maxOutputBytes=5) == "12345"
    result = server.exec("printf 123; printf 456 >&2", maxOutputBytes=5)
    assert len(result["stdout"] + result["stderr"]) == 5
    assert (result["exitCode"], result["signal"], result["outputLimitExceeded"]) == (None, 9, True)
    assert not result["timedOut"]
    assert len(server.exec("cat /dev/zero")["stdout"]) == 4_194_304


@pytest.mark.slow
def test_the_default_cap_on_output(server):
    for more in (0, 1):
        result = server.exec(f"yes | head -c {4_194_304 + more}")
        assert (len(result["stdout"]), result["outputLimitExceeded"]) == (4_194_304, bool(more))


def test_a_child_that_escapes_the_group_does_not_hold_up_the_result(server):
    escape = "setsid sh -c 'echo $$ > /tmp/escaped; exec sleep 7007' &"
    assert server.sh(f"{escape} until [ -s /tmp/escaped ]; do :; done; echo done") == "done\n"
    server.sh("kill $(cat /tmp/escaped)")


def test_a_missing_cwd_is_500_and_named(server):
    reply = server.request("POST", "/exec", {"command": "true", "cwd": "/no/such"})
    assert_refused(reply, 500)
    assert "/no/such" in reply.json()["error"]


@pytest.mark.parametrize("how", ["close", "reset", "unix"])
def test_a_disconnect_kills_the_command(server, how):
    with server.connect(unix=how == "unix") as connection:
        body = {"command": "sleep 7003 & sleep 7003", "timeoutMs": 300_000}
        connection.sendall(server.encode("POST", "/exec", body))
        wait_until(lambda: server.runs("sleep 7003"), "the command to start")
        if how == "reset":
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    server.wait_for_commands(0)
    wait_until(lambda: not server.runs("sleep 7003"), "the group to die")


def test_the_seventeenth_command_is_429(server):
    connections = [server.connect() for _ in range(16)]
    for connection in connections:
        body = {"command": "sleep 300", "timeoutMs": 300_000}
        connection.sendall(server.encode("POST", "/exec", body))
    server.wait_for_commands(16)
    assert_refused(server.request("POST", "/exec", {"command": "true"}), 429)
    assert_refused(server.request("POST", "/exec", {}), 400)
    for connection in connections:
        connection.close()
    server.wait_for_commands(0)


def test_parallel_commands_keep_their_own_output(server):
    with ThreadPoolExecutor(16) as pool:
        outputs = list(pool.map(lambda n: server.sh("cat", stdin=f"{n} " * 999), range(64)))
    assert outputs == [f"{n} " * 999 for n in range(64)]
