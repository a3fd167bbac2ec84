"""A client of /codex that keeps notifications, and replies that come out of order."""

import base64
import json
from itertools import count
from typing import Any
from urllib.parse import quote

from serving import PATIENCE, Server

Json = dict[str, Any]


def uri(path: str | bytes) -> str:
    return "file://" + quote(path, safe="/!*'()")


def encode(data: bytes) -> str:
    return base64.b64encode(data).decode()


class Codex:
    def __init__(self, server: Server, path: str = "/codex", handshake: bool = True) -> None:
        self.ws = server.websocket(path, max_size=12 << 20)
        self.numbers = count(1)
        self.replies: dict[Any, Json] = {}
        self.notices: list[Json] = []
        if handshake:
            self.session = self.call("initialize", clientName="test", resumeSessionId=None)
            self.ws.send(json.dumps({"method": "initialized"}))

    def close(self) -> None:
        self.ws.close()

    def send(self, method: str, /, **params: Any) -> int:
        number = next(self.numbers)
        self.ws.send(json.dumps({"id": number, "method": method, "params": params}))
        return number

    def receive(self) -> None:
        message = json.loads(self.ws.recv(PATIENCE))
        if "id" in message:
            assert message["id"] not in self.replies
            self.replies[message["id"]] = message
        else:
            self.notices.append({"method": message["method"], **message["params"]})

    def reply(self, request: Any) -> Json:
        while request not in self.replies:
            self.receive()
        return self.replies.pop(request)

    def result(self, request: Any) -> Json:
        reply = self.reply(request)
        assert "result" in reply, reply
        return dict(reply["result"])

    def call(self, method: str, /, **params: Any) -> Json:
        return self.result(self.send(method, **params))

    def failure(self, request: Any) -> tuple[int, str | None]:
        """The error's code, and the name of its errno."""
        error = self.reply(request)["error"]
        assert error["message"]
        return error["code"], error.get("data", {}).get("code")

    def refusal(self, method: str, /, **params: Any) -> tuple[int, str | None]:
        return self.failure(self.send(method, **params))

    def start_params(self, script: str = "true", **params: Any) -> Json:
        return {
            "processId": f"p{next(self.numbers)}",
            "argv": ["/bin/sh", "-c", script],
            "cwd": "file:///tmp",
            "env": {"PATH": "/usr/bin:/bin"},
            "tty": False,
            **params,
        }

    def start(self, script: str = "true", **params: Any) -> str:
        params = self.start_params(script, **params)
        result = self.call("process/start", **params)
        assert result == {"processId": params["processId"], "sandboxType": "none"}
        assert not self.events(params["processId"])
        return str(params["processId"])

    def events(self, process: str) -> list[Json]:
        return [notice for notice in self.notices if notice["processId"] == process]

    def output(self, process: str, stream: str = "stdout") -> bytes:
        chunks = [event["chunk"] for event in self.events(process) if event.get("stream") == stream]
        return b"".join(map(base64.b64decode, chunks))

    def expect(self, process: str, text: bytes, stream: str = "stdout") -> None:
        while text not in self.output(process, stream):
            self.receive()

    def finish(self, process: str) -> int:
        """Waits for the exit code, and checks the order of all the notifications."""
        while not (events := self.events(process)) or events[-1]["method"] != "process/closed":
            self.receive()
        assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
        assert all(event["method"] == "process/output" for event in events[:-2])
        assert events[-2]["method"] == "process/exited" and events[-2]["sandboxDenied"] is False
        return int(events[-2]["exitCode"])

    def run(self, script: str = "true", **params: Any) -> str:
        process = self.start(script, **params)
        assert self.finish(process) == 0, self.output(process, "stderr")
        return self.output(process).decode()
