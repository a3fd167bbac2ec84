"""setup.sh on a Mac, with stand-ins for that system's programs, and the formula's list."""

import re
import shutil
import subprocess

import pytest

from support import REPOSITORY

LIBRARIES = "cjson curl libarchive libmicrohttpd libsodium openssl@3 utf8proc wslay".split()
# `brew list --versions NAME` fails for a formula that is not installed.
BREW = """case $1 in
list) grep -qxF "$4" installed ;;
install) echo "brew $*" >>log; shift; printf '%s\\n' "$@" >>installed ;;
*) exit 9 ;;
esac"""


class Mac:
    def __init__(self, top):
        self.top = top
        (top / "bin").mkdir()
        (top / "installed").touch()
        for name in ("setup.sh", "packages.txt"):
            shutil.copy(REPOSITORY / name, top)
        for name in ("cat", "cut", "dirname", "getconf", "grep", "sed", "sort", "xargs", "echo"):
            (top / "bin" / name).symlink_to(shutil.which(name))
        self.be("arm64", "15.1")
        self.stand_in("bin/brew", BREW)
        self.stand_in("bin/make", "echo make >>log")
        self.stand_in("esq", 'echo "esq $*" >>log')

    def stand_in(self, path, script):
        (self.top / path).write_text(f"#!/bin/sh\n{script}\n")
        (self.top / path).chmod(0o755)

    def be(self, cpu, version):
        self.stand_in("bin/uname", f'[ "$1" = -m ] && echo {cpu} || echo Darwin')
        self.stand_in("bin/sw_vers", f"echo {version}")

    def setup(self, *args, status=0):
        """Gives the programs that ran, and stderr."""
        (self.top / "log").write_text("")
        env = {"PATH": str(self.top / "bin")}
        result = subprocess.run([self.top / "setup.sh", *args], env=env, capture_output=True)
        assert result.returncode == status, result.stderr
        return (self.top / "log").read_text().splitlines(), result.stderr.decode()


@pytest.fixture
def mac(tmp_path):
    return Mac(tmp_path)


def test_it_installs_what_is_missing_then_builds_and_runs(mac):
    job = ["make", "esq exec -- uname -a"]
    assert mac.setup()[0] == [f"brew install {' '.join(LIBRARIES)} zig", *job]
    assert mac.setup()[0] == job


@pytest.mark.parametrize(("cpu", "version"), [("arm64", "14.7.1"), ("x86_64", "15.1")])
def test_qemu_comes_too_where_the_downloaded_one_cannot_run(mac, cpu, version):
    mac.be(cpu, version)
    assert "qemu" in mac.setup()[0][0].split()


def test_the_self_test_takes_the_place_of_linuxs_tests(mac):
    ran, said = mac.setup("test")
    assert ran[1:] == ["make", "esq doctor --self-test"] and "need Linux" in said
    ran, said = mac.setup("install", "build", "lint", status=1)
    assert not ran and "'lint' is only for Linux" in said


def test_nothing_is_built_without_the_libraries(mac):
    mac.stand_in("bin/brew", "exit 1")
    assert mac.setup(status=1)[0] == []
    (mac.top / "bin/brew").unlink()
    ran, said = mac.setup(status=1)
    assert not ran and "install Homebrew" in said


def test_the_formula_depends_on_what_setup_installs(mac):
    formula = (REPOSITORY / "Formula/esq.rb").read_text()
    (ran,), _ = mac.setup("install", "build", "qemu", "cross")
    assert sorted(re.findall(r'depends_on "(.+?)"', formula)) == ran.split()[2:]
