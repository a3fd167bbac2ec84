"""What the gateway serves beyond E2B's API, and its metrics and logs."""

import asyncio
import base64
import json
import os
import re
import signal
from contextlib import closing
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from pathlib import Path

import jsonschema
import pytest
from e2b import AsyncSandbox
from e2b.api.client.models import SandboxesWithMetrics, SandboxLogs, SandboxLogsV2Response
from prometheus_client.parser import text_string_to_metric_families
from websockets.sync.client import connect as open_websocket

from gateway import OLD_SDK, read_exports
from guest_site import await_file, connect, run_in, visit
from support import REPOSITORY, wait_until

OPENAPI = json.loads((REPOSITORY / "docs/gateway-openapi.json").read_text())
BASE = "/esq/v1/sandboxes/{id}"
OPERATIONS = [
    (method.upper(), path.removeprefix(BASE))
    for path, item in OPENAPI["paths"].items()
    for method in item.keys() - {"parameters"}
]


@pytest.fixture(scope="module")
def box(gateway):
    return gateway.create(timeout=3000)


def conform(value, described):
    schema = described["content"]["application/json"]["schema"]
    jsonschema.validate(value, {**schema, "components": OPENAPI["components"]})


def call(gateway, box, method, route, body=None, status=200, query="", headers=None, tag="one"):
    """Holds the request and the reply to the OpenAPI file."""
    operation = OPENAPI["paths"][BASE + route][method.lower()]
    path = (BASE + route).format(id=box.sandbox_id, tag=tag)
    got, reply = gateway.call(method, path + query, body, headers)
    assert got == status, reply
    if status == 200 and body:
        conform(body, operation["requestBody"])
    refusal = OPENAPI["components"]["responses"]["Refusal"]
    conform(reply, operation["responses"]["200"] if status == 200 else refusal)
    assert str(gateway.esq.state) not in json.dumps(reply)
    return reply


def websocket(gateway, box, route):
    url = f"ws://localhost{BASE.format(id=box.sandbox_id)}{route}"
    headers = {"Authorization": f"Bearer {gateway.key}"}
    return open_websocket(url, sock=connect(gateway), additional_headers=headers)


def scrape(gateway, key):
    reply = visit(gateway, "localhost", path="/metrics", headers={"Authorization": f"Bearer {key}"})
    return {
        (sample.name, sample.labels.get("sandbox") or sample.labels["state"]): sample.value
        for family in text_string_to_metric_families(reply.read().decode())
        for sample in family.samples
    }


def test_the_openapi_file_has_every_route():
    rows = re.findall(
        r'\{ ESQ "(\S+)", "(\w+)"', (REPOSITORY / "serve/gateway/routes.c").read_text()
    )
    assert {(method, path.replace("{}", "{tag}")) for path, method in rows} == set(OPERATIONS)


def test_only_the_sandboxes_key_is_served_and_only_with_those_routes(gateway, box):
    exports = read_exports(gateway.esq.run("gateway", "key", "add", "other").stdout)
    other = {"X-API-Key": exports["E2B_API_KEY"]}
    for method, route in OPERATIONS:
        body = {"tag": "one"} if method == "POST" else None
        call(gateway, box, method, route, body, 401, headers={})
        call(gateway, box, method, route, body, 404, headers=other)
    for path in ("/sandboxes/{}/metrics", "/v2/sandboxes/{}/logs", "/page/sandboxes/{}/terminal"):
        assert gateway.call("GET", path.format(box.sandbox_id), headers=other)[0] == 404
    assert set(scrape(gateway, other["X-API-Key"]).values()) == {0}
    assert gateway.call("GET", "/metrics", headers={})[0] == 401
    for route in ("/esq/v1/status", "/proxy/api", "/exec/../esq/v1/status", "/network"):
        assert gateway.call("GET", BASE.format(id=box.sandbox_id) + route)[0] == 501
    call(gateway, box, "DELETE", "/checkpoints/{tag}", status=400, tag="..%2Fport%20HTTP")


def test_the_external_sandbox_routes(gateway, box):
    assert call(gateway, box, "GET", "/health")["image"] == gateway.template
    call(gateway, box, "GET", "/mounts")
    command = {"command": "cat; exit 3", "stdin": "é"}
    result = call(gateway, box, "POST", "/exec", command)
    assert (result["stdout"], result["exitCode"]) == ("é", 3)
    assert "bogus" in call(gateway, box, "POST", "/exec", {"bogus": 1}, 400)["error"]
    with websocket(gateway, box, "/exec/ws") as socket:
        socket.send(json.dumps({"type": "start", "command": "echo hi", "stdin": False}))
        started, output, end = map(json.loads, socket)
    assert (started["type"], base64.b64decode(output["data"])) == ("started", b"hi\n")
    assert end["exitCode"] == 0
    with websocket(gateway, box, "/codex") as socket:
        socket.send(json.dumps({"id": 1, "method": "initialize", "params": {"clientName": "t"}}))
        assert json.loads(socket.recv())["result"]["sessionId"]


def test_metrics(gateway, box):
    info, sample = box.get_info(), box.get_metrics()[-1]
    assert sample.cpu_count == info.cpu_count and 0 <= sample.cpu_used_pct <= 100
    assert 0 < sample.mem_used < sample.mem_total <= info.memory_mb << 20 < 2 * sample.mem_total
    assert 0 < sample.disk_used < sample.disk_total and sample.mem_cache > 0
    assert abs(sample.timestamp - datetime.now(UTC)) < timedelta(minutes=1)
    assert sample in box.get_metrics(start=sample.timestamp, end=sample.timestamp)
    assert box.get_metrics(end=sample.timestamp - timedelta(hours=1)) == []
    _, latest = gateway.call("GET", f"/sandboxes/metrics?sandbox_ids=x,{box.sandbox_id}")
    assert list(SandboxesWithMetrics.from_dict(latest).sandboxes) == [box.sandbox_id]
    figures = scrape(gateway, gateway.key)
    assert figures["esq_sandboxes", "running"] == figures["esq_sandbox_up", box.sandbox_id] == 1
    assert figures["esq_sandbox_memory_size_bytes", box.sandbox_id] == sample.mem_total
    assert figures["esq_sandbox_cpu_seconds_total", box.sandbox_id] > 0


def logs(gateway, box, query=""):
    _, reply = gateway.call("GET", f"/v2/sandboxes/{box.sandbox_id}/logs?{query}")
    return [entry.message for entry in SandboxLogsV2Response.from_dict(reply).logs]


def test_logs(gateway, box):
    run_in(gateway, box.sandbox_id, "printf 'mark %s\\n' 1 2 3 >/dev/console")
    marks = [f"console: mark {number}" for number in (1, 2, 3)]
    wait_until(lambda: logs(gateway, box, "search=mark") == marks, "the console's lines")
    assert logs(gateway, box, "search=mark&direction=backward&limit=2") == marks[:0:-1]
    assert logs(gateway, box, "level=info") == ["started"]
    assert logs(gateway, box, "cursor=1&direction=backward") == []
    _, older = gateway.call("GET", f"/sandboxes/{box.sandbox_id}/logs?start=1")
    assert [each.line for each in SandboxLogs.from_dict(older).logs] == logs(gateway, box)
    for query in ("limit=1001", "level=loud", "direction=up", "cursor=-1"):
        assert gateway.call("GET", f"/v2/sandboxes/{box.sandbox_id}/logs?{query}")[0] == 400


def test_only_the_end_of_a_long_log_is_read(gateway, box):
    with open(gateway.esq.state / "esq/sandboxes" / box.sandbox_id / "log", "a") as log:
        log.write("x" * (2 << 20) + "\n2026-01-02T03:04:05Z console: last\n")
    assert logs(gateway, box) == ["console: last"]


@pytest.mark.slow
def test_metrics_follow_the_guest_in_every_sdk(gateway, box):
    before = box.get_metrics()[-1]
    fill = "head -c 64M /dev/zero | tee /dev/shm/a >/var/a; sync; "
    pid = run_in(gateway, box.sandbox_id, fill + "setsid yes >/dev/null 2>&1 & echo $!")
    wait_until(lambda: box.get_metrics()[-1].cpu_used_pct > 80 / before.cpu_count, "a busy CPU")
    after = asyncio.run(AsyncSandbox.get_metrics(box.sandbox_id))[-1]
    run_in(gateway, box.sandbox_id, f"kill {pid}")
    assert min(after.mem_used - before.mem_used, after.disk_used - before.disk_used) > 40 << 20
    old = f"import e2b; print(e2b.Sandbox.get_metrics('{box.sandbox_id}')[-1].mem_total)"
    js = f"""import {{ Sandbox }} from "e2b";
        console.log(String((await Sandbox.getMetrics("{box.sandbox_id}")).at(-1).memTotal));"""
    assert int(gateway.run_python(old, OLD_SDK)) == int(gateway.run_js(js)) == after.mem_total


@pytest.mark.slow
def test_a_command_ends_with_its_client(gateway, box):
    with closing(HTTPConnection("127.0.0.1", gateway.port)) as connection:
        body = {"command": "echo $$ >/tmp/pid; exec sleep 999", "timeoutMs": 300000}
        headers = {"X-API-Key": gateway.key, "Content-Type": "application/json"}
        path = BASE.format(id=box.sandbox_id) + "/exec"
        connection.request("POST", path, json.dumps(body), headers)
        await_file(gateway, box.sandbox_id, "/tmp/pid")
    run_in(gateway, box.sandbox_id, "while kill -0 $(cat /tmp/pid); do sleep 0.1; done")


@pytest.mark.slow
def test_the_network_log_and_what_a_paused_sandbox_shows(gateway):
    box = gateway.create(allow_internet_access=False, timeout=3000)
    run_in(gateway, box.sandbox_id, "curl -s http://origin.test/a; true")
    [event] = call(gateway, box, "GET", "/network/log")["events"]
    assert (event["origin"], event["decision"]) == ("http://origin.test", "denied")
    assert call(gateway, box, "GET", "/network/log", query=f"?after={event['id']}")["events"] == []

    box.pause()
    assert call(gateway, box, "GET", "/health", status=409)["code"] == "not_running"
    assert box.get_metrics() == []
    assert scrape(gateway, gateway.key)["esq_sandboxes", "paused"] == 1
    box.kill()


@pytest.mark.slow
def test_a_checkpoint_outlasts_a_pause(gateway):
    box = gateway.create(timeout=3000)
    run_in(gateway, box.sandbox_id, "echo old >/dev/shm/state")
    assert call(gateway, box, "POST", "/checkpoints", {"tag": "one"})["parent"] is None
    run_in(gateway, box.sandbox_id, "echo new >/dev/shm/state")
    box.pause()
    box.connect()
    call(gateway, box, "POST", "/revert", {"tag": "one"})
    assert run_in(gateway, box.sandbox_id, "cat /dev/shm/state") == "old\n"
    assert "reverted to the checkpoint 'one'" in logs(gateway, box)
    assert call(gateway, box, "POST", "/revert", {"tag": "no"}, 404)["code"] == "no_such_checkpoint"
    call(gateway, box, "POST", "/checkpoints", {"tag": "gateway-fork"}, 400)
    assert call(gateway, box, "GET", "/checkpoints")["current"] == "one"
    assert call(gateway, box, "DELETE", "/checkpoints/{tag}")["checkpoints"] == []
    box.kill()


@pytest.mark.slow
def test_the_17th_checkpoint_of_a_caller_is_refused(gateway, box):
    for number in range(16):
        call(gateway, box, "POST", "/checkpoints", {"tag": f"t{number}"})
    assert "16" in call(gateway, box, "POST", "/checkpoints", {"tag": "more"}, 409)["error"]


@pytest.mark.slow
def test_a_hung_and_then_lost_guest_shows_nothing_of_the_host(gateway):
    box = gateway.create()
    owner = json.loads(gateway.esq.run("inspect", "--json", box.sandbox_id).stdout)["pid"]
    children = Path(f"/proc/{owner}/task").glob("*/children")
    [qemu] = [int(pid) for each in children for pid in each.read_text().split()]
    with websocket(gateway, box, "/exec/ws") as socket:
        socket.send(json.dumps({"type": "start", "command": "echo a >/dev/console; sleep 999"}))
        wait_until(lambda: "console: a" in logs(gateway, box), "the command")
        os.kill(qemu, signal.SIGSTOP)
        assert scrape(gateway, gateway.key)["esq_sandbox_up", box.sandbox_id] == 0
        os.kill(qemu, signal.SIGKILL)
        last = next(each for each in map(json.loads, socket) if each["type"] == "error")
    assert last["code"] == "guest_lost" and "detail" not in last
    wait_until(lambda: logs(gateway, box, "level=error"), "the failure in the log")
    assert not [line for line in logs(gateway, box, "level=info") if re.search(r"[/\d]", line)]
    box.kill()
