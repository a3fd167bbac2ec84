"""`esq gateway` through E2B's Python SDK: a command's delay, files, and the memory of a crowd."""

import filecmp
import http.client
import json
import os
import struct
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from e2b import Sandbox

from debian import Debian
from gateway import Gateway
from harness import MACHINE, MIB, Bench, Row, Samples, memory_mib, process_tree, seconds, typical
from serving import Server, start_server

FILE_MIB = 64
CROWD = 100
# The SDK asks for a login shell, and /exec starts a plain one.
LOGIN_TRUE = ". /etc/profile; . ~/.profile; true"


def command_rows(bench: Bench, gateway: Gateway, sandbox: Sandbox, peer: Server) -> Iterator[Row]:
    start = json.dumps(
        {"process": {"cmd": "/bin/bash", "args": ["-l", "-c", "true"]}, "stdin": False}
    ).encode()
    headers = {
        "Content-Type": "application/connect+json",
        "Connect-Timeout-Ms": "60000",
        "E2b-Sandbox-Id": sandbox.sandbox_id,
        "X-Access-Token": sandbox._envd_access_token or "",
    }
    to_gateway = http.client.HTTPConnection("127.0.0.1", gateway.port)
    to_peer = http.client.HTTPConnection(peer.host)

    def without_sdk() -> None:
        body = struct.pack(">BI", 0, len(start)) + start
        to_gateway.request("POST", "/process.Process/Start", body, headers)
        assert b"exit status 0" in to_gateway.getresponse().read()

    def through_exec(command: str) -> None:
        body = json.dumps({"command": command})
        to_peer.request("POST", "/exec", body, {"Content-Type": "application/json"})
        assert json.load(to_peer.getresponse())["exitCode"] == 0

    with closing(to_gateway), closing(to_peer):
        whole, bare, login, plain = bench.interleave(
            12,
            typical(lambda: seconds(lambda: sandbox.commands.run("true")), 7),
            typical(lambda: seconds(without_sdk), 7),
            typical(lambda: seconds(lambda: through_exec(LOGIN_TRUE)), 7),
            typical(lambda: seconds(lambda: through_exec("true")), 7),
        )
    added = Samples([ours - theirs for ours, theirs in zip(bare.values, login.values, strict=True)])
    yield Row('`commands.run("true")`', "s", whole, plain, "`/exec`, with no login profile")
    yield Row("The same request without the SDK", "s", bare, login, "`/exec`, with the profile")
    yield Row("What the gateway adds to that", "s", added, under=0.005)


def file_rows(bench: Bench, sandbox: Sandbox, peer: Server) -> Iterator[Row]:
    original, copy = bench.scratch / "original", bench.scratch / "copy"
    original.write_bytes(data := os.urandom(FILE_MIB * MIB))

    def upload(work: Callable[[], object], sh: Callable[[str], object]) -> Callable[[], float]:
        def run() -> float:
            took = seconds(work)
            sh(f"test $(stat -c %s /root/file) = {len(data)} && rm /root/file && sync")
            return FILE_MIB / took

        return run

    def download(work: Callable[[], object]) -> Callable[[], float]:
        def run() -> float:
            took = seconds(work)
            assert filecmp.cmp(original, copy, shallow=False)
            copy.unlink()
            return FILE_MIB / took

        return run

    def write_stream() -> None:
        with original.open("rb") as file:
            sandbox.files.write("/root/file", file)

    def read_stream() -> None:
        with copy.open("wb") as file:
            file.writelines(sandbox.files.read("/root/file", format="stream"))

    def copy_in() -> None:
        bench.esq.run("cp", original, ":/root/file")

    streamed, form, copied = bench.interleave(
        5,
        upload(write_stream, sandbox.commands.run),
        upload(lambda: sandbox.files.write("/root/file", data), sandbox.commands.run),
        upload(copy_in, peer.sh),
    )
    yield Row(
        "`files.write` of an open file", "MiB/s", streamed, copied, "`esq cp`", times_worse=1.25
    )
    yield Row(
        "`files.write` of bytes, as a form", "MiB/s", form, copied, "`esq cp`", times_worse=1.25
    )
    write_stream()
    copy_in()
    sandbox.commands.run("sync")
    peer.sh("sync")
    streamed, copied = bench.interleave(
        7, download(read_stream), download(lambda: bench.esq.run("cp", ":/root/file", copy))
    )
    yield Row("`files.read` as a stream", "MiB/s", streamed, copied, "`esq cp`", times_worse=1.25)


def crowd_rows(bench: Bench, gateway: Gateway) -> Iterator[Row]:
    def make(_: int) -> Sandbox:
        sandbox = Sandbox.create(gateway.template, timeout=3600)
        sandbox.commands.run("true")
        return sandbox

    count = 3 if bench.quick else CROWD
    with ThreadPoolExecutor(3) as pool:
        crowd = list(pool.map(make, range(count)))
        time.sleep(2)
        statuses = (bench.esq.run("inspect", each.sandbox_id, "--json") for each in crowd)
        owners = [json.loads(status.stdout)["pid"] for status in statuses]
        largest = max(
            sum(memory_mib(pid, "RssAnon") for pid in process_tree(owner)) for owner in owners
        )
        own = memory_mib(gateway.pid, "VmRSS")
        assert all(pool.map(lambda sandbox: sandbox.kill(), crowd))
    measure = f"Private memory of the largest of {count} idle sandboxes"
    yield Row(measure, "MiB", Samples([largest]), under=50)
    yield Row("Resident memory of the gateway with them", "MiB", Samples([own]), under=32)


def rows(bench: Bench) -> Iterator[Row]:
    image = Debian("base", "debian-base")(bench.esq)
    with closing(Gateway(bench.esq, image, "--total-memory", "64G")) as gateway, gateway.in_use():
        peer = start_server(bench.esq, *MACHINE, image=image)
        sandbox = Sandbox.create(image, timeout=3600, cpu_count=2, memory_mb=1024)
        yield from command_rows(bench, gateway, sandbox, peer)
        yield from file_rows(bench, sandbox, peer)
        sandbox.kill()
        peer.stop()
        yield from crowd_rows(bench, gateway)
