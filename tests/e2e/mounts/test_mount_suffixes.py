""":ro and :rw after a mount."""

import json

import pytest

from images import refusal
from sandboxes import Box
from serving import start_server

WRITE_TO_EACH = "for d in {}; do cat $d/file; touch $d/new 2>/dev/null && echo +; done; true"


def make_folders(esq, *names):
    for name in names:
        (esq.cwd / name).mkdir()
        (esq.cwd / name / "file").write_text(f"{name}\n")


def written(esq):
    return sorted(path.parent.name for path in esq.cwd.glob("*/new"))


def test_every_way_to_mount_takes_a_suffix(esq):
    make_folders(esq, *"abcdefghij")
    (esq.cwd / ".esq.toml").write_text('mount_rw = ["f:/srv/f:ro"]\n')
    flags = ("-v", "a:/srv/a:ro", "--mount", "b:/srv/b:rw", "--mount-cow", "c:/srv/c:ro")
    server = start_server(esq, "e:ro", *flags, "--mount-ro", "d:/srv/d:ro", "--trust-config")
    esq.run("mount", "g:/srv/g:ro")
    esq.run("mount", "h:ro")
    esq.run("mount", "i:/srv/i:rw")
    body = {"hostPath": str(esq.cwd / "j"), "guestPath": "/srv/j:ro", "mode": "rw"}
    assert server.control("POST", "/esq/v1/mount", body).status == 200

    seen = server.sh(WRITE_TO_EACH.format("/srv/* /mnt/*"))
    assert seen.split() == list("ab+cdfgi+jeh")
    assert written(esq) == ["b", "i"]

    for words in (["-r", "a:rw"], ["a:/x:z"], ["a:/x:ro:rw"]):
        assert esq.run("mount", *words, check=False).returncode, words
    for guest in ("/x:rw", "/x:z"):
        fields = {**body, "guestPath": guest, "mode": "ro"}
        assert server.control("POST", "/esq/v1/mount", fields).status == 400
    assert len(server.health()["mounts"]) == 10


@pytest.mark.parametrize("options", [[], ["--writable-mounts"], ["--project-path", "project"]])
def test_sbxs_mount_takes_a_suffix(esq, options):
    make_folders(esq, "project", "a", "b", "c")
    mounts = ("--mount", "a:/srv/a:ro", "--mount", "b:ro", "--mount", "c:/srv/c:rw")
    box = Box.create(esq, "box", *options, *mounts, "--no-write-config")
    assert box.sh(WRITE_TO_EACH.format(f"/srv/* {esq.cwd}/b")).split() == list("ac+b")
    assert written(esq) == (["c"] if options else [])


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--mount=a:/app:z", "':z' is not a suffix"),
        ("--mount-rw=a:/app:ro,z", "':ro,z' is not a suffix"),
        ("--mount-rw=a:/app:RO", "':RO' is not a suffix"),
        ("--mount-cow=a:/app:ro/", "':ro/' is not a suffix"),
        ("--mount-rw=a:cached", "':cached' is not a suffix"),
        ("--mount-ro=a:/app:rw", "both read-only and with :rw"),
        ("--mount-ro=a:rw", "both read-only and with :rw"),
    ],
)
def test_any_other_suffix_is_refused(esq, option, message):
    make_folders(esq, "a")
    assert message in refusal(esq, "exec", "--image", "alpine", option, "--", "true", status=125)
    assert message in refusal(esq, "create", "box", "--image", "alpine", option)


def test_a_sandbox_that_stored_a_suffix_as_part_of_a_path_starts(esq):
    make_folders(esq, "a", "b", "c", "d", "e", "e/inner", "f")
    box = Box.create(esq, "box", "--mount-ro", "f:/srv/f")
    box.do("stop")
    path = box.home / "sandbox.json"
    record = {"version": 1, "createdAt": 1, "directory": str(esq.cwd), "pins": {}}
    record["options"] = [
        "--mount-ro=f:/srv/f",
        "--mount-rw=a:/srv/a:ro",
        "--mount-rw=b:/srv/b:ro,z",
        "--mount-ro=c:/srv/c:rw",
        "--mount-cow=d:/srv/d:ro",
        "--mount-rw=e/inner:/opt/inner:ro",
        "--mount-rw=e:/srv/e:z",
    ]
    path.write_text(json.dumps(record))
    assert "going on without it" in box.do("start").stderr
    assert box.sh("ls /srv").split() == ["a", "b:ro,z", "c:rw", "d:ro", "e:z", "f"]
    assert box.sh(WRITE_TO_EACH.format("/srv/*")).split() == list("abcd+e+f")
    assert written(esq) == ["e"]
