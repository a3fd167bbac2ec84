"""Pods that the real API server keeps and no node runs. One server answers for them all."""

import json
import subprocess
import threading
from collections import defaultdict
from contextlib import closing, suppress
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_network

from cluster import COMPONENT, Api, Deployment

NETWORK = ip_network("10.98.0.0/16")
RUNNING = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


class Answer(BaseHTTPRequestHandler):
    server: "PodServer"

    def do_POST(self) -> None:
        call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.started[self.connection.getsockname()[0]].append(call["record"]["id"])
        self.wfile.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{}")


class PodServer(ThreadingHTTPServer):
    request_queue_size = 1024
    started: defaultdict[str, list[str]]


class SimulatedPods(Deployment):
    """`started` has, for each pod's address, the sandboxes that gateways have started in it."""

    def __init__(self, ready: int) -> None:
        subprocess.run(["ip", "route", "replace", "local", str(NETWORK), "dev", "lo"], check=True)
        self._server = PodServer(("0.0.0.0", 8691), Answer)
        self.started = self._server.started = defaultdict(list)
        self._is_open = True
        super().__init__("simulated", 0, "--ready", str(ready))
        for work in (self._server.serve_forever, self._act_as_kubelet):
            threading.Thread(target=work, daemon=True).start()

    def manifests(self, *options: str) -> str:
        never = "    restartPolicy: Never\n"
        text = super().manifests(*options)
        assert never in text
        return text.replace(never, f"{never}    schedulerName: none\n")

    def close(self) -> None:
        self._is_open = False
        self.remove()
        self._server.shutdown()
        self._server.server_close()

    def _act_as_kubelet(self) -> None:
        """The server ends a watch that falls behind, and the next one begins with what is left."""
        addresses, seen = NETWORK.hosts(), set()
        path = f"pods?watch=1&labelSelector={COMPONENT}!=gateway&fieldSelector=status.phase=Pending"
        while self._is_open:
            with closing(Api(self.namespace)) as watcher, closing(Api(self.namespace)) as api:
                with suppress(OSError, HTTPException):
                    for line in watcher.open("GET", path):
                        name = json.loads(line)["object"]["metadata"].get("name")
                        if name and name not in seen:
                            status = RUNNING | {"podIP": str(next(addresses))}
                            api.call("PATCH", f"pods/{name}/status", {"status": status})
                            seen.add(name)
