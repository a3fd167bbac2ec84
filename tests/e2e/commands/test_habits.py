"""What people type out of habit from Docker, git and the tools that esq replaces."""

import ctypes
import io
import json
import os
import re
import tarfile

import pytest

from images import refusal
from running import STAND_IN, dead_end, isolate
from sandboxes import Box


@pytest.mark.parametrize(
    "line, hint",
    [
        ("pull python:3", "`esq image import NAME:TAG`"),
        ("build -t app .", "`esq image build DIR"),
        ("images", "`esq image ls`"),
        ("rmi app", "`esq image rm IMAGE`"),
        ("top box", "`esq exec NAME -- ps`"),
        ("commit box app", "`esq save NAME DIR`"),
        ("restart box", "`esq start NAME`"),
        ("run alpine", "`esq exec --image alpine -- COMMAND`"),
        ("run --rm -it python", "`esq exec --image python -- COMMAND`"),
        ("run -it ubuntu bash -l", "`esq exec --image IMAGE -- COMMAND`"),
        ("create python:3", "esq create NAME --image python:3"),
        ("exec --rm alpine -- true", "write --image alpine"),
        ("exec box --privileged -- true", "root has every privilege"),
        ("exec box --frobnicate -- true", "see `esq exec --help`"),
        ("exec box ls -l", "a command and its arguments go after `--`"),
        ("shell box --memory 2G", "--memory is an option of `esq exec`"),
        ("shell -itu dev box", "--run-user"),
        ("--mount-rw . --port 0", "`esq serve --mount-rw ...`"),
        ("--prepare-image", "`esq serve --prepare-image ...`"),
        ("app=. --port 0", "`esq serve app=.`"),
        (".", "`esq serve .`"),
        # No guess is destructive.
        *((word, "see `esq --help`") for word in ("rmm", "stp", "reverse", "discar", "recreat")),
        ("job kil", "see `esq job --help`"),
        *(
            (f"apply --{word}", "see `esq apply --help`")
            for word in ("und", "redoo", "heldd", "incomplet", "trust-confi")
        ),
        ("image gcc", "see `esq image --help`"),
        ("rm box --forse", "see `esq rm --help`"),
    ],
)
def test_a_habit_gets_a_pointer(esq, line, hint):
    result = esq.run(*line.split(), check=False)
    said = result.stderr.partition("\nhint: ")[2]
    assert result.returncode != 0 and hint in said
    assert said.startswith("see ") == hint.startswith("see ")


def test_a_missing_image_folder_of_sbx_s_gets_a_pointer(esq):
    (esq.cwd / ".sbx.toml").write_text('[sbx]\nimage = "~/.smolvm/images/debian-sbx"')
    assert 'write image = "debian-sbx"' in refusal(esq, "run", "--trust-config")


@pytest.mark.parametrize(
    "content", [b"export A=secret", b"A =secret", b"=secret", b"A=secret\rB=2", b"A=secret\xff"]
)
def test_a_bad_line_of_an_env_file_is_named_but_not_shown(esq, content):
    (esq.cwd / "vars").write_bytes(b"# fine\n" + content)
    said = refusal(esq, "exec", "--env-file", "vars", "--", "true", status=125)
    assert "vars:2 " in said and "secret" not in said


@pytest.mark.parametrize("mount", ["--mount-rw app", "--mount-cow app", "--config mounts.toml"])
def test_an_env_file_that_a_guest_can_write_gets_nothing_of_the_host(esq, mount):
    app = esq.cwd / "app"
    app.mkdir()
    (esq.cwd / "mounts.toml").write_text(f'mount_rw = ["{app}"]')
    (esq.cwd / "other").write_text("A=1\nKEY")
    (app / "bare").write_text("A=1\nKEY")
    (app / "plain").write_text("A=1")
    (app / "link").symlink_to("../other")
    (app / "up").symlink_to("..")
    os.mkfifo(app / "pipe")

    def said(file):
        words = f"exec --image absent {mount} --env-file {file} -- true"
        return refusal(esq, *words.split(), status=125)

    for file in ("app/bare", "app/link", "app/up/other", "app/up/../other", "app/pipe"):
        assert "-e KEY" in said(file)
    assert all("absent" in said(file) for file in ("other", "app/../other", "app/plain"))


@pytest.fixture(scope="module")
def made(module_esq):
    (module_esq.cwd / "vars").write_text("MADE=1\n")
    (module_esq.cwd / "app").mkdir()
    options = "--image alpine -m 1g -w /srv/my/app --env-file vars -v app:/app --no-write-config"
    return module_esq.run("create", "box", *options.split())


@pytest.fixture
def box(module_esq, made):
    return Box(module_esq, "box")


def test_create_takes_docker_s_options(box):
    assert box.sh("pwd; echo $MADE") == "/srv/my/app\n1\n"
    assert box.do("exec", "-u", "nobody", "--", "pwd").stdout == "/srv/my/app\n"
    assert box.report("inspect")["spec"]["machine"]["memoryMiB"] == 1024


def test_v_says_where_writes_go(box, made, esq):
    assert f"writes to {box.esq.cwd}/app stay in the VM" in made.stderr

    def said(mount):
        return refusal(esq, "exec", "--image", "absent", "-v", mount, "--", "true", status=125)

    assert f"writes to {esq.cwd} reach the host" in said(".")
    assert "writes to" not in said(".:/app:ro") + said(".:/app:rw")


def test_an_env_file_is_read_as_docker_reads_it(box):
    lines = ["# note", "", "  A=a b #c ", "B=x=é", "C=file", "PASSED", "UNSET", 'Q="q"', "E="]
    (box.esq.cwd / "my vars").write_text("\ufeff" + "\r\n".join(lines))
    script = 'echo "$PWD|$A|$B|$C|$PASSED|${UNSET-no}|$Q|${E-no}"'
    options = ("-e", "C=flag", "--env-file", "my vars", "-w", "/usr")
    result = box.do("exec", *options, "--", "sh", "-c", script, env={"PASSED": "yes"})
    assert result.stdout == '/usr|a b #c |x=é|flag|yes|no|"q"|\n'
    assert "my vars:3: the # and what follows stay" in result.stderr
    assert "my vars:8: the quotes stay" in result.stderr


def test_an_env_file_in_a_sandbox_s_mount_takes_no_bare_key(box):
    (box.esq.cwd / "app/vars").write_text("KEY")
    words = ("exec", "box", "--env-file", "app/vars", "--", "true")
    assert "-e KEY" in refusal(box.esq, *words, status=125)


def test_a_shell_takes_docker_s_options(box):
    (box.esq.cwd / "more").write_text("MORE=2")
    options = ("-it", "--workdir", "/usr", "--env-file", "more")
    said = box.do("shell", *options, "--", "-c", "test -t 1 && echo $PWD $MORE").stdout
    assert "/usr 2" in said


def test_rm_asks_for_a_vm_of_its_own(box):
    assert "--rm is for a new VM" in refusal(box.esq, "exec", "box", "--rm", "--", "id", status=125)
    assert "'box' exists" in refusal(box.esq, "run", "box", "--rm")
    result = box.esq.run("exec", "--rm", "--", "pwd", env={"ESQ_SANDBOX": "box"})
    assert result.stdout == "/workspace\n"


def test_run_starts_the_agent_that_it_names(box):
    box.sh("printf '#!/bin/sh\\necho codex ran' >/usr/local/bin/codex; chmod +x /usr/local/bin/*")
    result = box.do("run", "--agent", "codex", "--no-auth-port")
    assert result.stdout == "codex ran\n" and "has no effect" not in result.stderr


def test_checkpoint_and_revert_need_no_tag(box):
    esq, default = box.esq, {"ESQ_SANDBOX": "box"}
    assert "is at no checkpoint" in refusal(esq, "revert", "box")
    tag = box.do("checkpoint").stdout
    assert re.fullmatch(r"auto-\w+\n", tag)
    box.sh("touch /first")
    assert esq.run("checkpoint", "word", env=default).stdout == ""
    box.sh("touch /second")
    for command in ("checkpoint", "revert"):
        assert "could be a tag or the sandbox" in refusal(
            esq, command, "box", env=default, status=2
        )
    assert box.tags() == [tag.strip(), "word"]
    assert "'word'" in box.do("revert").stderr
    box.sh("test -e /first -a ! -e /second")


@pytest.mark.slow
def test_revert_needs_a_tag_once_the_current_checkpoint_is_deleted(esq):
    box = Box.create(esq, "box")
    box.do("checkpoint", "old")
    box.do("checkpoint", "new")
    box.do("checkpoint", "--delete", "new")
    assert "was deleted" in refusal(esq, "revert", "box")
    box.do("revert", "old")
    assert "'old'" in box.do("revert").stderr


def test_cp_takes_several_sources_and_makes_parents(box):
    esq = box.esq
    (esq.cwd / "tree").mkdir()
    for name in ("one", "tree/two"):
        (esq.cwd / name).write_text(name)
    assert json.loads(esq.run("cp", "--json", "tree", "one", "box:/a/b").stdout)["files"] == 2
    esq.run("cp", "one", "box:/c/d/renamed")
    esq.run("cp", "one", "box:/c/e/")
    esq.run("cp", "tree", "box:/c/f/")
    assert "cannot read" in refusal(esq, "cp", "absent", "box:/never/made")
    box.sh("cat /a/b/one /a/b/tree/two /c/d/renamed /c/e/one /c/f/two; test ! -e /never")

    esq.run("cp", "box:/a/b/tree", "box:/a/b/one", "out/both")
    esq.run("cp", "box:/a/b/one", "out/deep/er/renamed")
    files = {str(path.relative_to(esq.cwd)) for path in esq.cwd.glob("out/**/*") if path.is_file()}
    assert files == {"out/both/one", "out/both/tree/two", "out/deep/er/renamed"}
    assert "cannot read" in refusal(esq, "cp", "box:/absent", "never/made")
    assert not (esq.cwd / "never").exists()
    assert "Not a directory" in refusal(esq, "cp", "box:/a/b/tree", "box:/a/b/one", "one")
    assert "one sandbox" in refusal(esq, "cp", "box:/a", "other:/a", ".", status=2)


def archive_of(*members, mode=0o750):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        for name, kind, link in members:
            info = tarfile.TarInfo(name)
            info.type, info.linkname, info.mode, info.mtime = kind, link, mode, 1000
            info.size = 4 * (kind == tarfile.REGTYPE or name == "sized")
            info.pax_headers = {"comment": "only in pax can a hard link have a size"}
            archive.addfile(info, io.BytesIO(b"data"))
    return stream.getvalue()


def test_cp_takes_a_tar_archive_on_stdin_and_stdout(box):
    esq, name = box.esq, "d/" + "é" * 90
    sent = archive_of(
        (name, tarfile.REGTYPE, ""),
        ("d/twin", tarfile.LNKTYPE, name),
        ("d/link", tarfile.SYMTYPE, "/etc/passwd"),
        ("d/pipe", tarfile.FIFOTYPE, ""),
    )
    assert b"1 special file" in esq.run("cp", "-", "box:/from/tar", input=sent, text=False).stderr
    box.sh("chmod 0 /from/tar/d/twin")
    back = esq.run("cp", "box:/from/tar/d", "-", text=False).stdout
    with tarfile.open(fileobj=io.BytesIO(back)) as archive:
        assert sorted(archive.getnames()) == ["d", "d/link", "d/twin", name]
        assert archive.extractfile("d/twin").read() == b"data"
        assert (archive.getmember(name).mode, archive.getmember(name).mtime) == (0o750, 1000)
        assert archive.getmember("d/link").linkname == "/etc/passwd"
    assert "takes a tar archive" in refusal(esq, "cp", "-", "box:/x", input="plain text")
    assert not os.listdir(esq.state / "esq/servers")


def test_an_archive_writes_nothing_on_the_host(box, tmp_path):
    (tmp_path / "mine").write_text("mine")
    before = (tmp_path / "mine").stat()
    sized = ("l", tarfile.SYMTYPE, f"{tmp_path}/mine"), ("sized", tarfile.LNKTYPE, "l")
    box.esq.run("cp", "-", "box:/x", input=archive_of(*sized), text=False, check=False)
    assert (tmp_path / "mine").stat().st_mode == before.st_mode
    for members in (
        [(".", tarfile.SYMTYPE, str(tmp_path))],
        [("../" * 20 + f"{tmp_path}/new", tarfile.REGTYPE, "")],
        [("link", tarfile.SYMTYPE, str(tmp_path)), ("link/new", tarfile.REGTYPE, "")],
        [("twin", tarfile.LNKTYPE, "../" * 20 + f"{tmp_path}/mine")],
        [("link", tarfile.SYMTYPE, str(tmp_path)), ("twin", tarfile.LNKTYPE, "link/mine")],
    ):
        refusal(box.esq, "cp", "-", "box:/x", input=archive_of(*members), text=False)
    assert os.listdir(tmp_path) == ["mine"]


@pytest.mark.slow
def test_an_archive_may_have_members_that_nobody_can_read(esq):
    def obey_modes():
        """Root gives up CAP_DAC_OVERRIDE and CAP_DAC_READ_SEARCH, with PR_CAPBSET_DROP."""
        for capability in (1, 2):
            ctypes.CDLL(None).prctl(24, capability, 0, 0, 0)

    esq.run("create", "box", "--image", "alpine", preexec_fn=obey_modes)
    folders = [(name, tarfile.DIRTYPE, "") for name in (".", "d")]
    files = ("d/f", tarfile.REGTYPE, ""), ("d/twin", tarfile.LNKTYPE, "d/f")
    sent = archive_of(*folders, *files, mode=0)
    esq.run("cp", "-", "box:/x", input=sent, text=False, preexec_fn=obey_modes)
    assert Box(esq, "box").sh("cd /x; stat -c %a d d/*; cat d/f") == "0\n0\n0\ndata"


@pytest.mark.slow
def test_cp_leaves_a_stopped_sandbox_stopped(box):
    box.do("stop")
    box.esq.run("cp", "box:/etc/alpine-release", ".")
    assert (box.esq.cwd / "alpine-release").exists()
    assert box.report("inspect")["status"] == "stopped"


@pytest.mark.slow
def test_run_rm_leaves_only_the_unapplied_work(esq):
    box = Box.create(esq, "maker")
    box.sh(STAND_IN.replace("bash", "sh"))
    box.do("save", "folder")
    # With this manifest, esq installs no agent.
    (esq.cwd / ".quicksand/sandboxes/folder").rename(esq.cwd / "folder")
    (esq.cwd / "folder/smolvm-image.json").write_text("{}")
    (esq.cwd / "app").mkdir()
    words = "run --rm --image folder -v app --no-auth-port -- -c".split()
    with dead_end() as proxy:
        isolate(esq, proxy)
        result = esq.run(*words, "echo work >file; exit 7", check=False)
    assert result.returncode == 7 and "git apply" in result.stderr, result.stderr
    assert esq.run("ls", "-aq").stdout == "maker\n"
    assert not (esq.cwd / ".esq.toml").exists()
