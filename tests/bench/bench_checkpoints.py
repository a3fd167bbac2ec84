"""Checkpoints and saves, reverts and forks with no VM ready, and giving back what was freed."""

import io
import itertools
import json
import os
import subprocess
import tarfile
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from debian import Debian
from harness import MACHINE, MIB, Bench, Row, Samples, memory_mib, process_tree, seconds
from peer import Quicksand
from sandboxes import Box, qemus_of
from support import wait_until

MARKER = "/run/marker"
# Repeating one random MiB is quick, and neither tool looks for pages that are alike.
FILL = (
    "mkdir -p /fill && mount -t tmpfs -o size=600m none /fill && "
    "dd if=/dev/urandom of=/run/part bs=1M count=1 && "
    "cat $(yes /run/part | head -n 500) >/fill/data"
)
TICK = "while :; do echo; read -t 0.01 _ || true; done"
NUMBERS = itertools.count()


class Subject:
    """One VM of either tool, through the calls that both have."""

    def __init__(
        self,
        sh: Callable[[str], str],
        checkpoint: Callable[[str], object],
        revert: Callable[[str], object],
    ) -> None:
        self.sh, self._checkpoint, self._revert = sh, checkpoint, revert
        self.last = ""

    def checkpoint(self) -> float:
        """After a small change, which is not timed."""
        self.last = f"c{next(NUMBERS)}"
        self.sh(f"echo {self.last} >{MARKER}; echo {self.last} >/root/file")
        return seconds(lambda: self._checkpoint(self.last))

    def revert(self, tag: str = "") -> float:
        def revert_and_run() -> None:
            self._revert(tag or self.last)
            assert self.sh(f"cat {MARKER}").strip() == (tag or self.last), "it did not revert"

        self.sh(f"echo changed >{MARKER}")
        return seconds(revert_and_run)


def new_box(bench: Bench, keeps_ready: bool = False) -> tuple[Box, Subject]:
    # An earlier build, with which this one may be compared, has no ready VMs.
    has_option = "--keep-ready" in bench.esq.run("create", "--help").stdout
    options = ("--keep-ready", "never") if has_option and not keeps_ready else ()
    box = Box.create(bench.esq, f"box{next(NUMBERS)}", *MACHINE, *options)
    subject = Subject(
        box.sh, lambda tag: box.do("checkpoint", tag), lambda tag: box.do("revert", tag)
    )
    return box, subject


def write_and_sync(path: Path, mib: int) -> float:
    def write() -> None:
        with open(path, "wb", buffering=0) as file:
            for _ in range(mib):
                file.write(block)
            os.fsync(file.fileno())

    block = os.urandom(MIB)
    took = seconds(write)
    path.unlink()
    return took


def longest_silence(box: Box, work: Callable[[], object]) -> float:
    """Of a guest program that writes a line every 10 ms, while the work is done."""
    ticker = box.esq.start("exec", box.name, "--", "sh", "-c", TICK, stdin=subprocess.PIPE)
    assert (lines := ticker.stdout)
    times: list[float] = []
    reader = threading.Thread(target=lambda: times.extend(time.perf_counter() for _ in lines))
    reader.start()
    wait_until(lambda: len(times) > 10, "the first lines")
    del times[:-1]
    work()
    seen = len(times)
    wait_until(lambda: len(times) > seen, "a further line")
    ticker.kill()
    reader.join()
    return max(later - earlier for earlier, later in itertools.pairwise(times))


def with_memory_in_use(bench: Bench, vm: Quicksand) -> Iterator[Row]:
    peer = Subject(vm.execute, vm.checkpoint, vm.revert)
    box, ours = new_box(bench)
    ours.checkpoint()
    if bench.with_peers:
        peer.checkpoint()
    mine, theirs = bench.interleave(7, ours.revert, peers=[peer.revert])
    idle = Row("Revert with no VM ready, then one command", "s", mine, theirs, times_better=1)

    pauses = Samples()

    def first_of_a_new_vm() -> float:
        nonlocal box, ours
        box.do("rm", "--force")
        box, ours = new_box(bench)
        box.sh(FILL)
        took: list[float] = []
        pauses.values.append(longest_silence(box, lambda: took.append(ours.checkpoint())))
        return took[0]

    # Each of Quicksand's checkpoints writes all memory, so any of them is as good as a first.
    vm.execute(FILL)
    plain_file = partial(write_and_sync, bench.scratch / "plain", 500)
    mine, theirs, disk = bench.interleave(3, first_of_a_new_vm, peers=[peer.checkpoint, plain_file])
    yield Row("First checkpoint, 500 MiB in use", "s", mine, theirs, times_better=2)
    yield Row("First checkpoint, 500 MiB in use", "s", mine, disk, "500 MiB written and synced")
    yield Row("The guest's pause in it", "s", pauses, mine, "all of it", times_better=3)
    mine, theirs = bench.interleave(5, ours.checkpoint, peers=[peer.checkpoint])
    yield Row("The next, after a small change", "s", mine, theirs, times_better=30)
    sizes = [row["bytes"] / MIB for row in box.report("checkpoint", "--list")["checkpoints"]]
    yield Row("What that one stores", "MiB", Samples(sizes[1:]), under=20)
    mine, theirs = bench.interleave(5, ours.revert, peers=[peer.revert])
    yield idle
    yield Row("The same with 500 MiB in use", "s", mine, theirs, times_better=1.5)
    box.do("rm", "--force")


def write_packages(folder: Path) -> None:
    """Five npm packages of 20 modules each."""
    folder.mkdir()
    for number in range(5):
        manifest = json.dumps({"name": f"package{number}", "version": "1.0.0"})
        modules = {f"{name}.js": f"exports.a = '{os.urandom(2048).hex()}'" for name in range(20)}
        with tarfile.open(folder / f"{number}.tgz", "w:gz") as package:
            for name, text in {"package.json": manifest, **modules}.items():
                member = tarfile.TarInfo(f"package/{name}")
                member.size = len(text)
                package.addfile(member, io.BytesIO(text.encode()))


def after_npm_install(bench: Bench) -> Row:
    write_packages(bench.scratch / "packages")
    image = Debian("tools", "debian")(bench.esq)

    def stored_mib() -> float:
        box = Box.create(bench.esq, "npm", "--image", image, *MACHINE)
        bench.esq.run("cp", bench.scratch / "packages", "npm:/root/packages")
        box.sh("npm install --offline --no-audit /root/packages/*; test -d node_modules/package4")
        stored = float(box.report("checkpoint", "installed")["bytes"])
        box.do("rm", "--force")
        return stored / MIB

    (sizes,) = bench.interleave(1, stored_mib)
    return Row("What a checkpoint stores after a small `npm install`", "MiB", sizes, under=117)


def giving_back(bench: Bench) -> Iterator[Row]:
    box, _ = new_box(bench)
    (qemu,) = qemus_of(box.pid)
    gauges = {"memory": lambda: memory_mib(qemu, "RssAnon"), "disk": box.mib_on_disk}
    box.sh(f"{FILL} && dd if=/fill/data of=/root/data bs=1M count=200 && sync")
    full = {name: read() for name, read in gauges.items()}
    box.sh("rm /fill/data /root/data")
    began = time.perf_counter()
    for name, freed in (("memory", 700), ("disk", 200)):
        while gauges[name]() > full[name] - 0.9 * freed and time.perf_counter() - began < 70:
            time.sleep(0.1)
        took = Samples([time.perf_counter() - began])
        yield Row(f"Until the host has 90% of {freed} MiB of freed {name}", "s", took, under=60)
    box.do("rm", "--force")


def save_and_start(bench: Bench, vm: Quicksand) -> Row:
    box, _ = new_box(bench)

    def esq(name: str) -> str:
        box.do("save", name)
        words = ("exec", "--image", name, *MACHINE, "--", "cat", "/root/file")
        return str(bench.esq.run(*words).stdout)

    def timed_esq() -> float:
        name = f"save{next(NUMBERS)}"
        box.sh(f"echo {name} >/root/file")
        outputs: list[str] = []
        took = seconds(lambda: outputs.append(esq(name)))
        assert outputs == [f"{name}\n"]
        return took

    def timed_quicksand() -> float:
        name = f"save{next(NUMBERS)}"
        vm.execute(f"echo {name} >/root/file")
        saves: list[Path] = []
        outputs: list[str] = []
        took = seconds(lambda: saves.append(vm.save(name)))
        with Quicksand(bench, saves[0]) as loaded:
            took += seconds(loaded.start)
            took += seconds(lambda: outputs.append(loaded.execute("cat /root/file")))
        assert outputs == [f"{name}\n"]
        return took

    mine, theirs = bench.interleave(3, timed_esq, peers=[timed_quicksand])
    box.do("rm", "--force")
    return Row("Save, then start from it and run one command", "s", mine, theirs, times_better=3)


def forks(bench: Bench) -> Iterator[Row]:
    box, subject = new_box(bench)
    subject.checkpoint()
    twins: list[Box] = []

    def fork_and_run() -> None:
        twins.append(Box(bench.esq, f"twin{len(twins)}"))
        box.do("fork", twins[-1].name, "--from", subject.last)
        assert twins[-1].sh(f"cat {MARKER}").strip() == subject.last

    def start_and_run() -> None:
        words = ("exec", "--image", "alpine", *MACHINE, "--", "sh", "-ec", "cat /etc/hosts")
        bench.esq.run(*words)

    ours, warm = bench.interleave(
        20, lambda: seconds(fork_and_run), peers=[lambda: seconds(start_and_run)]
    )
    measure = "A fork with no VM ready, then one command"
    yield Row(measure, "s", ours, warm, "warm start", times_worse=2)
    private = [sum(memory_mib(pid, "RssAnon") for pid in process_tree(twin.pid)) for twin in twins]
    yield Row(
        "Private memory of the largest of 20 idle forks", "MiB", Samples([max(private)]), under=64
    )
    bench.esq.run("rm", "--force", box.name, *(twin.name for twin in twins))


def long_history(bench: Bench) -> Iterator[Row]:
    _, old = new_box(bench)
    for _ in range(5 if bench.quick else 199):
        old.checkpoint()
    young: list[tuple[Box, Subject]] = []

    def first_checkpoint() -> float:
        young.append(new_box(bench))
        return young[-1][1].checkpoint()

    late, first = bench.interleave(9, old.checkpoint, first_checkpoint)
    yield Row("The 200th checkpoint", "s", late, first, "the first", times_worse=2)
    late, first = bench.interleave(9, old.revert, young[-1][1].revert)
    yield Row("A revert to it, then one command", "s", late, first, "the first", times_worse=2)


def rows(bench: Bench) -> Iterator[Row]:
    with Quicksand(bench) as vm:
        vm.start(tries=3)
        # Before any checkpoint, since Quicksand does not save a VM that has one.
        saving = save_and_start(bench, vm)
        yield from with_memory_in_use(bench, vm)
    yield saving
    yield from forks(bench)
    yield from long_history(bench)
    yield after_npm_install(bench)
    if bench.with_peers:
        yield from giving_back(bench)
