"""esq user, and exec -u."""

import json

import pytest

from support import wait_until

FILES = "/etc/passwd /etc/group /etc/shadow"


@pytest.fixture(scope="module")
def server(module_serve, module_esq):
    (module_esq.cwd / "share").mkdir()
    return module_serve("--mount-rw", "share")


@pytest.fixture
def esq(server):
    """The server's, with the users ann and bob."""
    for name in ("ann", "bob"):
        server.esq.run("user", "add", name)
    yield server.esq
    for name in ("ann", "bob"):
        server.esq.run("user", "rm", name, check=False)


def sh(esq, user, script, *options, **run_options):
    return esq.run("exec", "-u", user, *options, "--", "sh", "-c", script, **run_options)


def test_adding_and_removing_leaves_the_files_as_they_were(server):
    snapshot = f"cat {FILES}; stat -c '%a %U %G' {FILES}; ls /home"
    before = server.sh(snapshot)
    first = json.loads(server.esq.run("user", "ls", "--json").stdout)["users"][-1]["uid"] + 1
    added = json.loads(server.esq.run("user", "add", "--json", "new_1").stdout)
    assert added == {
        "name": "new_1",
        "uid": first,
        "gid": first,
        "home": "/home/new_1",
        "shell": "/bin/sh",
    }
    row = server.esq.run("user", "ls").stdout.splitlines()[-1]
    assert row.split() == ["new_1", str(first), "/home/new_1", "/bin/sh"]
    assert server.sh("grep new_1 /etc/shadow").startswith("new_1:!:")
    server.sh("busybox addgroup new_1 wheel")
    assert sh(server.esq, "new_1", "id -Gn").stdout == "new_1 wheel\n"
    server.esq.run("user", "rm", "new_1")
    assert server.sh(snapshot) == before


def test_a_name_may_have_capitals_and_a_final_dollar(esq):
    esq.run("user", "add", "Zoe$")
    assert esq.run("exec", "-u", "Zoe$", "--", "pwd").stdout == "/home/Zoe$\n"
    esq.run("user", "rm", "Zoe$")


def test_a_command_runs_as_the_user(esq):
    script = 'echo $(id -un) $(id -Gn) "$HOME $USER $LOGNAME $PWD" >/dev/stdout'
    assert sh(esq, "ann", script).stdout == "ann ann /home/ann ann ann /home/ann\n"
    given = sh(esq, "ann", script, "-C", "/tmp", "-e", "HOME=/x").stdout
    assert given == "ann ann /x ann ann /tmp\n"
    assert sh(esq, 0, "id -un").stdout == "root\n"
    assert sh(esq, "ann", "stat -c %U $(busybox tty)", "-t").stdout.strip() == "ann"
    assert sh(esq, "ann", "stat -c %U /dev/null", "-n").stdout == "root\n"
    assert esq.run("exec", "-u", "ann", "--", "no-such-program", check=False).returncode == 127


def test_homes_are_private_and_mounts_are_not(esq):
    sh(esq, "ann", "echo mine >diary && echo ours >/mnt/share/note")
    assert "Permission denied" in sh(esq, "bob", "cat /home/ann/diary", check=False).stderr
    assert "cannot enter" in sh(esq, "bob", "true", "-C", "/home/ann", check=False).stderr
    sh(esq, "bob", "echo too >>/mnt/share/note")
    assert (esq.cwd / "share/note").read_text() == "ours\ntoo\n"


def test_removing_kills_only_that_users_processes(esq):
    ann, bob = (
        esq.start("exec", "-u", name, "--", "sh", "-c", "echo up; sleep 600")
        for name in ("ann", "bob")
    )
    assert ann.stdout.readline() == bob.stdout.readline() == "up\n"
    esq.run("user", "rm", "ann")
    assert wait_until(ann.poll, "the command to end") == 137 and bob.poll() is None


def test_a_kept_home_is_for_its_user_alone(esq):
    sh(esq, "bob", "echo mine >diary")
    esq.run("user", "rm", "--keep-home", "bob")
    esq.run("user", "add", "heir")
    assert sh(esq, "heir", "cat /home/bob/diary", check=False).returncode == 1
    esq.run("user", "add", "bob")
    esq.run("user", "rm", "heir")
    assert sh(esq, "bob", "echo too >>diary; cat diary").stdout == "mine\ntoo\n"


@pytest.mark.parametrize("place", ["/home/ann", "/home/ann/project"])
def test_removing_a_home_spares_a_mount(esq, server, place):
    (esq.cwd / "share/kept").write_text("host's")
    server.sh(f"mkdir -p {place} && busybox mount --bind /mnt/share {place}")
    esq.run("user", "rm", "ann")
    server.sh(f"busybox umount {place} && rm -r /home/ann")
    assert (esq.cwd / "share/kept").read_text() == "host's"


def test_refusals(esq, server):
    for words, cause in [
        (["add", "ann"], "exists already"),
        (["add", "root"], "a user or a group of that name"),
        (["add", "wheel"], "a user or a group of that name"),
        *(
            (["add", name], "cannot be a user's name")
            for name in ("", "a$b", "1a", "a:b", "a" * 33)
        ),
        (["rm", "root"], "no ordinary user 'root'"),
        (["rm", "../x"], "no ordinary user"),
    ]:
        result = esq.run("user", *words, check=False)
        assert (result.returncode, cause in result.stderr) == (1, True), result.stderr
    result = sh(esq, "nobody-here", "true", check=False)
    assert result.returncode == 125 and "esq user add nobody-here" in result.stderr
    assert server.request("GET", "/esq/v1/users").status == 404
