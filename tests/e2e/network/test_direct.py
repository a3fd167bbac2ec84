"""Programs that know of no proxy: names, plain connections, the guest's own servers and the CA."""

import json
import re
import shlex
import subprocess

import pytest

from internet import Internet
from origins import Origin
from sandboxes import Box
from support import wait_until

# As under sudo or in a service.
BARE = "env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin"
CURL = f"{BARE} curl -sS"
BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
ECHO_SERVER = r"""
cr=$(printf '\r')
read_lines() { while read -r line && [ "$line" != "$cr" ]; do seen="$seen$line"; done; }
while seen= && read_lines && [ "$seen" ]; do
    case $seen in
    *Upgrade:*) printf 'HTTP/1.1 101 Yes\r\n\r\n'; exec tr a-z A-Z ;;
    *chunked*) read_lines ;;
    esac
    printf 'HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s' ${#seen} "$seen"
done
"""


@pytest.fixture(scope="module")
def internet(tmp_path_factory):
    with Internet(tmp_path_factory.mktemp("internet")) as stand_in:
        yield stand_in


@pytest.fixture(scope="module")
def on_host():
    with Origin(host="host.esq.internal") as server:
        yield server


@pytest.fixture(scope="module")
def box(module_esq, internet, on_host, service):
    credential = {"header": "X-Key", "placeholder": "fake", "secretEnv": "KEY", "optional": True}
    rules = [
        {"origin": "https://pypi.org", "methods": ["GET"], "credential": credential},
        {"tunnel": "192.0.2.7:22", "allowPrivate": True},
    ]
    (module_esq.home / "policy.json").write_text(json.dumps({"allow": rules}))
    module_esq.env |= internet.variables | {"KEY": "the-real-key"}
    origins = [on_host.url, f"http://localhost:{on_host.port}", "tcp://db.example.test:5432"]
    origins.append(f"tcp://host.esq.internal:{service.port}")
    options = ("--proxy-config", module_esq.home / "policy.json", "--allow", ",".join(origins))
    box = Box.create(module_esq, "direct", *options)
    box.do("exec", "--", "sh", "-c", "cat >/tmp/echo", input=ECHO_SERVER)
    for port in (443, 8000):
        box.do("exec", "--detach", "--", "nc", "-lk", "-p", port, "-e", "/bin/sh", "/tmp/echo")
        wait_until(lambda port=port: f":{port} " in box.sh("netstat -ltn"), "the guest's server")
    return box


def events(box):
    lines = box.esq.run("network", "log", box.name, "--json").stdout.splitlines()
    return [json.loads(line) for line in lines]


def test_https_gets_the_same_rules_credential_and_log(box, internet):
    """The guest's own server on port 443 hears none of it."""
    echoed = json.loads(box.sh(f"{CURL} --http2 -H 'X-Key: fake' https://pypi.org/a"))
    assert internet.origin.requests[-1].headers["X-Key"] == "the-real-key"
    assert echoed["headers"]["x-key"] == "[REDACTED]"
    assert "method is not allowed" in box.sh(f"{CURL} -d x https://pypi.org/b")
    logged = [(event["origin"], event["path"], event["status"]) for event in events(box)[-2:]]
    assert logged == [("https://pypi.org", "/a", 200), ("https://pypi.org", "/b", 403)]


def test_tunnels_by_name_and_by_address(box, internet, service):
    assert box.sh(f"echo hello | nc HOST.esq.internal {service.port}") == "HELLO\n"
    box.sh("echo by name | nc db.example.test 5432; echo by address | nc 192.0.2.7 22")
    assert internet.first_lines["db.example.test:5432"] == b"by name\n"
    assert internet.first_lines["192.0.2.7:22"] == b"by address\n"


def test_a_refusal_is_logged_and_says_how_to_allow_it(box, internet):
    before = internet.connections
    for url in ("https://other.test", "http://other.test", "http://192.0.2.9"):
        assert f"--allow {url}," in box.sh(f"{CURL} {url}/")
    box.sh(f"! {CURL} --cacert /dev/null https://distrusting.test/; nc silent.test 3306 </dev/null")
    last = {"http://192.0.2.9", "https://distrusting.test", "tcp://silent.test:3306"}
    wait_until(
        lambda: last <= {each["origin"] for each in events(box) if each["decision"] == "denied"},
        "the refusals in the log",
    )
    assert internet.connections == before


def test_names_and_what_has_no_way_out(box):
    found = box.sh("getent ahostsv4 a.test A.TEST. b.test app.localhost | grep STREAM")
    a, again, b, local = (line.split()[0] for line in found.splitlines())
    assert a == again != b and a.startswith("198.18.") and local == "127.0.0.1"
    for command, error in [
        ("nslookup no.invalid", "NXDOMAIN"),
        ("echo x | nc -vu 192.0.2.1 123", "Network unreachable"),
        ("ping -c1 a.test", "Network unreachable"),
        ("nc -l -s 192.0.2.1 -p 80", "Address not available"),
        (f"{CURL} http://127.0.0.1:9/", "Failed to connect"),
    ]:
        assert error in box.sh(f"timeout 60 sh -c '{command}' 2>&1 || true"), command
    assert box.sh("ls /sys/class/net") == "lo\n"


def test_an_address_that_the_guest_gives_itself_stays_its_own(box):
    fetch = f"{CURL} http://10.9.8.7:8000/"
    for change, answer in (("add", "GET / HTTP/1.1"), ("del", "is not allowed")):
        box.sh(f"busybox ip address {change} 10.9.8.7/32 dev lo")
        wait_until(lambda answer=answer: answer in box.sh(f"{fetch} || true"), answer)


def test_localhost_is_the_guest_where_it_listens_and_else_the_policy_judges(box, on_host):
    before = len(events(box))
    headers = "-H 'A: 1' -H 'A: 2' -H 'Transfer-Encoding: chunked' -d body"
    direct = box.sh(f"{CURL} {headers} 'http://localhost:8000/a?b'")
    assert box.sh(f"curl -sS {headers} 'http://localhost:8000/a?b'") == direct
    assert box.sh("curl -sS --proxytunnel http://127.0.0.2:8000/c").startswith("GET /c ")
    upgrade = r"GET http://[::1]:8000/ HTTP/1.1\r\nUpgrade: any\r\n\r\nraw\n"
    assert box.sh(f"printf '{upgrade}' | nc 127.0.0.1 3128").endswith("\nRAW\n")
    assert len(events(box)) == before

    # One connection to the proxy carries all four.
    ports = (8000, 8000, on_host.port, 8000)
    urls = " ".join(f"-o /tmp/{n} http://localhost:{port}/{n}" for n, port in enumerate(ports))
    assert box.sh(f"curl -sS -w '%{{num_connects}}' {urls}") == "1000"
    assert box.sh("head -qc 6 /tmp/0 /tmp/1 /tmp/3") == "GET /0GET /1GET /3"
    assert on_host.requests[-1].path == "/2"
    assert "no server in the guest listens" in box.sh("curl -sS http://localhost:8001/")


@pytest.mark.slow
def test_connections_to_the_guests_own_servers_do_not_use_up_the_proxy(box, on_host):
    request = r"CONNECT localhost:8000 HTTP/1.1\r\n\r\n"
    hold = f"(printf '{request}'; exec sleep 600) | nc 127.0.0.1 3128 >/tmp/held &"
    script = f"for i in $(seq 65); do rm -f /tmp/held; {hold} until [ -s /tmp/held ]; do :; done"
    script += f"; grep -q ' 200 ' /tmp/held; done; curl -sSf {on_host.url}; killall sleep"
    assert "GET / " in box.sh(script)


def test_the_hosts_name_never_means_the_guest(box, on_host):
    assert "--allow http://host.esq.internal:8000" in box.sh("curl -sS host.esq.internal:8000")
    for client in (CURL, "curl -sS"):
        echoed = json.loads(box.sh(f"{client} --http2 {on_host.url}/"))
        assert not {"upgrade", "http2-settings"} & set(echoed["headers"])


def test_public_allows_any_public_host_and_no_private_one(box, internet, origin):
    box.esq.run("network", "allow", box.name, "public")
    assert "allowed: public\n" in box.esq.run("network", "status", box.name).stdout
    for client in (CURL, "curl -sS"):
        assert "GET /v2/ " in box.sh(f"{client} https://registry-1.docker.io/v2/")
        assert events(box)[-1]["path"] == "/v2/"
        for private in ("10.0.0.1", "host.esq.internal"):
            assert "is not allowed" in box.sh(f"{client} http://{private}/")
    assert "is not allowed" in box.sh(f"curl -sS http://localhost:{origin.port}/")
    box.sh("echo SSH-2.0-test | nc git.example.test 22")
    assert internet.first_lines["git.example.test:22"] == b"SSH-2.0-test\n"

    # No HTTP slips through as another protocol, and a narrower rule holds for its name.
    before = internet.connections
    box.sh(r"printf '\r\nGET / HTTP/1.0\r\n\r\n' | nc web.example.test 80")
    assert "method is not allowed" in box.sh(
        f"echo junk | nc pypi.org 443; {CURL} -d x https://pypi.org"
    )
    assert internet.connections == before
    refusal = box.esq.run("network", "deny", box.name, "pypi.org", check=False)
    assert "public allows it" in refusal.stderr
    box.esq.run("network", "deny", box.name, "public")
    assert "is not allowed" in box.sh(f"{CURL} https://registry-1.docker.io/")


def test_an_address_means_the_same_name_after_a_revert(box):
    address = box.sh("getent hosts pypi.org").split()[0]
    box.do("checkpoint", "resolved")
    box.do("revert", "resolved")
    assert "GET /again " in box.sh(
        f"{CURL} --resolve pypi.org:443:{address} https://pypi.org/again"
    )


@pytest.mark.slow
def test_the_ca_is_in_no_save_but_the_guests_own_certificates_are(box, authority):
    own, ca = authority.file.read_text(), box.sh("cat /run/external-sandbox-proxy/ca.pem")
    add = f"cat >/usr/local/share/ca-certificates/own.crt && {BARE} update-ca-certificates"
    box.do("exec", "--", "sh", "-c", add, input=own)
    assert "GET /still " in box.sh(f"{CURL} https://pypi.org/still")
    box.do("save", "running")
    box.do("stop", "--force")
    box.do("save", "stopped")
    look = f"cat {BUNDLE} /etc/resolv.conf; ls -l /etc/ssl/certs /usr/local/share/ca-certificates"
    for save in ("running", "stopped"):
        seen = box.esq.run("exec", "--image", save, "--", "sh", "-c", look).stdout
        assert own in seen and "own.crt" in seen
        assert not [trace for trace in (ca, "esq-proxy", "198.18.") if trace in seen]


@pytest.mark.slow
def test_a_mount_among_the_certificates_stays_out_of_a_save(esq):
    (esq.cwd / "corp").mkdir()
    (esq.cwd / "corp/key").write_text("private")
    place = "/usr/local/share/ca-certificates/corp"
    options = ("--image", "alpine", "--proxy", "--mount", f"corp:{place}", "--save", "made")
    assert esq.run("exec", *options, "--", "ls", place).stdout == "key\n"
    assert esq.run("exec", "--image", "made", "--", "ls", place).stdout == ""


def test_lookups_and_refused_connections_send_no_byte_off_the_host(esq):
    """In a network namespace of its own, the kernel counts each packet that esq tries to send."""
    if subprocess.run(["unshare", "-Urn", "true"], capture_output=True).returncode:
        pytest.skip("this machine allows no user namespaces")

    def packets(script):
        command = esq.argv("exec", "--image", "alpine", "--allow", "allowed.test", "--")
        outer = shlex.join([*command, "sh", "-c", script])
        outer += " >&2; cat /proc/net/snmp6; grep ^Ip: /proc/net/snmp"
        argv = ["unshare", "-Urn", "sh", "-c", outer]
        result = subprocess.run(argv, env=esq.env, cwd=esq.cwd, capture_output=True, text=True)
        *of_v6, names, numbers = map(str.split, result.stdout.splitlines())
        counts = [*of_v6, *zip(names, numbers, strict=True)]
        return sum(int(count) for name, count in counts if "Out" in name), result.stderr

    refused = f"{CURL} https://secret.other.test/ http://192.0.2.1/; echo x | nc other.test 22"
    sent, output = packets(f"getent hosts allowed.test; nslookup a.test 192.0.2.53; {refused}")
    assert (sent, output.count("198.18."), output.count("403 Forbidden")) == (0, 2, 2), output
    assert packets(f"{CURL} https://allowed.test/")[0] > 0


def test_public_leaves_out_the_networks_that_the_host_is_on(esq):
    """The host gets a public address in a network namespace, from which nothing leads out."""
    if subprocess.run(["unshare", "-Urn", "ip", "link"], capture_output=True).returncode:
        pytest.skip("this machine allows no user namespaces, or has no `ip`")
    script = "curl -sS http://11.1.1.1/ http://11.1.1.200/ http://11.1.2.1/"
    command = esq.argv("exec", "--image", "alpine", "--allow", "public", "--", "sh", "-c", script)
    argv = [
        "unshare",
        "-Urn",
        "sh",
        "-c",
        f"ip address add 11.1.1.1/24 dev lo; {shlex.join(command)}",
    ]
    result = subprocess.run(argv, env=esq.env, cwd=esq.cwd, capture_output=True, text=True)
    assert re.findall(r"^\d{3}", result.stdout, re.MULTILINE) == ["403", "403", "502"]
