"""Saves at rest: how they are found, checked, replaced, moved and shared with Quicksand."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from images import leftovers, listed, refusal, report, run_on_small_disk
from rootfs_archives import archive, member, symlink
from support import REPOSITORY

pytestmark = pytest.mark.usefixtures("module_cache")

FOLDER = ".quicksand/sandboxes"
CLUSTER = 65536
# Far from anything that the file system uses.
FREE_CLUSTER = (20 << 30) // CLUSTER + 1000


@pytest.fixture(scope="module")
def original(module_esq):
    module_esq.run("exec", "--save", "kept", "--", "sh", "-c", "echo saved >/root/note")
    return module_esq.cwd / FOLDER / "kept"


@pytest.fixture
def save(esq, original):
    """The test's own copy, with the same times, so that it shares a warm snapshot."""
    return Path(shutil.copytree(original, esq.cwd / FOLDER / "kept"))


def note(esq, image, *options):
    return esq.run("exec", "--image", image, *options, "--", "cat", "/root/note").stdout


def load_error(esq, image="kept"):
    return refusal(esq, "exec", "--image", image, "--", "true", status=125)


def edit_manifest(save, **changes):
    path = save / "manifest.json"
    merged = {**json.loads(path.read_text()), **changes}
    path.write_text(json.dumps({key: value for key, value in merged.items() if value is not None}))


def qemu_img(*args):
    subprocess.run(["qemu-img", *map(str, args)], check=True, stdout=subprocess.DEVNULL)


def fill(layer, byte, offset, size):
    command = ["qemu-io", "-f", "qcow2", "-c", f"write -q -P {byte} {offset} {size}", layer]
    subprocess.run(command, check=True)


def fingerprint(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and hashlib.sha1(path.read_bytes()).digest())
        for path in [folder, *folder.rglob("*")]
    }


def test_loading_a_save_never_changes_it(esq, save):
    before = fingerprint(save)
    esq.run("exec", "--image", "kept", "--", "sh", "-c", "echo changed >/root/note; sync")
    assert note(esq, "kept") == note(esq, save) == "saved\n"
    assert fingerprint(save) == before


def test_quicksands_search_order(esq, save):
    places = [esq.cwd / "x", esq.cwd / FOLDER / "x", esq.home / FOLDER / "x"]
    for place in places:
        shutil.copytree(save, place)
    for place in places:
        assert report(esq, "inspect", "x")["path"] == str(place)
        assert [row["path"] for row in report(esq, "rm", "x")["removed"]][0] == str(place)
    assert "no image named 'x'" in load_error(esq, "x")


def test_ls_and_inspect_cover_saves(esq, save):
    row = listed(esq)["kept"]
    assert (row["kind"], row["base"], row["problem"]) == ("save", "alpine", None)
    details, base = report(esq, "inspect", "kept"), report(esq, "inspect", "alpine")
    assert details["layers"] == [*base["layers"], str(save / "overlays/0.qcow2")]
    recorded = json.loads((save / "manifest.json").read_text())["esq"]["baseSha256"]
    assert recorded == hashlib.sha256(Path(base["layers"][0]).read_bytes()).hexdigest()


def test_a_long_foreign_chain_loads_in_order_and_its_names_are_not_obeyed(esq, save):
    secret, marker = esq.cwd / "secret", esq.cwd / "marker"
    with secret.open("wb") as file:
        file.seek((FREE_CLUSTER + 13) * CLUSTER)
        file.write(b"S" * CLUSTER)
    qemu_img("rebase", "-u", "-b", secret, "-F", "raw", save / "overlays/0.qcow2")
    for number in range(1, 13):
        layer = save / f"overlays/{number}.qcow2"
        qemu_img("create", "-f", "qcow2", "-b", secret, "-F", "raw", layer, "32G")
        for cluster in (0, number):
            fill(layer, ord("a") + number, (FREE_CLUSTER + cluster) * CLUSTER, CLUSTER)
    config = {"image": "alpine", "extra_qemu_args": ["-pidfile", str(marker)], "memory": "1M"}
    edit_manifest(save, esq=None, config=config)
    read = f"dd if=/dev/vda bs={CLUSTER} skip={FREE_CLUSTER} count=14 2>/dev/null"
    disk = esq.run("exec", "--image", "kept", "--", "sh", "-c", read).stdout
    assert disk[::CLUSTER] == "mbcdefghijklm\0"
    assert not marker.exists()
    esq.run("image", "export", "kept", "file")
    layers = report(esq, "inspect", report(esq, "import", "file", "--name", "moved")["name"])
    assert [Path(path).name for path in layers["layers"][1:]] == [
        f"{number:02}.qcow2" for number in range(13)
    ]


def test_a_save_over_another_build_is_refused(esq, save):
    ours = json.loads((save / "manifest.json").read_text())["esq"]
    edit_manifest(save, esq={**ours, "baseSha256": "0" * 64})
    assert "made over another build of 'alpine'" in load_error(esq)
    assert "another build" in listed(esq)["kept"]["problem"]


@pytest.mark.parametrize("compressed", [False, True])
def test_a_save_with_no_hash_is_judged_by_its_file_systems_uuid(esq, save, compressed):
    def problem():
        if compressed:
            base = ("-B", report(esq, "inspect", "alpine")["layers"][0], "-F", "qcow2")
            qemu_img("convert", "-c", "-O", "qcow2", *base, layer, esq.cwd / "packed")
            (esq.cwd / "packed").replace(layer)
        result = esq.run("image", "inspect", "kept", "--json")
        assert result.stderr == ""
        return json.loads(result.stdout)["problem"]

    layer = save / "overlays/0.qcow2"
    edit_manifest(save, esq=None)
    assert problem() is None
    fill(layer, 7, 0x468, 16)
    assert "another build" in problem()
    assert "give --base-version" in load_error(esq)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"version": 7}, "it has format 7"),
        ({"version": 5}, "save it again with a newer Quicksand"),
        ({"version": None}, "has no version"),
        ({"config": {"image": "../../elsewhere"}}, "config.image is not an image's name"),
        ({"config": {"image": "gone"}}, "no image named 'gone'"),
        ({"arch": "mips"}, "neither x86_64 nor arm64"),
    ],
)
def test_a_bad_manifest_is_refused(esq, save, changes, cause):
    edit_manifest(save, **changes)
    assert cause in load_error(esq)
    assert listed(esq)["kept"]["problem"]


def test_a_manifest_with_a_bom_and_crlf_loads(esq, save):
    path = save / "manifest.json"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert note(esq, "kept") == "saved\n"


def test_a_layer_that_leads_to_another_file_is_refused(esq, save, original):
    layer = save / "overlays/1.qcow2"
    qemu_img("create", "-f", "qcow2", "-o", f"data_file={esq.cwd}/data", layer, "32G")
    assert "keeps its data in another file" in load_error(esq)
    layer.write_bytes(bytes(1000))
    assert "not a qcow2 file" in load_error(esq)
    layer.unlink()
    layer.symlink_to(original / "overlays/0.qcow2")
    assert "is a symlink or a special file" in load_error(esq)
    layer.unlink()
    os.mkfifo(layer)
    assert "is a symlink or a special file" in load_error(esq)


def test_a_folder_that_is_no_save_is_never_replaced_or_removed(esq):
    (esq.cwd / "site").mkdir()
    (esq.cwd / "site/manifest.json").write_text('{"name": "a web app"}')
    assert "is not a save" in refusal(esq, "exec", "--save", "./site", "--", "true", status=125)
    assert "has no version" in refusal(esq, "image", "rm", "site")
    assert (esq.cwd / "site/manifest.json").exists()


def test_a_save_replaces_the_one_it_came_from_and_stays_one_layer(esq, save):
    esq.run("exec", "--image", "kept", "--save", "kept", "--", "sh", "-c", "echo 2 >>/root/note")
    assert note(esq, "kept") == "saved\n2\n"
    assert [path.name for path in (save / "overlays").iterdir()] == ["0.qcow2"]
    assert leftovers(esq.cwd) == []


@pytest.fixture(scope="module")
def exported(module_esq, original):
    """Each member of an export, by name."""
    packed = module_esq.run("image", "export", "kept", "-", text=False).stdout
    with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(["unzstd"], input=packed))) as tar:
        return {info.name: tar.extractfile(info).read() for info in tar}


def write_export(esq, files, *more):
    members = [member(name, content) for name, content in files.items()]
    (esq.cwd / "file").write_bytes(archive(*members, *more))


def test_an_exported_save_works_on_another_machine(esq, exported):
    assert list(exported) == ["esq-export.json", "save/manifest.json", "save/overlays/0.qcow2"]
    write_export(esq, exported)
    assert esq.run("image", "import", "file").stdout == "kept\n"
    assert note(esq, "kept") == "saved\n"


def test_a_damaged_export_leaves_the_older_save_whole(esq, save, exported):
    def error(files, *more):
        write_export(esq, files, *more)
        return refusal(esq, "image", "import", "file", "--force")

    before = fingerprint(save)
    layer = "save/overlays/0.qcow2"
    index = json.loads(exported["esq-export.json"])
    without_layer = {name: exported[name] for name in exported if name != layer}
    assert "has the wrong SHA-256" in error({**exported, layer: exported[layer][::-1]})
    assert "does not hold what its index lists" in error(without_layer)
    assert "does not hold what its index lists" in error(without_layer, symlink(layer, "/x"))
    for changes, cause in [
        ({"version": 2}, "a later esq"),
        ({"name": "../../elsewhere"}, "give it a name with --name"),
        ({"files": [{**index["files"][0], "path": "save/../x"}]}, "does not hold what"),
    ]:
        assert cause in error({**exported, "esq-export.json": json.dumps(index | changes).encode()})
    assert (fingerprint(save), leftovers(esq.cwd)) == (before, [])


def test_a_full_disk_leaves_no_half_of_an_export_or_an_import(esq, save, exported):
    write_export(esq, exported)
    for args in (("export", "kept", "small/file"), ("import", "file", "--name", "small/save")):
        error, left = run_on_small_disk(esq, esq.cwd / "small", 4, "image", *args)
        assert "No space left on device" in error
        assert left == []


def quicksand(esq, *args):
    script = REPOSITORY / "tests/e2e/lib/quicksand_peer.py"
    venv = [REPOSITORY / "tests/venv.sh", REPOSITORY / "tests/bench/requirements.txt"]
    # Quicksand's own boot hangs now and then.
    for _ in range(3):
        result = subprocess.run(
            [*venv, script, *args], env=esq.env, cwd=esq.cwd, capture_output=True, text=True
        )
        if "TimeoutError" not in result.stderr:
            break
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_quicksand_boots_a_save_that_esq_wrote(esq):
    script = "head -c 3000000 /dev/urandom >/root/data; rm /etc/motd; sha1sum /root/data"
    written = esq.run("exec", "--save", "ours", "--", "sh", "-c", script).stdout
    assert quicksand(esq, "ours", "test ! -e /etc/motd && sha1sum /root/data") == written


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_esq_boots_a_save_that_quicksand_wrote(esq):
    script = "head -c 3000000 /dev/urandom >/root/data; rm /etc/motd; sha1sum /root/data"
    written = quicksand(esq, "alpine", script, "theirs")
    check = "test ! -e /etc/motd && sha1sum /root/data"
    result = esq.run("exec", "--image", "theirs", "--", "sh", "-c", check)
    assert (result.stdout, result.stderr) == (written, "")


@pytest.mark.slow
def test_a_save_over_an_older_alpine_gets_that_one(esq):
    esq.env.pop("ESQ_WHEEL_DIR", None)
    older = ("--base-version", "0.9.12")
    kernel = esq.run("exec", *older, "--save", "old", "--", "sh", "-c", "uname -r | tee /root/note")
    assert kernel.stdout != esq.run("exec", "--", "uname", "-r").stdout
    esq.run("image", "rm", "alpine@0.9.12")
    assert note(esq, "old") == kernel.stdout
    edit_manifest(esq.cwd / FOLDER / "old", esq=None)
    assert "give --base-version" in load_error(esq, "old")
    assert note(esq, "old", *older) == kernel.stdout
