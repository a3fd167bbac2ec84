"""/codex: the envelope, the handshake and processes."""

import base64
import json
import socket
from contextlib import ExitStack, closing, suppress

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from codex_client import Codex, encode
from serving import PATIENCE
from support import wait_until

BAD_PARAMS = (-32602, None)
MIB = 1 << 20


@pytest.fixture(scope="module")
def server(module_serve, module_esq):
    policy = module_esq.cwd / "policy.json"
    variables = {"My_Api_Key": "1", "A_SECRET": "2", "TOKENS": "3", "NODE_REPL_AUTH_TOKEN": "4"}
    policy.write_text(json.dumps({"allow": [], "guestEnv": variables}))
    return module_serve("--proxy-config", policy)


@pytest.fixture(scope="module", autouse=True)
def half_greeted(server):
    """It never sends initialized, and waits out its 10 s while the other tests run."""
    with closing(Codex(server, handshake=False)) as client:
        client.call("initialize", clientName="slow")
        yield client


@pytest.fixture
def codex(server):
    with closing(Codex(server)) as client:
        yield client
    server.wait_for_commands(0)


def close_code(codex):
    with pytest.raises(ConnectionClosed) as closed:
        while True:
            codex.ws.recv(PATIENCE)
    return closed.value.rcvd.code


def content(read):
    return b"".join(base64.b64decode(chunk["chunk"]) for chunk in read["chunks"])


def test_nothing_works_until_both_halves_of_the_handshake(server):
    with closing(Codex(server, handshake=False)) as codex:
        codex.ws.send('{"method": "initialized"}')
        assert codex.refusal("environment/status")[0] == -32002
        for params in ({}, {"clientName": ""}, {"clientName": "é" * 257}, {"clientName": 1}):
            assert codex.refusal("initialize", **params) == BAD_PARAMS
        assert codex.refusal("initialize", clientName="a", resumeSessionId="old") == BAD_PARAMS
        assert codex.call("initialize", clientName="é" * 256)["sessionId"]
        assert codex.refusal("no/such")[0] == -32002
        codex.ws.send('{"method": "initialized", "params": {}}')
        assert codex.call("environment/status") == {"status": "ready"}
        assert codex.refusal("initialize", clientName="again") == BAD_PARAMS


def test_the_environment(server, codex):
    shell = server.health()["shell"]
    assert codex.session["environmentInfo"] == codex.call("environment/info")
    assert codex.session["environmentInfo"] == {
        "shell": {"name": shell.removeprefix("/bin/"), "path": shell},
        "executorVersion": "0.0.0",
        "platformOs": "linux",
        "cwd": "file:///workspace",
        "userHomeDir": "file:///root",
        "tempDir": "file:///tmp",
        "temporaryDirectories": ["file:///tmp"],
        "capabilities": {},
    }


def test_envelopes_that_pass(codex):
    codex.ws.send('{"method": "some/notice", "params": 1}')
    for request in ("", "é" * 256, 2**53 - 1, 1 - 2**53, 7.0):
        message = {"id": request, "method": "environment/status", "jsonrpc": "2.0", "params": None}
        codex.ws.send(json.dumps(message).encode())
        assert codex.result(request) == {"status": "ready"}


def test_a_failed_request_leaves_the_connection_usable(codex):
    for method in ("no/such", "fs/writeBlock", "process/resize", "http/request", "initialized"):
        assert codex.refusal(method)[0] == -32601
    codex.ws.send('{"id": "a", "method": "environment/status", "params": []}')
    assert codex.failure("a") == BAD_PARAMS
    codex.ws.send('{"id": "b", "method": 5}')
    assert codex.failure("b")[0] == -32600
    assert codex.run("echo fine") == "fine\n"


@pytest.mark.parametrize(
    "text",
    ["{", "[]", "{}", '{"id": 1, "method": "m", "params": NaN}']
    + [json.dumps({"id": bad, "method": "m"}) for bad in (None, True, 1.5, 2**53, "x" * 257)],
    ids=lambda text: text[:24],
)
def test_a_bad_envelope_with_no_usable_id_is_1008(codex, text):
    codex.ws.send(text)
    assert codex.failure(None)[0] == -32600
    assert close_code(codex) == 1008


def test_a_message_may_take_12_mib(codex):
    text = '{"id": "big", "method": "environment/status"}'.ljust(12 * MIB)
    codex.ws.send(text)
    codex.result("big")
    with suppress(ConnectionClosed):
        codex.ws.send(text + " ")
    assert close_code(codex) == 1009


def test_a_process_reports_in_order_and_can_be_read_afterwards(codex):
    nulls = dict.fromkeys(["sandbox", "arg0", "envPolicy", "managedNetwork", "pipeStdin"])
    script = r"pwd; printf '\0\377' >&2; cat; exit 3"
    process = codex.start(script, metadata={"a": 1}, enforceManagedNetwork=False, **nulls)
    assert codex.finish(process) == 3
    assert (codex.output(process), codex.output(process, "stderr")) == (b"/tmp\n", b"\0\xff")
    chunks = [
        {key: e[key] for key in ("seq", "stream", "chunk")} for e in codex.events(process)[:2]
    ]
    for _ in range(2):
        assert codex.call("process/read", processId=process, afterSeq=None, waitMs=30_000) == {
            "chunks": chunks,
            "nextSeq": 5,
            "exited": True,
            "exitCode": 3,
            "closed": True,
            "sandboxDenied": False,
            "failure": None,
        }
    first = codex.call("process/read", processId=process, maxBytes=0)
    assert (first["chunks"], first["nextSeq"]) == (chunks[:1], 2)
    rest = codex.call("process/read", processId=process, afterSeq=1, maxBytes=16 * MIB)
    assert (rest["chunks"], rest["nextSeq"]) == (chunks[1:], 3)
    assert codex.call("process/read", processId=process, afterSeq=2, maxBytes=1)["nextSeq"] == 5
    assert codex.call("process/terminate", processId=process) == {"running": False}
    assert codex.call("process/signal", processId=process, signal="interrupt") == {}
    assert codex.refusal("process/start", **codex.start_params(processId=process)) == BAD_PARAMS


def test_argv_meets_no_shell_and_arg0_changes_only_the_name(codex):
    assert codex.run(argv=["echo", "$HOME", "", "*"]) == "$HOME  *\n"
    assert codex.run("echo $0", arg0="ash") == "ash\n"


BAD_STARTS = {
    "processId": [None, "", "x" * 257, 1, "a\0"],
    "argv": [None, [], [""], "ls", ["a", 1], ["a\0"], ["a"] * 1025, ["x" * 65_536]],
    "cwd": [None, "/tmp", "file://host/tmp"],
    "env": [None, [], {"1A": ""}, {"A": 1}, {"A": "x" * 32_766}, {f"V{n}": "" for n in range(129)}],
    "tty": [None, True, 0],
    "pipeStdin": [1, "true"],
    "arg0": [1, "a\0"],
    "sandbox": [{}, {"permissions": {"type": "managed"}}, "disabled"],
    "shellSnapshot": [{}],
    "managedNetwork": [{}],
    "networkProxy": [{}],
    "enforceManagedNetwork": [True],
    "envPolicy": [
        "all",
        {"inherit": "some", "exclude": [], "includeOnly": []},
        {"inherit": "all", "includeOnly": []},
        {"inherit": "all", "exclude": ["a"] * 129, "includeOnly": []},
        {"inherit": "all", "exclude": [], "includeOnly": ["a" * 257]},
        {"inherit": "all", "exclude": [], "includeOnly": [], "set": {"-": ""}},
    ],
}


@pytest.mark.parametrize("key", BAD_STARTS)
def test_bad_start_parameters(codex, key):
    for value in BAD_STARTS[key]:
        assert codex.refusal("process/start", **codex.start_params(**{key: value})) == BAD_PARAMS


def test_start_parameters_at_their_limits(codex):
    argv = ["/bin/sh", "-c", "echo $#"] + ["a"] * 1020
    argv.append("x" * (65_535 - sum(len(word) + 1 for word in argv)))
    disabled = {"permissions": {"type": "disabled"}}
    assert codex.run(argv=argv, processId="é" * 256, sandbox=disabled) == "1020\n"


def test_what_cannot_start_has_its_code_and_is_forgotten(codex):
    for params, error in [
        ({"argv": ["no-such-program"]}, (-32004, "ENOENT")),
        ({"cwd": "file:///no/such"}, (-32004, "ENOENT")),
        ({"argv": ["/etc/passwd"]}, (-32600, "EACCES")),
        ({"cwd": "file:///etc/passwd"}, (-32603, "ENOTDIR")),
    ]:
        assert (
            codex.refusal("process/start", **codex.start_params(processId="a", **params)) == error
        )
    assert codex.run("echo free", processId="a") == "free\n"


def test_the_environment_is_built_step_by_step(codex):
    def environment(env=None, **policy):
        policy = {"exclude": [], "includeOnly": [], **policy} if policy else None
        text = codex.run(argv=["/usr/bin/env"], env=env or {}, envPolicy=policy)
        return dict(line.split("=", 1) for line in text.splitlines())

    core = {"PATH", "SHELL", "HOME", "LANG", "LC_ALL", "LOGNAME", "USER"}
    assert environment({"A": "b", "openai_identity_token_file": "x"}) == {"A": "b"}
    assert environment(inherit="none") == {}
    assert environment(inherit="core").keys() == core
    filtered = environment(inherit="all").keys()
    assert filtered > core | {"HTTPS_PROXY"}
    everything = environment(inherit="all", ignoreDefaultExcludes=True).keys()
    assert everything - filtered == {"My_Api_Key", "A_SECRET", "TOKENS"}
    kept = environment(inherit="core", exclude=["l*", "US?R", "[P]ATH", "HOM"], set={"LANG": "C"})
    assert kept.keys() == {"PATH", "SHELL", "HOME", "LANG"} and kept["LANG"] == "C"
    only = {"inherit": "core", "set": {"A": "1", "B": "2", "KEY": "3"}}
    assert environment({"A": "4", "C": "5"}, includeOnly=["a", "key", "home"], **only) == {
        "HOME": "/root",
        "A": "4",
        "KEY": "3",
        "C": "5",
    }


def test_the_limits_on_variables_apply_to_each_source(codex):
    first, second = ({f"{letter}{n}": "" for n in range(128)} for letter in "AB")
    policy = {"inherit": "none", "exclude": [], "includeOnly": [], "set": first}
    assert len(codex.run(argv=["/usr/bin/env"], env=second, envPolicy=policy).split()) == 256


def test_writes(codex):
    def write(process, name, data=b"x"):
        return codex.call("process/write", processId=process, writeId=name, chunk=encode(data))

    params = codex.start_params("head -c 32770", pipeStdin=True)
    process = params["processId"]
    messages = [
        {"id": "start", "method": "process/start", "params": params},
        {"id": "early", "method": "process/write", "params": {"processId": process}},
    ]
    # In one segment, so that the write is read before the guest can have answered.
    frames = [json.dumps(message).ljust(300).encode() for message in messages]
    codex.ws.socket.sendall(b"".join(b"\x81\xfe\x01\x2c\0\0\0\0" + frame for frame in frames))
    assert codex.result("early") == {"status": "starting"}
    codex.result("start")
    assert write(process, "1", b"a") == write(process, "1", b"a") == {"status": "accepted"}
    for name, chunk in [("1", "Yg=="), ("", ""), ("2", "YQ"), ("2", encode(bytes(32_769)))]:
        assert codex.refusal("process/write", processId=process, writeId=name, chunk=chunk) == (
            BAD_PARAMS
        )
    write(process, "2", bytes(32_768))
    write(process, "3", b"z")
    assert codex.finish(process) == 0
    assert codex.output(process) == b"a" + bytes(32_768) + b"z"
    assert codex.call("process/write", processId=process) == {"status": "stdinClosed"}
    assert codex.call("process/write", processId="other") == {"status": "unknownProcess"}
    assert write(codex.start("sleep 300"), "1") == {"status": "stdinClosed"}
    deaf = codex.start("exec <&-; sleep 300", pipeStdin=True)
    names = map(str, range(10**6))
    wait_until(lambda: write(deaf, next(names))["status"] == "stdinClosed", "the pipe to break")


def test_4096_write_ids_are_remembered(codex):
    process = codex.start("cat >/dev/null", pipeStdin=True)
    for start in range(0, 4097, 241):
        names = range(start, start + 241)
        sent = [
            codex.send("process/write", processId=process, writeId=str(n), chunk="") for n in names
        ]
        assert all(codex.result(request)["status"] == "accepted" for request in sent)
    assert (
        codex.refusal("process/write", processId=process, writeId="1", chunk="YQ==") == BAD_PARAMS
    )
    assert codex.call("process/write", processId=process, writeId="0", chunk="YQ==")


def test_blocked_writes_hold_up_nothing_else(codex):
    process = codex.start("sleep 300", pipeStdin=True)
    chunk = encode(bytes(32_768))
    sent = [
        codex.send("process/write", processId=process, writeId=str(n), chunk=chunk)
        for n in range(400)
    ]
    assert codex.failure(sent.pop())[0] == -32603
    assert codex.call("process/terminate", processId=process) == {"running": True}
    assert codex.finish(process) == 137
    assert all(codex.reply(request) for request in sent)


def test_a_read_waits_only_as_long_as_it_must(codex):
    process = codex.start("read line; echo $line; sleep 300", pipeStdin=True)
    waiting = codex.send("process/read", processId=process, waitMs=30_000)
    idle = codex.call("process/read", processId=process, waitMs=20)
    assert (idle["chunks"], idle["nextSeq"], idle["exitCode"]) == ([], 1, None)
    assert not (idle["exited"] or idle["closed"] or waiting in codex.replies)
    codex.call("process/write", processId=process, writeId="1", chunk=encode(b"hi\n"))
    assert content(codex.result(waiting)) == b"hi\n"
    many = [
        codex.send("process/read", processId=process, afterSeq=1, waitMs=30_000) for _ in range(257)
    ]
    assert codex.failure(many.pop())[0] == -32603
    codex.call("process/signal", processId=process, signal="interrupt")
    assert {codex.result(request)["exitCode"] for request in many} == {130}


def test_bad_parameters_of_the_other_methods(codex):
    process = codex.start()
    for bad in ({"afterSeq": -1}, {"maxBytes": 16 * MIB + 1}, {"waitMs": 30_001}, {"waitMs": 0.5}):
        assert codex.refusal("process/read", processId=process, **bad) == BAD_PARAMS
    assert codex.refusal("process/read", processId="other") == BAD_PARAMS
    assert codex.refusal("process/signal", processId=process, signal="kill") == BAD_PARAMS
    for method in ("read", "write", "signal", "terminate"):
        assert codex.refusal(f"process/{method}", signal="interrupt") == BAD_PARAMS
    assert codex.call("process/signal", processId="other", signal="interrupt") == {}
    assert codex.call("process/terminate", processId="other") == {"running": False}


def test_output_has_no_limit_but_only_its_end_is_retained(codex):
    process = codex.start("head -c 17000000 /dev/zero; printf end")
    assert codex.finish(process) == 0
    assert codex.output(process) == bytes(17_000_000) + b"end"
    read = codex.call("process/read", processId=process)
    assert read["failure"] and MIB - (128 << 10) < len(content(read)) <= MIB
    assert content(read).endswith(b"end")
    before = read["chunks"][0]["seq"] - 1
    assert codex.call("process/read", processId=process, afterSeq=before)["failure"] is None


def test_a_connection_retains_8_mib_and_128_processes(codex):
    large = []
    for _ in range(9):
        large.append(codex.start("head -c 1000000 /dev/zero"))
        codex.finish(large[-1])
    failures = [bool(codex.call("process/read", processId=name)["failure"]) for name in large]
    assert failures == [True] + [False] * 8
    codex.notices.clear()
    for _ in range(120):
        codex.run(argv=["true"])
    assert codex.refusal("process/read", processId=large[0]) == BAD_PARAMS
    assert codex.call("process/read", processId=large[1])["closed"]


def test_processes_share_the_servers_limit_and_end_with_their_connection(server, codex):
    running = [codex.start("sleep 7005 & sleep 7005") for _ in range(16)]
    assert server.health()["activeCommands"] == 16
    waiting = codex.send("process/start", **codex.start_params("sleep 7005"))
    assert codex.call("fs/getMetadata", path="file:///")["isDirectory"]
    assert waiting not in codex.replies
    codex.call("process/terminate", processId=running[0])
    assert codex.result(waiting)["processId"]
    codex.send("process/start", **codex.start_params("sleep 7005"))
    codex.ws.socket.shutdown(socket.SHUT_RDWR)
    server.wait_for_commands(0)
    wait_until(lambda: not server.runs("sleep 7005"), "the processes to die")


def assert_terminal_works(codex):
    process = codex.start("stty size; read line; echo got $line; sleep 300", tty=True)
    codex.expect(process, b"24 80", "pty")
    codex.call("process/write", processId=process, writeId="1", chunk=encode(b"it\r"))
    codex.expect(process, b"got it\r\n", "pty")
    codex.call("process/write", processId=process, writeId="2", chunk=encode(b"\3"))
    assert codex.finish(process) == 130


def test_a_client_may_ask_for_terminals(server):
    with closing(Codex(server, "/codex?pty=1")) as codex:
        assert_terminal_works(codex)


def test_the_flag_for_terminals_the_17th_connection_and_the_end(serve):
    server = serve("--codex-pty")
    with ExitStack() as stack:
        clients = [stack.enter_context(closing(Codex(server))) for _ in range(16)]
        with pytest.raises(InvalidStatus) as refusal:
            Codex(server)
        assert refusal.value.response.status_code == 503
        clients.pop().close()
        wait_until(lambda: server.request("GET", "/codex").status == 400, "a free connection")
        assert_terminal_works(clients[0])
        clients[0].start("sleep 300")
        server.stop()
        assert close_code(clients[0]) == 1001


def test_the_handshake_has_ten_seconds(half_greeted):
    assert close_code(half_greeted) == 1008
