"""A review beside git: dry runs, ignored files, merges and commits, in one unnamed sandbox."""

import json
import re
import subprocess

import pytest
from playwright.sync_api import expect

import mcp_client
from reviewing import GIT, Workspace, git, tree, write_files
from terminal import shown_by

LINES = "".join(f"{number}\n" for number in range(1, 10))
FILES = {"f": LINES, "sub/g": LINES + "g\n", ".gitignore": "node_modules/\n*.log\n"}
COMMIT = f"git add -A; {' '.join(GIT)} commit -qm"
INSTALL = "mkdir -p node_modules/x; echo dep | tee node_modules/x/a node_modules/x/b"
MIB = 1 << 20


class Unnamed(Workspace):
    def __init__(self, server):
        super().__init__(server.esq, "")
        self.server = server

    def run(self, verb, *args, check=True):
        return self.esq.run(verb, *args, check=check)

    def on_host(self, script):
        subprocess.run(["sh", "-ec", script], cwd=self.top, env=self.esq.env, check=True)

    def shown(self, *words):
        return shown_by(self.esq, *words, NO_COLOR="1", PAGER="").replace("\r\n", "\n")

    def lines(self, path):
        return " ".join((self.top / path).read_text().split())

    def refusal(self, *words):
        """What an apply says that fails, and leaves the files and the branch alone."""

        def state():
            files = {name: each for name, each in tree(self.top).items() if ".git/" not in name}
            return files, git(self.top, "log", "--format=%H"), git(self.top, "status", "-s")

        before = state()
        result = self.run("apply", *words, check=False)
        assert result.returncode == 1 and state() == before
        return result.stderr


@pytest.fixture(scope="module")
def shared(module_esq, module_serve, debian):
    write_files(module_esq.home, {".gitconfig": "[user]\nname = Host\nemail = host@example.com\n"})
    options = ("--image", debian(module_esq), "--mount-cow", ".", "--hide", "*.pem")
    return Unnamed(module_serve(*options))


@pytest.fixture
def box(shared):
    shared.reset(FILES)
    shared.on_host(f"git init -qb main; {COMMIT} first")
    return shared


def test_a_dry_run_says_what_an_apply_would_do_and_does_none_of_it(box):
    box.sh("echo guest >f; echo x | tee a.txt sub/b.txt .envrc")
    before = tree(box.top)
    dry = box.run("apply", "--dry-run")
    assert "run code: .envrc" in dry.stderr and "nothing was written" in dry.stderr
    assert box.run("apply", "-n", "--", "*.txt", ":!sub").stdout == "A\ta.txt\n"
    assert tree(box.top) == before
    write_files(box.top, {"f": "host\n"})
    assert "nothing would be applied" in box.refusal("--dry-run")
    assert "would replace the host's change: f" in box.run("apply", "-n", "--force").stderr
    assert box.lines("f") == "host"
    assert box.run("apply", "--force").stdout == dry.stdout == "A\ta.txt\nM\tf\nA\tsub/b.txt\n"
    for other in ("--undo", "--redo", "--commits", "--with-commits"):
        assert box.run("apply", "--dry-run", other, check=False).returncode == 2


def test_what_git_ignores_is_one_line_on_a_terminal(box):
    box.on_host("echo old >tracked.log; git add -f tracked.log; git config core.fsmonitor '>ran'")
    box.sh(
        f"{INSTALL}; echo x | tee new.log tracked.log node_modules/.envrc :sly;"
        "echo :sly >>.gitignore; mv sub/g node_modules/g"
    )
    summary = "4 files that git ignores (new.log, node_modules/)\n"
    listed = ["M .gitignore", "A :sly", "A node_modules/.envrc", "D sub/g", "M tracked.log"]
    for words in (["diff", "--name-status"], ["apply", "--dry-run", "--held"]):
        shown = box.shown(*words)
        assert summary in shown
        assert re.findall("^[ADM] .*", shown.replace("\t", " "), re.M) == listed
    patch = box.shown("diff")
    assert summary in patch and "+dep" not in patch and "--- a/sub/g\n" in patch
    assert "+dep" in box.shown("diff", "--show-ignored") and "+dep" in box.run("diff").stdout
    assert "+dep" in box.shown("diff", "--", "node_modules/x")
    assert "node_modules/x/a" in box.shown("diff", "--json")
    assert f"also applied {summary}" in box.shown("apply")
    assert box.lines("node_modules/x/a") == "dep" and not (box.top / "ran").exists()


@pytest.mark.slow
def test_a_patch_that_is_kept_has_what_git_ignores_and_mcp_folds_it(box):
    box.on_host("ln -s sub link")
    box.sh(f"{INSTALL}; rm link; mkdir link; touch link/file; touch $(seq -f %g.log 9)")
    with mcp_client.connect(box.esq) as session:
        assert re.search(r"11 files that git ignores \(1.log, .*, and more\)", session.call("diff"))
        assert "+dep" in session.call("diff", path="node_modules")
    (kept,) = re.findall(r"in (/\S+\.patch)", box.shown("discard"))
    assert "node_modules/x/a" in git(box.top, "apply", "--stat", kept)


def make_odd_text(box):
    """Returns the added lines as a person is to see them."""
    write_files(box.top, {"dos": "a\r\nb\r\n", "unix": "c\n"})
    box.sh(
        rf"{INSTALL}; sed -i s/b/B/ dos; printf 'c\r\n' >unix; printf '\33x\ry\n' >résumé.txt;"
        "touch \u202eevil"
    )
    return ["+B", r"+\x1bx\x0dy", r"+c\x0d"]


def test_a_terminal_shows_names_and_crlf_as_text(box):
    added = make_odd_text(box)
    shown = box.shown("diff")
    assert re.findall(r"^\+[^+].*", shown, re.M) == added and "\n a\n-b\n" in shown
    assert "+++ b/résumé.txt\n" in shown and r'"b/\342\200\256evil"' in shown
    assert b"+B\r\n" in box.esq.run("diff", text=False).stdout


@pytest.mark.slow
def test_the_page_folds_spells_and_follows_the_diff(box, page):
    added, waiting = make_odd_text(box), []
    page.route("**/page/diff", lambda route: waiting.append(route), times=1)
    page.goto(box.server.listening["pageUrl"])
    page.get_by_role("tab", name="Changes").click()
    view, same = page.locator("#diffs"), page.get_by_text("are the same as the host's")
    expect(view).to_have_text("Looking for changes…")
    expect(same).to_be_hidden()
    while not waiting:
        page.evaluate("0")
    waiting[0].continue_()
    expect(view.locator(".added")).to_have_text(added)
    expect(view).to_contain_text("+++ b/résumé.txt")
    expect(view).to_contain_text("2 files that git ignores (node_modules/)")
    view.get_by_role("button", name="Show").click()
    expect(view).to_contain_text("+dep")
    page.get_by_role("button", name="Revert to clean").click()
    page.get_by_role("button", name="Revert", exact=True).click()
    expect(same).to_be_visible()
    box.sh("echo later >f")
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(view.locator(".added")).to_have_text(["+later"])


def test_edits_to_different_lines_merge(box):
    # Git has the base of sub/g, which the host edits first, and only esq has that of f.
    box.on_host("sed -i s/5/loose/ f; sed -i s/g/staged/ sub/g; git add sub/g")
    box.sh("sed -i s/1/guest/ f; cp sub/g /tmp/g")
    box.on_host("sed -i s/9/host/ f sub/g")
    box.sh("cp f /tmp/f; sed s/1/guest/ /tmp/g >sub/g")
    before = tree(box.top)
    diff = box.run("diff")
    assert "+guest" in diff.stdout and "host" not in diff.stdout
    assert "conflict: f\n" in box.refusal("--no-merge")
    assert "merged with the host's edits: sub/g\n" in box.run("apply").stderr
    assert box.lines("f") == "guest 2 3 4 loose 6 7 8 host"
    assert box.lines("sub/g") == "guest 2 3 4 5 6 7 8 host staged"
    box.run("apply", "--undo")
    assert [tree(box.top)[name] for name in FILES] == [before[name] for name in FILES]
    box.run("apply", "--redo")
    # The guest writes from what it remembers, which lacks the host's line.
    box.sh("sed s/3/again/ /tmp/f >f")
    box.run("apply")
    assert box.lines("f") == "guest 2 again 4 loose 6 7 8 host"


def test_what_cannot_merge_stays_a_conflict(box):
    names = ["binary", "copied", "mode", "no-base", "same-line"]
    write_files(box.top, dict.fromkeys(names, LINES) | {"binary": LINES + "\0"})
    box.on_host("sed -i s/3/unique/ no-base")
    box.sh("sed -i s/1/guest/ f binary mode same-line; cat no-base copied")
    box.on_host("sed -i s/9/host/ f binary copied mode no-base; sed -i s/1/host/ same-line")
    box.on_host("chmod +x mode")
    box.sh("seq 0 9 | sed s/3/unique/ >no-base; seq 0 9 1<>copied")
    box.on_host("sed -i s/5/more/ copied")
    assert re.findall("conflict: (.*)", box.refusal()) == names
    box.run("apply", "--force")
    assert box.lines("f") == "guest 2 3 4 5 6 7 8 host"


@pytest.mark.slow
def test_the_limits_of_a_merge(box):
    def conflicts(folder):
        changes = json.loads(box.run("diff", "--json", "--", folder).stdout)["changes"]
        return [change["path"] for change in changes if change.get("conflict")]

    largest = LINES + "x" * (MIB - len(LINES))
    write_files(box.top, {"size/largest": largest, "size/over": largest + "x"})
    write_files(box.top, {f"many/{number:04}": LINES for number in range(1001)})
    box.sh("sed -i s/1/g/ size/* many/*")
    box.on_host("sed -i s/9/h/ size/* many/*")
    assert conflicts("size") == ["size/over"] and conflicts("many") == ["many/1000"]

    write_files(box.top, {f"filler/{number}": str(number).ljust(MIB) for number in range(64)})
    box.sh("for n in $(seq 0 30); do rm filler/$n; done")
    assert conflicts("size") == ["size/over"]
    box.sh("rm filler/*")
    assert conflicts("size") == ["size/largest", "size/over"]


def test_one_command_brings_commits_and_loose_edits(box):
    box.sh(f"sed -i s/1/one/ f; echo n >new; {COMMIT} second")
    box.sh("sed -i s/2/loose/ f; echo u >later")
    box.on_host("echo staged >>sub/g; git add sub/g")
    hook = box.top / ".git/hooks/post-index-change"
    write_files(hook.parent, {hook.name: "#!/bin/sh\ntouch ran"})
    hook.chmod(0o755)
    (back,) = re.findall(r"`git reset (\w+)`", box.run("apply", "--with-commits").stderr)
    hook.unlink()
    assert git(box.top, "log", "--format=%s", "main") == "second\nfirst\n"
    assert git(box.top, "status", "-s") == " M f\nM  sub/g\n?? later\n"
    assert box.lines("f") == "one loose 3 4 5 6 7 8 9"
    box.run("apply", "--undo")
    git(box.top, "reset", "-q", back)
    assert git(box.top, "status", "-s") == " M sub/g\n"


@pytest.mark.slow
def test_commits_on_both_sides_merge(box):
    assert "no commit that your branch lacks" in box.run("apply", "--with-commits").stderr
    box.sh(f"git switch -qc topic; sed -i s/1/guest/ f; {COMMIT} guest; echo u >later")
    box.on_host(f"sed -i s/9/host/ f; {COMMIT} host")
    box.run("apply", "--commits")
    head = json.loads(box.run("apply", "--with-commits", "--json").stdout)["head"]
    assert head["merged"] and git(box.top, "rev-parse", "main") == head["to"] + "\n"
    assert git(box.top, "show", "-s", "--format=%s", "main^1", "main^2") == "host\nguest\n"
    assert git(box.top, "status", "-s") == "?? later\n"
    assert box.lines("f") == "guest 2 3 4 5 6 7 8 host"


@pytest.mark.slow
def test_the_first_commit_may_be_the_guests(box):
    box.on_host("rm -rf .git; git init -qb main")
    box.sh(f"rm -r f sub .gitignore; echo n >new; {COMMIT} first")
    said = box.run("apply", "--with-commits").stderr
    assert git(box.top, "log", "--format=%s") == "first\n" and git(box.top, "status", "-s") == ""
    box.on_host(re.findall("`(git .*)`", said)[0])
    assert git(box.top, "branch") == git(box.top, "ls-files") == ""


@pytest.mark.slow
@pytest.mark.parametrize(
    "guest, host, said",
    [
        ("echo x >.envrc", "true", "change .envrc, which can run code"),
        ("echo x >key.pem", "true", "change key.pem, which is hidden"),
        ("echo guest >f", f"echo host >f; {COMMIT} host", "do not merge cleanly"),
        ("echo guest >f", "echo host >f; git add f", "unstage"),
        ("echo guest >f", "echo host >f", "conflict: f"),
        ("echo guest >f", "git rev-parse HEAD >.git/MERGE_HEAD", "middle of a merge"),
    ],
)
def test_commits_that_cannot_come_over_change_nothing(box, guest, host, said):
    box.sh(f"{guest}; {COMMIT} guest; echo u >later")
    box.on_host(host)
    assert said in box.refusal("--with-commits")
    if ".envrc" in guest:
        box.run("apply", "--with-commits", "--held")
        assert git(box.top, "status", "-s") == "?? later\n"


@pytest.mark.slow
def test_a_commit_from_a_stale_index_does_not_revert_the_hosts(box):
    box.sh("echo guest >new; git add new")
    box.on_host(f"echo host | tee f x; {COMMIT} host")
    box.sh(f"{' '.join(GIT)} commit -qm guest")
    assert "no diff shows: f, x\n" in box.refusal("--with-commits")


@pytest.mark.slow
def test_commits_bring_only_what_a_diff_shows(box):
    write_files(box.top, {"secret.log": "secret\n", "notes": "mine\n"})
    box.sh(
        "cp secret.log copy.log; git add -f *.log; echo bad | tee f loose; echo fine >new;"
        f"chmod +x sub/g; {COMMIT} guest; seq 9 >f; echo good >loose; chmod -x sub/g"
    )
    said = box.refusal("--with-commits", "--held", "--force")
    assert "no diff shows: copy.log, f, notes, secret.log, sub/g\n" in said


@pytest.mark.slow
def test_commits_may_have_what_was_applied_or_what_the_host_has_edited(box):
    box.on_host("echo host >f")
    box.sh("echo n >new; ln -s f link; rm sub/g")
    box.run("apply")
    box.sh(f"{COMMIT} guest")
    box.run("apply", "--with-commits")
    assert git(box.top, "status", "-s") == ""


@pytest.mark.slow
@pytest.mark.parametrize("host", ["sub/g", "f"])
def test_the_hosts_git_runs_no_filter_driver_or_hook(box, host):
    box.sh(f"sed -i s/1/guest/ f; {COMMIT} guest")
    # With a time in the future, git reads the file whenever it writes the index.
    box.on_host(f"sed -i s/9/host/ {host}; touch -t 203701010000 .gitignore; {COMMIT} host")
    ran, hook = box.top / ".git/ran", box.top / ".git/hooks/reference-transaction"
    write_files(hook.parent, {hook.name: f"#!/bin/sh\ntouch {ran}"})
    hook.chmod(0o755)
    write_files(box.top, {".git/info/attributes": "* filter=a=b merge=m\n"})
    for key in ("filter.a=b.clean", "filter.a=b.process", "merge.m.driver"):
        git(box.top, "config", key, f"touch {ran}")
    git(box.top, "config", "filter.a=b.required", "true")
    result = box.run("apply", "--with-commits", check=False)
    assert not ran.exists()
    assert ("do not merge" if host == "f" else "is now at") in result.stderr


@pytest.mark.slow
def test_a_commit_that_unfolds_to_too_many_names_is_refused(box):
    box.sh(
        'entry="100644 blob $(git rev-parse :f)"; for level in 1 2 3 4; do'
        ' tree=$(seq -f "$entry\t%0250g" 16 | git mktree); entry="40000 tree $tree"; done;'
        f"git update-ref HEAD $({' '.join(GIT)} commit-tree -p HEAD -m large $tree)"
    )
    assert "cannot list the guest's commit within 64" in box.refusal("--with-commits")


@pytest.mark.slow
def test_new_ignored_files_do_not_hide_what_becomes_of_the_hosts(box):
    write_files(box.top, dict.fromkeys(["a.log", "data.log/x", "node_modules/x"], "host\n"))
    box.sh("touch $(seq -f .%g.log 9); echo guest | tee a.log node_modules/x; rm -r data.log")
    for words in (["diff", "--name-status"], ["apply"]):
        shown = box.shown(*words)
        assert re.findall("^[ADM]\t(.*)", shown, re.M) == ["a.log", "data.log/"]
        assert ".8.log, data.log/, node_modules/, and more)" in shown


def test_an_unnamed_sandbox_is_found_from_inside_its_folder(box):
    box.sh("echo server >f")
    assert box.esq.run("diff", "--name-status", cwd=box.top / "sub").stdout == "M\tf\n"
    assert "no sandbox is running" in box.esq.run("diff", cwd=box.esq.home, check=False).stderr


@pytest.mark.slow
def test_of_several_unnamed_sandboxes_none_is_guessed(box):
    with mcp_client.connect(box.esq, "--fresh", "--image", "alpine", "--mount-cow", "sub") as mcp:
        mcp.call("run_command", command="echo mcp >g")
        said = box.esq.run("apply", cwd=box.top / "sub", check=False).stderr
        (private,) = re.findall(r"private-[\d-]+", said)
        assert "several unnamed sandboxes" in said
        assert box.esq.run("diff", private, "--name-status").stdout == "M\tg\n"
        box.esq.run("apply", private)
    box.esq.run("apply", private, "--undo", cwd=box.esq.home)
    assert (box.top / "sub/g").read_text() == FILES["sub/g"]


def test_the_sandbox_of_mcp_is_found_from_inside_its_folder(esq):
    write_files(esq.cwd, FILES)
    with mcp_client.connect(esq, "--image", "alpine", "--mount-cow", ".") as mcp:
        mcp.call("run_command", command="echo mcp >f")
        assert esq.run("diff", "--name-status").stdout == "M\tf\n"
        esq.run("apply", cwd=esq.cwd / "sub")
    assert (esq.cwd / "f").read_text() == "mcp\n"
