"""A sandbox as a value: its spec, its labels, and changes that stay."""

import contextlib
import json
import re
import socket

import pytest

from images import refusal
from manual import text_of
from sandboxes import Box, kill_and_wait
from serving import Server


def origins(box):
    status = json.loads(box.esq.run("network", "status", box.name, "--json").stdout)
    return [rule["origin"].removeprefix("https://") for rule in status["allow"]]


def mounts(box):
    return [mount["name"] for mount in box.report("mount", "--list")["mounts"]]


def folders(esq, *names):
    for name in names:
        (esq.cwd / name).mkdir()
        (esq.cwd / name / "file").write_text(f"{name}\n")


def test_the_manual_lists_each_key_and_when_it_changes():
    when = {"": "Never", "CHANGES_STOPPED": "When stopped", "CHANGES_ANYTIME": "Any time"}
    fields = re.findall(
        r'\{ "([\w.]+)", AT\(\S+\),\s+FIELD_\w+,?\s+(CHANGES_\w+)?', text_of("sandbox/spec.c")
    )
    table = text_of("docs/spec.md").partition("## Keys")[2].partition("### Mounts")[0]
    rows = re.findall(r"^\| `([\w.]+)` \|.*\| ([\w ]+) \|$", table, re.M)
    assert len(rows) > 40
    assert rows == [(key, when[change]) for key, change in fields if not key.startswith("record.")]


def test_a_spec_makes_the_same_sandbox_and_labels_find_it(esq):
    folders(esq, "app", "docs")
    (esq.cwd / "app/.env").write_text("hidden\n")
    options = "--mount-cow=app --mount-ro=docs:/docs --hide=.env --allow=a.test,b.test -e A=1"
    box = Box.create(
        esq, "box", *options.split(), "--label=team=web", "--label=ci", "--no-write-config"
    )
    esq.run("network", "deny", "box", "a.test")
    spec = box.report("inspect")["spec"]
    assert spec["grants"]["mounts"][1] == {
        "name": "docs",
        "hostPath": str(esq.cwd / "docs"),
        "guestPaths": ["/docs"],
        "mode": "ro",
    }

    # As an editor on Windows saves it, and read from another directory.
    path = esq.home / "my spec é.json"
    path.write_bytes(b"\xef\xbb\xbf" + json.dumps(spec, indent=1).replace("\n", "\r\n").encode())
    esq.run("create", "twin", "--spec", path, cwd=esq.home)
    twin = Box(esq, "twin")
    assert twin.report("inspect")["spec"] == spec
    assert twin.sh("ls -A; cat /docs/file; echo $A") == "file\ndocs\n1\n"
    assert origins(twin) == ["b.test"]

    def listed(*labels):
        rows = json.loads(esq.run("ls", "-a", "--json", *(f"--label={x}" for x in labels)).stdout)
        return [row["name"] for row in rows]

    twin.do("update", "--label", "team=docs")
    assert (listed("team"), listed("team=web"), listed("ci", "team=docs"), listed("x")) == (
        ["box", "twin"],
        ["box"],
        ["twin"],
        [],
    )
    assert twin.report("update", "--reset=label", "--label=a=b")["spec"]["labels"] == {"a": "b"}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"machine": {"memoryMib": 512}}, "did you mean machine.memoryMiB?"),
        ({"grants": {"mounts": [{"hostPath": "/missing", "mode": "ro"}]}}, "cannot mount /missing"),
        ({"grants": {"rules": [{"origin": "a.test"}]}}, "origin"),
        ({"grants": {"network": "none", "allow": ["npm"]}}, "contradicts"),
        ({"attach": {"codingAgent": "nobody"}}, "no agent called"),
        ({"defaults": {"env": ["1=2"]}}, "not a variable's name"),
    ],
)
def test_a_wrong_spec_makes_nothing(esq, spec, message):
    (esq.cwd / "spec.json").write_text(json.dumps(spec))
    result = esq.run("create", "box", "--spec", "spec.json", check=False)
    assert result.returncode and message in result.stderr
    assert not list(esq.state.glob("esq/sandboxes/*"))


@pytest.mark.slow
def test_update_changes_the_machine_and_keeps_the_disk_and_the_checkpoints(esq):
    box = Box.create(esq, "box")
    box.sh("echo kept >/root/file")
    box.do("checkpoint", "small")
    assert "stop it first" in refusal(esq, "update", "box", "--label=a=b", "--memory=512")
    box.do("stop")
    assert "cannot shrink" in refusal(esq, "update", "box", "--disk-size=1G")
    assert "cannot mount" in refusal(esq, "update", "box", "--cpus=1", "--mount-ro=missing")
    assert box.report("inspect")["options"] == ["--image=alpine"]

    def machine():
        script = (
            "cat /root/file; nproc; free -m | awk '/Mem/{print $2}'; df -m / | awk 'END{print $2}'"
        )
        text, cpus, memory, disk = box.sh(script).split()
        return text, int(cpus), int(memory) > 512, int(disk) > 33 * 1024

    box.do("update", "--memory=512", "--cpus=1", "--disk-size=40G")
    box.do("start")
    assert machine() == ("kept", 1, False, True)
    box.do("revert", "small")
    assert machine() == ("kept", 2, True, False)


def test_what_is_changed_stays_changed(esq, free_port):
    folders(esq, "project", "old", "new", "brief", "more")
    (esq.cwd / "project/.env").write_text("hidden\n")
    closed, opened = free_port(), free_port()
    box = Box.create(
        esq,
        "box",
        "--mount-rw=project",
        "--mount-ro=old",
        "--allow=a.test,b.test",
        f"-p{closed}:80",
    )
    box.do("unmount", "old")
    box.do("mount", "new")
    box.do("mount", "brief")
    box.do("update", "--hide=.env", "--mount-ro=more", "--allow=d.test", f"--publish={opened}:80")
    assert box.sh("ls -A") == "file\n"
    esq.run("network", "allow", "box", "c.test")
    esq.run("network", "deny", "box", "a.test")
    esq.run("network", "forward", "box", "--close", closed)
    assert "403" in box.sh("curl -sS https://a.test/ 2>&1 || true")
    box.do("stop", "--force")
    (esq.cwd / "brief/file").unlink()
    (esq.cwd / "brief").rmdir()
    esq.run("network", "deny", "box", "d.test")

    assert "going on without it" in box.do("start").stderr
    box.do("mount", "new")
    assert (mounts(box), box.sh("ls -A")) == (["project", "new", "more"], "file\n")
    assert re.findall("allowed: https://(.*)", esq.run("network", "status", "box").stdout) == [
        "b.test",
        "c.test",
    ]
    socket.create_connection(("127.0.0.1", opened)).close()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", closed))

    box.do("stop", "--force")
    (esq.cwd / "more").rename(esq.cwd / "moved")
    (esq.cwd / "more").symlink_to("old")
    assert "esq unmount" in refusal(esq, "start", "box")
    box.do("unmount", "more")
    box.do("update", "--reset=hide", "--reset=allow", "--allow=e.test")
    box.do("start")
    assert (box.sh("ls -A"), origins(box)) == (".env\nfile\n", ["e.test"])


def test_a_config_applies_again_only_where_it_has_changed(esq):
    def start_with(hosts, names, more=""):
        text = (
            f"allow = {json.dumps(hosts)}\nmount_ro = {json.dumps(names)}\nimage = 'alpine'\n{more}"
        )
        (esq.cwd / ".esq.toml").write_text(text)
        return esq.run("create", "box", "--trust-config").stderr

    folders(esq, "one", "two", "three", "mine")
    box = Box(esq, "box")
    start_with(["a.test", "b.test"], ["one", "two"], "hide = ['file']")
    box.do("unmount", "one")
    box.do("mount", "mine")
    box.do("update", "--allow=mine.test")
    esq.run("network", "deny", "box", "a.test")
    box.do("stop", "--force")
    box.do("update", "--max-processes=3")
    assert "warning" not in start_with(["a.test", "c.test"], ["one", "three"], "hide = ['other']")
    assert (mounts(box), origins(box)) == (["mine", "three"], ["c.test", "mine.test"])
    assert box.report("inspect")["spec"]["grants"]["hide"] == ["file", "other"]
    assert "stop it first" in start_with(["a.test", "c.test"], ["one", "three"], "cpus = 1")


def test_only_a_trusted_edit_of_the_policy_is_stored(esq):
    policy = esq.cwd / "policy.json"
    policy.write_text(text := '{"allow": [{"origin": "https://a.test"}]}')
    box = Box.create(esq, "box", "--proxy-config", policy, env={"TOKEN": "made-up-secret-1234"})
    credential = {"header": "authorization", "placeholder": "x", "secretEnv": "TOKEN"}

    def put(with_key, *rules):
        line = json.loads(box.do("serve", "--detach", "--port=0").stdout)
        server = Server(esq, line)
        page = server.request("GET", "/proxy").body.decode()
        headers = {"X-Proxy-Token": re.search(r'name="proxy-token" content="([^"]+)"', page)[1]}
        if with_key:
            headers["X-Esq-Key"] = line["pageUrl"].partition("#key=")[2]
        assert server.request("PUT", "/proxy/api", {"allow": rules}, headers=headers).status == 200

    put(True, {"origin": "https://keyed.test", "credential": credential})
    put(False, {"origin": "https://passing.test"})
    esq.run("network", "allow", "box", "b.test")
    assert origins(box) == ["passing.test", "b.test"]
    box.do("stop", "--force")
    box.do("start", env={"TOKEN": "made-up-secret-1234"})
    assert origins(box) == ["keyed.test", "b.test"]
    assert policy.read_text() == text
    assert "made-up" not in (box.home / "sandbox.json").read_text()


def grants(box):
    return box.report("inspect")["spec"]["grants"]


def test_a_config_that_the_guest_can_reach_widens_nothing(esq):
    folders(esq, "keys", "data", "gone", "shown")
    (esq.home / "private").mkdir()
    config, mine = esq.cwd / ".esq.toml", esq.home / "mine.toml"
    config.write_text("project_path = '.'")
    mine.write_text(f"mount_rw = 'data'\nmount_ro = '{esq.home}/private'")
    box = Box.create(esq, "box", "--hide=keys", "--config", mine)
    box.do("unmount", "private")
    box.do("stop", "--force")

    config.write_text("project_path = 'keys'")
    assert "may uncover" in refusal(esq, "create", "box", "--config", mine, status=2)
    assert "may uncover" in refusal(esq, "recreate", "box", "--force", status=2)

    config.write_text("project_path = '.'\npreserve_paths = true\nhide = 'gone'")
    (esq.cwd / "data").rename(esq.cwd / "moved")
    (esq.cwd / "data").symlink_to(esq.home)
    assert "through a link" in refusal(esq, "create", "box", "--config", mine, status=2)
    (esq.cwd / "data").unlink()
    (esq.cwd / "moved").rename(esq.cwd / "data")

    for typed in [], ["--project-path=."]:
        listing = esq.run("shell", "box", "--config", mine, *typed, "--", "-c", "ls").stdout
        assert listing.split() == ["data", "shown"]
        assert len(grants(box)["mounts"]) == 2
    box.do("recreate", "--force")
    assert grants(box)["hide"] == ["keys", "gone"]


def test_an_empty_list_applies_and_a_typed_value_stays(esq):
    box = Box.create(esq, "box", "-eA=1", "-eHOME", "--allow=a.test")
    box.do("stop", "--force")
    config = esq.cwd / ".esq.toml"
    config.write_text(config.read_text().replace('["a.test"]', "[]"))
    box.do("create", "--trust-config")
    assert (box.sh("echo $A"), origins(box)) == ("1\n", [])
    assert (box.home / "sandbox.json").read_text().count("A=1") == 1


def test_update_takes_a_change_whole_and_judges_it(esq):
    folders(esq, "app", "real")
    (esq.cwd / "link").symlink_to("real")
    box = Box.create(esq, "box", "--mount-rw=app", "--preserve-paths", "--allow=a.test")
    refusal(esq, "update", "box", "--mount-ro=real", "--allow=nmp")
    assert mounts(box) == ["app"]

    def post(route, body):
        with socket.socket(socket.AF_UNIX) as owner, contextlib.chdir(box.home):
            owner.connect("socket")
            text = json.dumps(body)
            head = "Host: localhost\r\nContent-Type: application/json\r\nContent-Length"
            owner.sendall(f"POST {route} HTTP/1.1\r\n{head}: {len(text)}\r\n\r\n{text}".encode())
            return int(owner.makefile().readline().split()[1])

    mount = {"hostPath": str(esq.cwd / "link"), "mode": "ro"}
    assert post("/esq/v1/update", {"spec": {"grants": {"mounts": [mount]}}}) == 200
    assert grants(box)["mounts"][1]["hostPath"] == str(esq.cwd / "real")

    esq.run("network", "deny", "box", "a.test")
    key = {"name": "K", "url": "https://a.test", "secret": "made-up-secret", "header": "x-key"}
    assert post("/esq/v1/network/keys", key | {"prefix": "", "placeholder": "x"}) == 403

    box.do("stop", "--force")
    (esq.cwd / "app/policy.json").write_text('{"allow": []}')
    box.do("update", "--reset=preserve-paths", "--proxy-config=app/policy.json")
    now = grants(box)
    assert now["mounts"][0]["guestPaths"] == ["/mnt/app"] and "preservePaths" not in now
    assert now["policyFile"].startswith(str(esq.state))


def test_a_kept_disk_hides_what_its_server_came_to_hide(esq, serve):
    folders(esq, "app")
    server = serve("--mount-cow=app")
    esq.run("update", "--hide=file")
    kill_and_wait(server.listening["pid"])
    (kept,) = json.loads(esq.run("ls", "-a", "--json").stdout)
    assert grants(Box(esq, kept["name"]))["hide"] == ["file"]
