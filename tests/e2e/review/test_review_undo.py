"""What an apply or a discard takes away is kept, and each covers exactly the paths it is given."""

import itertools
import json
import os
import re
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from puppets import PRELOADS
from reviewing import GIT, Workspace, git, tree, write_files
from serving import Server
from stepping import STEPPER, Stepper
from support import Esq, wait_until

FILES = {"a.txt": "a\n", "b.md": "b\n", "src/c.txt": "c\n", "src/deep/d.md": "d\n"}
EVERY_KIND = (
    "echo A >a.txt; rm b.md; mkdir b.md; echo in >b.md/in; rm -r src/deep; echo file >src/deep;"
    "chmod +x src/c.txt; mkdir -p new/empty; ln -s a.txt new/link"
)
HIDDEN = ["secrets", "*.key", "caf\u00e9", "profile", "class"]


@pytest.fixture(scope="module")
def stepper(tmp_path_factory: pytest.TempPathFactory) -> Stepper:
    return Stepper(tmp_path_factory.mktemp("stepper") / "state")


def preloads(esq: Esq, stepper: Stepper) -> dict[str, str | Path]:
    return {
        "LD_PRELOAD": f"{STEPPER} {PRELOADS / 'folding.so'}",
        "ESQ_TEST_STEPPER": stepper.path,
        "ESQ_TEST_FOLDING": esq.cwd / "folding",
    }


@pytest.fixture(scope="module")
def shared(module_esq: Esq, stepper: Stepper) -> Iterator[Workspace]:
    options = ["--image", "alpine", "--mount-cow", "app=.", "--guest-only", "build"]
    options += [f"--hide={pattern}" for pattern in HIDDEN]
    module_esq.run("create", "box", *options, env=preloads(module_esq, stepper))
    yield Workspace(module_esq, "box")
    module_esq.run("rm", "--force", "--discard", "box", check=False)


@pytest.fixture
def box(shared: Workspace) -> Workspace:
    shared.reset(FILES)
    return shared


def refusal(box: Workspace, *words: str, status: int = 1) -> str:
    result = box.run(*words, check=False)
    assert result.returncode == status, result
    return result.stderr


def texts(top: Path) -> dict[str, str]:
    return {name: content.decode() for name, (_, content) in tree(top, True).items()}


def test_undo_goes_back_one_apply_at_a_time_and_redo_forward(box):
    (box.top / "src/deep/link").symlink_to("d.md")
    (box.top / "src/deep/d.md").chmod(0o4750)
    (box.top / "src/deep").chmod(0o2775)
    trees = [tree(box.top)]
    for script in (EVERY_KIND, "echo again >a.txt; rm -r new"):
        box.sh(script)
        box.run("apply")
        trees.append(tree(box.top))
    undone = json.loads(box.run("apply", "--undo", "--json").stdout)
    assert [(row["status"], row["path"]) for row in undone["written"]] == [
        ("M", "a.txt"),
        ("A", "new/empty"),
        ("A", "new/link"),
    ]
    assert undone["hostPath"] == str(box.top) and tree(box.top) == trees[1]
    box.esq.run("apply", "--undo", cwd=box.top / "src")
    assert tree(box.top) == trees[0]
    assert box.sh("cat a.txt b.md src/deep/link") == "a\nb\nd\n" and box.names() == []
    for expected in trees[1:]:
        box.run("apply", "--redo", "--mount", "app")
        assert tree(box.top) == expected
    assert "no apply to undo" in refusal(box, "apply", "--undo", "--mount", "other")
    assert "no apply to undo" in box.esq.run("apply", "other", "--undo", check=False).stderr


def test_undo_brings_back_the_times(box):
    (box.top / "src/deep/link").symlink_to("d.md")
    names = ["a.txt", "b.md", "src/deep/d.md", "src/deep/link", "src/deep"]
    times = {name: (index - 1) * 10**17 + 7 for index, name in enumerate(names)}
    for name, time in times.items():
        os.utime(box.top / name, ns=(time, time), follow_symlinks=False)
    box.sh(EVERY_KIND)
    box.run("apply")
    box.run("apply", "--undo")
    assert {name: (box.top / name).lstat().st_mtime_ns for name in names} == times


def test_the_routes(box):
    (socket,) = (path for path in box.esq.state.rglob("socket") if path.parent.name == "box")
    server = Server(box.esq, {"url": "http://localhost:1", "socket": socket})
    box.sh("echo A >a.txt")
    for body, text in (({}, "A\n"), ({"undo": True}, "a\n"), ({"redo": True}, "A\n")):
        assert server.control("POST", "/esq/v1/apply", body).status == 200
        assert (box.top / "a.txt").read_text() == text
    for more in ({"redo": True}, {"held": True}, {"paths": ["a.txt"]}):
        assert server.control("POST", "/esq/v1/apply", {"undo": True} | more).status == 400
    both = {"patchFile": str(box.top / "patch"), "maxPatchBytes": 1}
    assert server.control("POST", "/esq/v1/diff", both).status == 400


def test_undo_spares_later_edits_and_keeps_what_force_replaces(box):
    before = tree(box.top)
    box.sh(EVERY_KIND)
    box.run("apply")
    write_files(box.top, {"a.txt": "later\n", "b.md/mine": "m\n", "new/mine": "m\n"})
    (box.top / "b.md/in").write_text("in\n")
    edited = tree(box.top)
    assert re.findall("conflict: (.*)", refusal(box, "apply", "--undo")) == ["a.txt", "b.md/mine"]
    assert tree(box.top) == edited
    box.run("apply", "--undo", "--force")
    assert tree(box.top) == before | {name: edited[name] for name in ("new", "new/mine")}
    box.run("apply", "--redo")
    assert tree(box.top) == edited


@pytest.mark.slow
def test_a_host_edit_at_any_step_of_an_apply_survives(box, stepper):
    names = ["a.txt", "b.md", "new"]
    for step in itertools.count(1):
        box.sh("echo guest >a.txt; rm b.md; echo guest >new")
        stepper.set(step)
        apply = box.esq.start("apply", "box")
        wait_until(lambda: stepper.held() or apply.poll() is not None, "the step")  # noqa: B023
        was_held = stepper.held()
        for name in names if was_held else []:
            with (box.top / name).open("a") as file:
                file.write("host\n")
        stepper.set(0)
        said = apply.communicate()[1]
        if not was_held:
            break
        found = texts(box.top)
        assert all(found.get(name, "").endswith("host\n") for name in names), (step, said)
        assert sorted(found) == sorted([*FILES, "new"])
        assert apply.returncode == 0 or "the host has changed" in said
        box.reset(FILES)
    assert step > 4 and apply.returncode == 0


def test_a_file_that_a_host_program_is_writing_is_a_conflict(box):
    with (box.top / "a.txt").open("a") as log:
        box.sh("echo guest >a.txt")
        assert "open for writing: a.txt" in refusal(box, "apply")
        log.write("host\n")
    assert (box.top / "a.txt").read_text() == "a\nhost\n"


def test_an_apply_too_large_to_keep_is_refused(box):
    with (box.top / "huge").open("w") as file:
        file.truncate(10 * 2**30)
    box.sh("rm huge; echo A >a.txt")
    assert "10.0 GiB that can be kept" in refusal(box, "apply", "--force")
    assert (box.top / "huge").exists() and (box.top / "a.txt").read_text() == "a\n"
    assert "--no-keep" in refusal(box, "discard")
    box.run("discard", "--no-keep", "--", "huge")
    assert box.run("apply").stdout == "M\ta.txt\n"


def test_discard_keeps_a_patch_of_what_it_drops(box):
    box.sh("echo A >a.txt; echo B >b.md; rm src/c.txt; echo N >src/new")
    some = json.loads(box.run("discard", "--json", "--", "src").stdout)["patch"]
    (rest,) = re.findall(r"in (/\S+\.patch)\n", box.run("discard").stderr)
    assert box.names() == [] and box.run("discard").stderr == ""
    git(box.top, "apply", some)
    assert sorted(texts(box.top)) == ["a.txt", "b.md", "src/deep/d.md", "src/new"]
    git(box.top, "apply", rest)
    assert texts(box.top)["a.txt"] + texts(box.top)["b.md"] == "A\nB\n"


@pytest.mark.parametrize("path", ["src/.git/objects/ab/new", "my.key", ".git/objects/ab/new"])
def test_discard_refuses_what_it_cannot_keep(box, path):
    """The last is a commit that cannot be bundled, since this guest has no git."""
    write_files(box.top, {".git/index": "host", "src/.git/index": "host"})
    box.sh(f"mkdir -p {Path(path).parent}; echo work | tee {path} a.txt .git/index src/.git/index")
    assert "--no-keep" in refusal(box, "discard")
    assert box.sh(f"cat {path} a.txt") == "work\nwork\n"
    assert "kept" not in box.run("discard", "--no-keep", "--", path).stderr
    box.run("discard")
    assert box.sh("cat a.txt .git/index") == "a\nhost"


def test_discard_keeps_hooks_and_settings_in_a_tar_file(box):
    write_files(box.top, {".git/config": "host\n", ".git/index": "host"})
    box.sh(
        "mkdir .git/hooks; echo guest | tee -a .git/config .git/index .git/hooks/caf\udce9;"
        "chmod +x .git/hooks/*; ln -s ../../a.txt .git/hooks/pre-push"
    )
    (path,) = re.findall(r"in (/\S+\.tar)\n", box.run("discard").stderr)
    assert box.names() == []
    subprocess.run(["tar", "-xf", path], cwd=box.top, check=True)
    assert tree(box.top / ".git", True) == {
        "config": ("--", b"host\nguest\n"),
        "index": ("--", b"host"),
        "hooks/caf\udce9": ("-x", b"guest\n"),
        "hooks/pre-push": ("lx", b"../../a.txt"),
    }


@pytest.mark.slow
@pytest.mark.parametrize("paths", [[], [".git/refs"]])
def test_discard_keeps_commits_tags_and_stashes(esq, debian, paths):
    write_files(esq.cwd, FILES)
    for words in (("init", "-qb", "main"), ("add", "."), ("commit", "-qm", "first")):
        git(esq.cwd, *words)
    esq.run("create", "repo", "--image", debian(esq), "--mount-cow", ".")
    box, run = Workspace(esq, "repo"), " ".join(GIT)
    older = box.sh(
        f"echo older >a.txt; {run} stash -q; git rev-parse stash; echo newer >a.txt;"
        f"{run} stash -q; echo work >a.txt; {run} commit -qam second; git tag v2"
    )
    bundle = json.loads(box.run("discard", "--json", "--", *paths).stdout)["bundle"]
    assert box.sh("git log --format=%s") == "first\n"
    box.run("rm", "--force", "--discard")
    git(esq.cwd, "fetch", "-q", bundle, "refs/*:refs/kept/*")
    assert git(esq.cwd, "show", "kept/tags/v2:a.txt", f"{older.strip()}:a.txt") == "work\nolder\n"


def test_guest_only_covers_directories_alone(box):
    files = ["src/build", "src/deep/build", "gone/build", "swap/build", "dir/build/out"]
    write_files(box.top, dict.fromkeys(files, "host\n"))
    box.sh(
        "echo new >build; echo edit >src/build; rm -r src/deep/build gone swap/build;"
        "mkdir -p swap/build new/build; touch swap/build/o.txt new/build/o; echo file >dir/build"
    )
    assert box.names() == (
        "A build,A dir/build,D gone/build,A new/,M src/build,D src/deep/build,D swap/build"
    ).split(",")
    assert "guest-only" in refusal(box, "apply", "--", "new/build")
    box.run("discard", "--", "*.txt")
    assert re.search("guest-only directory: dir/build\n", box.run("apply", "--force").stderr)
    assert texts(box.top) == FILES | {
        "build": "new\n",
        "src/build": "edit\n",
        "dir/build/out": "host\n",
    }
    assert box.sh("cat dir/build; ls swap/build new/build").split() == (
        "file new/build: o swap/build: o.txt".split()
    )


def test_globs_and_exclusions(box):
    write_files(box.top, {"same.c": "", "[x]/y.txt": "y\n"})
    box.sh(
        "echo A >a.txt; echo B >b.md; rm -r src; mkdir -p lib/none; echo n | tee lib/n.txt lib/n.md"
        " '[a].md' a.md :x '[x]/y.txt'"
    )
    for words, expected in {
        "*.txt": "[x]/y.txt a.txt lib/n.txt src/c.txt",
        "*.md :!lib :^a* :(exclude)*/deep/*": "[a].md b.md",
        ":!*.md :!*.txt :!*.none": ":x lib/none/",
        "[a].md ./:x": ":x [a].md",
        "[ab].md": "a.md b.md",
        "*.c same.c": "",
    }.items():
        assert [row[2:] for row in box.names("--", *words.split())] == expected.split(), words
    inside = box.esq.run("diff", "box", "--name-status", "--", "*t", cwd=box.top / "[x]")
    assert inside.stdout == "M\t[x]/y.txt\n"
    assert box.run("apply", "--", "*.txt", ":!lib").stdout.split()[1::2] == (
        ["[x]/y.txt", "a.txt", "src/c.txt"]
    )
    assert not (box.top / "lib").exists()
    box.run("discard", "--", "*.md", ":!b.md")
    assert box.names() == ["A :x", "M b.md", "A lib/n.txt", "A lib/none/"]
    box.run("discard", "--no-keep", "--", ":!lib/n.txt")
    assert box.names() == ["A lib/n.txt"] and box.sh("cat src/deep/d.md") == "d\n"


@pytest.mark.parametrize("verb", [["diff"], ["apply"], ["discard"], ["discard", "--no-keep"]])
def test_a_path_is_never_ignored(box, verb):
    box.sh("echo A >a.txt")
    write_files(box.top, {"secrets": ""})
    for path in ("typo", "*.none", ":!typo", "secrets", "secret?"):
        assert "names nothing" in refusal(box, *verb, "--", "a.txt", path)
    for path in (":(icase)A.TXT", ":/a.txt", ":(exclude,glob)x", ":!/a.txt", ":"):
        assert "magic" in refusal(box, *verb, "--", path)
    assert "no copy-on-write mount of that name" in refusal(box, *verb, "--mount", "other")
    assert box.names() == ["M a.txt"]


def test_options_that_cannot_go_together_are_refused(box):
    modes = ["--commits", "--undo", "--redo"]
    for words in (
        *itertools.combinations(modes, 2),
        *((mode, "--held") for mode in modes),
        *((mode, "--", "a.txt") for mode in modes),
        ("--commits", "--force"),
    ):
        assert words[0] in refusal(box, "apply", *words, status=2)
    for words in itertools.combinations(["--stat", "--name-status", "--json"], 2):
        assert "only one" in refusal(box, "diff", *words, status=2)


def test_no_spelling_reaches_a_hidden_or_held_name(box):
    hidden = ["secrets", "a.key", "cafe\u0301", "profile", "class"]
    write_files(box.top / "folding", dict.fromkeys([*hidden, "plains"], "host\n"))
    spellings = "\u017fecrets se\u200ccrets a.\u212aey CAF\u00c9 pro\ufb01le cla\u00df plain\u017f"
    assert box.sh(f"cd folding; ls; cat {spellings} 2>/dev/null || :") == "plains\nhost\n"
    held = [".g\u200cit/hooks/x", ".hu\u017f\u212ay/x", ".v\u017fcode/x"]
    box.sh(f"cd folding; for f in {' '.join(held)}; do mkdir -p ${{f%/*}}; echo x >$f; done")
    applied = json.loads(box.run("apply", "--json").stdout)
    assert applied["written"] == [] and len(applied["held"]) == len(held)


def test_an_apply_never_harms_a_file_through_another_spelling(box, stepper):
    top = box.top / "folding"
    write_files(top, dict.fromkeys(["readme", "notes", "stay", "dir/f", "caf\u00e8s"], "host\n"))
    before = tree(top)
    box.sh(
        "cd folding; rm readme; echo host >t; mv t README; rm STAY; echo guest | tee NOTES DIR/f;"
        "echo 1 >Twin; echo 2 >twin; mkdir New new; echo 1 >New/f; echo 2 >new/f"
    )
    applied = json.loads(box.run("apply", "--json").stdout)
    kept = dict.fromkeys(["README", "notes", "stay", "dir/f", "caf\u00e8s"], "host\n")
    assert texts(top) == kept | {"Twin": "1\n", "New/f": "1\n"}
    assert {row["path"]: row["held"] for row in applied["held"]} == {
        f"folding/{name}": "nameTaken" for name in ("DIR/f", "NOTES", "new/f", "twin")
    }
    assert box.sh("cd folding; cat NOTES twin new/f") == "guest\n2\n2\n"
    box.esq.run("apply", "--undo", env=preloads(box.esq, stepper))
    assert tree(top) == before


def test_an_apply_that_was_killed_is_undone_with_the_sandbox_gone(box, stepper):
    """This ends the shared sandbox."""
    before = tree(box.top)
    box.sh(EVERY_KIND)
    stepper.set(1)
    apply = box.esq.start("apply", "box")
    while wait_until(stepper.held, "the next step") and (box.top / "a.txt").read_text() == "a\n":
        stepper.set(1)
    os.kill(stepper.held(), signal.SIGKILL)
    apply.communicate()
    assert not (box.top / "src/deep").exists()
    box.run("rm", "--force", "--discard")
    box.esq.run("apply", "--undo")
    assert tree(box.top) == before
