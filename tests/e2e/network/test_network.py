"""A real guest behind the proxy: its variables, its tools, live edits and the log."""

import io
import json
import os
import re
import subprocess
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from origins import PATIENCE, Listener, Origin, shout_back
from sandboxes import children
from support import wait_until

SECRET = "sk-real-" + os.urandom(8).hex()
BUNDLE = "/run/external-sandbox-proxy/ca-bundle.pem"
STATUS = "curl -s -o /dev/null -w '%{http_code}'"


@pytest.fixture
def plain():
    with Origin(host="127.0.0.1") as server:
        yield server


@pytest.fixture(scope="module")
def policy(origin):
    credential = {"header": "X-Key", "placeholder": "fake", "secretEnv": "REAL_KEY"}
    return {
        "allow": [origin.rule(credential=credential)],
        "guestEnv": {"KEY": "fake", "ACCENT": "é", "HTTP_PROXY": "loses", "PIP_CERT": "wins"},
    }


@pytest.fixture(scope="module")
def running(module_serve, module_esq, policy, authority):
    (module_esq.cwd / "policy.json").write_text(json.dumps(policy))
    env = {"REAL_KEY": SECRET, "OTHER": "other-secret", "EXTERNAL_SANDBOX_KEY": "offered-secret"}
    return module_serve("--proxy-config", "policy.json", "--upstream-ca", authority.file, env=env)


@pytest.fixture
def server(running, policy):
    assert running.control("PUT", "/proxy/api", policy).status == 200
    return running


@pytest.fixture
def api(server):
    """Calls /proxy/api over TCP, with the token of the /proxy page."""
    page = server.request("GET", "/proxy").body.decode()
    token = re.search(r'name="proxy-token" content="([^"]+)"', page)[1]

    def call(method, *body, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return server.request(
            method, "/proxy/api", *body, headers={"X-Proxy-Token": token, **headers}
        )

    return call


def test_the_server_says_that_it_has_a_proxy(server):
    health = server.health()
    assert (health["network"], health["proxyEnabled"]) == (False, True)
    assert health["proxyTransport"] == "connected"
    assert server.listening["proxyManagementUrl"] == f"{server.url}/proxy"


def test_the_guests_variables(server):
    env = dict(line.split("=", 1) for line in server.sh("env").splitlines())
    expected = {"NO_PROXY": "", "no_proxy": "", "NODE_USE_ENV_PROXY": "1"}
    expected |= {"KEY": "fake", "ACCENT": "é", "PIP_CERT": "wins"}
    for name in ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"):
        expected[name] = "http://127.0.0.1:3128"
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"):
        expected[name] = BUNDLE
    assert expected.items() <= env.items()
    assert int(server.sh(f"cmp {BUNDLE} /etc/ssl/cert.pem && grep -c 'BEGIN ' {BUNDLE}")) > 100


def test_the_secret_reaches_its_origin_and_nothing_else(server, origin):
    echoed = json.loads(server.sh(f'curl -sS -H "X-Key: $KEY" {origin.url}/?q={SECRET[:-1]}'))
    assert (origin.requests[-1].headers["X-Key"], echoed["headers"]["x-key"]) == (
        SECRET,
        "[REDACTED]",
    )
    (qemu,) = children(server.listening["pid"])
    places = [
        Path(f"/proc/{qemu}/environ").read_text(),
        Path(f"/proc/{qemu}/cmdline").read_text(),
        server.sh("cat /proc/[0-9]*/environ /run/external-sandbox-proxy/* 2>/dev/null; true"),
        server.control("GET", "/proxy/api").body.decode(),
        server.log(),
    ]
    assert not [place for place in places if SECRET[:-1] in place or "PRIVATE KEY" in place]


def test_there_is_no_other_way_out(server, plain):
    assert server.sh("ls /sys/class/net") == "lo\n"
    server.esq.run("network", "allow", plain.url)
    assert server.exec(f"env -u http_proxy curl {plain.url}")["exitCode"] == 7
    assert plain.connections == 0


def test_a_denial_is_logged_and_allow_lifts_it(server, plain):
    esq = server.esq
    follower = esq.start("network", "log", "--follow", "--json")
    assert f"{plain.url} is not allowed" in server.sh(f"curl -s {plain.url}/before")
    assert re.search(
        rf"Z  denied   403  GET {plain.url}/before  {plain.url} is not allowed\n$",
        esq.run("network", "log").stdout,
    )
    added = json.loads(esq.run("network", "allow", "--json", plain.url).stdout)["policy"]["allow"]
    assert added[1:] == [plain.rule()]
    assert server.sh(f"{STATUS} {plain.url}/after") == "200"
    events = (event for event in map(json.loads, follower.stdout) if event["origin"] == plain.url)
    assert [next(events)["decision"] for _ in range(2)] == ["denied", "allowed"]
    assert "/after" not in esq.run("network", "log", "--denied").stdout
    follower.stdout.close()
    assert follower.wait(PATIENCE) == 0


def test_allow_refuses_bad_origins(server, origin):
    for words, cause in [
        (["pypy"], "did you mean 'pypi'"),
        (["https://example.test/path"], "an origin has no path"),
        ([origin.url], "carries a credential"),
        ([","], "at least one"),
        (["npm", "pypi"], "commas"),
    ]:
        result = server.esq.run("network", "allow", *words, check=False)
        assert (result.returncode, cause in result.stderr) == (1, True), result.stderr
    assert server.request("POST", "/esq/v1/network/allow", {"origins": "npm"}).status == 404


def test_a_tunnel_from_the_guest(server):
    with Listener(shout_back) as listener:
        server.esq.run("network", "allow", f"tcp://localhost:{listener.port}")
        request = rf"CONNECT localhost:{listener.port} HTTP/1.0\r\n\r\nhello"
        assert server.sh(f"printf '{request}' | busybox nc 127.0.0.1 3128").endswith("HELLO")


def test_the_api_returns_a_policy_that_it_takes_back(api, policy):
    state = api("GET").json()
    assert state["enabled"] is True and isinstance(state["events"], list)
    credential = {"header": "x-key", "placeholder": "fake", "secretEnv": "REAL_KEY", "prefix": ""}
    assert state["policy"] == policy | {"allow": [policy["allow"][0] | {"credential": credential}]}
    assert api("PUT", state["policy"]).json()["policy"] == state["policy"]


def test_a_refused_edit_changes_nothing(server, api, policy):
    before = api("GET").json()["policy"]
    emptied = policy | {"allow": []}
    assert [
        server.request("GET", "/proxy/api").status,
        api("PUT", emptied, X_Proxy_Token="wrong").status,
        api("PUT", emptied, Origin="http://other.test").status,
        api("POST", emptied).status,
        api("PUT", emptied, Content_Type="text/plain").status,
        api("PUT", b" " * 262_145).status,
        api("PUT", b"{").status,
        api("PUT", policy | {"allow": [{"origin": "ftp://a"}]}).status,
        api("PUT", emptied | {"guestEnv": {}}).status,
    ] == [403, 403, 403, 405, 415, 413, 400, 400, 400]
    assert api("GET").json()["policy"] == before


def test_tcp_gains_no_power_over_the_host_without_the_key(server, api, policy, tmp_path):
    (tmp_path / "secret").write_text("file-secret")
    key = server.listening["pageUrl"].split("#key=")[1]

    def using(**source):
        credential = {"header": "a", "placeholder": "b", **source}
        return {"origin": "https://other.test", "credential": credential}

    for rule in (
        using(secretEnv="REAL_KEY"),
        using(secretEnv="OTHER"),
        using(secretFile=str(tmp_path / "secret")),
        {"tunnel": "other.test:22"},
    ):
        edited = policy | {"allow": [rule]}
        assert "needs the key" in api("PUT", edited).json()["error"]
        assert api("PUT", edited, X_Esq_Key=key).status == 200
        assert api("PUT", policy | {"allow": []}).status == api("PUT", edited).status == 200
    offered = policy | {"allow": [using(secretEnv="EXTERNAL_SANDBOX_KEY")]}
    assert api("PUT", offered).status == 200


def test_an_edit_closes_open_connections_and_allow_does_not(server, policy, plain):
    ended = threading.Event()
    plain.handlers["/"] = lambda request: (request.rfile.read(), ended.set())
    server.esq.run("network", "allow", plain.url)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(server.exec, f"curl -s {plain.url}/")
        wait_until(lambda: plain.requests, "the request")
        server.esq.run("network", "allow", "https://other.test")
        assert server.sh(f"{STATUS} {plain.url}/other") == "200" and not ended.is_set()
        assert server.control("PUT", "/proxy/api", policy).status == 200
        assert waiting.result()["exitCode"] == 52 and ended.wait(PATIENCE)

    def logged():
        event = server.control("GET", "/proxy/api").json()["events"][-1]
        return event["path"] == "/" and event

    event = wait_until(logged, "the event of the closed request")
    assert (event["status"], event["reason"]) == (503, "proxy_closed_or_policy_updated")
    assert server.sh(f"{STATUS} {plain.url}/other") == "403"


def test_many_large_transfers_at_once(server, plain):
    data = os.urandom(2 << 20)
    plain.handlers["/data"] = lambda request: request.answer(data)
    server.esq.run("network", "allow", plain.url)
    each = " ".join(f"-o /tmp/data{number} {plain.url}/data" for number in range(8))
    sums = server.sh(
        f"curl -sS -Z --parallel-immediate {each} && sha256sum /tmp/data? &&"
        f" curl -sS -T - {plain.url}/up </tmp/data0"
    )
    assert sums.count(json.loads(sums.splitlines()[-1])["sha256"]) == 9
    assert server.sh("wc -c </tmp/data0").strip() == str(len(data))


def test_a_revert_and_a_fork_keep_the_proxy_and_its_ca(server, origin):
    # A copy from before the checkpoint, like the one that a running program has loaded.
    server.sh("cp /run/external-sandbox-proxy/ca.pem /tmp/old-ca.pem")
    fetch = f"{STATUS} --cacert /tmp/old-ca.pem -H 'X-Key: fake' {origin.url}"
    server.esq.run("checkpoint", "trusting")
    server.esq.run("revert", "trusting")
    assert server.sh(fetch) == "200"
    server.esq.run("fork", "twin", "--from", "trusting", env={"REAL_KEY": SECRET})
    try:
        assert server.esq.run("exec", "twin", "--", "sh", "-c", fetch).stdout == "200"
    finally:
        server.esq.run("rm", "--force", "twin")


def test_exec_takes_allow_and_explains_a_refusal(esq, plain):
    script = f"curl -sf {plain.url}/a && curl -s https://other.test"
    result = esq.run(
        "exec", "--image", "alpine", "--allow", plain.url, "--", "sh", "-c", script, check=False
    )
    assert json.loads(result.stdout)["line"] == "GET /a HTTP/1.1"
    assert result.returncode and "--allow https://other.test" in result.stderr


def test_by_default_there_is_no_network(serve):
    server = serve()
    assert server.sh("ls /sys/class/net; env | grep -ci proxy; true") == "lo\n0\n"
    assert server.health()["proxyEnabled"] is False and "proxyTransport" not in server.health()
    assert server.control("GET", "/proxy/api").status == 404
    assert "--allow" in server.esq.run("network", "log", check=False).stderr


@pytest.mark.slow
def test_network_full_has_a_route_and_dns(serve, plain):
    server = serve("--network", "full")
    assert server.health()["network"] is True
    # 10.0.2.2 is QEMU's name for the host's loopback.
    assert server.sh(f"{STATUS} http://10.0.2.2:{plain.port}/") == "200"
    server.esq.run("checkpoint", "online")
    server.esq.run("revert", "online")
    assert server.sh("getent hosts pypi.org")


@pytest.fixture(scope="module")
def library(authority, tmp_path_factory):
    """An origin with a git repository, a wheel and an npm package."""
    root = tmp_path_factory.mktemp("library")
    script = "git init -q --bare r.git && git clone -q r.git w && cd w && echo cloned >f && "
    script += "git add f && git -c user.name=a -c user.email=a@b commit -qm a && "
    script += "git push -q origin HEAD && git -C ../r.git update-server-info"
    subprocess.run(["sh", "-c", script], cwd=root, check=True, capture_output=True)
    with zipfile.ZipFile(root / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any")
    with tarfile.open(root / "tiny.tgz", "w:gz") as package:
        manifest = b'{"name": "tiny", "version": "1.0.0"}'
        member = tarfile.TarInfo("package/package.json")
        member.size = len(manifest)
        package.addfile(member, io.BytesIO(manifest))
    with Origin(authority, host="localhost") as server:
        for file in (path for path in root.rglob("*") if path.is_file()):
            server.handlers[f"/{file.relative_to(root)}"] = lambda request, file=file: (
                request.answer(file.read_bytes())
            )
        yield server


@pytest.fixture(scope="module")
def tools(module_serve, module_esq, running, debian, library, authority):
    running.stop()
    allowed = ["--allow", f"{library.url},pypi", "--allow", "npm", "--upstream-ca", authority.file]
    return module_serve("--image", debian(module_esq), *allowed)


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "curl -fsS URL/tiny.tgz -o /dev/null",
        "git clone -q URL/r.git && grep cloned r/f",
        "python3 -c 'import urllib.request as r; r.urlopen(\"URL/tiny.tgz\")'",
        "python3 -m pip download -q --retries 0 --no-cache-dir URL/tiny-1-py3-none-any.whl",
        "npm pack --fetch-retries 0 --no-update-notifier --cache $PWD/cache URL/tiny.tgz",
    ],
    ids=["curl", "git", "python", "pip", "npm"],
)
def test_real_tools_need_no_tls_flags_and_have_no_other_way(tools, library, command):
    command = "cd $(mktemp -d) && " + command.replace("URL", library.url)
    before = len(library.requests)
    tools.sh(command)
    after = len(library.requests)
    unset = "unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY; "
    assert tools.exec(unset + command)["exitCode"] != 0
    assert before < after == len(library.requests)


@pytest.mark.slow
def test_the_pypi_and_npm_presets_install_real_packages(tools):
    pip = "python3 -m pip install -q --target . six==1.17.0"
    assert tools.sh(f"{pip} && python3 -c 'import six; print(six.__version__)'") == "1.17.0\n"
    npm = "npm install --silent --no-update-notifier ms@2.1.3"
    assert tools.sh(f"""{npm} && node -p 'require("ms")("2s")'""") == "2000\n"
