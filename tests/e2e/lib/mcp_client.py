"""Clients of `esq mcp`: the official SDK's and, for what that cannot send, plain pipes."""

import json
import subprocess
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import Any

from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import Client, StdioServerParameters

from support import Esq, Word

META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


class Session:
    def __init__(self, portal: BlockingPortal, client: Client) -> None:
        self.portal, self.client = portal, client

    def start(self, tool: str, **arguments: Any) -> Future[Any]:
        return self.portal.start_task_soon(partial(self.client.call_tool, tool, arguments))

    def call(self, tool: str, fails: bool = False, **arguments: Any) -> str:
        result = self.start(tool, **arguments).result()
        text = "|".join(block.text for block in result.content)
        assert result.is_error == fails, text
        return text


@contextmanager
def connect(esq: Esq, *args: Word, mode: str = "auto") -> Iterator[Session]:
    program, *words = esq.argv("mcp", *args)
    command = StdioServerParameters(command=program, args=words, env=esq.env, cwd=esq.cwd)
    with start_blocking_portal() as portal:
        with portal.wrap_async_context_manager(Client(command, mode=mode)) as client:
            yield Session(portal, client)


def send(process: subprocess.Popen[str], number: int | None, method: str, **params: Any) -> None:
    assert process.stdin
    request = {"jsonrpc": "2.0", "method": method, "params": {**params, "_meta": META}}
    print(json.dumps({**request, "id": number} if number else request), file=process.stdin)
    process.stdin.flush()


def send_command(process: subprocess.Popen[str], number: int, command: str) -> None:
    send(process, number, "tools/call", name="run_command", arguments={"command": command})


def receive(process: subprocess.Popen[str]) -> Any:
    assert process.stdout
    return json.loads(process.stdout.readline())
