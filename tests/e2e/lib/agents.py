"""The real coding agents from npm, and a scripted model on loopback for them to talk to."""

import fcntl
import json
import os
import subprocess
import threading
from collections.abc import Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from support import TEST_CACHE, Esq

Json = dict[str, Any]
PINNED = {"codex": "@openai/codex@0.169.0", "claude": "@anthropic-ai/claude-code@2.1.328"}
CODEX_EXEC = ("exec", "--skip-git-repo-check", "--ephemeral", "--json")
CLAUDE_PRINT = ("-p", "go", "--permission-mode", "default", "--allowedTools", "Bash")


def npm_programs(package: str) -> Path:
    """Installs NAME@VERSION into the test cache once, and returns its directory of programs."""
    prefix = TEST_CACHE / "npm" / package.rpartition("/")[2]
    prefix.mkdir(parents=True, exist_ok=True)
    with open(prefix / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            install = ["npm", "install", "--prefix", str(prefix), "--no-audit", "--no-fund"]
            subprocess.run([*install, "--ignore-scripts", package], check=True)
            # Claude Code's install script would put its native program here.
            for native in prefix.glob("node_modules/@anthropic-ai/claude-code-*/claude"):
                (prefix / "node_modules/.bin/claude").unlink()
                (prefix / "node_modules/.bin/claude").symlink_to(native)
            (prefix / "complete").touch()
    return prefix / "node_modules/.bin"


def agent_environment(agent: str, release: str) -> dict[str, str | None]:
    """Puts the "pinned" or "newest" release on PATH, and unsets any account of the user's own."""
    package = PINNED[agent]
    if release == "newest":
        name = package.rpartition("@")[0]
        newest = subprocess.check_output(["npm", "view", name, "version"], text=True)
        package = f"{name}@{newest.strip()}"
    own = ("ANTHROPIC", "CLAUDE", "CODEX", "OPENAI")
    unset = [name for name in os.environ if name.startswith(own) or name.lower().endswith("_proxy")]
    return {**dict.fromkeys(unset), "PATH": f"{npm_programs(package)}:{os.environ['PATH']}"}


class Model(ThreadingHTTPServer):
    """Makes the scripted tool calls one at a time, keeps their results, and then says "done"."""

    def __init__(self, calls: Sequence[Json]) -> None:
        super().__init__(("127.0.0.1", 0), ModelHandler)
        self.calls = calls
        self.requests: list[tuple[dict[str, str], Json]] = []
        self.results: list[str] = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()

    def next_call(self, results: list[Any]) -> Json | None:
        self.results = [text if isinstance(text, str) else json.dumps(text) for text in results]
        return self.calls[len(results)] if len(results) < len(self.calls) else None

    def answer_codex(self, request: Json) -> list[Json]:
        outputs = [item for item in request["input"] if item.get("type", "").endswith("_output")]
        call = self.next_call([item["output"] for item in outputs])
        content = [{"type": "output_text", "text": "done"}]
        item: Json = {"type": "message", "role": "assistant", "id": "m", "content": content}
        if call:
            item = {**call, "call_id": f"c{len(outputs)}"}
        response = {"id": f"r{len(outputs)}"}
        return [
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": response},
        ]

    def answer_claude(self, request: Json) -> list[Json]:
        contents = [m["content"] for m in request["messages"] if isinstance(m["content"], list)]
        results = [b["content"] for each in contents for b in each if b["type"] == "tool_result"]
        call = self.next_call(results) if request.get("tools") else None
        block: Json = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": "done"}
        if call:
            arguments = dict(call)
            name = arguments.pop("tool", "Bash")
            block = {"type": "tool_use", "id": f"t{len(results)}", "name": name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"m{len(self.requests)}", "type": "message", "role": "assistant"}
        stop = {"stop_reason": "tool_use" if call else "end_turn"}
        return [
            {
                "type": "message_start",
                "message": {**message, "model": request["model"], "content": [], "usage": usage},
            },
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, "usage": usage},
            {"type": "message_stop"},
        ]


class ModelHandler(BaseHTTPRequestHandler):
    server: Model

    def do_GET(self) -> None:
        """Codex tries a WebSocket first, and takes this status to mean plain HTTP."""
        self.send_error(426)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        answers = {
            "/v1/responses": self.server.answer_codex,
            "/v1/messages": self.server.answer_claude,
        }
        answer = answers.get(self.path.partition("?")[0])
        if not answer:
            self.send_error(404)
            return
        request = json.loads(body)
        self.server.requests.append(({k.lower(): v for k, v in self.headers.items()}, request))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in answer(request):
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


def exec_command(command: str, **arguments: Any) -> Json:
    arguments = {"cmd": command, "yield_time_ms": 30_000, **arguments}
    return {"type": "function_call", "name": "exec_command", "arguments": json.dumps(arguments)}


def codex_config(model: Model) -> str:
    """A user's own settings. Nothing in them leaves loopback."""
    return f"""
        model = "gpt-5.5"
        model_provider = "fake"
        approval_policy = "never"
        check_for_update_on_startup = false
        features.plugins = false
        analytics.enabled = false
        feedback.enabled = false
        model_providers.fake.name = "fake"
        model_providers.fake.base_url = "{model.url}/v1"
        model_providers.fake.wire_api = "responses"
        model_providers.fake.requires_openai_auth = true
        model_providers.fake.request_max_retries = 0
        model_providers.fake.stream_max_retries = 0
    """


def codex_home(esq: Esq, model: Model, more: dict[str, str] | None = None) -> dict[str, str]:
    files = {
        "config.toml": 'sandbox_mode = "workspace-write"\n' + codex_config(model),
        "auth.json": json.dumps({"OPENAI_API_KEY": "the-login"}),
        **(more or {}),
    }
    (esq.home / ".codex").mkdir()
    for name, text in files.items():
        (esq.home / ".codex" / name).write_text(text)
    return files


def claude_environment(model: Model, release: str) -> dict[str, str | None]:
    return {
        **agent_environment("claude", release),
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": "the-login",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
