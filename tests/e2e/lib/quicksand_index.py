"""A loopback copy of the layout of Quicksand's own index, with wheels in its format."""

import hashlib
import json
import os
import shutil
import subprocess
import zipfile
from dataclasses import dataclass
from pathlib import Path

from file_server import Answer, FileServer

MACHINE = os.uname().machine
# As the files of an image spell each CPU, and as a manifest does.
SPELLINGS = {"x86_64": ("amd64", "x86_64"), "aarch64": ("arm64", "arm64")}
PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"


def tool(*words: str | Path, text: str | None = None) -> str:
    env = {**os.environ, "PATH": PATH}
    return subprocess.check_output(words, input=text, text=True, env=env)


@dataclass
class Build:
    """An image's folder in its wheel, its top layer there, and the whole disk as a raw file."""

    name: str
    files: Path
    top: Path
    raw: Path
    machine: str


def base_build(folder: Path, source: Path | None = None, machine: str = MACHINE) -> Build:
    """Ubuntu's files: from a folder with a real guest's, or else tiny ones that cannot boot."""
    files, raw = folder / "images", folder / "raw"
    files.mkdir(parents=True)
    stem = f"ubuntu-24.04-{SPELLINGS[machine][0]}"
    disk = files / f"{stem}.qcow2"
    if source:
        for part in ("kernel", "initrd"):
            shutil.copy(source / part, files / f"{stem}.{part}")
        disk.symlink_to(source / "disk.qcow2")
        tool("qemu-img", "convert", "-O", "raw", disk, raw)
    else:
        for part in ("kernel", "initrd"):
            (files / f"{stem}.{part}").write_text(part)
        tool("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", raw, "2M")
        tool("qemu-img", "convert", "-c", "-f", "raw", "-O", "qcow2", raw, disk)
    return Build("ubuntu", files, disk, raw, machine)


def overlay_build(folder: Path, name: str, parent: Build) -> Build:
    """A compressed save over the parent, which adds the file /NAME with its name in it."""
    files, raw, plain = folder / "images", folder / "raw", folder / "plain.qcow2"
    (files / "overlays").mkdir(parents=True)
    (folder / "content").write_text(f"{name}\n")
    tool("cp", "--sparse=always", parent.raw, raw)
    tool("debugfs", "-w", "-f", "-", raw, text=f'write "{folder}/content" {name}\n')
    tool("qemu-img", "create", "-f", "qcow2", "-b", raw, "-F", "raw", plain)
    tool("qemu-img", "rebase", "-b", parent.raw, "-F", "raw", plain)
    top = files / "overlays/0.qcow2"
    tool("qemu-img", "convert", "-c", "-O", "qcow2", "-B", parent.raw, "-F", "raw", plain, top)
    rename_backing(top, "/home/runner/gone.qcow2")
    manifest = {"version": 6, "arch": SPELLINGS[parent.machine][1]}
    (files / "manifest.json").write_text(json.dumps(manifest | {"config": {"image": parent.name}}))
    return Build(name, files, top, raw, parent.machine)


def rename_backing(layer: Path, name: str) -> None:
    """As Quicksand does in place, whenever it loads a layer."""
    tool("qemu-img", "rebase", "-u", "-b", name, "-F", "qcow2", layer)


def module_of(build: Build) -> str:
    return "quicksand_" + build.name.removeprefix("quicksand-").replace("-", "_")


def install(build: Build, version: str, site: Path) -> Path:
    """Leaves the build where pip would have."""
    (site / f"{module_of(build)}-{version}.dist-info").mkdir(parents=True)
    return shutil.copytree(build.files, site / module_of(build) / "images")


class QuicksandIndex(FileServer):
    """Its pages have no hashes and list the slim wheels too. A release's files are redirects."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self.simple = f"{self.url}/quicksand/simple/"
        self.fault = self.redirect

    def redirect(self, answer: Answer) -> None:
        if answer.path.startswith("/releases/"):
            answer.status = 302
            answer.fields["Location"] = f"/assets/{answer.path.rpartition('/')[2]}?signature=1"

    def publish(self, build: Build, version: str, relative: bool = False) -> Path:
        module = module_of(build)
        package = module.replace("_", "-")
        wheel = self.root / f"assets/{module}-{version}-py3-none-manylinux_2_17_{build.machine}.whl"
        page = self.root / f"quicksand/simple/{package}/index.html"
        for path in (wheel, page):
            path.parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(wheel, "w") as archive:
            archive.writestr(f"{module}/__init__.py", "")
            for path in sorted(build.files.rglob("*")):
                if path.is_file():
                    archive.write(path, f"{module}/images/{path.relative_to(build.files)}")
        below = f"{'../../..' if relative else self.url}/releases/download/{package}/v{version}"
        with page.open("a") as text:
            for name in (f"{module}-{version}-py3-none-any.whl", wheel.name):
                text.write(f'<a href="{below}/{name}">{name}</a><br>\n')
        return wheel

    def downloads(self) -> list[str]:
        """PACKAGE-VERSION of each wheel that was fetched since the last call."""
        paths = [path for _, path, _ in self.requests if path.startswith("/assets/")]
        self.requests.clear()
        return [path.removeprefix("/assets/").partition("-py3")[0] for path in paths]


def sha256_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
