"""The gateway on a real cluster, with real VMs in pods on two nodes."""

import hashlib
import http.client
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from e2b import Sandbox, SandboxException, Template, wait_for_port

import cluster
from cluster import kubectl
from gateway import read_exports
from simulated_pods import SimulatedPods
from support import wait_until
from templates import build

pytestmark = pytest.mark.skipif(not cluster.FOLDER, reason="it needs `make test-cluster`")

COUNT = "n=0; while :; do echo $$ $((n += 1)) >/dev/shm/new; mv /dev/shm/new /dev/shm/count; "
COUNT += "sleep 0.2; done"
LONG = {"timeout": 3000, "request_timeout": 600}


@pytest.fixture(scope="module")
def deployment(gateway):
    return gateway.deployment


@pytest.fixture
def box(gateway):
    """One in which a process counts."""
    sandbox = gateway.create(**LONG)
    sandbox.commands.run(COUNT, background=True, timeout=0).disconnect()
    wait_until(lambda: sandbox.files.exists("/dev/shm/count"), "the counter")
    yield sandbox
    sandbox.kill()


def count_of(box):
    return tuple(map(int, box.files.read("/dev/shm/count", request_timeout=600).split()))


def assert_counts_on(box, before):
    pid, count = count_of(box)
    assert pid == before[0] and count >= before[1]
    wait_until(lambda: count_of(box)[1] > count, "the counter to go on")


def node_of(deployment, box):
    return deployment.pod_of(box.sandbox_id)["spec"]["nodeName"]


def state_of(deployment, box):
    return (deployment.record(box.sandbox_id) or {}).get("place", {}).get("state")


def has_gone(deployment, pod):
    return deployment.api("GET", f"pods/{pod['metadata']['name']}").get("code") == 404


def ask(address, port, method, path, body=None, key=""):
    """One gateway or pod, and not the Service."""
    with closing(http.client.HTTPConnection(address, port, timeout=600)) as connection:
        headers = {"X-API-Key": key, "Content-Type": "application/json"}
        connection.request(method, path, None if body is None else json.dumps(body), headers)
        reply = connection.getresponse()
        return reply.status, json.loads(reply.read() or "null")


@contextmanager
def cordoned(deployment, *nodes):
    """No new pod, and no ready one, is on those nodes."""
    kubectl("cordon", *nodes)
    try:
        for pod in deployment.pods("ready"):
            if pod["spec"].get("nodeName") in nodes:
                deployment.api("DELETE", f"pods/{pod['metadata']['name']}")
        yield
    finally:
        kubectl("uncordon", *nodes)


@pytest.mark.follows("docs/kubernetes.md", "esq gateway manifests")
def test_the_guide(reader):
    """It comes first, since the other tests' gateways take its namespace and its port."""

    def forward():
        key = read_exports(reader.esq.run("gateway", "forward").stdout)["E2B_API_KEY"]
        wait_until(lambda: ask("127.0.0.1", 8690, "GET", "/sandboxes", key=key)[0] == 200, "it")
        return (reader.esq.state / "esq/gateway/forward/running.json").read_text()

    reader.stand_in("python", f'exec {sys.executable} "$@"')
    reader.esq.env |= cluster.store().env | {"IMAGE": cluster.image(), "STORE": "s3://esq/guide"}
    try:
        assert "GNU/Linux" in reader.follow()["python"]
        first = forward()
        assert forward() == first
        kubectl("-n", "esq", "rollout", "restart", "deploy/esq-gateway")
        kubectl("-n", "esq", "rollout", "status", "deploy/esq-gateway")
        gateways = ("-n", "esq", "get", "pods", "-l", f"{cluster.COMPONENT}=gateway", "-o", "name")
        wait_until(lambda: len(kubectl(*gateways).stdout.split()) == 2, "the old gateways' end")
        assert forward() != first
    finally:
        reader.esq.run("gateway", "forward", "--stop", check=False)


def test_a_sandbox_is_a_restricted_pod_that_was_ready(gateway, deployment):
    deployment.await_ready_pods()
    ready = [pod["metadata"]["name"] for pod in deployment.pods("ready")]
    with gateway.create(**LONG) as box:
        assert box.commands.run("hostname").stdout == f"{box.sandbox_id}\n"
        pod = deployment.pod_of(box.sandbox_id)
        assert pod["metadata"]["name"] in ready
        assert "started" in str(gateway.call("GET", f"/v2/sandboxes/{box.sandbox_id}/logs")[1])
        resources = pod["spec"]["containers"][0]["resources"]
        assert (resources["requests"]["memory"], resources["limits"]["cpu"]) == ("768Mi", "3")
        look = "id -u; ls /dev/kvm /var/run/secrets; env | cut -d= -f1"
        inside = deployment.esq(pod, "sh", "-c", look).stdout.split()
        assert inside[0] == "65532" and not [
            word for word in inside if "/" in word or "AWS" in word
        ]
        assert ask(pod["status"]["podIP"], 8691, "POST", "/guess/log")[0] == 403
        assert ask(deployment.addresses[0], 8692, "GET", "/guess/manifests/a")[0] == 403
    wait_until(lambda: has_gone(deployment, pod), "the pod's end")
    assert not deployment.record(box.sandbox_id)
    deployment.await_ready_pods()


def test_the_gateways_role_ends_at_its_namespace(deployment):
    def may(*words):
        account = "system:serviceaccount:esq:esq-gateway"
        return kubectl("auth", "can-i", "--as", account, *words, check=False).returncode == 0

    assert may("-n", "esq", "create", "pods")
    assert not may("-n", "default", "get", "secrets") and not may("list", "nodes")
    assert not may("-n", "esq", "create", "pods", "--subresource", "exec")


def test_a_paused_process_goes_on_counting_on_another_node(deployment, box):
    pod, first, before = deployment.pod_of(box.sandbox_id), node_of(deployment, box), count_of(box)
    assert box.pause(request_timeout=600)
    wait_until(lambda: has_gone(deployment, pod), "the pod's end")
    with cordoned(deployment, first):
        box.connect(**LONG)
    assert node_of(deployment, box) != first
    assert_counts_on(box, before)


def test_racing_resumes_start_one_copy(gateway, deployment, box):
    before = count_of(box)
    box.pause(request_timeout=600)
    route = f"/sandboxes/{box.sandbox_id}/connect"
    with ThreadPoolExecutor() as pool:
        replies = pool.map(
            lambda address: ask(address, 8690, "POST", route, {"timeout": 900}, gateway.key)[0],
            deployment.addresses * 2,
        )
        assert sorted(replies) == [200, 200, 200, 201]
    assert_counts_on(box, before)
    wait_until(lambda: len(deployment.pods("sandbox")) == 1, "the loser's pod to go")


@pytest.mark.parametrize("action", ["pause", "connect"])
def test_another_gateway_finishes_what_a_killed_one_began(gateway, deployment, box, action):
    before, doomed = count_of(box), deployment.gateways()[0]
    if action == "connect":
        box.pause(request_timeout=600)
    route, body = f"/sandboxes/{box.sandbox_id}/{action}", {}
    with ThreadPoolExecutor() as pool:
        cut = pool.submit(ask, doomed["status"]["podIP"], 8690, "POST", route, body, gateway.key)
        wait_until(lambda: state_of(deployment, box) in ("pausing", "resuming"), "the work")
        deployment.kill(doomed)
        assert cut.exception()
    done = "paused" if action == "pause" else "running"
    wait_until(lambda: state_of(deployment, box) == done, "the other gateway", 300)
    box.connect(**LONG)
    assert_counts_on(box, before)
    deployment.await_gateways()


def test_killing_a_gateway_mid_run_loses_no_sandbox(gateway, deployment, box):
    before, doomed = count_of(box), deployment.gateways()[0]
    with gateway.create(**LONG) as other:
        cat = other.commands.run("cat", background=True, stdin=True, timeout=0)
        deployment.kill(doomed)
        assert_counts_on(box, before)
        other = Sandbox.connect(other.sandbox_id)
        again = other.commands.connect(cat.pid)
        cat.disconnect()
        again.send_stdin("still here")
        again.close_stdin()
        assert again.wait().stdout == "still here"
    deployment.await_gateways()


def test_a_deleted_pod_is_a_lost_sandbox_and_no_older_state_returns(gateway, deployment, box):
    box.pause(request_timeout=600)
    box.connect(**LONG)
    pod = deployment.pod_of(box.sandbox_id)
    deployment.kubectl("delete", "pod", pod["metadata"]["name"], "--timeout", "120s")
    status, reply = gateway.call("POST", f"/sandboxes/{box.sandbox_id}/connect", {})
    assert status == 404 and "was lost, since its pod was deleted" in reply["message"]
    with pytest.raises(SandboxException, match="was lost"):
        box.commands.run("true")
    assert not box.is_running() and gateway.call("GET", "/v2/sandboxes") == (200, [])


def test_a_guest_that_powers_off_is_lost(gateway, deployment, box):
    box.commands.run("sleep 1; echo o >/proc/sysrq-trigger", background=True).disconnect()
    wait_until(lambda: state_of(deployment, box) == "lost", "the loss")
    assert "its pod has ended" in gateway.call("GET", f"/sandboxes/{box.sandbox_id}")[1]["message"]


def test_a_node_that_vanishes_loses_its_sandboxes(gateway, deployment, box):
    node = node_of(deployment, box)
    subprocess.run(["ip", "link", "set", node, "down"], check=True)
    try:
        wait_until(lambda: state_of(deployment, box) == "lost", "the loss", 400)
    finally:
        subprocess.run(["ip", "link", "set", node, "up"], check=True)
        kubectl("wait", "--for", "condition=Ready", "--timeout", "120s", f"node/{node}")
        deployment.await_gateways()
    message = gateway.call("GET", f"/sandboxes/{box.sandbox_id}")[1]["message"]
    assert "its node does not answer" in message
    wait_until(lambda: not deployment.pods("sandbox"), "its pod's end")


def test_a_drain_pauses_it_and_the_next_use_brings_it_back(deployment, box):
    first, before = node_of(deployment, box), count_of(box)
    try:
        kubectl("drain", first, "--delete-emptydir-data", "--timeout", "500s")
        deployment.await_gateways()
        assert box.get_info().state == "running" and state_of(deployment, box) == "paused"
        box.set_timeout(2000)
        end = box.get_info().end_at
        assert box.connect(timeout=30).get_info().end_at == end
        assert state_of(deployment, box) == "paused"
        assert_counts_on(box, before)
    finally:
        kubectl("uncordon", first)
    assert node_of(deployment, box) != first
    assert 0 <= (box.get_info().end_at - end).total_seconds() < 300


def test_a_pause_that_cannot_reach_the_store_leaves_it_running(deployment, box):
    before = count_of(box)
    rule = ["prohibit", "iif", "cluster", "to", cluster.API, "dport", str(cluster.store().port)]
    with unreachable(rule), pytest.raises(SandboxException, match="cannot pause"):
        box.pause(request_timeout=600)
    assert_counts_on(box, before)


@contextmanager
def unreachable(rule):
    """Routing rules come after that for local addresses, unless it is moved."""
    for words in (["add", "pref", "2", "lookup", "local"], ["add", "pref", "1", *rule]):
        subprocess.run(["ip", "rule", *words], check=True)
    subprocess.run(["ip", "rule", "del", "pref", "0"], check=True)
    try:
        yield
    finally:
        subprocess.run(["ip", "rule", "add", "pref", "0", "lookup", "local"], check=True)
        for number in "12":
            subprocess.run(["ip", "rule", "del", "pref", number], check=True)


def test_a_full_cluster_and_a_full_quota_refuse_at_once(gateway, deployment):
    def refusal():
        asked = {"templateID": gateway.template, "cpuCount": 1}
        status, reply = gateway.call("POST", "/sandboxes", asked)
        assert status == 429 and "maximum number of concurrent" in reply["message"]
        return reply["message"]

    with cordoned(deployment, "node1", "node2"):
        assert "no node has room" in refusal()
    deployment.kubectl("create", "quota", "few", "--hard", "pods=1")
    try:
        wait_until(lambda: deployment.api("GET", "resourcequotas/few")["status"], "the quota")
        assert "exceeded quota: few" in refusal()
    finally:
        deployment.kubectl("delete", "quota", "few")
    wait_until(lambda: not deployment.pods("sandbox"), "the refused pod to go")


def test_sandboxes_are_served_while_the_api_server_restarts(gateway, deployment, box):
    before = count_of(box)
    os.kill(int((cluster.FOLDER / "api.pid").read_text()), signal.SIGKILL)
    assert_counts_on(box, before)
    wait_until(lambda: not kubectl("get", "--raw", "/readyz", check=False).returncode, "the server")
    key = read_exports(gateway.esq.run("gateway", "key", "add", "later").stdout)["E2B_API_KEY"]
    for address in deployment.addresses:
        wait_until(lambda at=address: ask(at, 8690, "GET", "/sandboxes", key=key)[0] == 200, "it")
    box.set_timeout(0)
    wait_until(lambda: not deployment.record(box.sandbox_id), "the timeout")


def test_a_template_is_built_in_a_pod_and_starts_from_the_store(gateway, deployment):
    data = os.urandom(9 << 20)
    (gateway.esq.cwd / "data").write_bytes(data)
    site = (
        Template(gateway.esq.cwd)
        .from_base_image()
        .copy("data", "/data")
        .set_start_cmd("echo $$ >pid; exec python3 -m http.server 8000", wait_for_port(8000))
    )
    assert "the template is ready" in build(site, "site")
    with Sandbox.create("site", **LONG) as box:
        look = "sha256sum </data; kill -0 $(curl -s --noproxy '*' localhost:8000/pid)"
        assert box.commands.run(look).stdout.split()[0] == hashlib.sha256(data).hexdigest()
    assert Template.delete("site")
    wait_until(lambda: not deployment.pods("build"), "the build's pod to go")
    with pytest.raises(SandboxException, match="not in this gateway's image"):
        Sandbox.create("code-interpreter-v1")


def test_orphaned_pods_and_parts_are_collected(gateway, deployment, box):
    def stored(folder):
        return {key for key in deployment.stored() if f"/{folder}/" in key}

    before = count_of(box)
    with gateway.create(**LONG) as other:
        other.pause(request_timeout=600)
        label = deployment.record(other.sandbox_id)["place"]["export"]
        [manifest] = [key for key in stored("manifests") if key.endswith(label)]
        orphan = manifest.replace(label, "1x0")
        deployment.s3("PUT", orphan, deployment.s3("GET", manifest))
    box.pause(request_timeout=600)
    parts = stored("parts")
    assert manifest not in stored("manifests")

    forgotten = gateway.create(**LONG)
    pod = deployment.pod_of(forgotten.sandbox_id)
    deployment.api("DELETE", f"secrets/esq.sandboxes.{forgotten.sandbox_id}")
    past = {"metadata": {"annotations": {"esq-deadline": str(int(time.time() * 1000))}}}
    deployment.api("PATCH", f"pods/{pod['metadata']['name']}", past)
    wait_until(lambda: has_gone(deployment, pod), "the orphaned pod's end")

    gateway.kill()  # The next collects at once.
    gateway.start()
    wait_until(lambda: orphan not in stored("manifests"), "the orphaned export's end")
    wait_until(lambda: stored("parts") < parts and not stored("collecting"), "its parts' end")
    box.connect(**LONG)
    assert_counts_on(box, before)


def create_at(deployment, key, number):
    asked = {"templateID": cluster.TEMPLATE, "timeout": 3000}
    status, reply = ask(deployment.addresses[number % 2], 8690, "POST", "/sandboxes", asked, key)
    assert status == 201, reply
    return reply["sandboxID"]


@pytest.mark.timeout(1800)
def test_200_racing_creates_of_real_vms_share_no_pod(gateway, deployment):
    """From 12 clients, since the nodes have no room for all at once."""

    def use(number):
        with Sandbox.connect(create_at(deployment, gateway.key, number)) as box:
            name = box.commands.run("cat /proc/sys/kernel/hostname", shell=["/bin/sh", "-c"])
            assert name.stdout == f"{box.sandbox_id}\n"
            return deployment.record(box.sandbox_id)["place"]["pod"]

    with ThreadPoolExecutor(12) as pool:
        assert len(set(pool.map(use, range(200)))) == 200


def test_200_creates_at_once_share_no_simulated_pod():
    with closing(SimulatedPods(ready=150)) as simulated:
        simulated.await_ready_pods(150)
        ready = {pod["status"]["podIP"] for pod in simulated.pods("ready")}
        exports = simulated.esq(simulated.gateways()[0], "esq", "gateway", "key", "add").stdout
        key = read_exports(exports)["E2B_API_KEY"]
        with ThreadPoolExecutor(200) as pool:
            ids = list(pool.map(lambda number: create_at(simulated, key, number), range(200)))
        assert sorted(simulated.started.values()) == sorted([each] for each in ids)
        assert len(ready & set(simulated.started)) > 100
