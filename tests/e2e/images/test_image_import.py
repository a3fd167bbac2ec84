"""esq image import, and ls, inspect, rm and gc on what it makes."""

import bz2
import gzip
import lzma
import os
import random
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from images import leftovers, listed, refusal, report, use_own_cache
from rootfs_archives import archive, busybox, folder, member, symlink
from support import wait_until

pytestmark = pytest.mark.usefixtures("module_cache")

ODD_NAME = "a b é e\u0301 " + "long" * 50
OUTSIDE = "written-through-a-link"


@pytest.fixture(scope="module")
def imported(module_esq):
    """From a pipe, compressed, and with everything inside one folder."""
    tar = archive(
        *busybox(module_esq, "root/"),
        member("root/etc/os-release", b'ID=tiny\nVERSION_ID="7.1"\n'),
        folder("root/data", mode=0o2750, uid=1234, gid=99, mtime=1000),
        member("root/data/tool", b"old"),
        member("root/data/tool", b"new", mode=0o4711, uid=70000, mtime=2000),
        member("root/data/twin", type=tarfile.LNKTYPE, linkname="root/data/tool"),
        member("root/data/null", type=tarfile.CHRTYPE, devmajor=1, devminor=3, mtime=1),
        member("root/data/pipe", type=tarfile.FIFOTYPE, mtime=1),
        member(f"root/odd/{ODD_NAME}", b"odd"),
        symlink("root/up", "/../../odd"),
        member(f"root/up/{OUTSIDE}", b"inside"),
    )
    args = ("import", "-", "--name", "tiny")
    return report(module_esq, *args, input=gzip.compress(tar, 1), text=False)


@pytest.fixture
def tiny(esq, imported):
    """A user who has the image, in a copy that the test may remove."""
    shutil.copytree(imported["path"], esq.state / "esq/images/tiny", copy_function=os.link)
    return esq


def sh(esq, script):
    return esq.run("exec", "--image", "tiny", "--", "sh", "-ec", script).stdout


def test_every_kind_of_member_arrives_as_it_was(tiny):
    assert sh(tiny, "cd /data; stat -c '%n %A %u:%g %h %Y %t,%T' . *").splitlines() == [
        ". drwxr-s--- 1234:99 2 1000 0,0",
        "null crwxr-xr-x 0:0 1 1 1,3",
        "pipe prwxr-xr-x 0:0 1 1 0,0",
        "tool -rws--x--x 70000:0 2 2000 0,0",
        "twin -rws--x--x 70000:0 2 2000 0,0",
    ]
    assert sh(tiny, f"cat /data/twin '/odd/{ODD_NAME}' /odd/{OUTSIDE}") == "newoddinside"


def test_the_kernels_modules_load(tiny):
    assert sh(tiny, "modprobe tun; grep -c ^tun /proc/modules") == "1\n"


def test_the_kernel_loads_modules_on_demand_with_no_sbin_modprobe(tiny):
    script = (
        "busybox ip link add name b type bridge; busybox ip link add name v type veth;"
        "true </dev/net/tun; stat -c %a /dev/net/tun; busybox cut -d' ' -f1 /proc/modules;"
        "busybox ip link add name n type nothing || echo refused"
    )
    assert {"bridge", "stp", "veth", "tun", "666", "refused"} <= set(sh(tiny, script).split())


def test_ls_and_inspect(tiny, imported):
    assert (imported["name"], imported["kind"], imported["problem"]) == ("tiny", "imported", None)
    header, *rows = (line.split() for line in tiny.run("image", "ls").stdout.splitlines())
    assert header == ["NAME", "KIND", "BASE", "ARCH", "PACKAGES", "SIZE", "LAST", "USED"]
    assert ["tiny", "imported", "-", os.uname().machine] in [row[:4] for row in rows]
    assert report(tiny, "inspect", "tiny")["distribution"] == "7.1"
    assert "7.1" in tiny.run("image", "inspect", "tiny").stdout
    assert "did you mean 'tiny'?" in refusal(tiny, "image", "inspect", "tinny")
    assert "no image named 'tinny'" in refusal(
        tiny, "exec", "--image", "tinny", "--", "true", status=125
    )


@pytest.mark.slow
def test_an_image_without_a_package_manager_says_so(tiny):
    assert "neither apk nor apt" in refusal(
        tiny, "image", "prepare", "--image", "tiny", "--packages", "git"
    )


def test_a_name_that_is_taken_or_odd_is_refused(tiny):
    (tiny.cwd / "root.tar").write_bytes(archive(member("bin/sh")))
    for name, cause in [
        ("tiny", "replace it with --force"),
        ("alpine", "one of Quicksand's images"),
        ("../up", "cannot be an image's name"),
        ("", "cannot be an image's name"),
    ]:
        assert cause in refusal(tiny, "image", "import", "root.tar", "--name", name)
    assert "needs a --name" in refusal(tiny, "image", "import", "-", input="", status=2)


def zstd(data):
    return subprocess.check_output(["zstd"], input=data)


GOOD = archive(member("bin/sh", bytes(5000)))
NOISE = random.Random(1).randbytes(5000)


def flipped(packed):
    """Noise is stored as it is, so only the checksum tells of a change in it."""
    assert NOISE[2000:2010] in packed
    return packed.replace(NOISE[2000:2010], bytes(10))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "cannot read bad"),
        (b"just some text" * 100, "esq reads tar archives"),
        (GOOD[:2000], "cannot read bad"),
        (GOOD[:5632], "it is cut short"),
        (gzip.compress(GOOD)[:-30], "cannot read bad"),
        (flipped(gzip.compress(archive(member("bin/sh", NOISE)), 0)), "by gzip's checksum"),
        (flipped(zstd(archive(member("bin/sh", NOISE)) + bytes(1 << 20))), "cannot read bad"),
        (archive(member("bin/../../x")), "has a member that escapes it"),
        (archive(member("bin/x", type=tarfile.LNKTYPE, linkname="../x")), "escapes it"),
        (archive(member("bin/" + "x" * 256)), "has too long a name"),
        *[
            (pack(archive(member("notes/a"), member("photos/b"))), "is not a root file system")
            for pack in (bytes, gzip.compress, bz2.compress, lzma.compress, zstd)
        ],
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_archive_is_refused(esq, content, cause):
    (esq.cwd / "bad").write_bytes(content)
    assert cause in refusal(esq, "image", "import", "bad", "--name", "x")
    assert ("x" in listed(esq), leftovers(esq.state)) == (False, [])


def test_a_failure_in_the_guest_names_the_member_while_more_is_on_its_way(esq):
    link = member("bin/twin", type=tarfile.LNKTYPE, linkname="bin/missing")
    (esq.cwd / "bad").write_bytes(archive(link, member("bin/large", bytes(48 << 20))))
    error = refusal(esq, "image", "import", "bad", "--name", "x")
    assert "cannot make the hard link /bin/twin" in error
    assert ("\n\n" in error, "x" in listed(esq), leftovers(esq.state)) == (False, False, [])


def test_a_killed_import_keeps_the_old_image_and_gc_clears_the_rest(tiny, imported):
    (tiny.cwd / "root.tar").write_bytes(GOOD)
    use_own_cache(tiny)
    process = tiny.start("image", "import", "root.tar", "--name", "tiny", "--force")
    wait_until(lambda: list(tiny.state.glob("esq/images/.esq-staging-*/disk.qcow2")), "the disk")
    process.kill()
    process.wait()
    assert listed(tiny)["tiny"]["id"] == imported["id"]
    assert [row["kind"] for row in report(tiny, "gc")["removed"]] == ["leftovers"]
    assert leftovers(tiny.state) == []


def test_an_export_is_the_same_image_on_another_machine(module_esq, imported, esq):
    file = esq.cwd / "tiny é.esq"
    assert report(module_esq, "export", "tiny", file)["sizeBytes"] == file.stat().st_size
    assert report(esq, "import", file)["id"] == imported["id"]
    assert sh(esq, "cat /data/tool") == "new"
    assert "replace it with --force" in refusal(esq, "image", "import", file)


@pytest.mark.slow
def test_a_save_takes_its_imported_base_along(module_esq, imported, esq):
    module_esq.run("exec", "--image", "tiny", "--save", "over", "--", "sh", "-c", "echo 1 >/one")
    assert "the save" in refusal(module_esq, "image", "rm", "tiny")
    module_esq.run("image", "export", "over", esq.cwd / "over.esq")
    module_esq.run("image", "export", "alpine", esq.cwd / "alpine.esq")
    esq.run("image", "import", "alpine.esq", "--name", "tiny")
    shutil.copytree(module_esq.cwd / ".quicksand/sandboxes/over", esq.cwd / "copy")
    error = refusal(esq, "exec", "--image", "copy", "--", "true", status=125)
    assert "made over another build of 'tiny'" in error
    assert report(esq, "import", "over.esq")["base"].startswith("tiny-")
    assert esq.run("exec", "--image", "over", "--", "cat", "/one").stdout == "1\n"


@pytest.mark.slow
def test_rm_and_gc_spare_what_is_in_use_or_cannot_be_rebuilt(tiny):
    cache = use_own_cache(tiny)
    (cache / "snapshots/not-esqs").mkdir(parents=True)
    script = "echo up; read line; cat /data/tool"
    running = tiny.start("exec", "--image", "tiny", "--", "sh", "-c", script, stdin=subprocess.PIPE)
    assert running.stdout.readline() == "up\n"
    assert "is in use" in refusal(tiny, "image", "rm", "tiny")
    assert report(tiny, "gc")["removed"] == []
    planned = report(tiny, "gc", "--days", 0, "--dry-run")["removed"]
    assert {(row["kind"], Path(row["path"]).exists()) for row in planned} == {("snapshot", True)}
    assert {row["kind"] for row in report(tiny, "gc", "--all")["removed"]} == {
        "snapshot",
        "download",
    }
    assert running.communicate("\n")[0] == "new"
    assert list(listed(tiny)) == ["tiny"]
    assert (cache / "snapshots/not-esqs").exists()
    assert "freed" in tiny.run("image", "rm", "tiny").stdout
    assert listed(tiny) == {}
