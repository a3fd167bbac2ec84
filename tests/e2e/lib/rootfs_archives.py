"""Small root file systems, made of BusyBox from the Alpine guest."""

import io
import tarfile
from typing import Any

from support import Esq

Member = tuple[tarfile.TarInfo, bytes]


def member(name: str, content: bytes = b"", **fields: Any) -> Member:
    info = tarfile.TarInfo(name)
    info.size = len(content)
    info.mode = 0o755
    for field, value in fields.items():
        setattr(info, field, value)
    return info, content


def folder(name: str, **fields: Any) -> Member:
    return member(name, type=tarfile.DIRTYPE, **fields)


def symlink(name: str, target: str) -> Member:
    return member(name, type=tarfile.SYMTYPE, linkname=target)


def archive(*members: Member) -> bytes:
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as tar:
        for info, content in members:
            tar.addfile(info, io.BytesIO(content))
    return out.getvalue()


def busybox(esq: Esq, top: str = "", options: tuple[str, ...] = ()) -> list[Member]:
    script = "cd / && tar -c bin/busybox lib/ld-musl-* lib/libc.musl-*"
    words = ("exec", "--image", "alpine", *options, "--", "sh", "-c", script)
    packed = esq.run(*words, text=False).stdout
    members = []
    with tarfile.open(fileobj=io.BytesIO(packed)) as tar:
        for info in tar:
            file = tar.extractfile(info) if info.isfile() else None
            content = file.read() if file else b""
            info.name = top + info.name
            members.append((info, content))
    tools = ("sh", "env", "true", "cat", "ls", "stat", "find", "modprobe", "grep", "sleep")
    return members + [symlink(f"{top}bin/{tool}", "busybox") for tool in tools]
