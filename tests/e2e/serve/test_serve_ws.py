"""/exec/ws and /esq/v1/process, through a stock WebSocket library."""

import base64
import hashlib
import json
import random
import socket
import threading
from contextlib import suppress

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from serving import HANDSHAKE, PATIENCE, read_reply
from support import wait_until

CHUNK = 32_768


@pytest.fixture(scope="module")
def server(module_serve):
    return module_serve()


@pytest.fixture(scope="module", autouse=True)
def silent(server):
    """A client that never sends start. It waits out its 10 s while the other tests run."""
    with server.websocket("/exec/ws") as ws:
        yield ws


def encode(data):
    return base64.b64encode(data).decode()


class Command:
    """A client as strict as Pi's: it fails on every event that Pi's extension fails on."""

    def __init__(self, server, command=None, **fields):
        self.ws = server.websocket("/exec/ws", max_size=256 * 1024)
        self.types = []
        self.output = {"stdout": bytearray(), "stderr": bytearray()}
        self.unacknowledged = []
        self.fields = {"timeoutMs": 300_000, "maxOutputBytes": 16_777_216, **fields}
        if command:
            self.send("start", command=command, **self.fields)

    def send(self, kind, **fields):
        self.ws.send(json.dumps({"type": kind, **fields}))

    def write(self, number, data):
        self.unacknowledged.append(number)
        self.send("stdin", id=number, data=encode(data))

    def next(self, patience=PATIENCE):
        text = self.ws.recv(patience)
        assert isinstance(text, str)
        event = json.loads(text)
        kind = event["type"]
        assert kind == "error" or (kind == "started") == (not self.types)
        if kind in self.output:
            data = base64.b64decode(event["data"])
            assert encode(data) == event["data"]
            self.output[kind] += data
            assert sum(map(len, self.output.values())) <= self.fields["maxOutputBytes"]
        elif kind == "stdin_ack":
            assert "stdin_closed" not in self.types
            assert event["id"] == self.unacknowledged.pop(0)
        elif kind == "stdin_closed":
            assert "stdin_closed" not in self.types and self.fields.get("stdin", True)
        elif kind == "exit":
            code, signal = event["exitCode"], event["signal"]
            assert code in range(256) if signal is None else code is None and 0 < signal < 128
        else:
            assert event["processId" if kind == "started" else "error"]
        self.types.append(kind)
        return event

    def until(self, kind):
        while (event := self.next())["type"] != kind:
            assert event["type"] not in ("exit", "error"), event
        return event

    def end(self, kind="exit", code=1000):
        last = self.until(kind)
        assert close_code(self.ws) == code
        return last


def close_code(ws):
    with pytest.raises(ConnectionClosed) as closed:
        ws.recv(PATIENCE)
    return closed.value.rcvd.code


def wait_until_stalled(server, counter):
    """Until a file in the guest, which a busy command keeps adding to, stands still."""
    script = f'a=$(cat {counter}); sleep 0.5; [ -n "$a" ] && [ "$a" = "$(cat {counter})" ]'
    wait_until(lambda: server.exec(script)["exitCode"] == 0, "the command to be held back")


def test_a_conversation_with_cat(server):
    command = Command(server, "cat; echo bye >&2; exit 4")
    command.until("started")
    command.write(0, b"ok")
    command.until("stdout")
    command.write(2**53 - 1, b"")
    command.send("stdin_eof")
    result = command.end()
    assert command.output == {"stdout": b"ok", "stderr": b"bye\n"}
    assert not command.unacknowledged and "stdin_closed" in command.types
    assert isinstance(result.pop("durationMs"), int)
    assert result == {
        "type": "exit",
        "exitCode": 4,
        "signal": None,
        "timedOut": False,
        "outputLimitExceeded": False,
    }


def test_input_may_precede_started_and_every_byte_survives(server):
    data = random.Random(1).randbytes(5 * CHUNK)
    command = Command(server, "cat")
    for number in range(5):
        command.write(number * 7, data[number * CHUNK :][:CHUNK])
    command.send("stdin_eof")
    command.end()
    assert command.output["stdout"] == data


def test_with_stdin_false_there_is_eof_and_no_stdin_closed(server):
    command = Command(server, "cat; pwd; echo $A", stdin=False, cwd="/tmp", env={"A": "b"})
    assert command.end()["exitCode"] == 0
    assert command.output["stdout"] == b"/tmp\nb\n"


def test_stdin_closed_precedes_exit_however_late_the_eof(server):
    command = Command(server, "true")
    command.end()
    assert command.types == ["started", "stdin_closed", "exit"]


def test_input_that_crosses_stdin_closed_is_dropped(server):
    command = Command(server, "exec <&-; until [ -e /tmp/crossed ]; do sleep 0.05; done")
    command.until("started")
    number = 0
    while "stdin_closed" not in command.types:
        command.write(number := number + 1, b"x" * CHUNK)
        command.next()
    command.write(number + 1, b"late")
    command.send("stdin_eof")
    server.sh("touch /tmp/crossed")
    assert command.end()["exitCode"] == 0


def test_pis_file_tools_get_a_large_reply_to_a_chunked_request(server):
    request = random.Random(2).randbytes(10 * CHUNK)
    command = Command(server, "sha256sum >&2; head -c 16000000 /dev/zero")
    for number in range(10):
        command.write(number, request[number * CHUNK :][:CHUNK])
        command.until("stdin_ack")
    command.send("stdin_eof")
    assert command.end()["exitCode"] == 0
    assert command.output["stdout"] == bytes(16_000_000)
    assert hashlib.sha256(request).hexdigest().encode() in command.output["stderr"]


def test_what_pi_asks_first(server):
    reply = server.request("GET", "/health")
    assert len(reply.body) <= 256 * 1024
    assert reply.json().keys() >= {"status", "defaultCwd", "mounts"}
    command = Command(server, 'printf %s "$HOME"', stdin=False, cwd=reply.json()["defaultCwd"])
    command.end()
    assert command.output["stdout"] == b"/root"
    server.sh("echo writable > /tmp/pi")


def test_limits_end_a_command_with_a_signal(server):
    result = Command(server, "sleep 100", timeoutMs=200).end()
    assert (result["signal"], result["timedOut"]) == (9, True)
    command = Command(server, "printf 123456", maxOutputBytes=5)
    result = command.end()
    assert (result["signal"], result["outputLimitExceeded"]) == (9, True)
    assert command.output["stdout"] == b"12345"


def test_cancel_works_before_started(server):
    command = Command(server, "sleep 100")
    command.send("cancel")
    assert command.end()["signal"] == 9


def test_cancel_works_while_stdin_is_blocked(server):
    command = Command(server, "sleep 300")
    for number in range(96):
        command.write(number, bytes(CHUNK))
    with pytest.raises(TimeoutError):
        while True:
            command.next(patience=0.5)
    assert command.unacknowledged
    command.send("cancel")
    result = command.end()
    assert result["signal"] == 9 and not result["timedOut"] and not result["outputLimitExceeded"]


def test_a_client_that_ignores_acks_is_held_back_and_loses_nothing(server):
    command = Command(server, "sleep 0.5; wc -c")

    def flood():
        for number in range(400):
            command.write(number, bytes(CHUNK))
        command.send("stdin_eof")

    writer = threading.Thread(target=flood)
    writer.start()
    command.end()
    writer.join()
    assert int(command.output["stdout"]) == 400 * CHUNK


def test_a_slow_reader_holds_its_command_back_and_loses_nothing(server):
    script = "for n in $(seq 16); do echo $n >> /tmp/sent; head -c 1000000 /dev/zero; done"
    command = Command(server)
    command.ws.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 262_144)
    command.send("start", command=script, **command.fields)
    command.until("stdout")
    wait_until_stalled(server, "/tmp/sent")
    assert int(server.sh("tail -1 /tmp/sent")) < 16
    assert server.sh("echo others go on") == "others go on\n"
    assert command.end()["exitCode"] == 0
    assert command.output["stdout"] == bytes(16_000_000)


@pytest.mark.parametrize("how", ["close frame", "no close frame", "abort"])
def test_leaving_kills_the_command(server, how):
    command = Command(server, "sleep 7004 & echo up; sleep 7004")
    command.until("stdout")
    if how == "abort":
        command.send("cancel")
    if how == "no close frame":
        command.ws.socket.shutdown(socket.SHUT_RDWR)
    command.ws.close()
    server.wait_for_commands(0)
    wait_until(lambda: not server.runs("sleep 7004"), "the group to die")


def frame(message):
    payload = json.dumps(message).encode()
    return b"\x81\xfe" + len(payload).to_bytes(2, "big") + bytes(4) + payload


def test_leaving_is_noticed_while_the_client_is_held_back(server):
    with server.connect() as connection:
        start = {"type": "start", "command": "sleep 300".ljust(200), "timeoutMs": 300_000}
        connection.sendall(server.encode("GET", "/exec/ws", headers=HANDSHAKE) + frame(start))
        server.wait_for_commands(1)
        connection.settimeout(0.5)
        with pytest.raises(TimeoutError):
            for number in range(10_000):
                connection.sendall(frame({"type": "stdin", "id": number, "data": "A" * 40_000}))
        # With nothing unread, closing sends no reset, and the FIN waits behind the data.
        with suppress(TimeoutError):
            while connection.recv(1 << 20):
                pass
    server.wait_for_commands(0)


START = {"type": "start", "command": "sleep 100"}
EOF = {"type": "stdin_eof"}


def chunk(number=0, data="YQ==", **more):
    return {"type": "stdin", "id": number, "data": data, **more}


VIOLATIONS = {
    "binary": [json.dumps(START).encode()],
    "binary later": [START, b"\0x"],
    "bad json": ["{"],
    "not an object": ["[]"],
    "no type": [{"command": "true"}],
    "not start": [{"type": "cancel"}],
    "second start": [START, START],
    "unknown type": [START, {"type": "resize"}],
    "unknown key in start": [{**START, "tty": True}],
    "unknown key in stdin": [START, chunk(more=1)],
    "unknown key in cancel": [START, {"type": "cancel", "signal": 2}],
    "bad start value": [{**START, "timeoutMs": 0}],
    "stdin as text": [{**START, "stdin": "text"}],
    "negative id": [START, chunk(-1)],
    "huge id": [START, chunk(2**53)],
    "fractional id": [START, chunk(0.5)],
    "boolean id": [START, chunk(True)],
    "repeated id": [START, chunk(1), chunk(1)],
    "unpadded": [START, chunk(data="YQ")],
    "not canonical": [START, chunk(data="YR==")],
    "large chunk": [START, chunk(data=encode(bytes(CHUNK + 1)))],
    "stdin when disabled": [{**START, "stdin": False}, chunk()],
    "eof when disabled": [{**START, "stdin": False}, EOF],
    "stdin after eof": [START, EOF, chunk()],
    "second eof": [START, EOF, EOF],
}


@pytest.mark.parametrize("name", VIOLATIONS)
def test_a_violation_is_an_error_and_1008(server, name):
    with server.websocket("/exec/ws") as ws:
        for message in VIOLATIONS[name]:
            ws.send(json.dumps(message) if isinstance(message, dict) else message)
        while (event := json.loads(ws.recv(PATIENCE)))["type"] != "error":
            assert event["type"] != "exit"
        assert event["error"]
        assert close_code(ws) == 1008
    server.wait_for_commands(0)


def test_a_spawn_failure_is_an_error_and_1011(server):
    command = Command(server, "true", cwd="/no/such")
    assert "/no/such" in command.end("error", 1011)["error"]
    assert command.types == ["error"]


def test_the_process_limit_is_shared_and_a_flag(serve):
    server = serve("--max-processes", 1)
    command = Command(server, "sleep 100")
    command.until("started")
    cancelled, dropped = Command(server, "touch /ran"), Command(server, "touch /ran")
    waiting = Command(server, "test ! -e /ran")
    assert server.request("POST", "/exec", {"command": "true"}).status == 429
    cancelled.send("cancel")
    assert cancelled.end()["signal"] == 9
    dropped.send("nonsense")
    dropped.end("error", 1008)
    command.send("cancel")
    command.end()
    assert waiting.end()["exitCode"] == 0
    server.sh("true")


def test_the_message_limit_counts_fragments(server):
    text = json.dumps({"type": "start", "command": "true"}).ljust(256 * 1024)
    command = Command(server)
    command.ws.send([text[:10], text[10:]])
    command.end()
    with server.websocket("/exec/ws") as ws:
        with suppress(ConnectionClosed):
            ws.send([text, " "])
        assert close_code(ws) == 1009


def test_bad_utf8_is_1007(server):
    with server.websocket("/exec/ws") as ws:
        ws.send(b"\xff", text=True)
        assert close_code(ws) == 1007


def test_pings_are_answered_and_nothing_is_compressed(server):
    with server.websocket("/exec/ws", compression="deflate") as ws:
        assert ws.ping(b"there?").wait(PATIENCE)
        assert "Sec-WebSocket-Extensions" not in ws.response.headers


def test_the_handshake_of_rfc_6455(server):
    with server.connect() as connection:
        connection.sendall(server.encode("GET", "/exec/ws", headers=HANDSHAKE))
        reply = read_reply(connection)
    assert reply.status == 101
    assert reply.headers["Sec-WebSocket-Accept"] == "s3pPLMBiTxaQ9kYGzzhZRbK+xOo="
    assert "Sec-WebSocket-Protocol" not in reply.headers


@pytest.mark.parametrize("header", HANDSHAKE)
@pytest.mark.parametrize("value", [None, "8"])
def test_a_bad_handshake_is_400(server, header, value):
    assert server.request("GET", "/exec/ws", headers={**HANDSHAKE, header: value}).status == 400


def test_a_browser_without_the_token_is_403(server):
    guess = ["sandbox-terminal", "sandbox-token." + "A" * 43]
    for options in (
        {"origin": server.url},
        {"origin": server.url, "subprotocols": ["sandbox-terminal"]},
        {"origin": server.url, "subprotocols": guess},
        {"origin": "http://example.test", "subprotocols": guess},
        {"additional_headers": {"Sec-Fetch-Mode": "websocket"}},
    ):
        with pytest.raises(InvalidStatus) as refusal:
            server.websocket("/exec/ws", **options)
        assert refusal.value.response.status_code == 403


def process_events(ws):
    while True:
        message = ws.recv(PATIENCE)
        yield message if isinstance(message, bytes) else json.loads(message)


def test_the_process_route_needs_no_flow_control(server):
    with server.websocket("/esq/v1/process", unix=True) as ws:
        argv = ["sh", "-c", 'cat; printf %s "$0" >&2', {"base64": encode(b"\xff")}]
        ws.send(json.dumps({"type": "start", "argv": argv, "stdin": True}))
        ws.send(b"\0in")
        ws.send(json.dumps({"type": "stdin_eof"}))
        events = [message if isinstance(message, bytes) else json.loads(message) for message in ws]
    assert {event for event in events if isinstance(event, bytes)} == {b"\1in", b"\2\xff"}
    assert (events[0]["type"], events[-1]["exitCode"]) == ("started", 0)


def test_the_process_route_holds_back_one_stream_without_the_other(server):
    script = "cat /dev/zero & while sleep 0.1; do echo tick >&2; done"
    with server.websocket("/esq/v1/process", unix=True) as ws:
        ws.send(json.dumps({"type": "start", "argv": ["sh", "-c", script], "flowControl": True}))
        events = process_events(ws)
        assert next(events) == {"type": "started"}
        received = ticks = 0
        while ticks < 3:
            event = next(events)
            received += len(event) - 1 if event[0] == 1 else 0
            ticks += event[0] == 2 and received >= 512 * 1024
        assert received <= (512 + 128) * 1024
        ws.send(json.dumps({"type": "credit", "stream": 1, "bytes": received}))
        assert next(event for event in events if event[0] == 1)


def test_the_process_route_says_why_a_start_failed(server):
    with server.websocket("/esq/v1/process", unix=True) as ws:
        ws.send(json.dumps({"type": "start", "argv": ["no-such-program"]}))
        event = next(process_events(ws))
        assert (event["type"], event["cause"], event["errno"]) == ("error", "exec", 2)
        assert close_code(ws) == 1011


def test_no_start_in_ten_seconds_is_1008(silent):
    assert "start" in json.loads(silent.recv(PATIENCE))["error"]
    assert close_code(silent) == 1008
