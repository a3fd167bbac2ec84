"""Everyday programs in a Debian guest, against the same root file system on the host."""

import importlib.util
import json
import shutil
import statistics
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from debian import Debian, debian_archive
from harness import MACHINE, Bench, Row, Samples
from serving import start_server

PROJECT = "/root/project"
PYTEST_MODULES = ("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments")
PACKAGES = 10
# Each leaves the project as it found it, and prints the same in the guest as on the host.
WORK = {
    "200 small processes": "for n in $(seq 200); do /bin/echo $n; done",
    "Python's start": "python3 -c 'print(2**100)'",
    "Python's imports": "python3 -c 'import argparse, asyncio, json, unittest, urllib.request'",
    "pytest, 100 tests": "PYTHONPATH=lib python3 -m pytest -q -p no:cacheprovider tests >/tmp/out"
    " && grep -o '100 passed' /tmp/out",
    "`npm --version`": "npm --version",
    f"`npm ci`, {PACKAGES} packages": "cd app && npm ci --silent --cache /tmp/npm"
    " && cat node_modules/*/*.js | cksum && rm -r node_modules /tmp/npm",
    "`gcc -O2`, one file": "gcc -O2 -o /tmp/sum sum.c && /tmp/sum",
    "git, a commit of 200 files": "cd packages && git init -q && git add . && git write-tree"
    " && git -c user.name=esq -c user.email=esq@localhost commit -qm Add && git status -s"
    " && rm -r .git",
}
RUNS = ("first run", "repeated")
TESTS = """import json, pytest

@pytest.mark.parametrize("count", range(100))
def test_round_trip(count):
    assert json.loads(json.dumps(list(range(count)))) == list(range(count))
"""
PREPARE = """python3 -m compileall -q lib tests
cd app && npm pack --silent ../packages/* && npm install --silent --package-lock-only ./*.tgz"""

Shell = Callable[[str], str]


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def c_program(count: int) -> str:
    functions = "".join(
        f"double f{n}(int n) {{ double s = 0; while (n--) s += n % {n + 2} / 7.0; return s; }}\n"
        for n in range(count)
    )
    total = " + ".join(f"f{n}(99 + argc)" for n in range(count))
    main = f'int main(int argc, char **argv) {{ printf("%a\\n", {total}); }}\n'
    return f"#include <stdio.h>\n#include <stdlib.h>\n{functions}{main}"


def make_project(top: Path) -> None:
    """The image has no pytest, so it gets the one that the benchmarks have."""
    write(top / "tests/test_json.py", TESTS)
    write(top / "sum.c", c_program(10))
    write(top / "app/package.json", "{}")
    write(top / "app/.npmrc", "offline=true\naudit=false\nfund=false\nupdate-notifier=false\n")
    for number in range(PACKAGES):
        package = top / f"packages/part{number}"
        write(package / "package.json", json.dumps({"name": package.name, "version": "1.0.0"}))
        for file in range(19):
            write(package / f"file{file}.js", f"exports.value = {number} * {file};\n" * 50)
    for name in PYTEST_MODULES:
        spec = importlib.util.find_spec(name)
        assert spec and spec.origin
        if spec.submodule_search_locations:
            stale = shutil.ignore_patterns("__pycache__")
            shutil.copytree(Path(spec.origin).parent, top / "lib" / name, ignore=stale)
        else:
            shutil.copy(spec.origin, top / "lib")


def on_host(root: Path, command: str) -> str:
    places = ["--bind", str(root), "/", "--dev", "/dev", "--proc", "/proc"]
    return subprocess.check_output(
        ["bwrap", "--unshare-net", *places, "/bin/bash", "-c", command],
        env={"PATH": "/usr/bin:/bin", "HOME": "/root", "LANG": "C.UTF-8"},
        stdin=subprocess.DEVNULL,
        text=True,
    )


def make_root(root: Path) -> Path:
    """Unpacks the guest's files for the host, and gives the project among them."""
    root.mkdir()
    unpack = ["tar", "-C", str(root), "--no-same-owner", "--exclude=./dev/*", "-xf"]
    subprocess.run([*unpack, debian_archive("tools")], check=True)
    make_project(project := root / PROJECT.lstrip("/"))
    on_host(root, f"set -e; cd {PROJECT}; {PREPARE}")
    return project


class Place:
    """The guest or the host, and the times that the work has taken there."""

    def __init__(self, outputs: dict[str, str]) -> None:
        self.outputs = outputs
        self.times = {(name, run): Samples() for name in WORK for run in RUNS}

    def time(self, sh: Shell, name: str) -> float:
        """By the shell's own clock, which leaves out the way to the guest or into the root."""
        timed = f"cd {PROJECT}; a=$EPOCHREALTIME; {WORK[name]} && echo $a $EPOCHREALTIME"
        output, _, clock = sh(timed).rstrip().rpartition("\n")
        assert self.outputs.setdefault(name, output) == output, name
        start, end = map(float, clock.split())
        return end - start

    def work(self, sh: Shell) -> float:
        for (name, _), samples in self.times.items():
            samples.values.append(self.time(sh, name))
        return statistics.geometric_mean(samples.values[-1] for samples in self.times.values())


def rows(bench: Bench) -> Iterator[Row]:
    image = Debian("tools", "debian")(bench.esq)
    project = make_root(root := bench.scratch / "root")
    outputs: dict[str, str] = {}
    guest, host = Place(outputs), Place(outputs)

    def in_new_guest() -> float:
        server = start_server(bench.esq, *MACHINE, image=image)
        bench.esq.run("cp", project, f":{PROJECT}")
        mean = guest.work(server.sh)
        server.stop()
        return mean

    means = bench.interleave(3, in_new_guest, peers=[lambda: host.work(partial(on_host, root))])
    for (name, run), samples in guest.times.items():
        yield Row(f"{name}, {run}", "s", samples, host.times[name, run], "host")
    yield Row("Geometric mean", "s", means[0], means[1], "host")
