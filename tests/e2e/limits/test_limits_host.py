"""Those of docs/limits.md that need no VM, each at its number and one past it."""

import io
import json
import subprocess
import tarfile
from contextlib import closing

import pytest

from container_images import CPU, Layout
from file_server import FileServer
from images import refusal
from origins import Origin
from proxying import BareProxy
from rootfs_archives import archive, member

KIB, MIB = 1 << 10, 1 << 20
# An import that fails over one of these has passed the limits, and needed no VM.
NO_ROOT = "root file system"
BAD_LAYER = archive(member(".wh..."))


def complaint(esq, *args, **options):
    result = esq.run(*args, check=False, **options)
    assert bool(result.returncode) == ("esq: " in result.stderr), result.stderr
    return result.stderr if result.returncode else ""


def check_edge(attempt, limit, refused, passed=None):
    """attempt(n) gives an error. At the limit there is none, or one of a later step."""
    at, past = attempt(limit), attempt(limit + 1)
    assert refused in past and refused not in at
    assert passed in at if passed else at == ""


def test_machine_options(esq):
    def key(option):
        return lambda number: complaint(esq, "image", "key", option, abs(number))

    check_edge(key("--cpus"), 64, "from 1 to 64")
    # Negated, so that one past the least is 255.
    check_edge(key("--memory"), -256, "from 256")
    check_edge(key("--memory"), 64 * KIB, "to 64")
    check_edge(key("--disk-size"), MIB, "--disk-size takes")


def test_packages(esq):
    def key(*names):
        return complaint(esq, "image", "key", "--packages", ",".join(names))

    check_edge(lambda count: key(*(f"p{n}" for n in range(count))), 64, "no more than 64")
    check_edge(lambda length: key("p" * length), 64, "cannot be a package's name")


@pytest.mark.parametrize(
    ("option", "limit"), [("--config", 256 * KIB), ("--run", MIB), ("--mirror-key", MIB)]
)
def test_files_of_settings(esq, option, limit):
    def attempt(size):
        (esq.cwd / "file").write_text("#" * size)
        return complaint(esq, "image", "key", option, "file")

    check_edge(attempt, limit, "larger than")


def test_the_size_of_an_env_file(esq):
    def attempt(size):
        (esq.cwd / "file").write_text("#" * size)
        return complaint(esq, "update", "absent", "--env-file", "file")

    check_edge(attempt, 256 * KIB, "larger than", "absent")


def test_toml(esq):
    def read(text):
        (esq.cwd / "file").write_text(text)
        return esq.run("image", "key", "--config", "file", check=False).stderr

    def keys(count):
        return read("".join(f"k{number} = 1\n" for number in range(count)))

    check_edge(lambda n: read(f"a = {'[' * n}{']' * n}"), 32, "32 levels", "unknown")
    check_edge(keys, 1000, "1000 keys", "unknown")


def test_an_images_name(esq):
    (esq.cwd / "a.tar").write_bytes(archive(member("a")))

    def attempt(length):
        return complaint(esq, "image", "import", "a.tar", "--name", "n" * length)

    check_edge(attempt, 64, "cannot be an image's name", NO_ROOT)


def test_paths_in_an_archive(esq):
    def attempt(path):
        (esq.cwd / "a.tar").write_bytes(archive(member(path)))
        return complaint(esq, "image", "import", "a.tar")

    check_edge(lambda n: attempt("n" * n), 255, "too long a name", NO_ROOT)
    check_edge(lambda n: attempt(("d/" * 2000).ljust(n - 1, "n")), 4095, "too long a name", NO_ROOT)


def test_container_images(esq, tmp_path_factory):
    def attempt(layers=1, env=(), indexes=2, index_size=0):
        layout = Layout(tmp_path_factory.mktemp("layout"))
        image = layout.image(CPU, [BAD_LAYER] * layers, list(env))
        for _ in range(indexes - 2):
            image = layout.blob("index.v1+json", {"schemaVersion": 2, "manifests": [image]})
        top = layout.finish(image) / "index.json"
        top.write_text(top.read_text().ljust(index_size))
        return complaint(esq, "image", "import", layout.root)

    check_edge(lambda n: attempt(layers=n), 256, "more than 256 layers", "whiteout")
    check_edge(lambda n: attempt(indexes=n), 4, "nested too deeply", "whiteout")
    check_edge(lambda n: attempt(index_size=n), 4 * MIB, "larger than", "whiteout")
    check_edge(lambda n: attempt(env=["A=".ljust(n - 8, "x")]), 128 * KIB, "variables", "whiteout")


@pytest.mark.slow
def test_files_in_a_containers_archive(esq, tmp_path):
    layout = Layout(tmp_path)
    layout.finish(layout.image(CPU, [BAD_LAYER], []))
    files = [path for path in tmp_path.rglob("*") if path.is_file()]

    def attempt(count):
        with tarfile.open(esq.cwd / "a.tar", "w") as tar:
            for path in files:
                tar.add(path, path.relative_to(tmp_path))
            for number in range(count - len(files)):
                tar.addfile(tarfile.TarInfo(str(number)), io.BytesIO())
        return complaint(esq, "image", "import", "a.tar")

    check_edge(attempt, 10_000, "more than 10000 parts", "whiteout")


@pytest.mark.slow
def test_layers_of_a_save(module_cache, esq):
    esq.run("exec", "--image", "alpine", "--save", "./save", "--", "true")
    layers, manifest = esq.cwd / "save/overlays", esq.cwd / "save/manifest.json"
    subprocess.run(["qemu-img", "create", "-qf", "qcow2", layers / "1.qcow2", "32G"], check=True)
    for number in range(2, 64):
        (layers / f"{number}.qcow2").hardlink_to(layers / "1.qcow2")
    manifest.write_text(manifest.read_text().ljust(MIB))
    boot = ("exec", "--image", "./save", "--", "true")
    esq.run(*boot)

    (layers / "64.qcow2").hardlink_to(layers / "1.qcow2")
    assert "more than 64 layers" in refusal(esq, *boot, status=125)
    manifest.write_text(manifest.read_text() + " ")
    assert "larger than" in refusal(esq, *boot, status=125)


def test_containerfiles(esq):
    def attempt(*lines, size=0):
        (esq.cwd / "Containerfile").write_text("\n".join([*lines, "FROM none", "#"]).ljust(size))
        return complaint(esq, "image", "build", "--containerfile", "Containerfile")

    def nested(depth):
        return attempt(f"ARG A={'${B:-' * depth}{'}' * depth}")

    read = "no image named"
    check_edge(lambda n: attempt(size=n), MIB, "larger than", read)
    check_edge(nested, 16, "cannot read a ${...}", read)


def test_downloads(esq, tmp_path):
    def attempt(size=0, redirects=0, failures=0):
        def fault(answer):
            answer.status, answer.body = 200, b" " * size
            if len(index.requests) <= failures:
                answer.status = 503
            elif len(index.requests) <= redirects:
                answer.status, answer.fields["Location"] = 302, f"/{len(index.requests)}/"

        with FileServer(tmp_path) as index:
            index.fault = fault
            where = ("--index-url", index.url, "--cache-dir", tmp_path / "cache")
            error = complaint(esq, "image", "prepare", *where, env={"ESQ_WHEEL_DIR": None})
            return error.rpartition("esq: ")[2]

    # The page that arrives in the end lists nothing.
    arrived = "does not list"
    check_edge(lambda n: attempt(size=n), 8 * MIB, "larger than", arrived)
    check_edge(lambda n: attempt(redirects=n), 10, "redirects", arrived)
    check_edge(lambda n: attempt(failures=n - 1), 4, "answered 503", arrived)


def head(first_lines, fields=0, size=0):
    lines = [*first_lines, *(f"X-{n}: 1" for n in range(fields + 1 - len(first_lines)))]
    text = "\r\n".join(lines) + "\r\n"
    if size:
        text += "Pad: ".ljust(size - len(text) - 4, "x") + "\r\n"
    return f"{text}\r\n".encode()


def test_heads_through_the_proxy(tmp_path):
    def status(request=None, answer=None):
        # Python's own server takes no head of this size.
        def serve(connection):
            with connection.makefile("rb") as stream:
                while stream.readline().strip():
                    pass
            connection.sendall(head(["HTTP/1.1 200 OK", "Content-Length: 0"], **answer or {}))

        origin.serve = serve
        lines = [f"GET {origin.url}/ HTTP/1.1", f"Host: {origin.authority}"]
        with proxy.connect() as connection:
            connection.sendall(head(lines, **request or {}))
            return int(connection.makefile("rb").readline().split()[1])

    with Origin() as origin, closing(BareProxy(tmp_path, [origin.rule()])) as proxy:
        for name, limit in (("fields", 100), ("size", 64 * KIB)):
            assert [status(request={name: n}) for n in (limit, limit + 1)] == [200, 431], name
            assert [status(answer={name: n}) for n in (limit, limit + 1)] == [200, 502], name


def test_policies(esq):
    def attempt(rule, size=0):
        (esq.cwd / "policy").write_text(json.dumps({"allow": [rule]}).ljust(size))
        return complaint(esq, "exec", "--proxy-config", "policy", "--image", "none", "--", "true")

    def host(length):
        return {"origin": "https://" + ("a" * 49 + ".") * 5 + "b" * (length - 250)}

    def path(length):
        return {"origin": "https://a.test", "paths": ["/".ljust(length, "a")]}

    read = "no image named"
    check_edge(lambda n: attempt(host(n)), 253, "origin must be like", read)
    check_edge(lambda n: attempt(path(n)), 16 * KIB, "paths[0] is over 16 KiB", read)
    check_edge(lambda n: attempt(path(1), n), 256 * KIB, "larger than 256", read)
