"""A signed Alpine repository of small stand-in packages, for the real apk to install from."""

import base64
import gzip
import hashlib
import io
import os
import subprocess
import tarfile
from pathlib import Path

BRANCH = "v3.23"
ARCH = os.uname().machine
# Each package's one program, and what it depends on.
PACKAGES = {
    "bash": ("bin/bash", '[ "$1" != --version ] || exec echo "bash 5"; exec sh "$@"', ""),
    "python3": ("usr/bin/python3", "echo Python 3", ""),
    "git": ("usr/bin/git", "echo git version 2", ""),
    "ripgrep": ("usr/bin/rg", "echo ripgrep 15", ""),
    "nodejs": ("usr/bin/node", "exec /usr/lib/libuv", "libuv"),
    "npm": ("usr/bin/npm", 'echo npm "$@"', "nodejs"),
    "libuv": ("usr/lib/libuv", "echo v24", ""),
}


def segment(files: dict[str, bytes], last: bool) -> bytes:
    """One gzip stream of an apk file. Only the last has tar's end mark."""
    blocks = b""
    for name, content in files.items():
        member = tarfile.TarInfo(name)
        member.size, member.mode = len(content), 0o755
        if name.endswith("/"):
            member.type = tarfile.DIRTYPE
        elif "/" in name:
            member.pax_headers = {"APK-TOOLS.checksum.SHA1": hashlib.sha1(content).hexdigest()}
        blocks += member.tobuf() + content + bytes(-len(content) % tarfile.BLOCKSIZE)
    return gzip.compress(blocks + bytes(1024 * last), mtime=0)


class AlpineMirror:
    """Fills root with the repository. key is the public key that signs it."""

    def __init__(self, root: Path, arch: str = ARCH) -> None:
        self._arch = arch
        self.key = root / "tests@example.org.rsa.pub"
        self._private = root / "private.pem"
        subprocess.run(["openssl", "genrsa", "-out", self._private, "2048"], check=True)
        public = ["openssl", "rsa", "-in", str(self._private), "-pubout", "-out", str(self.key)]
        subprocess.run(public, check=True, capture_output=True)
        for part, names in (("main", list(PACKAGES)), ("community", [])):
            folder = root / "alpine" / BRANCH / part / arch
            folder.mkdir(parents=True)
            index = io.StringIO()
            for name in names:
                index.write(self._add_package(folder, name))
            listing = segment({"APKINDEX": index.getvalue().encode()}, last=True)
            (folder / "APKINDEX.tar.gz").write_bytes(self._signed(listing))

    def _signed(self, content: bytes) -> bytes:
        sign = ["openssl", "dgst", "-sha256", "-sign", str(self._private)]
        signature = subprocess.check_output(sign, input=content)
        return segment({f".SIGN.RSA256.{self.key.name}": signature}, last=False) + content

    def _add_package(self, folder: Path, name: str) -> str:
        path, script, needs = PACKAGES[name]
        files = {f"{parent}/": b"" for parent in reversed(Path(path).parents[:-1])}
        data = segment({**files, path: f"#!/bin/sh\n{script}\n".encode()}, last=True)
        info = f"pkgname = {name}\npkgver = 1.0-r0\narch = {self._arch}\nsize = 100\n"
        info += f"depend = {needs}\n" if needs else ""
        info += f"datahash = {hashlib.sha256(data).hexdigest()}\n"
        control = segment({".PKGINFO": info.encode()}, last=False)
        size = (folder / f"{name}-1.0-r0.apk").write_bytes(self._signed(control) + data)
        checksum = base64.b64encode(hashlib.sha1(control).digest()).decode()
        return f"C:Q1{checksum}\nP:{name}\nV:1.0-r0\nA:{self._arch}\nS:{size}\nI:100\nD:{needs}\n\n"
