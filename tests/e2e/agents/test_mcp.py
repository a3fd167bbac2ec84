"""esq mcp, with the official SDK's client and, for what that cannot send, plain pipes."""

import base64
import json
import socket
import subprocess
from functools import partial

import pytest

from mcp_client import connect, receive, send, send_command
from support import wait_until

TOOLS = [
    "run_command",
    "read_file",
    "write_file",
    "edit_file",
    "list_directory",
    "diff",
    "checkpoint",
    "revert",
    "list_checkpoints",
    "job_output",
    "job_input",
    "kill_job",
    "list_jobs",
    "describe_sandbox",
]


@pytest.fixture(scope="module")
def server(module_serve):
    return module_serve()


@pytest.fixture(scope="module")
def session(server):
    with connect(server.esq) as session:
        yield session


@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_clients_of_both_eras_reach_the_running_server(server, mode, version):
    server.sh(f"echo {mode} >/tmp/era")
    with connect(server.esq, mode=mode) as session:
        assert session.client.protocol_version == version
        tools = session.portal.call(session.client.list_tools).tools
        assert [tool.name for tool in tools] == TOOLS
        assert tools[0].input_schema["required"] == ["command"]
        assert session.call("read_file", path="/tmp/era") == f"{mode}\n"


def test_run_command(session):
    run = partial(session.call, "run_command")
    assert run(command="echo a; echo b >&2; printf c; cat") == "a\nb\nc\n[exit status 0]"
    assert run(command="wc -c; pwd", stdin="é\0" * 500_000, cwd="../etc") == (
        "1500000\n/etc\n[exit status 0]"
    )
    assert run(command=r"printf '\377'; exit 3", fails=True) == "\ufffd\n[exit status 3]"
    assert run(command="kill -9 $$", fails=True) == "[killed by signal 9]"
    assert "[timed out" in run(command="sleep 1000", timeout_seconds=1, fails=True)
    assert "/missing" in run(command="true", cwd="/missing", fails=True)
    assert "it takes command, cwd" in run(cmd="true", fails=True)


def test_jobs(session):
    def facts(tool, **arguments):
        return session.start(tool, **arguments).result().structured_content

    script = "cat; echo ended; exit 4"
    job = facts("run_command", command=script, stdin="a", background=True, interactive=True)["job"]
    assert session.call("job_output", job=job, wait_seconds=1) == "a\n[still running]"
    session.call("job_input", job=job, text="b")
    session.call("job_input", job=job, text="", end=True)
    ended = facts("job_output", job=job, wait_seconds=100)
    assert (ended["output"], ended["exitCode"], ended["running"]) == ("abended\n", 4, False)
    assert "takes no input" in session.call("job_input", job=job, text="c", fails=True)
    assert facts("kill_job", job="0badf00d")["code"] == "not_found"

    job = facts("run_command", command="exec cat", background=True, terminal=True)["job"]
    assert [each["tty"] for each in facts("list_jobs")["jobs"] if each["running"]] == [True]
    assert session.call("kill_job", job=job) == "[killed by signal 15]"


def test_a_job_need_not_read_its_stdin(session):
    for command in ("true", "exec sleep 1 <&-"):
        said = session.call("run_command", command=command, stdin="x" * 2**21, background=True)
        assert said.startswith("[started in the background as job ")


@pytest.mark.slow
def test_a_job_that_leaves_its_stdin_waiting_holds_the_call_for_a_minute(session):
    arguments = {"command": "exec sleep 999", "stdin": "x" * 2**22, "background": True}
    said = session.call("run_command", fails=True, **arguments)
    assert "did not read all of the input in 60 s" in said
    assert session.call("kill_job", job=said.split()[1]) == "[killed by signal 15]"


def test_batches_in_the_one_version_that_has_them(server):
    def message(method, number=None, **params):
        head = {"jsonrpc": "2.0", "method": method, "params": params}
        return head | {"id": number} if number else head

    def command(number, text):
        return message("tools/call", number, name="run_command", arguments={"command": text})

    def tell(value):
        print(json.dumps(value), file=process.stdin, flush=True)

    def ask(value):
        tell(value)
        return receive(process)

    process = server.esq.start("mcp", stdin=subprocess.PIPE)
    ping = message("ping", 1)
    ask(message("initialize", 1, protocolVersion="2025-06-18"))
    assert "only protocol version 2025-03-26" in ask([ping])["error"]["message"]
    ask(message("initialize", 1, protocolVersion="2025-03-26"))
    tell([message("notifications/initialized")])
    batch = [command(2, "echo a"), ping, 7, command(3, "echo b"), message("initialize", 4)]
    replies = {reply.get("id"): reply for reply in ask([*batch, message("notifications/other")])}
    assert [replies.pop(n)["result"]["content"][0]["text"][0] for n in (2, 3)] == ["a", "b"]
    assert replies.pop(1)["result"] == {}
    assert {n: reply["error"]["code"] for n, reply in replies.items()} == {None: -32600, 4: -32600}
    assert len(ask([ping] * 256)) == 256
    assert [ask([ping] * count)["error"]["code"] for count in (0, 257)] == [-32600] * 2

    tell([command(5, "sleep 1000"), message("ping", 6)])
    assert ask(ping)["id"] == 1
    assert [each["id"] for each in ask(message("notifications/cancelled", requestId=5))] == [6]
    tell([command(7, "sleep 1000")])
    assert process.communicate()[0] == ""
    server.wait_for_commands(0)


def test_parallel_calls_wait_their_turn(session):
    calls = [session.start("run_command", command=f"sleep 0.3; echo {n}") for n in range(40)]
    outputs = [call.result().structured_content["output"] for call in calls]
    assert outputs == [f"{n}\n" for n in range(40)]


def test_long_output_keeps_its_ends(session):
    text = session.call("run_command", command="echo first; yes | head -c 5000000; echo last")
    assert text.startswith("first\ny\n") and text.endswith("y\nlast\n[exit status 0]")
    assert f"\n[{5000011 - 48 * 1024} bytes left out]\n" in text


def test_write_edit_read_and_list(session, server):
    path, content = "new dir/café $x.txt", "one\r\ntwo two\r\n"
    session.call("write_file", path=path, content=content)
    assert server.sh(f"cat '/workspace/{path}'") == content

    edit = partial(session.call, "edit_file", path=path)
    assert "2 times" in edit(old_text="two", new_text="2", fails=True)
    assert "is not in" in edit(old_text="three", new_text="3", fails=True)
    assert session.call("read_file", path=path) == content
    edit(old_text="two", new_text="twotwo", replace_all=True)
    edit(old_text="one", new_text="")
    assert session.call("read_file", path=path) == "\r\ntwotwo twotwo\r\n"

    server.sh("cd 'new dir'; mkdir sub; ln -s sub link; touch 'a\nb'")
    header, odd, *names = session.call("list_directory", path="new dir").splitlines()
    assert (header, odd[0], odd[-1]) == ("/workspace/new dir:", "a", "b")
    assert names == ["café $x.txt", "link@", "sub/"]
    assert "new dir/\n" in session.call("list_directory")
    for tool in ("read_file", "list_directory"):
        assert "/missing" in session.call(tool, path="/missing", fails=True)
    assert "8.0 MiB" in session.call("write_file", path="big", content="x" * 9_000_000, fails=True)


def test_edits_sent_at_once_all_land(session):
    session.call("write_file", path="/tmp/letters", content="abcdef")
    edits = [
        session.start("edit_file", path="/tmp/letters", old_text=letter, new_text=letter.upper())
        for letter in "abcdef"
    ]
    assert not any(edit.result().is_error for edit in edits)
    assert session.call("read_file", path="/tmp/letters") == "ABCDEF"


def test_reading_long_odd_and_binary_files(session, server):
    server.sh(
        r"cd /tmp; seq 20000 >long; tr -d '\n' <long >wide; : >empty; printf 'caf\351' >latin;"
        r"printf 'a\0' >binary; printf '\211PNG\r\n\0' >image"
    )
    read = partial(session.call, "read_file")
    assert read(path="/tmp/long").endswith("\n10043\n|[lines 1 to 10043 of 20000]")
    assert read(path="/tmp/long", start_line=7, line_count=2) == "7\n8\n|[lines 7 to 8 of 20000]"
    assert "ends at line 20000" in read(path="/tmp/long", start_line=20001, fails=True)
    assert read(path="/tmp/wide").endswith("|[line 1 is cut short: it has 88894 bytes]")
    assert read(path="/tmp/empty") == "[the file is empty]"
    assert read(path="/tmp/latin").startswith("caf\ufffd|[bytes that are not UTF-8")
    assert "binary" in read(path="/tmp/binary", fails=True)
    (image,) = session.start("read_file", path="/tmp/image").result().content
    assert (image.mime_type, base64.b64decode(image.data)) == ("image/png", b"\x89PNG\r\n\0")


def test_a_revert_brings_back_files_and_a_background_command(session, server):
    session.call("write_file", path="/root/state", content="before")
    session.call("run_command", command="exec sleep 4242", background=True)
    session.call("checkpoint", tag="safe")
    assert "safe" in session.call("checkpoint", tag="safe", fails=True)
    session.call("run_command", command="rm /root/state; kill $(pidof sleep)")
    in_flight = session.start("run_command", command="sleep 1000")
    server.wait_for_commands(1)

    assert "unsafe" in session.call("revert", tag="unsafe", fails=True)
    session.call("revert", tag="safe")
    assert in_flight.result().is_error and "revert" in in_flight.result().content[0].text
    assert session.call("read_file", path="/root/state") == "before"
    assert server.runs("sleep 4242")
    listing = json.loads(session.call("list_checkpoints"))
    assert [checkpoint["tag"] for checkpoint in listing["checkpoints"]] == ["safe"]
    assert listing["current"] == "safe"


def test_a_cancelled_call_is_killed_and_not_answered(server):
    process = server.esq.start("mcp", stdin=subprocess.PIPE)
    send_command(process, "slow", "sleep 1000")
    send_command(process, 2, "sleep 1001")
    server.wait_for_commands(2)
    send(process, None, "notifications/cancelled", requestId="slow")
    server.wait_for_commands(1)
    send_command(process, 3, "true")
    assert receive(process)["id"] == 3

    assert process.communicate() == ("", "")
    assert process.returncode == 0
    server.wait_for_commands(0)


def test_an_oversized_line_is_refused_and_the_next_is_served(server):
    ping = '{"jsonrpc":"2.0","id":1,"method":"ping"}'
    lines = server.esq.run("mcp", input="x" * 17_000_000 + f"\n\r\n{ping}").stdout.splitlines()
    assert [json.loads(line).get("error", {}).get("code") for line in lines] == [-32600, None]


def test_with_no_server_it_has_a_vm_of_its_own_until_the_client_leaves(esq):
    options = ("--image", "alpine", "--mount-rw", "project=.", "--allow", "allowed.test")
    with connect(esq, *options) as session:
        reach = session.start("describe_sandbox").result().structured_content
        assert reach["mounts"] == [
            {"guestPath": "/mnt/project", "hostPath": str(esq.cwd), "mode": "rw"}
        ]
        assert "https://allowed.test" in json.dumps(reach["allow"]) and not reach["fullNetwork"]
        assert json.loads(session.client.instructions.partition("At the start: ")[2]) == reach
        failure = session.call("run_command", command="wget -q http://other.test/a", fails=True)
        assert "refused GET http://other.test" in failure and "--allow" in failure
        assert "other.test" not in session.call("run_command", command="false", fails=True)

        session.call("write_file", path="made.txt", content="in the guest")
        assert (esq.cwd / "made.txt").read_text() == "in the guest"
        session.call("checkpoint", tag="made")
        session.call("revert", tag="made")
        assert session.call("read_file", path="made.txt") == "in the guest"
        assert "no sandbox is running" in esq.run("stop", check=False).stderr
    wait_until(lambda: not list(esq.state.glob("esq/servers/*")), "the VM to be discarded")


def test_it_answers_while_the_vm_starts_and_tells_why_that_failed(esq, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as index:
        address = f"http://127.0.0.1:{index.getsockname()[1]}/"
        options = ("--image", "alpine", "--cache-dir", tmp_path, "--index-url", address)
        process = esq.start("mcp", *options, stdin=subprocess.PIPE, env={"ESQ_WHEEL_DIR": None})
        send_command(process, 1, "true")
        send(process, 2, "tools/list")
        assert receive(process)["id"] == 2
    result = receive(process)["result"]
    assert result["isError"] and address in result["content"][0]["text"]
    assert process.wait() == 1
    assert address in process.stderr.read()


@pytest.mark.parametrize(("image", "listed"), [("alpine-desktop", True), ("alpine", False)])
def test_a_desktop_image_brings_its_tools(esq, tmp_path, image, listed):
    with socket.create_server(("127.0.0.1", 0)) as index:
        address = f"http://127.0.0.1:{index.getsockname()[1]}/"
        indexes = ("--index-url", address, "--quicksand-index", address)
        options = ("--image", image, "--cache-dir", tmp_path, *indexes)
        process = esq.start("mcp", *options, stdin=subprocess.PIPE, env={"ESQ_WHEEL_DIR": None})
        send(process, 1, "tools/list")
        names = [tool["name"] for tool in receive(process)["result"]["tools"]]
        process.stdin.close()
        assert process.wait() == 0
    assert ("desktop_click" in names) == listed
