"""Snapshots, and what the routes for templates do with no build."""

import asyncio
import fcntl
import json
import urllib.error
import urllib.request
from contextlib import ExitStack, closing

import pytest
from e2b import AsyncSandbox, BuildException, Sandbox, SandboxException, Template

from gateway import OLD_SDK, Gateway, read_exports
from support import wait_until
from templates import build

MARK = "echo disk >/mark; echo memory >/dev/shm/mark; setsid sleep 9999 >/dev/null 2>&1 &"
LOOK = "cat /mark /dev/shm/mark 2>/dev/null; grep -ls '^sleep' /proc/*/comm | wc -l; echo $A$B"
HASH = "a" * 64


@pytest.fixture(scope="module")
def gateway(module_esq, debian_base):
    with closing(Gateway(module_esq, debian_base(module_esq))) as running, running.in_use():
        yield running


def ids(**filters):
    pages, found = Sandbox.list_snapshots(**filters), []
    while pages.has_next:
        found += [snapshot.snapshot_id for snapshot in pages.next_items()]
    return found


def stored_files(gateway):
    return [path for path in gateway.folder.glob("templates/*/*") if len(path.name) == 20]


def test_a_snapshot_outlives_its_sandbox_and_only_its_key_sees_it(gateway):
    with gateway.create(envs={"A": "old"}) as source:
        source.commands.run(MARK)
        whole = source.create_snapshot()
        disk = source.create_snapshot("Team/Box:v1", mode="filesystem")
        assert (whole.names, disk.names) == ([], ["team/box:v1"])
        assert source.commands.run(LOOK).stdout == "disk\nmemory\n1\nold\n"
    assert ids(limit=1) == ids(sandbox_id=source.sandbox_id) == ["team/box:v1", whole.snapshot_id]
    assert (ids(name="team/box"), ids(name="team/box:v2")) == (["team/box:v1"], [])
    assert Template.list().next_items() == []

    with Sandbox.create(whole.snapshot_id, envs={"B": "+new"}) as copy:
        assert copy.commands.run(LOOK).stdout == "disk\nmemory\n1\nold+new\n"
    with pytest.raises(SandboxException, match="cpuCount 2 and memoryMB 512"):
        Sandbox.create(whole.snapshot_id, cpu_count=1)
    with Sandbox.create(disk.snapshot_id) as copy:
        assert copy.commands.run(LOOK).stdout == "disk\n0\nold\n"

    other = read_exports(gateway.esq.run("gateway", "key", "add", "other").stdout)["E2B_API_KEY"]
    assert ids(api_key=other) == []
    assert not Sandbox.delete_snapshot(whole.snapshot_id, api_key=other)
    with pytest.raises(SandboxException, match="does not exist"):
        Sandbox.create(whole.snapshot_id, api_key=other)

    assert [Sandbox.delete_snapshot(whole.snapshot_id) for _ in range(2)] == [True, False]
    assert Sandbox.delete_snapshot(disk.snapshot_id)
    assert stored_files(gateway) == []


@pytest.mark.parametrize("name", ["/etc", "../images/debian-base", ".", "debian:13", "ubuntu"])
def test_a_template_is_never_a_path_or_a_download(gateway, name):
    status, reply = gateway.call("POST", "/v2/sandboxes", {"templateID": name})
    assert status == 404, reply


def test_esqs_own_templates_and_imported_images_exist(gateway):
    assert all(map(Template.exists, ["base", "code-interpreter-v1", f"{gateway.template}:default"]))
    assert not Template.exists("base:v2")
    with pytest.raises(BuildException, match="one of esq's own"):
        Template.build(Template().from_base_image(), "base")
    assert not (gateway.folder / "builtin").exists()


def put(url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        return opener.open(urllib.request.Request(url, b"data", method="PUT")).status
    except urllib.error.HTTPError as refusal:
        return refusal.status


def test_a_bad_build_is_refused_before_it_starts(gateway):
    _, made = gateway.call("POST", "/v3/templates", {"name": "bad"})
    start = f"/v2/templates/{made['templateID']}/builds/{made['buildID']}"
    copy = {"type": "COPY", "args": ["a", "b"]}
    for body, words in [
        ({}, "either"),
        ({"fromImage": "/etc/passwd"}, "not the name of a container image"),
        ({"fromImage": "a", "fromImageRegistry": {"type": "aws"}}, "get-login-password"),
        ({"steps": [{"type": "ADD", "args": []}]}, "step:1: its type"),
        ({"steps": [{"type": "USER", "args": ["a\nb"]}]}, "cannot be a user's name"),
        ({"steps": [copy | {"filesHash": "../lock"}]}, "64 lower-case"),
        ({"steps": [copy | {"filesHash": HASH}]}, "not uploaded"),
        ({"steps": [{"type": "RUN", "args": ["true"]}] * 501}, "up to 500 steps"),
        ({"steps": [{"type": "RUN", "args": ["x" * 102401]}]}, "more than 100"),
    ]:
        source = {"fromTemplate": "base"} if "steps" in body else {}
        status, reply = gateway.call("POST", start, body | source)
        assert status == 400 and words in reply["message"], reply
    tags = [f"v{number}" for number in range(101)]
    assert gateway.call("POST", "/v3/templates", {"name": "bad", "tags": tags})[0] == 400
    assert gateway.call("POST", "/v3/templates", {"name": "bad", "cpuCount": 9})[0] == 400
    assert gateway.call("POST", "/v3/templates", {"name": "bad", "maxCpuCount": 4})[0] == 501

    link = f"/templates/{made['templateID']}/files/{HASH}"
    url = gateway.call("GET", link)[1]["url"]
    assert [put(url.partition("?")[0]), put(url.replace(HASH, "b" * 64))] == [401, 401]
    assert not gateway.call("GET", link)[1]["present"]
    assert put(url) == 200
    assert not Template.exists("bad")
    assert Template.delete("bad")


def test_an_upload_is_present_afterwards(gateway):
    _, made = gateway.call("POST", "/v3/templates", {"name": "uploaded"})
    link = f"/templates/{made['templateID']}/files/{'c' * 64}"
    before = gateway.call("GET", link)[1]
    assert not before["present"]
    assert put(before["url"]) == 200 and gateway.call("GET", link)[1]["present"]
    assert Template.delete("uploaded")


def test_builds_wait_their_turn_and_their_queue_is_bounded(gateway):
    template = Template().from_template(gateway.template)
    (gateway.folder / "builders").mkdir(exist_ok=True)
    with ExitStack() as stack:
        for name in ["running-0", "running-1", *(f"queued-{number}" for number in range(63))]:
            place = stack.enter_context(open(gateway.folder / "builders" / name, "w"))
            fcntl.flock(place, fcntl.LOCK_EX)
        info = Template.build_in_background(template, "queued")
        wait_until(lambda: "waiting for other" in str(Template.get_build_status(info)), "a wait")
        with pytest.raises(Exception, match="maximum number of concurrent builds, 64"):
            Template.build_in_background(template, "queued", retries=0)
        assert Template.delete("queued")
        fcntl.flock(stack.enter_context(open(gateway.folder / "builders/queued-63")), fcntl.LOCK_EX)


def take_three_snapshots_under_two_tags(source):
    for tag, text in [("a", "first"), ("b", "second"), ("a", "third")]:
        source.commands.run(f"echo {text} >/mark")
        source.create_snapshot(f"named:{tag}")


@pytest.mark.slow
def test_a_snapshot_that_loses_its_tag_loses_its_files(gateway):
    with gateway.create() as source:
        take_three_snapshots_under_two_tags(source)
    assert len(list(gateway.folder.glob("templates/*/*/*/content"))) == 2
    assert Sandbox.delete_snapshot("named")


@pytest.mark.slow
def test_a_name_takes_new_snapshots_and_a_build_can_start_from_one(gateway):
    with gateway.create() as source:
        take_three_snapshots_under_two_tags(source)
        source.pause()
        with pytest.raises(SandboxException, match="paused"):
            source.create_snapshot()
    assert Sandbox.delete_snapshot("named:b") and ids() == ["named:a"]
    build(Template().from_template("named:a").run_cmd("cp /mark copied"), "derived")
    assert Sandbox.delete_snapshot("named:a")
    with Sandbox.create("derived") as sandbox:
        assert sandbox.commands.run("cat /home/user/copied").stdout == "third\n"
    assert Template.delete("derived")


@pytest.mark.slow
def test_the_other_sdks(gateway):
    async def use():
        async with await AsyncSandbox.create(gateway.template) as source:
            snapshot = await source.create_snapshot("async")
            assert await source.list_snapshots().next_items() == [snapshot]
        await (await AsyncSandbox.create(snapshot.snapshot_id)).kill()
        assert await AsyncSandbox.delete_snapshot(snapshot.snapshot_id)

    asyncio.run(use())
    old = """
import os, e2b
with e2b.Sandbox.create(os.environ["TEMPLATE"]) as source:
    snapshot = source.create_snapshot(name="team/old")
    print(*[each.snapshot_id for each in source.list_snapshots().next_items()])
e2b.Sandbox.create(snapshot.snapshot_id).kill()
print(e2b.Sandbox.delete_snapshot(snapshot.snapshot_id))
"""
    assert gateway.run_python(old, OLD_SDK) == "team/old:default\nTrue\n"
    script = """
import { Sandbox } from "e2b";
const source = await Sandbox.create(process.env.TEMPLATE);
const { snapshotId } = await source.createSnapshot({ name: "team/js" });
const listed = await source.listSnapshots().nextItems();
await source.kill();
await (await Sandbox.create(snapshotId)).kill();
console.log(JSON.stringify([listed[0].snapshotId, await Sandbox.deleteSnapshot(snapshotId)]));
"""
    assert json.loads(gateway.run_js(script)) == ["team/js:default", True]
    assert stored_files(gateway) == []


@pytest.mark.slow
def test_a_key_has_a_limit_of_templates(gateway):
    key = read_exports(gateway.esq.run("gateway", "key", "add", "many").stdout)["E2B_API_KEY"]

    def add(name):
        return gateway.call("POST", "/v3/templates", {"name": name}, {"X-API-Key": key})

    [record] = gateway.folder.glob(f"templates/*/{add('first')[1]['templateID']}/template.json")
    for number in range(998):
        copy = record.parents[1] / f"{number:020}"
        copy.mkdir()
        (copy / record.name).write_text(record.read_text().replace(record.parent.name, copy.name))
    assert add("last")[0] == 202
    assert "1000 templates" in add("more")[1]["message"]
    pages, count = Template.list(api_key=key), 0
    while pages.has_next:
        count += len(pages.next_items())
    assert count == 1000
