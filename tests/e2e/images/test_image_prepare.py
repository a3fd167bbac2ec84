"""esq image prepare --packages: the real apk against a signed mirror, and apt against Debian's."""

import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from alpine_mirror import AlpineMirror
from file_server import FileServer
from images import leftovers, listed, refusal, report


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    root = tmp_path_factory.mktemp("mirror")
    with FileServer(root) as server:
        server.options = ["--mirror", f"{server.url}/alpine/", "--mirror-key"]
        server.options.append(AlpineMirror(root).key)
        yield server


@pytest.fixture(scope="module", autouse=True)
def cache(module_cache):
    return module_cache


@pytest.fixture(autouse=True)
def forget_requests(mirror):
    mirror.requests.clear()


@pytest.fixture(scope="module")
def prepared(module_esq, cache, mirror):
    args = ("image", "prepare", "--packages", "git,nodejs", *mirror.options)
    return module_esq.run(*args), list(mirror.requests)


@pytest.fixture
def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"


def entries(cache):
    return sorted(cache.glob("images/*"))


@pytest.mark.slow
def test_the_installer_shows_its_progress_and_only_reads(prepared):
    result, requests = prepared
    assert "Installing nodejs" in result.stderr
    assert {method for method, _, _ in requests} == {"GET", "HEAD"}


@pytest.mark.slow
def test_apk_keeps_its_connection_to_a_mirror_over_https(esq, mirror, authority):
    with FileServer(mirror.root, authority.context) as secure:
        url = secure.url.replace("127.0.0.1", "localhost")
        opened = "awk '/^Tcp: [0-9]/ { print $7 }' /proc/net/snmp"  # PassiveOpens
        script = f"a=$({opened}); apk add -q --no-cache npm ripgrep; echo $(($({opened}) - a))"
        options = ("--mirror", f"{url}/alpine", *mirror.options[2:], "--packages", "git")
        options += ("--upstream-ca", authority.file, "--allow", url)
        assert esq.run("exec", *options, "--", "sh", "-ec", script).stdout == "1\n"
    fetched = {path.rpartition("/")[2] for _, path, _ in secure.requests}
    assert {"git-1.0-r0.apk", "npm-1.0-r0.apk", "ripgrep-1.0-r0.apk"} <= fetched


def test_the_image_is_a_save_with_an_identity(module_esq, prepared):
    details = report(module_esq, "inspect", prepared[0].stdout.strip())
    folder = Path(details["path"])
    identity = json.loads((folder / "external-sandbox-image.json").read_text())
    assert details["label"] == "alpine-3.23+bash,git,nodejs,python3"
    assert folder.name.startswith(f"alpine-3.23-{identity['arch']}-")
    assert identity["packages"] == details["packages"] == ["bash", "git", "nodejs", "python3"]
    assert (identity["schema"], identity["base"], identity["distribution"]) == (1, "alpine", "3.23")
    assert identity["checks"] == ["bash 5", "Python 3"]
    assert "libuv-1.0-r0" in identity["installed"]
    assert json.loads((folder / "manifest.json").read_text())["config"] == {"image": "alpine"}
    assert [path.name for path in (folder / "overlays").iterdir()] == ["0.qcow2"]


def test_exec_and_serve_use_it_in_that_directory_alone(module_esq, module_serve, prepared, esq):
    assert module_esq.run("exec", "--", "node", "-v").stdout == "v24\n"
    assert esq.run("exec", "--", "node", "-v", check=False).returncode == 127
    bare = module_esq.run("exec", "--image", "alpine", "--", "node", check=False)
    assert bare.returncode == 127
    server = module_serve(image=None)
    assert server.health()["image"] == "alpine-3.23+bash,git,nodejs,python3"
    assert server.sh("node -v; echo $SHELL") == "v24\n/bin/bash\n"
    server.stop()


def test_a_configs_mirror_does_not_hide_the_directorys_image(
    module_esq, prepared, mirror, tmp_path
):
    config = tmp_path / "config.toml"
    config.write_text(f'mirror = "{mirror.options[1]}"\nmirror_key = "{mirror.options[3]}"\n')
    assert module_esq.run("exec", "--config", config, "--", "node").stdout == "v24\n"
    assert mirror.requests == []


@pytest.mark.slow
def test_a_copy_of_the_cache_with_new_times_boots_nothing(esq, cache, prepared, mirror):
    copy = esq.home / "elsewhere"
    subprocess.run(["cp", "-r", "--sparse=always", cache, copy], check=True)
    words = ("exec", "--debug", "--packages", "git,nodejs", *mirror.options, "--", "node")
    result = esq.run(*words, env={"ESQ_CACHE_DIR": copy})
    assert result.stdout == "v24\n" and "no warm snapshot" not in result.stderr
    assert sorted(os.listdir(copy / "snapshots")) == sorted(os.listdir(cache / "snapshots"))
    assert mirror.requests == []


def test_ls_marks_it(module_esq, prepared, esq):
    name = prepared[0].stdout.strip()
    row = next(line for line in module_esq.run("image", "ls").stdout.splitlines() if name in line)
    assert row.split()[:4] == [name, "*", "prepared", "alpine"]
    assert "bash,git,nodejs,python3" in row
    assert not listed(esq)[name]["current"]


def test_no_proxy_ca_or_package_cache_stays_in_it(module_esq, prepared):
    script = "ls -A /var/cache/apk /run/external-sandbox-proxy; env | grep -i proxy; echo end"
    assert module_esq.run("exec", "--", "sh", "-c", script).stdout == "/var/cache/apk:\nend\n"


@pytest.mark.parametrize(
    "packages",
    [["nodejs,git"], [" git, ,nodejs,git,bash,"], ["nodejs", "--packages", "git"]],
)
def test_a_second_call_is_a_cache_hit_in_any_order(prepared, esq, mirror, packages):
    again = esq.run("image", "prepare", "--packages", *packages, *mirror.options)
    assert (again.stdout, again.stderr, mirror.requests) == (prepared[0].stdout, "", [])


def test_an_unknown_package_is_named_and_nothing_is_kept(prepared, esq, cache, mirror):
    before = entries(cache)
    error = refusal(esq, "image", "prepare", "--packages", "git,nodjs", *mirror.options)
    assert "apk knows no package 'nodjs'" in error
    assert (entries(cache), leftovers(cache)) == (before, [])
    assert not any(row["current"] for row in listed(esq).values())


def test_a_mirror_with_another_key_is_refused(esq, mirror):
    error = refusal(esq, "image", "prepare", "--packages", "git", *mirror.options[:2])
    assert "does not trust the mirror's signature" in error
    assert "--mirror-key" in error


def test_a_mirror_without_an_index_is_named(esq, mirror):
    error = refusal(esq, "image", "prepare", "--packages", "git", "--mirror", mirror.url)
    assert f"cannot read the index of {mirror.url}" in error


def test_an_unreachable_mirror_is_named(esq, cache, closed_port):
    args = ("--packages", "git", "--mirror", closed_port)
    assert f"cannot reach the mirror {closed_port}" in refusal(esq, "serve", "--port", 0, *args)
    assert leftovers(cache) == []


def test_serve_goes_on_without_its_default_packages(esq, serve, closed_port):
    server = serve("--mirror", closed_port, image=None)
    assert server.health()["image"] == "alpine-3.23"
    assert f"ripgrep: cannot reach the mirror {closed_port}" in server.log()


@pytest.mark.slow
def test_serve_prepares_git_and_ripgrep_by_default(esq, serve, mirror):
    ignored = ("--memory", "1", "--mount-rw", "missing", "--proxy-config", "missing")
    line = json.loads(esq.run("serve", "--prepare-image", *mirror.options, *ignored).stdout)
    assert line.pop("reference") == next(r["path"] for r in listed(esq).values() if r["current"])
    assert line == {"event": "prepared", "image": "alpine-3.23+bash,git,python3,ripgrep"}
    mirror.requests.clear()
    assert serve(*mirror.options, image=None).sh("rg") == "ripgrep 15\n"
    assert mirror.requests == []


@pytest.mark.slow
def test_a_script_runs_once_and_is_part_of_the_key(prepared, esq, mirror):
    script = esq.cwd / "set up é.sh"
    args = ("exec", "--image", prepared[0].stdout.strip(), "--run", script, "--", "cat", "/made")
    script.write_text("node >/made\ncat >>/made\n")
    assert esq.run(*args).stdout == "v24\n"
    script.write_bytes(b"\xef\xbb\xbfnode >/made\r\ncat >>/made\r\n")
    again = esq.run(*args)
    assert (again.stdout, again.stderr) == ("v24\n", "")
    script.write_text(f"curl -fsS {mirror.url}/private.pem\necho carried on >/made\n")
    error = refusal(esq, *args, status=125)
    assert "cannot run the --run script: it ended with status 22" in error
    assert "--allow lets the script reach more" in error
    assert mirror.requests == []


def test_an_images_own_mirror_cannot_be_this_machine(prepared, esq, mirror):
    args = ("image", "prepare", "--image", prepared[0].stdout.strip(), "--packages", "ripgrep")
    assert "if you trust it, name it with --mirror" in refusal(esq, *args)
    assert mirror.requests == []


@pytest.mark.slow
def test_a_directorys_image_comes_back_after_the_cache_lost_it(module_esq, prepared):
    folder = Path(report(module_esq, "prepare")["path"])
    (folder / "overlays/0.qcow2").unlink()
    assert module_esq.run("exec", "--", "node").stdout == "v24\n"
    shutil.rmtree(folder)
    assert module_esq.run("exec", "--", "node").stdout == "v24\n"
    module_esq.run("image", "rm", folder.name)
    assert module_esq.run("exec", "--", "node", check=False).returncode == 127


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--packages", "Git"], "'Git' cannot be a package's name"),
        (["--packages", "git;reboot"], "'git;reboot' cannot be a package's name"),
        (["--packages=--allow-untrusted"], "cannot be a package's name"),
        (["--packages", "bash-"], "'bash-' cannot be a package's name"),
        (["--packages", ",".join(f"p{n}" for n in range(65))], "no more than 64 packages"),
        (["--mirror", "ftp://127.0.0.1"], "--mirror takes an http or https address"),
        (["--mirror", "http://me:secret@127.0.0.1"], "with no user, password or query"),
        (["--run", "missing.sh"], "--run takes the path of a script file"),
    ],
)
def test_bad_options_are_refused(esq, args, cause):
    error = refusal(esq, "image", "prepare", *args)
    assert cause in error
    assert "secret" not in error


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_apt_installs_from_debians_mirror(esq, debian_base):
    image = ("--image", debian_base(esq))
    assert esq.run("exec", *image, "--", "node", check=False).returncode == 127
    first = esq.run("image", "prepare", *image, "--packages", "git,nodejs")
    assert "Setting up nodejs" in first.stderr
    script = "node --version; git --version; ls /sys/class/net /var/lib/apt/lists /usr/sbin/policy*"
    lines = esq.run("exec", "--", "sh", "-c", script, check=False).stdout.splitlines()
    assert lines[0].startswith("v") and lines[1].startswith("git version")
    assert lines[2:] == ["/sys/class/net:", "lo", "", "/var/lib/apt/lists:"]
    again = esq.run("image", "prepare", *image, "--packages", "nodejs,git")
    assert (again.stdout, again.stderr) == (first.stdout, "")
    error = refusal(esq, "image", "prepare", *image, "--packages", "git,node.s")
    assert "apt-get knows no package 'node.s'" in error


@pytest.mark.slow
def test_packages_over_a_save_outlast_a_checkout_that_restores_its_times(esq, mirror):
    esq.run("exec", "--image", "alpine", "--save", "./made", "--", "true")

    def uses_mirror(fixed_times):
        shutil.rmtree(esq.cwd / "mysave", ignore_errors=True)
        subprocess.run("cp -r made mysave", shell=True, cwd=esq.cwd, check=True)
        if fixed_times:
            subprocess.run("touch -d @0 mysave/overlays/*", shell=True, cwd=esq.cwd, check=True)
        mirror.requests.clear()
        report(esq, "prepare", "--image", "./mysave", "--packages", "git", *mirror.options)
        return bool(mirror.requests)

    assert [uses_mirror(fixed) for fixed in (True, True, False)] == [True, False, True]
