"""Errors have stable codes, and warnings reach whoever caused them, as values."""

import json
import re

import pytest

from manual import text_of
from mcp_client import connect
from sandboxes import Box
from serving import Server


def failure(esq, line, status=1):
    result = esq.run(*line.split(), "--json", check=False)
    error = json.loads(result.stdout)
    assert result.returncode == status and f"esq: {error['error']}" in result.stderr
    return error


def test_the_manual_lists_the_codes_with_their_statuses():
    http = dict(re.findall(r"{ (ERR_\w+), (\d+) }", text_of("sandbox/errors.c")))
    rows = re.findall(r'\[(?!ERR_NONE)(\w+)\] = { "(\w+)", (\w+) }', text_of("util/err.c"))
    declared = re.findall(r"^\t(?!ERR_NONE)(ERR_\w+),", text_of("util/err.h"), re.M)
    assert sorted(declared) == sorted(constant for constant, _, _ in rows)
    assert re.findall(r"^\| `(\w+)` .* (\d) \| (\d+) \|$", text_of("docs/errors.md"), re.M) == [
        (
            name,
            "2" if kind == "ERR_USAGE" else "1",
            "403" if name == "forbidden" else http.get(kind, "500"),
        )
        for _, name, kind in rows
    ]


@pytest.mark.parametrize(
    "line, status, code",
    [
        ("inspect absent", 1, "no_such_sandbox"),
        ("image inspect absent", 1, "no_such_image"),
        ("image gc --days soon", 1, "invalid"),
        ("ls --no-such-option", 2, "usage"),
    ],
)
def test_a_failure_is_printed_as_json(esq, line, status, code):
    error = failure(esq, line, status)
    assert error["code"] == code and error["hint"]
    assert esq.run(*line.split(), check=False).stdout == ""


def test_a_config_that_needs_approval_has_a_code(esq):
    (esq.cwd / ".esq.toml").write_text('allow = "npm"')
    assert failure(esq, "create box", 2)["code"] == "needs_approval"


def test_codes_and_warnings_come_from_an_owner(esq):
    (esq.cwd / "extra").mkdir()
    (esq.cwd / "extra/policy.json").write_text('{"allow": []}')
    options = ("--image", "alpine", "--publish", "0:80", "--proxy-config", "extra/policy.json")
    assert esq.run("create", "box", *options).stderr.count("esq: port 80 of the guest is on") == 1
    box = Box(esq, "box")
    server = Server(esq, {"url": "http://localhost:1", "socket": box.home / "socket"})

    mounted = box.do("mount", "--json", "extra")
    (warning,) = json.loads(mounted.stdout)["warnings"]
    assert "the guest can edit" in warning and mounted.stderr == f"esq: warning: {warning}\n"
    box.do("checkpoint", "one")
    assert failure(esq, "checkpoint box one")["code"] == "name_taken"
    assert failure(esq, "fork box box")["code"] == "name_taken"
    assert failure(esq, "start box --from one")["code"] == "running"
    assert failure(esq, "revert box two")["code"] == "no_such_checkpoint"
    reply = server.control("POST", "/esq/v1/revert", {"tag": "two"})
    assert (reply.status, reply.json()["code"]) == (404, "no_such_checkpoint")

    box.do("unmount", "extra")
    assert "was mounted at the checkpoint" in box.do("revert", "one").stderr
    with connect(esq, "box") as mcp:
        result = mcp.start("revert", tag="two").result()
        assert result.is_error and result.structured_content["code"] == "no_such_checkpoint"
        assert "was mounted at the checkpoint" in mcp.call("revert", tag="one")
    assert warning in box.do("logs").stdout

    box.do("stop", "--force")
    assert failure(esq, "mount --list box")["code"] == "not_running"


def test_a_result_and_its_failure_are_one_object(esq, serve):
    (esq.cwd / "file").write_text("base")
    server = serve("--mount-cow", ".")
    server.sh("echo guest >>file")
    (esq.cwd / "file").write_text("host")
    result = failure(esq, "apply")
    assert result["code"] == "host_changed" and result["conflicts"]
    reply = server.request("GET", "/health", headers={"Origin": "http://other.test"})
    assert (reply.status, reply.json()["code"]) == (403, "forbidden")
