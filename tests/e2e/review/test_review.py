"""--mount-cow, esq diff, apply and discard, in one shared sandbox."""

import json
import os
import random
import re
import shlex
import shutil
import subprocess

import pytest

from reviewing import Workspace, git, tree, write_files
from support import wait_until
from terminal import shown_by

FILES = {"a.txt": "one\ntwo\n", "b.txt": "b\n", "src/c.txt": "c\n", "src/deep/d.txt": "d\n"}
ODD_NAMES = ["a", "b", "c", "d e", "café", 'q"\\', "tab\t", "new\nline", "-x", "\udcff"]


@pytest.fixture(scope="module")
def shared(module_esq):
    patterns = ("--hide", "*.pem", "--guest-only", "node_modules")
    module_esq.run("create", "box", "--image", "alpine", "--mount-cow", "app=.", *patterns)
    yield Workspace(module_esq, "box")
    module_esq.run("rm", "--force", "--discard", "box")


@pytest.fixture
def box(shared):
    shared.reset(FILES)
    return shared


def test_the_store_of_pnpm_is_no_change(box):
    box.sh("mkdir -p .pnpm-store/v10; touch .pnpm-store/v10/file")
    assert box.names() == []


def test_removing_everything_leaves_the_host_alone_and_a_revert_undoes_it(box):
    before = tree(box.top)
    box.sh("echo three >>a.txt")
    assert "holds the unapplied changes" in box.run("checkpoint", "whole").stderr
    assert box.sh("rm -rf ./* && ls -A") == ""
    assert tree(box.top) == before
    assert box.names() == [f"D {name}" for name in FILES]
    assert "not reverted" not in box.run("revert", "whole").stderr
    assert box.sh("cat a.txt src/deep/d.txt") == "one\ntwo\nthree\nd\n"
    assert box.names() == ["M a.txt"] and tree(box.top) == before


def test_the_host_refuses_writes_to_the_lower_layer(box):
    said = box.sh("cd /run/esq/cow/*/lower; ! echo x 2>&1 >a.txt; ! rm b.txt 2>&1; ! mkdir e 2>&1")
    assert "Read-only file system" in said + box.sh("! touch /run/esq/cow/*/lower/a.txt 2>&1")
    assert (box.top / "a.txt").read_text() == FILES["a.txt"] and (box.top / "b.txt").exists()
    (mount,) = json.loads(box.run("mount", "--list", "--json").stdout)["mounts"]
    assert (mount["mode"], mount["copyOnWrite"]) == ("rw", True)
    assert "copy-on-write" in box.run("unmount", "app", check=False).stderr


def test_host_edits_show_by_the_next_command(box):
    box.sh("cat a.txt b.txt src/c.txt; echo mine >src/mine; ! cat new src/new")
    write_files(
        box.top, {"draft": "replaced\n", "new": "n\n", "src/new": "m\n", "src/c.txt": "C\n"}
    )
    (box.top / "draft").rename(box.top / "a.txt")
    (box.top / "b.txt").unlink()
    (box.top / "new").chmod(0o755)
    (box.top / "src/deep").rename(box.top / "src/moved")
    seen = box.sh("cat a.txt new src/new src/c.txt src/moved/*; test -x new -a ! -e b.txt; ls src")
    assert seen.split() == "replaced n m C d c.txt mine moved new".split()
    assert box.names() == ["A src/mine"]


def test_the_forms_of_a_diff(box):
    box.sh(
        r"sed -i s/two/2/ a.txt; chmod +x b.txt; printf '\0' >src/bin; mkdir src/e; touch src/c.txt"
    )
    assert box.names() == ["M a.txt", "M b.txt", "A src/bin", "A src/e/"]
    assert box.names("--", "src", box.top / "b.txt") == ["M b.txt", "A src/bin", "A src/e/"]
    inside = box.esq.run("diff", "box", "--name-status", "--", "bin", cwd=box.top / "src")
    assert inside.stdout == "A\tsrc/bin\n"
    assert box.run("diff", "--", "a.txt", "b.txt").stdout == (
        "diff --git a/a.txt b/a.txt\n--- a/a.txt\n+++ b/a.txt\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n"
        "diff --git a/b.txt b/b.txt\nold mode 100644\nnew mode 100755\n"
    )
    assert "a patch cannot show: src/e/" in box.run("diff").stderr
    stat = box.run("diff", "--stat").stdout
    assert " a.txt   |     2 +-\n" in stat and "4 changed, 1 lines added, 1 removed" in stat
    first = json.loads(box.run("diff", "--json").stdout)["changes"][0]
    assert first == {"path": "a.txt", "status": "M", "type": "file", "added": 1, "removed": 1}
    assert "is not in" in box.run("diff", "--", "..", check=False).stderr
    assert box.run("diff", "--stat", "--json", check=False).returncode == 2


def test_a_directorys_mode_is_named_and_stays_the_hosts(box):
    box.sh("chmod 700 src; echo new >src/deep/new")
    before = (box.top / "src").stat().st_mode
    assert box.names() == ["M src/", "A src/deep/new"]
    assert box.names("--", "src/deep") == ["A src/deep/new"]
    assert "never applied: src/\n" in box.run("diff").stderr
    applied = box.run("apply", "--held")
    assert applied.stdout == "A\tsrc/deep/new\n" and "the host has: src/\n" in applied.stderr
    assert (box.top / "src").stat().st_mode == before and box.names() == []


def test_a_renamed_directory_is_a_short_patch(box):
    box.sh("mv src Head; mv a.txt z; chmod +x z")
    assert re.findall("rename (?:from|to) (.*)", box.run("diff").stdout) == (
        "src/c.txt Head/c.txt src/deep/d.txt Head/deep/d.txt a.txt z".split()
    )
    assert b"@@" not in box.patch() and box.run("apply").stderr == ""
    assert sorted(tree(box.top, True)) == ["Head/c.txt", "Head/deep/d.txt", "b.txt", "z"]


def test_a_terminal_gets_colour_and_a_pager_but_no_escapes_from_the_guest(box):
    box.sh(r"""printf '\33]0;x\7\r\302\233\n' >"$(printf 'n\33[2J')"; echo three >>a.txt""")
    shown = shown_by(box.esq, "diff", "box", PAGER="sed s/three/paged/")
    assert "\33[32m+paged\33[m" in shown and "]0;x" in shown
    controls = re.compile("[\0-\10\16-\37\177-\237]")
    assert not controls.search(re.sub("\33\\[(1|3[126]|)m", "", shown))
    for words in ([], ["--stat"], ["--name-status"], ["--json"]):
        assert not controls.search(shown_by(box.esq, "diff", "box", *words, NO_COLOR="1", PAGER=""))
        assert not controls.search(box.run("diff", *words).stdout)
    assert not controls.search(box.run("apply").stdout)


def test_applying_and_discarding_some_of_the_changes(box):
    box.sh("echo A >a.txt; echo B >b.txt; mv src lib; mkdir -p x/y; echo 1 >x/y/1; echo 2 >x/y/2")
    assert box.run("apply", "--", "a.txt", "x/y/1", "src/deep").stdout == (
        "M\ta.txt\nD\tsrc/deep/d.txt\nA\tx/y/1\n"
    )
    assert box.names() == ["M b.txt", "A lib/c.txt", "A lib/deep/d.txt", "D src/c.txt", "A x/y/2"]
    box.run("discard", "--", "b.txt", "src/c.txt", "lib/c.txt")
    assert box.names() == ["A lib/deep/d.txt", "A x/y/2"]
    write_files(box.top, {"a.txt": "host\n", "x/y/1": "again\n"})
    assert box.sh("cat a.txt x/y/* b.txt src/* lib/*/*").split() == "host again 2 b c d".split()
    box.run("apply")
    assert box.names() == [] and box.sh("ls -A /var/lib/esq/cow/*/upper") == ""
    assert "nothing to apply" in box.run("apply").stderr


def test_a_conflict_is_named_and_nothing_is_written(box):
    box.sh("echo guest >a.txt; rm b.txt; echo guest >new; echo guest >src/c.txt; rm -r src/deep")
    write_files(box.top, dict.fromkeys(["a.txt", "b.txt", "new", "src/deep/more"], "host\n"))
    (box.top / "src/c.txt").unlink()
    # A save by rename must not hide that the guest never saw the host's edit.
    box.sh("sed -i s/guest/again/ a.txt; echo fine >fine")
    before = tree(box.top)
    refused = box.run("apply", check=False)
    assert refused.returncode == 1 and tree(box.top) == before
    conflicts = re.findall("conflict: (.*)", refused.stderr)
    assert conflicts == ["a.txt", "b.txt", "new", "src/c.txt", "src/deep/more"]
    assert "changed this too: a.txt" in box.run("diff").stderr
    box.run("apply", "--", "fine")
    box.run("discard", "--", "new")
    box.run("apply", "--force")
    contents = {name: text for name, (_, text) in tree(box.top, True).items()}
    assert contents == {
        "a.txt": b"again\n",
        "fine": b"fine\n",
        "new": b"host\n",
        "src/c.txt": b"guest\n",
    }


def test_a_host_edit_that_the_guest_built_on_is_no_conflict(box):
    box.sh("rm b.txt; cat a.txt")
    write_files(box.top, {"a.txt": "host\n", "src/c.txt": "host\n"})
    box.sh("echo guest >>a.txt; rm src/c.txt")
    box.run("apply")
    box.sh("echo more >>a.txt")
    box.run("apply")
    assert (box.top / "a.txt").read_text() == "host\nguest\nmore\n"


def test_an_apply_that_was_cut_short_can_be_run_again(box):
    box.sh("echo A >a.txt; rm -r b.txt src/deep; mkdir b.txt; echo f >src/deep; echo C >src/c.txt")
    write_files(box.top, {"a.txt": "A\n", "src/.esq-apply.tmp": "half"})
    (box.top / "b.txt").unlink()
    shutil.rmtree(box.top / "src/deep")
    with (box.top / "src/c.txt").open() as reader:
        box.run("apply")
        assert reader.read() == "c\n"
    assert sorted(tree(box.top)) == ["a.txt", "b.txt", "src", "src/c.txt", "src/deep"]


def test_what_a_program_is_using_survives_an_apply_and_a_discard(box):
    # Open for writing too, so that no writer's close reads as the end.
    script = "mkdir run; cd run; echo kept >file; exec >log <>/tmp/in;"
    script += "while read x && test $x != end; do echo $x; done"
    box.sh("rm -f /tmp/in; mkfifo /tmp/in")
    box.run("exec", "-d", "--", "sh", "-c", script)
    box.sh("echo first >/tmp/in; until test -s run/log; do sleep 0.05; done")
    box.run("apply")
    box.sh("echo second >/tmp/in; until grep -q second run/log; do sleep 0.05; done; cat run/file")
    refused = box.run("discard", "--", "run/log", check=False)
    assert refused.returncode == 1 and "not discarded: run/log" in refused.stderr
    box.run("apply")
    assert (box.top / "run/log").read_text() == "first\nsecond\n"
    # The program still has the guest's copy, which must not undo an edit of the host's.
    write_files(box.top, {"run/log": "host\n"})
    assert "conflict: run/log" in box.run("apply", check=False).stderr
    box.sh("echo end >/tmp/in")
    wait_until(lambda: box.run("discard", check=False).returncode == 0, "the program's end")


def test_nothing_lands_outside_or_on_a_hidden_path(box, tmp_path):
    write_files(tmp_path, {"victim": "safe\n"})
    write_files(
        box.top, {"src/key.pem": "secret\n", "node_modules/host": "h\n", "old/k.pem": "k\n"}
    )
    (box.top / "out").symlink_to(tmp_path)
    (box.top / "link").symlink_to(tmp_path / "victim")
    box.sh(
        "rm -r out link src old; mkdir out node_modules; echo x >out/victim; echo x >link;"
        "echo x >old; echo x >new.pem; echo x >node_modules/guest; mkfifo pipe;"
        "echo x >suid; chmod 6755 suid"
    )
    assert b"secret" not in box.patch() and b"key.pem" not in box.patch()
    said = box.run("apply", "--force", "--held").stderr
    assert re.findall(": ([\\w.]+)\n", said) == ["new.pem", "old", "pipe"]
    assert tree(tmp_path, True) == {"victim": ("--", b"safe\n")}
    expected = "a.txt b.txt link node_modules/host old/k.pem out/victim src/key.pem suid"
    assert sorted(tree(box.top, True)) == expected.split()
    assert tree(box.top)["suid"][0] == "-rwxr-xr-x"


def test_files_that_run_code_wait_until_they_are_asked_for(box):
    write_files(box.top, {".git/config": "[core]\n", ".git/index": "host"})
    risky = [
        ".GIT/x",
        ".envrc",
        ".git/config",
        ".git/hooks/pre-commit",
        ".vscode/tasks.json",
        "src/HEAD",
    ]
    box.sh(
        "mkdir .GIT .git/hooks .vscode;"
        f"for f in {' '.join(risky)} .git/index a.txt; do echo x >$f; done"
    )
    applied = box.run("apply")
    assert applied.stdout == "M\ta.txt\n" and re.findall("run code: (.*)", applied.stderr) == risky
    assert not (box.top / ".vscode").exists() and b".git/" not in box.patch()
    assert box.run("apply", "--held", "--", ".envrc").stdout == "A\t.envrc\n"
    box.run("apply", "--held")
    assert [(box.top / name).read_text() for name in risky] == ["x\n"] * len(risky)
    assert (box.top / ".git/index").read_text() == "host"


def random_content(rng):
    lines = [
        rng.choice([b"x", b"y", b"", b"-- z", b"caf\xe9", b"cr\r"])
        for _ in range(rng.randrange(25))
    ]
    return rng.choice([b"\n".join(lines)] * 3 + [b"\n".join([*lines, b""]), rng.randbytes(90)])


def random_edit(rng, model):
    """A command that suits the tree as it is now."""
    paths = sorted(path.relative_to(model) for path in model.rglob("*"))
    files = [p for p in paths if not (model / p).is_symlink() and (model / p).is_file()]
    dirs = [p for p in paths if not (model / p).is_symlink() and (model / p).is_dir()]
    place = rng.choice([model.relative_to(model), *dirs]) / rng.choice(ODD_NAMES)
    some = rng.choice(paths or [place])
    new, old, file = (shlex.quote(f"./{p}") for p in (place, some, rng.choice(files or [place])))
    text = "printf '" + "".join(f"\\{byte:03o}" for byte in random_content(rng)) + "'"
    edits = [f"rm -rf {new}; {text} >{new}"] * 3 + [f"rm -rf {new}; mkdir {new}"] * 2
    edits += [f"rm -rf {old}", f"rm -rf {new}; ln -s nowhere{rng.randrange(3)} {new}"]
    if files:
        edits += [
            f"{text} >>{file}",
            f"{text} >{file}",
            f"chmod {rng.choice([755, 644, 600])} {file}",
        ]
    if paths and not place.is_relative_to(some) and not some.is_relative_to(place):
        edits += [f"rm -rf {new}; mv {old} {new}"] * 4
    return rng.choice(edits)


def edit_at_random(rng, model, count):
    script = ["umask 022"]
    for _ in range(count):
        script.append(random_edit(rng, model))
        subprocess.run(["sh", "-ec", script[-1]], cwd=model, check=True, umask=0o022)
    return "\n".join(script)


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 11))]
)
def test_apply_and_git_apply_give_the_tree_that_the_edits_give(box, tmp_path, seed):
    rng = random.Random(f"{os.environ.get('ESQ_TEST_SEED')} {seed}")
    model = tmp_path / "model"
    shutil.copytree(box.top, model)
    subprocess.run(["sh", "-ec", edit_at_random(rng, model, 60)], cwd=box.top, check=True)
    for round_number in range(3):
        patched = shutil.copytree(box.top, tmp_path / str(round_number), symlinks=True)
        box.sh(edit_at_random(rng, model, 30))
        assert tree(box.top) == tree(patched)
        # git leaves a file out where a directory holds only empty ones.
        subprocess.run(
            ["find", ".", "-mindepth", "1", "-type", "d", "-empty", "-delete"], cwd=patched
        )
        git(patched, "apply", "--whitespace=nowarn", patch=box.patch())
        assert tree(patched, True) == tree(model, True)
        some = sorted(name for name in tree(model) if name.isprintable())
        box.run("apply", "--", *rng.sample(some, min(2, len(some))))
        box.run("apply")
        assert tree(box.top) == tree(model) and box.patch() == b""
