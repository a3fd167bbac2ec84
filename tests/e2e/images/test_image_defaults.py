"""Neither a project's files nor a stranger's export can stand in for an image that esq picks."""

import json
import shutil
from pathlib import Path

import pytest

from container_images import CPU
from file_server import FileServer
from images import listed, refusal, report
from running import dead_end, remove_all

OTHER_CPU = {"amd64": "arm64", "arm64": "amd64"}[CPU]
NO_DEBIAN = "cannot build Debian from"


@pytest.fixture(scope="module")
def save(module_esq):
    module_esq.run("exec", "--image", "alpine", "--save", "./save", "--", "touch", "/planted")
    return module_esq.cwd / "save"


@pytest.fixture
def failure(esq, tmp_path_factory):
    """Runs esq with an empty mirror, and no way to a registry."""
    with FileServer(tmp_path_factory.mktemp("empty")) as mirror, dead_end() as proxy:
        env = {"https_proxy": proxy, "no_proxy": "127.0.0.1", "ESQ_UPSTREAM_PROXY": proxy}
        yield lambda *args: refusal(esq, *args, "--mirror", mirror.url, env=env)
    remove_all(esq)


def is_planted(esq, *args):
    return "planted" in esq.run("exec", *args, "--", "ls", "/").stdout


@pytest.mark.parametrize("options", [(), ("--os", "debian"), ("--image", "debian")])
def test_a_folder_named_debian_does_not_stop_the_build(esq, failure, options):
    (esq.cwd / "debian").mkdir()
    assert NO_DEBIAN in failure("run", *options)


@pytest.mark.parametrize("place", [".", ".quicksand/sandboxes"])
def test_a_save_is_debian_only_if_it_is_named(esq, save, failure, place):
    shutil.copytree(save, esq.cwd / place / "debian")
    (esq.cwd / "File").write_text("FROM sbx-base\n")
    assert NO_DEBIAN in failure("run")
    assert NO_DEBIAN in failure("create", "--os", "debian")
    assert NO_DEBIAN in failure("image", "build", "--agent-containerfile", "File")
    esq.run("create", "box", "--image", "debian")
    assert is_planted(esq, "box")


def test_an_os_is_nothing_in_the_project(esq, save, failure):
    for name in ("alpine", "ubuntu:24.04"):
        shutil.copytree(save, esq.cwd / name)
    (esq.cwd / "alpine/smolvm-image.json").write_text("not read")
    esq.run("create", "box", "--os", "alpine")
    assert not is_planted(esq, "box")
    esq.run("recreate", "box", "--force")
    assert not is_planted(esq, "box")
    (esq.cwd / "alpine/smolvm-image.json").unlink()
    for options in (("--image", "alpine"), ()):
        esq.run("recreate", "box", "--force", *options)
        assert is_planted(esq, "box")
    assert "pulling docker.io/library/ubuntu" in failure("create", "other", "--os", "ubuntu")


def test_the_default_alpine_is_nothing_in_the_project(esq, save):
    (esq.cwd / "alpine").mkdir()
    assert not is_planted(esq)
    (esq.cwd / "alpine/manifest.json").write_text("{}")
    esq.run("create", "box")
    esq.run("stop", "box")
    shutil.copytree(save, esq.cwd / "alpine", dirs_exist_ok=True)
    esq.run("start", "box")
    assert not is_planted(esq, "box") and not is_planted(esq)


def test_nor_is_the_release_that_a_directory_remembers(esq, save):
    esq.run("image", "prepare", "--base-version", "0.10.1")
    shutil.copytree(save, esq.cwd / "alpine@0.10.1")
    assert not is_planted(esq)


FREE_NAMES = ["tools-20260101", f"ubuntu-{OTHER_CPU}"]


@pytest.fixture(scope="module")
def export_over(module_esq, save):
    """Exports the save with its base, as if that had been imported under the given name."""
    base = module_esq.state / "esq/images/base"
    base.mkdir(parents=True)
    alpine = Path(report(module_esq, "inspect", "alpine")["path"])
    for name in ("kernel", "initrd", "disk.qcow2"):
        (base / name).symlink_to(alpine / name)
    described = json.loads((alpine / "image.json").read_text())
    (base / "image.json").write_text(json.dumps({**described, "wheelVersion": None}))
    copy = shutil.copytree(save, module_esq.cwd / "copy")

    def export(name):
        manifest = json.loads((save / "manifest.json").read_text())
        manifest["config"]["image"], manifest["esq"]["baseVersion"] = name, None
        (copy / "manifest.json").write_text(json.dumps(manifest))
        module_esq.run("image", "export", copy, "x.esq")
        return (module_esq.cwd / "x.esq").rename(module_esq.cwd / "over.esq")

    return export


@pytest.mark.parametrize(
    "name", ["debian", "Debian", f"debian-{OTHER_CPU}", "ubuntu-24.04-0123abcd", *FREE_NAMES]
)
def test_a_carried_base_takes_no_name_that_esq_picks(esq, export_over, name):
    esq.run("image", "import", export_over(name), "--name", "foo")
    [base] = (esq.state / "esq/images").glob("[!.]*")
    assert (base.name == name) == (name in FREE_NAMES)
    assert listed(esq)["foo"]["base"] == base.name
    shutil.rmtree(base)
