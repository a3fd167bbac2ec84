"""What was taken away from a guest stays away, and no mount shows a secret."""

import json
import os
import socket

import pytest

from images import refusal
from sandboxes import Box, kill_and_wait
from serving import Server

SECRET = "made-up-secret-1234"

# Reads on through files that it opened before the checkpoint, each time that it is fed a line.
HOLDER = (
    "exec 3</mnt/private/file 4</mnt/project/.env 5<>/run/feed; "
    "cat /mnt/private/file /mnt/project/.env >/run/answer; "
    "while read -r _ <&5; do { cat <&3; cat <&4; echo end; } 2>/dev/null >/run/answer; done"
)

# Keeps writing, so also while a restore is under way.
WRITER = "while :; do true >../private/planted; true >../docs/planted; sleep 0.02; done"


def control(box, method, path, body=None):
    server = Server(box.esq, {"url": "http://localhost:1", "socket": box.home / "socket"})
    return server.control(method, path, *([] if body is None else [body]))


def put_policy(box, *rules):
    return control(box, "PUT", "/proxy/api", {"allow": rules})


def rules_of(box):
    return control(box, "GET", "/proxy/api").json()["policy"]["allow"]


def origins_of(box):
    return [rule["origin"] for rule in rules_of(box)]


def modes_of(box):
    return {row["name"]: row["mode"] for row in control(box, "GET", "/mounts").json()["mounts"]}


def make_folders(esq, *names):
    for name in names:
        (esq.cwd / name).mkdir()
        (esq.cwd / name / "file").write_text(f"{name}\n")


def test_no_checkpoint_brings_back_a_mount_or_a_hidden_file(esq):
    make_folders(esq, "project", "project/build", "private", "docs", "later")
    (esq.cwd / "project/.env").write_text("hidden\n")
    box = Box.create(esq, "box", *(f"--mount-rw={name}" for name in ("project", "private", "docs")))
    box.sh("mkfifo /run/feed /run/answer; cat build/file")
    box.do("exec", "-d", "--", "sh", "-c", HOLDER)
    assert box.sh("cat /run/answer") == "private\nhidden\n"
    box.do("exec", "-d", "--", "sh", "-c", WRITER)
    box.do("checkpoint", "one")
    box.do("unmount", "private")
    box.do("unmount", "docs")
    box.do("mount", "--read-only", "docs")
    box.do("mount", "later", "--hide", ".env", "--guest-only", "build")
    for path in esq.cwd.glob("*/planted"):
        path.unlink()

    def check(sandbox, has_holder=True):
        assert modes_of(sandbox) == {"project": "rw", "docs": "ro", "later": "rw"}
        seen = sandbox.sh("cat /mnt/*/file .env build/file || ls -A; ! touch ../docs/x")
        assert seen.split() == ["docs", "later", "project", "file"]
        if has_holder:
            assert sandbox.sh("echo >/run/feed; cat /run/answer") == "end\n"
        assert not list(esq.cwd.glob("*/planted"))

    twin, third, cold = Box(esq, "twin"), Box(esq, "third"), Box(esq, "cold")
    box.do("revert", "one")
    check(box)
    box.do("fork", "twin", "--from", "one")
    check(twin)

    kill_and_wait(box.pid)
    twin.do("revert", "one")
    check(twin)
    twin.do("fork", "third", "--from", "one")
    twin.do("stop", "--force")
    check(third)
    third.do("stop", "--force")
    third.do("start", "--from", "one")
    check(third)
    third.do("stop", "--force")
    box.do("fork", "cold", "--from", "one")
    check(cold)
    cold.do("stop", "--force")
    assert "was mounted at the checkpoint" in box.do("revert", "one").stderr
    check(box)
    box.do("revert", "--disk-only", "one")
    check(box, has_holder=False)

    for sandbox in (box, cold):
        sandbox.do("stop", "--force")
        sandbox.do("start")
        check(sandbox, has_holder=False)


def test_a_mount_inside_one_that_changed_is_mounted_again(esq):
    make_folders(esq, "first", "outer", "outer/in", "other", "other/in", "inner")
    box = Box.create(esq, "box", *(f"--mount-rw={m}" for m in ("first", "outer:/a", "inner:/a/in")))
    box.do("checkpoint", "one")
    for name in ("/a/in", "/a"):
        box.do("unmount", name)
    for text in ("other:/a", "inner:/a/in"):
        box.do("mount", text)
    box.do("revert", "one")
    assert box.sh("cat file /a/file /a/in/file").split() == ["first", "other", "inner"]


def test_no_fork_or_revert_brings_back_an_origin_or_a_port(esq, free_port):
    def write_policy(*hosts):
        rules = [{"origin": f"https://{host}.test"} for host in hosts]
        (esq.cwd / "policy.json").write_text(json.dumps({"allow": rules}))

    write_policy("a", "b", "c")
    port = free_port()
    box = Box.create(esq, "box", "--proxy-config", "policy.json", "--publish", f"{port}:80")
    box.do("checkpoint", "one")
    a, _, c = rules_of(box)
    narrowed = [{**a, "methods": ["GET"]}, c]
    assert put_policy(box, *narrowed).status == 200
    esq.run("network", "allow", "box", "added.test")
    edited = rules_of(box)
    esq.run("network", "forward", "box", "--close", port)

    box.do("fork", "twin", "--from", "one")
    twin = Box(esq, "twin")
    assert rules_of(twin) == rules_of(box)
    assert origins_of(twin) == ["https://a.test", "https://c.test", "https://added.test"]
    assert "403" in twin.sh("curl -sS https://b.test/ 2>&1 || true")
    for sandbox in (twin, box):
        sandbox.do("stop", "--force")
        sandbox.do("revert", "one")
        assert rules_of(sandbox) == edited
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))

    # What the file has lost meanwhile is gone too.
    box.do("stop", "--force")
    write_policy("b", "c")
    box.do("revert", "one")
    assert origins_of(box) == ["https://c.test", "https://added.test"]


def test_keeping_a_stopped_sandboxs_work_leaves_its_grants(esq):
    make_folders(esq, "project", "docs", "private")
    box = Box.create(esq, "box", "--mount-cow=project", "--mount-ro=docs", "--mount-ro=private")
    box.sh("echo work >file")
    box.do("unmount", "private")
    box.do("stop")
    refusal(esq, "recreate", "box", "--force", "--mount-ro=missing")
    box.do("start")
    assert list(modes_of(box)) == ["project", "docs"]


def secret_rule(path):
    credential = {"header": "Authorization", "placeholder": "x", "secretFile": str(path)}
    return {"origin": "https://api.test", "credential": credential}


def test_no_change_shows_a_secret_file(esq):
    make_folders(esq, "keys", "linked", "way", "shared", "shared/cache", "shared/café")
    token = esq.cwd / "keys/token"
    token.write_text(SECRET)
    (esq.cwd / "way/keys").symlink_to("../keys")
    (esq.cwd / "policy.json").write_text(json.dumps({"allow": [secret_rule("way/keys/token")]}))
    box = Box.create(esq, "box", "--proxy-config", "policy.json")

    def refuses(*words):
        return "would give the guest the secret file" in refusal(esq, "mount", "box", *words)

    assert refuses("keys") and refuses("--read-only", ".")
    assert refuses("keys", "--guest-only", "token"), "such a pattern covers directories only"
    assert refuses("way"), "the guest could point the link elsewhere"
    os.link(token, esq.cwd / "linked/copy")
    assert refuses("linked")
    token.unlink()
    assert refuses("keys"), "it is about to be made again"
    token.write_text(SECRET)
    assert modes_of(box) == {}

    box.do("mount", "keys", "--hide", "token")
    (esq.cwd / "next").write_text(SECRET)
    (esq.cwd / "next").rename(token)
    assert box.sh("ls /mnt/keys") == "file\n"

    box.do("mount", "shared", "--guest-only", "cache", "--guest-only", "café")
    (esq.cwd / "accented").symlink_to("shared/café")
    assert "secret file" in put_policy(box, secret_rule(esq.cwd / "accented/file")).json()["error"]
    before = rules_of(box)
    reply = put_policy(box, secret_rule(esq.cwd / "shared/file"))
    assert reply.status == 400 and "secret file" in reply.json()["error"]
    assert rules_of(box) == before
    assert put_policy(box, secret_rule(esq.cwd / "shared/cache/file")).status == 200

    box.do("mount", f"state={esq.state}", "--read-only")
    assert (box.home / "ca.pem").exists()
    assert "ca.pem" not in box.sh("ls /mnt/state/esq/sandboxes/box")


def test_no_checkpoint_shows_a_file_that_has_become_a_secret(esq):
    make_folders(esq, "keys", "project")
    policy = esq.cwd / "policy.json"
    policy.write_text('{"allow": []}')
    box = Box.create(esq, "box", "--proxy-config", policy, "--mount-rw", "project")
    box.do("mount", "keys")
    assert box.sh("cat /mnt/keys/file") == "keys\n"
    box.do("checkpoint", "one")
    box.do("unmount", "keys")
    (esq.cwd / "keys/file").write_text(SECRET)
    assert put_policy(box, secret_rule(esq.cwd / "keys/file")).status == 200
    box.do("revert", "one")
    box.do("fork", "twin", "--from", "one")
    for sandbox in (box, Box(esq, "twin")):
        assert sandbox.sh("cat /mnt/*/file") == "project\n"

    os.link(esq.cwd / "keys/file", esq.cwd / "project/link")
    assert "secret file" in refusal(esq, "revert", "box", "one")
    assert "secret file" in refusal(esq, "fork", "box", "third")

    box.do("stop", "--force")
    (esq.cwd / "project/link").unlink()
    policy.write_text(json.dumps({"allow": [secret_rule("project/file")]}))
    assert "secret file" in refusal(esq, "revert", "box", "one")
    assert "secret file" in refusal(esq, "fork", "box", "third", "--from", "one")


def test_cp_follows_no_guests_link_that_a_guest_only_pattern_names(esq):
    make_folders(esq, "project", "outside")
    box = Box.create(esq, "box", "--mount-rw", "project", "--guest-only", "build")
    box.sh(f"ln -s {esq.cwd}/outside build")
    assert "the guest can set" in refusal(esq, "cp", "box:/etc/hostname", "project/build/name")
    assert os.listdir(esq.cwd / "outside") == ["file"]
