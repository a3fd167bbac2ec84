"""Unapplied work through a sandbox's life, and in the hands of agents, pages and git."""

import json
import re
import subprocess

import pytest
from playwright.sync_api import expect

import mcp_client
from agents import (
    CLAUDE_PRINT,
    CODEX_EXEC,
    Model,
    agent_environment,
    claude_environment,
    codex_home,
)
from browsing import screenshot
from reviewing import GIT, Workspace, git, tree, write_files

COW = ("--image", "alpine", "--mount-cow", ".")
EDIT = "echo guest >>a.txt"


@pytest.fixture
def project(esq):
    write_files(esq.cwd, {"a.txt": "host\n", "sub/b.txt": "b\n"})
    yield esq.cwd
    esq.run("stop", "--all", "--force")


def kept(said, suffix="patch"):
    (path,) = re.findall(rf"in (/\S+\.{suffix})\n", said)
    return path


def assert_patch_was_kept(project, said):
    assert (project / "a.txt").read_text() == "host\n"
    git(project, "apply", kept(said))
    assert (project / "a.txt").read_text() == "host\nguest\n"


def test_a_throwaway_exec_prints_or_keeps_its_changes(esq, project):
    shown = esq.run("exec", *COW, "--diff", "--", "sh", "-c", f"{EDIT}; exit 3", check=False)
    assert shown.returncode == 3 and shown.stdout.endswith("@@ -1 +1,2 @@\n host\n+guest\n")
    assert "kept" not in shown.stderr + esq.run("exec", *COW, "--", "touch", "a.txt").stderr
    assert_patch_was_kept(project, esq.run("exec", *COW, "--", "sh", "-c", EDIT).stderr)
    assert "--mount-cow" in esq.run("exec", "--fresh", "--diff", "--", "true", check=False).stderr


def test_an_exec_that_cannot_write_its_output_still_keeps_its_changes(esq, project):
    with open("/dev/full", "w") as full:
        failed = esq.run("exec", *COW, "--", "sh", "-c", f"{EDIT}; echo", stdout=full, check=False)
    assert failed.returncode == 125
    assert_patch_was_kept(project, failed.stderr)


def test_an_inner_repositorys_commits_keep_the_disk(esq, project):
    write_files(project, {"sub/.git/objects/ab/old": "x"})
    said = esq.run("exec", *COW, "--", "sh", "-c", "echo x >sub/.git/objects/ab/new").stderr
    (row,) = json.loads(esq.run("ls", "-a", "--json").stdout)
    assert ": sub/.git/objects\n" in said and row["name"] in said


@pytest.mark.slow
def test_a_stopped_sandbox_keeps_its_changes_and_rm_keeps_a_patch(esq, project):
    esq.run("create", "box", *COW)
    box = Workspace(esq, "box")
    box.sh(f"{EDIT}; echo guest >sub/b.txt")
    box.run("stop")
    write_files(project, {"sub/b.txt": "meanwhile\n"})
    assert box.names() == ["M a.txt", "M sub/b.txt"]
    box.sh("sed -i s/guest/again/ sub/b.txt")
    assert "conflict: sub/b.txt\n" in box.run("apply", check=False).stderr
    box.run("stop")
    assert_patch_was_kept(project, box.run("rm", "--force").stderr)


@pytest.mark.slow
def test_recreate_keeps_a_patch_and_a_save_keeps_the_changes_for_that_folder(
    esq, project, tmp_path
):
    esq.run("create", "box", *COW)
    box = Workspace(esq, "box")
    box.sh(EDIT)
    assert "holds the unapplied changes" in box.run("save", tmp_path / "saved").stderr
    write_files(tmp_path, {"work/a.txt": "other\n"})
    for folder, text in ((project, "host\nguest\n"), (tmp_path / "work", "other\n")):
        words = ("--image", tmp_path / "saved", "--mount-cow", folder, "--", "cat", "a.txt")
        assert esq.run("exec", *words).stdout == text
    said = box.run("recreate", "--force").stderr
    assert box.names() == []
    assert_patch_was_kept(project, said)


def test_the_end_of_mcp_keeps_a_patch(esq, project):
    server = esq.start("mcp", *COW, stdin=subprocess.PIPE)
    mcp_client.send_command(server, 1, EDIT)
    mcp_client.receive(server)
    assert_patch_was_kept(project, server.communicate()[1])


@pytest.mark.slow
def test_three_forks_try_different_work(esq, project):
    esq.run("create", "base", *COW)
    before = tree(project)
    assert "share" not in esq.run("fork", "base", "one").stderr
    esq.run("stop", "--force", "one")
    esq.run("fork", "base", "two")
    esq.run("fork", "base", "three")
    esq.run("start", "one")
    one, two, three = (Workspace(esq, name) for name in ("one", "two", "three"))
    one.sh("echo 1 >a.txt; echo 1 >one")
    two.sh("echo 2 >a.txt; mv sub two")
    three.sh("rm -r ./*")
    assert tree(project) == before and Workspace(esq, "base").names() == []
    two.run("apply")
    assert tree(project, True) == {"a.txt": ("--", b"2\n"), "two/b.txt": ("--", b"b\n")}
    assert "conflict: a.txt" in one.run("apply", check=False).stderr


def test_the_page_and_mcp_show_the_diff_and_the_end_of_serve_keeps_it(esq, project, serve, page):
    server = serve("--mount-cow", ".", "--cow-owner", 1000)
    esq.run(
        "exec",
        "-u",
        1000,
        "-C",
        "/mnt/work",
        "--",
        "sh",
        "-ec",
        f"{EDIT}; echo '<b>x</b>' >sub/.envrc",
    )
    page.goto(server.listening["pageUrl"])
    page.get_by_role("tab", name="Changes").click()
    expect(page.locator("#diffs .added")).to_have_text(["+guest", "+<b>x</b>"])
    expect(page.locator("#diffs .badge")).to_have_text("can run code")
    screenshot(page, "changes")
    with mcp_client.connect(esq) as session:
        assert re.fullmatch(
            r"M\ta.txt\n\ndiff .*\+guest\n", session.call("diff", path="a.txt"), re.S
        )
    for route in ("diff", "apply", "discard", "commits", "keep"):
        assert server.request("POST", f"/esq/v1/{route}", {}).status == 404
    assert server.control("POST", "/esq/v1/apply", {"force": 1}).status == 400
    said = esq.run("stop").stderr
    assert kept(said) == kept(server.log())
    assert_patch_was_kept(project, said)


def test_commits_come_over_as_objects_only(esq, debian, project):
    git(project, "init", "-qb", "main")
    git(project, "add", ".")
    git(project, "commit", "-qm", "first")
    esq.run("create", "box", "--image", debian(esq), "--mount-cow", ".")
    box = Workspace(esq, "box")
    assert "no new commits" in box.run("apply", "--commits").stderr
    box.sh(f"echo aside >>a.txt; {' '.join(GIT)} stash -q")
    assert "no new commits" in box.run("apply", "--commits").stderr
    box.sh(f"{EDIT}; {' '.join(GIT)} commit -qam second; git config core.fsmonitor 'touch ran'")
    assert "--commits" in box.run("diff").stderr
    assert "esq/box/main" in box.run("apply", "--commits").stdout.split()
    assert git(project, "log", "--format=%s", "esq/box/main") == "second\nfirst\n"
    assert git(project, "status", "-s") == "" and "fsmonitor" not in git(project, "config", "-l")
    box.sh(
        "tree=$(printf '100644 blob %s\\t.git\\n' $(git rev-parse HEAD:a.txt) | git mktree);"
        f"git update-ref refs/heads/evil $({' '.join(GIT)} commit-tree -m evil $tree)"
    )
    assert "unsafe" in box.run("apply", "--commits", check=False).stderr
    assert "evil" not in git(project, "for-each-ref")
    bundle = kept(box.run("rm", "--force").stderr, "bundle")
    heads = git(project, "bundle", "list-heads", bundle)
    assert "refs/heads/evil" in heads and "refs/stash" in heads


@pytest.mark.slow
def test_codex_edits_the_copy(esq, project):
    patch = "*** Begin Patch\n*** Update File: a.txt\n@@\n host\n+guest\n*** End Patch"
    before = tree(project)
    with Model([{"type": "custom_tool_call", "name": "apply_patch", "input": patch}]) as model:
        codex_home(esq, model)
        words = ("connect", "codex", *COW, "--keep", "--", *CODEX_EXEC, "go")
        esq.run(*words, env=agent_environment("codex", "pinned"))
    assert esq.run("diff").stdout.endswith(" host\n+guest\n") and tree(project) == before


@pytest.mark.parametrize("named", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_claude_edits_the_copy_with_our_tools(esq, debian, project, named):
    options = ("--image", debian(esq), "--mount-cow", ".")
    if named:
        esq.run("create", "box", *options, "--preserve-paths")
    edit = {"path": str(project / "a.txt"), "old_text": "host\n", "new_text": "host\nguest\n"}
    calls = [
        {"command": "cd sub"},
        {"command": "pwd"},
        {"tool": "Write", "file_path": str(project / "behind"), "content": "x"},
        {"tool": "mcp__esq__edit_file", **edit},
    ]
    before = tree(project)
    with Model(calls) as model:
        words = (
            *(("box",) if named else options),
            "--",
            *CLAUDE_PRINT,
            "Write",
            "mcp__esq",
        )
        env = claude_environment(model, "pinned")
        said = esq.run("connect", "claude", *words, env=env).stderr
    offered = {tool["name"] for tool in model.requests[-1][1]["tools"]}
    assert "Bash" in offered and not offered & {"Read", "Write", "Edit", "Glob", "Grep"}
    assert model.results[1].strip() == str(project / "sub") and tree(project) == before
    if named:
        changes = json.loads(esq.run("diff", "box", "--json").stdout)["changes"]
        assert [(change["path"], change["added"]) for change in changes] == [("a.txt", 1)]
    else:
        assert_patch_was_kept(project, said)
