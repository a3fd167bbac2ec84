"""Container images built by hand, and Debian's docker-registry to serve them."""

import base64
import gzip
import hashlib
import json
import os
import re
import shlex
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from file_server import Answer, FileServer
from support import TEST_CACHE, wait_until

CPU, OTHER_CPU = ("amd64", "arm64") if os.uname().machine == "x86_64" else ("arm64", "amd64")
OCI = "application/vnd.oci.image"
LOGIN = base64.b64encode(b"me:secret").decode()


class Layout:
    """A folder in the OCI layout."""

    def __init__(self, root: Path) -> None:
        self.root = root
        (root / "blobs/sha256").mkdir(parents=True)
        (root / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')

    def blob(self, kind: str, content: Any) -> dict[str, Any]:
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        digest = hashlib.sha256(data).hexdigest()
        (self.root / "blobs/sha256" / digest).write_bytes(data)
        return {"mediaType": f"{OCI}.{kind}", "digest": f"sha256:{digest}", "size": len(data)}

    def image(self, cpu: str, layers: list[bytes], env: list[str], **more: str) -> dict[str, Any]:
        platform = {"os": "linux", "architecture": cpu}
        ids = [f"sha256:{hashlib.sha256(layer).hexdigest()}" for layer in layers]
        rootfs = {"type": "layers", "diff_ids": ids}
        config = {**platform, "config": {"Env": env, **more}, "rootfs": rootfs}
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{OCI}.manifest.v1+json",
            "config": self.blob("config.v1+json", config),
            "layers": [
                self.blob("layer.v1.tar+gzip", gzip.compress(layer, 1, mtime=0)) for layer in layers
            ],
        }
        return {**self.blob("manifest.v1+json", manifest), "platform": platform}

    def finish(self, *images: dict[str, Any]) -> Path:
        index = {"schemaVersion": 2, "mediaType": f"{OCI}.index.v1+json", "manifests": images}
        top = {"schemaVersion": 2, "manifests": [self.blob("index.v1+json", index)]}
        (self.root / "index.json").write_text(json.dumps(top))
        return self.root


def skopeo(*args: str) -> None:
    subprocess.run(["skopeo", "--insecure-policy", "copy", "--quiet", *args], check=True)


def registry_program() -> Path:
    """Unpacked and not installed, since its package would start a server for the whole network."""
    folder = TEST_CACHE / "docker-registry"
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=TEST_CACHE) as partial:
            script = "apt-get -qq download docker-registry && dpkg -x ./*.deb files"
            subprocess.run(script, shell=True, cwd=partial, check=True)
            Path(partial, "files").rename(folder)
    return folder / "usr/bin/docker-registry"


def credential_helper(folder: Path, name: str, script: str) -> str:
    """Returns a PATH that has it. It adds its argument and its input to the file `asked`."""
    program = folder / f"docker-credential-{name}"
    program.write_text(f'#!/bin/sh\necho "{name} $* $(cat)" >>"{folder}/asked"\n{script}\n')
    program.chmod(0o755)
    return f"{folder}:{os.environ['PATH']}"


def prints_login(user: str, secret: str) -> str:
    return f"printf '%s\\n' {shlex.quote(json.dumps({'Username': user, 'Secret': secret}))}"


def base64url(value: Any) -> str:
    data = value if isinstance(value, bytes) else json.dumps(value).encode()
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


class Registry:
    """Asks for a token always. Anyone gets one for public/..., and only LOGIN for the rest."""

    def __init__(self, root: Path) -> None:
        self.storage = root / "storage"
        self._key, self._certificate = root / "key.pem", root / "certificate.pem"
        make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=tokens".split()
        files = ["-keyout", str(self._key), "-out", str(self._certificate)]
        subprocess.run([*make, *files], check=True, capture_output=True)
        self.tokens = FileServer(root / "nothing")
        self.tokens.fault = self._give_token
        token = {"realm": f"{self.tokens.url}/token", "service": "a registry", "issuer": "tests"}
        config = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(self.storage)}},
            "http": {"addr": "127.0.0.1:0"},
            "auth": {"token": {**token, "rootcertbundle": str(self._certificate)}},
        }
        (root / "config.yml").write_text(json.dumps(config))
        log = root / "log"
        with log.open("w") as file:
            serve = [str(registry_program()), "serve", str(root / "config.yml")]
            self._process = subprocess.Popen(serve, stdout=file, stderr=file)
        listening = r"listening on (127\.0\.0\.1:\d+)"
        self.host = wait_until(lambda: re.search(listening, log.read_text()), "the registry")[1]

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self.tokens.server_close()

    def push(self, layout: Path, name: str, *options: str) -> str:
        access = ("--dest-tls-verify=false", "--dest-creds", "me:secret")
        skopeo("--all", *access, *options, f"oci:{layout}", f"docker://{self.host}/{name}")
        return f"{self.host}/{name}"

    def _give_token(self, answer: Answer) -> None:
        query = parse_qs(urlsplit(answer.target).query)
        known = answer.request_fields.get("Authorization") == f"Basic {LOGIN}"
        access = [
            {"type": kind, "name": name, "actions": actions.split(",")}
            for kind, name, actions in (scope.split(":") for scope in query.get("scope", []))
            if known or name.startswith("public/")
        ]
        claims = {"iss": "tests", "aud": query["service"][0], "exp": int(time.time()) + 600}
        chain = ["".join(self._certificate.read_text().splitlines()[1:-1])]
        head = base64url({"typ": "JWT", "alg": "RS256", "x5c": chain})
        signed = f"{head}.{base64url({**claims, 'access': access})}"
        sign = ["openssl", "dgst", "-sha256", "-sign", str(self._key)]
        token = f"{signed}.{base64url(subprocess.check_output(sign, input=signed.encode()))}"
        answer.status, answer.body = 200, json.dumps({"token": token}).encode()
