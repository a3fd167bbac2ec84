"""The cluster of tests/cluster/cluster.sh, and gateways that `esq gateway manifests` puts on it."""

import base64
import hashlib
import http.client
import itertools
import json
import os
import signal
import socket
import ssl
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from seaweed import BUCKET, Seaweed
from support import BINARY, wait_until

FOLDER = Path(os.environ["ESQ_TEST_CLUSTER"]) if "ESQ_TEST_CLUSTER" in os.environ else None
API = "10.96.0.1"
PORT = 8690
TEMPLATE = "debian-sdk"
COMPONENT = "app.kubernetes.io/component"
RESOURCES = ExitStack()

Object = dict[str, Any]


def kubectl(*words: str, check: bool = True, **options: Any) -> subprocess.CompletedProcess[Any]:
    options = {"text": True, "capture_output": True, **options}
    result = subprocess.run(["kubectl", *words], **options)
    assert not check or result.returncode == 0, result.stderr
    return result


class Api:
    """One connection of the cluster's administrator, which is quicker than kubectl."""

    def __init__(self, namespace: str) -> None:
        assert FOLDER
        self._base = f"/api/v1/namespaces/{namespace}/"
        self._token = (FOLDER / "tokens").read_text().partition(",")[0]
        trust = ssl.create_default_context(cafile=FOLDER / "api.crt")
        self._connection = http.client.HTTPSConnection(API, context=trust)

    def open(self, method: str, path: str, body: Any = None) -> http.client.HTTPResponse:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": kind}
        self._connection.request(method, self._base + path, body and json.dumps(body), headers)
        return self._connection.getresponse()

    def call(self, method: str, path: str, body: Any = None) -> Any:
        return json.load(self.open(method, path, body))

    def close(self) -> None:
        self._connection.close()


@cache
def store() -> Seaweed:
    folder = RESOURCES.enter_context(tempfile.TemporaryDirectory(dir=FOLDER))
    return RESOURCES.enter_context(Seaweed(Path(folder), API))


def image() -> str:
    return "localhost/esq:" + subprocess.check_output([BINARY, "--version"], text=True).split()[1]


def is_ready(pod: Object) -> bool:
    return "deletionTimestamp" not in pod["metadata"] and any(
        (each["type"], each["status"]) == ("Ready", "True")
        for each in pod["status"].get("conditions", [])
    )


def process_at(address: str) -> int:
    """The first process of the pod that has this address."""
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if f"ESQ_POD_ADDRESS={address}\0".encode() in environment.read_bytes():
                if "\t1\nNSpgid" in (environment.parent / "status").read_text():
                    return int(environment.parent.name)
    raise LookupError(address)


def pump(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 18):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
        return
    for each in (source, sink):
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)


class Deployment:
    """Gateways in a namespace. Like their Service, `port` gives each connection to the next."""

    def __init__(self, namespace: str, port: int, *options: str) -> None:
        self.namespace = namespace
        self.port = port
        self.addresses: list[str] = []
        self.remove()
        self.apply(*options)
        listener = RESOURCES.enter_context(socket.create_server(("127.0.0.1", port), backlog=1024))
        threading.Thread(target=self._balance, args=[listener], daemon=True).start()

    def manifests(self, *options: str) -> str:
        words = [
            *("gateway", "manifests", "--namespace", self.namespace, "--cpu-share", "2"),
            *("--container-image", image(), "--ready-template", TEMPLATE),
            *("--store", f"s3://{BUCKET}/{self.namespace}", *options),
        ]
        return subprocess.check_output([BINARY, *words], env=store().env, text=True)

    def apply(self, *options: str) -> None:
        text = self.manifests(*options)
        assert 'value: "tcg"' in text and "kvm" not in text
        kubectl("apply", "--warnings-as-errors", "-f", "-", input=text)
        self.await_gateways()

    def remove(self) -> None:
        if self.kubectl("get", "namespace", self.namespace, check=False).returncode == 0:
            self.kubectl("delete", "deployment", "--all")
            with closing(Api(self.namespace)) as api:
                api.call("DELETE", "pods", {"gracePeriodSeconds": 1})
            self.kubectl("delete", "namespace", self.namespace)

    def kubectl(self, *words: str, **options: Any) -> subprocess.CompletedProcess[Any]:
        return kubectl("--namespace", self.namespace, *words, **options)

    def api(self, method: str, path: str, body: Any = None) -> Any:
        with closing(Api(self.namespace)) as api:
            return api.call(method, path, body)

    def pods(self, component: str) -> list[Object]:
        return list(self.api("GET", f"pods?labelSelector={COMPONENT}={component}")["items"])

    def gateways(self) -> list[Object]:
        """Those that are ready. The first does the chores."""
        return sorted(
            filter(is_ready, self.pods("gateway")),
            key=lambda pod: (pod["metadata"]["creationTimestamp"], pod["metadata"]["name"]),
        )

    def await_gateways(self) -> None:
        self.kubectl("rollout", "status", "--timeout", "300s", "deployment/esq-gateway")

        def two() -> list[Object] | None:
            return ready if len(ready := self.gateways()) == 2 else None

        self.addresses = [pod["status"]["podIP"] for pod in wait_until(two, "two gateways", 300)]

    def await_ready_pods(self, count: int = 2) -> None:
        wait_until(lambda: sum(map(is_ready, self.pods("ready"))) >= count, "ready pods", 300)

    def kill(self, *gateways: Object) -> None:
        """As a crash would. Others then take their place."""
        for pod in gateways:
            os.kill(process_at(pod["status"]["podIP"]), signal.SIGKILL)
            self.addresses.remove(pod["status"]["podIP"])
        for pod in gateways:
            self.api("DELETE", f"pods/{pod['metadata']['name']}", {"gracePeriodSeconds": 1})

    def record(self, sandbox_id: str) -> Object | None:
        secret = self.api("GET", f"secrets/esq.sandboxes.{sandbox_id}")
        return "data" in secret and json.loads(base64.b64decode(secret["data"]["document"])) or None

    def pod_of(self, sandbox_id: str) -> Object:
        record = self.record(sandbox_id)
        assert record, f"there is no {sandbox_id}"
        return dict(self.api("GET", f"pods/{record['place']['pod']}"))

    def esq(self, pod: Object, *words: str, **options: Any) -> subprocess.CompletedProcess[Any]:
        stdin = ["--stdin"] if "input" in options else []
        return self.kubectl("exec", *stdin, pod["metadata"]["name"], "--", *words, **options)

    def stored(self) -> Iterator[str]:
        """The keys of its objects in the store."""
        query = f"list-type=2&prefix={self.namespace}%2F"
        token = ""
        while True:
            page = self.s3("GET", f"?{token}{query}").decode()
            yield from (part.partition("<")[0] for part in page.split("<Key>")[1:])
            if not (rest := page.partition("<NextContinuationToken>")[2].partition("<")[0]):
                return
            token = f"continuation-token={rest.replace('/', '%2F')}&"

    def s3(self, method: str, path: str, body: bytes | None = None) -> bytes:
        login = "{AWS_ACCESS_KEY_ID}:{AWS_SECRET_ACCESS_KEY}".format(**store().env)
        curl = ["curl", "-qsf", "--aws-sigv4", "aws:amz:us-east-1:s3", "-u", login, "-X", method]
        data = ["--data-binary", "@-", "-H", "Content-Type: text/plain"] if body else []
        data += ["-H", f"x-amz-content-sha256: {hashlib.sha256(body or b'').hexdigest()}"]
        return subprocess.check_output([*curl, *data, f"{store().url}/{BUCKET}/{path}"], input=body)

    def _balance(self, listener: socket.socket) -> None:
        with suppress(OSError):
            for turn in itertools.count():
                client = listener.accept()[0]
                threading.Thread(target=self._relay, args=[client, turn], daemon=True).start()

    def _relay(self, client: socket.socket, turn: int) -> None:
        with client, suppress(OSError, ZeroDivisionError):
            address = self.addresses[turn % len(self.addresses)]
            with socket.create_connection((address, PORT)) as server:
                for each in (client, server):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                upward = threading.Thread(target=pump, args=[client, server], daemon=True)
                upward.start()
                pump(server, client)
                upward.join()


@cache
def shared_deployment() -> Deployment:
    return Deployment("esq", PORT)


@contextmanager
def one_new_gateway() -> Iterator[None]:
    """On the cluster, each new connection goes to one gateway, which has served nothing before."""
    with ExitStack() as stack:
        if FOLDER:
            deployment = shared_deployment()
            deployment.kill(deployment.gateways()[1])
            deployment.await_gateways()
            stack.callback(deployment.await_gateways)
            del deployment.addresses[0]
        yield
