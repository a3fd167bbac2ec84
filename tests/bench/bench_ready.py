"""What ready VMs take off a create, a revert and a fork, and what they cost."""

import http.client
import json
import os
import struct
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from bench_checkpoints import MARKER, Subject, new_box
from bench_start import qemu_alone
from gateway import Gateway
from harness import CPUS, MACHINE, MEMORY_MIB, Bench, Row, Samples, seconds, typical
from peer import Quicksand
from ready import await_ready, processes_of
from sandboxes import Box, kill_and_wait
from support import wait_until
from templates import gateway_over

BURST = 50
BURST_CLIENTS = 8
FLOOR = "QEMU's own start"
INTERPRETER = "code-interpreter-v1"
IMPORT = ("python3", "-c", "import json")


def when_ready(bench: Bench, purpose: str, run: Callable[[], float]) -> Callable[[], float]:
    """Also waits for the next, whose making would slow the peer."""

    def timed() -> float:
        await_ready(bench.esq, purpose)
        took = run()
        await_ready(bench.esq, purpose)
        return took

    return timed


def revert_and_fork(bench: Bench) -> Iterator[Row]:
    box, ours = new_box(bench, keeps_ready=True)
    ours.checkpoint()
    ours.revert()
    with Quicksand(bench) as vm:
        vm.start(tries=3)
        peer = Subject(vm.execute, vm.checkpoint, vm.revert)
        if bench.with_peers:
            peer.checkpoint()
        revert = when_ready(bench, "a revert", ours.revert)
        mine, theirs = bench.interleave(9, revert, peers=[peer.revert])
    yield Row(
        "Revert to the current checkpoint, then one command", "s", mine, theirs, times_better=5
    )

    def fork() -> float:
        def fork_and_run() -> None:
            box.do("fork", "twin", "--from", ours.last)
            assert Box(bench.esq, "twin").sh(f"cat {MARKER}").strip() == ours.last

        took = seconds(fork_and_run)
        bench.esq.run("rm", "--force", "twin")
        return took

    fork()
    floor = partial(qemu_alone, bench)
    mine, theirs = bench.interleave(11, when_ready(bench, "a fork", fork), peers=[floor])
    yield Row("A further fork, then one command", "s", mine, theirs, FLOOR, times_worse=1.5)
    box.do("rm", "--force")


def throwaway(bench: Bench) -> Row:
    def run(*options: str) -> float:
        words = ("exec", "--image", "alpine", *MACHINE, *options, "--", "true")
        return seconds(lambda: bench.esq.run(*words))

    ready = partial(run, "--keep-ready", "always")
    ready()
    mine, theirs = bench.interleave(9, when_ready(bench, "esq exec", ready), peers=[run])
    kill_and_wait(*processes_of(bench.esq))
    return Row("`esq exec --keep-ready always -- true`", "s", mine, theirs, "warm start")


class Client:
    """The SDK's requests, without the SDK's own time."""

    def __init__(self, gateway: Gateway, template: str) -> None:
        self.gateway, self.template = gateway, template
        self.connection = http.client.HTTPConnection("127.0.0.1", gateway.port)
        self.sandbox: dict[str, Any] = {}

    def create(self) -> None:
        body = json.dumps({"templateID": self.template, "timeout": 3600})
        headers = {"X-API-Key": self.gateway.key, "Content-Type": "application/json"}
        self.connection.request("POST", "/v2/sandboxes", body, headers)
        self.sandbox = json.load(self.connection.getresponse())

    def post(self, path: str, body: bytes, kind: str, port: int) -> bytes:
        headers = {
            "Content-Type": kind,
            "E2b-Sandbox-Id": self.sandbox["sandboxID"],
            "E2b-Sandbox-Port": str(port),
            "X-Access-Token": self.sandbox["envdAccessToken"],
        }
        self.connection.request("POST", path, body, headers)
        return self.connection.getresponse().read()

    def run(self, *argv: str) -> None:
        start = json.dumps({"process": {"cmd": argv[0], "args": argv[1:]}, "stdin": False}).encode()
        body = struct.pack(">BI", 0, len(start)) + start
        reply = self.post("/process.Process/Start", body, "application/connect+json", 49983)
        assert b"exit status 0" in reply

    def run_code(self) -> None:
        assert b'"42"' in self.post("/execute", b'{"code": "6 * 7"}', "application/json", 49999)

    def create_and_run(self) -> None:
        self.create()
        self.run("true")

    def kill(self) -> None:
        assert self.gateway.call("DELETE", f"/sandboxes/{self.sandbox['sandboxID']}")[0] == 204
        self.connection.close()


def busy_seconds() -> float:
    """Of the whole host, since a QEMU's time is added to no process of ours."""
    user, nice, system, _, _, *interrupts = Path("/proc/stat").read_text().split()[1:8]
    return sum(map(int, (user, nice, system, *interrupts))) / os.sysconf("SC_CLK_TCK")


def burst(bench: Bench, gateway: Gateway) -> Iterator[Row]:
    count = 4 if bench.quick else BURST
    times: dict[str, list[float]] = {"gateway": [], "exec": []}

    def rate(kind: str, work: Callable[[int], object]) -> float:
        before = busy_seconds()
        with ThreadPoolExecutor(BURST_CLIENTS) as pool:
            took = seconds(lambda: list(pool.map(work, range(count))))
        times[kind].append((busy_seconds() - before) / count)
        return count / took

    def cycle(_: int) -> None:
        client = Client(gateway, "alpine")
        client.create_and_run()
        client.kill()

    def creates() -> float:
        await_ready(bench.esq, "the template alpine", 2)
        result = rate("gateway", cycle)
        await_ready(bench.esq, "the template alpine", 2)
        return result

    words = ("exec", "--image", "alpine", *MACHINE, "--proxy", "--", "true")
    starts = partial(rate, "exec", lambda _: bench.esq.run(*words))
    mine, theirs = bench.interleave(2, creates, peers=[starts])
    peer = "warm starts with a proxy"
    yield Row(
        f"A burst of {count} creates, each with a command and a kill",
        "sandboxes/s",
        mine,
        theirs,
        peer,
        times_worse=1,
    )
    yield Row("The CPU time of each", "s", Samples(times["gateway"]), Samples(times["exec"]), peer)


def creates(bench: Bench) -> Iterator[Row]:
    size = ("--cpus", CPUS, "--memory", MEMORY_MIB, "--total-memory", "64G")
    with closing(Gateway(bench.esq, "alpine", *size)) as gateway:

        def create() -> float:
            client = Client(gateway, "alpine")
            took = seconds(client.create_and_run)
            client.kill()
            await_ready(bench.esq, "the template alpine", 2)
            return took

        create()
        mine, floor = bench.interleave(11, create, peers=[partial(qemu_alone, bench)])
        yield Row(
            "Create through the gateway, then one command", "s", mine, floor, FLOOR, times_worse=1
        )
        yield from burst(bench, gateway)


def first_and_repeat(
    bench: Bench, gateway: Gateway, template: str, work: Callable[[Client], None]
) -> tuple[Samples, Samples]:
    repeats = Samples()

    def first() -> float:
        client = Client(gateway, template)
        client.create()
        took = seconds(lambda: work(client))
        await_ready(bench.esq, f"the template {template}")
        repeats.values.append(typical(lambda: seconds(lambda: work(client)), 5)())
        client.kill()
        return took

    # The first has no ready VM, and that of the next was begun before any command.
    first()
    first()
    repeats.values.clear()
    return bench.interleave(5, first)[0], repeats


def first_work(bench: Bench) -> Iterator[Row]:
    with gateway_over(bench.esq, "jupyter", "--ready", 1) as gateway:
        body = {"templateID": INTERPRETER, "timeout": 1}
        wait_until(lambda: gateway.call("POST", "/v2/sandboxes", body)[0] == 201, "a build", 900)
        await_ready(bench.esq, f"the template {INTERPRETER}")
        first, repeat = first_and_repeat(bench, gateway, "base", lambda client: client.run(*IMPORT))
        measure = "A template's first `python3 -c 'import json'`"
        yield Row(measure, "s", first, repeat, "a repeat", times_worse=1.3)
        first, repeat = first_and_repeat(bench, gateway, INTERPRETER, Client.run_code)
        yield Row("Its first `run_code`", "s", first, repeat, "a repeat", times_worse=1.3)


def rows(bench: Bench) -> Iterator[Row]:
    # An earlier build has no ready VMs to wait for.
    if "--ready" not in bench.esq.run("ls", "--help").stdout:
        return
    yield from creates(bench)
    yield from revert_and_fork(bench)
    yield throwaway(bench)
    yield from first_work(bench)
