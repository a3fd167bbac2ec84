"""Guests of the other CPU: a cross-section of what esq does, on that agent, kernel and machine."""

import json
import os
import random
import shutil
import socket
import subprocess

import pytest

from alpine_mirror import AlpineMirror
from container_images import CPU, OTHER_CPU, Layout
from cpus import ARCH, OTHER, OWN
from file_server import FileServer
from images import refusal, report, use_own_cache
from origins import PATIENCE, Origin
from rootfs_archives import archive, busybox, member
from sandboxes import Box
from support import REPOSITORY

OWN_MACHINE, MACHINE = (name.replace("arm64", "aarch64") for name in (OWN, OTHER))
QEMU = f"qemu-system-{MACHINE}"
MACOS_FDS = REPOSITORY / "build/preload/macos_fds.so"
MAILBOX = "file requests now come through the guest's memory"


def machine(esq, *options):
    return esq.run("exec", *options, "--", "uname", "-m").stdout.strip()


@pytest.fixture(scope="module")
def box(module_esq, origin, authority, service):
    for name in ("shared", "copied"):
        (module_esq.cwd / name).mkdir()
    policy = module_esq.home / "policy.json"
    policy.write_text(json.dumps({"allow": [origin.rule()]}))
    mounts = ("--mount-rw", "shared", "--mount-cow", "copied")
    proxy = ("--proxy-config", policy, "--upstream-ca", authority.file)
    ports = ("--publish", "0:80", "--guest-port", f"80:{service.port}")
    return Box.create(module_esq, "box", *ARCH, *mounts, *proxy, *ports)


def test_a_warm_start_with_a_mount(esq, box):
    data = random.Random(1).randbytes(1_000_000)
    (esq.cwd / "data").write_bytes(data)
    script = "uname -m; for i in $(seq 40); do : >$i; done; dd if=data of=copy bs=1M"
    # With the proxy, so that it starts from the snapshot that the box has made.
    result = esq.run("exec", "--debug", *ARCH, "--proxy", "-v", ".", "--", "sh", "-ec", script)
    assert result.stdout == f"{MACHINE}\n"
    assert (esq.cwd / "copy").read_bytes() == data
    (started,) = (line for line in result.stderr.splitlines() if " -nodefaults " in line)
    assert QEMU in started and "-incoming" in started and "-kernel" not in started
    assert MAILBOX in result.stderr or "cannot read the guest's memory" in result.stderr


def test_commands_with_input_statuses_terminals_and_users(box):
    data = random.Random(2).randbytes(1_000_000)
    assert box.do("exec", "--", "cat", input=data, text=False).stdout == data
    assert box.do("exec", "--", "sh", "-c", "kill -TERM $$", check=False).returncode == 143
    assert box.do("exec", "--", "missing", check=False).returncode == 127
    assert box.do("exec", "-t", "--", "tty").stdout.startswith("/dev/pts/")
    box.esq.run("user", "add", box.name, "ada")
    box.sh("/usr/sbin/addgroup ada wheel")
    assert box.do("exec", "-u", "ada", "--", "id", "-Gn").stdout == "ada wheel\n"


def test_a_copy_on_write_mount_is_reviewed_and_applied(box):
    file = box.esq.cwd / "copied/file"
    file.write_text("host\n")
    box.sh("echo guest >>/mnt/copied/file")
    assert "+guest" in box.do("diff").stdout and file.read_text() == "host\n"
    box.do("apply")
    assert file.read_text() == "host\nguest\n"


def test_the_proxy_and_ports_in_both_directions(box, origin):
    status = "curl -s -o /dev/null -w '%{http_code} '"
    with Origin(host="127.0.0.1") as denied:
        assert box.sh(f"{status} {origin.url}; {status} {denied.url}") == "200 403 "
        assert not denied.requests
    ports = json.loads(box.esq.run("network", "status", box.name, "--json").stdout)["ports"]
    published = next(port["hostPort"] for port in ports if port["kind"] != "guest")
    with socket.create_connection(("127.0.0.1", published), PATIENCE) as connection:
        connection.sendall(b"in and out")
        connection.shutdown(socket.SHUT_WR)
        assert connection.makefile("rb").read() == b"IN AND OUT"


def test_a_revert_and_a_fork_keep_memory_and_mounts(box):
    box.sh("echo before >/run/mark")
    box.do("checkpoint", "tag")
    box.sh("echo after >/run/mark")
    (box.esq.cwd / "shared/news").write_text("news\n")
    box.do("revert", "tag")
    box.do("fork", "twin")
    twin = Box(box.esq, "twin")
    script = "cat /run/mark /mnt/shared/news; head -c 16 /dev/urandom | md5sum"
    first, second = (each.sh(script).splitlines() for each in (box, twin))
    assert first[:2] == second[:2] == ["before", "news"] and first[2] != second[2]
    twin.do("stop")


def test_a_save_has_its_cpu_and_a_conflict_is_refused(box):
    esq = box.esq
    box.sh("echo kept >/root/file")
    box.do("save", "saved")
    manifest = json.loads((esq.cwd / ".quicksand/sandboxes/saved/manifest.json").read_text())
    assert manifest["arch"] == OTHER
    error = refusal(esq, "exec", "--image", "saved", "--arch", OWN, "--", "true", status=125)
    assert f"is for {OTHER}, and --arch asks for {OWN}" in error
    result = esq.run("exec", "--image", "saved", "--", "sh", "-c", "uname -m; cat /root/file")
    assert result.stdout == f"{MACHINE}\nkept\n"


def test_quicksand_keeps_a_forced_cpu_in_a_saves_config(esq):
    save = esq.cwd / "save"
    (save / "overlays").mkdir(parents=True)
    subprocess.run(
        ["qemu-img", "create", "-qf", "qcow2", save / "overlays/0.qcow2", "1G"], check=True
    )
    manifest = {"version": 6, "arch": OWN, "config": {"image": "alpine", "arch": MACHINE}}
    (save / "manifest.json").write_text(json.dumps(manifest))
    error = refusal(esq, "exec", "--image", save, "--arch", OWN, "--", "true", status=125)
    assert f"is for {OTHER}" in error
    assert f"is for {OTHER}" in refusal(esq, "image", "rm", save, "--arch", OWN)
    assert save.exists()


def test_build_debian_asks_the_mirror_for_that_cpu(esq, tmp_path):
    index = f"main/binary-{OTHER_CPU}/Packages.xz"
    (tmp_path / "dists/trixie").mkdir(parents=True)
    (tmp_path / "dists/trixie/InRelease").write_text(f"A: b\nSHA256:\n {'0' * 64} 5 {index}\n")
    with FileServer(tmp_path) as mirror:
        refusal(esq, "image", "build-debian", *ARCH, "--mirror", mirror.url)
    assert mirror.requests[-1][1] == f"/dists/trixie/{index}"


def test_a_named_sandbox_starts_again_on_its_cpu(box):
    box.do("stop")
    box.do("start")
    assert box.sh("uname -m") == f"{MACHINE}\n"


def test_every_spelling_and_the_config_key(esq, box):
    for name in {OTHER, MACHINE, OTHER_CPU}:
        assert report(esq, "inspect", "alpine", "--arch", name)["arch"] == MACHINE
    (esq.cwd / ".esq.toml").write_text(f'arch = "{OTHER}"\n')
    assert machine(esq) == MACHINE
    assert machine(esq, "--arch", OWN) == OWN_MACHINE
    assert report(esq, "inspect", "alpine")["arch"] == OWN_MACHINE


def test_what_is_wrong_or_missing_is_named(esq, box):
    def error(*options, **env):
        return refusal(esq, "exec", *options, "--", "true", status=125, env=env)

    assert "choose one of: arm64 x86_64" in error("--arch", "mips")
    assert "sudo apt install qemu-system-" in error(*ARCH, PATH=esq.home, ESQ_QEMU=None)


def test_esq_qemu_stands_for_the_emulator_beside_it(esq, box):
    (esq.home / QEMU).write_text("#!/bin/sh\necho the one beside it\n")
    (esq.home / QEMU).chmod(0o755)
    env = {"ESQ_QEMU": esq.home / f"qemu-system-{OWN_MACHINE}"}
    assert "the one beside it" in refusal(esq, "exec", *ARCH, "--", "true", status=125, env=env)


@pytest.mark.slow
def test_a_build_with_no_cross_compiler_says_what_to_install(esq, tmp_path):
    tree = tmp_path / "tree"
    unwanted = (".*", "lint", "corpus", "*-undefined", "thread")
    shutil.copytree(REPOSITORY, tree, symlinks=True, ignore=shutil.ignore_patterns(*unwanted))
    make = ["make", "--silent", "-C", str(tree), "SANITIZE=", "OTHER_AGENT_CC="]
    subprocess.run(make, check=True, env={**os.environ, "MAKEFLAGS": ""})
    esq.binary = tree / "esq"
    error = refusal(esq, "exec", *ARCH, "--", "true", status=125)
    assert f"cannot run {OTHER} guests" in error and "sudo apt install gcc-" in error
    subprocess.run(make[:-1], check=True, env={**os.environ, "MAKEFLAGS": ""})
    assert esq.run("exec", *ARCH, "--", "uname", "-m").stdout == f"{MACHINE}\n"


@pytest.fixture
def programs(esq, box):
    use_own_cache(esq, both_cpus=True)
    return busybox(esq, options=ARCH)


@pytest.mark.slow
def test_a_root_file_system_shows_its_own_cpu(esq, programs):
    (esq.cwd / "root.tar").write_bytes(archive(*programs))
    assert f"root.tar is for {OTHER}" in refusal(esq, "image", "import", "root.tar", "--arch", OWN)
    assert report(esq, "import", "root.tar", "--name", "small")["arch"] == MACHINE
    assert esq.run("exec", "--image", "small", "--", "busybox", "arch").stdout == f"{MACHINE}\n"


@pytest.mark.slow
def test_the_flag_picks_from_a_container_index(esq, programs, tmp_path):
    built = Layout(tmp_path)
    wrong = built.image(CPU, [archive(member("wrong"))], [])
    layout = built.finish(wrong, built.image(OTHER_CPU, [archive(*programs)], []))
    result = esq.run("exec", *ARCH, "--image", layout, "--", "busybox", "arch")
    assert result.stdout == f"{MACHINE}\n"
    (imported,) = (row["name"] for row in report(esq, "ls") if row["kind"] == "imported")
    assert imported.endswith(f"-{OTHER_CPU}")
    shared_name = imported.removesuffix(f"-{OTHER_CPU}")
    esq.run("exec", *ARCH, "--image", shared_name, "--", "true")


@pytest.mark.slow
def test_a_directory_remembers_the_cpu_of_its_prepared_image(esq, box, tmp_path):
    use_own_cache(esq, both_cpus=True)
    key = AlpineMirror(tmp_path, MACHINE).key
    with FileServer(tmp_path) as server:
        mirror = ("--mirror", f"{server.url}/alpine", "--mirror-key", key)
        assert report(esq, "prepare", *ARCH, "--packages", "git", *mirror)["arch"] == MACHINE
    result = esq.run("exec", "--", "sh", "-c", "uname -m; git")
    assert result.stdout == f"{MACHINE}\ngit version 2\n"


@pytest.mark.slow
def test_with_descriptors_and_checkpoints_as_on_macos(esq, box, tmp_path):
    use_own_cache(esq, both_cpus=True)
    # It does not exec, so the process that esq knows is not the one with the memory.
    wrapper = esq.home / "qemu"
    wrapper.write_text(f"#!/bin/sh\nLD_PRELOAD='{MACOS_FDS}' {QEMU} \"$@\"\n")
    wrapper.chmod(0o755)
    changes = {"ESQ_QEMU": wrapper, "ESQ_CONFINE": "off", "LD_PRELOAD": MACOS_FDS}
    esq.env = esq.environment({**changes, "TMPDIR": tmp_path})
    migrated = Box.create(esq, "box", *ARCH, "--memory", 256)
    assert list(tmp_path.iterdir()) == []
    migrated.sh("echo before >/run/mark")
    migrated.do("checkpoint", "tag")
    assert (migrated.home / "checkpoints/tag/state").stat().st_size > 20 << 20
    migrated.sh("echo after >/run/mark")
    migrated.do("revert", "tag")
    assert migrated.sh("cat /run/mark") == "before\n"
