"""Many clients at once, while the gateway is killed at random. ESQ_TEST_LONG=1 runs all 1,000."""

import fcntl
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from e2b import Sandbox, SandboxQuery

from gateway import Gateway
from ready import processes_of
from support import wait_until

CYCLES = 1000 if os.environ.get("ESQ_TEST_LONG") else 24
CLIENTS = 16


def processes_with_files_in(folder):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if any(str(fd.readlink()).startswith(str(folder)) for fd in process.glob("fd/*")):
                found.append(process.name)
        except OSError:
            continue
    return found


class Crasher(threading.Thread):
    def __init__(self, gateway):
        super().__init__()
        self.gateway = gateway
        self.done = threading.Event()
        self.up = threading.Event()
        self.up.set()
        self.kills = 0

    def run(self):
        pauses = random.Random(1)
        while not self.done.wait(pauses.uniform(1, 12)):
            self.up.clear()
            self.kills += 1
            self.gateway.kill()
            self.gateway.start()
            self.up.set()

    def retry(self, call):
        """A call may fail only if the gateway was killed meanwhile."""
        while True:
            assert self.up.wait(120)
            kills = self.kills
            try:
                return call()
            except AssertionError:
                raise
            except Exception:
                if self.kills == kills and self.up.is_set():
                    raise
                time.sleep(0.1)


def test_a_start_removes_what_a_killed_gateway_was_writing(esq):
    with closing(Gateway(esq, "unused")) as gateway:
        gateway.kill()
        for folder in (".", "sandboxes", "specs"):
            (gateway.folder / folder).mkdir(exist_ok=True)
            (gateway.folder / folder / ".tmp-1-2").write_text("{")
        gateway.start()
        assert list(gateway.folder.rglob(".tmp-*")) == []


def test_a_start_waits_for_the_lock_that_a_killed_gateways_child_still_has(esq):
    with closing(Gateway(esq, "unused")) as gateway:
        gateway.kill()
        with (gateway.folder / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            threading.Timer(1, lock.close).start()
            gateway.start()
        assert gateway.call("GET", "/v2/sandboxes") == (200, [])


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_cycles_leave_no_vm_file_or_wrong_byte(esq, debian):
    with closing(Gateway(esq, debian(esq), "--cpus", 1)) as gateway, gateway.in_use():
        crasher = Crasher(gateway)

        def cycle(number):
            text = random.Random(number).randbytes(8000).hex()
            metadata = {"cycle": str(number)}
            box = crasher.retry(
                lambda: Sandbox.create(
                    gateway.template, 3600, metadata, idempotency_key=f"cycle-{number}"
                )
            )
            script = f'printf %s {text}; printf %s "$HOSTNAME" >&2'
            result = crasher.retry(lambda: box.commands.run(script, timeout=0))
            assert (result.stdout, result.stderr) == (text, box.sandbox_id)
            crasher.retry(box.kill)
            query = SandboxQuery(metadata=metadata)
            assert crasher.retry(lambda: Sandbox.list(query).next_items()) == []

        gateway.create().kill()
        crasher.start()
        try:
            with ThreadPoolExecutor(CLIENTS) as clients:
                list(clients.map(cycle, range(CYCLES)))
        finally:
            crasher.done.set()
            crasher.join()
        print(f"{CYCLES} cycles, {crasher.kills} kills")
        assert crasher.kills
        sandboxes = esq.state / "esq/sandboxes"
        wait_until(lambda: not processes_with_files_in(sandboxes), "the last VM to end", 20)
        assert list(sandboxes.glob("*")) == list(gateway.folder.glob("sandboxes/*")) == []
        assert list(gateway.folder.glob("specs/*")) == list(esq.state.rglob(".tmp-*")) == []
        esq.run("gateway", "stop")
        wait_until(lambda: not processes_of(esq), "the ready VMs to end", 20)
        assert list(esq.state.glob("esq/ready/*")) == []
