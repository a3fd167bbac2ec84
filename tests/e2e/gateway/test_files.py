"""E2B's file calls through the real SDKs, and /files through plain HTTP."""

import asyncio
import gzip
import hashlib
import http.client
import inspect
import json
import random
import re
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

import e2b
import pytest
from e2b import FileType

from gateway import OLD_SDK
from support import wait_until

MIB = 1 << 20
RAW = {"Content-Type": "application/octet-stream"}
FORM = {"Content-Type": "multipart/form-data; boundary=b"}
WATCHERS = "$(grep -lsx esq-watcher /proc/[0-9]*/comm | cut -d/ -f3)"
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def sandbox(gateway):
    return gateway.create(timeout=3600)


@pytest.fixture(scope="module")
def sh(gateway, sandbox):
    def run(script):
        env = {"ESQ_SANDBOX": sandbox.sandbox_id}
        return gateway.esq.run("exec", "--", "sh", "-ec", script, env=env).stdout.strip()

    run(
        "echo ada:x:1234:1235::/home/ada:/bin/sh >>/etc/passwd; echo crew:x:1235: >>/etc/group; "
        "mkdir -p /home/ada"
    )
    return run


@pytest.fixture
def files(sandbox, sh):
    return sandbox.files


def send(url, body=None, headers=None):
    """Gives the status, the headers and the body."""
    parts = urlsplit(url)
    with closing(http.client.HTTPConnection(parts.netloc, timeout=120)) as connection:
        method = "GET" if body is None else "POST"
        connection.request(method, f"{parts.path}?{parts.query}", body, headers or {})
        reply = connection.getresponse()
        return reply.status, reply.headers, reply.read()


def credentials(sandbox):
    return {"E2b-Sandbox-Id": sandbox.sandbox_id, "X-Access-Token": sandbox._envd_access_token}


@pytest.fixture
def post(gateway, sandbox, sh):
    def call(target, body, headers):
        status, _, reply = send(gateway.url + target, body, credentials(sandbox) | headers)
        return status, reply.decode()

    return call


def form(*parts):
    head = '--b\r\nContent-Disposition: form-data; name="file"; filename="{}"\r\n\r\n{}\r\n'
    return ("".join(head.format(*part) for part in parts) + "--b--\r\n").encode()


def tasks_left(sh):
    """The agent's forks."""
    return int(sh("ls -l /proc/[0-9]*/exe 2>&1 | grep -cF $(readlink /proc/1/exe | cut -d' ' -f1)"))


async def use_every_method(sandbox, folder):
    """For either SDK, with or without asyncio. Its source also runs by itself."""
    import asyncio
    import inspect
    import io
    import urllib.request

    import e2b

    async def call(name, *args, on=sandbox.files, **options):
        result = getattr(on, name)(*args, **options)
        return await result if inspect.isawaitable(result) else result

    async def refusal(*args, **options):
        try:
            await call(*args, **options)
        except Exception as error:
            return type(error), str(error)
        raise AssertionError(f"{args} was not refused")

    is_async = isinstance(sandbox, e2b.AsyncSandbox)
    top, data = f"/root/{folder}", bytes(range(256)) * 1500

    assert await call("make_dir", f"{folder}/a/b") and not await call("make_dir", f"~/{folder}/a")
    written = await call("write", f"{folder}/c/née 1.txt", "déjà\r\n")
    assert (written.name, written.path) == ("née 1.txt", f"{top}/c/née 1.txt")
    assert await call("read", written.path) == "déjà\r\n"
    for number, options in enumerate(({}, {"use_octet_stream": True}, {"gzip": True})):
        await call("write", f"{top}/data", io.BytesIO(data[number:]), **options)
        assert await call("read", f"{top}/data", format="bytes", gzip=True) == data[number:]
    stream = await call("read", f"{top}/data", format="stream")
    assert b"".join([piece async for piece in stream] if is_async else stream) == data[2:]

    names = ["empty", 'a "quote"', "back\\slash", "two\nlines", "semi; name=x"]
    many = [{"path": f"{top}/m/{name}", "data": name.removeprefix("empty")} for name in names]
    assert [each.name for each in await call("write_files", many)] == names
    for each in many:
        assert await call("read", each["path"]) == each["data"]

    written = await call("write", f"{top}/a/b/f", "12345", metadata={"Made-By": "a=b c", "e": ""})
    info = await call("get_info", f"{top}/a/b/f")
    assert written.metadata == info.metadata == {"made-by": "a=b c", "e": ""}
    assert (info.type, info.size, info.mode) == (e2b.FileType.FILE, 5, 0o644)
    assert (info.permissions, info.owner, info.group) == ("-rw-r--r--", "root", "root")
    assert [each.name for each in await call("list", top)] == ["a", "c", "data", "m"]
    deep = [each.path.removeprefix(top) for each in await call("list", top, depth=3)]
    assert deep[:5] == ["/a", "/a/b", "/a/b/f", "/c", "/c/née 1.txt"]

    moved = await call("rename", f"{top}/a", f"{folder}/new/a")
    assert (moved.path, moved.type) == (f"{top}/new/a", e2b.FileType.DIR)
    assert await call("exists", f"{top}/new/a/b/f") and not await call("exists", f"{top}/a")
    for name in ("read", "get_info", "list"):
        assert (await refusal(name, f"{top}/a"))[0] is e2b.FileNotFoundException
    for args in (("read", top), ("write", top, "x")):
        kind, message = await refusal(*args)
        assert kind is e2b.InvalidArgumentException and "is a directory" in message
    for name in ("read", "exists"):
        assert (await refusal(name, top, user="nobody-else"))[0] is e2b.AuthenticationException

    events = []
    listener = (events.append,) if is_async else ()
    assert (await refusal("watch_dir", f"{top}/a", *listener))[0] is e2b.FileNotFoundException
    watch = await call("watch_dir", top, *listener, recursive=True, include_entry=True)
    await call("write", f"{top}/new/a/seen", "x")
    await call("remove", f"{top}/c")
    while not events or events[-1].name != "c":
        events += [] if is_async else watch.get_new_events()
        await asyncio.sleep(0.01)
    await call("stop", on=watch)
    assert [(event.name, event.type.value) for event in events] == [
        ("new/a/seen", "create"),
        ("new/a/seen", "write"),
        ("c/née 1.txt", "remove"),
        ("c", "remove"),
    ]
    assert events[1].entry.size == 1 and events[2].entry is None

    path = f"{folder}/a+b &c%41"
    url = sandbox.upload_url(path, use_signature_expiration=600)
    headers = {"Content-Type": "application/octet-stream"}
    urllib.request.urlopen(urllib.request.Request(url, data, headers)).close()
    with urllib.request.urlopen(sandbox.download_url(path, user="root")) as reply:
        assert reply.read() == data
    for _ in range(2):
        await call("remove", top)
    assert not await call("exists", top)


def test_every_method(sandbox):
    asyncio.run(use_every_method(sandbox, "sync"))


def test_every_method_with_asyncio(sandbox):
    async def main():
        await use_every_method(await e2b.AsyncSandbox.connect(sandbox.sandbox_id), "async")

    asyncio.run(main())


@slow
def test_every_method_of_the_old_sdk(gateway, sandbox):
    script = f"""{inspect.getsource(use_every_method)}
import asyncio, e2b
async def main():
    await use_every_method(e2b.Sandbox.connect("{sandbox.sandbox_id}"), "old")
    await use_every_method(await e2b.AsyncSandbox.connect("{sandbox.sandbox_id}"), "old")
    print("done")
asyncio.run(main())
"""
    assert gateway.run_python(script, OLD_SDK) == "done\n"


JS = r"""
import assert from "node:assert/strict";
import { FileNotFoundError, InvalidArgumentError, Sandbox } from "e2b";

const sandbox = await Sandbox.connect("ID"), files = sandbox.files, top = "/root/js";
const data = Uint8Array.from({ length: 400000 }, (_, at) => at * 7);
const bytesOf = async (body) => new Uint8Array(await new Response(body).arrayBuffer());

assert.deepEqual([await files.makeDir("js/a"), await files.makeDir("~/js/a")], [true, false]);
assert.equal((await files.write("js/née", "déjà")).path, `${top}/née`);
assert.equal(await files.read("js/née"), "déjà");
for (const options of [{}, { useOctetStream: true }, { gzip: true }]) {
  for (const body of [data.buffer, new Blob([data]), new Blob([data]).stream()]) {
    await files.remove("js/data");
    await files.write("js/data", body, options);
    assert.deepEqual(await files.read("js/data", { format: "bytes" }), data);
  }
}
for (const format of ["blob", "stream"])
  assert.deepEqual(await bytesOf(await files.read("js/data", { format, gzip: true })), data);

const names = ["empty", 'a "quote"', "back\\slash", "two\nlines"];
const many = names.map((name) => ({ path: `js/m/${name}`, data: name.replace("empty", "") }));
assert.deepEqual((await files.writeFiles(many)).map((each) => each.name), names);
for (const each of many) assert.equal(await files.read(each.path), each.data);

await files.write("js/a/f", "12345", { metadata: { By: "js" } });
const info = await files.getInfo("js/a/f");
assert.deepEqual([info.type, info.size, info.mode, info.owner], ["file", 5, 0o644, "root"]);
assert.deepEqual({ ...info.metadata }, { by: "js" });
assert.ok(Math.abs(info.modifiedTime - Date.now()) < 600000);
const listed = await files.list(top, { depth: 2 });
assert.deepEqual(listed.slice(0, 3).map((each) => each.name), ["a", "f", "data"]);
assert.equal((await files.rename("js/a", "js/b")).type, "dir");
assert.deepEqual([await files.exists("js/a"), await files.exists("js/b/f")], [false, true]);
await assert.rejects(files.read("js/a"), FileNotFoundError);
await assert.rejects(files.watchDir("js/a", () => {}), FileNotFoundError);
await assert.rejects(files.write(top, "x"), InvalidArgumentError);

const events = [];
const options = { recursive: true, includeEntry: true };
const watch = await files.watchDir(top, (event) => void events.push(event), options);
await files.write("js/b/f", "x");
while (!events.some((event) => event.type === "write")) await new Promise((go) => setTimeout(go));
assert.deepEqual([events[0].name, events[0].entry.path], ["b/f", `${top}/b/f`]);
await watch.stop();

const body = new FormData();
body.append("file", new Blob([data]), "ignored");
const url = await sandbox.uploadUrl("js/a+b c", { useSignatureExpiration: 600 });
assert.equal((await fetch(url, { method: "POST", body })).status, 200);
assert.deepEqual(await bytesOf((await fetch(await sandbox.downloadUrl("js/a+b c"))).body), data);
console.log("done");
"""


@slow
def test_every_method_in_javascript(gateway, sandbox):
    assert gateway.run_js(JS.replace('"ID"', f'"{sandbox.sandbox_id}"')) == "done\n"


def test_the_user_decides_the_home_and_the_owner_but_not_the_rights(files, sh):
    sh("mkdir -m 700 /secret; echo old >/secret/f; chmod 750 /secret/f; ln /secret/f /secret/g")
    assert files.write("x/../p/q", "", user="ada").path == "/home/ada/p/q"
    files.make_dir("/secret/a/b", user="ada")
    files.rename("~/p/q", "r/q", user="ada")
    files.write("/secret/f", "new", user="ada")
    owners = sh("stat -c %U:%G /home/ada/p /home/ada/r /home/ada/r/q /secret/a /secret/a/b /secret")
    assert owners.split() == ["ada:crew"] * 5 + ["root:root"]
    assert sh("stat -c %U,%a /secret/g; cat /secret/g").split() == ["ada,750", "new"]
    assert [each.name for each in files.list("", user="ada")] == ["p", "r"]


@slow
def test_a_template_sets_the_user_and_what_an_empty_path_means(gateway):
    template = e2b.Template().from_template(gateway.template)
    e2b.Template.build(template.set_user("maker").set_workdir("/srv/site"), "with-user")
    with gateway.create(template="with-user") as sandbox:
        assert sandbox.files.write("note", "").path == "/home/maker/note"
        assert sandbox.files.get_info("note").owner == "maker"
        assert sandbox.files.get_info("").path == "/srv/site"


@slow
def test_links_and_special_files(files, sh):
    sh(
        "mkdir -p /kinds/dir; cd /kinds; echo hello >dir/file; ln -s dir to-dir; mkfifo fifo; "
        "ln -s dir/file to-file; ln -s nowhere broken; ln -s loop loop; chmod 3775 dir; "
        "chown 77:78 dir/file; touch -d '2001-02-03 04:05:06.789 UTC' dir/file; "
        "touch $(printf 'z\\377')"
    )
    found = {each.path.removeprefix("/kinds/"): each for each in files.list("/kinds", depth=9)}
    assert list(found) == ["broken", "dir", "dir/file", "loop", "to-dir", "to-file", "z\ufffd"]
    links = [found[name] for name in ("to-dir", "to-file", "broken", "loop")]
    assert {each.type for each in links} == {FileType.SYMLINK}
    assert [(each.symlink_target, each.symlink_target_type) for each in links] == [
        ("/kinds/dir", FileType.DIR),
        ("/kinds/dir/file", FileType.FILE),
        ("nowhere", None),
        ("loop", None),
    ]
    assert (found["dir"].mode, found["dir"].permissions) == (0o775, "dgtrwxrwxr-x")
    file = found["dir/file"]
    assert (file.owner, file.group) == ("77", "78")
    assert file.modified_time == datetime(2001, 2, 3, 4, 5, 6, 789000, UTC)
    assert [each.path for each in files.list("/kinds/to-dir/")] == ["/kinds/to-dir/file"]

    files.write("/kinds/to-file", "through")
    assert files.read("/kinds/dir/file") == "through" and files.exists("/kinds/fifo")
    files.remove("/kinds/to-dir/")
    assert files.exists("/kinds/dir/file") and not files.exists("/kinds/to-dir")

    # Their sizes are 0, 0 and 4096, whatever they hold.
    assert files.read("/proc/sys/kernel/ostype") == "Linux\n"
    assert len(files.read("/proc/kallsyms")) > MIB
    assert files.read("/sys/class/net/lo/type") == "772\n"
    files.write("/proc/sys/vm/swappiness", "17", user="ada")
    assert sh("cat /proc/sys/vm/swappiness") == "17"


@slow
def test_refusals_name_the_cause_and_change_nothing(files, sh):
    sh("mkdir -p /kept/dir; echo a >/kept/file; mkfifo /kept/fifo")
    for attempt, cause in (
        (lambda: files.read("/kept/fifo"), "not a regular file"),
        (lambda: files.read("/dev/zero"), "not a regular file"),
        (lambda: files.write("/kept/fifo", "x"), "not a regular file"),
        (lambda: files.write("/kept/file/below", "x"), "not a directory"),
        (lambda: files.write("/kept/dir", bytes(40 * MIB)), "is a directory"),
        (lambda: files.write("/kept/" + "n" * 256, "x"), "name too long"),
        (lambda: files.exists("/n" * 2048), "4095 bytes"),
        (lambda: files.exists("/kept\0/file"), "path must be"),
        (lambda: files.list("/kept/file"), "not a directory"),
        (lambda: files.watch_dir("/kept/file"), "not a directory"),
        (lambda: files.make_dir("/kept/file"), "not a directory"),
        (lambda: files.make_dir("~ada/x"), "cannot expand"),
        (lambda: files.rename("/kept/file", "/kept/dir"), "is a directory"),
        (lambda: files.rename("/kept/file", "/dev/shm/file"), "another file system"),
        (lambda: files.rename("/kept/file", ""), "empty"),
        (lambda: files.remove(""), "empty"),
        (lambda: files.remove("/"), "root directory"),
        (lambda: files.remove("/kept/dir/.."), "ends in"),
    ):
        with pytest.raises(e2b.InvalidArgumentException, match=cause):
            attempt()
    with pytest.raises(e2b.FileNotFoundException):
        files.rename("/kept/absent", "/kept/new/name")
    files.remove("/kept/file/below")
    assert not files.exists("/kept/file/below")
    assert sh("cd /kept; ls; cat file").split() == ["dir", "fifo", "file", "a"]


@slow
def test_a_full_disk_is_507(files, sh):
    sh("mkdir /small; mount -t tmpfs -o size=1m none /small")
    for size in (MIB + 1, 64 * MIB):
        with pytest.raises(e2b.NotEnoughSpaceException, match="no space left"):
            files.write("/small/file", bytes(size))


@slow
def test_the_metadata_of_a_file(files, sh):
    attributes = "python3 -c \"import os; print(*sorted(os.listxattr('/marked')))\""
    files.write("/marked", "", metadata={"a": "1", "b": "2"})
    sh("python3 -c \"import os; os.setxattr('/marked', 'user.own', b'')\"")
    assert sh(attributes) == "user.e2b.a user.e2b.b user.own"
    assert files.write("/marked", "", metadata={"b": "3"}).metadata == {"b": "3"}
    assert files.write("/marked", "").metadata is None and sh(attributes) == "user.own"

    assert files.write("/marked", "", metadata={"k" * 246: "v"}).metadata
    with pytest.raises(e2b.InvalidArgumentException, match="246 characters"):
        files.write("/marked", "", metadata={"k" * 247: "v"})
    assert files.write("/dev/shm/marked", "", metadata={"k": "v" * 4086}).metadata
    with pytest.raises(e2b.InvalidArgumentException, match="4096 bytes"):
        files.write("/dev/shm/marked", "", metadata={"k": "v" * 4087})


@slow
def test_uploads_by_plain_http(post, files):
    zipped = {"Content-Encoding": "gzip"}
    assert post("/files?path=/plain/a", gzip.compress(b"a") * 2, RAW | zipped)[0] == 200
    assert post("/files", gzip.compress(form(("/plain/b", "b"))), FORM | zipped)[0] == 200
    assert post("/files?path=/plain/c", b"", RAW)[0] == 200
    assert post("/files", form(), FORM) == (200, "[]")
    for target, body, headers, cause in (
        ("/files", b"x", RAW, "?path="),
        ("/files", form(("", "x")), FORM, "filename"),
        ("/files?path=/plain/a", b"x", {"Content-Type": "text/plain"}, "Content-Type"),
        ("/files?path=/plain/a", b"x", RAW | {"Content-Encoding": "br"}, "Content-Encoding"),
        ("/files?path=/plain/a", b"not gzip", RAW | zipped, "not valid gzip"),
        ("/files?path=/plain/a", gzip.compress(b"x")[:-1], RAW | zipped, "cut short"),
        ("/files?path=/plain/a", b"x", RAW | {"X-Metadata-K": "é"}, "ASCII"),
        ("/files", form(("/plain/a", "x"))[:-4], FORM, "last boundary"),
        ("/files", form(("/plain/a", "x")).replace(b'"file"', b"other"), FORM, "named file"),
        ("/files", form(("/plain/b", "b"), ("/plain/./b", "x")), FORM, "several files"),
    ):
        status, reply = post(target, body, headers)
        assert status == 400 and cause in reply, reply
    assert [files.read(f"/plain/{name}") for name in "abc"] == ["aa", "b", ""]


@slow
def test_a_signature_opens_one_file_one_way(sandbox, files):
    files.write("/signed/é.html", "<script>")
    url = sandbox.download_url("/signed/é.html", use_signature_expiration=600)
    status, headers, body = send(url)
    assert (status, body, headers["Content-Length"]) == (200, b"<script>", "8")
    assert headers["Content-Type"] == "application/octet-stream"
    assert headers["Content-Disposition"] == "attachment; filename*=UTF-8''%C3%A9.html"
    assert send(url, b"x", RAW)[0] == send(url.replace("html", "txt"))[0] == 401
    assert send(sandbox.download_url("/signed/é.html", use_signature_expiration=-5))[0] == 401
    assert send(sandbox.upload_url("/signed/a"), form(("/signed/b", "x")), FORM)[0] == 200
    assert [each.name for each in files.list("/signed")] == ["a", "é.html"]


def peak_mib(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


@slow
def test_a_large_file_passes_in_little_memory(gateway, files, sh):
    block = random.Random(1).randbytes(MIB + 1)
    sent, received = hashlib.md5(block * 128), hashlib.md5()
    Path(f"/proc/{gateway.pid}/clear_refs").write_text("5")
    before = peak_mib(gateway.pid)
    files.write("/large", (block for _ in range(128)))
    for piece in files.read("/large", format="stream"):
        received.update(piece)
    assert sent.hexdigest() == received.hexdigest() == sh("md5sum </large")[:32]
    assert peak_mib(gateway.pid) - before < 32

    with pytest.raises(Exception, match="(?i)body|connection|read"):
        for number, _ in enumerate(files.read("/large", format="stream")):
            if not number:
                sh(": >/large")


@slow
def test_clients_that_leave_take_their_tasks_along(gateway, sandbox, files, sh):
    sh("truncate -s 1G /sparse")
    watch = json.dumps({"path": "/"}).encode()
    connections = [http.client.HTTPConnection(urlsplit(gateway.url).netloc) for _ in range(3)]
    headers = credentials(sandbox)
    connections[0].request("GET", "/files?path=/sparse", headers=headers)
    connections[1].request(
        "POST", "/files?path=/half", b"x", headers | RAW | {"Content-Length": "2"}
    )
    connections[2].request(
        "POST",
        "/filesystem.Filesystem/WatchDir",
        struct.pack(">BI", 0, len(watch)) + watch,
        headers | {"Content-Type": "application/connect+json"},
    )
    wait_until(lambda: tasks_left(sh) == 4, "the three tasks")
    for connection in connections:
        connection.close()
    wait_until(lambda: tasks_left(sh) == 1, "their end")


@slow
def test_many_clients_at_once(files):
    def round_trip(number):
        data = random.Random(number).randbytes(number * 7919)
        files.write(f"/crowd/{number % 3}/{number}", data)
        return files.read(f"/crowd/{number % 3}/{number}", format="bytes") == data

    with ThreadPoolExecutor(24) as pool:
        assert all(pool.map(round_trip, range(72)))


@slow
def test_the_files_of_one_upload(post, sh):
    parts = [(f"/dev/shm/many/{number}", "") for number in range(50001)]
    status, reply = post("/files", form(*parts[:-1]), FORM)
    assert (status, len(json.loads(reply))) == (200, 50000)
    status, reply = post("/files", form(*parts), FORM)
    assert status == 400 and "50000 files" in reply
    sh("rm -r /dev/shm/many")


@slow
def test_the_size_of_a_listing(files, sh):
    """Each byte of these names takes six in JSON."""
    folder = "/dev/shm/wide" + ("/" + "\x01" * 250) * 15
    sh(f"mkdir -p {folder}; cd {folder}; touch $(seq 730)")
    assert len(files.list(folder)) == 730
    sh(f"cd {folder}; touch $(seq 745)")
    with pytest.raises(e2b.InvalidArgumentException, match="16 MiB"):
        files.list(folder)


def changes(watch):
    return [f"{event.type.value} {event.name}" for event in watch.get_new_events()]


@slow
def test_a_watcher_follows_its_tree(files, sh):
    sh("mkdir -p /tree/old /outside/in/sub; ln -s /tree /tree-link")
    flat, deep = files.watch_dir("/tree"), files.watch_dir("/tree-link", recursive=True)
    sh("cd /tree; echo a >f; chmod 600 f; mv f g; rm g; echo a >old/f")
    top = ["create f", "write f", "chmod f", "rename f", "create g", "remove g"]
    assert changes(flat) == top and changes(flat) == []
    assert changes(deep) == [*top, "create old/f", "write old/f"]
    flat.stop()

    sh("mkdir -p /tree/a/b/c; : >/tree/a/b/c/f")
    assert set(changes(deep)) == {"create a", "create a/b", "create a/b/c", "create a/b/c/f"}
    sh("cd /tree; mv a z; rm z/b/c/f; mv old /outside; rm /outside/old/f; mv /outside/in .")
    assert changes(deep) == ["rename a", "create z", "remove z/b/c/f", "rename old", "create in"]
    sh("rmdir /tree/in/sub")
    assert changes(deep) == ["remove in/sub"]
    sh("rm -r /tree")
    assert changes(deep)[-1] == "remove ."
    deep.stop()
    with pytest.raises(e2b.NotFoundException, match="no such watcher"):
        deep.stop()


@slow
def test_the_number_of_watchers(files, sh):
    watchers = [files.watch_dir("/usr") for _ in range(64)]
    with pytest.raises(e2b.RateLimitException, match="64 watchers"):
        files.watch_dir("/usr")
    watchers[0].stop()
    watchers.append(files.watch_dir("/usr"))
    with pytest.raises(e2b.NotFoundException):
        watchers[0].stop()
    for each in watchers[1:]:
        each.stop()
    wait_until(lambda: tasks_left(sh) == 1, "their end")


@slow
def test_the_events_that_a_watcher_keeps(files, sh):
    """Each of these takes 256 bytes, so 8,192 fill it."""
    first, second = "a" * 233, "b" * 233
    sh(f"mkdir /dev/shm/busy; cd /dev/shm/busy; touch {first} {second}")
    watch = files.watch_dir("/dev/shm/busy")
    loop = "for i in $(seq 4096); do echo >&3; echo >&4; done"
    churn = f"cd /dev/shm/busy; {loop} 3>>{first} 4>>{second}"
    sh(churn)
    assert len(watch.get_new_events()) == 8192
    sh(f"{churn}; echo >>{first}")
    with pytest.raises(e2b.RateLimitException, match="lost"):
        watch.get_new_events()
    sh(f"rm /dev/shm/busy/{first}")
    assert changes(watch) == [f"remove {first}"]
    watch.stop()


@slow
def test_a_watch_stream_keeps_alive_until_its_deadline(post):
    message = b'{"path": "/usr"}'
    timers = {"Keepalive-Ping-Interval": "1", "Connect-Timeout-Ms": "4000"}
    started = time.monotonic()
    status, frames = post(
        "/filesystem.Filesystem/WatchDir",
        struct.pack(">BI", 0, len(message)) + message,
        {"Content-Type": "application/connect+json"} | timers,
    )
    assert status == 200 and time.monotonic() - started >= 4
    assert re.search(
        r'^.{5}{"start":{}}(.{5}{"keepalive":{}})+\x02.*deadline_exceeded', frames, re.S
    )


@slow
def test_what_is_not_served_is_named(post):
    headers = {"Content-Type": "application/json"}
    status, reply = post("/filesystem.Filesystem/Stat", b'{"follow": true}', headers)
    assert status == 501 and "follow" in reply
    status, reply = post("/filesystem.Filesystem/Chown", b"{}", headers)
    assert status == 501 and "Chown" in reply


@slow
def test_a_watcher_outlasts_the_gateway_and_a_pause(gateway, sandbox, files):
    files.make_dir("/lasting")
    watch = files.watch_dir("/lasting")
    files.make_dir("/lasting/before")
    gateway.kill()
    gateway.start()
    sandbox.pause()
    sandbox.connect()
    files.make_dir("/lasting/after")
    assert changes(watch) == ["create before", "create after"]
    watch.stop()


@slow
def test_the_time_for_a_file_call(gateway, files, post, sh, clock):
    watcher = {"watcherId": files.watch_dir("/usr")._watcher_id}
    sh(f"kill -STOP {WATCHERS}")
    gateway.kill()
    gateway.env |= clock.env
    gateway.start()
    with ThreadPoolExecutor() as pool:
        target = "/filesystem.Filesystem/GetWatcherEvents"
        asked = pool.submit(post, target, json.dumps(watcher), {"Content-Type": "application/json"})
        wait_until(lambda: tasks_left(sh) == 3, "the call's task")
        clock.advance(gateway.pid, 299)
        assert not asked.done()
        clock.advance(gateway.pid, 2)
        status, reply = asked.result()
    assert status == 504 and "300 s" in reply
    sh(f"kill -KILL {WATCHERS}")
    gateway.kill()
    gateway.start()
