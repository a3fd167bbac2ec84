"""Commands in a VM that is already running, and what such a VM costs."""

import http.client
import json
import os
import time
from collections.abc import Iterator
from contextlib import closing

from harness import (
    MACHINE,
    MIB,
    Bench,
    Row,
    Samples,
    memory_mib,
    process_tree,
    seconds,
    typical,
)
from peer import Quicksand
from serving import Server, start_server

TEXT = "/root/text"
TEXT_MIB = 32
LINE = "A line of plain text, as long as one in a log or a source file."
MAKE_TEXT = (
    f"yes '{LINE}' | head -n {MIB // (len(LINE) + 1)} >{TEXT}.part; "
    f"for i in $(seq {TEXT_MIB}); do cat {TEXT}.part; done >{TEXT}; sync"
)


def drain(bench: Bench, expected_mib: int, *args: str) -> float:
    """Reads all that `esq exec` prints, and returns that process's peak memory in MiB."""
    process = bench.esq.start("exec", *args)
    assert process.stdout
    buffer, total, peak = bytearray(MIB), 0, 0.0
    while count := os.readv(process.stdout.fileno(), [buffer]):
        total += count
        # While more is to come than a pipe holds, the process is sure to be there.
        if not peak and total > (expected_mib - 4) * MIB:
            peak = memory_mib(process.pid, "VmHWM")
    assert (process.wait(), total) == (0, expected_mib * MIB)
    return peak


def idle_memory(bench: Bench, server: Server, vm: Quicksand) -> Row:
    server.sh("true")
    vm.execute("true")
    time.sleep(2)
    ours, theirs = (
        Samples([sum(memory_mib(pid, "RssAnon") for pid in pids)])
        for pids in (
            process_tree(server.listening["pid"]),
            [vm.qemu_pid()] if bench.with_peers else [],
        )
    )
    return Row("Anonymous memory of an idle VM, QEMU included", "MiB", ours, theirs, under=64)


def latency(bench: Bench, server: Server, vm: Quicksand) -> Row:
    def post() -> None:
        connection.request("POST", "/exec", '{"command":"true"}', headers)
        assert json.load(connection.getresponse())["exitCode"] == 0

    headers = {"Content-Type": "application/json"}
    with closing(http.client.HTTPConnection(server.host)) as connection:
        ours, theirs = bench.interleave(
            10,
            typical(lambda: seconds(post), 20),
            peers=[typical(lambda: seconds(lambda: vm.execute("true")), 20)],
        )
    return Row("`true` through `/exec` in a running VM", "s", ours, theirs, times_better=3)


def output_rates(bench: Bench, server: Server, vm: Quicksand) -> Iterator[Row]:
    def esq() -> float:
        return TEXT_MIB / seconds(lambda: drain(bench, TEXT_MIB, "--", "cat", TEXT))

    def streaming() -> float:
        chunks: list[str] = []
        took = seconds(lambda: vm.execute(f"cat {TEXT}.part", on_stdout=chunks.append))
        assert (length := sum(map(len, chunks))) == MIB, length
        return 1 / took

    def buffering() -> float:
        outputs: list[str] = []
        took = seconds(lambda: outputs.append(vm.execute(f"cat {TEXT}")))
        assert len(outputs[0]) == TEXT_MIB * MIB
        return TEXT_MIB / took

    def within_the_guest() -> float:
        return TEXT_MIB / seconds(lambda: server.sh(f"cat {TEXT} | dd of=/dev/null bs=128k 2>&1"))

    server.sh(MAKE_TEXT)
    vm.execute(MAKE_TEXT)
    peers = streaming, buffering, typical(within_the_guest, 5)
    ours, streamed, buffered, piped = bench.interleave(3, typical(esq, 5), peers=peers)
    for theirs, name in ((streamed, "Quicksand, streaming"), (buffered, "Quicksand, buffering")):
        yield Row("`cat` of a large text file", "MiB/s", ours, theirs, name, times_better=50)
    yield Row("`cat` of a large text file", "MiB/s", ours, piped, "a pipe within the guest")


def output_memory(bench: Bench, server: Server) -> Row:
    copies = 1024 // TEXT_MIB
    client = drain(bench, copies * TEXT_MIB, "--", "cat", *[TEXT] * copies)
    peak = client + memory_mib(server.listening["pid"], "VmHWM")
    measure = "Peak memory of `esq exec` and `esq serve` together, for 1 GiB of output"
    return Row(measure, "MiB", Samples([peak]), under=32)


def rows(bench: Bench) -> Iterator[Row]:
    with Quicksand(bench) as vm:
        vm.start(tries=3)
        server = start_server(bench.esq, *MACHINE)
        yield idle_memory(bench, server, vm)
        yield latency(bench, server, vm)
        yield from output_rates(bench, server, vm)
    yield output_memory(bench, server)
