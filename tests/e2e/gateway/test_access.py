"""What the gateway refuses: strangers, other keys, what esq lacks, and more than its limits."""

import json
import re
from contextlib import closing
from pathlib import Path

import pytest
from e2b import RateLimitException, Sandbox, SandboxException

from gateway import Gateway, read_exports
from origins import Origin

NO_KEY = {}


@pytest.fixture(scope="module")
def box(gateway):
    return gateway.create(timeout=3600)


def test_a_key_sees_only_its_own_sandboxes(gateway, box):
    key = read_exports(gateway.esq.run("gateway", "key", "add", "other").stdout)["E2B_API_KEY"]
    other, own = {"X-API-Key": key}, f"/sandboxes/{box.sandbox_id}"
    assert gateway.esq.run("gateway", "key", "ls").stdout == "default\nother\n"
    assert gateway.call("GET", "/v2/sandboxes", headers=other) == (200, [])
    for method, rest in [("GET", ""), ("DELETE", ""), ("POST", "/pause"), ("POST", "/fork")]:
        assert gateway.call(method, own + rest, headers=other)[0] == 404
        assert gateway.call(method, own + rest, headers=NO_KEY)[0] == 401
    for path in gateway.folder.rglob("*"):
        assert key not in path.name and (path.is_dir() or key.encode() not in path.read_bytes())
    gateway.esq.run("gateway", "key", "rm", "other")
    assert gateway.call("GET", "/v2/sandboxes", headers=other)[0] == 401


def test_a_revoked_keys_sandboxes_are_closed_until_its_name_has_a_key_again(gateway):
    def add_key():
        return read_exports(gateway.esq.run("gateway", "key", "add", "gone").stdout)["E2B_API_KEY"]

    made = gateway.create(api_key=add_key())
    token = made._envd_access_token
    into = {"E2b-Sandbox-Id": made.sandbox_id, "X-Access-Token": token}
    gateway.esq.run("gateway", "key", "rm", "gone")
    for port in ("49983", "8000"):
        status, body = gateway.call("GET", "/health", headers=into | {"E2b-Sandbox-Port": port})
        assert status == 401 and "revoked" in body["message"]
    key = add_key()
    assert gateway.call("GET", "/health", headers=into)[0] == 204
    made.kill(api_key=key)
    gateway.esq.run("gateway", "key", "rm", "gone")


def test_a_call_into_a_sandbox_needs_its_token(gateway, box):
    token = gateway.call("GET", f"/sandboxes/{box.sandbox_id}")[1]["envdAccessToken"]
    into = {"E2b-Sandbox-Id": box.sandbox_id}
    assert gateway.call("GET", "/health", headers=into | {"X-Access-Token": token})[0] == 204
    for wrong in ({}, {"X-Access-Token": token[:-1]}, {"X-API-Key": gateway.key}):
        for port in ("49983", "49999"):
            headers = into | wrong | {"E2b-Sandbox-Port": port}
            assert gateway.call("GET", "/health", headers=headers)[0] == 401
    assert gateway.call("GET", "/files?path=/etc/hosts&signature=v1_x", headers=NO_KEY)[0] == 401


def test_bad_settings_are_named(gateway):
    many = {str(number): "" for number in range(1001)}
    for settings, status, words in [
        ({"templateID": "/etc"}, 404, "does not exist"),
        ({"templateID": f"../images/{gateway.template}"}, 404, "does not exist"),
        ({"timeout": 86401}, 400, "--max-timeout"),
        ({"cpuCount": 9}, 400, "--max-cpus"),
        ({"memoryMB": 8193}, 400, "--max-memory"),
        ({"metadata": {"a": 1}}, 400, "metadata"),
        ({"metadata": many}, 400, "1000 strings"),
        ({"envVars": many}, 400, "1000 variables"),
        ({"envVars": {"A=B": ""}}, 400, "A=B"),
        ({"volumeMounts": [{"name": "v", "path": "/v"}]}, 501, "volumeMounts"),
        ({"network": {"allowOut": ["example.org"]}}, 400, "--allow 'example.org'"),
        ({"network": {"allowOut": ["10.0.0.0/8"]}}, 501, "10.0.0.0/8"),
        ({"network": {"denyOut": ["192.0.2.1"]}}, 501, "denyOut"),
        ({"network": {"rules": {"example.org": []}}}, 501, "rules"),
    ]:
        reply = gateway.call("POST", "/v2/sandboxes", {"templateID": gateway.template} | settings)
        assert (reply[0], reply[1]["code"]) == (status, status), reply
        assert words in reply[1]["message"]
    assert gateway.call("GET", "/v2/sandboxes?limit=101")[0] == 400
    assert gateway.call("GET", "/volumes") == (
        501,
        {"code": 501, "message": "esq does not support volumes"},
    )


def test_it_has_no_way_to_the_hosts_files(gateway, box, tmp_path):
    name = box.sandbox_id
    for words in [
        ("mount", name, tmp_path),
        ("update", name, "--mount-rw", tmp_path),
        ("cp", f"{name}:/etc/hostname", tmp_path),
        ("fork", name, "copy"),
    ]:
        assert "away from the host's files" in gateway.esq.run(*words, check=False).stderr


def test_the_owner_is_confined(gateway, box, tmp_path):
    if "not confined" in gateway.notes:
        pytest.skip("this kernel has no Landlock of version 2 or later")
    name = box.sandbox_id
    pid = json.loads(gateway.esq.run("inspect", name, "--json").stdout)["pid"]
    for task in Path(f"/proc/{pid}/task").iterdir():
        assert re.search(r"NoNewPrivs:\s1\nSeccomp:\s2", (task / "status").read_text())
    assert gateway.key.encode() not in Path(f"/proc/{pid}/environ").read_bytes()

    # A policy's secret is the one file that a client can have the owner open.
    home = gateway.esq.state / "esq/sandboxes" / name
    for folder, status in [(home, 200), (tmp_path, 400), (gateway.folder, 400)]:
        (folder / "token").write_text("a-long-secret\n")
        credential = {"header": "X-Key", "placeholder": "p", "secretFile": str(folder / "token")}
        policy = {"allow": [{"origin": "https://origin.test", "credential": credential}]}
        answer = gateway.run_client(
            *("curl", "-s", "-w", "%{http_code}", "--unix-socket", "socket", "-X", "PUT"),
            *("--json", json.dumps(policy), "http://localhost/proxy/api"),
            cwd=home,
        )
        assert answer.endswith(str(status)), answer
        assert status == 200 or "Permission denied" in answer


@pytest.mark.slow
def test_a_spec_that_was_changed_in_the_sandboxs_folder_does_not_count(gateway):
    box = gateway.create()
    box.pause()
    file = gateway.esq.state / "esq/sandboxes" / box.sandbox_id / "sandbox.json"
    true = json.loads(file.read_text())
    file.write_text(json.dumps(true | {"record": {}, "grants": {"allow": ["public"]}}))
    gateway.esq.run("start", box.sandbox_id)
    now = json.loads(file.read_text())
    assert now["grants"] == true["grants"] and now["record"]["ofGateway"]
    box.kill()
    assert not (gateway.folder / "specs" / box.sandbox_id).exists()


def test_another_address_needs_tls_or_a_flag(esq):
    refused = esq.run("gateway", "--listen", "192.0.2.1", check=False)
    assert refused.returncode == 2 and "--insecure" in refused.stderr
    assert "no gateway is running" in esq.run("gateway", "stop", check=False).stderr


def test_it_says_what_sandboxes_reach_and_serves_a_second_shell(gateway):
    assert "no network, whereas E2B's reach the whole internet" in gateway.notes
    again = read_exports(gateway.esq.run("gateway", "--detach").stdout)
    assert again["E2B_API_URL"] == gateway.url and again["E2B_API_KEY"] != gateway.key
    assert (
        gateway.call("GET", "/v2/sandboxes", headers={"X-API-Key": again["E2B_API_KEY"]})[0] == 200
    )
    refused = gateway.esq.run("gateway", "--detach", "--allow", "npm", check=False)
    assert "esq gateway stop" in refused.stderr


@pytest.mark.slow
def test_counts_and_memory_are_limited(esq, debian):
    limits = ("--max-sandboxes", 1, "--max-stored", 2)
    with closing(Gateway(esq, debian(esq), *limits)) as gateway, gateway.in_use():

        def refusal():
            status, body = gateway.call("POST", "/v2/sandboxes", {"templateID": gateway.template})
            assert status == 429 and "maximum number of concurrent" in body["message"]
            return body["message"]

        first = gateway.create()
        assert "--max-sandboxes" in refusal()
        (failed,) = first.fork()
        assert isinstance(failed, RateLimitException)
        first.pause()
        second = gateway.create()
        assert gateway.call("POST", f"/v2/sandboxes/{first.sandbox_id}/connect", {})[0] == 429
        second.pause()
        assert "--max-stored" in refusal()
        esq.run("gateway", "stop")
        gateway.start("--total-memory", "1000M")
        first.connect()
        assert "--total-memory" in refusal()


@pytest.mark.slow
def test_a_caller_narrows_what_the_operator_allows(esq, debian, authority):
    with Origin(authority, host="localhost") as one, Origin(host="127.0.0.1") as two:
        options = ("--upstream-ca", authority.file, "--allow", one.url)
        with closing(Gateway(esq, debian(esq), *options, "--allow", two.url)) as gateway:

            def reached(box):
                fetch = ("exec", box.sandbox_id, "--", "curl", "-fsS", "--noproxy", "")
                return [
                    esq.run(*fetch, each.url, check=False).returncode == 0 for each in (one, two)
                ]

            with gateway.in_use():
                box = gateway.create(network={"allow_out": ["LocalHost"]})
                assert reached(box) == [True, False]
                said = esq.run("exec", box.sandbox_id, "--", "curl", "-s", "--noproxy", "", two.url)
                assert "esq gateway --allow" in said.stdout
                with pytest.raises(SandboxException, match="--allow"):
                    box.update_network({"allow_out": ["example.org"]})
                box.update_network({})
                assert reached(box) == [True, True]
                box.pause()
                box.update_network({"allow_internet_access": False, "allow_out": ["127.0.0.1"]})
                Sandbox.connect(box.sandbox_id)
                assert reached(box) == [False, True]
                box.update_network({})
                gateway.kill()
                gateway.start(*options)
                assert reached(box) == [True, False]


@pytest.mark.slow
def test_public_never_lets_a_caller_name_a_private_address(esq, debian):
    with closing(Gateway(esq, debian(esq), "--allow", "public")) as gateway:

        def create(*hosts):
            network = {"allowOut": hosts, "denyOut": ["0.0.0.0/0"]}
            body = {"templateID": gateway.template, "network": network}
            return gateway.call("POST", "/v2/sandboxes", body)

        for host in ("localhost", "127.0.0.1", "10.1.2.3", "host.esq.internal"):
            assert create(host)[0] == 400
        name = create("*.origin.test")[1]["sandboxID"]
        spec = json.loads(esq.run("inspect", name, "--json").stdout)["spec"]
        assert spec["grants"]["rules"] == [
            {"origin": f"{scheme}://origin.test"}
            | dict.fromkeys(("publicOnly", "websocket", "subdomains"), True)
            for scheme in ("https", "http")
        ]
