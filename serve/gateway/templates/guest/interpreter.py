"""The code interpreter's server: E2B's HTTP routes in front of Jupyter kernels, one a context."""

import json
import os
import queue
import re
import select
import socket
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from jupyter_client.manager import KernelManager  # type: ignore[import-not-found]

PORT = 49999
HOME = "/home/user"
VARIABLES = Path("/run/sandbox-variables")  # the gateway writes it: NAME=VALUE, each ended by NUL
LANGUAGES = ("python", "bash")
MAX_CONTEXTS = 32
MAX_BODY = 64 << 20
START_SECONDS = 300
KEEPALIVE_SECONDS = 5

FORMATS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    "application/vnd.esq.table+json": "data",
}

EXTENSION_FILE = str(Path(__file__).with_name("kernel.py"))
LOAD_EXTENSION = f"""
import importlib.util, sys
spec = importlib.util.spec_from_file_location("esq_kernel", {EXTENSION_FILE!r})
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])
sys.modules[spec.name].load_ipython_extension(__import__('IPython').get_ipython())
"""
EXTENSION = "__import__('esq_kernel')"

# Every sandbox of the template then has these loaded, and the fonts listed.
WARM_UP = "import pandas, matplotlib.pyplot, matplotlib.backends.backend_agg, PIL.Image"

# A ready VM runs this cell, which leaves no trace, so that QEMU has translated a cell's way.
REHEARSAL = "print(1 + 1); __import__('IPython').display.display(2)"

Line = dict[str, Any]


class Refusal(Exception):
    def __init__(self, status: int, text: str) -> None:
        self.status, self.text = status, text


class KernelLost(Exception):
    pass


def sandbox_variables() -> dict[str, str]:
    items = VARIABLES.read_bytes().split(b"\0") if VARIABLES.exists() else []
    return dict(os.fsdecode(item).partition("=")[::2] for item in items if item)


def line_for(kind: str, content: dict[str, Any]) -> Line | None:
    if kind == "execute_input":
        return {"type": "number_of_executions", "execution_count": content["execution_count"]}
    if kind == "stream":
        return {"type": content["name"], "text": content["text"], "timestamp": time.time_ns()}
    if kind == "error":
        traceback = re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(content["traceback"]))
        return error_line(content["ename"], content["evalue"], traceback)
    if kind not in ("execute_result", "display_data"):
        return None
    data = content["data"]
    line: Line = {"type": "result", "is_main_result": kind == "execute_result"}
    extra = {name: value for name, value in data.items() if name not in FORMATS}
    known = {FORMATS[name]: value for name, value in data.items() if name in FORMATS}
    return line | known | ({"extra": extra} if extra else {})


def error_line(name: str, value: str, traceback: str = "") -> Line:
    return {"type": "error", "name": name, "value": value, "traceback": traceback}


class Context:
    """Hold the lock for any call. The kernel starts when it is first needed."""

    def __init__(self, language: str, cwd: str) -> None:
        self.id, self.language, self.cwd = str(uuid.uuid4()), language, cwd
        self.lock = threading.Lock()
        self.is_removed = False
        self.is_inherited = False  # its kernel is from the template, and has run nothing since
        self._manager: Any = None
        self._client: Any = None
        self._variables: dict[str, str] = {}
        self._has_cell_variables = False

    def describe(self) -> dict[str, str]:
        return {"id": self.id, "language": self.language, "cwd": self.cwd}

    def start(self) -> None:
        if self._manager and self._manager.is_alive():
            return
        self.stop()
        sockets = Path("/run/esq-interpreter")
        sockets.mkdir(mode=0o700, exist_ok=True)
        self._manager = KernelManager(transport="ipc", ip=str(sockets / uuid.uuid4().hex))
        self._variables, self._has_cell_variables = sandbox_variables(), False
        self._manager.start_kernel(
            cwd=self.cwd,
            env=dict(os.environ) | self._variables,
            extra_arguments=["--HistoryManager.enabled=False"],
        )
        self._client = self._manager.blocking_client()
        self._client.start_channels(stdin=False, hb=False)
        self._client.wait_for_ready(START_SECONDS)
        self.run_quietly(f"exec({LOAD_EXTENSION!r}, {{}})")

    def stop(self) -> None:
        if self._client:
            self._client.stop_channels()
        if self._manager and self._manager.has_kernel:
            self._manager.shutdown_kernel(now=True)
        self._manager = self._client = None
        self.is_inherited = False

    def kill(self) -> None:
        """Needs no lock, and makes its holder let go."""
        if provisioner := self._manager and self._manager.provisioner:
            if process := provisioner.process:
                process.kill()

    def _messages(self, request: str) -> Iterator[dict[str, Any] | None]:
        """Those that answer the request, and None at least every quarter of a second."""
        while True:
            try:
                message = self._client.get_iopub_msg(timeout=0.25)
            except queue.Empty:
                if not self._manager.is_alive():
                    raise KernelLost from None
                yield None
                continue
            if message["parent_header"].get("msg_id") != request:
                yield None
            elif message["content"].get("execution_state") == "idle":
                break
            else:
                yield message
        # The replies say nothing more, and would pile up.
        while self._client.shell_channel.msg_ready():
            self._client.get_shell_msg()

    def run_quietly(self, code: str) -> None:
        for message in self._messages(self._client.execute(code, silent=True, stop_on_error=False)):
            if message and message["msg_type"] == "error":
                raise Refusal(500, "cannot set up the kernel: " + message["content"]["evalue"])

    def prepare(self, for_one_cell: dict[str, str]) -> None:
        self.start()
        variables = sandbox_variables()
        changed = dict(variables.items() - self._variables.items())
        if changed or for_one_cell or self._has_cell_variables:
            self.run_quietly(f"{EXTENSION}.set_variables({changed!r}, {for_one_cell!r})")
        self._variables, self._has_cell_variables = variables, bool(for_one_cell)
        if self.is_inherited:
            self.run_quietly(f"{EXTENSION}.reseed()")
            self.is_inherited = False

    def run(self, code: str, send: Callable[[Line | None], bool], counts: bool = True) -> None:
        """send is false once the client has left. That interrupts the cell and keeps its state."""
        if self.language == "bash":
            code = f"{EXTENSION}.run_bash({code!r})"
        request = self._client.execute(
            code, store_history=counts, allow_stdin=False, stop_on_error=False
        )
        is_interrupted, has_begun = False, False
        try:
            for message in self._messages(request):
                line = line_for(message["msg_type"], message["content"]) if message else None
                # An interrupt would be lost on a kernel that has not begun the cell.
                if not is_interrupted and not send(line) and has_begun:
                    is_interrupted = True
                    self._manager.interrupt_kernel()
                has_begun |= line is not None
        except KernelLost:
            self.stop()
            send(error_line("KernelDied", "the kernel has ended, and its variables are lost"))


class Contexts:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._all: dict[str, Context] = {}
        self._defaults: dict[str, Context] = {}

    def add(self, language: str, cwd: str) -> Context:
        if language not in LANGUAGES:
            raise Refusal(400, f"the language '{language}' is not served; use python or bash")
        with self._lock:
            if len(self._all) >= MAX_CONTEXTS:
                raise Refusal(400, f"a sandbox has {MAX_CONTEXTS} contexts at most; remove one")
            context = Context(language, cwd)
            self._all[context.id] = context
        return context

    def default(self, language: str) -> Context:
        with self._lock:
            if language not in self._defaults or self._defaults[language].is_removed:
                self._defaults[language] = self.add(language, HOME)
            return self._defaults[language]

    def find(self, context_id: str) -> Context:
        if context := self._all.get(context_id):
            return context
        raise Refusal(404, f"the context {context_id} was not found")

    def remove(self, context: Context) -> None:
        with self._lock:
            context.is_removed = True
            self._all.pop(context.id, None)
        context.kill()
        with context.lock:
            context.stop()

    def describe(self) -> list[dict[str, str]]:
        with self._lock:
            return [context.describe() for context in self._all.values()]


contexts = Contexts()


def text_field(body: dict[str, Any], key: str) -> str:
    if isinstance(value := body.get(key) or "", str):
        return value
    raise Refusal(400, f"{key} must be a string")


def variables_field(body: dict[str, Any]) -> dict[str, str]:
    variables = body.get("env_vars") or {}
    if isinstance(variables, dict) and all(
        name and "=" not in name and isinstance(value, str) and "\0" not in name + value
        for name, value in variables.items()
    ):
        return variables
    raise Refusal(400, "env_vars must map the names of variables to strings")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        pass

    def read_bytes(self) -> bytes:
        is_chunked = "chunked" in self.headers.get("Transfer-Encoding", "")
        body = bytearray()
        while True:
            if is_chunked:
                size = int(self.rfile.readline(100).partition(b";")[0], 16)
            else:
                size = int(self.headers.get("Content-Length", 0))
            if not 0 <= size <= MAX_BODY - len(body):
                raise Refusal(413, f"a request has {MAX_BODY >> 20} MiB at most")
            body += self.rfile.read(size)
            if is_chunked:
                self.rfile.readline(100)
            if not is_chunked or not size:
                return bytes(body)

    def read_body(self) -> dict[str, Any]:
        try:
            if isinstance(body := json.loads(self.read_bytes() or b"{}"), dict):
                return body
        except ValueError:
            pass
        raise Refusal(400, "the body must be a JSON object")

    def reply(self, status: int, kind: str, text: str) -> None:
        data = text.encode(errors="replace")
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data)))
        if status >= 400:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(data)

    def client_has_left(self) -> bool:
        poll = select.poll()
        poll.register(self.connection, select.POLLRDHUP)
        return bool(poll.poll(0))

    def send_line(self, line: Line | None) -> bool:
        if line is None and time.monotonic() > self.sent_at + KEEPALIVE_SECONDS:
            line = {"type": "keepalive"}
        try:
            if line is not None:
                data = json.dumps(line).encode() + b"\n"
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
                self.sent_at: float = time.monotonic()
        except OSError:
            return False
        return not self.client_has_left()

    def execute(self, body: dict[str, Any], counts: bool = True) -> None:
        code, variables = text_field(body, "code"), variables_field(body)
        context_id, language = text_field(body, "context_id"), text_field(body, "language")
        if context_id and language:
            raise Refusal(400, "give a context or a language, but not both")
        context = (
            contexts.find(context_id)
            if context_id
            else contexts.default(language.lower() or "python")
        )
        with context.lock:
            if self.client_has_left():
                return
            contexts.find(context.id).prepare(variables)
            self.send_response(200)
            self.send_header("Content-Type", "application/x-ndjson")
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            self.sent_at = time.monotonic()
            context.run(code, self.send_line, counts)
        self.send_line({"type": "end_of_execution"})
        self.wfile.write(b"0\r\n\r\n")

    def add_context(self, body: dict[str, Any]) -> dict[str, str]:
        cwd = os.path.join(HOME, text_field(body, "cwd") or HOME)
        if not os.path.isdir(cwd):
            raise Refusal(400, f"there is no directory {cwd}")
        context = contexts.add(text_field(body, "language").lower() or "python", cwd)
        with context.lock:
            context.start()
        return context.describe()

    def route(self) -> None:
        body = self.read_body()
        answer: Any = {}
        match self.command, self.path.partition("?")[0].strip("/").split("/"):
            case "POST", ["execute"]:
                self.execute(body)
                return
            case "POST", ["rehearse"]:
                self.execute({"code": REHEARSAL}, counts=False)
                return
            case "GET", ["health"]:
                pass
            case "GET", ["contexts"]:
                answer = contexts.describe()
            case "POST", ["contexts"]:
                answer = self.add_context(body)
            case "DELETE", ["contexts", context_id]:
                contexts.remove(contexts.find(context_id))
            case "POST", ["contexts", context_id, "restart"]:
                context = contexts.find(context_id)
                context.kill()
                with context.lock:
                    context.stop()
                    contexts.find(context_id).start()
            case _:
                raise Refusal(404, "there is no such route")
        self.reply(200, "application/json", json.dumps(answer))

    def do_GET(self) -> None:
        try:
            self.route()
        except Refusal as refusal:
            self.reply(refusal.status, "text/plain; charset=utf-8", refusal.text)
        except (BrokenPipeError, ConnectionResetError):
            self.close_connection = True
        except (KernelLost, RuntimeError, OSError) as failure:
            self.reply(500, "text/plain; charset=utf-8", f"the kernel did not start: {failure}")

    do_POST = do_DELETE = do_GET


class Server(ThreadingHTTPServer):
    request_queue_size = socket.SOMAXCONN


def main() -> None:
    context = contexts.default("python")
    context.start()
    context.run_quietly(f"exec({WARM_UP!r}, {{}})")
    context.is_inherited = True
    print("the kernel is ready", file=sys.stderr)
    Server(("127.0.0.1", PORT), Handler).serve_forever()


if __name__ == "__main__":
    main()
