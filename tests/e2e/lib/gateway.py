"""A real `esq gateway`, and E2B's real SDKs aimed at it."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pytest
from e2b import Sandbox

import cluster
from agents import npm_programs
from debian import Debian
from support import REPOSITORY, Esq, Word, wait_until

JS_SDK = "e2b@2.52.0"
OLD_SDK = REPOSITORY / "tests/e2e/gateway/old-sdk.txt"


def read_exports(text: str) -> dict[str, str]:
    return dict(word.split("=", 1) for word in shlex.split(text) if word != "export")


class Gateway:
    """Runs in the background of one user's esq. `template` names an image with bash and python3."""

    def __new__(cls, *_: Any) -> "Gateway":
        return super().__new__(ClusterGateway if cluster.FOLDER and cls is Gateway else cls)

    def __init__(self, esq: Esq, template: str, *options: Word) -> None:
        self.esq = esq
        self.template = template
        self.options = options
        self.port = 0
        self.env: dict[str, str] = {}
        self.start()

    def start(self, *options: Word) -> None:
        """Starts it again, on the same port and with the same key. Options replace the old."""
        self.options = options or self.options
        started = self.esq.run(
            "gateway", "--detach", "--port", self.port, *self.options, env=self.env
        )
        self.notes: str = started.stderr
        self.env = read_exports(started.stdout)
        self.url = self.env["E2B_API_URL"]
        self.key = self.env["E2B_API_KEY"]
        self.port = int(self.url.rpartition(":")[2])

    @property
    def folder(self) -> Path:
        return self.esq.state / "esq/gateway"

    @property
    def pid(self) -> int:
        return int(json.loads((self.folder / "running.json").read_text())["pid"])

    def kill(self) -> None:
        """As a crash would."""
        status = Path(f"/proc/{self.pid}/fd")
        os.kill(self.pid, signal.SIGKILL)

        def has_ended() -> bool:
            try:
                return not any(any(task.glob("fd/*")) for task in status.parent.glob("task/*"))
            except OSError:
                return False

        wait_until(has_ended, "the gateway's end")

    def close(self) -> None:
        self.esq.run("gateway", "stop", check=False)
        self.esq.run("rm", "--force", "--label", "gateway", check=False)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Aims the SDK of this process at it."""
        with pytest.MonkeyPatch.context() as patch:
            for name in list(os.environ):
                if name.startswith("E2B_") or name.lower().endswith("_proxy"):
                    patch.delenv(name)
            for name, value in self.env.items():
                patch.setenv(name, value)
            yield

    def create(self, **options: Any) -> Sandbox:
        with self.in_use():
            return Sandbox.create(**{"template": self.template, **options})

    def call(
        self, method: str, path: str, body: Any = None, headers: dict[str, str] | None = None
    ) -> tuple[int, Any]:
        """One plain request, with the key unless headers are given. Gives the status and JSON."""
        request = urllib.request.Request(
            self.url + path,
            None if body is None else json.dumps(body).encode(),
            {"Content-Type": "application/json"}
            | ({"X-API-Key": self.key} if headers is None else headers),
            method=method,
        )
        try:
            reply = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
        except urllib.error.HTTPError as refusal:
            reply = refusal
        with reply:
            return reply.status, json.loads(reply.read() or "null")

    def run_client(self, *argv: str | Path, **options: Any) -> str:
        """Runs a program with the SDKs' variables and TEMPLATE, and gives what it printed."""
        env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("E2B_") and not name.lower().endswith("_proxy")
        }
        env |= self.env | {"TEMPLATE": self.template} | options.pop("env", {})
        result = subprocess.run(argv, env=env, text=True, capture_output=True, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return str(result.stdout)

    def run_python(self, script: str, requirements: Path | None = None) -> str:
        """With the current SDK, or in an environment of its own, such as OLD_SDK."""
        if requirements is None:
            return self.run_client(sys.executable, "-c", script)
        # Installed first, while the user's proxy variables still hold.
        venv: list[str | Path] = [REPOSITORY / "tests/venv.sh", requirements, "-c"]
        subprocess.run([*venv, ""], check=True)
        return self.run_client(*venv, script)

    def run_js(self, script: str, package: str = JS_SDK) -> str:
        """An ES module, which can import that package."""
        folder = npm_programs(package).parents[1]
        return self.run_client("node", "--input-type=module", "-e", script, cwd=folder)


class ClusterEsq(Esq):
    """Runs a command in the pod of the sandbox that it names, or else in a gateway's."""

    def __init__(self, esq: Esq, deployment: cluster.Deployment) -> None:
        vars(self).update(vars(esq))
        self.deployment = deployment

    def run(self, *args: Word, **options: Any) -> subprocess.CompletedProcess[Any]:
        variables = [f"{name}={value}" for name, value in options.pop("env", {}).items()]
        words = ["env", *variables, "esq", *self.argv(*args)[1:]]
        named = re.search(r"\bi[a-z0-9]{20}\b", " ".join(words))
        pod = self.deployment.pod_of(named[0]) if named else self.deployment.gateways()[0]
        return self.deployment.esq(pod, *words, **options)


class ClusterGateway(Gateway):
    """Takes Gateway's place in `make test-cluster`. Connections go to two replicas in turn."""

    def __init__(self, esq: Esq, template: str, *options: Word) -> None:
        if options and options[0] != "--base-image":
            pytest.skip("it needs a gateway with options of its own")
        self.deployment = cluster.shared_deployment()
        self.esq = ClusterEsq(esq, self.deployment)
        self.template = template if template == "base" else cluster.TEMPLATE
        self.options = options
        self.env = read_exports(self.esq.run("gateway", "key", "add").stdout)
        self.url = self.env["E2B_API_URL"]
        self.key = self.env["E2B_API_KEY"]
        self.port = cluster.PORT

    def start(self, *options: Word) -> None:
        self.deployment.await_gateways()

    @property
    def pid(self) -> int:
        return cluster.process_at(self.deployment.addresses[0])

    def kill(self) -> None:
        self.deployment.kill(*self.deployment.gateways())

    def close(self) -> None:
        for row in self.call("GET", "/v2/sandboxes")[1]:
            self.call("DELETE", f"/sandboxes/{row['sandboxID']}")
        for kind in ("keys", "templates"):
            self.deployment.api("DELETE", f"secrets?labelSelector={cluster.COMPONENT}={kind}")


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    if cluster.FOLDER:
        lines = (REPOSITORY / "tests/cluster/left-out.txt").read_text().splitlines()
        reasons = dict(line.split(": ", 1) for line in lines if not line.startswith("#"))
        for item in items:
            if reason := reasons.get(item.name.partition("[")[0]):
                item.add_marker(pytest.mark.skip(reason=reason))


def pytest_exception_interact(report: pytest.TestReport) -> None:
    if cluster.FOLDER:
        words = ("-n", "esq", "logs", "-l", "app.kubernetes.io/name=esq", "--prefix", "--tail=30")
        report.sections.append(("The pods' logs", cluster.kubectl(*words, check=False).stdout))


def pytest_unconfigure() -> None:
    cluster.RESOURCES.close()


@pytest.fixture(scope="module")
def gateway(module_esq: Esq, debian: Debian) -> Iterator[Gateway]:
    """One for the module, at which the SDK of the test's own process is aimed."""
    with closing(Gateway(module_esq, debian(module_esq))) as running, running.in_use():
        yield running
