"""make install, deb and dist, and the esq that each gives to an ordinary user."""

import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

from help_pages import help_pages, option_rows
from images import use_own_cache
from support import REPOSITORY

NOBODY = 65534
# dpkg checks the dependencies against a copy of this machine's list, and installs beside it.
APT = """[ "$1 $2" = "apt install" ]
mkdir -p ~/root/var/lib/dpkg/updates ~/root/var/lib/dpkg/info
cp /var/lib/dpkg/status ~/root/var/lib/dpkg
PATH=$PATH:/usr/sbin:/sbin dpkg --root ~/root --log /dev/null --force-not-root --no-triggers \\
    --path-include '*' --install "$3" >~/dpkg.log 2>&1 || tail ~/dpkg.log"""


@pytest.fixture(autouse=True)
def plain_make(esq):
    """Whatever the make that runs the tests was given, these build the plain program."""
    esq.env = esq.environment(dict.fromkeys(["MAKEFLAGS", "MFLAGS", "MAKELEVEL", "SANITIZE"]))
    esq.env.setdefault("CCACHE_DIR", str(Path.home() / ".cache/ccache"))


def make(esq, *args, cwd=REPOSITORY, **options):
    return subprocess.check_output(
        ["make", "-s", *args], cwd=cwd, env=esq.env, text=True, **options
    )


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def check_main_job(esq, prefix):
    """Only the installed files and a cache come along, and the user is not root."""
    with tempfile.TemporaryDirectory(prefix="esq-user-") as name:
        home = Path(name)
        shutil.copytree(prefix, home / "prefix")
        (home / ".cache").mkdir()
        copy = ["cp", "-r", "--sparse=always", use_own_cache(esq, warm=True), home / ".cache/esq"]
        subprocess.run(copy, check=True)
        (home / "project").mkdir()
        (home / "project/in").write_text("hello")
        user = {}
        if os.getuid() == 0:
            subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", home], check=True)
            user = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        env = {"HOME": name, "PATH": f"{home}/prefix/bin:/usr/bin:/bin", "ESQ_ACCEL": "tcg"}
        job = ["esq", "exec", "--mount-rw", ".", "--", "sh", "-c", "tr a-z A-Z <in >out"]
        subprocess.run(job, cwd=home / "project", env=env, check=True, **user)
        assert (home / "project/out").read_text() == "HELLO"
        assert (home / "project/out").stat().st_uid != 0


def test_the_manual_pages_are_whole_and_draw_no_warning(esq):
    esq.run("help", "--man-pages", "man", env={"SOURCE_DATE_EPOCH": "86400"})
    helps = {"-".join(("esq", *words)) + ".1": page for words, page in help_pages(esq).items()}
    assert files_in(esq.cwd / "man") == sorted(helps)
    subprocess.run(
        ["mandoc", "-T", "lint", "-W", "warning", *helps], cwd=esq.cwd / "man", check=True
    )
    for name, page in helps.items():
        layout = ["mandoc", "-T", "utf8", "-O", "width=500", esq.cwd / "man" / name]
        shown = re.sub(".\b", "", subprocess.check_output(layout, text=True))
        assert all(option in shown for row in option_rows(page) for option in row), name
        assert all(line in shown for line in re.findall(r"^  (e\w+ .*(?:--|\"|\.))$", page, re.M))
        assert "1970-01-02" in shown and "`" not in shown


def test_install_takes_destdir_and_uninstall_takes_back_only_its_own(esq, tmp_path):
    where = (f"DESTDIR={tmp_path}/stage é", "PREFIX=/opt/my tools")
    prefix = tmp_path / "stage é/opt/my tools"
    make(esq, "install", *where, umask=0o077)
    assert {
        "bin/esq",
        "share/bash-completion/completions/esq",
        "share/zsh/site-functions/_esq",
        "share/fish/vendor_completions.d/esq.fish",
        "share/man/man1/esq-image-prepare.1",
        "share/doc/esq/docs/exec.md",
    } < set(files_in(prefix))
    assert {path.stat().st_mode & 0o777 for path in prefix.rglob("*")} == {0o644, 0o755}
    (prefix / "share/man/man1/esq-plugin.1").write_text(".TH ANOTHER 1\n")
    make(esq, "uninstall", *where)
    assert files_in(prefix) == ["share/man/man1/esq-plugin.1"]


@pytest.mark.parametrize(
    ("target", "variable"), [("uninstall", "PREFIX"), ("uninstall", "DESTDIR"), ("dist", "OUT")]
)
def test_a_tilde_that_the_shell_left_is_the_home(esq, target, variable):
    commands = make(esq, "--dry-run", target, f"{variable}=~/my ~folder")
    assert f"'{esq.home}/my ~folder" in commands and "'~" not in commands


@pytest.mark.follows("docs/install.md", "make install", "make uninstall")
def test_install_at_home(reader):
    reader.esq.cwd = REPOSITORY
    (reader.programs / "esq").unlink()
    reader.follow()
    assert reader.run("~/.local/bin/esq --version").startswith("esq ")
    reader.follow()
    assert files_in(reader.esq.home / ".local") == []


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="this system has no dpkg-dev")
@pytest.mark.follows("docs/install.md", "make deb")
def test_the_package(reader):
    esq = reader.esq
    esq.cwd = REPOSITORY
    reader.stand_in("sudo", APT)
    assert reader.follow()["sudo"] == ""
    query = ["dpkg-query", "--admindir", esq.home / "root/var/lib/dpkg", "--show", "--showformat"]
    state, depends = subprocess.check_output(
        [*query, "${db:Status-Status}\n${Depends}", "esq"], text=True
    ).split("\n")
    assert state == "installed" and "qemu-system-" in depends and "qemu-utils" in depends

    lazy = (REPOSITORY / "build/release/lazy_symbols.h").read_text()
    libraries = re.findall(r'^LIBRARY\(\w+, "(.+)"\)', lazy, re.MULTILINE)
    assert "libcurl.so.4" in libraries
    for library in libraries:
        owner = subprocess.check_output(["dpkg", "-S", f"*-gnu/{library}"], text=True)
        assert f"{owner.partition(':')[0]} (>=" in depends
    assert (esq.home / "root/usr/share/man/man1/esq.1.gz").exists()
    check_main_job(esq, esq.home / "root/usr")


@pytest.fixture
def in_a_clone():
    if not (REPOSITORY / ".git").exists():
        pytest.skip("these sources are not a git clone")


def test_the_source_archive_has_the_tracked_files_and_makes_itself(esq, tmp_path, in_a_clone):
    archive = Path(make(esq, "dist", f"OUT={tmp_path}").strip())
    tracked = subprocess.check_output(["git", "ls-files"], cwd=REPOSITORY, text=True).splitlines()
    top = archive.name.removesuffix(".tar.gz")
    with tarfile.open(archive) as tar:
        assert tar.getnames() == [f"{top}/{name}" for name in sorted(tracked)]
    subprocess.run(["tar", "-xf", archive, "-C", tmp_path], check=True)
    again = make(esq, "dist", cwd=tmp_path / top).strip()
    assert (tmp_path / top / again).read_bytes() == archive.read_bytes()


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.follows("docs/install.md", "make dist")
def test_the_source_archive_builds_without_git(reader):
    esq = reader.esq
    esq.cwd = REPOSITORY
    esq.env["CFLAGS"] = "-O0"
    reader.stand_in("git", f'[ "$PWD" = "{REPOSITORY}" ] || touch ~/used-git\n/usr/bin/git "$@"')
    reader.follow()
    (program,) = esq.home.glob("esq-*/esq")
    assert subprocess.check_output([program, "-V"], text=True) == esq.run("-V").stdout
    assert not (esq.home / "used-git").exists()


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.follows("README.md", "./setup.sh")
def test_a_fresh_clone_builds_and_installs(reader, in_a_clone):
    esq = reader.esq
    esq.env["CFLAGS"] = "-O0"
    # These very tests are what `make test` would run, so it only says what it would do.
    reader.stand_in("make", f'[ "$1" != test ] || set -- -n test\n{shutil.which("make")} "$@"')
    reader.stand_in("sudo", '[ "$1" = true ]')
    reader.run(f"git clone -q -c safe.directory='*' file://{REPOSITORY} esq && cd esq")
    built, tested = reader.follow().values()
    assert "Linux" in built and "-m pytest tests/e2e" in tested
    reader.run("make -s install PREFIX=~/.local && cd .. && rm -rf esq")
    check_main_job(esq, esq.home / ".local")
