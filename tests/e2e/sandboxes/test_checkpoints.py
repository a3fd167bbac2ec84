"""Checkpoints, reverts and forks."""

import json
import os
import random
import re
import subprocess
from collections import Counter

import pytest

from counting import count, start_counter
from images import refusal, use_own_cache
from sandboxes import Box, kill_and_wait, qemu_wrapper
from serving import read_reply
from support import wait_until


def test_a_process_in_a_mount_goes_on_after_a_revert_and_in_a_fork(esq):
    (esq.cwd / "marker").write_text("old")
    box = Box.create(esq, "box", "--mount-rw", f"project={esq.cwd}")
    start_counter(box)
    assert [count(box), count(box)] == [["1", "old"], ["2", "old"]]
    box.do("checkpoint", "two")
    assert count(box) == ["3", "old"]
    (esq.cwd / "marker").write_text("new")

    for _ in range(2):
        assert f"files in {esq.cwd} are the host's" in box.do("revert", "two").stderr
        assert count(box) == ["3", "new"]

    assert str(esq.cwd) in box.do("fork", "now").stderr
    box.do("fork", "then", "--from", "two")
    assert box.tags() == ["two"]
    box.do("rm", "--force")
    assert [count(Box(esq, "now")), count(Box(esq, "then"))] == [["4", "new"], ["3", "new"]]
    lines = ["box 1", "box 2", "box 3", "box 3", "box 3", "now 4", "then 3"]
    assert (esq.cwd / "counts").read_text().splitlines() == lines


def test_commands_run_through_a_checkpoint_and_end_at_a_revert(esq):
    box = Box.create(esq, "box", "--mount-rw", f"project={esq.cwd}")
    data = random.Random(2).randbytes(1 << 20)
    (esq.cwd / "data").write_bytes(data)
    script = "until [ -e /run/stop ]; do cp data copy; cat copy; done"
    with (esq.home / "out").open("wb") as out:
        busy = esq.start("exec", "box", "--", "sh", "-c", script, stdout=out)
    wait_until(lambda: (esq.home / "out").stat().st_size, "output")
    for tag in "abc":
        box.do("checkpoint", tag)
    box.sh("touch /run/stop")
    assert busy.wait() == 0
    output = (esq.home / "out").read_bytes()
    assert output == data * (len(output) >> 20)

    waiting = esq.start(
        "exec", "box", "--", "sh", "-c", "echo ready; read -r _", stdin=subprocess.PIPE
    )
    assert waiting.stdout.readline() == "ready\n"
    assert "no checkpoint 'd'" in refusal(esq, "revert", "box", "d")
    assert waiting.poll() is None
    box.do("revert", "b")
    assert waiting.wait(120) == 125
    assert "reverted to the checkpoint 'b'" in waiting.stderr.read()

    # The loop that was running then has no client now.
    wait_until(lambda: "/run/stop" not in box.do("exec", "--", "ps").stdout, "the loop's end")
    assert box.do("exec", "--", "cat", "data", text=False).stdout == data


@pytest.mark.slow
def test_the_tree_and_deleting_from_it(esq):
    def parents():
        listing = box.report("checkpoint", "--list")
        return {row["tag"]: row["parent"] for row in listing["checkpoints"]}, listing["current"]

    box = Box.create(esq, "box")
    box.do("checkpoint", "root")
    box.do("checkpoint", "middle")
    box.sh("dd if=/dev/urandom of=/root/big bs=1M count=40")
    assert box.report("checkpoint", "big")["bytes"] > 80 << 20
    box.sh("echo small >/root/small")
    assert box.report("checkpoint", "small")["bytes"] < 20 << 20
    box.do("revert", "middle")
    box.do("checkpoint", "other")
    tree = {"root": None, "middle": "root", "big": "middle", "small": "big", "other": "middle"}
    assert parents() == (tree, "other")
    drawn = re.findall(r"(?m)^ *[a-z]+(?: \*)?", box.do("checkpoint", "--list").stdout)
    assert drawn == ["root", "middle", "  big", "  small", "other *"]
    assert "already" in refusal(esq, "checkpoint", "box", "big")
    for command in ("fork", "save"):
        assert "missing after" in refusal(esq, command, "box", status=2)

    box.do("checkpoint", "--delete", "big", "--delete", "middle", "--delete", "other")
    assert parents() == ({"root": None, "small": "root"}, "root")
    box.sh("echo kept >/run/file")
    box.do("checkpoint", "after")
    box.do("revert", "small")
    assert box.sh("cat /root/small; wc -c </root/big") == f"small\n{40 << 20}\n"
    box.do("revert", "after")
    assert box.sh("cat /run/file; ls /root") == "kept\n"

    box.do("stop")
    before = box.mib_on_disk()
    box.do("checkpoint", "--delete", "small")
    assert before - box.mib_on_disk() > 80


@pytest.mark.parametrize("steps", [20, pytest.param(250, marks=pytest.mark.slow)])
def test_random_histories_agree_with_a_model(esq, steps):
    """Long enough for layers and page files to be merged, with memory and disk told apart."""
    box = Box.create(esq, "box")
    rng = random.Random(steps)
    lines, history = "", {}
    for step in range(steps):
        lines += f"{step}\n"
        box.sh(f"echo {step} | tee -a /run/memory >>/root/disk")
        box.do("checkpoint", f"c{step}")
        history[f"c{step}"] = lines
        if step > 20 and rng.random() < 0.25:
            doomed = rng.choice(list(history))
            box.do("checkpoint", "--delete", doomed)
            del history[doomed]
        if step > 20 and rng.random() < 0.25:
            tag, lines = rng.choice(list(history.items()))
            box.do("revert", tag)
            read = "sync; echo 3 >/proc/sys/vm/drop_caches; cat /run/memory /root/disk"
            assert box.sh(read) == lines * 2
    for checkpoint in box.home.glob("checkpoints/*"):
        kinds = Counter(path.name.partition("-")[0] for path in checkpoint.iterdir())
        assert kinds.pop("layer") <= 24 and kinds.pop("pages", 0) <= 16 and kinds.total() == 4
    box.do("stop")
    box.do("start")
    assert box.sh("cat /root/disk") == lines


@pytest.mark.slow
def test_reverting_to_each_new_checkpoint_leaves_few_layers(esq):
    box = Box.create(esq, "box")
    for step in range(30):
        box.sh(f"echo {step} >>/root/disk")
        box.do("checkpoint", f"c{step}")
        box.do("revert", f"c{step}")
        assert len(list(box.home.glob(f"checkpoints/c{step}/layer-*"))) <= 24
    read = "echo 3 >/proc/sys/vm/drop_caches; cat /root/disk"
    assert box.sh(read).split() == [str(step) for step in range(30)]


def test_checkpoints_outlive_a_stop_and_a_crash(esq):
    box = Box.create(esq, "box")
    box.sh("echo first >/run/file")
    box.do("checkpoint", "first")
    box.do("stop")
    assert "--from" in refusal(esq, "fork", "box", "twin")
    forks = [esq.start("fork", "box", name, "--from", "first") for name in ("twin", "other")]
    assert [fork.communicate()[0] for fork in forks] == ["twin\n", "other\n"]
    box.do("start")
    box.sh("echo second >/run/file")
    box.do("checkpoint", "second")
    kill_and_wait(box.pid)
    for tag in ("first", "second"):
        box.do("revert", tag)
        assert box.sh("cat /run/file") == f"{tag}\n"
    assert Box(esq, "twin").sh("cat /run/file") == "first\n"


def test_a_checkpoint_that_cannot_load_loses_nothing_and_says_what_is_left(esq):
    def refused_with(**machine):
        path.write_text(json.dumps({**record, "machine": {**record["machine"], **machine}}))
        said = refusal(esq, "revert", "box", "old")
        assert "esq revert --disk-only box old" in said
        return said

    box = Box.create(esq, "box")
    box.sh("echo unsynced >/root/file")
    box.do("checkpoint", "old")
    box.sh("echo later >>/root/file; echo running >/run/file")
    path = box.home / "checkpoints/old/checkpoint.json"
    record = json.loads(path.read_text())

    assert "QEMU 99.1" in refused_with(typeVersion=9901, qemuVersion=9901)
    assert "another CPU" in refused_with(hostCpu="vendor_id : Nobody")
    assert "--disk-only box old" in refusal(esq, "fork", "box", "twin", "--from", "old")
    assert "it ran under hvf" in refused_with(accelerator="hvf")
    os.truncate(path.parent / "state", 1000)
    assert "state has 1000 bytes" in refused_with()
    (path.parent / "mounts").unlink()
    assert "mounts is missing" in refused_with()

    # The running VM has these layers too, so only their names here are touched.
    layer = max(path.parent.glob("layer-*"))
    whole = layer.rename(esq.home / "whole")
    uses = [("revert", "old"), ("revert", "--disk-only", "old"), ("fork", "twin", "--from", "old")]
    assert "is missing" in refusal(esq, "revert", "box", "old")
    layer.write_bytes(whole.read_bytes()[:-4096])
    for command, *words in uses:
        said = refusal(esq, command, "box", *words)
        assert f"should have {whole.stat().st_size}" in said and "another checkpoint" in said
    whole.rename(layer)
    path.write_text(json.dumps({**record, "image": "0" * 32}))
    assert "another image" in refusal(esq, "revert", "box", "--disk-only", "old")
    path.write_text(json.dumps(record))

    assert box.sh("cat /root/file /run/file") == "unsynced\nlater\nrunning\n"
    box.do("revert", "--disk-only", "old")
    assert box.sh("cat /root/file") == "unsynced\n"


@pytest.mark.slow
def test_a_start_warns_of_a_layer_that_is_cut_short(esq):
    box = Box.create(esq, "box")
    box.sh("head -c 4194304 /dev/urandom >/root/file")
    box.do("stop")
    layer = max(box.home.glob("disk/layer-*"))
    assert "cut short" not in box.do("start").stderr
    box.do("stop", "--force")
    os.truncate(layer, layer.stat().st_size - (2 << 20))
    assert f"{layer} is cut short" in box.do("start", check=False).stderr


def test_a_checkpoint_names_no_host_path_and_moves_with_its_state_folder(esq):
    (esq.cwd / "marker").write_text("host")
    box = Box.create(esq, "box", "--mount-rw", f"{esq.cwd}:/project")
    start_counter(box)
    assert count(box) == ["1", "host"]
    box.do("checkpoint", "one")
    box.do("stop", "--force")
    for name in ("checkpoint.json", "mounts"):
        assert bytes(esq.cwd.parent) not in (box.home / "checkpoints/one" / name).read_bytes()
    esq.env["XDG_STATE_HOME"] = str(esq.state.rename(esq.home / "moved"))
    box.do("revert", "one")
    assert count(box) == ["2", "host"]


@pytest.mark.slow
def test_a_checkpoints_network_card_reaches_only_what_is_granted_now(esq, service):
    shout = f"cat /run/file; echo hi | busybox nc -w 5 10.0.2.2 {service.port} || true"
    box = Box.create(esq, "box", "--network=full")
    box.sh("echo memory >/run/file")
    assert box.sh(shout) == "memory\nHI\n"
    box.do("checkpoint", "online")
    box.do("stop")
    box.do("update", "--network=none")
    box.do("revert", "online")
    assert box.sh(shout) == "memory\n"


@pytest.mark.slow
def test_checkpoints_without_access_to_qemus_memory(esq, tmp_path):
    use_own_cache(esq)
    # It does not exec, so the process that esq knows is not the one with the memory.
    esq.env["ESQ_QEMU"] = str(qemu_wrapper(esq, tmp_path / "qemu", '"$qemu" "$@"'))
    box = Box.create(esq, "box", "--memory", 256)
    for tag in ("one", "two"):
        box.sh(f"echo {tag} | tee /run/file >/root/file")
        box.do("checkpoint", tag)
    assert (box.home / "checkpoints/one/state").stat().st_size > 20 << 20
    for tag in ("one", "two"):
        box.do("revert", tag)
        assert box.sh("cat /run/file /root/file") == f"{tag}\n" * 2
    box.do("stop")


@pytest.mark.slow
def test_forks_differ_in_name_and_randomness(esq):
    box = Box.create(esq, "box")
    Box.create(esq, "taken-2")
    assert "'taken-2' already" in refusal(esq, "fork", "box", "taken", "--count", 3)
    assert box.do("fork", "twin", "--count", 3).stdout.split() == ["twin-1", "twin-2", "twin-3"]
    names = ["box", "taken-2", "twin-1", "twin-2", "twin-3"]
    assert sorted(path.name for path in box.home.parent.iterdir()) == names

    script = "hostname; head -c 16 /dev/urandom | md5sum; ls /root; touch /root/$(hostname)"
    outputs = [Box(esq, name).sh(script).splitlines() for name in names]
    assert [lines[0] for lines in outputs] == names
    assert len({random_bytes for _, random_bytes in outputs}) == len(names)

    twin = Box(esq, "twin-1")
    assert twin.report("inspect")["forkedFrom"] == "box"
    twin.do("stop")
    twin.do("start")
    assert twin.sh("ls /root; grep -c twin-1 /etc/hosts") == "twin-1\n1\n"
    for name in ("box", "twin-1", "twin-2", "--fresh"):
        assert esq.run("exec", name, "--", "hostname", "-i").stdout == "127.0.1.1\n"


def test_a_plain_server_has_it_all_over_http(esq, serve):
    server = serve("--allow", "https://example.test")
    authority = server.sh("echo one >/run/file; md5sum <$SSL_CERT_FILE")
    assert server.control("POST", "/esq/v1/checkpoints", {"tag": "one"}).json()["tag"] == "one"
    server.sh("rm /run/file")
    with server.websocket("/exec/ws") as client, server.connect() as buffered:
        client.send(json.dumps({"type": "start", "command": "sleep 600"}))
        client.recv()
        buffered.sendall(server.encode("POST", "/exec", {"command": "sleep 600"}))
        server.wait_for_commands(2)
        assert server.control("POST", "/esq/v1/revert", {"tag": "one"}).status == 200
        assert "reverted" in json.loads(client.recv())["error"]
        reply = read_reply(buffered)
        assert reply.status == 500 and "reverted to the checkpoint" in reply.json()["error"]
    denied = "curl -s -o /dev/null -w '%{http_code}' http://denied.test/"
    assert server.sh(f"cat /run/file; {denied}") == "one\n403"

    forks = server.control("POST", "/esq/v1/fork", {"names": ["twin"], "from": "one"}).json()
    assert [fork["name"] for fork in forks["forks"]] == ["twin"]
    saved = server.control("POST", "/esq/v1/save", {"path": str(esq.cwd / "save")}).json()
    assert saved["bytes"] > 0 and (esq.cwd / "save/manifest.json").exists()
    assert server.control("DELETE", "/esq/v1/checkpoints/one").json()["checkpoints"] == []

    for method, path, body, status in [
        ("POST", "checkpoints", {"tag": "../up"}, 400),
        ("POST", "checkpoints", {"tag": 1}, 400),
        ("POST", "checkpoints", {"tag": "a", "more": 1}, 400),
        ("DELETE", "checkpoints/one", {}, 404),
        ("POST", "revert", {"tag": "one"}, 404),
        ("POST", "save", {"path": "relative"}, 400),
        ("POST", "fork", {"names": []}, 400),
        ("POST", "fork", {"names": ["twin"]}, 409),
        ("POST", "fork", {"names": ["new"], "from": "one"}, 404),
    ]:
        assert server.control(method, f"/esq/v1/{path}", body).status == status, (path, body)
        assert server.request(method, f"/esq/v1/{path}", body).status == 404

    server.stop()
    twin = Box(esq, "twin")
    assert twin.sh(f"md5sum <$SSL_CERT_FILE; cat /run/file; {denied}") == f"{authority}one\n403"


@pytest.mark.slow
def test_a_later_esq_with_another_agent_and_cpu_loads_it_all(esq):
    box = Box.create(esq, "box")
    box.sh("echo old | tee /run/file >/root/file")
    box.do("checkpoint", "old")
    box.do("stop")
    program = esq.binary.read_bytes()
    for old, new in [(b"esq agent: %s", b"esq agent; %s"), (b"-la57,-smap", b"-la57,-smep")]:
        assert old in program
        program = program.replace(old, new)
    esq.binary = esq.home / "later-esq"
    esq.binary.write_bytes(program)
    esq.binary.chmod(0o755)

    box.do("start")
    assert box.sh("cat /root/file; grep -c smap /proc/cpuinfo") == "old\n2\n"
    box.do("revert", "old")
    box.do("checkpoint", "new")
    box.do("fork", "twin", "--from", "new")
    assert Box(esq, "twin").sh("cat /run/file /root/file") == "old\nold\n"
