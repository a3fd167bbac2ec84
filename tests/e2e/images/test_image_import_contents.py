"""The disk that an import makes, as e2fsck and a guest see it, whichever way a file was written."""

import hashlib
import os
import random
import subprocess
import tarfile

import pytest

from container_images import CPU, Layout
from images import report
from rootfs_archives import archive, busybox, folder, member, symlink

pytestmark = pytest.mark.usefixtures("module_cache")

KIB, MIB = 1 << 10, 1 << 20
RANDOM = random.Random(22)
# Around a block, the largest file of a batch and a slot. The rest fill more than one batch.
SIZES = [0, 1, 4095, 4096, 4097, MIB - 1, MIB, MIB + 1, 8 * MIB, 9 * MIB + 5]
SIZES += [RANDOM.randrange(1, 90_000) for _ in range(400)]
FILES = {f"sizes/{n % 7}/{n}": RANDOM.randbytes(size) for n, size in enumerate(SIZES)}
TIMES = {"fraction": "1234.000000789", "early": "-86400", "late": "4102444800.5"}
CAPABILITY = bytes.fromhex("01000002 00200000") + bytes(12)
XATTRS = {"user.long": "x" * 1000, "security.capability": CAPABILITY.decode()}
SECRET = b"a later layer deletes this"
# A size, and where it has data.
SPARSE = {
    "hole": (64 * KIB, {}),
    "head": (64 * KIB, {0: b"h" * 4096}),
    "middle": (64 * KIB, {0: b"a" * 512, 32 * KIB: b"b" * 4096}),
    "large": (64 * MIB, {512: b"c" * MIB, 32 * MIB: b"d" * (MIB + 512)}),
}


def sparse(name, size, parts):
    places = [*((at, len(data)) for at, data in parts.items()), (size, 0)]
    headers = {
        "GNU.sparse.size": str(size),
        "GNU.sparse.numblocks": str(len(places)),
        "GNU.sparse.map": ",".join(str(number) for place in places for number in place),
    }
    return member(f"sparse/{name}", b"".join(parts.values()), pax_headers=headers)


def filled(size, parts):
    content = bytearray(size)
    for at, data in parts.items():
        content[at : at + len(data)] = data
    return content


@pytest.fixture(scope="module")
def disk(module_esq, module_cache, tmp_path_factory):
    """The top layer removes and replaces files that were written together with ones that stay."""
    emptied = archive(member("wiped/out", b"wiped"), member("wiped-too", b"wiped"))
    lower = archive(
        member(".wh..wh..opq"),
        *busybox(module_esq),
        member("gone/file", SECRET * 500),
        member("gone/twin", type=tarfile.LNKTYPE, linkname="gone/file"),
        member("gone/large", SECRET * 81_000),
        member("gone/marked", b"m", pax_headers={"SCHILY.xattr.user.note": SECRET.decode()}),
        member("gone/linked", b"survivor"),
        member("survivor", type=tarfile.LNKTYPE, linkname="gone/linked"),
        member("replaced", SECRET),
        *(member(name, content) for name, content in FILES.items()),
        *(member(f"times/{name}", b"t", pax_headers={"mtime": at}) for name, at in TIMES.items()),
        *(sparse(name, *shape) for name, shape in SPARSE.items()),
        member(
            "marked",
            b"marked",
            mode=0o6755,
            uid=7,
            pax_headers={f"SCHILY.xattr.{name}": value for name, value in XATTRS.items()},
        ),
        folder("one"),
        folder("two"),
        symlink("way", "one"),
        member("way/first", b"1"),
        symlink("way", "two"),
        member("way/second", b"2"),
    )
    upper = archive(folder(".", mtime=77), member(".wh.gone"), member("replaced", b"new"))
    layout = Layout(tmp_path_factory.mktemp("layout"))
    source = layout.finish(layout.image(CPU, [emptied, lower, upper], []))
    image = report(module_esq, "import", source, "--name", "mixed")
    raw = module_esq.cwd / "disk"
    subprocess.run(["qemu-img", "convert", f"{image['path']}/disk.qcow2", raw], check=True)
    return raw


def e2fsprogs(*argv):
    env = {**os.environ, "PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin", "TZ": "UTC"}
    result = subprocess.run(argv, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    return result.stdout


@pytest.fixture(scope="module")
def seen(module_esq, disk):
    """What a guest prints for each of these."""
    scripts = {
        "sums": "find sizes sparse -type f | busybox xargs busybox md5sum",
        "times": "stat -c '%n %y' times/*; stat -c %x times/fraction",
        "sparse": "stat -c '%n %b' sparse/*",
        "rest": "stat -c '%n %A %u %h %b' marked survivor; cat survivor replaced one/* two/second",
    }
    script = "cd /; " + "; echo ===; ".join(scripts.values())
    output = module_esq.run("exec", "--image", "mixed", "--", "sh", "-ec", script).stdout
    return dict(zip(scripts, (part.splitlines() for part in output.split("===\n")), strict=True))


def test_the_file_system_is_sound_and_has_nothing_else(disk):
    assert "? no" not in e2fsprogs("e2fsck", "-fn", disk)
    names = {line.split("/")[5] for line in e2fsprogs("debugfs", "-R", "ls -p", disk).split()}
    assert names - {""} == {
        *(".", "..", "bin", "lib", "marked", "one", "replaced", "sizes", "sparse", "survivor"),
        *("times", "two", "way"),
    }
    assert "mtime: 0x0000004d:00000000" in e2fsprogs("debugfs", "-R", "stat /", disk)


def test_a_file_that_was_deleted_leaves_no_trace(module_esq, disk):
    assert SECRET not in (module_esq.state / "esq/images/mixed/disk.qcow2").read_bytes()


def test_every_file_has_its_content(seen):
    files = FILES | {f"sparse/{name}": filled(*shape) for name, shape in SPARSE.items()}
    sums = [f"{hashlib.md5(content).hexdigest()}  {name}" for name, content in files.items()]
    assert sorted(seen["sums"]) == sorted(sums)


def test_times_and_holes_are_kept(seen):
    assert seen["times"] == [
        "times/early 1969-12-31 00:00:00.000000000 +0000",
        "times/fraction 1970-01-01 00:20:34.000000789 +0000",
        "times/late 2100-01-01 00:00:00.500000000 +0000",
        "1970-01-01 00:20:34.000000789 +0000",
    ]
    assert seen["sparse"] == [
        "sparse/head 8",
        "sparse/hole 0",
        "sparse/large 4112",
        "sparse/middle 16",
    ]


def test_attributes_and_links_are_kept(seen, disk):
    assert seen["rest"] == [
        "marked -rwsr-sr-x 7 1 16",
        "survivor -rwxr-xr-x 0 1 8",
        "survivornew12",
    ]
    listed = e2fsprogs("debugfs", "-R", "ea_list marked", disk)
    assert "user.long (1000)" in listed
    assert f"security.capability (20) = {CAPABILITY.hex(' ')}" in listed
