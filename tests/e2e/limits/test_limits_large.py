"""The largest of docs/limits.md, each at its number and one past it, with no VM and little disk."""

import gzip
import json
import os
import stat
import struct
import tarfile
import zipfile
import zlib

import pytest

from container_images import CPU, Layout
from images import refusal
from origins import PATIENCE
from puppets import PRELOADS, next_call
from rootfs_archives import archive, member

pytestmark = pytest.mark.slow

MIB, GIB = 1 << 20, 1 << 30
COW_ENTRY, PATH, MODE, SIZE = 2, 1, 2, 3
TOO_MUCH = "more than esq can take at once"


def entry(path, size=0, kind=stat.S_IFREG):
    numbers = struct.pack(">BIQBIQ", MODE, 8, kind | 0o755, SIZE, 8, size)
    fields = struct.pack(">BI", PATH, len(path)) + path.encode() + numbers
    return struct.pack(">IB", len(fields), COW_ENTRY) + fields


def listing_of_size(size):
    """Long paths, so that there are far fewer than a list may have."""
    folders = ["/".join(["d" * 250] * depth) for depth in range(1, 15)]
    listing = bytearray(b"".join(entry(path, kind=stat.S_IFDIR) for path in folders))
    while size - len(listing) > 8000:
        listing += entry(f"{folders[-1]}/{len(listing)}")
    while size - len(listing) > 250:
        listing += entry(f"{len(listing):0100}")
    return listing + entry("n" * (size - len(listing) - len(entry(""))))


@pytest.fixture
def review(puppet, serve):
    serve("--mount-cow", ".", env={"LD_PRELOAD": PRELOADS / "holes.so"})


def test_the_list_of_a_review(esq, puppet, review):
    (esq.cwd / "unchanged").touch()
    puppet.outputs["^cow-list"] = listing_of_size(128 * MIB)
    esq.run("diff", "--", "unchanged")
    puppet.outputs["^cow-list"] = listing_of_size(128 * MIB + 1)
    assert TOO_MUCH in refusal(esq, "diff", "--", "unchanged")
    assert "--no-keep" in refusal(esq, "discard", "--", "unchanged")
    esq.run("discard", "--no-keep", "--", "unchanged")


def diff_of_zeros(esq, puppet, size, *options):
    puppet.outputs["^cow-list"] = entry("zeros", size)
    reads = puppet.hold("^cow-read")
    process = esq.start("diff", *options)
    next_call(reads).answer(struct.pack(">Q", size), zeros=size)
    return process.communicate()


def test_the_content_of_a_review(esq, puppet, review):
    printed, said = diff_of_zeros(esq, puppet, 8 * GIB, "--json")
    assert said == "" and [row["path"] for row in json.loads(printed)["changes"]] == ["zeros"]
    for sizes in ([8 * GIB + 1], [8 * GIB, 1], [2**63, 2**63]):
        puppet.outputs["^cow-list"] = b"".join(entry(f"f{n}", s) for n, s in enumerate(sizes))
        assert TOO_MUCH in refusal(esq, "diff", "--json")


def test_a_file_in_a_patch(esq, puppet, review):
    assert f"literal {512 * MIB}\n" in diff_of_zeros(esq, puppet, 512 * MIB)[0]
    assert "a patch takes files of up to 512" in diff_of_zeros(esq, puppet, 512 * MIB + 1)[1]


def test_the_mirrors_of_an_image(esq, puppet):
    def attempt(count):
        mirrors = "".join(f"http://127.0.0.1:{puppet.port}/{number}\n" for number in range(count))
        puppet.outputs = {"command -v": b"apk\n", "/etc/apk/repositories": mirrors.encode()}
        return refusal(esq, "image", "prepare", "--image", "alpine", "--packages", "git")

    assert "has no public name" in attempt(32) and "more than 32 mirrors" in attempt(33)


def test_a_hundred_forks(esq, puppet):
    esq.run("create", "box", "--image", "alpine", "--memory", 256)
    assert "from 1 to 100" in refusal(esq, "fork", "box", "twin", "--count", 101)
    esq.run("fork", "box", "twin", "--count", 100)
    assert len(json.loads(esq.run("ls", "--json").stdout)) == 101
    esq.run("exec", "twin-100", "--", "true")


def write_zip_of_zeros(path, name, size):
    """With no more work than for the first MiB."""
    packer = zlib.compressobj(wbits=-15)
    block = packer.compress(bytes(MIB)) + packer.flush(zlib.Z_FULL_FLUSH)
    rest = packer.compress(bytes(size % MIB)) + packer.flush()
    info = zipfile.ZipInfo(name)
    with path.open("wb") as file:
        with zipfile.ZipFile(file, "w") as archive:
            with archive.open(info, "w", force_zip64=True) as member:
                member.write(block * (size // MIB) + rest)
            # The checksum of zeros repeats with this period.
            info.CRC = zlib.crc32(bytes(size % (2**32 - 1)))
            info.compress_type, info.file_size = zipfile.ZIP_DEFLATED, size
        file.seek(0)
        file.write(info.FileHeader(zip64=True))


def test_an_unpacked_wheel(esq, tmp_path):
    def attempt(size):
        name = f"quicksand_alpine-0.1-py3-none-manylinux_2_17_{os.uname().machine}.whl"
        write_zip_of_zeros(tmp_path / name, "quicksand_alpine/images/zeros", size)
        env = {"LD_PRELOAD": PRELOADS / "holes.so", "ESQ_CACHE_DIR": tmp_path / str(size)}
        return refusal(
            esq, "image", "export", "alpine@0.1", "out", "--wheel-dir", tmp_path, env=env
        )

    assert "unpacks to more than 8.0 GiB" in attempt(8 * GIB + 1)
    # It has nothing but the zeros.
    assert "kernel from its wheel" in attempt(8 * GIB)


def test_ten_million_files(esq):
    def packed(members):
        return gzip.compress(tarfile.TarInfo("a").tobuf() * members, 1)

    def attempt(count):
        whole, rest = divmod(count, 10_000)
        end = gzip.compress(bytes(1024))
        (esq.cwd / "a.tgz").write_bytes(packed(10_000) * whole + packed(rest) + end)
        return refusal(esq, "image", "import", "a.tgz")

    assert "is not a root file system" in attempt(10_000_000)
    assert "more than 10000000 files" in attempt(10_000_001)


def test_the_output_of_a_task(esq, puppet, serve):
    serve()
    tasks = puppet.hold("^user-list")
    for more in (0, 1):
        process = esq.start("user", "ls")
        next_call(tasks).answer(zeros=16 * MIB + more)
        said = process.communicate(timeout=PATIENCE)[1]
        assert (process.returncode, "too much output" in said) == (more, bool(more)), said


@pytest.mark.parametrize("more", [0, 1])
def test_the_modules_of_an_import(esq, puppet, more):
    (esq.cwd / "a.tar").write_bytes(archive(member("bin/sh")))
    modules, next_steps = puppet.hold("^tar .* lib/modules"), puppet.hold("^unpack")
    process = esq.start("image", "import", "a.tar")
    next_call(modules).answer(zeros=512 * MIB + more)
    if more:
        assert "cannot read the kernel's modules" in process.communicate(timeout=PATIENCE)[1]
    else:
        next_call(next_steps)


def test_whiteouts(esq, tmp_path_factory):
    """An import fails at the first whiteout that is too many, or else at the bad layer on top."""

    def whiteout(top, size):
        return member((top + f"/{'d' * 199}" * 20 + "/.wh.").ljust(size - len("/") - 8, "n"))

    all_but_one = whiteout("first", 4096)[0].tobuf() * (256 * MIB // 4096 - 1)
    for more in (0, 1):
        layout = Layout(tmp_path_factory.mktemp("layout"))
        layers = [all_but_one + archive(whiteout("last", 4096 + more)), archive(member(".wh..."))]
        layout.finish(layout.image(CPU, layers, []))
        said = refusal(esq, "image", "import", layout.root)
        assert f"too many: /{'last' if more else '.wh...'}" in said
