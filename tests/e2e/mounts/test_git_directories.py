"""git in a mounted worktree or submodule, whose repository lies outside the folder."""

import json
import re
import shlex

import pytest

from images import refusal
from reviewing import GIT, git, tree, write_files
from sandboxes import Box

GUEST_GIT = shlex.join(GIT)


def make_project(top):
    """`main` has the submodule lib. Its worktrees are `tree`, which has lib too, and `other`."""
    local = ("-c", "protocol.file.allow=always")
    for name in ("lib", "main"):
        write_files(top, {f"{name}/file": f"{name}\n"})
        git(top / name, "init", "-qb", "main")
        git(top / name, "add", ".")
        if name == "main":
            git(top / name, *local, "submodule", "-q", "add", "../lib")
        git(top / name, "commit", "-qm", name)
    for name in ("tree", "other"):
        git(top / "main", "worktree", "add", "-q", f"../{name}")
    git(top / "tree", *local, "submodule", "-q", "update", "--init")


def subject(folder, revision="HEAD"):
    return git(folder, "log", "-1", "--format=%s", revision).strip()


@pytest.fixture(scope="module")
def box(module_esq, debian):
    for name in ("rw", "ro", "cow"):
        make_project(module_esq.cwd / name)
    mounts = ("--mount-rw", "rw=rw/tree", "--mount-ro", "ro=ro/tree", "--mount-cow", "cow=cow/tree")
    created = module_esq.run("create", "box", "--image", debian(module_esq), *mounts)
    assert f"{module_esq.cwd}/rw/main/.git is shared too" in created.stderr
    yield Box(module_esq, "box")
    module_esq.run("rm", "--force", "--discard", "box")


def test_a_commit_in_a_writable_worktree_reaches_the_host(box):
    top = box.esq.cwd / "rw"
    user = "setpriv --reuid=4321 --regid=4321 --clear-groups env HOME=/"
    box.sh(
        f"cd /mnt/rw; echo more >>lib/file; {GUEST_GIT} -C lib commit -qam inner;"
        f"{user} {GUEST_GIT} commit -qam outer; git worktree prune 2>/dev/null || :"
    )
    assert (subject(top / "tree"), subject(top / "tree/lib")) == ("outer", "inner")
    assert git(top / "tree", "status", "--porcelain") == ""
    assert git(top / "other", "status", "--porcelain") == ""


def test_the_guest_cannot_steer_the_hosts_git_even_after_a_revert(box):
    before = tree(box.esq.cwd / "rw")
    box.do("checkpoint", "now")
    box.do("revert", "now")
    attempts = [
        *(f"echo x >>{path}" for path in ("config", "hooks/post-commit", "HEAD", "/mnt/rw/.git")),
        *(f"echo x >>worktrees/{path}" for path in ("tree/commondir", "other/HEAD")),
        "echo / >objects/info/alternates",
        "mv hooks refs/hooks",
        "mv refs/heads/main config",
        "ln config refs/config",
        "ln -s ../config refs/config",
        "chmod 777 config",
        "rm /mnt/rw/.git",
    ]
    script = "; ".join(f"({attempt}) 2>/dev/null || echo refused" for attempt in attempts)
    output = box.sh(f"cd /run/esq/git/rw; test -s HEAD; {script}")
    assert output == "refused\n" * len(attempts)
    assert tree(box.esq.cwd / "rw") == before


def test_a_read_only_worktree_shares_its_repository_read_only(box):
    assert box.sh("cd /mnt/ro; git status -s; git log --format=%s; git tag x || echo no") == (
        "main\nno\n"
    )
    assert re.search(r"\(its git\) +ro +/run/esq/git/ro ", box.do("mount", "--list").stdout)


def test_commits_in_a_copy_are_fetched_or_kept_and_never_applied(box):
    top = box.esq.cwd / "cow"
    before = tree(top)
    box.sh(f"cd /mnt/cow; touch .git; {GUEST_GIT} commit -q --allow-empty -m first")
    diff = box.report("diff")
    assert (diff["changes"], diff["gitObjects"]) == ([], True)
    box.do("apply", "--held")
    assert tree(top) == before
    box.do("apply", "--commits")
    assert (subject(top / "tree", "esq/box/tree"), subject(top / "tree")) == ("first", "main")

    box.sh(f"cd /mnt/cow; {GUEST_GIT} commit -q --allow-empty -m second")
    git(top / "tree", "fetch", "-q", box.report("discard")["bundle"], "tree")
    assert subject(top / "tree", "FETCH_HEAD") == "second"
    assert box.sh("git -C /mnt/cow log --format=%s") == "main\n"


def test_a_submodule_works_at_each_guest_path_until_it_is_unmounted(box):
    make_project(box.esq.cwd / "added")
    folder = box.esq.cwd / "added/main/lib"
    assert "shared too" in box.do("mount", f"{folder}:/srv/deep/name", "--preserve-paths").stderr
    for path in ("/srv/deep/name", folder):
        assert box.sh(f"git -C {path} rev-parse --show-toplevel") == f"{path}\n"
    box.sh(f"cd /srv/deep/name; {GUEST_GIT} commit -q --allow-empty -m added")
    assert subject(folder) == "added"
    box.do("unmount", "name")
    assert box.sh("ls /run/esq/git") == "cow\nro\nrw\n"


def test_a_bare_repository_shows_none_of_the_work_trees_in_it(box):
    bare = box.esq.cwd / "bare.git"
    git(box.esq.cwd, "clone", "-q", "--bare", "rw/lib", bare)
    for name in ("ours", "index-of-another"):
        git(bare, "worktree", "add", "-q", name)
    box.do("mount", bare / "ours")
    output = box.sh(
        f"{GUEST_GIT} -C /mnt/ours commit -q --allow-empty -m bare; ls /run/esq/git/ours"
    )
    box.do("unmount", "ours")
    assert subject(bare / "ours") == "bare"
    assert {"objects", "index-of-another", "ours"} & set(output.split()) == {"objects"}


def test_a_secret_file_in_the_git_directory_is_refused(esq):
    make_project(esq.cwd)
    write_files(esq.cwd, {"main/.git/info/token": "secret"})
    credential = {
        "header": "Authorization",
        "placeholder": "x",
        "secretFile": "main/.git/info/token",
    }
    policy = {"allow": [{"origin": "https://api.test", "credential": credential}]}
    (esq.cwd / "policy.json").write_text(json.dumps(policy))
    words = ("--image", "alpine", "--mount-rw", "tree", "--proxy-config", "policy.json")
    assert "would give the guest the secret file" in refusal(esq, "create", "box", *words)


@pytest.mark.slow
def test_commits_are_not_lost_when_the_worktree_stops_pointing_to_them(esq, debian):
    make_project(esq.cwd)
    box = Box.create(esq, "box", "--image", debian(esq), "--mount-cow", "tree")
    box.sh(f"{GUEST_GIT} commit -q --allow-empty -m work")
    box.do("stop")
    (esq.cwd / "tree/.git").rename(esq.cwd / "pointer")
    assert "no longer points to" in refusal(esq, "rm", "--force", "box")
    (esq.cwd / "pointer").rename(esq.cwd / "tree/.git")
    assert "commits are kept" in box.do("rm", "--force").stderr
