"""What esq adds to a command when it is Claude Code's shell prefix."""

import json
import os
from collections.abc import Callable, Iterator, Mapping

from harness import MACHINE, Bench, Row, Samples, seconds
from serving import HANDSHAKE, Server, start_server

PAIRS = 300


def direct_call(server: Server) -> Callable[[], float]:
    """Prepared bytes on a bare socket, since a library's own time would flatter the prefix."""
    handshake = server.encode("GET", "/exec/ws", headers=HANDSHAKE)
    start = json.dumps(
        {"type": "start", "command": "true", "cwd": str(server.esq.cwd), "stdin": False}
    ).ljust(126)
    frame = b"\x81\xfe" + len(start).to_bytes(2, "big") + bytes(4) + start.encode()

    def call() -> None:
        with server.connect() as connection:
            for request, awaited in (handshake, b"\r\n\r\n"), (frame, b'"exitCode":0'):
                connection.sendall(request)
                received = b""
                while awaited not in received:
                    received += (more := connection.recv(4096))
                    assert more, received

    return lambda: seconds(call)


def prefix_call(env: Mapping[str, str]) -> Callable[[], float]:
    def call() -> None:
        program = env["CLAUDE_CODE_SHELL_PREFIX"]
        no_input = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)]
        pid = os.posix_spawn(program, [program, "true"], env, file_actions=no_input)
        assert os.waitpid(pid, 0)[1] == 0

    return lambda: seconds(call)


def rows(bench: Bench) -> Iterator[Row]:
    server = start_server(bench.esq, *MACHINE, "--mount-rw", ".", "--preserve-paths")
    on_socket = json.loads(bench.esq.run("connect", "claude", "--json").stdout)["env"]
    on_port = {**on_socket, "EXTERNAL_SANDBOX_API_URL": server.url}
    previous = os.getcwd()
    os.chdir(bench.esq.cwd)
    try:
        direct, *prefixes = bench.interleave(
            PAIRS, direct_call(server), prefix_call(on_socket), prefix_call(on_port)
        )
    finally:
        os.chdir(previous)
    for way, prefix in zip(("the unix socket", "the TCP port"), prefixes, strict=True):
        measure = f"`true` through Claude Code's prefix, on {way}"
        yield Row(measure, "s", prefix, direct, peer_name="`/exec/ws`")
        added = [1000 * (a - b) for a, b in zip(prefix.values, direct.values, strict=True)]
        yield Row(f"What the prefix adds, on {way}", "ms", Samples(added), under=5)
