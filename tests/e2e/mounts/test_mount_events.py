"""What an inotify watch in the guest hears, in each kind of mount."""

import subprocess

import pytest

from reviewing import write_files
from sandboxes import Box
from support import wait_until

# Each line has an event, its name, and what that file holds by then. New directories are watched.
WATCHER = """
import ctypes, os, struct, sys
NAMES = {2: "modify", 8: "close", 64: "from", 128: "to", 256: "create", 512: "delete"}
libc = ctypes.CDLL(None)
events = libc.inotify_init()
watch = lambda path: libc.inotify_add_watch(events, path.encode(), sum(NAMES))
paths = {watch(path): path for path in sys.argv[1:]}
print("watching")
while data := os.read(events, 65536):
    while data:
        number, mask, _, size = struct.unpack("iIII", data[:16])
        name, data = data[16 : 16 + size].rstrip(b"\\0").decode(), data[16 + size :]
        path, kind = os.path.normpath(f"{paths[number]}/{name}"), NAMES.get(mask & 0xFFF)
        if mask >> 30 and kind == "create":
            paths[watch(path)] = path
        try:
            text = open(path).read() if kind == "close" else ""
        except OSError:
            text = ""
        print(f"{kind} {path}{'/' * (mask >> 30)} {text}".strip())
"""


@pytest.fixture(scope="module")
def box(module_esq, debian):
    options = ["--hide", ".env", "--image", debian(module_esq)]
    for mode in ("rw", "ro", "cow"):
        (module_esq.cwd / mode).mkdir()
        options += [f"--mount-{mode}", mode]
    yield Box.create(module_esq, "box", *options)
    module_esq.run("rm", "--force", "--discard", "box")


class Watcher:
    def __init__(self, box, folder, *paths):
        words = ("exec", "box", "-C", f"/mnt/{folder}", "--", "python3", "-Suc", WATCHER, *paths)
        self.process = box.esq.start(*words, stdin=subprocess.DEVNULL)
        self.heard = []
        self.hears("watching")

    def hears(self, *lines):
        """In that order, with any others between them."""
        for line in lines:
            for heard in self.process.stdout:
                self.heard.append(heard.strip())
                if heard.strip() == line:
                    break
            else:
                pytest.fail(f"no {line} in {self.heard}")


@pytest.mark.parametrize("mode", ["rw", "ro", "cow"])
def test_a_watcher_hears_what_the_host_does(box, mode):
    top = box.esq.cwd / mode / "host"
    write_files(top, {"edited": "old", "gone": "", "unseen/file": "", "alone/file": ""})
    box.sh(f"cat /mnt/{mode}/host/edited")
    watcher = Watcher(box, f"{mode}/host", ".", "alone/file")
    (top / ".env").write_text("secret")
    (top / ".env").unlink()
    (top / "edited").write_text("new")
    watcher.hears("modify edited", "close edited new")
    (top / "added").write_text("too")
    watcher.hears("create added", "close added too")
    (top / "gone").unlink()
    watcher.hears("delete gone")
    (top / "added").rename(top / "edited")
    watcher.hears("delete added", "close edited too")
    (top / "dir").mkdir()
    watcher.hears("create dir/")
    (top / "dir/inner").touch()
    watcher.hears("create dir/inner")
    (top / "unseen/file").unlink()
    (top / "unseen").rmdir()
    watcher.hears("delete unseen/")
    (top / "alone/file").write_text("itself")
    watcher.hears("close alone/file itself")
    watcher.process.terminate()
    assert not any(".env" in line for line in watcher.heard)
    assert box.sh(f"cd /mnt/{mode}/host; find . | sort | xargs; cat edited") == (
        ". ./alone ./alone/file ./dir ./dir/inner ./edited\ntoo"
    )
    assert box.report("diff")["changes"] == []


def test_a_time_that_the_guest_sets_does_not_come_back_as_a_change_of_the_host(box):
    top = box.esq.cwd / "rw/times"
    top.mkdir()
    box.sh("cd /mnt/rw/times; mkdir dir; ln -s dir link")
    watcher = Watcher(box, "rw/times", ".")
    box.sh("cd /mnt/rw/times; touch -hm -d @1000 dir link")
    (top / "end").touch()
    watcher.hears("create end")
    assert [watcher.heard.count(f"modify {name}") for name in ("dir/", "link")] == [1, 1]
    subprocess.run(["touch", "-hm", "-d", "@2000", "dir", "link"], cwd=top, check=True)
    watcher.hears("modify dir/", "modify link")
    watcher.process.terminate()
    assert box.sh("cd /mnt/rw/times; stat -c %Y dir link").split() == ["2000", "2000"]


def test_in_a_copy_it_hears_the_guest_too_and_outlasts_an_apply(box):
    top = box.esq.cwd / "cow/both"
    write_files(top, {"old": ""})
    watcher = Watcher(box, "cow/both", ".")
    script = "cd /mnt/cow/both; echo guest >new; mv old moved; mkdir dir; rm moved"
    box.sh(script)
    watcher.hears("create new", "close new guest", "from old", "to moved", "delete moved")
    watcher.process.terminate()

    watcher = Watcher(box, "cow/both", "dir")
    box.do("apply")
    usable = ("--", "touch", "/mnt/cow/both/dir/ours")
    wait_until(lambda: not box.do("exec", *usable, check=False).returncode, "the directory")
    (top / "dir/theirs").write_text("host")
    watcher.hears("close dir/theirs host")
    watcher.process.terminate()
    box.do("discard", "--no-keep")
