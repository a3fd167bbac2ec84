"""The life of a gateway's sandboxes, through E2B's real SDKs."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from e2b import AsyncSandbox, Sandbox, SandboxNotFoundException, SandboxQuery, SandboxState

from gateway import OLD_SDK
from support import wait_until


@pytest.fixture(autouse=True)
def nothing_left(gateway):
    yield
    for row in gateway.call("GET", "/v2/sandboxes")[1]:
        assert Sandbox.kill(row["sandboxID"])
    assert not list((gateway.esq.state / "esq/sandboxes").glob("*"))
    assert not list(gateway.folder.glob("sandboxes/*"))


def shell(gateway, box, script):
    return gateway.esq.run("exec", box.sandbox_id, "--", "sh", "-c", script).stdout


def processes_of(box):
    """The owner has the id among its arguments, and QEMU has files of its folder open."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if any(box.sandbox_id in str(fd.readlink()) for fd in process.glob("fd/*")):
                found.append(process.name)
        except OSError:
            continue
    return found


def state_of(box):
    try:
        return box.get_info().state
    except SandboxNotFoundException:
        return None


def test_what_a_sandbox_has_on_the_host(gateway):
    box = gateway.create()
    rows = json.loads(gateway.esq.run("ls", "--json", "--label", "gateway=default").stdout)
    assert [row["name"] for row in rows] == [box.sandbox_id]
    shell(gateway, box, "true")
    assert len(processes_of(box)) == 2
    box.pause()
    wait_until(lambda: not processes_of(box), "the paused sandbox's processes to end")
    box.connect()
    (fork,) = box.fork(timeout=600)
    for each in (box, fork):
        listed = gateway.esq.run("checkpoint", each.sandbox_id, "--list", "--json").stdout
        assert json.loads(listed)["checkpoints"] == []
    box.kill()
    wait_until(lambda: not processes_of(box), "the killed sandbox's processes to end")


def test_create_pause_resume_fork_and_kill(gateway):
    box = gateway.create(metadata={"team": "wéb & ops"}, timeout=600, memory_mb=512)
    info = box.get_info()
    assert (info.metadata, info.memory_mb, info.state) == ({"team": "wéb & ops"}, 512, "running")
    assert info.end_at - info.started_at == timedelta(seconds=600)
    assert box.is_running()

    box.files.write("/dev/shm/note", "kept\n")
    assert box.pause()
    assert not box.pause()
    assert not box.is_running()
    assert Sandbox.connect(box.sandbox_id).is_running()

    (fork,) = box.fork(timeout=600)
    seen = fork.commands.run("hostname; cat /dev/shm/note", shell=["/bin/sh", "-c"])
    assert seen.stdout == f"{fork.sandbox_id}\nkept\n"
    assert fork.get_info().metadata == info.metadata

    assert box.kill()
    assert not box.kill()
    assert not box.is_running()


@pytest.mark.slow
def test_lists_have_filters_orders_and_pages(gateway):
    odd = {"a b+c": "100% é&=%41"}
    first, second, third = (gateway.create(metadata=each) for each in ({}, odd, odd | {"x": ""}))
    second.pause()

    def ids(order=None, **query):
        pages = Sandbox.list(SandboxQuery(**query), limit=2, order=order)
        found = []
        while pages.has_next:
            found += [row.sandbox_id for row in pages.next_items()]
        return found

    one, two, three = (box.sandbox_id for box in (first, second, third))
    assert ids() == [three, two, one]
    assert ids("asc") == [one, two, three]
    assert ids(metadata=odd) == [three, two]
    assert ids(metadata=odd, state=[SandboxState.PAUSED]) == [two]
    assert ids(started_after=second.get_info().started_at) == [three, two]
    assert (len(ids(template=gateway.template)), ids(template="other")) == (3, [])


@pytest.mark.slow
def test_timeouts_move_and_fire(gateway):
    box = gateway.create(timeout=600)
    end = box.get_info().end_at
    box.connect(timeout=10)
    assert box.get_info().end_at == end
    box.connect(timeout=900)
    assert box.get_info().end_at > end
    box.set_timeout(1)
    wait_until(lambda: state_of(box) is None and not processes_of(box), "the timeout")
    wait_until(lambda: not list(gateway.folder.glob("sandboxes/*")), "its files to go")


@pytest.mark.slow
def test_auto_pause_auto_resume_and_retention(gateway):
    box = gateway.create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    shell(gateway, box, "echo kept >/dev/shm/note")
    box.set_timeout(0)
    wait_until(lambda: state_of(box) == "paused", "the pause")
    assert box.is_running()
    assert shell(gateway, box, "cat /dev/shm/note") == "kept\n"
    box.pause()
    box.set_paused_retention(3600)
    assert box.get_info().paused_expires_at
    path = f"/sandboxes/{box.sandbox_id}/paused-retention"
    assert gateway.call("PUT", path, {"pausedRetentionSeconds": 1})[0] == 204
    wait_until(lambda: state_of(box) is None, "the retention to end")
    wait_until(lambda: not list(gateway.folder.glob("sandboxes/*")), "its files to go")


@pytest.mark.slow
def test_the_disk_alone_can_be_kept_or_resumed(gateway):
    box = gateway.create()
    look = "cat /root/disk; ls /dev/shm"
    shell(gateway, box, "echo one >/root/disk; touch /dev/shm/memory")
    box.pause(mode="filesystem")
    box.connect()
    assert shell(gateway, box, look) == "one\n"
    shell(gateway, box, "echo two >/root/disk; touch /dev/shm/memory")
    box.pause()
    box.connect(on_resume="reboot")
    assert shell(gateway, box, look) == "two\n"


@pytest.mark.slow
def test_a_start_by_the_hosts_user_resumes_once(gateway):
    box = gateway.create()
    shell(gateway, box, "echo kept >/dev/shm/note")
    box.pause()
    gateway.esq.run("start", box.sandbox_id)
    assert shell(gateway, box, "cat /dev/shm/note; echo later >/root/work") == "kept\n"
    gateway.esq.run("stop", box.sandbox_id)
    box.connect()
    assert shell(gateway, box, "cat /root/work") == "later\n"
    assert "paused" in gateway.esq.run("logs", box.sandbox_id).stdout
    gateway.esq.run("rm", "--force", box.sandbox_id)
    assert state_of(box) is None
    wait_until(lambda: not list(gateway.folder.glob("sandboxes/*")), "its record to go")


@pytest.mark.slow
def test_a_killed_gateway_harms_nothing_and_timeouts_still_fire(gateway):
    lasting, brief = gateway.create(), gateway.create()
    shell(gateway, lasting, "echo kept >/dev/shm/note")
    brief.set_timeout(2)
    gateway.kill()
    assert shell(gateway, lasting, "cat /dev/shm/note") == "kept\n"
    gateway.start()
    assert lasting.is_running()
    wait_until(lambda: state_of(brief) is None and not processes_of(brief), "the timeout")


@pytest.mark.slow
@pytest.mark.parametrize("action", ["pause", "connect"])
def test_a_gateway_killed_in_a_pause_or_a_resume_loses_no_memory(gateway, action):
    box = gateway.create(timeout=600)
    shell(gateway, box, "echo kept >/dev/shm/note")
    record = gateway.folder / f"sandboxes/{box.sandbox_id}.json"
    home = gateway.esq.state / "esq/sandboxes" / box.sandbox_id
    if action == "connect":
        box.pause()
    with ThreadPoolExecutor() as pool:
        pool.submit(gateway.call, "POST", f"/sandboxes/{box.sandbox_id}/{action}", {})
        wait_until(lambda: json.loads(record.read_text())["unsettled"], "the work to begin")
        if action == "connect":
            wait_until(lambda: len(processes_of(box)) > 1, "the owner")
        gateway.kill()
    wait_until(lambda: (home / "paused").exists() == (action == "pause"), "the owner to go on")
    if action == "pause":
        wait_until(lambda: not processes_of(box), "the owner to end")
        record.write_text(json.dumps(json.loads(record.read_text()) | {"endAtMs": 1}))
    gateway.start()
    if action == "pause":
        wait_until(lambda: not json.loads(record.read_text())["unsettled"], "its time to come")
    box.connect()
    assert shell(gateway, box, "cat /dev/shm/note") == "kept\n"


@pytest.mark.slow
def test_forks_begin_their_time_with_the_reply(gateway):
    forks = gateway.create().fork(count=3, timeout=100)
    now = datetime.now(timezone.utc)
    for fork in forks:
        assert timedelta(seconds=95) < fork.get_info().end_at - now <= timedelta(seconds=100)


@pytest.mark.slow
def test_a_repeated_create_makes_one_sandbox(gateway):
    first, again = (gateway.create(idempotency_key="order-1") for _ in range(2))
    assert first.sandbox_id == again.sandbox_id


@pytest.mark.slow
def test_the_async_sdk(gateway):
    async def job():
        box = await AsyncSandbox.create(gateway.template, metadata={"k": "v"})
        await box.set_timeout(500)
        await box.update_network({"allow_internet_access": False})
        await box.set_paused_retention(3600)
        assert await box.pause() and not await box.is_running()
        await box.connect()
        (fork,) = await box.fork(timeout=500)
        rows = await AsyncSandbox.list(SandboxQuery(metadata={"k": "v"})).next_items()
        assert {row.sandbox_id for row in rows} == {box.sandbox_id, fork.sandbox_id}
        assert (await box.get_info()).allow_internet_access is False
        assert await box.kill() and not await box.kill()

    asyncio.run(job())


OLD_SDK_JOB = """
import asyncio, os
from e2b import AsyncSandbox, Sandbox, SandboxQuery
box = Sandbox.create(os.environ["TEMPLATE"], metadata={"a b": "c+d"}, secure=True)
box.set_timeout(500)
box.pause()
print(box.get_info().state.value, box.is_running(), Sandbox.connect(box.sandbox_id).is_running())
print(len(Sandbox.list(SandboxQuery(metadata={"a b": "c+d"})).next_items()))
async def end():
    again = await AsyncSandbox.connect(box.sandbox_id)
    print(await again.kill(), await again.is_running())
asyncio.run(end())
"""


@pytest.mark.slow
def test_the_old_sdk(gateway):
    assert gateway.run_python(OLD_SDK_JOB, OLD_SDK) == "paused False True\n1\nTrue False\n"


JS_JOB = """
import { Sandbox } from "e2b";
const metadata = { "a b": "c+d é" };
const box = await Sandbox.create(process.env.TEMPLATE, { metadata });
await box.setTimeout(500000);
await box.updateNetwork({ denyOut: ["0.0.0.0/0"] });
console.log(await box.pause(), (await box.getInfo()).state, await box.isRunning());
await Sandbox.connect(box.sandboxId);
const [fork] = await box.fork({ timeoutMs: 500000 });
const rows = await Sandbox.list({ query: { metadata } }).nextItems();
console.log(await fork.isRunning(), rows.length);
console.log(await Sandbox.kill(box.sandboxId), await Sandbox.kill(box.sandboxId));
"""


@pytest.mark.slow
def test_the_javascript_sdk(gateway):
    assert gateway.run_js(JS_JOB) == "true paused false\ntrue 2\ntrue false\n"
