"""Both sides edit a copy-on-write folder at once, and no line of the host's is ever lost.

Each edit adds a line that no other does. The guest removes only what it has just read.
"""

import itertools
import json
import os
import random
import threading
from hashlib import md5

import pytest

from reviewing import Workspace, tree, write_files

DIRS = ["a", "b", "c"]


class Editors:
    def __init__(self, box, seed):
        self.box, self.top = box, box.top
        self.rng = random.Random(seed)
        self.numbers = itertools.count()
        self.paths = [f"{folder}/{name}" for folder in DIRS for name in "xyz"] + ["top"]
        # What an agent remembers of each file, and may write back much later.
        self.memory = {}
        self.owed = set()
        self.busy = set()
        write_files(self.top, {path: self.host_line() for path in self.paths})

    def host_line(self):
        line = f"host{next(self.numbers)}"
        self.owed.add(line)
        return line + "\n"

    def new_path(self, rng):
        self.paths.append(f"{rng.choice(DIRS)}/new{next(self.numbers)}")
        return self.paths[-1]

    def edit_on_host(self, rng):
        path, aside = self.top / rng.choice(self.paths), self.top.parent / "aside"
        kind = rng.choice(["append"] * 4 + ["replace", "restore", "make", "move", "remove", "swap"])
        if kind == "swap":
            one, other = (self.top / name for name in rng.sample(DIRS, 2))
            if one.exists() and other.exists():
                one.rename(aside)
                other.rename(one)
                aside.rename(other)
        elif kind == "make":
            write_files(self.top, {self.new_path(rng): self.host_line()})
        elif not path.exists():
            pass
        elif kind == "append":
            with path.open("a") as file:
                file.write(self.host_line())
        elif kind == "move":
            path.rename(path.with_name(self.new_path(rng).split("/")[1]))
        elif kind == "remove":
            self.owed -= set(path.read_text().split())
            path.unlink()
        else:
            aside.write_text(path.read_text() + (self.host_line() if kind == "replace" else ""))
            aside.rename(path)

    def guest_edit(self):
        rng, line = self.rng, f"guest{next(self.numbers)}"
        path = rng.choice(self.paths)
        read = f"text=$(cat {path}) && echo read {path} $text"
        edits = [read] * 3 + [
            f"test -f {path} && echo {line} >>{path}",
            f"test -f {path} && mv {path} {self.new_path(rng)}",
            f"{read} && echo removed {path} $text && rm {path}",
            f"{read} && printf '%s\\n' $text {line} >{line} && mv {line} {path}",
            f"echo {line} >{self.new_path(rng)}",
            "ls -lR >/dev/null",
        ]
        if path in self.memory and path not in self.busy:
            edits += [f"printf '%s\\n' {self.memory[path]} {line} >{path}"] * 6
        if rng.random() < 0.05:
            edits = [f"mv {path.split('/')[0]} {line} && mkdir -p {' '.join(DIRS)}"]
        self.busy.add(path)
        return rng.choice(edits)

    def edit_on_both_sides(self, at_once):
        self.busy = set()
        script = "\n".join(self.guest_edit() for _ in range(self.rng.randrange(1, 12)))
        done, rng = threading.Event(), random.Random(self.rng.random())

        def keep_editing():
            for _ in range(rng.choice([0, 2, 8])):
                done.wait(rng.random() / 20)
                self.edit_on_host(rng)

        host = threading.Thread(target=keep_editing)
        host.start()
        if not at_once:
            done.set()
            host.join()
        said = self.box.run("exec", "--", "sh", "-c", script, check=False).stdout
        done.set()
        host.join()
        for path in self.busy:
            self.memory.pop(path, None)
        for verb, path, *lines in map(str.split, said.splitlines()):
            self.memory[path] = " ".join(lines)
            if verb == "removed":
                self.owed -= set(lines)
                del self.memory[path]

    def discard(self, reason):
        changes = json.loads(self.box.run("diff", "--json").stdout)["changes"]
        paths = [change["path"] for change in changes if change.get(reason)]
        if paths:
            self.box.run("discard", "--", *paths)
        return paths

    def apply(self):
        """Keeps the host's side of each conflict."""
        while self.box.run("apply", check=False).returncode:
            assert self.discard("conflict")
            # The guest's own file of that name is gone for good.
            self.memory = {path: text for path, text in self.memory.items() if "new" not in path}
        there = tree(self.top, True)
        lines = {line for _, text in there.values() for line in text.decode().split()}
        assert self.owed <= lines, f"lost {self.owed - lines}"
        return sum(line.startswith("guest") for line in lines)

    def compare_views(self):
        """This reads every file, so nothing that the guest remembers is stale afterwards."""
        there = tree(self.top, True)
        seen = self.box.sh("find . -type f | sort | xargs -r md5sum").splitlines()
        assert seen == [f"{md5(there[path][1]).hexdigest()}  ./{path}" for path in sorted(there)]
        self.memory.clear()


@pytest.mark.parametrize("seed", [1, *(pytest.param(n, marks=pytest.mark.slow) for n in (2, 3, 4))])
def test_no_edit_of_the_hosts_is_lost(esq, seed):
    """With the first seed the sides take turns and nothing crashes, so every run is the same."""
    races = seed > 1
    box = Workspace(esq, "box")
    editors = Editors(box, f"{os.environ.get('ESQ_TEST_SEED')} {seed}")
    esq.run("create", "box", "--image", "alpine", "--mount-cow", ".")
    rng, checkpoints, applied = editors.rng, [], 0
    events = ["stop", "revert", "revert", "checkpoint", "checkpoint"] + [""] * 13
    events = (events + ["kill", "force"]) * 4 if races else events
    for event in ["checkpoint", *rng.sample(events, len(events))]:
        editors.edit_on_both_sides(races)
        if event == "checkpoint":
            box.run("checkpoint", len(checkpoints))
            checkpoints.append(dict(editors.memory))
        elif event == "revert":
            tag = rng.randrange(len(checkpoints))
            box.run("revert", tag)
            editors.memory = dict(checkpoints[tag])
        elif event:
            box.kill() if event == "kill" else box.run("stop", *["--force"] * (event == "force"))
            editors.edit_on_host(rng)
            editors.discard("incomplete")
        if rng.random() < 0.4:
            applied = max(applied, editors.apply())
            if rng.random() < 0.3:
                editors.compare_views()
    assert max(applied, editors.apply()) > 0
    editors.compare_views()
