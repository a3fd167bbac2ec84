"""Container images from a registry and from files, SmolVM's images, and build-debian."""

import json
import os
import re
import shutil
import subprocess
import tarfile
from contextlib import closing

import pytest

from container_images import (
    CPU,
    LOGIN,
    OTHER_CPU,
    Layout,
    Registry,
    credential_helper,
    prints_login,
    skopeo,
)
from file_server import FileServer
from images import leftovers, listed, refusal, report
from rootfs_archives import archive, busybox, folder, member, symlink

pytestmark = pytest.mark.usefixtures("module_cache")

SHOW = "cd /t; find . ! -type d; cat kept replaced; echo $GREETING $PATH $OLDPWD $(busybox id)"
SHOWN = ["./became-a-file", "./emptied/-new", "./kept", "./replaced", "./target/stays"]


@pytest.fixture(scope="module")
def layout(module_esq, module_cache, tmp_path_factory):
    old = ["kept", "replaced", "gone", "tree/a/b", "emptied/old", "became-a-file/x", "target/stays"]
    lower = archive(*(member(f"t/{name}", b"1") for name in old), symlink("t/link", "target"))
    upper = archive(
        member("t/replaced", b"2"),
        member("t/became-a-file"),
        member("t/.wh.gone"),
        member("t/.wh.tree"),
        member("t/.wh.link"),
        folder("t/emptied"),
        member("t/emptied/-new"),
        member("t/emptied/.wh..wh..opq"),
    )
    built = Layout(tmp_path_factory.mktemp("layout"))
    layers = [archive(*busybox(module_esq)), archive(), lower, archive(), upper]
    env = ["GREETING=hé = llo", "PATH=/opt/bin:/bin"]
    return built.finish(
        built.image(OTHER_CPU, [archive(member("wrong"))], []),
        built.image(CPU, layers, env, User="12:34", WorkingDir="/not/in/a/layer"),
    )


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with closing(Registry(tmp_path_factory.mktemp("registry"))) as running:
        yield running


def check_guest(esq, image):
    *files, rest = esq.run("exec", "--image", image, "--", "sh", "-c", SHOW).stdout.splitlines()
    assert sorted(files) == SHOWN
    assert rest == "12hé = llo /opt/bin:/bin /not/in/a/layer uid=12 gid=34 groups=34"


def import_error(esq, source):
    error = refusal(esq, "image", "import", source)
    assert leftovers(esq.state) == list(esq.state.glob("esq/images/*")) == []
    return error


@pytest.mark.slow
def test_a_reference_is_pulled_once_with_its_whiteouts_and_variables(esq, registry, layout):
    reference = registry.push(layout, "public/app:1.0")
    check_guest(esq, reference)
    registry.tokens.requests.clear()
    check_guest(esq, f"docker://{reference}")
    assert registry.tokens.requests == []

    # As if another reference had been made to get the same name.
    (record,) = esq.state.glob("esq/images/app-1.0-*/image.json")
    honest = record.read_text()
    record.write_text(honest.replace("public/app", "other/app"))
    assert "an image from" in refusal(esq, "exec", "--image", reference, "--", "true", status=125)
    record.write_text(honest)
    assert report(esq, "rm", reference)["removed"][0]["name"].startswith("app-1.0-")


def test_a_private_image_needs_dockers_login(esq, registry, tmp_path):
    built = Layout(tmp_path)
    reference = registry.push(built.finish(built.image(OTHER_CPU, [archive()], [])), "mine/app")
    assert f"docker login {registry.host}" in import_error(esq, reference)
    (esq.home / ".docker").mkdir()
    config = {"auths": {registry.host: {"auth": LOGIN}}}
    (esq.home / ".docker/config.json").write_text(json.dumps(config))
    assert f"it has no image for linux/{CPU}" in import_error(esq, reference)
    assert "answered 404" in import_error(esq, f"{reference}:missing")
    (esq.home / ".docker/config.json").write_text('{"credsStore": "keychain"}')
    esq.env["PATH"] = credential_helper(esq.home, "keychain", prints_login("me", "secret"))
    assert f"it has no image for linux/{CPU}" in import_error(esq, reference)


def test_a_layer_that_changed_in_the_registry_is_refused(esq, registry, tmp_path):
    built = Layout(tmp_path)
    image = built.image(CPU, [archive(member("unique", os.urandom(5000)))], [])
    reference = registry.push(built.finish(image), "public/changed", "--format", "v2s2")
    newest = max(registry.storage.rglob("data"), key=lambda f: 5000 < f.stat().st_size < 6000)
    newest.write_bytes(newest.read_bytes()[::-1])
    assert "has the wrong SHA-256" in import_error(esq, reference)


def test_a_digest_binds_the_manifest_and_a_redirect_gets_no_token(esq, tmp_path):
    def answer_as_a_registry(answer):
        if answer.path == "/token":
            answer.status, answer.body = 200, b'{"access_token": "t"}'
        elif answer.request_fields.get("Authorization") != "Bearer t":
            answer.status = 401
            answer.fields["WWW-Authenticate"] = f'Bearer realm="{front.url}/token"'
        else:
            answer.status, answer.fields["Location"] = 307, f"{storage.url}/manifest"

    (tmp_path / "manifest").write_text("{}")
    with FileServer(tmp_path) as front, FileServer(tmp_path) as storage:
        front.fault = answer_as_a_registry
        reference = f"{front.url.removeprefix('http://')}/app@sha256:{'0' * 64}"
        assert "manifest has the wrong SHA-256" in import_error(esq, reference)
    assert [fields.get("Authorization") for _, _, fields in storage.requests] == [None]


@pytest.mark.parametrize("kind", ["oci-archive", "docker-archive"])
def test_an_archive_with_a_changed_layer_is_refused(esq, layout, kind):
    file = esq.cwd / "image.tar"
    skopeo(f"oci:{layout}", f"{kind}:{file}")
    with tarfile.open(file) as tar:
        largest = max(tar, key=lambda info: info.size)
    with file.open("r+b") as opened:
        opened.seek(largest.offset_data + 9999)
        opened.write(b"changed")
    assert "has the wrong SHA-256" in import_error(esq, file)


def test_a_docker_archive_with_a_changed_config_is_refused(esq, layout):
    file = esq.cwd / "image.tar"
    skopeo(f"oci:{layout}", f"docker-archive:{file}")
    file.write_bytes(file.read_bytes().replace(b"PATH=/opt/bin", b"PATH=/tmp/bin"))
    assert re.search(r"its config, \w+.json, has the wrong SHA-256", import_error(esq, file))


@pytest.mark.parametrize("setting", ["User", "WorkingDir"])
def test_an_images_user_and_directory_have_a_limit(esq, tmp_path, setting):
    def error(length):
        built = Layout(tmp_path / str(length))
        settings = {"os": "linux", "architecture": CPU, "config": {setting: "a" * length}}
        manifest = {"config": built.blob("config.v1+json", settings), "layers": [{}]}
        return import_error(esq, built.finish(built.blob("manifest.v1+json", manifest)))

    assert "no SHA-256 digest" in error(4096)
    assert "is longer than 4" in error(4097)


@pytest.mark.parametrize("spare, cause", [(0, "lacks its blobs"), (1, "take more than 256")])
def test_the_layers_have_a_limit_together(esq, tmp_path, spare, cause):
    built = Layout(tmp_path)
    config = built.blob("config.v1+json", {"os": "linux", "architecture": CPU})
    layers = [{"digest": f"sha256:{'0' * 64}", "size": (128 << 30) + more} for more in (0, spare)]
    source = built.finish(built.blob("manifest.v1+json", {"config": config, "layers": layers}))
    assert cause in import_error(esq, source)


@pytest.mark.parametrize("name", ["t/.wh...", "t/.wh."])
def test_a_whiteout_of_the_folder_above_is_refused(esq, tmp_path, name):
    built = Layout(tmp_path)
    source = built.finish(built.image(CPU, [archive(member(name))], []))
    assert "has a bad whiteout" in import_error(esq, source)


def test_a_mistyped_name_or_path_reaches_no_registry(esq):
    for name, cause in [("debain", "no image named"), ("saves/built", "no save at")]:
        env = {"https_proxy": "http://127.0.0.1:1", "no_proxy": None, "NO_PROXY": None}
        assert cause in refusal(esq, "exec", "--image", name, "--", "true", status=125, env=env)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["oci-archive", "docker-archive"])
def test_an_archive_is_an_image(esq, layout, kind):
    skopeo(f"oci:{layout}", f"{kind}:{esq.cwd}/my app.tar")
    check_guest(esq, "my app.tar")
    [name] = [name for name, row in listed(esq).items() if row["kind"] == "imported"]
    assert name.startswith("my-app.tar-")


@pytest.fixture
def smolvm(esq):
    (esq.cwd / "sbx").mkdir()
    return esq.cwd / "sbx"


@pytest.mark.slow
def test_a_smolvm_folder_is_an_image(esq, smolvm, tmp_path):
    files = archive(*busybox(esq), member("note", b"from sbx\n"))
    subprocess.run(["tar", "-C", tmp_path, "-x"], input=files, check=True)
    mke2fs = shutil.which("mke2fs", path="/usr/sbin:/sbin")
    subprocess.run([mke2fs, "-qt", "ext4", "-d", tmp_path, smolvm / "root.ext4", "64M"], check=True)
    (smolvm / "smolvm-image.json").write_text('{"kernel": "vmlinux", "rootfs": "root.ext4"}')
    script = "modprobe tun && cat /note"
    assert esq.run("exec", "--image", "sbx", "--", "sh", "-c", script).stdout == "from sbx\n"


def test_a_smolvm_disk_over_another_file_is_refused(esq, smolvm):
    (smolvm / "smolvm-image.json").write_text('{"rootfs": "root.qcow2"}')
    assert '"rootfs" does not name a file' in import_error(esq, "sbx")
    create = ["qemu-img", "create", "-q", "-f", "qcow2", "-u", "-b", "private", "-F", "raw"]
    subprocess.run([*create, smolvm / "root.qcow2", "1G"], check=True)
    assert "lies over another file" in import_error(esq, "sbx")


def test_build_debian_checks_the_mirrors_hashes(esq, tmp_path):
    index = f"main/binary-{CPU}/Packages.xz"
    (tmp_path / "dists/trixie" / index).parent.mkdir(parents=True)
    (tmp_path / "dists/trixie" / index).write_text("12345")
    (tmp_path / "dists/trixie/InRelease").write_text(f"A: b\nSHA256:\n {'0' * 64} 5 {index}\n")
    with FileServer(tmp_path) as mirror:
        error = refusal(esq, "image", "build-debian", "--mirror", mirror.url)
    assert "Packages.xz has the wrong SHA-256" in error
    assert leftovers(esq.state) == []


@pytest.fixture
def built_debian(esq):
    esq.run("image", "build-debian", "--with-docker", "--packages", "git")
    return "debian-docker"


@pytest.mark.slow
@pytest.mark.timeout(7200)
@pytest.mark.skipif(
    not os.environ.get("ESQ_TEST_LONG"), reason="it takes over ten minutes: set ESQ_TEST_LONG=1"
)
def test_the_agent_user_runs_rootless_docker_in_a_built_debian(esq, built_debian, layout):
    skopeo(f"oci:{layout}", f"docker-archive:{esq.cwd}/app.tar:app:1")
    script = """
        git --version && sudo dpkg --audit
        docker load -q && docker run --rm app:1 cat /t/replaced && docker info | grep -o rootless
    """
    with open(esq.cwd / "app.tar") as tar:
        args = ("exec", "--image", built_debian, "-u", "agent", "--", "sh", "-ec", script)
        lines = esq.run(*args, stdin=tar).stdout.splitlines()
    assert lines[1:3] == ["Loaded image: app:1", "2rootless"]
