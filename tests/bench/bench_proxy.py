"""The proxy beside mitmproxy, with curl as the client and Node as the HTTPS origin."""

import socket
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from harness import MACHINE, MIB, Bench, Row, note, peer_programs, seconds
from origins import Authority
from proxying import BUILD, BareProxy
from serving import start_server
from support import wait_until

# /N answers with N MiB, or with two bytes for 0.
ORIGIN = """
const fs = require("fs"), { Readable } = require("stream"), block = Buffer.alloc(1 << 20, "x");
const identity = { key: fs.readFileSync("leaf.key"), cert: fs.readFileSync("leaf.pem") };
const server = require("https").createServer(identity, (request, response) => {
  const size = parseInt(request.url.slice(1));
  if (!size) return response.end("ok");
  response.setHeader("Content-Length", size * block.length);
  Readable.from(Array(size).fill(block)).pipe(response);
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
"""
CREDENTIAL = {"header": "X-Key", "placeholder": "fake", "secretEnv": "KEY"}
REPORT = "%{stderr}%{http_code} %{size_download}\n"
Client = Callable[..., list[str]]


def start(stack: ExitStack, *argv: str | Path, cwd: Path) -> subprocess.Popen[str]:
    process = stack.enter_context(
        subprocess.Popen(argv, cwd=cwd, stdout=subprocess.PIPE, text=True)
    )
    stack.callback(process.terminate)
    return process


def start_mitmproxy(stack: ExitStack, home: Path, authority: Authority) -> Client:
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        port = reserved.getsockname()[1]
    settings = [f"confdir={home}", f"ssl_verify_upstream_trusted_ca={authority.file}"]
    settings += ["listen_host=127.0.0.1", f"listen_port={port}", "stream_large_bodies=1m"]
    program = peer_programs(Path(__file__).with_name("mitmproxy.txt")) / "mitmdump"
    start(stack, program, "--quiet", *(f"--set={each}" for each in settings), cwd=home)

    def listens() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(listens, "mitmproxy")
    return partial(curl, f"http://127.0.0.1:{port}", home / "mitmproxy-ca-cert.pem")


def curl(proxy: str, ca_file: Path, *words: str) -> list[str]:
    options = ["--silent", "--no-progress-meter", "--http1.1", "--header", "X-Key: fake"]
    options += ["--proxy", proxy, "--noproxy", "", "--cacert", str(ca_file), "--write-out", REPORT]
    return subprocess.run(
        ["curl", *options, *words], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ).stderr.splitlines()


def rate(amount: int, client: Client, words: list[str], expected: list[str]) -> float:
    def work() -> None:
        assert client(*words) == expected

    return amount / seconds(work)


def host_rows(bench: Bench, stack: ExitStack, authority: Authority, url: str) -> Iterator[Row]:
    def esq_with(name: str, **keys: object) -> Client:
        (home := bench.scratch / name).mkdir()
        rule = {"origin": url, "allowCidrs": ["127.0.0.1/32"], **keys}
        env = {"ESQ_UPSTREAM_CA": str(authority.file), "KEY": "sk-" + "0123456789" * 4}
        proxy = stack.enter_context(closing(BareProxy(home, [rule], env)))
        return partial(curl, proxy.url, proxy.ca_file)

    clients = [esq_with("plain"), esq_with("keyed", credential=CREDENTIAL)]
    clients.append(start_mitmproxy(stack, bench.scratch, authority) if bench.with_peers else curl)
    count, size = (200, 32) if bench.quick else (3000, 512)
    small = ["--parallel", "--parallel-max", "8", f"{url}/0?[1-{count}]"]
    for measure, unit, amount, words, expected, target in (
        ("Small HTTPS requests", "requests/s", count, small, ["200 2"] * count, 5),
        ("One HTTPS download", "MiB/s", size, [f"{url}/{size}"], [f"200 {size * MIB}"], 3),
    ):
        *ours, theirs = (partial(rate, amount, client, words, expected) for client in clients)
        plain, keyed, peer = bench.interleave(5, *ours, peers=[theirs])
        yield Row(measure, unit, plain, peer, "mitmproxy", times_better=target)
        yield Row("The same with a credential, so with redaction", unit, keyed, peer, "mitmproxy")


def guest_rows(bench: Bench, authority: Authority, port: int) -> Iterator[Row]:
    size = 8 if bench.quick else 64
    url = f"https://localhost:{port}"

    def download(url: str, script: str, *options: str | Path) -> float:
        server = start_server(bench.esq, *MACHINE, *options)
        fetch = f"{script} -fo /dev/null -w '%{{speed_download}} ' {url}"
        speeds = server.sh(f"{fetch}/0 && {fetch}/{size}")
        server.stop()
        return float(speeds.split()[1]) / MIB

    def allowed(url: str, script: str) -> Callable[[], float]:
        return partial(download, url, script, "--allow", url, "--upstream-ca", authority.file)

    nic = partial(download, url, "curl --insecure --connect-to ::10.0.2.2:", "--network", "full")
    proxied, peer = bench.interleave(3, allowed(url, "curl"), peers=[nic])
    yield Row("An HTTPS download by curl in the guest", "MiB/s", proxied, peer, "QEMU's NIC")

    # An earlier esq, which `make bench BEFORE=` runs, has no direct connections.
    if "public" in bench.esq.run("network", "allow", "--help").stdout:
        url = f"https://host.esq.internal:{port}"
        unaware = allowed(url, "curl --noproxy '*'")
        direct, peer = bench.interleave(5, unaware, peers=[allowed(url, "curl")])
        yield Row("The same without the proxy variables", "MiB/s", direct, peer, "with them")


def rows(bench: Bench) -> Iterator[Row]:
    authority = Authority(bench.scratch / "authority")
    with ExitStack() as stack:
        origin = start(stack, "node", "-e", ORIGIN, cwd=authority.file.parent)
        assert origin.stdout
        port = int(origin.stdout.readline())
        if (BUILD / "tests/tools/bare_proxy").exists():
            yield from host_rows(bench, stack, authority, f"https://localhost:{port}")
        else:
            note(f"there is no tests/tools/bare_proxy in {BUILD}, so its rows are left out")
        yield from guest_rows(bench, authority, port)
