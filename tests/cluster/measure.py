"""The figures of the gateway on Kubernetes, for `make bench-cluster`."""

import http.client
import json
import os
import struct
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cluster
from debian import Debian
from gateway import Gateway, read_exports
from harness import Bench, Row, Samples, memory_mib, seconds
from ready import await_ready
from simulated_pods import SimulatedPods
from support import isolate_environment, wait_until
from table import markdown, shortfalls

CROWD = 5000
CLIENTS = 16
LOCAL = "on one host"


class LocalGateway(Gateway):
    pass


class Client:
    """The SDK's requests to one gateway, without the SDK's own time."""

    def __init__(self, address: str, port: int, key: str) -> None:
        self.connection = http.client.HTTPConnection(address, port)
        self.key = key
        self.sandbox: dict[str, str] = {}

    def call(self, method: str, path: str, body: Any = None) -> Any:
        headers = {"X-API-Key": self.key, "Content-Type": "application/json"}
        self.connection.request(method, path, body and json.dumps(body), headers)
        reply = self.connection.getresponse()
        text = reply.read()
        assert reply.status < 300, text
        return json.loads(text or "null")

    def create(self) -> None:
        body = {"templateID": cluster.TEMPLATE, "timeout": 3600}
        self.sandbox = self.call("POST", "/v2/sandboxes", body)

    def change(self, method: str, action: str, body: Any = None) -> None:
        self.call(method, f"/sandboxes/{self.sandbox['sandboxID']}{action}", body)

    def run(self) -> None:
        start = json.dumps({"process": {"cmd": "true"}, "stdin": False}).encode()
        headers = {
            "Content-Type": "application/connect+json",
            "E2b-Sandbox-Id": self.sandbox["sandboxID"],
            "X-Access-Token": self.sandbox["envdAccessToken"],
        }
        body = struct.pack(">BI", 0, len(start)) + start
        self.connection.request("POST", "/process.Process/Start", body, headers)
        assert b"exit status 0" in self.connection.getresponse().read()


def sandboxes(bench: Bench) -> Iterator[Row]:
    deployment = cluster.shared_deployment()
    remote = Gateway(bench.esq, cluster.TEMPLATE)
    local = LocalGateway(bench.esq, Debian("sdk", cluster.TEMPLATE)(bench.esq))
    local.create().kill()
    places = [(deployment.addresses[0], cluster.PORT, remote.key)]
    places.append(("127.0.0.1", local.port, local.key))
    times: list[dict[str, Samples]] = [{}, {}]

    def settle(sandbox_pods: int) -> None:
        wait_until(lambda: len(deployment.pods("sandbox")) <= sandbox_pods, "the pods to go")
        deployment.await_ready_pods()
        await_ready(bench.esq, "the template", 2)
        time.sleep(1)  # For the nodes to clear up, which nothing announces.

    def note(side: int, name: str, took: float) -> float:
        times[side].setdefault(name, Samples()).values.append(took)
        return took

    def create(side: int) -> float:
        client = Client(*places[side])
        settle(0)
        took = note(side, "The create alone", seconds(client.create)) + seconds(client.run)
        client.change("DELETE", "")
        return took

    def resume(side: int) -> float:
        client = Client(*places[side])
        client.create()
        client.run()
        settle(1)
        note(side, "A first pause", seconds(lambda: client.change("POST", "/pause")))
        settle(0)
        took = seconds(lambda: client.change("POST", "/connect", {"timeout": 3600}))
        took += seconds(client.run)
        settle(1)
        note(side, "A second pause", seconds(lambda: client.change("POST", "/pause")))
        client.change("DELETE", "")
        return took

    with closing(local):
        ours, theirs = bench.interleave(7, partial(create, 0), partial(create, 1))
        yield Row("A create from a ready pod, then `true`", "s", ours, theirs, LOCAL, times_worse=3)
        ours, theirs = bench.interleave(3, partial(resume, 0), partial(resume, 1))
        yield Row("A resume through the store, then `true`", "s", ours, theirs, LOCAL)
        yield from (Row(name, "s", times[0][name], times[1][name], LOCAL) for name in times[0])

    deployment.apply("--ready", "0")

    def create_with_new_pod() -> float:
        wait_until(lambda: not deployment.pods("ready") + deployment.pods("sandbox"), "no pods")
        client = Client(deployment.addresses[0], cluster.PORT, remote.key)
        took = seconds(client.create) + seconds(client.run)
        client.change("DELETE", "")
        return took

    [took] = bench.interleave(3, create_with_new_pod)
    yield Row("A create with no ready pod, then `true`", "s", took)


def cpu_seconds(pids: list[int]) -> float:
    stats = [Path(f"/proc/{pid}/stat").read_text().split() for pid in pids]
    return sum(int(stat[13]) + int(stat[14]) for stat in stats) / os.sysconf("SC_CLK_TCK")


def requests_during(work: Callable[[], object]) -> Counter[str]:
    """Those of the gateways, from the API server's audit log."""
    assert cluster.FOLDER
    with open(cluster.FOLDER / "audit.log") as log:
        log.seek(0, os.SEEK_END)
        work()
        events = [json.loads(line) for line in log if "simulated:esq-gateway" in line]
    return Counter(f"{each['verb']} {each['objectRef']['resource']}" for each in events)


def crowd(bench: Bench) -> Iterator[Row]:
    def row(measure: str, unit: str, value: float) -> Row:
        return Row(measure, unit, Samples([value]))

    simulated = SimulatedPods(ready=100)
    simulated.await_ready_pods(100)
    exports = simulated.esq(simulated.gateways()[0], "esq", "gateway", "key", "add").stdout
    key = read_exports(exports)["E2B_API_KEY"]
    pids = list(map(cluster.process_at, simulated.addresses))

    def memory() -> float:
        return max(memory_mib(pid, "VmRSS") for pid in pids)

    def create(number: int) -> None:
        Client(simulated.addresses[number % 2], cluster.PORT, key).create()

    def create_all() -> None:
        with ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(create, range(CROWD)))
        simulated.await_ready_pods(100)

    yield row("A gateway's memory with no sandbox", "MiB", memory())
    began, busy = time.monotonic(), cpu_seconds(pids)
    requests = requests_during(create_all)
    rate, busy = CROWD / (time.monotonic() - began), cpu_seconds(pids) - busy
    assert len(simulated.started) == sum(map(len, simulated.started.values())) == CROWD
    yield row(f"With {CROWD:,}", "MiB", memory())
    yield row("Their creates", "sandboxes/s", rate)
    yield row("Both gateways' CPU time for each", "s", busy / CROWD)
    yield row("API calls for each", "requests", requests.total() / CROWD)
    print(requests, file=sys.stderr)

    busy = cpu_seconds(pids)
    requests = requests_during(lambda: time.sleep(60))
    yield row("Both gateways' CPU time in an idle minute", "s", cpu_seconds(pids) - busy)
    yield row("API calls in that minute", "requests", requests.total())

    client = Client(simulated.addresses[0], cluster.PORT, key)
    [took] = bench.interleave(5, lambda: seconds(lambda: client.call("GET", "/v2/sandboxes")))
    yield Row("A page of `Sandbox.list`", "s", took)
    simulated.kill(simulated.gateways()[1])
    yield row("Replacing a killed gateway", "s", seconds(simulated.await_gateways))


def main() -> None:
    isolate_environment()
    for topic in (sandboxes, crowd):
        if sys.argv[1:] in ([], [topic.__name__]):
            with TemporaryDirectory(dir=cluster.FOLDER) as scratch:
                rows = list(topic(Bench(Path(scratch), False, None)))
            print(markdown(rows), *shortfalls(rows), sep="\n", flush=True)


if __name__ == "__main__":
    with cluster.RESOURCES:
        main()
