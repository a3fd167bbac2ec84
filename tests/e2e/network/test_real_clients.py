"""Real tools do a real job in a guest under a policy, with no option or variable for it."""

import subprocess

import pytest

from sandboxes import Box
from support import wait_until

pytestmark = pytest.mark.slow

# No proxy variable and no CA variable.
BARE = "env -i HOME=/root PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
MAVEN = "repo.maven.apache.org"


@pytest.fixture(scope="module")
def box(module_esq, debian):
    # This machine may reach the registries only through a proxy or a CA of its own.
    options = ["--image", debian(module_esq), "--memory", "3072", "--upstream-proxy", "env"]
    box = Box.create(module_esq, "tools", *options, "--allow", "apt,cargo,go,npm,pypi,maven")
    box.sh("echo force-unsafe-io >/etc/dpkg/dpkg.cfg.d/quick; apt-get update")
    install(box, "sudo")
    return box


def install(box, packages, prefix=""):
    apt = "DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends"
    box.sh(f"{prefix} {apt} {packages}")


def job(box, script):
    return box.do("exec", "--", *BARE.split(), "sh", "-ec", f"cd $(mktemp -d); {script}").stdout


def test_sudo_apt_get_over_https(box):
    box.sh("sed -i s,http://,https://, /etc/apt/sources.list; sudo apt-get update --error-on=any")
    install(box, "hello", "sudo")
    assert box.sh("hello") == "Hello, world!\n"


def test_node_fetch_and_pnpm(box):
    fetch = "fetch('https://registry.npmjs.org/ms/2.1.3').then(r => console.log(r.status))"
    assert job(box, f'node -e "{fetch}"') == "200\n"
    box.sh("npm install --global --silent pnpm@9")
    assert job(box, """pnpm add -s ms@2.1.3; node -p 'require("ms")("2s")'""") == "2000\n"


def test_uv(box):
    """It has its own root certificates, so it needs the variables that every command gets."""
    box.sh("python3 -m pip install -q --break-system-packages uv")
    script = "uv -q run --with six==1.17.0 python -c 'import six; print(six.__version__)'"
    assert box.sh(script) == "1.17.0\n"


def test_cargo(box):
    install(box, "cargo", "sudo")
    script = "cargo new -q --vcs none p; cd p; cargo add -q itoa@1; cargo check -q; cat Cargo.lock"
    assert 'name = "itoa"' in job(box, script)


def test_go(box):
    install(box, "golang-go", "sudo")
    assert "uuid v1.6.0 h1:" in job(
        box, "go mod init p; go get github.com/google/uuid@v1.6.0; cat go.sum"
    )


def test_maven_with_a_java_that_is_installed_later_and_its_store_in_a_save(box):
    install(box, "maven", "sudo")
    pom = "<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId>"
    pom += "<artifactId>b</artifactId><version>1</version></project>"
    assert f"Downloaded from central: https://{MAVEN}" in job(
        box, f"echo '{pom}' >pom.xml; mvn -B clean"
    )
    store = "keytool -list -v -cacerts -storepass changeit"
    assert "esq sandbox proxy" in box.sh(store)
    box.do("save", "with-java")
    saved = box.esq.run("exec", "--image", "with-java", "--", *store.split()).stdout
    assert saved.count("trustedCertEntry") > 100 and "esq sandbox proxy" not in saved


def test_a_java_with_a_store_of_its_own(box):
    install(box, "default-jre-headless", "sudo")
    box.sh("cp -rL /usr/lib/jvm/default-java /opt/own-java 2>/dev/null || true")
    box.sh("cd /opt/own-java/lib/security; printf 'of another format' >cacerts")
    box.do("stop")
    box.do("start")
    listing = (
        "keytool -list -v -storepass changeit -keystore /opt/own-java/lib/security/jssecacerts"
    )
    assert "esq sandbox proxy" in box.sh(listing)
    assert "esq sandbox proxy" in box.sh("keytool -list -v -cacerts -storepass changeit")


def test_ssh_and_psql_are_told_how_to_allow_a_host(box):
    install(box, "openssh-client postgresql-client", "sudo")
    assert "--allow tcp://git.test:22" in job(box, "ssh git.test 2>&1 || true")
    assert "--allow tcp://db.test:5432" in job(box, "psql -h db.test 2>&1 || true")


def test_ssh_and_psql_reach_servers_in_another_sandbox(box, free_port):
    install(box, "openssh-server postgresql", "sudo")
    box.sh(
        "ssh-keygen -qN '' -f ~/.ssh/id_ed25519; cp ~/.ssh/id_ed25519.pub ~/.ssh/authorized_keys"
    )
    box.do("checkpoint", "servers")
    box.do("fork", "far", "--from", "servers")
    far, ssh, sql = Box(box.esq, "far"), free_port(), free_port()
    far.sh("sed -i s/scram-sha-256$/trust/ /etc/postgresql/*/main/pg_hba.conf")
    far.sh("service ssh restart; service postgresql restart")
    box.esq.run("network", "forward", "far", "--detach", f"{ssh}:22")
    box.esq.run("network", "forward", "far", "--detach", f"{sql}:5432")
    host = "host.esq.internal"
    box.esq.run("network", "allow", box.name, f"tcp://{host}:{ssh},tcp://{host}:{sql}")
    assert job(box, f"ssh -o StrictHostKeyChecking=no -p {ssh} {host} hostname") == "far\n"
    assert job(box, f"psql -h {host} -p {sql} -U postgres -Atc 'select 6 * 7'") == "42\n"
    far.do("rm", "--force")


def test_a_plain_container_reaches_an_allowed_host_and_no_other(box):
    install(box, "docker.io docker-cli", "sudo")
    box.do("exec", "--detach", "--", "dockerd")
    wait_until(
        lambda: not box.do("exec", "--", "docker", "info", check=False).returncode, "Docker", 600
    )
    box.sh("tar ch /bin/curl $(ldd /bin/curl | grep -o '/lib[^ ]*') | docker import - curl")
    bundle = "/etc/ssl/certs/ca-certificates.crt"
    fetch = "curl /bin/curl -sS -o /dev/null -w %{http_code}"
    assert (
        job(box, f"docker run {fetch} http://deb.debian.org/debian/dists/trixie/InRelease") == "200"
    )
    assert (
        job(box, f"docker run -v {bundle}:{bundle}:ro {fetch} https://pypi.org/simple/six/")
        == "200"
    )
    assert job(box, f"docker run {fetch} http://other.test/") == "403"


def test_http_2_alone_works_through_a_tunnel(box, free_port, authority):
    """As gRPC speaks it: TLS with no other protocol on offer, and trailers."""
    port, folder = free_port(), authority.file.parent
    server = f"""
const read = require("fs").readFileSync;
const identity = {{ key: read("leaf.key"), cert: read("leaf.pem") }};
require("http2").createSecureServer(identity, (request, response) => {{
  response.addTrailers({{ "grpc-status": "0" }});
  response.end("a reply with no body would get no trailers");
}}).listen({port}, "127.0.0.1", () => console.log());
"""
    client = f"""
const url = "https://host.esq.internal:{port}";
const session = require("http2").connect(url, {{ ca: process.argv[1] }});
const request = session.request().resume().on("close", () => session.close());
request.on("trailers", all => console.log(all["grpc-status"]));
"""
    box.esq.run("network", "allow", box.name, f"tcp://host.esq.internal:{port}")
    with subprocess.Popen(["node", "-e", server], cwd=folder, stdout=subprocess.PIPE) as node:
        node.stdout.readline()
        result = box.do(
            "exec", "--", "node", "-e", client, "--", authority.file.read_text(), check=False
        )
        node.terminate()
    assert result.stdout == "0\n", result.stderr
