"""
A Linux host with KVM, inside QEMU's emulator, which offers it AMD's SVM. The real machine's
/dev/kvm is never opened. The host has esq, this machine's QEMU and Alpine, but no network.
"""

import fcntl
import re
import select
import shutil
import socket
import subprocess
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from support import REPOSITORY, TEST_CACHE

QEMU = Path("/usr/bin/qemu-system-x86_64")
LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
LAZY_LIBRARIES = ("archive", "curl", "microhttpd", "ssl", "utf8proc", "z")
# With XSAVE, QEMU 7.2 cannot run a guest's guest. The others only slow it.
CPU = "max,-xsave,-avx,-avx2,-erms,-fsrm,-la57,-smap,-pku"
KERNEL_LINE = "console=ttyS0 quiet panic=-1 mitigations=off nokaslr norandmaps cryptomgr.notests"

# Each line on the second serial port is a user and a script. The answer is one line too.
INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin:/usr/bin
mount -t devtmpfs dev /dev; mount -t proc proc /proc; mount -t sysfs sys /sys
ln -s /proc/self/fd /dev/fd
ip link set lo up
for module in /modules/*; do insmod $module; done
chown 0:1000 /dev/kvm; chmod 660 /dev/kvm; chmod 1777 /tmp; chmod 755 /
chown -R 1000:1000 /home/user
exec </dev/ttyS1 >/dev/ttyS1
stty raw -echo
echo ready
while read -r user script; do
    echo $script | base64 -d >/script
    rm -f /out /err
    su $user -c 'cd; PATH=/bin:/usr/bin sh -e /script' </dev/null >/out 2>/err
    echo $?,$(base64 -w0 /out),$(base64 -w0 /err)
done
"""


class EmulatedHost:
    def __init__(self, port: socket.socket, console: Path) -> None:
        self.port = port
        self.lines = port.makefile("rb")
        self.console = console

    def read_line(self) -> bytes:
        try:
            line = self.lines.readline()
        except TimeoutError:
            line = b""
        assert line, f"the emulated host is silent:\n{self.console.read_text(errors='replace')}"
        return line

    def keep_awake(self) -> None:
        """
        Until it answers. The emulator can lose the host's timer interrupt while a guest runs,
        and the host then sleeps for good. Any other interrupt wakes it, and `read` drops spaces.
        """
        for _ in range(int(self.port.gettimeout() or 0)):
            if select.select([self.port], [], [], 1)[0]:
                return
            self.port.sendall(b" ")
        raise AssertionError(f"the emulated host is silent:\n{self.console.read_bytes()!r}")

    def run(
        self, script: str, user: str = "user", check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Runs the script with `sh -e` in the home of "user", who may open /dev/kvm, or "root"."""
        self.port.sendall(b"%s %s\n" % (user.encode(), b64encode(script.encode())))
        self.keep_awake()
        status, *texts = self.read_line().split(b",")
        out, err = (b64decode(text).decode(errors="replace") for text in texts)
        assert not check or int(status) == 0, f"{script}\nexited with {int(status)}:\n{out}{err}"
        return subprocess.CompletedProcess(script, int(status), out, err)


def debian_parts() -> Path:
    TEST_CACHE.mkdir(parents=True, exist_ok=True)
    with open(TEST_CACHE / "emulated-host.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        script = REPOSITORY / "tests/emulated-host.sh"
        return Path(subprocess.check_output([script], text=True).strip())


def with_libraries(programs: list[Path]) -> set[Path]:
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    return {*programs, *map(Path, re.findall(r"(/\S+) \(0x", listing))}


def files_of_host(parts: Path, esq: Path, downloads: Iterable[Path]) -> dict[str, Path]:
    """Each path there, and the file here that it is a copy of."""
    programs = [esq, QEMU, QEMU.with_name("qemu-img"), *LIBRARIES.glob("qemu/accel-tcg-x86_64.so")]
    for name in LAZY_LIBRARIES:
        programs += [path for path in LIBRARIES.glob(f"lib{name}.so.*") if path.suffixes[2:] == []]

    # As in Quicksand's QEMU, there is no kvmvapic.bin.
    firmware = ["/usr/share/seabios/bios-256k.bin", "/usr/share/qemu/linuxboot_dma.bin"]
    same = (with_libraries(programs) - {esq}) | set(map(Path, firmware))
    files = {str(path).lstrip("/"): path for path in same}
    files |= {"bin/esq": esq, "bin/busybox": parts / "busybox"}
    files |= {f"modules/{path.name}": path for path in parts.glob("modules/*")}
    for entry in downloads:
        for path in entry.iterdir():
            files[f"home/user/.cache/esq/wheels/{entry.name}/{path.name}"] = path
    return files


def write_initramfs(archive: Path, files: dict[str, Path]) -> None:
    root = archive.with_suffix(".tree")
    for name in ("dev", "etc", "proc", "root", "sys", "tmp", "home/user"):
        (root / name).mkdir(parents=True)
    for name, source in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).symlink_to(source)
    (root / "etc/passwd").write_text(
        "root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/home/user:/bin/sh\n"
    )
    (root / "etc/group").write_text("root:x:0:\nuser:x:1000:\n")
    (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    with archive.open("wb") as out:
        command = ["cpio", "--create", "--format=newc", "--dereference", "--owner=0:0", "--quiet"]
        subprocess.run(command, input=names.encode(), stdout=out, cwd=root, check=True)
    shutil.rmtree(root)


@contextmanager
def emulated_host(
    folder: Path, esq: Path, downloads: Iterable[Path], patience: float = 500
) -> Iterator[EmulatedHost]:
    """Boots one. downloads are entries of a cache's wheels/, and patience is for each script."""
    parts, initramfs, console = debian_parts(), folder / "initramfs", folder / "console"
    write_initramfs(initramfs, files_of_host(parts, esq, downloads))
    ours, theirs = socket.socketpair()
    command = [
        *(str(QEMU), "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot"),
        *("-accel", "tcg", "-cpu", CPU, "-m", "3G", "-append", KERNEL_LINE),
        *("-kernel", str(parts / "kernel"), "-initrd", str(initramfs)),
        *("-serial", "stdio", "-serial", "chardev:scripts"),
        *("-chardev", f"socket,id=scripts,fd={theirs.fileno()}"),
    ]
    with ours, console.open("wb") as log:
        with theirs:
            qemu = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
            )
        try:
            ours.settimeout(patience)
            host = EmulatedHost(ours, console)
            assert host.read_line() == b"ready\n"
            yield host
        finally:
            qemu.kill()
            qemu.wait()
            initramfs.unlink()
