"""The VMs that the gateway keeps ready."""

import time
from contextlib import closing

import pytest
from e2b import Sandbox, Template

from gateway import Gateway
from ready import FACTS, await_ready, check_facts, processes_of, ready_for
from sandboxes import Box, children, is_running, qemus_of
from support import wait_until
from templates import build, gateway_over

FETCH = "curl -so /dev/null -w '%{http_code}' http://example.org"


def qemus_under(gateway):
    return {qemu for owner in children(gateway.pid) for qemu in qemus_of(owner)}


def test_a_ready_sandbox_is_like_a_fresh_one_and_none_outlives_the_gateway(esq, debian):
    with closing(Gateway(esq, debian(esq), "--allow", "example.org")) as gateway, gateway.in_use():
        lines, sandboxes, times = [], [], []
        for options in ({}, {"allow_internet_access": False}, {"envs": {"GIVEN": "yes"}}):
            waiting, before = qemus_under(gateway), int(time.time())
            sandboxes.append(sandbox := gateway.create(**options))
            lines.append(sandbox.commands.run(FACTS).stdout)
            times.append(range(before - 1, int(time.time()) + 2))
            sandbox.commands.run("touch /tmp/mark")
            [qemu] = qemus_of(Box(esq, sandbox.sandbox_id).pid)
            assert (qemu in waiting) == bool(options)
            await_ready(esq, "the template debian", 2)
        check_facts(lines, [each.sandbox_id for each in sandboxes], times)
        assert sandboxes[1].commands.run(FETCH).stdout == "403"
        assert sandboxes[2].commands.run("echo $GIVEN").stdout == "yes\n"
        assert len(Sandbox.list().next_items()) == 3

        # It is confined to its own folder, whose name has changed since.
        sandboxes[2].pause()
        assert sandboxes[2].connect().commands.run("ls /tmp").stdout == "mark\n"
        box = Box(esq, sandboxes[1].sandbox_id)
        box.do("checkpoint", "one")
        box.do("revert", "one")

        for sandbox in sandboxes[:2]:
            sandbox.kill()
        qemus = qemus_under(gateway) - {*qemus_of(Box(esq, sandboxes[2].sandbox_id).pid)}
        assert len(qemus) == 2
        gateway.kill()
        wait_until(lambda: not any(map(is_running, qemus)), "the ready VMs to end")
        wait_until(lambda: ready_for(esq) == [], "their owners to end")
        esq.run("rm", "--force", sandboxes[2].sandbox_id)
        wait_until(lambda: not processes_of(esq), "all to end")


@pytest.mark.slow
def test_ready_vms_of_a_snapshot_go_with_it(esq, debian):
    with closing(Gateway(esq, debian(esq), "--ready", 1)) as gateway, gateway.in_use():
        parent = gateway.create()
        parent.commands.run("echo in-memory >/dev/shm/mark; sleep 1000", background=True)
        wait_until(lambda: parent.files.exists("/dev/shm/mark"), "the mark")
        snapshot = parent.create_snapshot().snapshot_id
        for _ in range(2):
            with Sandbox.create(snapshot) as child:
                assert child.files.read("/dev/shm/mark") == "in-memory\n"
                assert len(child.commands.list()) == 1
            await_ready(esq, "the template", 2)
        assert Sandbox.delete_snapshot(snapshot)
        wait_until(lambda: ready_for(esq) == ["the template debian"], "its VM to go")
        esq.run("gateway", "stop")
        assert not list(esq.state.glob("esq/ready/*"))

        gateway.start("--ready", 0)
        sandbox = gateway.create()
        route = f"/esq/v1/sandboxes/{sandbox.sandbox_id}"
        assert gateway.call("POST", f"{route}/checkpoints", {"tag": "one"})[0] < 300
        assert gateway.call("POST", f"{route}/revert", {"tag": "one"})[0] < 300
        sandbox.commands.run("sleep 2")
        assert ready_for(esq) == []


@pytest.mark.slow
def test_a_rehearsal_starts_a_real_program_and_no_wrapper(esq):
    # As a copy of the shell, `node -e 0` runs the script /0.
    script = (
        "cp /bin/dash /opt/node; echo touch /tmp/real >/0;"
        " printf '#!/bin/sh\\ntouch /tmp/wrapper' >/opt/python3; chmod +x /opt/python3"
    )
    steps = Template().from_template("base").run_cmd(script, user="root")
    with gateway_over(esq, "sdk", "--ready", 1):
        build(steps.set_envs({"PATH": "/opt:/usr/bin:/bin"}), "wrapped")
        marks = []
        for _ in range(3):
            with Sandbox.create("wrapped") as sandbox:
                marks.append(sandbox.commands.run("ls /tmp; : python node").stdout)
            await_ready(esq, "the template", 1)
        assert (marks[0], marks[2]) == ("", "real\n")
