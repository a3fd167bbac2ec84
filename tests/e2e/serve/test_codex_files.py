"""/codex: the fs/ methods, and the control route that shares them."""

import base64
import os
import random
from contextlib import closing

import pytest
from websockets.exceptions import ConnectionClosed

from codex_client import Codex, encode, uri

MIB = 1 << 20
MISSING = (-32004, "ENOENT")
INVALID = (-32600, "EINVAL")
WIDE = {"maxDepth": 64, "maxDirectories": 4096, "maxEntries": 20_000}


@pytest.fixture(scope="module")
def server(module_serve, module_esq):
    for name in ("rw", "ro"):
        (module_esq.cwd / name).mkdir()
    server = module_serve("--mount-rw", "rw", "--mount-ro", "ro")
    server.sh("mkdir /dev/shm/many && cd /dev/shm/many && seq 10000 | xargs touch")
    return server


@pytest.fixture
def codex(server):
    server.sh(
        "rm -rf /t; mkdir -p /t/d/sub /t/.hidden; cd /t; printf hello > f; touch d/sub/g .hidden/h;"
        "ln -s f lf; ln -s d ld; ln -s none broken; mkfifo pipe"
    )
    with closing(Codex(server)) as client:
        yield client


def failed(name):
    return (-32603, name)


def read(codex, path, **params):
    return base64.b64decode(codex.call("fs/readFile", path=uri(path), **params)["dataBase64"])


def write(codex, path, data):
    assert codex.call("fs/writeFile", path=uri(path), dataBase64=encode(data)) == {}


def copy(source, destination, recursive=True):
    return {"sourcePath": uri(source), "destinationPath": uri(destination), "recursive": recursive}


def walk(codex, path="/t", **options):
    result = codex.call("fs/walk", path=uri(path), options={**WIDE, **options})
    names = [
        entry["path"].removeprefix(uri(path + "/")) + {"file": "", "directory": "/"}[entry["kind"]]
        for entry in result["entries"]
    ]
    return " ".join(names), result["truncated"]


def test_uris_that_are_refused(codex):
    bad = ["/t/f", "http:///t/f", "file://host/t/f", "file:/t/f", "file://", None, 5]
    tails = ["f?", "f#", "%", "%4", "%zz", "d%2Fsub", "d%2fsub", "a\\b", "a\n", "%0A", "%00", "%7F"]
    for path in bad + ["file:///t/" + tail for tail in [*tails, "a\0", "a" * 4094]]:
        assert codex.refusal("fs/readFile", path=path) == INVALID, path


def test_uris_that_pass(codex):
    for path in (
        "file://localhost/t/f",
        "file:///../t//none/%2e%2E/./%66",
        uri("/" * 4093 + "t/f"),
    ):
        assert codex.call("fs/canonicalize", path=path) == {"path": "file:///t/f"}
    write(codex, "/t/é +?#%\\-._~!*'()", b"")
    escaped = "file:///t/%C3%A9%20%2B%3F%23%25%5C-._~!*'()"
    assert codex.call("fs/canonicalize", path=escaped) == {"path": escaped}


def test_bad_parameters(codex):
    path = uri("/t/f")
    for method, params in [
        ("readFile", {"followSymlinks": 1}),
        ("readDirectory", {"followSymlinks": False}),
        ("writeFile", {}),
        ("writeFile", {"dataBase64": "YR=="}),
        ("createDirectory", {"recursive": "yes"}),
        ("remove", {"force": 0}),
        ("copy", copy("/t/f", "/t/g", None)),
        ("walk", {}),
        ("walk", {"options": {**WIDE, "maxDepth": -1}}),
        ("open", {"handleId": "x" * 33}),
        ("open", {"handleId": "a", "mode": "replace"}),
        ("readBlock", {"handleId": "a", "offset": 0, "len": 8 * MIB + 1}),
        ("readBlock", {"handleId": "a", "len": 1}),
        ("close", {}),
    ]:
        assert codex.refusal(f"fs/{method}", path=path, **params) == INVALID, method
    managed = {"permissions": {"type": "managed"}}
    assert codex.refusal("fs/remove", path=path, sandbox=managed) == (-32602, None)
    assert read(codex, "/t/f", sandbox={"permissions": {"type": "disabled"}}) == b"hello"


def test_reading_and_writing(server, codex):
    write(codex, "/t/new", b"\0\xff")
    write(codex, "/t/lf", b"")
    assert server.sh("stat -c %a:%s /t/new /t/f") == "644:2\n644:0\n"
    assert (read(codex, "/t/new"), read(codex, "/t/f")) == (b"\0\xff", b"")
    assert read(codex, "/proc/version").startswith(b"Linux")
    for method in ("fs/readFile", "fs/writeFile"):
        assert codex.refusal(method, path=uri("/t/no/such"), dataBase64="") == MISSING
        assert codex.refusal(method, path=uri("/t/f/x"), dataBase64="") == failed("ENOTDIR")
        for path in ("/t/d", "/t/pipe", "/dev/zero"):
            assert codex.refusal(method, path=uri(path), dataBase64="") == failed("EISDIR")


def test_a_file_may_take_8_mib(server, codex):
    data = random.Random(1).randbytes(8 * MIB)
    write(codex, "/t/big", data)
    refusal = codex.refusal("fs/writeFile", path=uri("/t/big"), dataBase64=encode(data + b"x"))
    assert refusal == failed("EFBIG")
    assert read(codex, "/t/big") == data
    server.sh("echo >> /t/big")
    for method in ("fs/readFile", "fs/open"):
        assert codex.refusal(method, path=uri("/t/big"), handleId="a") == failed("EFBIG")


def test_not_following_symlinks(server, codex):
    strict = {"followSymlinks": False, "dataBase64": ""}
    for method in ("readFile", "writeFile", "getMetadata", "createDirectory", "remove"):
        assert codex.refusal(f"fs/{method}", path=uri("/t/ld/sub/g"), **strict) == failed("ELOOP")
    for method, name in [("readFile", "lf"), ("writeFile", "lf"), ("writeFile", "broken")]:
        assert codex.refusal(f"fs/{method}", path=uri(f"/t/{name}"), **strict) == failed("ELOOP")
    assert codex.refusal("fs/createDirectory", path=uri("/t/ld"), **strict) == failed("ELOOP")
    assert read(codex, "/t/f", followSymlinks=False) == read(codex, "/t/lf") == b"hello"
    server.sh("test -e /t/d/sub/g && test ! -e /t/none")


def test_metadata_and_canonical_paths(server, codex):
    def kind(path, **params):
        metadata = codex.call("fs/getMetadata", path=uri(path), **params)
        return [key for key, value in metadata.items() if value is True]

    server.sh("touch -d @1700000000 /t/f")
    assert codex.call("fs/getMetadata", path=uri("/t/lf")) == {
        "isDirectory": False,
        "isFile": True,
        "isSymlink": False,
        "size": 5,
        "createdAtMs": 0,
        "modifiedAtMs": 1_700_000_000_000,
    }
    assert (kind("/"), kind("/t/pipe")) == (["isDirectory"], [])
    assert kind("/t/broken", followSymlinks=False) == ["isSymlink"]
    assert codex.call("fs/canonicalize", path=uri("/t/ld/sub")) == {"path": "file:///t/d/sub"}
    for method in ("fs/getMetadata", "fs/canonicalize"):
        assert codex.refusal(method, path=uri("/t/broken")) == MISSING


def test_times_have_milliseconds(server, codex):
    (server.esq.cwd / "rw/timed").touch()
    os.utime(server.esq.cwd / "rw/timed", ns=(0, 1_234_567_890))
    assert codex.call("fs/getMetadata", path=uri("/mnt/rw/timed"))["modifiedAtMs"] == 1234


def test_a_handle_keeps_the_content_that_it_opened(codex):
    requests = [
        codex.send("fs/open", path=uri("/t/f"), handleId="h"),
        codex.send("fs/writeFile", path=uri("/t/f"), dataBase64=""),
        codex.send("fs/readBlock", handleId="h", offset=1, len=3),
        codex.send("fs/readBlock", handleId="h", offset=1, len=4),
        codex.send("fs/readBlock", handleId="h", offset=2**53 - 1, len=8 * MIB),
    ]
    assert [codex.result(request) for request in requests] == [
        {"handleId": "h"},
        {},
        {"chunk": encode(b"ell"), "eof": False},
        {"chunk": encode(b"ello"), "eof": True},
        {"chunk": "", "eof": True},
    ]
    assert codex.refusal("fs/open", path=uri("/t/f"), handleId="h") == failed("EEXIST")
    assert codex.call("fs/close", handleId="h") == codex.call("fs/close", handleId="h") == {}
    assert codex.refusal("fs/readBlock", handleId="h", offset=0, len=1) == failed("EBADF")
    assert codex.refusal("fs/open", path=uri("/t/none"), handleId="h") == MISSING


def test_the_limits_on_handles(server, codex):
    server.sh("truncate -s 8M /t/big")
    for number in range(64):
        codex.call(
            "fs/open", path=uri("/t/big" if number < 4 else "/t/d/sub/g"), handleId=str(number)
        )
    assert codex.refusal("fs/open", path=uri("/t/d/sub/g"), handleId="a") == failed("EMFILE")
    codex.call("fs/close", handleId="63")
    assert codex.refusal("fs/open", path=uri("/t/f"), handleId="a") == failed("ENOMEM")
    codex.call("fs/close", handleId="0")
    codex.call("fs/open", path=uri("/t/f"), handleId="a" * 32)


def test_listing(server, codex):
    server.sh(r"""touch /t/"$(printf 'a\nb')" /t/"$(printf 'c\377')" """)
    entries = codex.call("fs/readDirectory", path=uri("/t"))["entries"]
    kinds = {entry["fileName"]: (entry["isDirectory"], entry["isFile"]) for entry in entries}
    assert kinds == {
        **dict.fromkeys([".hidden", "d"], (True, False)),
        **dict.fromkeys(["f", "a\nb", "c\ufffd"], (False, True)),
        **dict.fromkeys(["lf", "ld", "broken", "pipe"], (False, False)),
    }
    assert read(codex, b"/t/c\xff") == b""
    assert codex.refusal("fs/readDirectory", path=uri("/t/f")) == failed("ENOTDIR")
    assert codex.refusal("fs/readDirectory", path=uri("/t/none")) == MISSING


def test_creating_directories(server, codex):
    for path in ("/t/a/b/c", "/t/a/b/c", "/", "/t/ld", "/t/ld/x/y"):
        assert codex.call("fs/createDirectory", path=uri(path)) == {}
    codex.call("fs/createDirectory", path=uri("/t/e"), recursive=False)
    assert server.sh("stat -c %a /t/a /t/a/b/c /t/d/x/y /t/e") == "755\n" * 4
    assert codex.refusal("fs/createDirectory", path=uri("/t/a"), recursive=False) == failed(
        "EEXIST"
    )
    assert codex.refusal("fs/createDirectory", path=uri("/t/x/y"), recursive=False) == MISSING
    assert codex.refusal("fs/createDirectory", path=uri("/t/f")) == failed("EEXIST")
    assert codex.refusal("fs/createDirectory", path=uri("/t/f/x/y")) == failed("ENOTDIR")


def test_removing(server, codex):
    assert codex.refusal("fs/remove", path=uri("/t/..")) == (-32600, "EPERM")
    assert codex.refusal("fs/remove", path=uri("/t/none"), force=False) == MISSING
    assert codex.refusal("fs/remove", path=uri("/t/d"), recursive=False) == failed("ENOTEMPTY")
    server.sh("ln -s /t/d /t/.hidden/link; mkdir /t/empty")
    for name in ("ld", "broken", ".hidden", "none", "no/such"):
        assert codex.call("fs/remove", path=uri(f"/t/{name}")) == {}
    codex.call("fs/remove", path=uri("/t/empty"), recursive=False)
    assert server.sh("ls -A /t /t/d/sub").split() == "/t: d f lf pipe /t/d/sub: g".split()


def test_trees_go_64_deep(server, codex):
    server.sh("mkdir -p /t/deep" + "/a" * 65)
    assert walk(codex, "/t/deep", maxDepth=1000)[1]
    assert not walk(codex, "/t/deep/a", maxDepth=1000)[1]
    assert codex.refusal("fs/copy", **copy("/t/deep", "/t/x")) == failed("ELOOP")
    assert codex.refusal("fs/remove", path=uri("/t/deep")) == failed("ELOOP")
    codex.call("fs/copy", **copy("/t/deep/a", "/t/y"))
    codex.call("fs/remove", path=uri("/t/deep/a"))


def test_copying(server, codex):
    server.sh("chmod 751 /t/f; chmod 550 /t/d/sub; echo a longer text > /t/old")
    codex.call("fs/copy", **copy("/t/f", "/t/old", False))
    codex.call("fs/copy", **copy("/t/d", "/t/e"))
    codex.call("fs/copy", **copy("/t/ld/sub", "/t/e"))
    assert server.sh("stat -c %a /t/old /t/e/sub /t/e/sub/g /t/e/g") == "751\n550\n644\n644\n"
    assert read(codex, "/t/old") == b"hello"
    server.sh("ln /t/f /t/same")
    for source, destination, error in [
        ("f", "f", INVALID),
        ("f", "same", INVALID),
        ("d", "d/sub/in", INVALID),
        ("d", "ld/in", INVALID),
        ("lf", "x", failed("ENOTSUP")),
        ("pipe", "x", failed("ENOTSUP")),
        ("f", "broken", failed("ENOTSUP")),
        ("f", "d", failed("EISDIR")),
        ("none", "x", MISSING),
        ("f", "no/such", MISSING),
    ]:
        assert codex.refusal("fs/copy", **copy(f"/t/{source}", f"/t/{destination}")) == error
    assert codex.refusal("fs/copy", **copy("/t/d", "/t/x", False)) == failed("EISDIR")
    assert read(codex, "/t/f") == b"hello"


def test_a_copy_may_take_64_mib(server, codex):
    server.sh("mkdir /t/big; truncate -s 64M /t/big/a; echo > /t/big/b")
    assert codex.refusal("fs/copy", **copy("/t/big", "/dev/shm/big")) == failed("EFBIG")
    assert server.sh("stat -c %s /dev/shm/big/*; rm -r /dev/shm/big") == f"{64 * MIB}\n"


def test_walking(codex):
    everything = ".hidden/ d/ f .hidden/h d/sub/ d/sub/g"
    assert walk(codex) == walk(codex, maxDepth=2, maxDirectories=4, maxEntries=10)
    assert walk(codex) == (everything, False)
    assert walk(codex, pruneHiddenDirectories=True) == (".hidden/ d/ f d/sub/ d/sub/g", False)
    assert walk(codex, maxDepth=0) == walk(codex, maxDirectories=1) == (".hidden/ d/ f", True)
    assert walk(codex, maxEntries=9) == (everything.removesuffix(" d/sub/g"), True)
    assert walk(codex, maxEntries=0) == walk(codex, maxDirectories=0) == ("", True)
    assert codex.refusal("fs/walk", path=uri("/t/none"), options=WIDE) == MISSING
    assert codex.refusal("fs/walk", path=uri("/t/f"), options=WIDE) == failed("ENOTDIR")


def test_walking_through_symlinks_enters_each_directory_once(server, codex):
    server.sh("ln -s /t /t/d/up")
    names = ".hidden/ d/ f ld/ .hidden/h d/sub/ d/up/ d/sub/g"
    assert walk(codex, followDirectorySymlinks=True) == (names, False)
    options = {**WIDE, "followDirectorySymlinks": True}
    (error,) = codex.call("fs/walk", path=uri("/t"), options=options)["errors"]
    assert error["path"] == "file:///t/broken" and error["message"]


def test_a_walk_enters_4096_directories(server, codex):
    server.sh("mkdir /dev/shm/dirs; cd /dev/shm/dirs; seq 4095 | xargs mkdir")
    assert not walk(codex, "/dev/shm/dirs", maxDirectories=9999)[1]
    server.sh("mkdir /dev/shm/dirs/more")
    assert walk(codex, "/dev/shm/dirs", maxDirectories=9999)[1]


@pytest.mark.slow
def test_a_walk_stops_after_3_mib(server, codex):
    """A reply starts with 5 bytes, and each entry takes 6 more than its path."""
    top = "/dev/shm/long" + f"/{'d' * 200}" * 19
    count, room = 777, (3 << 20) - 5
    name_len, rest = divmod(room - count * (6 + len(top + "/")), count)
    # What is left over lengthens the first names by one each.
    names = [f"{n:04}".ljust(name_len + (n < rest), "n") for n in range(count)]
    server.sh(f"mkdir -p {top}")
    for at in range(0, count, 100):
        server.sh(f"cd {top}; xargs touch z", stdin=" ".join(names[at : at + 100]))
    listing, truncated = walk(codex, top)
    assert not truncated and listing.split() == [*names, "z"]
    server.sh(f"cd {top}; mv {names[-1]} {names[-1]}n")
    listing, truncated = walk(codex, top)
    assert truncated and len(listing.split()) == count
    server.sh("rm -r /dev/shm/long")


def test_ten_thousand_entries(server, codex):
    many = "/dev/shm/many"
    assert len(codex.call("fs/readDirectory", path=uri(many))["entries"]) == 10_000
    assert not walk(codex, many)[1]
    server.sh(f"touch {many}/more")
    names, truncated = walk(codex, many)
    assert (len(names.split()), truncated) == (10_000, True)
    assert codex.refusal("fs/readDirectory", path=uri(many)) == failed("EFBIG")
    assert codex.refusal("fs/copy", **copy(many, "/t/x")) == failed("EFBIG")
    codex.call("fs/remove", path=uri(many))
    server.sh(f"test ! -e {many}")


def test_a_burst_is_answered_in_full(codex):
    requests = [codex.send("fs/getMetadata", path=uri(f"/t/{n}/.git")) for n in range(600)]
    assert {codex.failure(request) for request in requests} == {MISSING}


def test_mounts_are_current_and_read_only_ones_stay_so(server, codex):
    host = server.esq.cwd
    for number in range(20):
        (host / "rw/note").write_text(str(number))
        assert read(codex, "/mnt/rw/note") == str(number).encode()
    write(codex, "/mnt/rw/note", b"from the guest")
    assert (host / "rw/note").read_text() == "from the guest"
    (host / "ro/kept").write_text("kept")
    for method, params in [
        ("writeFile", {"path": uri("/mnt/ro/kept"), "dataBase64": ""}),
        ("remove", {"path": uri("/mnt/ro/kept")}),
        ("createDirectory", {"path": uri("/mnt/ro/a/b")}),
        ("copy", copy("/t/f", "/mnt/ro/kept")),
    ]:
        assert codex.refusal(f"fs/{method}", **params) == failed("EROFS")
    assert [path.read_text() for path in (host / "ro").iterdir()] == ["kept"]


def test_file_calls_outlive_a_command_that_kills_everything(server, codex):
    read(codex, "/t/f")
    server.exec("kill -9 -1")
    # The first may still meet the old process.
    codex.reply(codex.send("fs/readFile", path=uri("/t/f")))
    assert read(codex, "/t/f") == b"hello"


def test_the_control_route_takes_plain_paths(server, codex):
    def call(method, **params):
        return server.control("POST", f"/esq/v1/fs/{method}", params)

    assert call("writeFile", path="/t/a b%", dataBase64="YQ==").json() == {}
    assert call("canonicalize", path="/t/ld/../a b%").json() == {"path": "/t/a b%"}
    assert call("readFile", path="/t/a b%").json() == {"dataBase64": "YQ=="}
    assert call("readFile", path="/t/none").status == 404
    assert call("readFile", path="relative").status == 400
    assert call("open", path="/t/f").status == 404
    assert call("walk", path="/t/d", options=WIDE, sandbox=None).status == 200
    assert "'hidden'" in call("walk", path="/t/d", options={**WIDE, "hidden": 0}).json()["error"]
    for more in ({"append": True}, {"sandbox": {"permissions": {"type": "managed"}}}):
        assert call("writeFile", path="/t/f", dataBase64="", **more).status == 400
    assert read(codex, "/t/f", metadata={}) == b"hello"


def test_a_connection_outlives_a_checkpoint_and_ends_with_a_revert(server, codex):
    write(codex, "/t/f", b"before")
    server.esq.run("checkpoint", "mark")
    write(codex, "/t/f", b"after")
    server.esq.run("revert", "mark")
    with pytest.raises(ConnectionClosed) as closed:
        codex.receive()
    assert closed.value.rcvd.code == 1001
    with closing(Codex(server)) as again:
        assert read(again, "/t/f") == b"before"
