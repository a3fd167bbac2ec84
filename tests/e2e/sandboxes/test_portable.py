"""`esq export` and `esq import`, through a folder and through a real S3 server."""

import http.client
import json
import os
import secrets
import shutil
import subprocess
import threading
from contextlib import closing, suppress
from pathlib import Path

import pytest

from debian import Debian
from images import link_or_copy
from origins import Origin
from proxying import BUILD
from sandboxes import Box, qemus_of
from seaweed import BUCKET, Seaweed
from support import TEST_CACHE, Esq, wait_until

COUNTER = "(n=0; while :; do n=$((n+1)); echo $n >/dev/shm/n; sleep 0.1; done) >/dev/null 2>&1 &"
CLOCK = "cat /sys/devices/system/clocksource/clocksource0/current_clocksource"
SECRET = secrets.token_hex(16)
OTHER_AWS_VARIABLES = {name: None for name in os.environ if name.startswith("AWS_")}


def counts_on(box):
    first = int(wait_until(lambda: box.sh("cat /dev/shm/n").strip(), "a number"))
    wait_until(lambda: int(box.sh("cat /dev/shm/n").strip() or 0) > first, "it to count on")
    return box.sh("cat /root/kept") == "on disk\n"


def imported(esq, source, name, *options, **run_options):
    result = esq.run("import", source, name, "--json", *options, **run_options)
    return Box(esq, name), json.loads(result.stdout)


def refusal(esq, *args, **options):
    result = esq.run(*args, check=False, **options)
    assert result.returncode in (1, 2), result.stderr
    return result.stderr


def forge(store, label, **machine):
    manifest = json.loads((store / "manifests/latest").read_text())
    manifest["machine"].update(machine)
    (store / "manifests" / label).write_text(json.dumps(manifest))


@pytest.fixture(scope="module")
def box(module_esq):
    """Has a process, a file and every kind of grant, and is exported to `store`."""
    esq = module_esq
    (esq.cwd / "shared").mkdir()
    (esq.cwd / "shared/file").write_text("the host's")
    credential = {"header": "X-Key", "placeholder": "fake", "secretEnv": "KEY"}
    rule = {"origin": "https://api.test", "credential": credential}
    (esq.cwd / "policy.json").write_text(json.dumps({"allow": [rule]}))
    grants = ["--mount-rw", "shared", "--proxy-config", "policy.json", "--env", "UNUSED=1"]
    grants += ["--hide", "*.log", "--guest-only", "dist"]
    box = Box.create(esq, "box", "--memory", "256", *grants, env={"KEY": SECRET})
    box.sh(f"cat /mnt/shared/file; echo on disk >/root/kept; {COUNTER}")
    box.do("checkpoint", "one")
    box.first = box.report("export", "store", "--from", "one")
    box.store = esq.cwd / "store"
    return box


@pytest.fixture(scope="module")
def module_host(tmp_path_factory):
    with closing(Esq(tmp_path_factory.mktemp("host"))) as host:
        # Only a QEMU that esq downloaded is the same as the exporter's.
        host.cache = host.home / "cache"
        for wheel in (TEST_CACHE / "cache/wheels").glob("*qemu*"):
            shutil.copytree(wheel, host.cache / "wheels" / wheel.name, copy_function=link_or_copy)
        host.env["ESQ_CACHE_DIR"] = str(host.cache)
        yield host


@pytest.fixture
def host(module_host):
    """Another user's esq, which has no image and no sandbox."""
    yield module_host
    for home in module_host.state.glob("esq/sandboxes/*"):
        module_host.run("rm", "--force", home.name)


def test_a_process_goes_on_elsewhere_with_no_grants(box, host):
    copy, totals = imported(host, box.store, "copy")
    assert totals["movedParts"] == totals["parts"] >= box.first["parts"]
    assert counts_on(copy)
    shown = copy.sh(f"hostname; ls /mnt; env | grep -i -e proxy -e UNUSED || true; {CLOCK}")
    assert shown.split()[0] == "copy" and len(shown.split()) == 2 and "acpi_pm" not in shown
    spec = json.loads((copy.home / "sandbox.json").read_text())
    assert not spec.get("grants") and not spec.get("defaults")
    assert not [*host.cache.glob("snapshots/*"), *host.state.glob("esq/im*/*")]
    assert "was imported" in refusal(host, "recreate", "--force", "copy")
    assert "already" in refusal(host, "import", box.store, "copy")

    # It goes back as its changes, and a second present takes the place of the first.
    for _ in range(2):
        back = copy.report("export", box.store, "--as", "back")
        assert 0 < back["movedBytes"] < box.first["movedBytes"] / 20
    assert [tag[:9] for tag in copy.tags()] == ["imported", "exported-"]
    (box.store / "manifests/back").unlink()
    assert box.report("export", "store", "--from", "one")["movedParts"] == 0
    assert len([*box.store.glob("parts/*")]) == box.first["parts"]


def test_an_export_holds_neither_a_credential_nor_the_key_of_the_ca(box):
    key = (box.home / "ca.pem").read_text().partition("PRIVATE KEY-----\n")[2].split()[0]
    parts = [*box.store.glob("parts/*")]
    everything = subprocess.run(["zstd", "-dc", *parts], capture_output=True, check=True).stdout
    everything += (box.store / "manifests/latest").read_bytes()
    assert b"on disk\n" in everything
    assert len(key) > 40 and key.encode() not in everything
    assert SECRET.encode() not in everything
    assert not any(path.stat().st_mode & 0o077 for path in box.store.rglob("*"))


def test_one_that_needs_another_qemu_or_cpu_offers_its_disk(box, host, tmp_path):
    store = shutil.copytree(box.store, tmp_path / "store", copy_function=os.link)
    for cause, machine in {
        "QEMU 99.0": {"typeVersion": 9900, "qemuVersion": 9900},
        "it ran under kvm": {"accelerator": "kvm"},
        "another CPU": {"hostCpu": "another"},
        "damaged": {"cpuModel": "max,help"},
    }.items():
        forge(store, "odd", **machine)
        error = refusal(host, "import", store, "copy", "--from", "odd")
        assert cause in error and "add --disk-only" in error
        assert not [*host.state.glob("esq/sandboxes/*")]
    forge(store, "huge", cpus=100000)
    assert "machine.cpus" in refusal(host, "import", store, "copy", "--from", "huge")
    assert "has no export 'absent'" in refusal(host, "import", store, "copy", "--from", "absent")

    forge(store, "moved", exportedOn="another CPU")
    moved, totals = imported(host, store, "copy", "--from", "moved")
    assert totals["movedParts"] == 0 and counts_on(moved)
    assert moved.sh(f"uname -m; {CLOCK}") in ("x86_64\nacpi_pm\n", "aarch64\narch_sys_counter\n")


def test_an_export_cannot_choose_emulation(box, host, tmp_path, monkeypatch):
    """This esq believes in HVF, which QEMU then refuses. Its `auto` opens no device."""
    monkeypatch.setattr(host, "binary", BUILD / "tests/tools/hopeful_esq")
    store = shutil.copytree(box.store, tmp_path / "store", copy_function=os.link)
    manifest = json.loads((store / "manifests/latest").read_text())
    manifest["image"]["arch"] = "aarch64" if manifest["image"]["arch"] == "x86_64" else "x86_64"
    (store / "manifests/other").write_text(json.dumps(manifest))
    for cause, options in {
        "it ran under tcg": (),
        "never falls back": ("--disk-only",),
        "for another CPU": ("--from", "other"),
    }.items():
        error = refusal(host, "import", store, "emulated", "--accel", "auto", *options)
        assert cause in error and "--accel tcg" in error
    download = host.state / "esq/imports/emulated"
    host.run("rm", "emulated")
    assert download.exists()
    os.utime(download, (0, 0))
    host.run("rm", "emulated")
    assert not download.exists()


@pytest.mark.slow
def test_a_revert_does_not_bring_the_exporters_mount_back(box, host):
    shared = box.esq.cwd / "shared"
    copy, _ = imported(host, box.store, "copy")
    (shared / "dist").mkdir()
    (shared / "dist/a.log").write_text("no pattern came along")
    copy.do("mount", f"{shared}:/mnt/shared:ro")
    assert copy.sh("cat /mnt/shared/dist/a.log") == "no pattern came along"
    copy.do("revert", "imported")
    assert copy.sh("cd /mnt/shared; echo changed >file || cat file") == "the host's"


@pytest.mark.slow
def test_its_disk_boots_and_follows_no_backing_name(box, host, tmp_path):
    source, _ = imported(host, box.store, "source")
    source.do("stop", "--force")
    assert "--from TAG" in refusal(host, "export", "source", tmp_path / "store")

    # Whoever opened the pipe would wait for ever.
    os.mkfifo(pipe := tmp_path / "pipe")
    for layer in (source.home / "image/0.qcow2", *source.home.glob("checkpoints/*/layer-*")):
        with layer.open("r+b") as file:
            file.seek(8)
            file.write((4096).to_bytes(8, "big") + len(bytes(pipe)).to_bytes(4, "big"))
            file.seek(4096)
            file.write(bytes(pipe))
    source.do("export", tmp_path / "store", "--from", "imported")
    copy, _ = imported(host, tmp_path / "store", "copy", "--disk-only")
    assert copy.sh("cat /root/kept; ls /dev/shm") == "on disk\n"
    copy.do("stop")
    copy.do("save", tmp_path / "save")


@pytest.mark.slow
def test_no_save_is_written_over_a_base_that_this_host_lacks(esq, host, tmp_path):
    source = Box.create(esq, "source", "--image", Debian("base", "debian-base")(esq))
    source.do("export", tmp_path / "store")
    source.do("save", tmp_path / "fine")
    copy, _ = imported(host, tmp_path / "store", "copy")
    for _ in ("running", "stopped"):
        assert "its base image 'debian-base'" in refusal(host, "save", "copy", tmp_path / "save")
        copy.do("stop")
    assert not (tmp_path / "save").exists()


class Gate(dict):
    """An Origin's handlers, which pass requests on to S3. They fail some, and can hold parts."""

    def __init__(self, port):
        self.port = port
        self.lock = threading.Lock()
        self.count = 0
        self.allow(None, 0)

    def allow(self, method, parts):
        self.method, self.left, self.passed = method, parts, 0

    def get(self, path, default):
        return self.serve

    def serve(self, request):
        body = b"".join(request.pieces())
        is_part = request.command == self.method and "/parts/" in request.path
        with self.lock:
            self.count += 1
            fault = {3: "busy", 11: "cut", 60: "busy"}.get(self.count)
            if is_part and not fault:
                fault = None if self.left else "hold"
                self.left -= not fault
        if fault == "busy":
            request.answer(b"<Error><Code>SlowDown</Code></Error>", status=503)
            return
        if fault:
            request.close_connection = True
            if fault == "hold":
                request.rfile.read()
            return
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as server:
            server.request(request.command, request.path, body, dict(request.headers))
            reply = server.getresponse()
            request.answer(reply.read(), status=reply.status)
        with self.lock:
            self.passed += is_part and reply.status == 200
            self.left += is_part and reply.status != 200


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with Seaweed(tmp_path_factory.mktemp("s3")) as server:
        server.variables = {**OTHER_AWS_VARIABLES, **server.env, "no_proxy": "*"}
        yield server


@pytest.fixture(scope="module", autouse=True)
def start_s3_early(request):
    """SeaweedFS 4.18 holds up writes for its first 15 s, which pass during the other tests."""
    with suppress(pytest.skip.Exception):
        request.getfixturevalue("s3")


def test_transfers_through_s3_outlast_faults_and_resume_after_a_kill(box, host, s3):
    place = f"s3://{BUCKET}/team/cache"
    with Origin(host="127.0.0.1") as front:
        gate = front.handlers = Gate(s3.port)
        env = {**s3.variables, "AWS_ENDPOINT_URL": front.url}

        def interrupt(esq, method, *args):
            gate.allow(method, 30)
            process = esq.start(*args, env=env)
            wait_until(lambda: gate.passed == 30 or process.poll() is not None, "30 parts")
            process.kill()
            assert process.wait() < 0, process.stderr.read()
            gate.allow(None, 0)

        export = ("export", "box", place, "--from", "one", "--json")
        interrupt(box.esq, "PUT", *export)
        assert "has no export" in refusal(host, "import", place, "copy", env=env)
        sent = json.loads(box.esq.run(*export, env=env).stdout)
        assert sent["movedParts"] == sent["parts"] - 30
        interrupt(host, "GET", "import", place, "copy")
        copy, fetched = imported(host, place, "copy", env=env)
    assert fetched["parts"] - 30 <= fetched["movedParts"] <= fetched["parts"] - 22
    assert counts_on(copy)
    (qemu,) = qemus_of(copy.pid)
    assert "AWS_" not in Path(f"/proc/{qemu}/environ").read_text() + copy.sh("env")

    wrong = {**s3.variables, "AWS_SECRET_ACCESS_KEY": SECRET}
    error = refusal(host, "import", place, "other", "--debug", env=wrong)
    assert "403 SignatureDoesNotMatch" in error and SECRET not in error


@pytest.mark.slow
def test_collecting_reads_every_page_of_a_listing(box, s3):
    login = "{AWS_ACCESS_KEY_ID}:{AWS_SECRET_ACCESS_KEY}".format(**s3.env)
    curl = ["curl", "-qs", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3", "-u", login]
    orphans = f"{s3.url}/{BUCKET}/parts/{'0' * 60}[0000-1100]"
    subprocess.run([*curl, "-fXPUT", orphans], check=True)
    result = box.do("export", f"s3://{BUCKET}", "--from", "one", env=s3.variables)
    assert "warning" not in result.stderr
    statuses = subprocess.run([*curl, "-w", "\n=%{http_code}", orphans], capture_output=True)
    assert statuses.stdout.count(b"=404") == 1101


def test_no_error_shows_a_secret_and_only_the_variables_count(esq):
    with Origin(host="127.0.0.1") as server:
        echo = f"<Error><Code>ExpiredToken</Code><Message>{SECRET}</Message></Error>".encode()
        server.handlers["/b/manifests/latest"] = lambda request: request.answer(echo, status=400)
        bare = {**OTHER_AWS_VARIABLES, "AWS_ENDPOINT_URL": server.url, "no_proxy": "*"}
        keys = {**bare, "AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": SECRET}
        login = server.url.replace("//", f"//me:{SECRET}@")
        for cause, source, env in [
            ("no credentials", "s3://b", bare),
            ("s3://BUCKET/PREFIX", f"s3://id:{SECRET}@b", keys),
            ("s3://BUCKET/PREFIX", "s3://b/../c", keys),
            ("in a folder or at an s3://", login, keys),
            ("with no login", "s3://b", {**keys, "AWS_ENDPOINT_URL": login}),
            ("a line break", "s3://b", {**keys, "AWS_SESSION_TOKEN": f"{SECRET}\r\nA: b"}),
            ("400 ExpiredToken", "s3://b", {**keys, "AWS_SESSION_TOKEN": SECRET}),
        ]:
            error = refusal(esq, "import", source, "copy", "--debug", env=env)
            assert cause in error and SECRET not in error
    (request,) = server.requests
    assert request.headers["x-amz-security-token"] == SECRET


@pytest.mark.parametrize("status", [301, 307, 401])
def test_a_server_cannot_send_the_key_elsewhere_or_ask_for_it(esq, status):
    with Origin(host="127.0.0.1") as server, Origin(host="127.0.0.1") as elsewhere:
        fields = f"Location: {elsewhere.url}/", 'WWW-Authenticate: Basic realm="s3"'
        server.handlers["/b/manifests/latest"] = lambda to: to.answer(b"", *fields, status=status)
        keys = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": SECRET, "no_proxy": "*"}
        env = {**OTHER_AWS_VARIABLES, **keys, "AWS_ENDPOINT_URL": server.url}
        assert f"answered {status}" in refusal(esq, "import", "s3://b", "copy", env=env)
    (request,) = server.requests
    assert request.headers["Authorization"].startswith("AWS4-HMAC-SHA256 ")
    assert not elsewhere.connections


@pytest.mark.slow
def test_a_server_that_stays_busy_is_given_up(esq):
    with Origin(host="127.0.0.1") as server:
        server.handlers["/b/manifests/latest"] = lambda request: request.answer(b"", status=503)
        keys = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": SECRET, "no_proxy": "*"}
        env = {**OTHER_AWS_VARIABLES, **keys, "AWS_ENDPOINT_URL": server.url}
        assert "answered 503" in refusal(esq, "import", "s3://b", "copy", env=env)
    assert len(server.requests) == 6


@pytest.mark.slow
def test_an_import_that_cannot_fit_fetches_nothing(box, host, tmp_path):
    size = 900 << 30
    if shutil.disk_usage(host.state).free >= size:
        pytest.skip("this disk has room for nearly the largest export")
    manifest = json.loads((box.store / "manifests/latest").read_text())
    parts = ["0" * 64] * (size >> 21)
    manifest["files"].append({"kind": "layer", "size": size, "dataBytes": size, "parts": parts})
    (tmp_path / "manifests").mkdir()
    (tmp_path / "manifests/latest").write_text(json.dumps(manifest))
    assert "the import needs 900" in refusal(host, "import", tmp_path, "large")
