"""A real S3 server, SeaweedFS from conda-forge, which checks each request's signature."""

import fcntl
import json
import secrets
import shutil
import socket
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import pytest

from support import TEST_CACHE, wait_until

VERSION = "4.18"
BUCKET = "esq"
SERVICES = ("master", "volume", "filer", "s3")


def weed_program() -> Path:
    """Installs it on first use. Skips the test where that cannot be done."""
    prefix = TEST_CACHE / f"seaweedfs-{VERSION}"
    TEST_CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "bin/weed").exists():
            if not shutil.which("micromamba"):
                pytest.skip("SeaweedFS comes from conda-forge, and there is no micromamba")
            create = ["micromamba", "create", "-qy", "-p", str(prefix), "--override-channels"]
            subprocess.run([*create, "-c", "conda-forge", f"seaweedfs={VERSION}"], check=True)
    return prefix / "bin/weed"


def unused_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        holders = [stack.enter_context(socket.socket()) for _ in range(count)]
        for holder in holders:
            holder.bind(("127.0.0.1", 0))
        return [holder.getsockname()[1] for holder in holders]


class Seaweed:
    """A server with the empty bucket BUCKET, for a `with`. `env` has the variables for esq.

    S3 listens at that address and port, and the server's other parts on loopback. `enter` is a
    command's first words, such as those that enter a network namespace.
    """

    def __init__(
        self, folder: Path, address: str = "127.0.0.1", port: int = 0, enter: Sequence[str] = ()
    ) -> None:
        self._weed = [*enter, str(weed_program())]
        self._enter = enter
        self._folder = folder
        self._address = address
        names = [f"{service}.port{kind}" for service in SERVICES for kind in ("", ".grpc")]
        self._ports = dict(zip(names, unused_ports(len(names)), strict=True))
        self.port = self._ports["s3.port"] = port or self._ports["s3.port"]
        self.url = f"http://{address}:{self.port}"
        self.log = folder / "log"
        self.env = {
            "AWS_ACCESS_KEY_ID": "esq-test",
            "AWS_SECRET_ACCESS_KEY": secrets.token_urlsafe(24) + "/+",
            "AWS_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": self.url,
        }

    def __enter__(self) -> "Seaweed":
        (self._folder / "data").mkdir(parents=True)
        key = {
            "accessKey": self.env["AWS_ACCESS_KEY_ID"],
            "secretKey": self.env["AWS_SECRET_ACCESS_KEY"],
        }
        identity = {"name": "test", "credentials": [key], "actions": ["Admin"]}
        (self._folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = {
            **self._ports,
            "dir": "data",
            "ip": "127.0.0.1",
            "master.peers": "none",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 32,
            "volume.minFreeSpace": "100MiB",
            "filer.localSocket": "filer.sock",
            "s3.localSocket": "s3.sock",
            "s3.config": "s3.json",
            "s3.ip.bind": self._address,
            "s3.port.iceberg": 0,
        }
        with self.log.open("w") as log:
            self._server = subprocess.Popen(
                [*self._weed, "server", "-s3", *(f"-{k}={v}" for k, v in options.items())],
                cwd=self._folder,
                env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": str(self._folder)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            wait_until(lambda: self._accepts("PUT", BUCKET), "SeaweedFS to make a bucket", 60)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._server.kill()
        self._server.wait()
        for service in SERVICES:  # No option moves these.
            port = self._ports[f"{service}.port.grpc"]
            Path(f"/tmp/seaweedfs-{service}-grpc-{port}.sock").unlink(missing_ok=True)

    def _accepts(self, method: str, path: str) -> bool:
        assert self._server.poll() is None, self.log.read_text()
        login = "{AWS_ACCESS_KEY_ID}:{AWS_SECRET_ACCESS_KEY}".format(**self.env)
        curl = ["curl", "-qsf", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3", "-K-"]
        return not subprocess.run(
            [*self._enter, *curl, "-X", method, f"{self.url}/{path}"],
            input=f'user = "{login}"'.encode(),
            stdout=subprocess.DEVNULL,
        ).returncode
