"""An image's User and WorkingDir, by every way into a VM. test_image_containers.py imports them."""

import json
import shutil
from contextlib import closing

import pytest

from codex_client import Codex, encode
from images import link_or_copy, refusal, report
from sandboxes import Box

SHOW = 'echo $(id -u) "$USER $LOGNAME $HOME $PWD"'


def add_image(esq, name, **fields):
    """Alpine with another record, which spares an import and a boot."""
    entry = esq.state / "esq/images" / name
    alpine = report(esq, "prepare", "--image", "alpine")["path"]
    shutil.copytree(alpine, entry, copy_function=link_or_copy)
    record = json.loads((entry / "image.json").read_text())
    (entry / "image.json").unlink()
    (entry / "image.json").write_text(
        json.dumps(record | {"name": name, "wheelVersion": None} | fields)
    )
    return name


@pytest.fixture(scope="module")
def server(module_esq, module_serve):
    image = add_image(module_esq, "app", user="quicksand", workingDir="/usr", env=["LOGNAME=set"])
    return module_serve("--image", image)


@pytest.fixture(scope="module")
def shown(server):
    uid = server.sh("id -u quicksand").strip()
    return f"{uid} quicksand set /home/quicksand /usr\n"


def sh(server, script, *options):
    return server.esq.run("exec", *options, "--", "sh", "-c", script).stdout


def test_commands_get_both(server, shown):
    assert sh(server, SHOW) == sh(server, SHOW, "-u", "quicksand") == server.sh(SHOW) == shown
    assert server.health().items() >= {("defaultCwd", "/usr"), ("defaultUser", "quicksand")}


def test_codex_gets_both_and_owns_the_files_that_it_writes(server, shown):
    with closing(Codex(server)) as codex:
        info = codex.session["environmentInfo"]
        assert info["userHomeDir"] == "file:///home/quicksand"
        policy = {"inherit": "core", "exclude": [], "includeOnly": []}
        assert codex.run(SHOW, cwd=info["cwd"], envPolicy=policy) == shown
        assert codex.run(argv=["/usr/bin/env"], env={}) == ""
        codex.call("fs/writeFile", path="file:///tmp/patched", dataBase64=encode(b"x"))
    assert server.sh("stat -c %U /tmp/patched") == "quicksand\n"


@pytest.mark.parametrize(
    ("user", "expected"),
    [
        ("root", "0 root root /root /usr\n"),
        ("4321", "4321   / /usr\n0\n"),
        ("4321:77", "4321   / /usr\n77\n"),
        ("0:wheel", "0 root root /root /usr\n10\n"),
    ],
)
def test_another_user_is_given_as_in_docker(server, user, expected):
    assert sh(server, SHOW if user == "root" else f"{SHOW}; id -G", "-u", user) == expected


@pytest.mark.parametrize("user", ["root:none", "none:0", "root:", ":0", "4294967296"])
def test_an_unknown_user_or_group_is_refused(server, user):
    assert f"'{user}'" in refusal(server.esq, "exec", "-u", user, "--", "true", status=125)


def test_a_shell_is_the_users_who_may_write_in_a_copy_on_write_mount(esq):
    (esq.cwd / "file").write_text("old\n")
    image = add_image(esq, "app", user="quicksand:77", workingDir="/tmp")
    box = Box.create(esq, "box", "--image", image, "--mount-cow", "work=.")
    script = "echo new >file; touch made; echo $USER $(id -g) $PWD; ls ~/.gitconfig"
    result = box.do("shell", "--", "-c", script)
    assert result.stdout == "quicksand 77 /mnt/work\n/home/quicksand/.gitconfig\n"
    assert "+new" in box.do("diff").stdout


@pytest.mark.slow
def test_root_can_add_a_user_that_the_image_lacks(esq):
    box = Box.create(esq, "box", "--image", add_image(esq, "app", user="ann"))
    assert "esq user add ann" in refusal(esq, "exec", "box", "--", "true", status=125)
    esq.run("user", "add", "ann", env={"ESQ_SANDBOX": "box"})
    assert box.sh("echo $USER $HOME $PWD") == "ann /home/ann /workspace\n"
